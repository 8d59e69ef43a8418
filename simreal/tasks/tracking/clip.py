"""A motion, as poses at a steady rate."""

from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation, Slerp


class Clip(NamedTuple):
    """Each has a row per frame. The first two are the base's, and `angles` are in the model's order of joints."""

    position: np.ndarray
    rotation: Rotation
    angles: np.ndarray
    hz: float

    @property
    def frames(self) -> int:
        return len(self.position)

    @property
    def seconds(self) -> float:
        return (self.frames - 1) / self.hz

    def part(self, frames: slice | np.ndarray) -> "Clip":
        return Clip(self.position[frames], self.rotation[frames], self.angles[frames], self.hz)

    def poses(self) -> np.ndarray:
        """A row per frame, laid out as MuJoCo's `qpos`."""
        return np.hstack([self.position, self.rotation.as_quat(scalar_first=True), self.angles])

    def backwards(self) -> "Clip":
        return self.part(slice(None, None, -1))

    def resampled(self, hz: float) -> "Clip":
        old = np.arange(self.frames) / self.hz
        new = (np.arange(int(self.seconds * hz + 1e-6) + 1) / hz).clip(max=old[-1])

        def between(rows: np.ndarray) -> np.ndarray:
            return np.transpose([np.interp(new, old, column) for column in rows.T])

        return Clip(between(self.position), Slerp(old, self.rotation)(new), between(self.angles), hz)

    def from_origin(self) -> "Clip":
        """Moved over the ground, so that it begins at the origin, facing along x."""
        turn = about_z(-yaw_of(self.rotation[0]))
        position = turn.apply(self.position - self.position[0] * [1, 1, 0])
        return Clip(position, turn * self.rotation, self.angles, self.hz)

    def velocities(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """By central differences: the base's in the world's frame, its spin in its own, and the joints'."""
        turns = (self.rotation[:-1].inv() * self.rotation[1:]).as_rotvec()
        padded = np.vstack([turns[:1], turns, turns[-1:]])
        spin = self.hz * (padded[:-1] + padded[1:]) / 2
        return self.hz * np.gradient(self.position, axis=0), spin, self.hz * np.gradient(self.angles, axis=0)


def joined(*clips: Clip) -> Clip:
    positions, rotations, angles, rates = zip(*clips, strict=True)
    return Clip(np.vstack(positions), Rotation.concatenate(rotations), np.vstack(angles), rates[0])


def yaw_of(rotation: Rotation) -> np.ndarray:
    """Its twist about z, which stays defined for a body that bends far forwards."""
    quaternion = rotation.as_quat()
    return 2 * np.arctan2(quaternion[..., 2], quaternion[..., 3])


def about_z(yaw: np.ndarray | float) -> Rotation:
    return Rotation.from_rotvec(np.multiply.outer(yaw, [0, 0, 1]))


def smoothstep(share: np.ndarray | float) -> np.ndarray:
    """From 0 to 1, starting and ending at rest."""
    return (1 - np.cos(np.pi * np.clip(share, 0, 1))) / 2
