"""Drawing a domain for each episode and writing it into the worlds."""

from typing import Any, NamedTuple

import numpy as np
import torch
from mujoco.batch import MODEL_FIELDS
from torch import Tensor

from simreal.sim.randomization.binding import DELAYS, delay_steps
from simreal.sim.randomization.parameters import fields_at
from simreal.sim.randomization.samplers.base import Sampler
from simreal.sim.worlds import Worlds, needs_set_const


class _Push(NamedTuple):
    every: float
    sizes: Tensor
    elements: list[slice]
    """Each joint's columns, in `sizes` and in `qvel`."""


class Randomizer:
    def __init__(self, sampler: Sampler, worlds: Worlds, dt: float) -> None:
        self.sampler = sampler
        self.space = sampler.space
        self.worlds = worlds
        self.dt = dt
        self.parameters = self.space.parameters
        self.rng = np.random.default_rng()
        self.nominal = {field: values for each in self.parameters for field, values in each.nominal.items()}
        for field, values in self.nominal.items():
            if field not in MODEL_FIELDS:
                worlds.add_parameter(field, values)
            worlds.parameter(field)
        self.needs_set_const = needs_set_const(self.nominal)
        self.pushes = [
            _Push(
                each.entry.every,
                torch.from_numpy(worlds.parameters[each.field]),
                [slice(element.columns[0], element.columns[-1] + 1) for element in each.elements],
            )
            for each in self.parameters
            if each.entry.every
        ]
        self.domains = np.full((worlds.count, self.space.size), np.nan)
        self.scaled_domains = torch.zeros(self.domains.shape)

    def seed(self, rng: np.random.Generator) -> None:
        self.rng = rng
        self.domains[:] = np.nan

    def draw(self, ids: np.ndarray) -> None:
        if self.parameters:
            before = self.domains[ids]
            drawn = self.space.at(self.sampler.quantiles(ids, self.rng))
            self.place(ids, np.where(self.space.drawn_once & ~np.isnan(before), before, drawn))

    def place(self, ids: np.ndarray, domains: np.ndarray) -> None:
        """Write those domains over the nominal values."""
        self.domains[ids] = domains
        self.scaled_domains = self.scaled_domains.index_copy(0, torch.from_numpy(ids), self._scale(domains))
        for field, rows in fields_at(self.parameters, domains).items():
            self.worlds.parameters[field][ids] = self._between_steps(field, rows) if field in DELAYS else rows
        if self.needs_set_const:
            self.worlds.set_const(ids)

    def push(self, share: float | Tensor = 1.0) -> Tensor:
        """At random times, change joint speeds by that share of the drawn amount. Returns which worlds were pushed."""
        count = self.worlds.count
        is_pushed = torch.zeros(count, dtype=torch.bool)
        for every, sizes, elements in self.pushes:
            is_due = torch.as_tensor(self.rng.random(count) * every < self.dt)
            is_pushed |= is_due
            for columns in elements:
                # Drawn for every world, so that a sweep's cells can share them.
                direction = torch.as_tensor(self.rng.standard_normal((count, columns.stop - columns.start)))
                direction = share * (direction / direction.norm(dim=1, keepdim=True))
                self.worlds.qvel[:, columns].addcmul_(sizes[:, columns], direction * is_due[:, None])
        return is_pushed

    def _scale(self, domains: np.ndarray) -> Tensor:
        return torch.from_numpy(self.space.scale(domains)).float()

    def _between_steps(self, field: str, seconds: np.ndarray) -> np.ndarray:
        """Rounding of the clock can turn a delay of exactly k steps into k + 1. One of k - 0.5 steps is safe."""
        model = self.worlds.model
        interpolated = getattr(model, field.replace("delay", "history"))[:, 1] != 0
        steps = delay_steps(seconds, model.opt.timestep)
        return np.where(interpolated, seconds, (steps - 0.5).clip(0) * model.opt.timestep)

    def state_dict(self) -> dict[str, Any]:
        sampled = {"sampler": self.sampler.state_dict(), "ranges": self.sampler.ranges()}
        return {"domains": torch.tensor(self.domains), "rng": self.rng.bit_generator.state} | sampled

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.domains = state["domains"].numpy().copy()
        self.scaled_domains = self._scale(self.domains)
        self.rng.bit_generator.state = state["rng"]
        self.sampler.load_state_dict(state["sampler"])
