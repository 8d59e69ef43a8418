"""Quaternions (w, x, y, z) in NumPy, for a robot's computer."""

import math

import numpy as np
from numpy.typing import ArrayLike

CONJUGATE = np.array([1, -1, -1, -1])


def reorder(quaternion: np.ndarray, order: str) -> np.ndarray:
    """Converts a quaternion from `order`, such as "xyzw", to (w, x, y, z)."""
    return quaternion[[order.index(part) for part in "wxyz"]]


def multiply(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    w, x, y, z = left
    return np.array([[w, -x, -y, -z], [x, w, -z, y], [y, z, w, -x], [z, -y, x, w]]) @ right


def to_matrix(quaternion: np.ndarray) -> np.ndarray:
    w, x, y, z = quaternion / np.linalg.norm(quaternion)
    cross = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
    return np.eye(3) + 2 * w * cross + 2 * cross @ cross


def from_matrix(matrix: np.ndarray) -> np.ndarray:
    """The nearest rotation, by Bar-Itzhack's eigenvector."""
    twist = (matrix - matrix.T)[[2, 0, 1], [1, 2, 0]]
    trace = np.trace(matrix)
    form = np.block([[trace, twist], [twist[:, None], matrix + matrix.T - trace * np.eye(3)]])
    quaternion = np.linalg.eigh(form)[1][:, -1]
    return quaternion * np.copysign(1, quaternion[0])


def gravity_direction(quaternion: np.ndarray) -> np.ndarray:
    w, x, y, z = quaternion
    return np.array([2 * (w * y - x * z), -2 * (w * x + y * z), x * x + y * y - w * w - z * z])


def tilt_degrees(quaternion: np.ndarray, upright: ArrayLike = (0, 0, -1)) -> float:
    """`upright` is the direction of gravity at no tilt."""
    down = gravity_direction(quaternion)
    along = float(down @ upright) / math.hypot(*down) / float(np.linalg.norm(upright))
    return math.degrees(math.acos(max(-1, min(1, along))))
