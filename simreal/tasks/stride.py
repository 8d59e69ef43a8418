"""A simple gait, worked out from the legs' Jacobians at home. It is a first guess for a learner to begin from."""

import math

import mujoco
import numpy as np
import torch
from torch import Tensor

from simreal.sim.actuators import asked_gains, driven_joints
from simreal.sim.model import GRAVITY, robot_root

_LAG_SECONDS = 0.04  # from a target to the motion that it causes
_FEWEST_JOINTS_TO_LEVEL_A_FOOT = 5
_DAMPING = 0.05  # of the robot's height, so that a nearly straight leg is not sent far
_HANDOVER = 3  # how sharply the weight passes from the feet that rise to the others


class Stride:
    """Each foot rises along half a sine, swings to and fro along a cosine, and in between bears its share of weight.

    All feet also move towards the capture point (Pratt et al., 2006), which keeps a quadruped from falling.
    """

    def __init__(
        self, model: mujoco.MjModel, feet: list[int], swing_start: Tensor, swing_height: float, clock_hz: float
    ) -> None:
        self.swing_start = swing_start
        self.swing_height = swing_height
        self.clock_hz = clock_hz
        data = mujoco.MjData(model)
        mujoco.mj_resetDataKeyframe(model, data, mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_KEY, "home"))
        mujoco.mj_forward(model, data)
        root = robot_root(model)
        offsets = data.geom_xpos[feet] - data.subtree_com[root]
        height = max(-offsets[:, 2].mean(), 0.01)
        self.capture_seconds = math.sqrt(height / GRAVITY)
        self.sweep = torch.tensor(np.stack([-offsets[:, 1], offsets[:, 0]], 1)).float()
        """[feet, 2]: the velocity of the base above each foot, at a yaw rate of 1."""

        joints, kp = driven_joints(model), asked_gains(model)[0]
        is_servo = (joints >= 0) & (kp > 0)
        jacobians = np.zeros((len(feet), 6, model.nv))
        for foot, jacobian in zip(feet, jacobians, strict=True):
            mujoco.mj_jacGeom(model, data, jacobian[:3], jacobian[3:], foot)
        jacobians = jacobians[:, :, model.jnt_dofadr[joints]] * is_servo
        self.to_targets = torch.tensor(np.vstack([_inverse(jacobian, height) for jacobian in jacobians])).float()
        """[feet × 3, actuators]: from the feet's displacements."""

        # Feet that stand together push along the line from the centre of mass to their middle.
        together = (swing_start[:, None] == swing_start).numpy()
        forces = model.body_subtreemass[root] * GRAVITY / height * together @ offsets / together.sum(1, keepdims=True)
        torques = np.einsum("fi,fia->fa", forces, jacobians[:, :3])
        self.to_bear_weight = torch.tensor(torques / np.where(is_servo, kp, np.inf)).float()
        """[feet, actuators]: what must be added to the targets, for a foot to bear the whole robot."""

    def targets(self, phase: Tensor, amplitude: Tensor, command: Tensor, velocity: Tensor) -> Tensor:
        """[worlds, actuators], from home. `phase` and `amplitude` are [worlds, 1]; `velocity` is the base's x and y."""
        angle = 2 * math.pi * (phase - self.swing_start + _LAG_SECONDS * self.clock_hz)
        rise = angle.sin() * amplitude
        wanted = command[:, None, :2] + command[:, None, 2:] * self.sweep
        to_capture_point = self.capture_seconds * (velocity - command[:, :2])
        along = to_capture_point[:, None] - angle.cos()[..., None] * wanted / (4 * self.clock_hz)
        displacement = torch.cat([along, self.swing_height * rise.relu()[..., None]], 2)
        load = (-_HANDOVER * rise).softmax(1)
        return displacement.flatten(1) @ self.to_targets + load @ self.to_bear_weight


def _inverse(jacobian: np.ndarray, height: float) -> np.ndarray:
    """[6, joints] -> [3, joints], by damped least squares. A leg that has the joints for it keeps its foot level."""
    can_level = jacobian.any(0).sum() >= _FEWEST_JOINTS_TO_LEVEL_A_FOOT
    rows = np.concatenate([jacobian[:3], can_level * height * jacobian[3:]])
    return np.linalg.solve(rows @ rows.T + (_DAMPING * height) ** 2 * np.eye(6), rows)[:3]
