"""What a manipulation task adds to an arm's model: a table, an object, a tracker, and sensors of what touches what."""

from typing import Literal

import mujoco
import numpy as np
from pydantic import Field, PositiveFloat

from simreal._util.errors import SimrealError, require_known
from simreal._util.settings import Settings
from simreal.sim import geometry
from simreal.sim.actuators import driven_joints
from simreal.sim.model import names, one_axis_joints, robot_root
from simreal.spec.interface import OBJECT_ORIENTATION, OBJECT_POSITION
from simreal.tasks.manipulation.hand import Hand

OBJECT = "object"
SHAPES = {"cube": "object_cube", "cylinder": "object_cylinder"}
"""The object has a geom of each. All but one are shrunk away inside it."""
TOUCH = "simreal/touch/"
_Kind, _Sensor = mujoco.mjtObj, mujoco.mjtSensor


class ObjectConfig(Settings):
    width: PositiveFloat = 0.03
    """A cube's side, or an upright cylinder's diameter, before randomization."""
    mass: PositiveFloat = 0.02
    friction: PositiveFloat = 0.8
    shapes: list[Literal["cube", "cylinder"]] = Field(default=["cube", "cylinder"], min_length=1)
    cylinder_height: tuple[PositiveFloat, PositiveFloat] = (1.0, 1.3)
    """In its diameters."""


def table_height(model: mujoco.MjModel) -> float | None:
    is_table = (model.geom_type == mujoco.mjtGeom.mjGEOM_PLANE) & (model.geom_contype | model.geom_conaffinity > 0)
    return float(model.geom_pos[is_table, 2].max()) if is_table.any() else None


def add_object(spec: mujoco.MjSpec, config: ObjectConfig, x: float, y: float) -> None:
    """On the model's plane, or on a new one through its origin."""
    if spec.body(OBJECT):
        raise SimrealError(f"The model has a body named '{OBJECT}', and the task adds its own. Remove that one.")
    if (height := table_height(spec.compile())) is None:
        height = 0.0
        table = {"type": mujoco.mjtGeom.mjGEOM_PLANE, "size": [1, 1, 0.1], "rgba": [0.78, 0.8, 0.83, 1]}
        spec.worldbody.add_geom(contype=1, conaffinity=1, group=0, **table)
    half = config.width / 2
    body = spec.worldbody.add_body(name=OBJECT, pos=[x, y, height + half], explicitinertial=True, ipos=[0, 0, 0])
    body.mass, body.inertia = config.mass, [config.mass * config.width**2 / 6] * 3
    body.add_freejoint(name=OBJECT)
    # MuJoCo's contacts yield in proportion to a body's lightness, so by default a finger would sink into it.
    surface = {"priority": 2, "condim": 4, "friction": [config.friction, 0.002, 0], "solref": [0.02, 1]}
    surface |= {"solimp": [0.99, 0.995, 0.001, 0.5, 2], "contype": 1, "conaffinity": 1, "group": 0}
    for name, kind in zip(SHAPES.values(), (mujoco.mjtGeom.mjGEOM_BOX, mujoco.mjtGeom.mjGEOM_CYLINDER), strict=True):
        body.add_geom(name=name, type=kind, size=[half] * 3, rgba=[0.85, 0.2, 0.15, 1], **surface)
    for name, kind in ((OBJECT_POSITION, _Sensor.mjSENS_FRAMEPOS), (OBJECT_ORIENTATION, _Sensor.mjSENS_FRAMEQUAT)):
        spec.add_sensor(name=name, type=kind, objtype=_Kind.mjOBJ_XBODY, objname=OBJECT)


def add_touch_sensors(spec: mujoco.MjSpec, hand: Hand) -> None:
    model = spec.compile()
    bodies = names(model, "body")
    robot = _Kind.mjOBJ_XBODY, bodies[robot_root(model)]
    pairs = {"table": (robot, (_Kind.mjOBJ_BODY, "world")), "self": (robot, robot)}
    for number, side in enumerate(hand.sides):
        for body in (body for body in side if len(geometry.solid_shapes(model, [body]))):
            pairs[f"side_{number}/{bodies[body]}"] = (_Kind.mjOBJ_BODY, bodies[body]), (_Kind.mjOBJ_BODY, OBJECT)
    for name, (first, second) in pairs.items():
        ends = dict(zip(("objtype", "objname", "reftype", "refname"), (*first, *second), strict=True))
        spec.add_sensor(name=TOUCH + name, type=_Sensor.mjSENS_CONTACT, intprm=[1, 0, 1], **ends)


def set_home(spec: mujoco.MjSpec, angles: dict[str, float]) -> None:
    """The model's own home, or else its zero, with those joints changed."""
    model = spec.compile()
    require_known("joint in task.home", angles, one_axis_joints(model))
    data = mujoco.MjData(model)
    mujoco.mj_resetDataKeyframe(model, data, mujoco.mj_name2id(model, _Kind.mjOBJ_KEY, "home"))
    for name, angle in angles.items():
        data.joint(name).qpos = angle
    geometry.pose(model, data, geometry.mimics(model))
    for key in spec.keys:
        spec.delete(key)
    ctrl = data.qpos[model.jnt_qposadr[driven_joints(model)]]
    spec.add_key(name="home", qpos=data.qpos, ctrl=np.where(driven_joints(model) >= 0, ctrl, 0))
