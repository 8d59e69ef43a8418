"""Feed-forward policies and critics. Each carries its own normalizer, so that neither can travel without it."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Literal

import torch
from torch import Tensor, nn
from torch.distributions import Distribution

from simreal.interface.mirror import Reflection
from simreal.networks.exploration import CategoricalExploration, GaussianExploration
from simreal.networks.normalizer import Normalizer

Activation = Literal["elu", "relu", "tanh"]
_ACTIVATIONS: dict[str, Callable[[], nn.Module]] = {
    "elu": nn.ELU,
    "relu": partial(nn.ReLU, inplace=True),
    "tanh": nn.Tanh,
}


def mlp(sizes: list[int], activation: Activation, output_gain: float, generator: torch.Generator) -> nn.Sequential:
    layers: list[nn.Module] = []
    for index, (inputs, outputs) in enumerate(pairwise(sizes), start=2):
        linear = nn.Linear(inputs, outputs)
        is_output = index == len(sizes)
        nn.init.orthogonal_(linear.weight, output_gain if is_output else 1.0, generator=generator)
        # With no bias, a ReLU has no gradient at a constant input, which the normalizer turns into zero.
        spread = 0.0 if is_output else inputs**-0.5
        nn.init.uniform_(linear.bias, -spread, spread, generator=generator)
        layers += [linear, _ACTIVATIONS[activation]()]
    return nn.Sequential(*layers[:-1])


class Policy(nn.Module):
    """Called, it gives the action that is evaluated and deployed: the most likely one.

    Given a reflection, it averages its answer with the mirror image of its answer to the mirrored observation.
    Then it cannot limp, and what one side learns the other knows.
    """

    mirror_input: Tensor | None
    mirror_output: Tensor

    def __init__(
        self,
        inputs: int,
        hidden: list[int],
        activation: Activation,
        exploration: GaussianExploration | CategoricalExploration,
        generator: torch.Generator,
        reflection: Reflection | None = None,
    ) -> None:
        super().__init__()
        self.normalizer = Normalizer(inputs)
        self.network = mlp([inputs, *hidden, exploration.inputs], activation, 0.01, generator)
        self.exploration = exploration
        self.register_buffer("mirror_input", reflection and reflection.observation)
        if reflection:
            action = reflection.action  # after the means there may be scales, which trade places but keep their sign
            blocks = [action, action.abs()][: exploration.inputs // len(action)]
            self.register_buffer("mirror_output", torch.block_diag(*blocks))

    def forward(self, observation: Tensor) -> Tensor:
        return self.exploration.mode(self._output(observation))

    def distribution(self, observation: Tensor) -> Distribution:
        return self.exploration.distribution(self._output(observation))

    def sample(self, observation: Tensor, generator: torch.Generator) -> Tensor:
        return self.exploration.sample(self._output(observation), generator)

    def _output(self, observation: Tensor) -> Tensor:
        if observation.dim() > 2:
            return self._output(observation.flatten(0, -2)).unflatten(0, observation.shape[:-1])
        if self.mirror_input is None:
            return self.network(self.normalizer(observation))
        both = self.network(self.normalizer(torch.cat([observation, observation @ self.mirror_input])))
        return 0.5 * (both[: len(observation)] + both[len(observation) :] @ self.mirror_output)


class Critic(nn.Module):
    def __init__(self, inputs: int, hidden: list[int], activation: Activation, generator: torch.Generator) -> None:
        super().__init__()
        self.normalizer = Normalizer(inputs)
        self.network = mlp([inputs, *hidden, 1], activation, 0.1, generator)

    def forward(self, state: Tensor) -> Tensor:
        return self.network(self.normalizer(state.flatten(0, -2))).view(state.shape[:-1])
