"""A stack of ReLU networks as one node of autograd, for a CPU.

Left to autograd, much of a critic's time goes to copies: to slicing the members, casting, and mismatched layouts.
"""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from simreal.learning.networks.products import product


class _Layer(NamedTuple):
    """What the backward pass needs of one layer of one member."""

    inputs: Tensor
    weight: Tensor
    before_norm: tuple[Tensor, Tensor, Tensor] | None
    """The values that layer normalization got, their mean, and their inverse deviation."""


def fused_mlp(
    rows: Tensor, weights: Sequence[Tensor], biases: Sequence[Tensor], normalized: Collection[int], dtype: torch.dtype
) -> Tensor:
    """[members, rows, inputs] to [members, rows, outputs], with weights of [members, inputs, outputs].

    The layers at the depths `normalized` have layer normalization before their ReLU. All compute in `dtype`, but for
    a single output: that is a value, whose small differences matter.
    """
    return _FusedMLP.apply(normalized, dtype, rows, *weights, *biases)


def _forward(
    values: Tensor, weights: Sequence[Tensor], biases: Sequence[Tensor], normalized: Collection[int]
) -> tuple[Tensor, list[_Layer]]:
    layers = []
    for depth, (weight, bias) in enumerate(zip(weights, biases, strict=True)):
        inputs, before_norm = values, None
        ends_in_relu = depth < len(weights) - 1
        values = product(inputs.to(weight.dtype), weight, bias[0], relu=ends_in_relu and depth not in normalized)
        if depth in normalized:
            standardized, mean, inverse_std = torch.native_layer_norm(values, values.shape[1:], None, None, 1e-5)
            before_norm = values, mean, inverse_std
            values = standardized.relu_()
        layers.append(_Layer(inputs, weight, before_norm))
    return values, layers


def _backward(slope: Tensor, layers: list[_Layer], gradients: Sequence[Tensor], of_rows: bool) -> Tensor:
    """Writes the weights' and then the biases' `gradients`, if there are any. Returns the rows', if `of_rows`."""
    for depth, (inputs, weight, before_norm) in reversed(list(enumerate(layers))):
        if before_norm:
            raw, mean, inverse_std = before_norm
            wanted = [True, False, False]
            slope = torch.ops.aten.native_layer_norm_backward.default(
                slope, raw, raw.shape[1:], mean, inverse_std, None, None, wanted
            )[0]
        if gradients:
            is_transposed = not gradients[depth].is_contiguous()  # a transposing copy takes as long as the product
            gradients[depth].copy_(product(slope.T, inputs).T if is_transposed else product(inputs.T, slope))
            gradients[len(layers) + depth].copy_(slope.sum(0))
        if depth or of_rows:
            weight = weight.to(slope.dtype)
            slope = slope * weight.T if weight.shape[1] == 1 else product(slope, weight.T)
        if depth:
            slope = torch.ops.aten.threshold_backward.default(slope, inputs, 0)
    return slope


class _FusedMLP(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, normalized: Collection[int], dtype: torch.dtype, rows: Tensor, *every: Tensor) -> Tensor:
        depth = len(every) // 2
        last = dtype if every[-1].shape[-1] > 1 else rows.dtype
        cast = [each.to(kind) for each, kind in zip(every, 2 * [*[dtype] * (depth - 1), last], strict=True)]
        members = zip(rows.to(dtype), zip(*cast[:depth], strict=True), zip(*cast[depth:], strict=True), strict=True)
        outputs, context.layers = zip(*(_forward(*member, normalized) for member in members), strict=True)
        context.dtype = dtype
        context.save_for_backward(*every)
        return torch.stack(outputs).to(rows.dtype)

    @staticmethod
    @once_differentiable
    def backward(context: Any, slopes: Tensor) -> tuple[Tensor | None, ...]:
        _, _, of_rows, of_weights, *_ = context.needs_input_grad
        every = context.saved_tensors
        gradients = [torch.empty_like(each) for each in every] if of_weights else []
        along_rows = [
            _backward(slope, layers, [each[member] for each in gradients], of_rows)
            for member, (slope, layers) in enumerate(
                zip(slopes.contiguous().to(context.dtype), context.layers, strict=True)
            )
        ]
        along_weights: Sequence[Tensor | None] = gradients if of_weights else [None] * len(every)
        return None, None, torch.stack(along_rows).to(slopes.dtype) if of_rows else None, *along_weights
