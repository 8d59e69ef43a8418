"""What each quantity means in a MuJoCo model: which elements have it, and which numbers it changes."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Literal

import mujoco
import numpy as np
from mujoco.batch import MODEL_FIELDS

from simreal._util.errors import SimrealError, unknown
from simreal.sim.actuators import (
    DC_KD,
    DC_KP,
    driven_joints,
    is_dc_motor,
    is_servo,
    is_spring,
    load_friction,
    motor_strength,
)
from simreal.sim.model import names
from simreal.sim.sensors import Sensor, channel_spans
from simreal.spec.interface import QUATERNIONS

Operation = Literal["scale", "add", "set"]

_SIZE_AXES = {"SPHERE": 1, "CAPSULE": 2, "CYLINDER": 2, "ELLIPSOID": 3, "BOX": 3}
_OWNERS = {kind: kind for kind in ("body", "geom", "site", "actuator", "sensor", "tendon", "pair", "light")}
_OWNERS |= {"jnt": "joint", "cam": "camera", "eq": "equality"}


@dataclass(frozen=True)
class Link:
    """Further numbers that change with an element's own: in the same way, in proportion, or in inverse proportion."""

    field: str
    columns: list[int]
    how: Literal["same", "proportional", "inverse"] = "proportional"


@dataclass(frozen=True)
class Element:
    """A body, joint, sensor or the like, and its columns in the quantity's field: one per axis."""

    name: str
    columns: list[int]
    links: list[Link] = field(default_factory=list)
    group: str = ""
    """A second name that selects it, such as "joint_pos" for "joint_pos.arm"."""
    is_default: bool = True
    """Whether an entry that names no elements has it."""


@dataclass(frozen=True)
class Quantity:
    field: str
    operation: Operation
    elements: Callable[[mujoco.MjModel, list[Sensor]], list[Element]]
    allowed: Literal["any", "positive", "not negative"] = "not negative"
    draw_per_axis: bool = False
    shared: bool = False
    sign: float = 1.0
    """-1 where the model stores the quantity negated."""


def _row(index: int, width: int) -> list[int]:
    return list(range(index * width, (index + 1) * width))


def _moving_bodies(model: mujoco.MjModel) -> list[tuple[int, str]]:
    return [(i, name) for i, name in enumerate(names(model, "body")) if model.body_weldid[i] and model.body_mass[i] > 0]


def _masses(model: mujoco.MjModel, _: list[Sensor]) -> list[Element]:
    return [Element(name, [i], [Link("body_inertia", _row(i, 3))]) for i, name in _moving_bodies(model)]


def _inertias(model: mujoco.MjModel, _: list[Sensor]) -> list[Element]:
    """The largest principal moment is drawn. The others scale with it, so the triangle inequality holds."""
    elements = []
    for i, name in _moving_bodies(model):
        *smaller, largest = (3 * i + model.body_inertia[i].argsort()).tolist()
        elements.append(Element(name, [largest], [Link("body_inertia", smaller)]))
    return elements


def _centres(model: mujoco.MjModel, _: list[Sensor]) -> list[Element]:
    return [Element(name, _row(i, 3)) for i, name in _moving_bodies(model)]


def _primitives(model: mujoco.MjModel, _: list[Sensor]) -> list[Element]:
    kinds = [mujoco.mjtGeom(kind).name.removeprefix("mjGEOM_") for kind in model.geom_type]
    geoms = zip(names(model, "geom"), kinds, strict=True)
    return [Element(name, _row(i, 3)[: _SIZE_AXES[kind]]) for i, (name, kind) in enumerate(geoms) if kind in _SIZE_AXES]


def _surfaces(model: mujoco.MjModel, _: list[Sensor]) -> list[Element]:
    """An explicit contact pair ignores its geoms' friction, so a draw is written to the pair as well."""
    elements = []
    for i, name in enumerate(names(model, "geom")):
        pairs = np.flatnonzero((model.pair_geom1 == i) | (model.pair_geom2 == i))
        if len(pairs) or model.geom_contype[i] or model.geom_conaffinity[i]:
            links = [Link("pair_friction", _row(pair, 5)[:2], "same") for pair in pairs.tolist()]
            elements.append(Element(name, [3 * i], links))
    return elements


def _dofs(model: mujoco.MjModel, joint: int) -> list[int]:
    return np.flatnonzero(model.dof_jntid == joint).tolist()


def _joints(model: mujoco.MjModel, _: list[Sensor]) -> list[Element]:
    free = model.jnt_type == mujoco.mjtJoint.mjJNT_FREE
    return [Element(name, _dofs(model, i)) for i, name in enumerate(names(model, "joint")) if not free[i]]


def _pushable(model: mujoco.MjModel, _: list[Sensor]) -> list[Element]:
    """A floating base is pushed horizontally."""
    return [Element(name, _dofs(model, i)[:2]) for i, name in enumerate(names(model, "joint"))]


def _servos(model: mujoco.MjModel) -> list[tuple[int, str]]:
    return [(i, name) for i, name in enumerate(names(model, "actuator")) if is_spring(model)[i]]


def _stiffnesses(model: mujoco.MjModel, _: list[Sensor]) -> list[Element]:
    """A `position` actuator holds kp a second time, as its gain. A `pid` actuator holds ki there."""
    twice = model.actuator_gaintype != mujoco.mjtGain.mjGAIN_PID
    return [
        Element(name, [i * mujoco.mjNBIAS + 1], [Link("actuator_gainprm", [i * mujoco.mjNGAIN])] if twice[i] else [])
        for i, name in _servos(model)
    ]


def _servo_dampings(model: mujoco.MjModel, _: list[Sensor]) -> list[Element]:
    return [Element(name, [i * mujoco.mjNBIAS + 2]) for i, name in _servos(model)]


def _dc_gains(column: int) -> Callable[[mujoco.MjModel, list[Sensor]], list[Element]]:
    def elements(model: mujoco.MjModel, _: list[Sensor]) -> list[Element]:
        servos = np.flatnonzero(is_dc_motor(model) & is_servo(model)).tolist()
        return [Element(names(model, "actuator")[i], [i * mujoco.mjNGAIN + column]) for i in servos]

    return elements


def _motors(model: mujoco.MjModel, _: list[Sensor]) -> list[Element]:
    """Strength multiplies an actuator's whole force, and its limit."""
    elements = []
    for i, name in enumerate(names(model, "actuator")):
        gain = _row(i, mujoco.mjNGAIN)
        bias = _row(i, mujoco.mjNBIAS)
        if is_dc_motor(model)[i]:  # torque = K (V - K w) / R, and the first parameter is R. Gains follow K / R
            resistance = Link("actuator_gainprm", gain[:1], "inverse")
            links = [resistance, Link("actuator_gainprm", [gain[DC_KP], gain[DC_KD]])]
        elif model.actuator_gaintype[i] == mujoco.mjtGain.mjGAIN_MUSCLE:
            continue
        else:
            links = [Link("actuator_gainprm", gain[:3]), Link("actuator_biasprm", bias[:3])]
        if (joint := driven_joints(model)[i]) >= 0 and model.jnt_actfrclimited[joint]:
            links.append(Link("jnt_actfrcrange", _row(joint, 2)))
        tendon = model.actuator_trnid[i, 0]
        if model.actuator_trntype[i] == mujoco.mjtTrn.mjTRN_TENDON and model.tendon_actfrclimited[tendon]:
            links.append(Link("tendon_actfrcrange", _row(tendon, 2)))
        elements.append(Element(name, [i], [*links, Link("actuator_forcerange", _row(i, 2))]))
    return elements


def _gearboxes(model: mujoco.MjModel, _: list[Sensor]) -> list[Element]:
    return [Element(name, [i]) for i, name in enumerate(names(model, "actuator")) if driven_joints(model)[i] >= 0]


def _channels(_: mujoco.MjModel, sensors: list[Sensor]) -> list[Element]:
    """An orientation's error is a rotation vector, which is stored in the columns of its x, y and z."""
    spans = channel_spans(sensors)
    return [
        Element(each.name, [*spans[each.name]][each.name in QUATERNIONS :], [], each.reading, each.role != "command")
        for each in sensors
        if each.reading != "command"
    ]


def _whole_readings(model: mujoco.MjModel, sensors: list[Sensor]) -> list[Element]:
    spans = channel_spans(sensors)
    return [replace(each, columns=[*spans[each.name]]) for each in _channels(model, sensors)]


def _encoders(_: mujoco.MjModel, sensors: list[Sensor]) -> list[Element]:
    spans = channel_spans(sensors)
    return [Element(each.elements[0], list(spans[each.name])) for each in sensors if each.reading == "joint_pos"]


def _engine_sensors(model: mujoco.MjModel, sensors: list[Sensor]) -> list[Element]:
    in_engine = [sensor for sensor in sensors if sensor.engine_name]
    return [Element(each.name, [model.sensor(each.engine_name).id], group=each.reading) for each in in_engine]


def _every(kind: str, width: int) -> Callable[[mujoco.MjModel, list[Sensor]], list[Element]]:
    return lambda model, _: [Element(name, _row(i, width)) for i, name in enumerate(names(model, kind))]


def _coloured(model: mujoco.MjModel, _: list[Sensor]) -> list[Element]:
    """A geom that has no colour of its own shows its material's, and would lose it to any draw."""
    has_own = (model.geom_matid < 0) | (model.geom_rgba != [0.5, 0.5, 0.5, 1]).any(1)
    return [Element(name, _row(i, 4)[:3]) for i, name in enumerate(names(model, "geom")) if has_own[i]]


QUANTITIES = {
    "mass": Quantity("body_mass", "scale", _masses, "positive"),
    "com": Quantity("body_ipos", "add", _centres, "any", draw_per_axis=True),
    "inertia": Quantity("body_inertia", "scale", _inertias, "positive"),
    "size": Quantity("geom_size", "scale", _primitives, "positive", shared=True),
    "friction": Quantity("geom_friction", "set", _surfaces),
    "damping": Quantity("dof_damping", "scale", _joints),
    "dry_friction": Quantity("dof_frictionloss", "scale", _joints),
    "armature": Quantity("dof_armature", "scale", _joints),
    "kp": Quantity("actuator_biasprm", "scale", _stiffnesses, "positive", sign=-1),
    "kd": Quantity("actuator_biasprm", "scale", _servo_dampings, sign=-1),
    "motor_strength": Quantity("motor_strength", "scale", _motors, "positive"),
    "load_friction": Quantity("load_friction", "scale", _gearboxes),
    "gravity": Quantity("opt.gravity", "scale", lambda *_: [Element("gravity", [0, 1, 2])], "any", draw_per_axis=True),
    "encoder_offset": Quantity("encoder_offset", "add", _encoders, "any"),
    "sensor_noise": Quantity("reading_noise", "set", _channels),
    "sensor_bias": Quantity("sensor_bias", "add", _channels, "any", draw_per_axis=True),
    "sensor_quantization": Quantity("sensor_tick", "set", _channels),
    "sensor_dropout": Quantity("sensor_dropout", "set", _whole_readings, shared=True),
    "action_delay": Quantity("actuator_delay", "set", _every("actuator", 1), shared=True),
    "sensor_delay": Quantity("sensor_delay", "set", _engine_sensors, shared=True),
    "colour": Quantity("geom_rgba", "add", _coloured, "any", draw_per_axis=True),
    "light": Quantity("light_diffuse", "scale", _every("light", 3)),
    "light_direction": Quantity("light_dir", "add", _every("light", 3), "any", draw_per_axis=True),
    "camera_position": Quantity("cam_pos", "add", _every("camera", 3), "any", draw_per_axis=True),
    "camera_angle": Quantity("camera_turn", "add", _every("camera", 3), "any", draw_per_axis=True),
    "push": Quantity("push", "set", _pushable, shared=True),
}


_OF_DC_SERVOS = {
    "kp": Quantity("actuator_gainprm", "scale", _dc_gains(DC_KP), "positive"),
    "kd": Quantity("actuator_gainprm", "scale", _dc_gains(DC_KD)),
}


def nominal_values(model: mujoco.MjModel, sensors: list[Sensor], field: str) -> np.ndarray:
    """The flat values of a field before any draw. The fields that MuJoCo lacks start out neutral."""
    if field in MODEL_FIELDS:
        owner, name = (model.opt, field[4:]) if field.startswith("opt.") else (model, field)
        return np.array(getattr(owner, name)).ravel()
    if field == "motor_strength":
        return motor_strength(model)
    if field == "load_friction":
        return load_friction(model)
    if field == "camera_turn":
        return np.zeros(3 * model.ncam)
    return np.zeros(model.nv if field.startswith("push") else sum(len(sensor.elements) for sensor in sensors))


def find_quantity(name: str, model: mujoco.MjModel) -> Quantity:
    """A named quantity, or else any real-valued field that MuJoCo can vary per world."""
    if name in _OF_DC_SERVOS and not is_spring(model).any():
        return _OF_DC_SERVOS[name]
    if name in QUANTITIES:
        return QUANTITIES[name]
    if name not in MODEL_FIELDS:
        raise unknown("quantity", name, [*QUANTITIES, *sorted(MODEL_FIELDS)])
    if name == "opt.timestep":
        raise SimrealError("opt.timestep cannot vary: all worlds share one control period.")
    if nominal_values(model, [], name).dtype.kind != "f":
        raise SimrealError(f"{name} holds integers, and only real numbers can be drawn from a range.")
    raw = Quantity(name, "scale", lambda model, _: _rows_of(model, name), "any", draw_per_axis=True)
    named = (known for known in QUANTITIES.values() if known.field == name and known.sign > 0)
    return replace(raw, allowed=next(named, raw).allowed)


def _rows_of(model: mujoco.MjModel, field: str) -> list[Element]:
    size = len(nominal_values(model, [], field))
    prefix = field.split("_")[0]
    if prefix == "dof":
        rows = np.arange(size).reshape(model.nv, -1)
        return [Element(name, rows[_dofs(model, i)].ravel().tolist()) for i, name in enumerate(names(model, "joint"))]
    if prefix not in _OWNERS:
        return [Element(field, list(range(size)))]
    owners = list(enumerate(names(model, _OWNERS[prefix])))
    return [Element(name, _row(i, size // len(owners))) for i, name in owners[prefix == "body" :]]
