import logging
from contextlib import closing
from pathlib import Path
from typing import Any, cast

from simreal._util.cores import Threads, on_its_threads
from simreal._util.errors import SimrealError
from simreal._util.outputs import all_at_once, check_out, output_folder
from simreal._util.settings import checked
from simreal.bundle.bundle import CONTENTS, build_bundle
from simreal.runs.run import Particle, Run
from simreal.runtime.controller import Controller
from simreal.sim.model import link_lengths, load_spec
from simreal.spec.manifest import MANIFEST_FILE, POLICY_FILE, SIMULATION_FOLDER
from simreal.twins.config import TwinConfig
from simreal.twins.verdict import try_briefly

log = logging.getLogger(__name__)


@checked
@on_its_threads
def export(
    run: str | Path,
    *,
    particle: Particle = "best",
    trust_code: bool = False,
    threads: Threads = None,
    out: str | Path | None = None,
) -> Path:
    """Write a run's policy as a bundle, checked against the trainer and tried on twins, and return the bundle's folder.

    run: a folder that `train` wrote.
    particle: of an SVPG run, a number; or best, as `eval` ranks them.
    trust_code: import the run's task code, though it was not trained here. Read it first.
    threads: how many cores to use. By default, all.
    out: the bundle's folder. By default, a fresh one under runs/.
    """
    check_out(out, "a bundle", (*CONTENTS, SIMULATION_FOLDER))
    trained = Run(run, trust_code)
    setup = trained.setup
    setup.require_exportable(run)
    checkpoint = trained.checkpoint()
    steps = checkpoint["steps"]
    if not steps:
        raise SimrealError(f"{run} has saved only its untrained weights. Wait for its next checkpoint, or resume it.")
    if steps < (setup.training.steps or 0):
        log.warning("%s is unfinished: these weights are of step %d of %d.", run, steps, setup.training.steps)
    policy, index = trained.single_policy(particle)
    with closing(setup.environment(1, seed=0)) as environment:
        bundle = build_bundle(environment, policy)

    facts: dict[str, Any] = {"task": setup.task.name, "steps": steps, "twin": None}
    if index is not None:
        facts["particle"] = index
    if not setup.is_gym:
        seen = checkpoint["collector"]["environment"].get("seen", {})
        facts["seen_in_training"] = {label: ends for label, ends in seen.items() if ends[0] <= ends[1]}
        facts["tuned_ranges"] = trained.tuned_ranges()
        model = (SIMULATION_FOLDER / setup.mujoco_task.model.relative_to(run)).as_posix()
        facts["twin"] = setup.twin and {"model": model, "config": setup.twin.model_dump(mode="json")}
        facts["link_lengths"] = link_lengths(load_spec(setup.mujoco_task.model).compile())
        controller = Controller(bundle.manifest, cast(bytes, bundle.files[POLICY_FILE]))
        trial = try_briefly(controller, setup.definition.cls, setup.mujoco_task, setup.twin or TwinConfig())
        facts["twin_trial"] = trial.model_dump()
        verdict = "It may drive a robot" if trial.fit else "A robot will refuse it"
        (log.info if trial.fit else log.warning)("%s: after %s steps, %s.", verdict, f"{steps:,}", trial.reason)
    folder = output_folder(out, f"{setup.task.name}-bundle")
    with all_at_once(folder, last=MANIFEST_FILE) as draft:
        if not setup.is_gym:
            trained.copy_simulation(draft / SIMULATION_FOLDER)
        bundle.write(draft, facts)
    needs = bundle.manifest.c
    log.info(
        "As C, it needs about %.1f kB of flash, besides libm, %.1f kB of RAM, and %s multiplications a step.",
        *(needs["flash_bytes"] / 1000, needs["ram_bytes"] / 1000, f"{needs['multiplications']:,}"),
    )
    return folder
