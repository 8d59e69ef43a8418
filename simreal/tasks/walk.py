"""Walk on flat ground, or over bumps, slopes and steps that grow with success: `go1_walk` and `go1_rough`."""

import math
from typing import ClassVar, Self

import mujoco
import numpy as np
import torch
from pydantic import Field, PositiveFloat, model_validator
from torch import Tensor

from simreal._util.errors import SimrealError
from simreal._util.settings import Fraction
from simreal.sim.terrain.landscape import Landscape, let_catch_on_edges
from simreal.sim.terrain.layout import FAR, FINISH, RUN, Course, Terrain
from simreal.sim.worlds import Worlds
from simreal.tasks.gait import Gait, GaitConfig

# Each level's share of the full size. Training goes past it: a policy is worst at the edge of what it has seen.
LEVELS = (0.2, 0.4, 0.6, 0.8, 1.0, 1.2)
KEPT_UP, FELL_BEHIND = 0.7, 0.4  # shares of the commanded distance
SLOWEST_TEST = 0.2  # m/s: following a slower command earns no harder course
_STANCE = torch.tensor([[0.3 * math.cos(k * math.pi / 4), 0.3 * math.sin(k * math.pi / 4)] for k in range(8)])


class WalkConfig(GaitConfig):
    terrain: Terrain = Terrain()
    """What evaluation crosses. By default, the ground is flat."""
    crossing_speed: tuple[PositiveFloat, PositiveFloat] | None = (0.5, 0.9)
    """The range of the forward command with which to cross. Without one, commands and success are as on flat ground."""
    crossing_share: Fraction = 0.6
    """The share of training episodes that head over the obstacles. The others roam under any command."""
    shins: list[str] = Field(default=[])
    """Geoms that catch on steps, as the feet do. They touch nothing else."""

    @model_validator(mode="after")
    def _check_terrain(self) -> Self:
        speed = self.crossing_speed
        if self.terrain.sizes and speed and not FINISH / self.seconds < speed[0] <= speed[1]:
            raise SimrealError(f"crossing_speed must be [least, most], and enough for {FINISH} m in task.seconds.")
        return self

    def seconds_to_judge(self) -> float:
        return self.seconds if self.terrain.sizes and self.crossing_speed else super().seconds_to_judge()


def _landscape(terrain: Terrain) -> Landscape:
    courses = [Course(kind, share * size) for kind, size in terrain.sizes.items() for share in LEVELS]
    return Landscape(courses, np.random.default_rng(0))


class Walk(Gait):
    """On terrain, each world trains on a course that suits it. Evaluation walks straight over one of the full size."""

    Config: ClassVar[type[WalkConfig]] = WalkConfig
    config: WalkConfig

    def __init__(self, config: WalkConfig, worlds: Worlds, training: bool) -> None:
        super().__init__(config, worlds, training)
        self.is_flat = not config.terrain.sizes
        if self.is_flat:
            return
        self.landscape = _landscape(config.terrain)
        self.kinds = list(config.terrain.sizes)
        self.origins = torch.from_numpy(self.landscape.origins)
        self.kind = self.per_world(dtype=torch.long, lasting=True)
        self.kind += torch.arange(worlds.count) % len(self.kinds)
        self.level = self.per_world(dtype=torch.long, lasting=True)
        self.progress = self.per_world(2)  # along the command: achieved, and asked for
        self.roaming = self.per_world(dtype=torch.bool)
        self.crossed = self.per_world(dtype=torch.bool)
        self.surroundings = self.per_world(2 * len(config.feet))

    @classmethod
    def furnish(cls, spec: mujoco.MjSpec, config: WalkConfig) -> None:
        if config.terrain.sizes:
            _landscape(config.terrain).add_to(spec)
        let_catch_on_edges(spec, config.shins)

    def ground_height(self, points: Tensor) -> Tensor:
        """[worlds, n, 2] in the world's x and y -> [worlds, n]"""
        if self.is_flat:
            return torch.zeros_like(points[..., 0])
        return self.landscape.height(self._course(), points).to(points.dtype)

    def _course(self) -> Tensor:
        return self.kind * len(LEVELS) + self.level

    def reset(self, ids: Tensor) -> None:
        if self.is_flat:
            super().reset(ids)
            return
        count = len(ids)
        if self.training:
            self.roaming[ids] = self.uniform(0, 1, count) >= self.config.crossing_share
        else:
            self.kind[ids] = torch.from_numpy(self.rng.integers(len(self.kinds), size=count))
            self.level[ids] = LEVELS.index(1.0)
        if not self.config.crossing_speed:
            self.roaming[ids] = True
        super().reset(ids)
        behind, ahead, turn = (-FAR, FAR - RUN, 0.5) if self.training else (-0.1, 0.1, 0.2)
        place = self.origins[self._course()[ids]] + self.uniform([behind, -1], [ahead, 1], count, 2)
        heading = self.uniform(-1, 1, count) * torch.where(self.roaming[ids], math.pi, turn)
        ground = self.landscape.height(self._course()[ids], place[:, None] + _STANCE)
        self.robot.position[ids, :2] = place
        self.robot.position[ids, 2] += ground.amax(1)
        self.robot.face(ids, heading)

    def step(self, action: Tensor, memory: dict[str, Tensor]) -> dict[str, Tensor]:
        if self.is_flat:
            return super().step(action, memory)
        command = self.command[:, :2].clone()
        terms = super().step(action, memory)
        self.progress = self.progress + torch.stack([self.base[:, :2], command], 1).mul(command[:, None]).sum(2)
        self.crossed = self.crossed | (self.robot.position[:, 0] - self.origins[self._course(), 0] > FINISH)
        return terms

    def _ground_under(self, feet: Tensor) -> Tensor:
        """On the way, note for the critic what each foot is about to meet."""
        if self.is_flat:
            return super()._ground_under(feet)
        w, _, _, z = self.robot.orientation.T
        facing = torch.complex(w, z).square().to(torch.complex64)  # multiplying by it turns base into world
        ahead = torch.view_as_real((facing * torch.view_as_complex(self.command[:, :2].contiguous())).sgn())[:, None]
        points = torch.cat([feet[..., :2] + distance * ahead for distance in (0, 0.08, 0.2)], 1)
        ground = self.ground_height(points)
        under, further = ground.tensor_split([feet.shape[1]], 1)
        self.surroundings = further - under.repeat(1, 2)
        return under

    def _draw_commands(self, ids: Tensor) -> None:
        super()._draw_commands(ids)
        if self.is_flat or not self.config.crossing_speed:
            return
        crossing = 0.2 * self.training * self.command[ids]  # a little sidestep and turn
        crossing[:, 0] = self.uniform(*self.config.crossing_speed, len(ids))
        self.command[ids] = self.command[ids].where(self.roaming[ids, None], crossing)

    def adapt(self, ids: Tensor) -> None:
        """A level up for keeping up, and one down for a fall or a halt. From the top, on to any course."""
        super().adapt(ids)
        if self.is_flat:
            return
        was_tested = self.progress[:, 1] > self.steps * SLOWEST_TEST**2
        level = (self.level + (self._kept(KEPT_UP) & was_tested).long() - (~self._kept(FELL_BEHIND)).long())[ids]
        past_the_top = level == len(LEVELS)
        anew = torch.from_numpy(self.rng.integers([len(self.kinds), len(LEVELS)], size=(len(ids), 2)))
        self.kind[ids] = torch.where(past_the_top, anew[:, 0], self.kind[ids])
        self.level[ids] = torch.where(past_the_top, anew[:, 1], level.clamp(min=0))

    def _kept(self, share: float) -> Tensor:
        return (self.progress[:, 0] >= share * self.progress[:, 1]) & ~self._has_fallen()

    def judge(self) -> dict[str, Tensor]:
        if self.is_flat or not (self.training or self.config.crossing_speed):
            return super().judge()
        success = self._kept(KEPT_UP) if self.training else self.crossed & ~self._has_fallen()
        name, measure = ("size", torch.tensor(LEVELS)[self.level]) if self.training else ("crossed", success.float())
        by_kind = {f"{name}_{kind}": measure.where(self.kind == at, math.nan) for at, kind in enumerate(self.kinds)}
        return super().judge() | {"success": success} | by_kind

    def privileged(self) -> Tensor:
        return super().privileged() if self.is_flat else torch.cat([super().privileged(), self.surroundings], 1)
