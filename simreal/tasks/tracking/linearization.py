"""The linear model of each frame of a biped's clip, which its stabilizer goes by."""

import mujoco
import numpy as np

from simreal.sim.actuators import describe_outputs
from simreal.sim.model import GRAVITY
from simreal.spec.interface import PRESSURE_SHIFT, BalanceTables
from simreal.tasks.tracking.clip import Clip, about_z, yaw_of
from simreal.tasks.tracking.feedforward import smoothed, supports
from simreal.tasks.tracking.skeleton import Skeleton

_DIRECTIONS = np.array([[1, 0, 0], [0, 1, 0], [-1, 0, 0], [0, -1, 0]])


def linearize(skeleton: Skeleton, clip: Clip, stands: np.ndarray) -> BalanceTables:
    outputs, height = describe_outputs(skeleton.model), skeleton.height
    legs = [at for at, name in enumerate(skeleton.joints) if skeleton.is_leg[at] and name in outputs.names]
    kp = np.array([outputs.kp[outputs.names.index(skeleton.joints[at])] for at in legs])
    weight = GRAVITY * skeleton.model.body_subtreemass[skeleton.root]
    facing = about_z(yaw_of(clip.rotation))
    of_centre = np.zeros((3, skeleton.model.nv))
    to_feet, from_twists, from_pressure = [], [], []
    for to_world, support in zip(facing.as_matrix(), supports(skeleton, clip, stands), strict=True):
        levers = (skeleton.foot_positions() - skeleton.centre_of_mass()) @ to_world / height
        by_turning = np.cross(np.eye(3), levers[:, None])  # [feet, axis of the turn, displacement]
        mujoco.mj_jacSubtreeCom(skeleton.model, skeleton.data, of_centre, skeleton.root)
        by_joints = [(skeleton.jacobian(foot)[:3] - of_centre[:, skeleton.dofs])[:, legs].T for foot in skeleton.feet]
        to_feet.append(np.concatenate(np.concatenate([by_joints @ to_world / height, by_turning], 1), 1))

        inverse = to_world.T @ skeleton.leg_inverse()[legs].T.reshape(2, 2, 3, -1)
        moving, turning = height * inverse[:, 0], inverse[:, 1]
        from_twists.append(
            np.concatenate(np.concatenate([moving, turning + by_turning @ moving], 1))
        )  # about the centre
        pushes = -PRESSURE_SHIFT * weight * (_DIRECTIONS @ to_world.T)[:, :2]
        from_pressure.append(([support.torques(push) for push in pushes] - support.torques())[:, legs] / kp)

    return BalanceTables(
        joints=[skeleton.joints[at] for at in legs],
        fall_seconds=skeleton.fall_seconds,
        standing=smoothed(stands, clip)[..., None],
        spin=clip.velocities()[1],
        to_level=(clip.rotation.inv() * facing).as_matrix(),
        to_feet=np.array(to_feet),
        to_targets=np.concatenate([from_twists, smoothed(np.array(from_pressure), clip)], 1),
    )
