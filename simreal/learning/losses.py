"""Losses and targets as pure functions. Unless a function says otherwise, its tensors all have one shape."""

from typing import Any

import torch
from torch import Tensor, nn

_RESCALE_SLOPE = 1e-3


def policy_gradient(log_prob: Tensor, advantage: Tensor) -> Tensor:
    """-mean(A log π)."""
    return -(advantage * log_prob).mean()


def clipped_surrogate(ratio: Tensor, advantage: Tensor, clip: Any) -> Tensor:
    """-mean(min(ρ A, clip(ρ, 1 - ε, 1 + ε) A)). ε is a float, or a tensor if it has a schedule."""
    return -torch.minimum(ratio * advantage, ratio.clamp(1 - clip, 1 + clip) * advantage).mean()


def value_loss(value: Tensor, target: Tensor) -> Tensor:
    """½ mean((G - V)²)."""
    return 0.5 * nn.functional.mse_loss(value, target)


def clipped_value_loss(value: Tensor, old_value: Tensor, target: Tensor, clip: Any) -> Tensor:
    """½ mean(max((G - V)², (G - V_old - clip(V - V_old, -ε, ε))²))."""
    clipped = old_value + (value - old_value).clamp(-clip, clip)
    return 0.5 * torch.maximum((target - value).square(), (target - clipped).square()).mean()


def squared_excess(values: Tensor, limit: float) -> Tensor:
    """max(|x| - limit, 0)², for each element."""
    return (values.abs() - limit).relu().square()


def jitter(actions: Tensor, done: Tensor) -> Tensor:
    """mean ‖a[t + 1] - 2 a[t] + a[t - 1]‖² within episodes, of [time, world, action] and [time, world]."""
    is_within = ~(done[:-2] | done[1:-1])
    return (actions.diff(2, 0).square().sum(2) * is_within).mean()


def td_target(reward: Tensor, discount: Tensor, next_value: Tensor) -> Tensor:
    """y = r + γ V(s'), where `discount` is zero after a termination. The shapes broadcast."""
    return reward.addcmul(discount, next_value)


def histogram(logits: Tensor, target: Tensor, support: Tensor) -> Tensor:
    """HL-Gauss (Imani and White, 2018): the cross-entropy of [..., rows, atoms] with a Gaussian about each target.

    The Gaussian's deviation is three quarters of an atom's width. `target` is [rows, 1], and the result [..., rows, 1].
    """
    distance = (support - target.clamp(support[0], support[-1])) / (0.75 * (support[1] - support[0]))
    # Without a floor, the far atoms' probabilities are subnormal numbers, on which a CPU is slow.
    wanted = (-0.5 * distance.square()).clamp(min=-20).softmax(-1)
    return -(wanted * logits.log_softmax(-1)).sum(-1, keepdim=True)


def categorical_projection(probabilities: Tensor, returns: Tensor, support: Tensor) -> Tensor:
    """Split each return's probability between its two neighbouring atoms. All but `support` are [rows, atoms]."""
    position = ((returns - support[0]) / (support[1] - support[0])).clamp(0, len(support) - 1)
    below = position.floor().clamp(max=len(support) - 2)
    upper_part = probabilities * (position - below)
    projected = torch.zeros_like(probabilities).scatter_add_(1, below.long(), probabilities - upper_part)
    return projected.scatter_add_(1, below.long() + 1, upper_part)


def rescale(value: Tensor) -> Tensor:
    """h(x) = sign(x) (√(|x| + 1) - 1) + ε x (Pohlen et al., 2018)."""
    return value.sign() * ((value.abs() + 1).sqrt() - 1) + _RESCALE_SLOPE * value


def inverse_rescale(rescaled: Tensor) -> Tensor:
    """h⁻¹, in a form that does not subtract nearly equal numbers."""
    size = rescaled.abs()
    root = 2 * size / (1 + 2 * _RESCALE_SLOPE + ((1 + 2 * _RESCALE_SLOPE) ** 2 + 4 * _RESCALE_SLOPE * size).sqrt())
    return rescaled.sign() * root * (root + 2)
