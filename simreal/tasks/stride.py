"""Simple gaits, worked out from the legs' Jacobians at home. They are a first guess for a learner to begin from."""

import math
from typing import NamedTuple

import mujoco
import numpy as np
import torch
from torch import Tensor

from simreal.sim.actuators import asked_gains, driven_joints
from simreal.sim.model import GRAVITY, robot_root

_LAG_SECONDS = 0.04  # from a target to the motion that it causes
FEWEST_JOINTS_TO_LEVEL_A_FOOT = 5
_DAMPING = 0.05  # of the robot's height, so that a nearly straight leg is not sent far
_HANDOVER = 3  # how sharply the weight passes from the feet that rise to the others


class Moment(NamedTuple):
    """What a stride goes by. Each has a row per world, and vectors are in the base's frame."""

    phase: Tensor
    amplitude: Tensor
    command: Tensor
    velocity: Tensor
    spin: Tensor
    up: Tensor
    qpos: Tensor


class Legs:
    """The robot at home, linearized."""

    def __init__(self, model: mujoco.MjModel, feet: list[int]) -> None:
        data = mujoco.MjData(model)
        mujoco.mj_resetDataKeyframe(model, data, mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_KEY, "home"))
        mujoco.mj_forward(model, data)
        root = robot_root(model)
        self.offsets = data.geom_xpos[feet] - data.subtree_com[root]
        """[feet, 3]: from the centre of mass."""
        self.height = max(-self.offsets[:, 2].mean(), 0.01)
        self.weight = model.body_subtreemass[root] * GRAVITY
        self.capture_seconds = math.sqrt(self.height / GRAVITY)

        joints, kp = driven_joints(model), asked_gains(model)[0]
        is_servo = (joints >= 0) & (kp > 0)
        self.compliance = 1 / np.where(is_servo, kp, np.inf)
        self.columns = model.jnt_qposadr[joints]
        self.home = data.qpos[self.columns]
        jacobians = np.zeros((len(feet), 6, model.nv))
        for foot, jacobian in zip(feet, jacobians, strict=True):
            mujoco.mj_jacGeom(model, data, jacobian[:3], jacobian[3:], foot)
        self.jacobians = jacobians[:, :, model.jnt_dofadr[joints]] * is_servo
        """[feet, 6, actuators]"""
        self.inverses = np.array([self._inverse(jacobian) for jacobian in self.jacobians])
        """The same shape: from a foot's displacement and rotation to the targets."""

    def _inverse(self, jacobian: np.ndarray) -> np.ndarray:
        """By damped least squares. Only a leg that has the joints for it minds how its foot is turned."""
        can_level = jacobian.any(0).sum() >= FEWEST_JOINTS_TO_LEVEL_A_FOOT
        weights = np.repeat([1, can_level * self.height], 3)[:, None]
        rows = weights * jacobian
        return weights * np.linalg.solve(rows @ rows.T + (_DAMPING * self.height) ** 2 * np.eye(6), rows)

    def to_bear_weight(self, swing_start: Tensor) -> Tensor:
        """[feet, actuators]: what must be added to the targets, for a foot to bear the whole robot."""
        # Feet that stand together push along the line from the centre of mass to their middle.
        together = (swing_start[:, None] == swing_start).numpy()
        forces = self.weight / self.height * together @ self.offsets / together.sum(1, keepdims=True)
        return torch.tensor(np.einsum("fi,fia->fa", forces, self.jacobians[:, :3]) * self.compliance).float()


class Stride:
    """Each foot rises along half a sine, swings to and fro along a cosine, and in between bears its share of weight.

    All feet also move towards the capture point (Pratt et al., 2006), which keeps a quadruped from falling.
    """

    def __init__(self, legs: Legs, swing_start: Tensor, swing_height: float, clock_hz: float) -> None:
        self.legs = legs
        self.swing_start = swing_start
        self.swing_height = swing_height
        self.clock_hz = clock_hz
        self.sweep = torch.tensor(np.stack([-legs.offsets[:, 1], legs.offsets[:, 0]], 1)).float()
        """[feet, 2]: the velocity of the base above each foot, at a yaw rate of 1."""
        self.to_targets = torch.tensor(legs.inverses[:, :3]).flatten(0, 1).float()
        self.to_bear_weight = legs.to_bear_weight(swing_start)

    def cycle(self, moment: Moment, lags: float = 1) -> Tensor:
        """[worlds, feet], from 0 to 1: where each will be in its cycle, when a target takes effect."""
        return (moment.phase - self.swing_start + lags * _LAG_SECONDS * self.clock_hz) % 1

    def targets(self, moment: Moment) -> Tensor:
        """[worlds, actuators], from home."""
        command = moment.command
        angle = 2 * math.pi * self.cycle(moment)
        rise = angle.sin() * moment.amplitude
        wanted = command[:, None, :2] + command[:, None, 2:] * self.sweep
        to_capture_point = self.legs.capture_seconds * (moment.velocity[:, :2] - command[:, :2])
        along = to_capture_point[:, None] - angle.cos()[..., None] * wanted / (4 * self.clock_hz)
        displacement = torch.cat([along, self.swing_height * rise.relu()[..., None]], 2)
        load = (-_HANDOVER * rise).softmax(1)
        return displacement.flatten(1) @ self.to_targets + load @ self.to_bear_weight
