"""Two action-value networks that run as one."""

from copy import deepcopy

import torch
from torch import Tensor, nn

from simreal.interface.actor import Input
from simreal.networks.layers import ACTIVATIONS, Activation, Linear, mlp, stack
from simreal.networks.network import normalizer_for


class Pair(nn.Module):
    """Two MLPs on the same rows. Weights are [2, inputs, outputs], which neither pass has to copy or transpose."""

    def __init__(self, sizes: list[int], activation: Activation, layer_norm: bool, generator: torch.Generator) -> None:
        super().__init__()
        layers = stack([mlp(sizes, activation, 0.01, generator) for _ in range(2)])
        linear = [layer for layer in layers if isinstance(layer, Linear)]
        self.weights = nn.ParameterList(layer.weight.detach().mT.contiguous() for layer in linear)
        self.biases = nn.ParameterList(layer.bias.detach()[:, None] for layer in linear)
        self.activation, self.layer_norm = ACTIVATIONS[activation](), layer_norm

    def forward(self, rows: Tensor) -> Tensor:
        values = rows.expand(2, -1, -1)
        for depth, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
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
    ) -> None:
        """`layer_norm` standardizes the first hidden layer."""
        super().__init__()
        self.normalizer = normalizer_for(state)
        self.online = Pair([sum(state.values()) + action, *hidden, 1], activation, layer_norm, generator)
        self.target = deepcopy(self.online).requires_grad_(False)

    def forward(self, state: Tensor, action: Tensor, target: bool = False) -> Tensor:
        """[2, rows, 1]"""
        return (self.target if target else self.online)(torch.cat([self.normalizer(state), action], 1))

    def least(self, state: Tensor, action: Tensor, target: bool = False) -> Tensor:
        return self(state, action, target).min(0).values


@torch.no_grad()
def trail(target: nn.Module, online: nn.Module, tau: float) -> None:
    """Polyak averaging: target <- (1 - tau) target + tau online."""
    torch._foreach_lerp_(list(target.parameters()), list(online.parameters()), tau)
