"""Large matrix products on a CPU, by oneDNN. torch would take MKL's, which have half that speed on AMD's cores."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

_FEWEST_ROWS, _NARROWEST = 128, 128  # below these, the call costs more than it saves
_HAS_ONEDNN = torch.backends.cpu.get_cpu_capability() == "AVX512" and hasattr(torch.ops.mkldnn, "_linear_pointwise")
_USES_ONEDNN = _HAS_ONEDNN and "Intel" not in torch.cpu.get_capabilities()["cpu_name"]  # there, MKL is quicker
HAS_BFLOAT16 = _HAS_ONEDNN and bool(torch.cpu.get_capabilities()["avx512_bf16"])


def linear(rows: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """As `nn.functional.linear`."""
    if rows.dim() == 2 and is_large(rows, weight):
        return _Linear.apply(rows, weight, bias)
    return torch.nn.functional.linear(rows, weight, bias)


def product(left: Tensor, right: Tensor, bias: Tensor | None = None, relu: bool = False) -> Tensor:
    """left @ right + bias, of matrices, with no gradient."""
    if is_large(left, right) or (relu and left.dtype == torch.bfloat16):
        return _linear(left, right.T, bias, "relu" if relu else "none")
    values = left @ right if bias is None else bias.addmm(left, right)
    return values.relu_() if relu else values


def is_large(rows: Tensor, weight: Tensor) -> bool:
    is_wide = _USES_ONEDNN and min(weight.shape[-2:]) >= _NARROWEST and rows.shape[-2] >= _FEWEST_ROWS
    return is_wide and rows.is_cpu and rows.dtype == torch.float32


def _linear(rows: Tensor, weight: Tensor, bias: Tensor | None = None, then: str = "none") -> Tensor:
    return torch.ops.mkldnn._linear_pointwise.default(rows, weight, bias, then, [], "")


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, rows: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        context.save_for_backward(rows, weight)
        return _linear(rows, weight, bias)

    @staticmethod
    @once_differentiable
    def backward(context: Any, slope: Tensor) -> tuple[Tensor | None, ...]:
        (rows, weight), (of_rows, of_weight, of_bias) = context.saved_tensors, context.needs_input_grad
        along_weight = None
        if of_weight:  # laid out as the weight is, which saves a copy
            along_weight = _linear(slope.T, rows.T) if weight.is_contiguous() else _linear(rows.T, slope.T).T
        return _linear(slope, weight.T) if of_rows else None, along_weight, slope.sum(0) if of_bias else None
