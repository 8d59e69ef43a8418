"""Two action-value networks that run as one."""

from copy import deepcopy

import torch
from torch import Tensor, nn

from simreal.interface.actor import Input
from simreal.networks.layers import ACTIVATIONS, Activation, Linear, mlp, stack
from simreal.networks.network import normalizer_for

_ROWS_AT_ONCE = 1024


class Pair(nn.Module):
    """MLPs on the same rows. Weights are [count, inputs, outputs], which neither pass has to copy or transpose."""

    def __init__(
        self, sizes: list[int], activation: Activation, layer_norm: bool, generator: torch.Generator, count: int = 2
    ) -> None:
        super().__init__()
        layers = stack([mlp(sizes, activation, 0.01, generator) for _ in range(count)])
        linear = [layer for layer in layers if isinstance(layer, Linear)]
        self.weights = nn.ParameterList(layer.weight.detach().mT.contiguous() for layer in linear)
        self.biases = nn.ParameterList(layer.bias.detach()[:, None] for layer in linear)
        self.activation, self.layer_norm = ACTIVATIONS[activation](), layer_norm

    def forward(self, rows: Tensor, only_first: bool = False) -> Tensor:
        """Each may also have rows of its own."""
        layers = [
            (weight[:1], bias[:1]) if only_first else (weight, bias)
            for weight, bias in zip(self.weights, self.biases, strict=True)
        ]
        values = rows.expand(len(layers[0][0]), -1, -1)
        for depth, (weight, bias) in enumerate(layers):
            if depth == 1 and self.layer_norm:
                values = torch.layer_norm(values, values.shape[2:])
            values = bias.baddbmm(self.activation(values) if depth else values, weight)
        return values


class TwinCritic(nn.Module):
    """The online pair, and a target pair that trails it. Both read a state through the one `normalizer`."""

    def __init__(
        self,
        state: dict[Input, int],
        action: int,
        hidden: list[int],
        activation: Activation,
        layer_norm: bool,
        generator: torch.Generator,
        count: int = 2,
    ) -> None:
        """`layer_norm` standardizes the first hidden layer."""
        super().__init__()
        self.normalizer = normalizer_for(state)
        self.online = Pair([sum(state.values()) + action, *hidden, 1], activation, layer_norm, generator, count)
        self.target = deepcopy(self.online).requires_grad_(False)

    def forward(self, state: Tensor, action: Tensor, target: bool = False) -> Tensor:
        """[critics, rows, 1]"""
        return (self.target if target else self.online)(torch.cat([self.normalizer(state), action], 1))

    def least(self, state: Tensor, action: Tensor, target: bool = False) -> Tensor:
        return self(state, action, target).min(0).values

    def first(self, state: Tensor, action: Tensor) -> Tensor:
        return self.online(torch.cat([self.normalizer(state), action], 1), only_first=True)[0]

    def of_many(self, state: Tensor, actions: Tensor, target: bool = False) -> Tensor:
        """[critics, rows, many], for `actions` of [rows, many, size], or with actions for each critic."""
        states = self.normalizer(state)[:, None].expand(*actions.shape[:-1], -1)
        inputs, pair = torch.cat([states, actions], -1).flatten(-3, -2), self.target if target else self.online
        # In parts that stay in the cache.
        return torch.cat([pair(part) for part in inputs.split(_ROWS_AT_ONCE, -2)], 1).view(-1, *actions.shape[-3:-1])


@torch.no_grad()
def trail(target: nn.Module, online: nn.Module, tau: float) -> None:
    """Polyak averaging: target <- (1 - tau) target + tau online."""
    torch._foreach_lerp_(list(target.parameters()), list(online.parameters()), tau)
