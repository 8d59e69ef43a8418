"""A gripper's fingers, the gap between them and the way that they point, all read off the model's shapes."""

from dataclasses import dataclass

import mujoco
import numpy as np

from simreal._util.errors import SimrealError, require_known
from simreal.sim import geometry
from simreal.sim.model import names, one_axis_joints
from simreal.spec.interface import HandChain

_SAMPLES = 25
_PAD_SHARE = 0.12  # of a finger's length: the part at its tip that grips
_WIDEST_TURN = 1.0  # rad from closed. Beyond that, a jaw no longer points ahead


@dataclass(frozen=True)
class Hand:
    """Points and axes are in the palm's frame."""

    gripper: int
    """The joint that opens it."""
    palm: int
    sides: tuple[list[int], list[int]]
    """The bodies that press from either side. A fixed finger's is the palm."""
    axes: np.ndarray
    """Its columns: where the fingers point, along what they close, and across both."""
    positions: np.ndarray
    """Of the gripper's joint, from closed to open."""
    gaps: np.ndarray
    middles: np.ndarray
    """Between the fingers' tips."""

    @classmethod
    def of(cls, model: mujoco.MjModel, gripper: str) -> "Hand":
        require_known("joint in task.gripper", [gripper], one_axis_joints(model))
        hand = cls.find(model, one_axis_joints(model)[gripper])
        if hand is None:
            raise SimrealError(
                f"Moving '{gripper}' opens no gap between two solid fingers. Name the gripper's joint, and give it a "
                "range and its fingers collision shapes."
            )
        return hand

    @classmethod
    def any_of(cls, model: mujoco.MjModel) -> "Hand | None":
        """The last joint that closes fingers, at the end of at least three others."""
        followers = [follower for follower, _, _ in geometry.mimics(model)]
        joints = [joint for joint in one_axis_joints(model).values() if joint not in followers]
        hands = (cls.find(model, joint) for joint in reversed(joints))
        return next((hand for hand in hands if hand and len(geometry.chain(model, hand.palm)) >= 3), None)

    @classmethod
    def find(cls, model: mujoco.MjModel, gripper: int) -> "Hand | None":
        fingers = _Fingers(model, gripper)
        if not (model.jnt_limited[gripper] and fingers.wrist is not None and fingers.are_solid):
            return None
        low, high = model.jnt_range[gripper]
        closed, opened = sorted((low, high), key=fingers.spread)
        if model.jnt_type[gripper] == mujoco.mjtJoint.mjJNT_HINGE:
            opened = closed + np.clip(opened - closed, -_WIDEST_TURN, _WIDEST_TURN)
        positions = np.linspace(closed, opened, _SAMPLES)
        sides, axes = fingers.sides_and_axes(positions[0], positions[_SAMPLES // 3])
        if not all(sides):
            return None
        tips = np.array([fingers.tips(sides, axes, position) for position in positions])
        gaps = tips[:, 1, 1] - tips[:, 0, 1]
        if (np.diff(gaps) < -1e-3).any() or not gaps[-1] > 3 * np.linalg.norm(tips[0, 1] - tips[0, 0]):
            return None
        return cls(gripper, fingers.palm, sides, axes, positions, gaps, tips.mean(1) @ axes.T)

    def position_at(self, gap: float) -> float:
        return float(np.interp(gap, self.gaps, self.positions))

    def grasp_point(self, width: float) -> tuple[np.ndarray, np.ndarray]:
        """Where an object of that width is to be, as point + slope × the gripper's position.

        It stays midway between the fingers as they close, a quarter of that width in from their tips.
        """
        at_grasp, wide = (
            np.array([np.interp(gap, self.gaps, each) for each in self.middles.T]) for gap in (width, 2 * width)
        )
        closing, span = self.axes[:, 1], self.position_at(2 * width) - self.position_at(width)
        slope = closing * ((wide - at_grasp) @ closing) / span if span else np.zeros(3)
        return at_grasp - width / 4 * self.axes[:, 0] - slope * self.position_at(width), slope

    def chain(self, model: mujoco.MjModel, encoders: list[str], width: float) -> HandChain:
        """As a product of exponentials. Joints with no encoder, such as a gear's play, stay at zero."""
        all_names, data = names(model, "joint"), mujoco.MjData(model)
        joints = [joint for joint in geometry.chain(model, self.palm) if all_names[joint] in encoders]
        data.qpos[model.jnt_qposadr[joints]] = 0
        mujoco.mj_kinematics(model, data)
        links = np.zeros((len(joints) + 1, 4, 4, 4))
        links[:, 0] = np.eye(4)
        for (constant, by_cosine, by_sine, by_position), joint in zip(links, joints, strict=False):
            if model.jnt_type[joint] == mujoco.mjtJoint.mjJNT_SLIDE:
                by_position[:3, 3] = data.xaxis[joint]
                continue
            cross = np.cross(np.eye(3), data.xaxis[joint])
            by_sine[:3] = np.column_stack([cross, -cross @ data.xanchor[joint]])
            by_cosine[:] = -by_sine @ by_sine
            constant -= by_cosine
        rotation, (point, slope) = data.xmat[self.palm].reshape(3, 3), self.grasp_point(width)
        links[-1, 0, :3] = np.column_stack([rotation @ self.axes, data.xpos[self.palm] + rotation @ point])
        links[-1, 3, :3, 3] = rotation @ slope
        return HandChain([all_names[joint] for joint in (*joints, self.gripper)], links, width)


class _Fingers:
    """The bodies that a joint and its mimics move."""

    def __init__(self, model: mujoco.MjModel, gripper: int) -> None:
        self.model, self.data = model, mujoco.MjData(model)
        self.column = model.jnt_qposadr[gripper]
        self.mimics = geometry.mimics(model)
        joints = {gripper, *(follower for follower, leader, _ in self.mimics if leader == gripper)}
        moved = [body for body in range(model.nbody) if joints & {*geometry.chain(model, body)}]
        self.palm = int(model.body_weldid[model.body_parentid[moved[0]]])
        arm = geometry.chain(model, self.palm)
        self.wrist = arm[-1] if arm else None
        by_root: dict[int, list[int]] = {}
        for body in moved:
            by_root.setdefault(next(joint for joint in geometry.chain(model, body) if joint in joints), []).append(body)
        self.groups = list(by_root.values())
        if len(self.groups) == 1:
            self.groups.append(np.flatnonzero(model.body_weldid == self.palm).tolist())
        self.are_solid = all(len(geometry.solid_shapes(model, bodies)) for bodies in self.groups)

    def _outline(self, bodies: list[int], position: float) -> np.ndarray:
        model, data = self.model, self.data
        data.qpos[self.column] = position
        geometry.pose(model, data, self.mimics)
        points = np.vstack([geometry.points_of(model, data, geom) for geom in geometry.solid_shapes(model, bodies)])
        return self._in_palm(points)

    def _in_palm(self, points: np.ndarray) -> np.ndarray:
        return (points - self.data.xpos[self.palm]) @ self.data.xmat[self.palm].reshape(3, 3)

    def _far_ends(self, position: float) -> np.ndarray:
        outlines = [self._outline(bodies, position) for bodies in self.groups]
        distances = [
            np.linalg.norm(points - self._in_palm(self.data.xanchor[self.wrist]), axis=1) for points in outlines
        ]
        return np.array(
            [points[far >= 0.97 * far.max()].mean(0) for points, far in zip(outlines, distances, strict=True)]
        )

    def spread(self, position: float) -> float:
        return float(np.linalg.norm(np.ptp(self._far_ends(position), axis=0)))

    def sides_and_axes(self, closed: float, ajar: float) -> tuple[tuple[list[int], list[int]], np.ndarray]:
        """Axes snap to the palm's or the wrist's own, where one is near."""
        start = self._far_ends(closed)
        outlines = [[self._outline(bodies, position) for bodies in self.groups] for position in (closed, ajar)]
        motion = np.array([(after - before).mean(0) for before, after in zip(*outlines, strict=True)])
        wrist_axis = self.data.xaxis[self.wrist] @ self.data.xmat[self.palm].reshape(3, 3)
        pointing = _snapped(start.mean(0) - self._in_palm(self.data.xanchor[self.wrist]), [wrist_axis, *np.eye(3)])
        closing = _snapped(motion[0] - (motion[0] @ pointing) * pointing, list(np.eye(3)))
        closing = _snapped(closing - (closing @ pointing) * pointing, [])
        is_ahead = motion @ closing > 1e-9
        sides = [
            [body for bodies, on in zip(self.groups, side, strict=True) if on for body in bodies]
            for side in (~is_ahead, is_ahead)
        ]
        return (sides[0], sides[1]), np.column_stack([pointing, closing, np.cross(pointing, closing)])

    def tips(self, sides: tuple[list[int], list[int]], axes: np.ndarray, position: float) -> np.ndarray:
        """For each side, along the axes: the end of its pad's inner face."""
        outlines = [self._outline(bodies, position) @ axes for bodies in sides]
        length = min(np.ptp(points[:, 0]) for points in outlines)
        tips = []
        for points, inner in zip(outlines, (np.max, np.min), strict=True):
            pad = points[points[:, 0] >= points[:, 0].max() - _PAD_SHARE * length]
            tips.append([pad[:, 0].max(), inner(pad[:, 1]), (pad[:, 2].min() + pad[:, 2].max()) / 2])
        return np.array(tips)


def _snapped(direction: np.ndarray, candidates: list[np.ndarray]) -> np.ndarray:
    direction = direction / max(np.linalg.norm(direction), 1e-12)
    return next((each * np.sign(each @ direction) for each in candidates if abs(each @ direction) > 0.9), direction)
