"""A clip for any legged robot: it squats while it raises its arms, and then steps to the left, turning, and back."""

import numpy as np
from scipy.spatial.transform import Rotation

from simreal.tasks.tracking.clip import Clip, joined
from simreal.tasks.tracking.skeleton import Skeleton
from simreal.tasks.tracking.stepping import Stance, step_through

_HZ = 50
_SQUAT_TIME = 9.5  # in multiples of `Skeleton.fall_seconds`
_SQUAT_DEPTH, _SIDE_STEP = 0.2, 0.2  # of the height
_LEAN, _TURN, _GESTURE = 0.3, 0.3, 1.1  # rad


def exercise(skeleton: Skeleton) -> Clip:
    home = Stance.at_home(skeleton, np.zeros(3), 0)
    aside = Stance.at_home(skeleton, np.array([0, _SIDE_STEP * skeleton.height, 0]), _TURN)
    leftmost_first = sorted(skeleton.groups, key=lambda group: -home.places[group, 1].mean())
    stances = [home]
    for goal, groups in ((aside, leftmost_first), (home, leftmost_first[::-1])):
        for group in groups:
            stances.append(stances[-1].with_feet(goal, group))
    return joined(_squat(skeleton, home), step_through(skeleton, stances, _HZ))


def _squat(skeleton: Skeleton, home: Stance) -> Clip:
    """It leans forwards, and moves its hips back to keep its centre of mass over its feet."""
    gesture = _raising_arms(skeleton)
    balanced = skeleton.centre_of_mass()[0]
    depths = np.sin(np.linspace(0, np.pi, round(_SQUAT_TIME * skeleton.fall_seconds * _HZ))) ** 2
    positions = np.outer(1 - _SQUAT_DEPTH * depths, [0, 0, skeleton.height])
    rotations = Rotation.from_rotvec(np.outer(depths, [0, _LEAN * (len(skeleton.feet) == 2), 0]))
    angles = (skeleton.home + np.outer(depths, gesture)).clip(skeleton.low, skeleton.high)
    for frame in range(len(depths)):
        for _ in range(3):
            skeleton.pose(positions[frame], rotations[frame], angles[frame])
            angles[frame] = skeleton.place_feet(*home.feet(skeleton))
            posed_at = positions[frame].copy()
            positions[frame, 0] -= skeleton.centre_of_mass()[0] - balanced
        positions[frame] = posed_at
    return Clip(positions, rotations, angles, _HZ)


def _raising_arms(skeleton: Skeleton) -> np.ndarray:
    """For each joint that is off the middle and in no leg: the turn that swings its limb forwards and outwards."""
    skeleton.pose(np.zeros(3), Rotation.identity(), skeleton.home)
    data, ids = skeleton.data, skeleton.joint_ids
    anchors = data.xanchor[ids]
    motion = np.cross(data.xaxis[ids], data.subtree_com[skeleton.model.jnt_bodyid[ids]] - anchors)
    is_arm = ~skeleton.is_leg & (np.abs(anchors[:, 1]) > 0.05 * skeleton.height)
    turns = is_arm * (motion[:, 0] + 0.4 * np.sign(anchors[:, 1]) * motion[:, 1])
    return _GESTURE * turns / max(np.abs(turns).max(), 1e-9)
