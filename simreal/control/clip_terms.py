"""The observation terms of a tracker. They look its clip up by the frame that the controller's memory counts."""

import math
from functools import partial

import numpy as np
import torch
from torch import Tensor

from simreal._util.errors import SimrealError
from simreal.control.rotations import conjugate, multiply, to_matrix
from simreal.control.stabilizer import Deviation, Stabilizer
from simreal.control.terms import Tensors, TermFunction
from simreal.spec.interface import ANCHOR_POSITION, Interface

JOINT_TABLES = ("clip_joint_pos", "clip_joint_vel")
_BALANCE = "clip_balance"
_DEVIATION_WIDTHS = [3, 1, 4, 3, 3]
_VELOCITY_SMOOTHING = 0.1  # of the time to fall
_OF_READINGS = {"joint_pos_error": "joint_pos", "joint_vel_error": "joint_vel"}


def row_of(table: Tensor, memory: Tensors) -> Tensor:
    return table.index_select(0, _frame(memory, len(table) - 1))


def _frame(memory: Tensors, last: int) -> Tensor:
    return memory["frame"][:, 0].clamp(0, last).long()


class ClipTerms:
    """When it starts, the clip is turned and moved to where the robot stands. `memory` keeps how."""

    def __init__(self, interface: Interface, dtype: torch.dtype) -> None:
        assert interface.clip
        clip = self.clip = interface.clip
        if not {"joint_pos", "orientation"} <= interface.inputs.keys():
            raise SimrealError("A tracker needs joint_pos and orientation. Add them to task.sensors.")
        self.table = partial(torch.tensor, dtype=dtype)
        self.last_frame = len(clip.joint_pos) - 1
        self.encoders = interface.elements["joint_pos"]
        self.orientations = self.table(clip.anchor_orientation)
        self.positions = self.table(clip.anchor_position)
        self.memory_sizes = {"frame": 1, "clip_turn": 4}
        self.functions: dict[str, TermFunction] = {
            "clip_preview": self._lookup(clip.preview),
            "clip_orientation": self._orientation,
        }
        self.elements = dict.fromkeys(JOINT_TABLES, clip.joints)
        for term, reading in _OF_READINGS.items():
            self.functions[f"clip_{reading}"] = self._lookup(getattr(clip, reading))
            if (joints := interface.elements.get(reading)) and {*joints} <= {*clip.joints}:
                wanted = getattr(clip, reading)[:, [clip.joints.index(name) for name in joints]]
                self.functions[term] = partial(_error, reading, self.table(wanted))
                self.elements[term] = joints
        if ANCHOR_POSITION in interface.inputs:
            self.functions["clip_position"] = self._position
            self.memory_sizes["clip_shift"] = 3
        self.stabilizer: Stabilizer | None = None
        if any(spec.term == _BALANCE for spec in interface.terms):
            self._add_stabilizer(interface, dtype)

    def _add_stabilizer(self, interface: Interface, dtype: torch.dtype) -> None:
        balance = self.clip.balance
        if not (balance and "gyro" in interface.inputs and self.functions.keys() >= _OF_READINGS.keys()):
            raise SimrealError(
                f"The term {_BALANCE} is for a biped with encoders and a gyro, task.feedforward and no task.anchor."
            )
        self.stabilizer = Stabilizer(balance, dtype)
        self.legs = torch.tensor([self.encoders.index(name) for name in balance.joints])
        self.smoothing = 1 - math.exp(-interface.dt / (_VELOCITY_SMOOTHING * balance.fall_seconds))
        self.memory_sizes["clip_deviation"] = sum(_DEVIATION_WIDTHS)
        self.functions[_BALANCE] = partial(self._balance, self.stabilizer)

    def _lookup(self, rows: np.ndarray) -> partial[Tensor]:
        return partial(_row, self.table(rows))

    def update(self, readings: Tensors, memory: Tensors) -> Tensors:
        """The memory for this step's terms."""
        memory = memory | self._align(readings, memory)
        if self.stabilizer:
            memory["clip_deviation"] = self._estimate(self.stabilizer, readings, memory)
        return memory

    def _estimate(self, stabilizer: Stabilizer, readings: Tensors, memory: Tensors) -> Tensor:
        angles, speeds = (self.functions[term](readings, memory).index_select(1, self.legs) for term in _OF_READINGS)
        to_clip = self._to_clip(readings, memory)
        turn = -2 * to_clip[:, :1] * to_clip[:, 1:]
        deviation = stabilizer.estimate(_frame(memory, self.last_frame), angles, speeds, turn, readings["gyro"])
        before = memory["clip_deviation"][:, :3]
        return torch.cat([before + self.smoothing * (deviation.velocity - before), *deviation[1:]], 1)

    def _balance(self, stabilizer: Stabilizer, _: Tensors, memory: Tensors) -> Tensor:
        """How far the robot seems to be off its clip, and what the stabilizer would do about that."""
        deviation = Deviation(*memory["clip_deviation"].split(_DEVIATION_WIDTHS, 1))
        corrections = stabilizer.corrections(_frame(memory, self.last_frame), deviation)
        return torch.cat([memory["clip_deviation"], corrections], 1)

    def _align(self, readings: Tensors, memory: Tensors) -> Tensors:
        """Also at each step after the clip's end, or a robot that stands would turn as its IMU drifts."""
        turn = memory["clip_turn"]
        is_due = ((turn * turn).sum(-1, keepdim=True) < 0.5) | (memory["frame"] >= self.last_frame)
        twist = multiply(self._anchor(readings), conjugate(row_of(self.orientations, memory)))
        twist = twist * self.table([1, 0, 0, 1]) + self.table([1e-6, 0, 0, 0])
        twist = twist / (twist * twist).sum(-1, keepdim=True).sqrt()
        aligned = {"clip_turn": torch.where(is_due, twist, turn)}
        if "clip_shift" in memory:
            shift = (readings[ANCHOR_POSITION] - self._turned_position(memory | aligned)) * self.table([1, 1, 0])
            aligned["clip_shift"] = torch.where(is_due, shift, memory["clip_shift"])
        return aligned

    def _anchor(self, readings: Tensors) -> Tensor:
        """Its orientation, from the IMU's and the joints between the two."""
        orientation = readings["orientation"]
        for joint, quaternion in self.clip.anchor_links:
            turn = self.table([quaternion])
            if joint is not None:
                half = readings["joint_pos"][:, self.encoders.index(joint)][:, None] / 2
                turn = half.cos() * self.table([1, 0, 0, 0]) + half.sin() * turn
            orientation = multiply(orientation, turn)
        return orientation

    def _orientation(self, readings: Tensors, memory: Tensors) -> Tensor:
        """The clip's anchor in the frame of the robot's: the first two columns of that rotation, row by row."""
        return to_matrix(self._to_clip(readings, memory))[:, :, :2].reshape(-1, 6)

    def _to_clip(self, readings: Tensors, memory: Tensors) -> Tensor:
        wanted = multiply(memory["clip_turn"], row_of(self.orientations, memory))
        return multiply(conjugate(self._anchor(readings)), wanted)

    def _turned_position(self, memory: Tensors) -> Tensor:
        return (to_matrix(memory["clip_turn"]) * row_of(self.positions, memory)[:, None]).sum(2)

    def _position(self, readings: Tensors, memory: Tensors) -> Tensor:
        offset = self._turned_position(memory) + memory["clip_shift"] - readings[ANCHOR_POSITION]
        return (to_matrix(self._anchor(readings)) * offset[:, :, None]).sum(1)


def _row(table: Tensor, _: Tensors, memory: Tensors) -> Tensor:
    return row_of(table, memory)


def _error(reading: str, table: Tensor, readings: Tensors, memory: Tensors) -> Tensor:
    return readings[reading] - row_of(table, memory)
