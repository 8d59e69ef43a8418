"""What a robot on wheels needs beyond other walkers: servos of speed, and commands that those can follow."""

from typing import Any

import mujoco
import numpy as np

from simreal._util.errors import SimrealError, listed
from simreal.tasks.scaffold.anatomy import Anatomy
from simreal.tasks.scaffold.legs import Leg
from simreal.tasks.scaffold.servos import SPEED_SHARE, Servos

_GUESSED_TOP_SPEED = 3.0  # m/s
_RESPONSE_SECONDS = 0.05  # in which the servos would bring the whole robot's mass to their speed
_FASTEST_COMMAND = 1.0  # m/s
_RESERVE = 2.0  # to brake, a robot that balances must first speed up


def adopt(anatomy: Anatomy, legs: list[Leg], top_speeds: dict[str, float], notes: list[str]) -> None:
    """Frees any wheels of their limits, and adds a top speed for those that have none."""
    radii = {leg.wheel: leg.radius for leg in legs if leg.wheel is not None}
    if not radii:
        return
    names = listed(anatomy.joints[wheel] for wheel in radii)
    if len(radii) < len(legs) or not radii.keys() <= {*anatomy.driven}:
        raise SimrealError(
            f"It has wheels, {names}, but not a driven one on every leg. Name the driven ones' links with feet=[...]."
        )
    if anatomy.servo:
        raise SimrealError(f"servo is for position servos, and cannot turn the wheels {names}. Leave it out.")
    anatomy.wheels = list(radii)
    anatomy.guesses["range"] = [joint for joint in anatomy.guesses["range"] if joint not in radii]
    anatomy.guesses["max_speed"] = [wheel for wheel in radii if anatomy.joints[wheel] not in top_speeds]
    for wheel, radius in radii.items():
        joint = anatomy.spec.joint(anatomy.joints[wheel])
        joint.range, joint.limited = [0, 0], mujoco.mjtLimited.mjLIMITED_FALSE
        top_speeds.setdefault(joint.name, round(_GUESSED_TOP_SPEED / radius))
    notes.append(f"Took for wheels, which are driven by speed: {names}. Their radius is {max(radii.values()):.3g} m.")


def with_speed_servos(anatomy: Anatomy, legs: list[Leg], servos: Servos, notes: list[str]) -> Servos:
    if not anatomy.wheels:
        return servos
    kp, kd, effort, armature = (each.copy() for each in servos)
    inertia = anatomy.model.body_mass.sum() / len(legs) * np.square([leg.radius for leg in legs])
    kp[anatomy.wheels] = 0
    kd[anatomy.wheels] = inertia / _RESPONSE_SECONDS
    armature[anatomy.wheels] = 0.05 * inertia
    notes.append(f"Gave the wheels a kd of {kd[anatomy.wheels].max():.2g} Nm for each rad/s of error.")
    return Servos(kp, kd, effort, armature)


def settings(anatomy: Anatomy, legs: list[Leg], top_speeds: dict[str, float]) -> dict[str, Any]:
    if not anatomy.wheels:
        return {}
    names = [anatomy.joints[wheel] for wheel in anatomy.wheels]
    radii = [leg.radius for leg in legs]
    fastest = min(SPEED_SHARE * top_speeds[name] * radius for name, radius in zip(names, radii, strict=True))
    speed = min(_FASTEST_COMMAND, fastest / _RESERVE)
    return {
        "wheels": {name: float(f"{_RESERVE * speed / radius:.3g}") for name, radius in zip(names, radii, strict=True)},
        "bending": [anatomy.joints[joint] for leg in legs for joint in leg.joints[:-1] if joint in anatomy.driven],
        "speed_scale": speed,
        "has_friction": True,
    }
