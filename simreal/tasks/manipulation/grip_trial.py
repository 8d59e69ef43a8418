"""Whether a model's hand can hold its object at all. A solver that lets it creep out defeats any policy, silently."""

import copy
from typing import NamedTuple

import mujoco
import numpy as np

from simreal.sim import geometry
from simreal.sim.actuators import driven_joints, is_servo
from simreal.sim.model import floating_base, free_joint
from simreal.sim.randomization.parameters import Parameter, fields_at
from simreal.spec.interface import UNBOUNDED, Outputs
from simreal.tasks.manipulation.hand import Hand

_CLOSING_SECONDS, SECONDS = 0.5, 3.0
_MOST_SLIP = 0.05  # of the object's width
_USUAL_SQUEEZE = 0.1  # of the gripper's travel, where the controller does not limit it


class Grip(NamedTuple):
    mass: float
    width: float
    slip: float

    def __str__(self) -> str:
        outcome = f"slips by {1000 * self.slip:.2g} mm in {SECONDS:g} s" if self.slip < self.width else "falls out"
        return f"in the closed hand, an object of {1000 * self.mass:.0f} g {outcome}"

    @property
    def problem(self) -> str | None:
        if self.slip <= _MOST_SLIP * self.width:
            return None
        return (
            f'The grip does not hold: {self}. Give the model <option solver="Newton" cone="elliptic" impratio="10"/>, '
            "and fingers that collide. If it has those, grip harder with task.max_effort, or lighten the object."
        )


def try_grip(nominal: mujoco.MjModel, outputs: Outputs, parameters: list[Parameter]) -> Grip | None:
    """With the heaviest and slipperiest object that is drawn. None if there is no servo's hand, or nothing it fits."""
    loose = [body for body in range(nominal.nbody) if free_joint(nominal, body) is not None]
    if not loose or floating_base(nominal) is not None or (hand := Hand.any_of(nominal)) is None:
        return None
    widths = {body: 2 * nominal.geom_aabb[geometry.solid_shapes(nominal, [body]), 4].max(initial=0) for body in loose}
    body = next((body for body in loose if 0 < widths[body] < hand.gaps[-1]), None)
    servos = np.flatnonzero((driven_joints(nominal) == hand.gripper) & is_servo(nominal))
    if body is None or not len(servos):
        return None
    model, width, servo = _at_its_worst(nominal, parameters, body), widths[body], servos[0]
    data = mujoco.MjData(model)
    mujoco.mj_resetDataKeyframe(model, data, mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_KEY, "home"))
    gripper, thing, palm = data.joint(hand.gripper), data.joint(model.body_jntadr[body]), data.body(hand.palm)
    gripper.qpos = hand.position_at(1.05 * width)
    data.ctrl = outputs.home
    geometry.pose(model, data, geometry.mimics(model))
    point, slope = hand.grasp_point(width)
    thing.qpos[:3] = palm.xpos + palm.xmat.reshape(3, 3) @ (point + slope * gripper.qpos)
    mujoco.mju_mat2Quat(thing.qpos[3:], (palm.xmat.reshape(3, 3) @ hand.axes[:, [2, 1, 0]] * [1, 1, -1]).ravel())
    travel = hand.positions[0] - hand.positions[-1]
    lead = (outputs.max_lead or [UNBOUNDED] * model.nu)[servo]
    squeeze = np.sign(travel) * lead if lead < UNBOUNDED else _USUAL_SQUEEZE * travel

    def hold(seconds: float) -> np.ndarray:
        for _ in range(round(seconds / model.opt.timestep)):
            data.ctrl[servo] = gripper.qpos[0] + squeeze
            mujoco.mj_step(model, data)
        return (thing.qpos[:3] - palm.xpos) @ palm.xmat.reshape(3, 3)

    data.xfrc_applied[body, :3] = -model.body_mass[body] * model.opt.gravity  # until the fingers have closed
    start = hold(_CLOSING_SECONDS)
    data.xfrc_applied[body] = 0
    return Grip(float(model.body_mass[body]), float(width), float(np.linalg.norm(hold(SECONDS) - start)))


def _at_its_worst(nominal: mujoco.MjModel, parameters: list[Parameter], body: int) -> mujoco.MjModel:
    model, ends = copy.copy(nominal), {"mass": 1, "friction": 0}
    if chosen := [each for each in parameters if each.entry.quantity in ends]:
        domain = np.concatenate([np.full(each.size, each.entry.range[ends[each.entry.quantity]]) for each in chosen])
        for field, rows in fields_at(chosen, domain[None]).items():
            drawn, where = rows.reshape(getattr(model, field).shape), body if field.startswith("body") else slice(None)
            getattr(model, field)[where] = drawn[where]
    mujoco.mj_setConst(model, mujoco.MjData(model))
    return model
