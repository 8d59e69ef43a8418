"""Layers, and stacks of networks that run as one.

A stack of n networks has a leading axis of n on each parameter. Row r of its input goes to member r mod n, so it is
called just as a single network is, on any batch whose last batch axis is a multiple of n.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from functools import partial
from itertools import pairwise
from typing import Literal, TypeVar, cast

import torch
from torch import Tensor, nn

from simreal.learning.networks.fused_mlp import fused_mlp
from simreal.learning.networks.products import linear

Activation = Literal["elu", "relu", "tanh"]
ACTIVATIONS: dict[str, Callable[[], nn.Module]] = {
    "elu": nn.ELU,
    "relu": partial(nn.ReLU, inplace=True),
    "tanh": nn.Tanh,
}
ModuleT = TypeVar("ModuleT", bound=nn.Module)


class Linear(nn.Linear):
    def __init__(self, inputs: int, outputs: int, gain: float, bias_spread: float, generator: torch.Generator) -> None:
        super().__init__(inputs, outputs)
        nn.init.orthogonal_(self.weight, gain, generator=generator)
        nn.init.uniform_(self.bias, -bias_spread, bias_spread, generator=generator)

    def forward(self, input: Tensor) -> Tensor:
        return _through([self], input)


class MixedPrecision(nn.Module):
    is_mixed = False
    """Its hidden layers compute in bfloat16. The weights and the last layer stay in float32."""
    is_fused = False
    """A ReLU network's last layer computes in bfloat16 too. That is too coarse for PPO's ratios."""


class MLP(nn.Sequential, MixedPrecision):
    def forward(self, input: Tensor) -> Tensor:
        layers = list(self)
        if not self.is_mixed:
            return _through(layers, input)
        if self.is_fused and input.dim() == 2 and len(layers) > 1 and isinstance(layers[1], nn.ReLU):
            affine = cast(list[Linear], layers[::2])
            weights, biases = [each.weight.T[None] for each in affine], [each.bias[None, None] for each in affine]
            return fused_mlp(input[None], weights, biases, (), torch.bfloat16).squeeze(0)
        values = input.bfloat16()
        for layer in layers[:-1]:
            if isinstance(layer, Linear):
                values = nn.functional.linear(values, layer.weight.bfloat16(), layer.bias.bfloat16())
            else:
                values = layer(values)
        return _through(layers[-1:], values.float())


@contextmanager
def mixed_precision(networks: Sequence[nn.Module], fused: bool = False) -> Iterator[None]:
    """On a CPU with instructions for bfloat16, this nearly halves the time that their MLPs take for a large batch."""
    mlps = [each for network in networks for each in network.modules() if isinstance(each, MixedPrecision)]
    for each in mlps:
        each.is_mixed = True
        each.is_fused = fused
    try:
        yield
    finally:
        for each in mlps:
            each.is_mixed = False


@contextmanager
def tensor_float_32() -> Iterator[None]:
    """CUDA's products take inputs with ten bits of mantissa, and so run on its tensor cores."""
    matmul = torch.backends.cuda.matmul
    before = matmul.fp32_precision
    matmul.fp32_precision = "tf32"
    try:
        yield
    finally:
        matmul.fp32_precision = before


def _through(layers: list[nn.Module], rows: Tensor) -> Tensor:
    """The first layer is linear. A stack sorts its rows by member once, for all layers."""
    first = cast(Linear, layers[0]).weight
    if first.dim() == 2:
        for layer in layers:
            rows = linear(rows, layer.weight, layer.bias) if isinstance(layer, Linear) else layer(rows)
        return rows
    values = rows.reshape(-1, len(first), rows.shape[-1]).transpose(0, 1)
    for layer in layers:
        values = layer.bias[:, None].baddbmm(values, layer.weight.mT) if isinstance(layer, Linear) else layer(values)
    return values.transpose(0, 1).reshape(*rows.shape[:-1], -1)


def mlp(sizes: list[int], activation: Activation, output_gain: float, generator: torch.Generator) -> MLP:
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(sizes[:-1]):
        # With no bias, a ReLU has no gradient at a constant input, which the normalizer turns into zero.
        layers += [Linear(inputs, outputs, 1.0, inputs**-0.5, generator), ACTIVATIONS[activation]()]
    return MLP(*layers, Linear(sizes[-2], sizes[-1], output_gain, 0.0, generator))


def stack(members: Sequence[ModuleT]) -> ModuleT:
    """The members share the first one's buffers, such as its normalizer."""
    stacked = deepcopy(members[0])
    for parameter, *parts in zip(stacked.parameters(), *(member.parameters() for member in members), strict=True):
        parameter.data = torch.stack([part.data for part in parts])
    return stacked


def unstack(stacked: ModuleT, index: int) -> ModuleT:
    member = deepcopy(stacked)
    for parameter in member.parameters():
        parameter.data = parameter.data[index].clone()
    return member
