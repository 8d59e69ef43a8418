"""A legged robot's kinematics: where its soles are in a pose, and the pose that puts them somewhere."""

import math
from collections.abc import Iterator, Mapping
from itertools import product

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from simreal._util.errors import SimrealError, require_known
from simreal.sim.model import GRAVITY, floating_base, names, one_axis_joints
from simreal.tasks.stride import FEWEST_JOINTS_TO_LEVEL_A_FOOT
from simreal.tasks.tracking.clip import Clip

_CORNERS = np.array(list(product((-1, 1), repeat=3)))
_ROUND = (int(mujoco.mjtGeom.mjGEOM_SPHERE), int(mujoco.mjtGeom.mjGEOM_CAPSULE))
_SOLE_DEPTH = 0.01  # of the robot's height
_IK_DAMPING, _IK_LONGEST_STEP = 0.05, 0.4  # of the height; rad


class Skeleton:
    def __init__(self, model: mujoco.MjModel, feet: Mapping[str, float]) -> None:
        """`feet` has each foot's geom. Those with the same number step together."""
        base = floating_base(model)
        if base is None:
            raise SimrealError("Tracking a clip needs a floating base. Give the robot a <freejoint>.")
        require_known("geom in task.feet", feet, names(model, "geom"))
        self.model = model
        self.data = data = mujoco.MjData(model)
        self.base = data.joint(base)
        self.root = int(model.jnt_bodyid[base])
        is_own = model.body_rootid[model.jnt_bodyid] == self.root
        ids = {name: joint for name, joint in one_axis_joints(model).items() if is_own[joint]}
        if len(ids) < is_own.sum() - 1:
            raise SimrealError("A clip has one number for each joint, so it cannot move a ball. Use three hinges.")
        self.joints = list(ids)
        self.joint_ids = np.array(list(ids.values()))
        self.columns = model.jnt_qposadr[self.joint_ids]
        self.dofs = model.jnt_dofadr[self.joint_ids]
        self.base_dofs = model.jnt_dofadr[base] + np.arange(6)
        is_limited = model.jnt_limited[self.joint_ids, None]
        self.low, self.high = np.where(is_limited, model.jnt_range[self.joint_ids], [-np.inf, np.inf]).T

        mujoco.mj_resetDataKeyframe(model, data, mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_KEY, "home"))
        self.home = data.qpos[self.columns]
        self.pose(np.zeros(3), Rotation.identity(), self.home)
        self.feet = [model.geom(name).id for name in feet]
        self.groups = [np.equal(list(feet.values()), group) for group in sorted(set(feet.values()))]
        self._find_soles()
        self.feet_at_home = data.geom_xpos[self.feet] + [0, 0, self.height]
        self.foot_rotations_at_home = self.foot_rotations()
        moves_foot = np.array([self.jacobian(foot).any(0) for foot in self.feet])
        self.is_leg = moves_foot.sum(0) > 0
        self._hip_joints = self.joint_ids[(moves_foot & (moves_foot.sum(0) == 1)).argmax(1)]
        self.can_level = moves_foot.sum(1) >= FEWEST_JOINTS_TO_LEVEL_A_FOOT
        self.fall_seconds = math.sqrt(self.height / GRAVITY)
        """Robots of different sizes move alike in equal multiples of this."""

    def _find_soles(self) -> None:
        """The lowest corners and ends of all that collides on a foot's body; and the base's `height` above them."""
        model, data = self.model, self.data
        soles = []
        for number, foot in enumerate(self.feet):
            is_beside = (model.geom_bodyid == model.geom_bodyid[foot]) & (model.geom_contype > 0)
            for geom in [foot, *sorted({*np.flatnonzero(is_beside).tolist()} - {*self.feet})]:
                radius = model.geom_size[geom, 0] * (model.geom_type[geom] in _ROUND)
                centre, half = np.split(model.geom_aabb[geom], 2)
                corners = np.unique(centre + _CORNERS * (half - radius), axis=0)
                corners = data.geom_xpos[geom] + corners @ data.geom_xmat[geom].reshape(3, 3).T
                from_foot = (corners - data.geom_xpos[foot]) @ data.geom_xmat[foot].reshape(3, 3)
                lowest = corners[:, 2] - radius
                soles += [(number, point, radius, z) for point, z in zip(from_foot, lowest, strict=True)]
        feet, points, radii, heights = map(np.array, zip(*soles, strict=True))
        self.height = float(-heights.min())
        if self.height <= 0:
            raise SimrealError("The feet are not below the base. Give the model a keyframe 'home' in which it stands.")
        lowest_of_foot = np.array([heights[feet == foot].min() for foot in feet])
        is_low = heights < lowest_of_foot + _SOLE_DEPTH * self.height
        self.sole_feet = feet[is_low]
        self.sole_geoms = np.array(self.feet)[self.sole_feet]
        self._sole_points = points[is_low]
        self._sole_radii = radii[is_low]

    def pose(self, position: np.ndarray, rotation: Rotation, angles: np.ndarray) -> None:
        self.base.qpos[:3] = position
        self.base.qpos[3:] = rotation.as_quat(scalar_first=True)
        self._bend(angles)

    def _bend(self, angles: np.ndarray) -> None:
        self.data.qpos[self.columns] = angles
        mujoco.mj_kinematics(self.model, self.data)
        mujoco.mj_comPos(self.model, self.data)

    def through(self, clip: Clip) -> Iterator[int]:
        """Takes each frame's pose in turn."""
        for frame, pose in enumerate(clip.poses()):
            self.base.qpos[:] = pose[:7]
            self._bend(pose[7:])
            yield frame

    def soles(self) -> np.ndarray:
        """[points, 3], in the world."""
        rotations = self.data.geom_xmat[self.sole_geoms].reshape(-1, 3, 3)
        centres = self.data.geom_xpos[self.sole_geoms] + np.einsum("pij,pj->pi", rotations, self._sole_points)
        return centres - np.outer(self._sole_radii, [0, 0, 1])

    def sole_heights(self) -> np.ndarray:
        """[feet]: of the lowest point of each."""
        heights = np.full(len(self.feet), np.inf)
        np.minimum.at(heights, self.sole_feet, self.soles()[:, 2])
        return heights

    def sole_height(self, foot: int, positions: np.ndarray, rotations: np.ndarray) -> np.ndarray:
        """The same for one foot, in each of some poses of its own."""
        is_own = self.sole_feet == foot
        return (positions[:, 2:] + rotations[:, 2] @ self._sole_points[is_own].T - self._sole_radii[is_own]).min(1)

    def centre_of_mass(self) -> np.ndarray:
        return self.data.subtree_com[self.root].copy()

    def hips(self) -> np.ndarray:
        return self.data.xanchor[self._hip_joints]

    def foot_positions(self) -> np.ndarray:
        return self.data.geom_xpos[self.feet]

    def foot_rotations(self) -> np.ndarray:
        return self.data.geom_xmat[self.feet].reshape(-1, 3, 3)

    def jacobian(self, foot: int) -> np.ndarray:
        jacobian = np.zeros((6, self.model.nv))
        mujoco.mj_jacGeom(self.model, self.data, jacobian[:3], jacobian[3:], foot)
        return jacobian[:, self.dofs]

    def leg_inverse(self) -> np.ndarray:
        """[joints, feet × 6]: from each foot's small displacement and rotation, by damped least squares."""
        weights = np.repeat([[1, can * self.height / 2] for can in self.can_level], 3)
        rows = weights[:, None] * np.vstack([self.jacobian(foot) for foot in self.feet])
        damping = (_IK_DAMPING * self.height) ** 2 * np.eye(len(rows))
        return np.linalg.solve(rows @ rows.T + damping, rows).T * weights

    def place_feet(self, positions: np.ndarray, rotations: np.ndarray, steps: int = 4) -> np.ndarray:
        """Inverse kinematics, from the present pose. Returns the joints' angles."""
        angles = self.data.qpos[self.columns]
        for _ in range(steps):
            turns = rotations @ self.foot_rotations().swapaxes(1, 2)
            axes = (turns - turns.swapaxes(1, 2))[:, [2, 0, 1], [1, 2, 0]] / 2
            change = self.leg_inverse() @ np.hstack([positions - self.foot_positions(), axes]).ravel()
            angles = (angles + change / max(1, np.abs(change).max() / _IK_LONGEST_STEP)).clip(self.low, self.high)
            self._bend(angles)
        return angles

    def depths(self) -> np.ndarray:
        """For each joint, how many bodies lie between it and the world."""
        depths = np.zeros(self.model.nbody, int)
        for body in range(1, self.model.nbody):
            depths[body] = depths[self.model.body_parentid[body]] + self.model.body_jntnum[body]
        return depths[self.model.jnt_bodyid[self.joint_ids]]
