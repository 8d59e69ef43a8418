"""The body of every policy and critic."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from simreal.control.actor import Input
from simreal.learning.networks.encoders import EncoderKind, build_encoder
from simreal.learning.networks.layers import Activation, mlp
from simreal.learning.networks.normalizer import Normalizer
from simreal.learning.networks.recurrent import CELLS, Recurrence

Widths = dict[Input, int]  # of the parts of a view that lie side by side

# A robot's domain can have hundreds of numbers. At full scale they drown its sensors, and it never learns to walk.
_DOMAIN_COUNTS_AS = 8
_ESTIMATOR_WIDTH = 128


class Architecture(NamedTuple):
    hidden: list[int]
    activation: Activation
    recurrent: Recurrence = "none"
    recurrent_size: int = 0
    encoder: EncoderKind = "conv"
    latent: int = 32
    estimates: int = 0
    """How many numbers a state estimator adds to the input."""


class Network(nn.Module):
    """A normalizer; perhaps an image's encoder, a state estimator and a recurrent cell; and an MLP that reads them all.

    It carries its own normalizer, so that it cannot travel without it. Without a cell, its memory has width zero.
    """

    def __init__(
        self, parts: Widths, outputs: int, architecture: Architecture, output_gain: float, rng: torch.Generator
    ) -> None:
        super().__init__()
        hidden, activation, recurrent, size, encoder, latent, estimates = architecture
        inputs = sum(parts.values())
        self.normalizer = normalizer_for(parts)
        self.encoder = build_encoder(encoder, parts["image"], latent, rng) if "image" in parts else None
        if self.encoder:
            self.parts, inputs = parts, inputs - parts["image"] + latent
        self.estimator = mlp([inputs, _ESTIMATOR_WIDTH, estimates], activation, 0.1, rng) if estimates else None
        inputs += estimates
        self.cell = CELLS[recurrent](inputs, size, rng) if recurrent in CELLS else None
        self.memory_size = self.cell.memory_size if self.cell else 0
        self.layers = mlp([inputs + (size if self.cell else 0), *hidden, outputs], activation, output_gain, rng)

    def forward(self, inputs: Tensor, memory: Tensor, done: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The output, and the memory after. Each row is one step from its row of `memory`.

        Given `done`, `inputs` is instead a sequence over [time, world], and `memory` is from before its first step.
        """
        features = self._encoded(inputs) if self.encoder else self.normalizer(inputs)
        if self.estimator is not None:
            features = torch.cat([features, self.estimator(features).detach()], -1)
        if self.cell is not None:
            memory = self.cell(features, memory, done)
            features = torch.cat([features, memory[..., : self.cell.size]], -1)
        elif done is not None:
            memory = memory.expand(len(done), -1, -1)
        if features.dim() == 2:
            return self.layers(features), memory
        return self.layers(features.flatten(0, 1)).unflatten(0, features.shape[:2]), memory

    def _encoded(self, inputs: Tensor) -> Tensor:
        """The normalizer would leave a picture as it is, at the cost of three passes over it."""
        assert self.encoder
        features, first = [], 0
        for name, part in zip(self.parts, inputs.split(list(self.parts.values()), -1), strict=True):
            columns = slice(first, first := first + part.shape[-1])
            features.append(self.encoder(part) if name == "image" else self.normalizer(part, columns))
        return torch.cat(features, -1)

    def estimate(self, inputs: Tensor) -> Tensor:
        """With the gradients that `forward` keeps from the estimator."""
        assert self.estimator is not None
        return self.estimator(self.normalizer(inputs))


def normalizer_for(parts: Widths) -> Normalizer:
    return Normalizer(sum(parts.values()), torch.cat([_emphasis(*part) for part in parts.items()]))


def _emphasis(name: Input, width: int) -> Tensor:
    if name == "image":
        return torch.zeros(width)
    crowded = name == "domain" and width > _DOMAIN_COUNTS_AS
    return torch.full((width,), (_DOMAIN_COUNTS_AS / width) ** 0.5 if crowded else 1.0)
