"""Two action-value networks that run as one."""

from copy import deepcopy

import torch
from torch import Tensor, nn

from simreal.interface.actor import Input
from simreal.networks.layers import Activation, mlp, stack
from simreal.networks.network import normalizer_for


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
        super().__init__()
        self.normalizer = normalizer_for(state)
        sizes = [sum(state.values()) + action, *hidden, 1]
        self.online = stack([mlp(sizes, activation, 0.01, generator, layer_norm) for _ in range(2)])
        self.target = deepcopy(self.online).requires_grad_(False)

    def forward(self, state: Tensor, action: Tensor, target: bool = False) -> Tensor:
        """[2, rows, 1]"""
        return (self.target if target else self.online).every_member(torch.cat([self.normalizer(state), action], 1))

    def least(self, state: Tensor, action: Tensor, target: bool = False) -> Tensor:
        return torch.minimum(*self(state, action, target))


@torch.no_grad()
def trail(target: nn.Module, online: nn.Module, tau: float) -> None:
    """Polyak averaging: target <- (1 - tau) target + tau online."""
    torch._foreach_lerp_(list(target.parameters()), list(online.parameters()), tau)
