"""Feed-forward policies and critics. Each carries its own normalizer, so that neither can travel without it."""

from itertools import pairwise
from typing import Literal

import torch
from torch import Tensor, nn
from torch.distributions import Distribution

from simreal.networks.exploration import CategoricalExploration, GaussianExploration
from simreal.networks.normalizer import Normalizer

Activation = Literal["elu", "relu", "silu", "tanh"]
_ACTIVATIONS = {"elu": nn.ELU, "relu": nn.ReLU, "silu": nn.SiLU, "tanh": nn.Tanh}


def mlp(sizes: list[int], activation: Activation, output_gain: float, generator: torch.Generator) -> nn.Sequential:
    layers: list[nn.Module] = []
    for index, (inputs, outputs) in enumerate(pairwise(sizes), start=2):
        linear = nn.Linear(inputs, outputs)
        nn.init.orthogonal_(linear.weight, output_gain if index == len(sizes) else 1.0, generator=generator)
        nn.init.zeros_(linear.bias)
        layers += [linear, _ACTIVATIONS[activation]()]
    return nn.Sequential(*layers[:-1])


class Policy(nn.Module):
    """Called, it gives the action that is evaluated and deployed: the most likely one."""

    def __init__(
        self,
        inputs: int,
        hidden: list[int],
        activation: Activation,
        exploration: GaussianExploration | CategoricalExploration,
        generator: torch.Generator,
    ) -> None:
        super().__init__()
        self.normalizer = Normalizer(inputs)
        self.network = mlp([inputs, *hidden, exploration.inputs], activation, 0.01, generator)
        self.exploration = exploration

    def forward(self, observation: Tensor) -> Tensor:
        return self.exploration.mode(self.network(self.normalizer(observation)))

    def distribution(self, observation: Tensor) -> Distribution:
        return self.exploration.distribution(self.network(self.normalizer(observation)))

    def sample(self, observation: Tensor, generator: torch.Generator) -> Tensor:
        return self.exploration.sample(self.network(self.normalizer(observation)), generator)


class Critic(nn.Module):
    def __init__(self, inputs: int, hidden: list[int], activation: Activation, generator: torch.Generator) -> None:
        super().__init__()
        self.normalizer = Normalizer(inputs)
        self.network = mlp([inputs, *hidden, 1], activation, 0.1, generator)

    def forward(self, state: Tensor) -> Tensor:
        return self.network(self.normalizer(state)).squeeze(-1)
