"""How a biped keeps its balance in a clip, by a linear model of each frame. A policy reads it, and improves on it.

The ankles press towards the capture point, a swinging foot aims for it, and the standing legs right the trunk.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from simreal.spec.interface import PRESSURE_SHIFT, BalanceTables

# These have no units, and come from a random search on the G1, over a made-up clip and a captured one.
_PRESSURE_GAINS = 1.5, 2.2  # on one foot, and on both
_YIELDS = 0.5, 0.15  # how far standing legs' targets go along with the body above them: on one foot, and on both
_YIELD_APART = 0.8  # standing feet stay about where they have landed
_STEP_GAIN, _LONGEST_STEP = 0.85, 0.3
_HEADING_GAIN, _DAMPING = 0.35, 0.25
_TRUNK_MOMENTUM = 0.17  # what the trunk's turning adds to the pendulum's velocity


class Deviation(NamedTuple):
    """From the clip, ahead, to the left and up. Lengths are in the robot's heights, and times in its times to fall."""

    velocity: Tensor
    """[worlds, 3]: of the centre of mass."""
    height: Tensor
    stride: Tensor
    """[worlds, 4]: each foot from the centre of mass, seen from above."""
    spin: Tensor
    turn: Tensor
    """Roll, pitch and heading."""


class Stabilizer:
    def __init__(self, tables: BalanceTables, dtype: torch.dtype) -> None:
        self.joints = tables.joints
        self.fall_seconds = tables.fall_seconds
        arrays = {name: rows for name, rows in vars(tables).items() if isinstance(rows, np.ndarray)}
        self.tables = {name: torch.tensor(rows, dtype=dtype) for name, rows in arrays.items()}
        self.level = torch.tensor([1, 1, 0], dtype=dtype)
        self.turn_gains = torch.tensor([1, 1, _HEADING_GAIN], dtype=dtype)
        self.spin_to_velocity = _TRUNK_MOMENTUM * torch.tensor([[0, -1], [1, 0], [0, 0]], dtype=dtype)

    def _at(self, name: str, frame: Tensor) -> Tensor:
        return self.tables[name].index_select(0, frame)

    def estimate(self, frame: Tensor, angles: Tensor, speeds: Tensor, turn: Tensor, gyro: Tensor) -> Deviation:
        """From the legs' errors and the IMU's, as if the feet stood as they should. `turn` is in the base's frame."""
        to_level, to_feet = self._at("to_level", frame), self._at("to_feet", frame)
        turn = _product(turn, to_level)
        spin = _product(gyro - self._at("spin", frame), to_level) * self.fall_seconds
        feet = _product(torch.cat([angles, turn * self.level], 1), to_feet).reshape(-1, 2, 3)
        rates = _product(torch.cat([speeds * self.fall_seconds, spin * self.level], 1), to_feet).reshape(-1, 2, 3)
        bearing = _shares(self._at("standing", frame))
        height = -(bearing * feet).sum(1)[:, 2:]
        return Deviation(-(bearing * rates).sum(1), height, feet[:, :, :2].reshape(-1, 4), spin, turn)

    def corrections(self, frame: Tensor, deviation: Deviation) -> Tensor:
        """[worlds, joints]: what to add to the legs' targets."""
        standing = self._at("standing", frame)
        on_both = standing[:, :1] * standing[:, 1:]
        feet = deviation.stride.reshape(-1, 2, 2)
        centre = -(_shares(standing) * feet).sum(1, keepdim=True)
        capture_point = centre + (deviation.velocity[:, :2] + deviation.spin @ self.spin_to_velocity)[:, None]

        swinging = (_STEP_GAIN * capture_point - centre).clamp(-_LONGEST_STEP, _LONGEST_STEP)
        yielding = _YIELD_APART * (feet + centre) - _between(*_YIELDS, on_both) * centre
        rise = _between(-deviation.height[:, None], _DAMPING * deviation.velocity[:, None, 2:], standing)
        off = (deviation.turn * self.turn_gains)[:, None]
        turn = _between(-off, off + _DAMPING * deviation.spin[:, None], standing)
        twists = torch.cat([_between(swinging, yielding, standing), rise, turn], 2)

        shift = (_between(*_PRESSURE_GAINS, on_both) * capture_point / PRESSURE_SHIFT).clamp(-1, 1).reshape(-1, 2)
        wishes = torch.cat([twists.reshape(-1, 12), shift.relu(), (-shift).relu()], 1)
        return _product(wishes, self._at("to_targets", frame))


def _product(rows: Tensor, matrices: Tensor) -> Tensor:
    return (rows[:, :, None] * matrices).sum(1)


def _shares(standing: Tensor) -> Tensor:
    return standing / (standing.sum(1, keepdim=True) + 1e-3)


def _between(start: Tensor | float, end: Tensor | float, share: Tensor) -> Tensor:
    return start + share * (end - start)
