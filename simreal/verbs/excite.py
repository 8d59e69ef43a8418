import logging
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from simreal._util.cores import Threads, on_its_threads
from simreal._util.errors import SimrealError, require_extra
from simreal._util.presets import model_path
from simreal._util.result import Result
from simreal._util.settings import Choice, Seed, checked, split_choice
from simreal._util.storage import as_path
from simreal.runtime.commands import CommandSource
from simreal.runtime.deployment import Options, refuse_unless, run_deployment
from simreal.runtime.excitation import NEEDS_A_STAND, Envelope, Excitation
from simreal.runtime.wiring import Wiring, load_wiring

_SERVO_PERIOD, _EFFORT_PERIOD = 0.02, 0.01

log = logging.getLogger(__name__)


class Motions(Result):
    steps: int | None
    """Of a robot."""
    out: Path


@checked
@on_its_threads
def excite(
    robot: Choice,
    *,
    seconds: Annotated[float, Field(ge=1, le=600)] = 20.0,
    amplitude: Annotated[float, Field(gt=0, le=1)] = 0.25,
    max_hz: Annotated[float, Field(gt=0, le=50)] = 4.0,
    dt: Annotated[float, Field(ge=0.001, le=0.1)] | None = None,
    stand: bool = False,
    start: bool = False,
    reset: bool = False,
    accept_no_watchdog: bool = False,
    accept_torque_off: bool = False,
    accept_unchecked: bool = False,
    task: Choice | None = None,
    twin: Mapping[str, Any] | None = None,
    seed: Seed = 0,
    threads: Threads = None,
    out: str | Path | None = None,
) -> Motions:
    """Move every driven joint through a chirp and steps, and log that for `identify`. "out" is the log's folder.

    robot: a wiring file, or its folder; or twin, with a task.
    seconds: how long to record.
    amplitude: a share of each joint's half range, up to a quarter turn; or of its max_effort. It is
        lowered where the model would come near its floor or itself.
    max_hz: where the chirp ends.
    dt: seconds per step. By default, 0.02 for position servos, 0.01 for others, and the task's on a twin.
    stand: that a legged robot's base is fixed, with its legs free.
    start: on a robot, start after the ramp without waiting for Enter.
    reset: on a robot, clear a latched fault.
    accept_no_watchdog: on a robot, allow torque or voltage commands to a device that has no watchdog.
    accept_torque_off: on a robot, allow reading motors that this switches off, as CubeMars' are.
    accept_unchecked: on a robot, move even if there is no model, or no MuJoCo, to check the motion with.
    task: for robot=twin, the task whose twin to move.
    twin: changes to that twin, such as twin.individual=3.
    seed: the seed of the motions.
    threads: with robot=twin, how many cores to use. By default, all.
    out: the log's folder. By default, a fresh one under runs/.
    """

    def motions(envelope: Envelope, sensed: list[str], usual_dt: float) -> Excitation:
        if max_hz * (dt or usual_dt) > 0.25:
            raise SimrealError(f"max_hz={max_hz:g} leaves under four steps to a swing. Lower it, or dt.")
        return Excitation(envelope, sensed, dt or usual_dt, seconds, amplitude, max_hz, seed)

    flags = {"start": start, "reset": reset, "accept_no_watchdog": accept_no_watchdog}
    flags["accept_torque_off"] = accept_torque_off
    if split_choice(robot)[0] == "twin":
        refuse_unless("a wired robot", flags | {"accept_unchecked": accept_unchecked})
        if task is None:
            raise SimrealError("robot=twin needs the task that it is a twin of. Add task=NAME.")
        # Imported late: a robot's computer has no MuJoCo.
        from simreal.runs.setup import resolve_task
        from simreal.runs.twins import twin_of
        from simreal.twins.excitation import excite_twin

        setup = resolve_task(task)
        one_robot = {"individual": (setup.twin and setup.twin.individual) or 0}
        config, twin_config = twin_of(setup, one_robot | dict(twin or {}) | {"seconds": seconds})
        _refuse_wheels(config.wheels)
        return Motions(excite_twin(setup.definition.cls, config, twin_config, motions, stand, as_path(out)))

    refuse_unless("robot=twin", {"task": task, "twin": twin})
    wiring, path = load_wiring(robot)
    _refuse_wheels(wiring.wheels)
    if wiring.imu and not stand:
        raise SimrealError(NEEDS_A_STAND)
    if wiring.imu:  # a base that tilts has come off its stand
        wiring = wiring.changed({"guard": {"max_tilt_degrees": wiring.guard.start_tilt_degrees}})
    period = _SERVO_PERIOD if wiring.accepts == "position" else _EFFORT_PERIOD
    policy = motions(_envelope(wiring), list(wiring.joints), period)
    _check_against_model(policy, wiring, accept_unchecked)
    return Motions(run_deployment(policy, wiring, path, CommandSource(), Options(seconds, **flags), as_path(out)))


def _refuse_wheels(wheels: list[str]) -> None:
    if wheels:
        raise SimrealError(
            f"excite does not move wheels, such as {wheels[0]}. For the other joints, set those to `driven: false` "
            "in a copy of the wiring, whose joints have a kp and a kd."
        )


def _check_against_model(policy: Excitation, wiring: Wiring, accept_unchecked: bool) -> None:
    if not wiring.model:
        obstacle = "the wiring names no `model`"
    elif not (path := model_path(wiring.model, Path())).is_file():
        obstacle = f"the wiring's model, {path}, is not on this computer"
    elif not find_spec("mujoco"):
        obstacle = "MuJoCo is missing (pip install mujoco)"
    else:
        from simreal.sim.model import is_floating, load_spec, on_a_stand, weld
        from simreal.twins.rehearsal import shrink_to_fit

        spec = load_spec(path)
        weld(spec, wiring.welded)
        if spec.geoms:
            has_stand = is_floating(spec.compile())
            pose = dict(zip(wiring.joints, wiring.each("reference"), strict=True))
            shrink_to_fit(policy, on_a_stand(spec) if has_stand else spec, pose, has_stand)
            return
        obstacle = "the wiring's model has no shapes"
    problem = f"The motion cannot be checked against the floor and the robot's own links, because {obstacle}."
    if not accept_unchecked:
        raise SimrealError(f"{problem}\nMend that; or give a small amplitude, and add accept_unchecked=true.")
    log.warning("%s", problem)


def _envelope(wiring: Wiring) -> Envelope:
    """Servos have the wiring's gains, and move about its reference pose. If it lacks gains, both are the model's."""
    is_driven = wiring.each("driven") > 0
    low, high = wiring.each("range", (-np.inf, np.inf))[is_driven].T
    home, kp, kd = (wiring.each(key, np.nan)[is_driven] for key in ("reference", "kp", "kd"))
    if wiring.accepts != "position":
        kp = kd = np.zeros(len(home))
    elif np.isnan([kp, kd]).any():
        home, own_kp, own_kd = _servos_of_model(wiring)
        kp, kd = np.where(np.isnan(kp), own_kp, kp), np.where(np.isnan(kd), own_kd, kd)
    speed, effort = (wiring.each(key)[is_driven] for key in ("max_speed", "max_effort"))
    return Envelope(wiring.driven, wiring.accepts, home, low, high, speed, effort, kp, kd)


def _servos_of_model(wiring: Wiring) -> np.ndarray:
    purpose = "Taking gains from the model, for want of a kp and a kd for each joint of the wiring,"
    if not wiring.model:
        raise SimrealError("Servos need gains. Give each joint of the wiring a kp and a kd, or give it a model.")
    require_extra("mujoco", "mujoco", purpose)
    from simreal.sim.actuators import describe_outputs
    from simreal.sim.model import load_spec

    outputs = describe_outputs(load_spec(model_path(wiring.model, Path())).compile())
    if outputs.kind != "position" or not set(wiring.driven) <= set(outputs.names):
        raise SimrealError(
            f"{wiring.model} lacks a position servo for a driven joint. Give the wiring's joints kp and kd."
        )
    return np.array([outputs.home, outputs.kp, outputs.kd])[:, [outputs.names.index(name) for name in wiring.driven]]
