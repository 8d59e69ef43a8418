"""What a biped needs beyond other walkers: gains by joint, and a gait scaled from the G1's."""

from typing import Any

import numpy as np

from simreal.sim.model import GRAVITY
from simreal.tasks.scaffold.anatomy import Anatomy
from simreal.tasks.scaffold.legs import Leg
from simreal.tasks.scaffold.servos import Servos, effort_limits

TUNED_LENGTH, TUNED_LOAD = 0.69, 113
"""Of the G1's legs; and that times the weight on each."""

# For hips, knees and ankles, which lie down to these shares of the leg: kp over the load, and kd over kp in seconds.
_LEG_DEPTHS = 0.35, 0.75
_LEG_STIFFNESS, _LEG_DAMPING = np.array([0.9, 1.35, 0.36]), np.array([0.04, 0.033, 0.05])
_HELD_FREQUENCY, _HELD_SAG = 20.0, 0.1  # rad/s at the G1's size; rad
_SATURATED_AT = 0.12  # rad: the least error that may ask for a joint's whole effort
_HIP_POSE_WEIGHTS = np.array([1, 0.1, 5])  # by its axis: roll, pitch, yaw


def _leg_parts(anatomy: Anatomy, legs: list[Leg]) -> dict[int, int]:
    """For each joint of a leg: 0 at the hip, 1 at the knee, 2 at the ankle."""
    parts: dict[int, int] = {}
    for leg in legs:
        points = np.vstack([anatomy.data.xanchor[leg.joints], leg.bottom(anatomy)])
        along = np.cumsum([0, *np.linalg.norm(np.diff(points, axis=0), axis=1)])
        parts |= dict(zip(leg.joints, np.searchsorted(_LEG_DEPTHS, along[:-1] / along[-1]).tolist(), strict=True))
    return parts


def guess_servos(
    anatomy: Anatomy, legs: list[Leg], home: np.ndarray, load: float, size: float, notes: list[str]
) -> Servos:
    """Ankles are soft, so that a sole lies flat on any ground. The upper body is stiff enough to move as one."""
    effort = effort_limits(anatomy, np.full(len(anatomy.joints), load), notes)
    inertia, _ = anatomy.inertia_and_load(home)
    model, data = anatomy.model, anatomy.data
    levers = np.linalg.norm(data.subtree_com[model.jnt_bodyid] - data.xanchor, axis=1)
    against_gravity = GRAVITY * model.body_subtreemass[model.jnt_bodyid] * levers / _HELD_SAG
    kp = np.maximum(inertia * _HELD_FREQUENCY**2 / size, against_gravity).clip(min=0.1 * load)
    kp = np.minimum(kp, effort / _SATURATED_AT)
    kd = np.maximum(0.4 * np.sqrt(kp * inertia), 0.017 * size**0.5 * kp)
    for joint, part in _leg_parts(anatomy, legs).items():
        kp[joint] = min(_LEG_STIFFNESS[part] * load, effort[joint] / _SATURATED_AT)
        kd[joint] = _LEG_DAMPING[part] * size**0.5 * kp[joint]
    return Servos(kp, kd, effort, 0.013**2 * np.minimum(kp, load))


def gait_settings(anatomy: Anatomy, legs: list[Leg], home: np.ndarray, notes: list[str]) -> dict[str, Any]:
    anatomy.pose(home)
    hips = [joint for joint, part in _leg_parts(anatomy, legs).items() if part == 0]
    weights = {anatomy.joints[joint]: round(_HIP_POSE_WEIGHTS @ anatomy.data.xaxis[joint] ** 2, 1) for joint in hips}
    has_soles = all(leg.sole is not None for leg in legs)
    if not has_soles:
        notes.append("It has no soles to balance on, so it steps on the spot when it is told to stand.")
    return {"pose_weights": {"*": 0} | weights, "has_soles": has_soles}
