"""Hold goals for the base's height, tilt and velocity, on a gait clock: `go2_goals`."""

from collections.abc import Mapping
from typing import ClassVar, Self

import mujoco
import torch
from pydantic import model_validator
from torch import Tensor

from simreal._util.errors import SimrealError, require_known
from simreal.control.observer import Tensors
from simreal.control.terms import is_walking
from simreal.sim.worlds import Worlds
from simreal.spec.interface import Input
from simreal.tasks.gait import Gait, GaitConfig
from simreal.tasks.goals import Goals, GoalsConfig
from simreal.tasks.odometry import ODOMETRY, odometry

_FEATURES = ("velocity.x", "velocity.y", "gyro.z", "gravity.x", "gravity.y", "height")
_COMMAND, _TILT, _HEIGHT = slice(3), slice(3, 5), 5


class GaitGoalsConfig(GoalsConfig, GaitConfig):
    max_command: tuple[float, float, float] = (1.0, 0.5, 1.0)

    @model_validator(mode="after")
    def _check_features(self) -> Self:
        require_known("goal feature of a gait", self.goals.names, _FEATURES)
        if not self.goals.hold or any(each.relative for each in self.goals.features):
            raise SimrealError("a gait's goals are held, and not relative. Set goals.hold above 0.")
        return self


class GaitGoals(Goals, Gait):
    """It is paid as a walker is, with its goal for a command. A feature without a goal is to stay as at rest."""

    Config: ClassVar[type[GaitGoalsConfig]] = GaitGoalsConfig
    config: GaitGoalsConfig

    def __init__(self, config: GaitGoalsConfig, worlds: Worlds, training: bool) -> None:
        super().__init__(config, worlds, training)
        self.to_features = torch.eye(len(_FEATURES))[[_FEATURES.index(name) for name in config.goals.names]]
        self.at_rest = config.body_height * torch.eye(len(_FEATURES))[_HEIGHT]

    @classmethod
    def supplies(cls, model: mujoco.MjModel, config: GoalsConfig) -> Mapping[str, Input | list[str]]:  # type: ignore[override]
        return ODOMETRY | config.goals.inputs

    @property
    def wanted(self) -> Tensor:
        """[worlds, features]"""
        return self.at_rest.lerp(self.goal @ self.to_features, self.mask @ self.to_features)

    def reset(self, ids: Tensor) -> None:
        Gait.reset(self, ids)

    def _draw_commands(self, ids: Tensor) -> None:
        """Goals take their place."""

    def _hold_commands(self, error: Tensor) -> Tensor:
        return torch.zeros_like(self.ended)

    def _issue(self, ids: Tensor, readings: Tensors, memory: Tensors) -> None:
        super()._issue(ids, readings, memory)
        if self.training:
            has_goal = self.uniform(0, 1, len(ids)) >= self.config.standing_share
            self.mask[ids] *= has_goal[:, None]
            self.distance[ids] *= has_goal

    def step(self, action: Tensor, memory: Tensors) -> Tensors:
        wanted = self.wanted
        self.command = wanted[:, _COMMAND]
        terms = Gait.step(self, action, memory)
        _, _, up, height = self.base.split(3, 1)
        terms["tilt"] = (-5 * (up[:, :2] + wanted[:, _TILT]).norm(dim=1)).exp()
        terms["height"] = (-20 * (height[:, 0] - wanted[:, _HEIGHT]).abs()).exp()
        terms["fall"] = self.fallen.float()
        self._follow_goal(action, memory, self.fallen)
        return terms

    def suggest(self, memory: Tensors) -> Tensor | None:
        """The stride, with each foot drawn in by as much as its hip is to come down."""
        wanted = self.wanted
        self.command = wanted[:, _COMMAND]
        if self.stride is None or (targets := super().suggest(memory)) is None:
            return None
        places = torch.from_numpy(self.stride.legs.offsets[:, :2]).float()
        rise = self.config.body_height - wanted[:, _HEIGHT, None] + wanted[:, _TILT] @ places.T
        return targets + rise @ self.stride.to_targets[2::3]

    def set_command(self, command: Tensor) -> None:
        """A goal in velocity and turning, which never ends."""
        wanted = torch.zeros(len(_FEATURES))
        wanted[_COMMAND] = command
        self.goal[:] = self.to_features @ wanted
        self.mask[:] = self.to_features[:, _COMMAND].sum(1) * is_walking(command)
        self.steps_left[:] = self.config.goals.steps

    def supply(self) -> Tensors:
        return super().supply() | odometry(self.robot) | {"command": self.command}
