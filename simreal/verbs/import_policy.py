import logging
from contextlib import closing
from pathlib import Path
from typing import Any, cast

from simreal._util.cores import Threads, on_its_threads
from simreal._util.errors import SimrealError
from simreal._util.outputs import all_at_once, check_out, output_folder
from simreal._util.settings import Choice, checked
from simreal._util.storage import write_atomically
from simreal.bundle.bundle import CONTENTS, Bundle, build_bundle
from simreal.bundle.importing.actor import ImportedActor, Layout
from simreal.bundle.importing.description import Description
from simreal.bundle.importing.files import ONNX, find_network
from simreal.bundle.importing.readers import describe_policy
from simreal.bundle.importing.robot import Robot
from simreal.bundle.importing.source import OnnxSource, Source
from simreal.bundle.importing.torchscript import TorchScriptSource
from simreal.runs.copies import write_simulation
from simreal.runs.imported import check_against_source, command_ranges, find_mistake, setup_for
from simreal.runs.imported_clip import resolve_but_for_clip, with_clip
from simreal.runs.setup import TaskSetup
from simreal.runtime.controller import Controller
from simreal.sim.model import link_lengths, silence_warnings
from simreal.spec.manifest import MANIFEST_FILE, POLICY_FILE, SIMULATION_FOLDER, sha256
from simreal.twins.config import TwinConfig
from simreal.twins.verdict import try_briefly

DESCRIPTION_FILE, MENDED_FILE = "description.yaml", "mended.yaml"

log = logging.getLogger(__name__)


@checked
@on_its_threads
def import_policy(
    policy: str | Path,
    task: Choice,
    *,
    description: Choice | None = None,
    trust_code: bool = False,
    threads: Threads = None,
    out: str | Path | None = None,
) -> Path:
    """Write another toolkit's policy as a bundle, checked against its network and tried on twins. Returns its folder.

    policy: an ONNX or TorchScript file, or the folder that its toolkit wrote.
    task: a preset or a task folder. It gives the robot, the commands and the rule of success.
    description: a shipped description or a YAML file, for what the policy's own files do not say.
    trust_code: load TorchScript, which runs its code.
    threads: how many cores to use. By default, all.
    out: the bundle's folder. By default, a fresh one under runs/.
    """
    check_out(out, "a bundle", (*CONTENTS, SIMULATION_FOLDER, DESCRIPTION_FILE, MENDED_FILE))
    path = find_network(Path(policy))
    own_task, of_clip = resolve_but_for_clip(task)
    if own_task.is_gym:
        raise SimrealError("task=gym has no robot of ours for a policy to drive. Name a task with a MuJoCo model.")
    silence_warnings()
    robot = Robot(own_task.mujoco_task.model)
    source = OnnxSource(path) if path.suffix.lower() in ONNX else TorchScriptSource(path, trust_code)
    described = describe_policy(source, description, robot)

    with with_clip(own_task, of_clip, described, source) as own_task, setup_for(described, own_task, robot) as setup:
        bundle, controller, difference = _build(described, source, setup)
        log.info("The controller is within %.1g of the source network.", difference)
        twin = cast(TwinConfig, setup.twin)
        trial = try_briefly(controller, setup.definition.cls, setup.mujoco_task, twin)
        mend = None
        if not trial.fit:
            log.warning("A robot will refuse it: %s.", trial.reason)
            mend = find_mistake(described, source, own_task, robot)
        if mend:
            trial = trial.model_copy(
                update={"reason": f"{trial.reason}, and its import has a mistake in {mend.mistake}"}
            )
        facts: dict[str, Any] = {
            "task": setup.task.name,
            "imported": {"file": path.name, "sha256": sha256(path.read_bytes()), "difference_from_source": difference},
            "seen_in_training": command_ranges(described, setup),
            "link_lengths": link_lengths(robot.model),
            "twin_trial": trial.model_dump(),
        }
        folder = output_folder(out, f"{setup.task.name}-imported")
        with all_at_once(folder, last=MANIFEST_FILE) as draft:
            model = write_simulation(setup, draft / SIMULATION_FOLDER)
            facts["twin"] = {"model": f"{SIMULATION_FOLDER}/{model}", "config": twin.model_dump(mode="json")}
            write_atomically(draft / DESCRIPTION_FILE, described.as_yaml())
            if mend:
                write_atomically(draft / MENDED_FILE, mend.description.as_yaml())
            bundle.write(draft, facts)

    if mend:
        mended = folder / MENDED_FILE
        raise SimrealError(
            f"The policy does not walk as it is described. The likely mistake is in {mend.mistake}.\n"
            f"With that changed, it walks. The bundle in {folder} is marked unfit.\n"
            f"Import again with description={mended}, and another out=."
        )
    if trial.fit:
        log.info("It may drive a robot: %s.", trial.reason)
    for name in setup.mujoco_task.external:
        log.info("It reads %s, which a robot must get from a state estimator or motion capture.", name)
    return folder


def _build(description: Description, source: Source, setup: TaskSetup) -> tuple[Bundle, Controller, float]:
    if source.action_size != len(description.joints):
        raise SimrealError(
            f"The network's output has a width of {source.action_size}, and it is said to drive "
            f"{len(description.joints)} joints. Name those that it drives, in its order, with description.joints=[...]."
        )
    with closing(setup.mujoco_environment(1, seed=0)) as environment:
        Layout(description, environment.observer).require_width(source.width)
        bundle = build_bundle(environment, ImportedActor(description, source.network(), environment.observer))
        controller = Controller(bundle.manifest, cast(bytes, bundle.files[POLICY_FILE]))
        return bundle, controller, check_against_source(controller, description, source, environment)
