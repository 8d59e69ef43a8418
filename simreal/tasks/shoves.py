"""Shoving a floating robot in training, harder as it learns to recover."""

import math
from typing import ClassVar

import torch
from pydantic import NonNegativeFloat, PositiveFloat
from torch import Tensor

from simreal._util.settings import Fraction
from simreal.control.rotations import to_matrix
from simreal.sim.worlds import Worlds
from simreal.tasks.base import Task, TaskConfig

_GROWTH = 0.01  # for each episode


class ShovedConfig(TaskConfig):
    shove_speed: NonNegativeFloat = 0.0
    """Training shoves the base by up to this speed, in m/s. Shoves grow to that as the robot learns to catch them."""
    shove_fall_rate: Fraction = 0.45
    """They stop growing when this share of episodes ends in a fall."""
    shove_seconds: PositiveFloat = 4.0
    """Between two, on average."""
    shove_sideways: Fraction = 0.0
    """Crowds the shoves' directions towards left and right, where a biped is weakest. At 0, all are equally likely."""


class Shoved(Task):
    Config: ClassVar[type[ShovedConfig]] = ShovedConfig
    shared_curriculum = ("shove_share",)
    config: ShovedConfig

    def __init__(self, config: ShovedConfig, worlds: Worlds, training: bool) -> None:
        super().__init__(config, worlds, training)
        self.has_shoves = training and config.shove_speed > 0
        if self.has_shoves:
            self.shove_share = self.per_world(lasting=True)

    def _shove(self, strength: Tensor | float = 1) -> Tensor:
        """Returns which worlds were shoved."""
        chance, size, turn = self.uniform(0, 1, 3, self.worlds.count)
        is_shoved = chance < self.config.dt / self.config.shove_seconds
        speed = is_shoved * size.sqrt() * strength * self.shove_share * self.config.shove_speed
        direction = 2 * math.pi * turn
        if self.config.shove_sideways:
            ahead = to_matrix(self.robot.orientation.float())[:, :, 0]
            direction += self.config.shove_sideways * (2 * direction).sin() / 2 + ahead[:, 1].atan2(ahead[:, 0])
        self.robot.velocity[:, :2] += torch.view_as_real(torch.polar(speed, direction))
        return is_shoved

    def _adapt_shoves(self, has_fallen: Tensor) -> None:
        """By the episodes that ended in all worlds, since each has only a few."""
        if self.has_shoves:
            change = _GROWTH * (self.config.shove_fall_rate - has_fallen.float()).sum()
            self.shove_share = (self.shove_share + change).clamp(0, 1)

    def _shove_scores(self) -> dict[str, Tensor]:
        return {"shove_share": self.shove_share} if self.has_shoves else {}
