"""Sorting an episode's contacts: which are steps, how those slip and land, and what else touches."""

from collections import Counter
from typing import NamedTuple

import mujoco
import numpy as np

from simreal.sim.model import names, robot_root
from simreal.sim.terrain.landscape import EDGES
from simreal.twins.trials import Trial

_LEAST_FORCE = 0.02  # of the robot's weight: anything less is a graze


class Touches(NamedTuple):
    stance: np.ndarray
    """[control steps, feet]"""
    slip: np.ndarray
    """[points, 2]: how fast each contact of a sole slides, and its force."""
    landing_speeds: list[float]
    self_contact: Counter[str]
    """For each pair of bodies, in how many steps they touched."""
    ground_contact: Counter[str]
    """The same for each body that touched the world with anything but a sole."""


def find_soles(model: mujoco.MjModel, feet: list[str]) -> np.ndarray:
    """For each geom, the number of its foot, or -1. A sole is all that collides in training on a foot's body."""
    collides = (model.geom_contype & ~EDGES | model.geom_conaffinity) > 0
    collides[np.concatenate([model.pair_geom1, model.pair_geom2])] = True
    soles = np.full(model.ngeom, -1)
    for number, foot in enumerate(feet):
        soles[collides & (model.geom_bodyid == model.geom(foot).bodyid)] = number
    for number, foot in enumerate(feet):  # several feet may share a body
        soles[model.geom(foot).id] = number
    return soles


def sort_contacts(trial: Trial, soles: np.ndarray, weight: float, first_step: int) -> Touches:
    model, motion = trial.model, trial.motion
    soles = np.pad(soles, (0, max(0, model.ngeom - len(soles))), constant_values=-1)
    bodies = names(model, "body")
    is_robot = (model.body_rootid == robot_root(model)) & (model.body_weldid > 0)
    is_fixed = model.body_weldid == 0
    period = len(motion.qpos) // max(1, len(motion.contacts))
    kinematics = _Kinematics(trial)
    touches = Touches(
        np.zeros((len(motion.contacts), soles.max(initial=-1) + 1), bool), np.zeros((0, 2)), [], Counter(), Counter()
    )
    slip = []
    for step, contacts in enumerate(motion.contacts):
        end = (step + 1) * period - 1
        of_self, of_ground = set(), set()
        for geoms, position, force in zip(*contacts, strict=True):
            pair = model.geom_bodyid[geoms]
            own = int(is_robot[pair[1]])
            size = float(np.linalg.norm(force))
            if not is_robot[pair[own]]:
                continue
            if is_robot[pair].all():
                of_self |= (
                    {" and ".join(bodies[body] for body in sorted(pair))} if size > _LEAST_FORCE * weight else set()
                )
            elif (foot := soles[geoms[own]]) >= 0:
                is_landing = step > first_step and not touches.stance[step - 1 : step + 1, foot].any()
                touches.stance[step, foot] = True
                if is_landing:
                    touches.landing_speeds.append(kinematics.landing_speed(geoms[own], end - period, end))
                if step >= first_step:
                    slip.append((np.hypot(*kinematics.velocity(pair[own], position, end)[:2]), size))
            elif is_fixed[pair].any() and size > _LEAST_FORCE * weight:
                of_ground.add(bodies[pair[own]])
        if step >= first_step:
            touches.self_contact.update(of_self)
            touches.ground_contact.update(of_ground)
    return touches._replace(slip=np.reshape(slip, (-1, 2)))


class _Kinematics:
    """Velocities of points on the robot, at any physics step of an episode."""

    def __init__(self, trial: Trial) -> None:
        self.model = trial.model
        self.motion = trial.motion
        self.data = mujoco.MjData(trial.model)
        self.jacobian = np.zeros((3, trial.model.nv))
        self.posed_at = -1

    def _pose(self, step: int) -> None:
        if step != self.posed_at:
            self.data.qpos = self.motion.qpos[step]
            mujoco.mj_kinematics(self.model, self.data)
            mujoco.mj_comPos(self.model, self.data)
            self.posed_at = step

    def velocity(self, body: int, point: np.ndarray, step: int) -> np.ndarray:
        self._pose(step)
        mujoco.mj_jac(self.model, self.data, self.jacobian, None, point, body)
        return self.jacobian @ self.motion.qvel[step]

    def landing_speed(self, geom: int, first: int, last: int) -> float:
        """Downwards, just before the hardest braking between those steps."""
        rising = []
        for step in range(first, last + 1, 2):
            self._pose(step)
            rising.append(self.velocity(self.model.geom_bodyid[geom], self.data.geom_xpos[geom], step)[2])
        return max(0.0, -float(rising[np.diff(rising).argmax()])) if len(rising) > 1 else 0.0
