"""Choosing goals to practise, by their predicted reachability."""

from typing import Literal

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from simreal._util.settings import Fraction, Settings
from simreal.learning.networks.exploration import choose
from simreal.learning.networks.skill import SkillPolicy

CANDIDATES = 32
_LEAST_SHARE = 0.1  # of the practice, spread evenly over the open spaces whatever their progress


class CurriculumConfig(Settings):
    grow_at: Fraction = 0.4
    """A space opens once those with one group less score this much. At 0, all are open from the start."""
    weight_per_group: float = Field(default=1.0, gt=0, le=1)
    """A space is practised this often, relative to one with a group less."""
    by_progress: bool = False
    """Practise a space in proportion to how much its score has lately changed."""
    goals: Literal["uniform", "edge", "hard"] = "edge"
    """Prefer goals whose reachability is near one half, or low."""
    score_steps: PositiveInt = 30_000
    """Steps between two scorings of the spaces."""


class Curriculum(nn.Module):
    """The first `probes` worlds get uniform goals in every space, so that they show how good the skills are."""

    def __init__(self, config: CurriculumConfig, skills: SkillPolicy, probes: int, generator: torch.Generator) -> None:
        super().__init__()
        self.config, self.probes, self.generator = config, probes, generator
        self.reachability, self.features = skills.reachability, len(skills.goals.features)
        parts = [set(space.split("+")) for space in skills.goals.spaces]
        smaller = torch.tensor([[other < own and len(own - other) == 1 for other in parts] for own in parts])
        self.smaller = nn.Buffer(smaller, persistent=False)
        self.open = nn.Buffer(~smaller.any(1) | (config.grow_at == 0))
        self.prior = nn.Buffer(torch.tensor([config.weight_per_group ** len(own) for own in parts]), persistent=False)
        self.weights = nn.Buffer(self._of_open_spaces())

    def _of_open_spaces(self) -> Tensor:
        weights = self.open * self.prior
        return weights / weights.sum()

    def _points(self, *shape: int) -> Tensor:
        return 2 * torch.rand(*shape, self.features, generator=self.generator, device=self.weights.device) - 1

    @torch.no_grad()
    def choose(self, worlds: Tensor, body: Tensor) -> tuple[Tensor, Tensor]:
        practising = (worlds >= self.probes).to(self.weights.device)[:, None]
        space = choose(self.weights.log().where(practising, 0), self.generator)
        if self.config.goals == "uniform":
            return space.to(body.device), self._points(len(worlds)).to(body.device)
        points = self._points(len(worlds), CANDIDATES)
        chance = self.reachability(body.to(points.device)[:, None], space[:, None], points)
        preference = (2 * (1.1 - (2 * chance - 1).abs())).tanh() if self.config.goals == "edge" else 1 / (chance + 0.1)
        chosen = choose(preference.log().where(practising, 0), self.generator)
        return space.to(body.device), points.take_along_dim(chosen[:, None, None], 1)[:, 0].to(body.device)

    @torch.no_grad()
    def score(self, starts: Tensor) -> Tensor:
        """For each space, the mean reachability of uniform goals from these bodies."""
        spaces = torch.arange(len(self.weights), device=starts.device)[:, None]
        return self.reachability(starts, spaces, self._points(1, len(starts))).mean(1)

    def adapt(self, scores: Tensor, before: Tensor) -> None:
        mastered = self.open & (scores >= self.config.grow_at)
        self.open.logical_or_((mastered | ~self.smaller).all(1))
        self.weights.copy_(self._of_open_spaces())
        if self.config.by_progress:
            progress = ((scores - before).abs() + 1e-6) * self.open
            self.weights.lerp_(progress / progress.sum(), 1 - _LEAST_SHARE)
