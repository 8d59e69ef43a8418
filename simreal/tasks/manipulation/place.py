"""Pick an object up, and put it down at a commanded point: `arm_place`."""

import mujoco
import torch
from pydantic import NonNegativeFloat, PositiveFloat
from torch import Tensor

from simreal.sim.worlds import Worlds
from simreal.spec.interface import Input
from simreal.tasks.manipulation.lift import Lift, LiftConfig
from simreal.tasks.manipulation.script import GRASP_HEIGHT, HOVER, ramp

# In widths of the object:
_CARRY_HEIGHT = 1.3
_ON_THE_TABLE = 0.1


class PlaceConfig(LiftConfig):
    tolerance: PositiveFloat = 0.02
    hold_seconds: PositiveFloat = 0.5
    """For which the object must have lain there, let go of."""
    highest_release: NonNegativeFloat = 0.02
    """Of the commands' z. The hand opens at that height over the table, or where it grasped, if that is higher."""


class Place(Lift):
    Config = PlaceConfig
    config: PlaceConfig

    def __init__(self, config: PlaceConfig, worlds: Worlds, training: bool) -> None:
        super().__init__(config, worlds, training)
        self.command = self.per_world(3)

    @classmethod
    def supplies(cls, model: mujoco.MjModel, config: PlaceConfig) -> dict[str, Input]:
        return {"command": Input(["x", "y", "z"], unit="m", mirror_signs=[1, -1, 1])}

    def reset(self, ids: Tensor) -> None:
        """A point that the object already lies near is moved to the area's other side."""
        super().reset(ids)
        points, start = self._draw_points(len(ids)), self.object.position[ids, :2]
        is_near = ((points - start).norm(dim=1, keepdim=True) < 2 * self.config.tolerance) & (not self.training)
        across = (self.area.mean(1) - start).sign() * self.area.diff()[:, 0] / 2
        heights = self.uniform(0, self.config.highest_release, len(ids))
        self.command[ids] = torch.column_stack([torch.where(is_near, start + across, points), heights]).float()

    def supply(self) -> dict[str, Tensor]:
        return {"command": self.command}

    def set_command(self, command: Tensor) -> None:
        self.command[:] = command

    @property
    def error(self) -> Tensor:
        return self.command[:, :2] - self.object.position[:, :2].float()

    def is_done(self) -> Tensor:
        return self.is_let_go & (self.raised.abs() < _ON_THE_TABLE) & (self.error.norm(dim=1) <= self.config.tolerance)

    def progress(self) -> dict[str, Tensor]:
        """Each stage pays all that the ones before it did, so that letting go loses nothing."""
        distance, is_done = self.error.norm(dim=1) / self.width, self.is_done()
        has_it = self.is_held | (distance * self.width <= self.config.tolerance)
        return {
            "near": self.nearness().maximum(has_it.float()),
            "grasp": has_it.float(),
            "carry": has_it * (1 - (distance / 4).tanh() / 2 - distance.tanh() / 2),
            "lift": has_it * ramp(self.raised, 0, 0.5).maximum(1 - ramp(distance, 0.7, 1.5)),
            "placed": is_done.float(),
        }

    def intent(self) -> tuple[Tensor, Tensor]:
        move, closes = self.script.pick()
        across = self.error / self.width
        distance, height = across.norm(dim=1), self.hand_height - GRASP_HEIGHT
        release = (self.command[:, 2] / self.width - GRASP_HEIGHT).clamp(min=0.05)
        carrying = self.script.carry(across, release + _CARRY_HEIGHT * ramp(distance, 0.25, 1.2))
        lets_go = (1 - ramp(distance, 0.25, 0.45)) * (1 - ramp(height - release, 0.1, 0.25))
        is_there = distance * self.width < 0.85 * self.config.tolerance
        leaving = torch.column_stack(
            [self.object_from_hand[:, :2], HOVER * ramp(-self.script.closedness(), -0.7, -0.4) - height]
        )
        move = torch.where(self.is_held[:, None], carrying, torch.where(is_there[:, None], leaving, move))
        return move, torch.where(self.is_held, 1 - lets_go, closes * ~is_there)

    def judge(self) -> dict[str, Tensor]:
        scores = super().judge()
        del scores["object_height"]
        return scores | {"distance_error": self.error.norm(dim=1)}

    def privileged(self) -> Tensor:
        return torch.column_stack([super().privileged(), self.error / self.width, self.is_done().float()])
