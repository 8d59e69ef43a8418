import logging
import math
from collections.abc import Mapping
from importlib.util import find_spec
from numbers import Real
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, PositiveFloat

from simreal._util.cores import Threads, on_its_threads
from simreal._util.errors import SimrealError, require_extra
from simreal._util.result import Result
from simreal._util.settings import Choice, Fraction, Seed, checked, split_choice
from simreal._util.storage import as_path
from simreal.runtime.commands import HOPELESS, NO_GOAL, name_command, operator_source
from simreal.runtime.controller import Controller
from simreal.runtime.deployment import Options, refuse_unless, run_deployment
from simreal.runtime.wiring import load_wiring
from simreal.spec.manifest import Manifest

TWIN_EPISODES = 20

_USUAL_CLAMPS = 0.25  # as a share of the steps

log = logging.getLogger(__name__)


class Deployment(Result):
    success_rate: float | None
    episodes: int | None
    video: Path | None
    """Those three are of twins, beside the task's own measures. The next four are of a robot."""
    steps: int | None
    missed_deadlines: int | None
    clamped_steps: int | None
    stop: str | None
    out: Path


@checked
@on_its_threads
def deploy(
    bundle: str | Path,
    *,
    robot: Choice,
    seconds: PositiveFloat | None = None,
    command: tuple[float, ...] | None = None,
    goal: Mapping[str, Any] | None = None,
    min_reachability: Fraction | None = None,
    commands: str | Path | None = None,
    dry_run: bool = False,
    start: bool = False,
    reset: bool = False,
    accept_no_watchdog: bool = False,
    accept_torque_off: bool = False,
    accept_unfit: bool = False,
    episodes: Annotated[int, Field(ge=1, le=10_000)] | None = None,
    twin: Mapping[str, Any] | None = None,
    task: Mapping[str, Any] | None = None,
    trust_code: bool = False,
    seed: Seed = 0,
    video: str | Path | None = None,
    camera: str | None = None,
    size: tuple[int, int] | None = None,
    threads: Threads = None,
    out: str | Path | None = None,
) -> Deployment:
    """Run a bundle on a robot, log every step, and return how it went. "out" in that is the log's folder.

    bundle: a folder that `export` wrote.
    robot: twin; or a wiring file, or its folder, with changes such as robot.driver.port=/dev/ttyUSB1.
    seconds: how long to run. By default, the task's choice on a twin, and until you finish on a robot.
    command: forward m/s, left m/s and yaw rad/s; or the point to reach. A twin draws its own by default.
    goal: for a skill, targets in SI units, such as goal.x=1.5. A twin draws its own by default.
    min_reachability: refuse a goal that the skill is less likely than this to reach. By default, 0.1 for your own.
    commands: on a robot, a CSV file of commands or goals by time. The run ends at its last row.
    dry_run: on a robot, read it and run the policy, and send nothing.
    start: on a robot, start the policy after the ramp without waiting for Enter.
    reset: on a robot, clear a latched fault.
    accept_no_watchdog: on a robot, allow torque or voltage commands to a device that has no watchdog.
    accept_torque_off: on a robot, allow reading motors that this switches off, as CubeMars' are.
    accept_unfit: on a robot, run a bundle that failed its trial on twins.
    episodes: on twins, how many episodes to run, each on a new one. By default, 20.
    twin: changes to the twins, such as twin.latency=0.02.
    task: on twins, changes to the task's settings, such as task.upright_degrees=5.
    trust_code: on twins, run the task code of a bundle that was exported elsewhere.
    seed: the seed of the twins and their commands.
    video: on twins, a .mp4 or .gif file for the first episode.
    camera: for the video, side, front, top, or the name of a camera in the model.
    size: the video's width and height in pixels, each even and from 64 to 1920. By default, [640,480].
    threads: with robot=twin, how many cores to use. By default, all.
    out: the log's folder. By default, a fresh one under runs/.
    """
    name, changes = split_choice(robot)
    flags = {"dry_run": dry_run, "start": start, "reset": reset, "accept_no_watchdog": accept_no_watchdog}
    flags |= {"accept_torque_off": accept_torque_off, "accept_unfit": accept_unfit}
    if name == "twin":
        refuse_unless("a wired robot", flags | {"commands": commands} | {f"robot.{key}": True for key in changes})
        for package in ("mujoco", "torch", "matplotlib"):
            require_extra(package, package, "robot=twin")
        # Imported late: a robot's computer has none of those.
        from simreal.runs.twins import open_trials
        from simreal.sim.rendering.video import video_options
        from simreal.twins.deployment import try_on_twins
        from simreal.twins.trials import Request

        recording = video_options(as_path(video), camera, size)
        if min_reachability is None:  # the goals that a twin draws are a measurement, so all are tried
            min_reachability = HOPELESS if goal else 0.0
        request = Request(command, _features(goal or {}), min_reachability)
        changes = dict(twin or {}) | ({} if seconds is None else {"seconds": seconds})
        trials = open_trials(Path(bundle), request, changes, task or {}, seed, trust_code)
        return Deployment(try_on_twins(trials, episodes or TWIN_EPISODES, as_path(video), recording, as_path(out)))

    wiring, path = load_wiring(robot)
    refuse_unless("robot=twin", {"episodes": episodes, "twin": twin, "task": task, "seed": seed})
    refuse_unless("robot=twin", {"video": video, "camera": camera, "size": size})
    controller = Controller.load(bundle)
    source = operator_source(controller.stored, min_reachability)
    if command is not None:
        source.plan(0, name_command(controller.inputs, command))
    if goal:
        if not controller.interface.goals:
            raise SimrealError(NO_GOAL)
        source.plan(0, _features(goal))
    last_row = math.inf if commands is None else source.plan_from(Path(commands))
    if not (seconds or last_row):
        raise SimrealError(f"{commands} ends at time 0, and the run with it. Add a later row, or give seconds=.")
    options = Options(seconds or last_row, **flags)
    manifest = _with_link_lengths(controller.stored, Path(bundle))
    result = run_deployment(controller, wiring, path, source, options, as_path(out), manifest)
    if not dry_run and result["clamped_steps"] > _USUAL_CLAMPS * result["steps"]:
        log.warning(
            "The guard changed %.0f%% of the commands, most often of %s, so the robot did not move as in training. "
            "Check the wiring's limits there. With task.max_speed, a policy learns to keep to a speed.",
            100 * result["clamped_steps"] / result["steps"],
            max(result["clamped_by_output"], key=result["clamped_by_output"].get),
        )
    return Deployment(result)


def _with_link_lengths(manifest: Manifest, bundle: Path) -> Manifest:
    """A manifest may lack them. They are then measured in the bundle's model, where that can be loaded."""
    twin = manifest.twin
    if manifest.twin_trial or not (twin and (bundle / twin.model).is_file() and find_spec("mujoco")):
        return manifest
    from simreal.sim.model import link_lengths, load_spec

    return manifest.with_facts(link_lengths=link_lengths(load_spec(bundle / twin.model).compile()))


def _features(goal: Mapping[str, Any], prefix: str = "") -> dict[str, float]:
    """The command line turns `goal.left_foot.x=0.3` into nested mappings."""
    flat: dict[str, float] = {}
    for name, value in goal.items():
        if isinstance(value, Mapping):
            flat |= _features(value, f"{prefix}{name}.")
        elif isinstance(value, Real):
            flat[prefix + name] = float(value)
        else:
            raise SimrealError(f"goal.{prefix}{name}={value} is not a number. Give a target in SI units.")
    return flat
