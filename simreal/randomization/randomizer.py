"""Drawing a domain for each episode and writing it into the worlds."""

from typing import Any

import numpy as np
import torch
from mujoco.batch import MODEL_FIELDS
from torch import Tensor

from simreal.randomization.binding import DELAYS, delay_steps
from simreal.randomization.parameters import Parameter
from simreal.randomization.samplers import UniformSampler
from simreal.sim.worlds import Worlds, needs_set_const


class Randomizer:
    def __init__(self, parameters: list[Parameter], worlds: Worlds, dt: float) -> None:
        self.parameters, self.worlds, self.dt = parameters, worlds, dt
        self.rng = np.random.default_rng()
        self.sampler = UniformSampler(parameters)
        self.nominal = {field: values for parameter in parameters for field, values in parameter.nominal.items()}
        for field, values in self.nominal.items():
            if field not in MODEL_FIELDS:
                worlds.add_parameter(field, values)
            worlds.parameter(field)
        self.needs_set_const = needs_set_const(self.nominal)
        self.pushes = [parameter for parameter in parameters if parameter.entry.every]

        sizes = [parameter.size for parameter in parameters]
        self.spans = [slice(end - size, end) for size, end in zip(sizes, np.cumsum(sizes), strict=True)]
        self.drawn_once = np.repeat([parameter.entry.when == "start" for parameter in parameters], sizes).astype(bool)
        self.domains = np.full((worlds.count, sum(sizes)), np.nan)
        self.scaled_domains = torch.zeros(self.domains.shape)

    def seed(self, rng: np.random.Generator) -> None:
        self.rng = rng
        self.domains[:] = np.nan

    def draw(self, ids: np.ndarray) -> None:
        if not self.parameters:
            return
        before = self.domains[ids]
        domains = np.where(self.drawn_once & ~np.isnan(before), before, self.sampler.sample(len(ids), self.rng))
        self.domains[ids] = domains
        self.scaled_domains = self.scaled_domains.index_copy(0, torch.from_numpy(ids), self._scale(domains))

        fields = {field: values[None].repeat(len(ids), 0) for field, values in self.nominal.items()}
        for parameter, span in zip(self.parameters, self.spans, strict=True):
            parameter.apply(fields, domains[:, span])
        for field, rows in fields.items():
            self.worlds.parameters[field][ids] = self._between_steps(field, rows) if field in DELAYS else rows
        if self.needs_set_const:
            self.worlds.batch.set_const(ids)

    def push(self) -> None:
        """At random times, change joint speeds by the drawn amount, in a random direction."""
        for parameter in self.pushes:
            ids = np.flatnonzero(self.rng.random(self.worlds.count) * (parameter.entry.every or 0) < self.dt)
            for element in parameter.elements if len(ids) else ():
                cells = ids[:, None], element.columns
                direction = self.rng.standard_normal((len(ids), len(element.columns)))
                direction /= np.linalg.norm(direction, axis=1, keepdims=True)
                self.worlds.batch.qvel[cells] += self.worlds.parameters[parameter.field][cells] * direction

    def _scale(self, domains: np.ndarray) -> Tensor:
        low, high = self.sampler.low, self.sampler.high
        return torch.from_numpy((2 * domains - low - high) / np.where(high > low, high - low, 1)).float()

    def _between_steps(self, field: str, seconds: np.ndarray) -> np.ndarray:
        """A held delay of exactly k steps slips to k + 1 as the clock rounds; k - 0.5 steps never does."""
        model = self.worlds.model
        interpolated = getattr(model, field.replace("delay", "history"))[:, 1] != 0
        steps = delay_steps(seconds, model.opt.timestep)
        return np.where(interpolated, seconds, (steps - 0.5).clip(0) * model.opt.timestep)

    def state_dict(self) -> dict[str, Any]:
        return {"domains": torch.tensor(self.domains), "rng": self.rng.bit_generator.state}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.domains = state["domains"].numpy().copy()
        self.scaled_domains = self._scale(self.domains)
        self.rng.bit_generator.state = state["rng"]
