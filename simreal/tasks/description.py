"""From a task's class and settings to its model, its sensors and its interface."""

from dataclasses import replace
from typing import Any

import mujoco
import numpy as np

from simreal._util.errors import SimrealError, require_known
from simreal.sim.actuator_models import make_limitable
from simreal.sim.actuators import asked_gains, describe_mechanics, describe_outputs, is_servo, is_speed_servo
from simreal.sim.contacts import add_contact_sensors
from simreal.sim.model import let_legs_collide, load_spec, names, one_axis_joints, weld
from simreal.sim.rendering.onboard import check_camera
from simreal.sim.sensors import Sensor, find_sensors, inputs_of
from simreal.spec.interface import UNBOUNDED, Input, Interface, Outputs, TermSpec, Wake
from simreal.spec.patterns import by_name, matching
from simreal.tasks.base import Task, TaskConfig
from simreal.tasks.gait import GaitConfig
from simreal.tasks.goals import GoalsConfig
from simreal.tasks.manipulation.hand import Hand
from simreal.tasks.manipulation.lift import LiftConfig
from simreal.tasks.stride import Legs
from simreal.tasks.tracking.track import TrackConfig

_POINT, _VELOCITY = [1, -1, 1], [1, -1, -1]  # in a mirror: x, y, z; and forward, left, yaw


def furnished_spec(task_class: type[Task], config: TaskConfig) -> mujoco.MjSpec:
    spec = load_spec(config.model)
    if config.welded:
        weld(spec, matching(config.welded, list(one_axis_joints(spec.compile())), "joint in task.welded"))
    if isinstance(config, GaitConfig | TrackConfig) and config.legs_collide:
        let_legs_collide(spec, list(config.feet))
    task_class.furnish(spec, config)
    if config.contacts:
        add_contact_sensors(spec, config.contacts)
    if config.actuators:
        make_limitable(spec)
    return spec


def supplied_inputs(task_class: type[Task], model: mujoco.MjModel, config: TaskConfig) -> dict[str, Input]:
    """A bare list of names is a command. It mirrors as a point if they are x, y and z."""
    inputs = {}
    for name, given in task_class.supplies(model, config).items():
        if not isinstance(given, Input):
            is_velocity = name == "command" and len(given) == 3
            signs = _POINT if list(given) == ["x", "y", "z"] else _VELOCITY if is_velocity else None
            given = Input(list(given), mirror_signs=signs)
        inputs[name] = given
    return inputs


def describe(task_class: type[Task], model: mujoco.MjModel, config: TaskConfig) -> tuple[list[Sensor], Interface]:
    supplied = supplied_inputs(task_class, model, config)
    sensors = find_sensors(model, config.sensors, config.encoders, config.external)
    inputs = inputs_of(sensors) | supplied
    if config.camera:
        check_camera(model, config.camera)
        inputs |= config.camera.inputs
    for name, signs in (config.mirror.signs if config.mirror else {}).items():
        require_known("input in task.mirror.signs", [name], inputs)
        inputs[name] = replace(inputs[name], mirror_signs=list(signs))
    for name, each in inputs.items():
        places = list(range(size := len(each.elements)))
        if len(each.mirror_signs or places) != size or sorted(each.mirror_order or places) != places:
            raise SimrealError(f"The input '{name}' has {size} elements. Give each one mirror sign and one place.")
    outputs = task_outputs(model, config)
    interface = Interface(
        dt=config.dt,
        inputs=inputs,
        outputs=outputs,
        terms=[TermSpec(term=each) if isinstance(each, str) else each for each in config.observation],
        history=config.history,
        clock_hz=config.clock_hz,
        wake=_wake(model, config, inputs),
        odometry=_odometry(model, config, inputs, outputs.wheels),
        mirror=config.mirror,
        goals=config.goals if isinstance(config, GoalsConfig) else None,
        camera=config.camera,
        mechanics=describe_mechanics(model),
    )
    if isinstance(config, LiftConfig):
        chain = Hand.of(model, config.gripper).chain(model, inputs["joint_pos"].elements, config.object.width)
        interface = replace(interface, hand=chain)
    if isinstance(config, TrackConfig):
        gravity = [(x, y, z) for x, y, z in config.reference.gravity.round(2).tolist()]
        interface = replace(interface, clip=config.reference.tables, clip_gravity=gravity)
    return sensors + [Sensor(name, name, each.elements, each.role) for name, each in supplied.items()], interface


def _wake(model: mujoco.MjModel, config: TaskConfig, inputs: dict[str, Input]) -> Wake | None:
    if not (isinstance(config, GaitConfig) and config.wake_degrees):
        return None
    if not {"joint_pos", "orientation"} <= inputs.keys():
        raise SimrealError("task.wake_degrees goes by joint_pos and orientation. Add them to task.sensors.")
    require_known("geom in task.feet", config.feet, names(model, "geom"))
    legs = Legs(model, [model.geom(name).id for name in config.feet])
    to_encoders = np.equal.outer([model.joint(name).qposadr[0] for name in inputs["joint_pos"].elements], legs.columns)
    to_lean = to_encoders @ legs.jacobians[:, :2].mean(0).T / legs.height
    return Wake(config.wake_degrees, to_encoders @ legs.home, to_lean)


def _odometry(
    model: mujoco.MjModel, config: TaskConfig, inputs: dict[str, Input], wheels: list[str]
) -> np.ndarray | None:
    if not (wheels and isinstance(config, GaitConfig) and {"joint_vel", "gyro"} <= inputs.keys()):
        return None
    require_known("geom in task.feet", config.feet, names(model, "geom"))
    data = mujoco.MjData(model)
    mujoco.mj_resetDataKeyframe(model, data, mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_KEY, "home"))
    mujoco.mj_kinematics(model, data)
    radii = {model.body_weldid[tyre.bodyid[0]]: tyre.size[0] for tyre in map(model.geom, config.feet)}
    speeds = {name: radii.get(model.joint(name).bodyid[0], 0) * data.joint(name).xaxis[1] for name in wheels}
    _require("task.feet needs a tyre, on an axle that points sideways, for", np.array([*speeds.values()]) != 0, wheels)
    return np.array([speeds.get(name, 0) for name in inputs["joint_vel"].elements]) / len(wheels)


def task_outputs(model: mujoco.MjModel, config: TaskConfig) -> Outputs:
    """The model's own, under the task's settings."""
    own = describe_outputs(model)

    def setting(key: str, defaults: list[Any]) -> list[Any]:
        given = by_name(getattr(config, key), own.names, f"output in task.{key}")
        return [given.get(name, default) for name, default in zip(own.names, defaults, strict=True)]

    held = matching(config.held, own.names, "output in task.held")
    is_held = np.isin(own.names, held)
    if is_held.all():
        raise SimrealError("task.held leaves the policy nothing to drive. Hold fewer joints.")
    lower, upper = np.transpose(setting("output_limits", [(-np.inf, np.inf)] * len(own.names)))
    is_wheel = np.isin(own.names, matching(config.wheels, own.names, "output in task.wheels"))
    _require("task.wheels is for <velocity> actuators, unlike", is_speed_servo(model) | ~is_wheel, own.names)
    outputs = replace(
        own,
        kinds=np.where(is_wheel, "velocity", setting("output", own.kinds)).tolist(),
        kd=np.where(is_wheel, asked_gains(model)[1], own.kd).tolist(),
        scale=np.where(is_held, 0, setting("action_scale", own.scale)).tolist(),
        lower=np.maximum(own.lower, lower).tolist(),
        upper=np.minimum(own.upper, upper).tolist(),
        held=[name for name in own.names if name in held],
        action_mode=config.action_mode,
        action_limit=config.action_clip or UNBOUNDED,
        action_filter_hz=config.action_filter_hz,
    )
    speeds = np.array(setting("max_speed", [np.inf] * len(own.names)))
    _require("task.output_limits must include the home of", (lower <= own.home) & (upper >= own.home), own.names)
    _require("task.held is for position servos, unlike", is_servo(model) | ~is_held, own.names)
    is_position = np.array(outputs.kinds) == "position"
    _require("task.max_speed is for position servos, unlike", is_position | np.isinf(speeds), own.names)
    if config.max_effort:
        _require("task.max_effort needs all outputs to be position servos, unlike", is_position, own.names)
        encoders = (config.encoders or list(one_axis_joints(model))) * ("joint_pos" in config.sensors)
        _require(
            "task.max_effort needs joint_pos of every output, and lacks it of", np.isin(own.names, encoders), own.names
        )
        leads = np.array(setting("max_effort", [np.inf] * len(own.names))) / own.kp
        outputs = replace(outputs, max_lead=np.minimum(leads, UNBOUNDED).tolist())
    if not config.max_speed:
        return outputs
    changes = speeds[~is_held] * config.dt / np.array(outputs.scale)[~is_held]
    return replace(outputs, max_change=np.minimum(changes, 2 * outputs.action_limit).tolist())


def _require(rule: str, holds: np.ndarray, outputs: list[str]) -> None:
    if not holds.all():
        raise SimrealError(f"{rule} '{outputs[holds.argmin()]}'.")
