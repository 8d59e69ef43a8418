"""A hoist for a robot that cannot stand without its policy, and the operator who works it."""

from typing import Literal

import mujoco
import numpy as np

from simreal.twins.plant import TIMESTEP
from simreal.twins.scenario import loaded_body

Position = Literal["up", "down", "slack"]
POSITIONS: tuple[Position, ...] = ("up", "down", "slack")
CLEARANCE = 0.06  # m, under the feet of a robot that hangs

_STRETCH = 0.02  # m, under the robot's weight
_SPEED = 0.1  # m/s
_BORNE_WHEN_DOWN = 0.25  # of the weight
_STEADY_SECONDS, _LETTING_GO_SECONDS = 0.3, 0.3
_HOOK_HEIGHT = 0.15  # above the trunk's centre of mass, as a share of that centre's height
_TURN_DAMPING = 100  # 1/s, of the trunk alone


class Hoist:
    """`up` hangs the robot. `down` stands it on its feet, and still steadies it. `slack` leaves it free.

    Left to itself, the operator lowers the robot once its targets are steady, lets go when they move again, and takes
    it up when the servos let go.
    """

    def __init__(self, model: mujoco.MjModel, data: mujoco.MjData) -> None:
        """`data` has the robot hanging."""
        mujoco.mj_kinematics(model, data)
        self.model = model
        self.data = data
        self.body = loaded_body(model)
        mass = model.body_subtreemass[model.body_rootid[self.body]]
        self.weight = -mass * model.opt.gravity[2]
        self.stiffness = self.weight / _STRETCH
        self.damping = np.sqrt(self.stiffness * mass)
        self.turn_damping = _TURN_DAMPING * model.body_inertia[self.body].min()
        self.arm = data.xmat[self.body].reshape(3, 3)[2] * _HOOK_HEIGHT * data.xipos[self.body, 2]
        self.righting = self.weight * data.xipos[self.body, 2]
        """Of the hand that keeps it upright, in Nm/rad."""
        self.hook = self._find_hook()
        self.anchor = self.hook + np.array([0, 0, _STRETCH])
        self.top = self.anchor[2]
        self.position: Position = "up"
        self.is_automatic = True
        self.grip = 1.0
        self.load = 1.0
        """The share of the robot's weight that the rope bears."""
        self.targets = b""
        self.steady_seconds = 0.0

    def _find_hook(self) -> np.ndarray:
        return self.data.xipos[self.body] + self.data.xmat[self.body].reshape(3, 3) @ self.arm

    def move(self, position: Position) -> None:
        if self.position == "slack" and position != "slack":
            self.anchor = self.hook.copy()
            self.grip = 1.0
        self.position = position

    def watch(self, targets: np.ndarray, is_stiff: bool, seconds: float) -> None:
        """The operator's part."""
        has_moved = targets.tobytes() != self.targets
        self.targets = targets.tobytes()
        self.steady_seconds = 0 if has_moved or not is_stiff else self.steady_seconds + seconds
        if not self.is_automatic:
            return
        if not is_stiff:
            self.move("up")
        elif self.position == "up" and self.steady_seconds > _STEADY_SECONDS:
            self.move("down")
        elif self.position == "down" and has_moved and self.load < 2 * _BORNE_WHEN_DOWN:
            self.move("slack")

    def pull(self) -> None:
        """Before each step of the physics."""
        before = self.hook
        self.hook = self._find_hook()
        if self.position == "up":
            self.anchor[2] = min(self.top, self.anchor[2] + _SPEED * TIMESTEP)
        elif self.position == "down" and self.load > _BORNE_WHEN_DOWN:
            self.anchor[2] -= _SPEED * TIMESTEP * min(1, 2 * self.load)
        elif self.position == "slack":
            self.grip = max(0, self.grip - TIMESTEP / _LETTING_GO_SECONDS)
        wrench = self.data.xfrc_applied[self.body]
        if not self.grip:
            wrench[:] = self.load = 0
            return
        force = self.stiffness * (self.anchor - self.hook) - self.damping * (self.hook - before) / TIMESTEP
        force[2] = max(0, force[2])
        if self.position == "slack":  # a hand that lets go does not drag
            force = np.array([0, 0, min(force[2], _BORNE_WHEN_DOWN * self.weight)])
        self.load = force[2] * self.grip / self.weight
        wrench[:3] = self.grip * force
        lever = self.hook - self.data.xipos[self.body]
        mujoco.mju_cross(wrench[3:], lever, wrench[:3])
        up = lever / np.linalg.norm(lever)
        steadying = self.righting * np.array([up[1], -up[0], 0]) - self.turn_damping * self.data.cvel[self.body, :3]
        wrench[3:] += self.grip * steadying
