"""A first guess at picking and placing, which `algo.imitation` begins from. It has no memory, and knows the truth.

Lengths are in widths of the object.
"""

import math
from typing import TYPE_CHECKING

import mujoco
import torch
from torch import Tensor

from simreal.sim import geometry
from simreal.sim.actuators import driven_joints

if TYPE_CHECKING:
    from simreal.tasks.manipulation.lift import Lift

GRASP_HEIGHT = 0.5
HOVER = 1.9
"""Above the grasp: there the tips clear the tallest object."""
_RATE, _LEAD_SECONDS = 4.0, 0.07  # of a PI loop around a servo
_TURN_LENGTH, _DAMPING = 1.2, 0.4  # what a radian of the hand and of a joint count for
_HOMING = 0.3
_SETTLED = 0.04
_WIDEST_TURN = 1.2
_DOWN = torch.tensor([0.0, 0, -1])


def ramp(values: Tensor, start: float, end: float) -> Tensor:
    return ((values - start) / (end - start)).clamp(0, 1)


class Script:
    def __init__(self, task: "Lift") -> None:
        self.task = task
        model, hand = task.model, task.hand
        driven = driven_joints(model).tolist()
        joints = [joint for joint in geometry.chain(model, hand.palm) if joint in driven]
        self.joints = torch.tensor(joints)
        self.outputs = torch.tensor([driven.index(joint) for joint in joints])
        self.columns = torch.tensor(model.jnt_qposadr[joints], dtype=torch.long)
        self.wrist = joints[-1]
        self.wrist_angle = task.worlds.qpos[:, model.jnt_qposadr[self.wrist]]
        self.is_hinge = torch.tensor(model.jnt_type[joints] == mujoco.mjtJoint.mjJNT_HINGE)[:, None]
        self.home = torch.tensor(model.key("home").qpos[model.jnt_qposadr[joints]], dtype=torch.float32)
        self.low, self.high = torch.tensor(model.actuator_ctrlrange, dtype=torch.float32)[self.outputs].T
        self.gripper = driven.index(hand.gripper)
        self.opened = float(model.key("home").qpos[model.jnt_qposadr[hand.gripper]])
        self.gripping = hand.position_at(task.width)
        self.anchors, self.axes = task.worlds.derived("xanchor"), task.worlds.derived("xaxis")

    def closedness(self) -> Tensor:
        """It is 1 around an object of the usual width."""
        return (self.opened - self.task.gripper.position.float()) / (self.opened - self.gripping)

    def yaw(self) -> Tensor:
        """How far to turn the hand: to the nearest side of a cube, unless that takes the wrist far from its home."""
        task = self.task
        way = (self.axes[:, self.wrist].float() @ _DOWN).sign()
        turned = way * (self.wrist_angle.float() - self.home[-1]) + task.yaw
        widest = _WIDEST_TURN - 0.3 * ramp(task.yaw.abs(), 0.1, 0.5)  # so that a turn is given up early, or not at all
        return task.yaw - math.pi / 2 * turned.sign() * (turned.abs() > widest)

    def pick(self) -> tuple[Tensor, Tensor]:
        """Where the hand should move, and whether to close it. It comes down a funnel, and rises after a miss."""
        task = self.task
        closedness = self.closedness()
        leeway = 1 + ramp(closedness, 0.05, 0.4)  # so that a grasp, once begun, goes on
        offset = task.object_from_hand
        is_aside = ramp(offset[:, :2].norm(dim=1) / leeway, 0.3, 1.2).maximum(
            ramp(self.yaw().abs() / leeway, 0.25, 0.6)
        )
        height = task.hand_height - GRASP_HEIGHT
        closes = (1 - ramp(is_aside, 0, 0.2)) * (1 - ramp(height / leeway, 0.12, 0.3)) * (closedness < 1.6)
        must_rise = is_aside.maximum(ramp(closedness, 0.2, 0.6) * (1 - ramp(closes, 0, 0.5)))
        may_pass = 1 - 0.85 * is_aside * (1 - ramp(height, 0.4 * HOVER, 0.8 * HOVER))
        return torch.column_stack([offset[:, :2] * may_pass[:, None], HOVER * must_rise - height]), closes

    def carry(self, across: Tensor, height: Tensor | float) -> Tensor:
        """It rises before it moves across, so as not to drag the object."""
        now = self.task.hand_height - GRASP_HEIGHT
        may_pass = ramp(now / (height + 0.1), 0, 0.4).maximum(1 - ramp(across.norm(dim=1), 0.3, 0.8))
        return torch.column_stack([across * may_pass[:, None], height - now])

    def targets(self, move: Tensor, closes: Tensor, memory: dict[str, Tensor]) -> Tensor:
        """By damped least squares. An empty hand turns to the object's yaw, and spare joints tend to their homes."""
        task = self.task
        axes = self.axes[:, self.joints].float()
        is_settling = task.is_held & (
            memory["travel"][:, self.gripper].abs() > _SETTLED * task.action_scale[self.gripper]
        )
        move = move * ~(is_settling & (closes > 0.5) & (task.raised < 0.2))[:, None]  # the grip must be firm first
        levers = (task.hand_position[:, None] - self.anchors[:, self.joints].float()) / task.width
        turns = _TURN_LENGTH * torch.cat([torch.ones(len(move), 2), ~task.is_held[:, None]], 1)
        linear = torch.where(self.is_hinge, torch.linalg.cross(axes, levers), axes / task.width)
        jacobian = torch.cat([linear, axes * self.is_hinge * turns[:, None]], 2)
        pointing = task.hand_axes[:, :, 0]
        turn = torch.linalg.cross(pointing, _DOWN.expand_as(pointing)) + self.yaw()[:, None] * _DOWN
        error = torch.cat([move * (3 / move.norm(dim=1, keepdim=True)).clamp(max=1), turn * turns], 1)

        angles = task.worlds.qpos[:, self.columns].float()
        change = self._solve(jacobian, error, angles)
        is_blocked = (angles + change < self.low) | (angles + change > self.high)
        to_the_limit = ((angles + change).clamp(self.low, self.high) - angles) * is_blocked
        rest = error - (jacobian * to_the_limit[..., None]).sum(1)
        change = torch.where(is_blocked, to_the_limit, self._solve(jacobian * ~is_blocked[..., None], rest, angles))

        step = _RATE * (task.config.dt * change - _LEAD_SECONDS * memory["travel"][:, self.outputs])
        scale = task.action_scale
        targets = memory["target"].clone()
        targets[:, self.outputs] += step / (step.abs() / scale[self.outputs]).amax(1, keepdim=True).clamp(min=1)
        towards_closed = 1 if self.gripping > self.opened else -1
        targets[:, self.gripper] += towards_closed * scale[self.gripper] * (2 * closes - 1)
        return targets

    def _solve(self, jacobian: Tensor, error: Tensor, angles: Tensor) -> Tensor:
        """`jacobian` is [worlds, joints, 6]."""
        normal = jacobian @ jacobian.mT + _DAMPING**2 * torch.eye(len(self.joints))
        wanted = (jacobian * error[:, None]).sum(2) + _DAMPING**2 * _HOMING * (self.home - angles)
        return torch.linalg.solve_ex(normal, wanted).result  # with no check, which would wait for a GPU
