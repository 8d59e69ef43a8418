"""Gradient descent over batches of steps."""

from collections.abc import Callable, Iterable

import torch
from torch import Tensor

from simreal.experience.step_sequence import StepSequence


def descend(
    loss: Callable[[StepSequence], Tensor],
    batches: Iterable[StepSequence],
    optimizer: torch.optim.Optimizer,
    max_grad_norm: float,
) -> Tensor:
    """One clipped step per batch. Returns the mean norm of the gradient before clipping."""
    parameters, norms = optimizer.param_groups[0]["params"], []
    for batch in batches:
        for parameter in parameters:
            parameter.grad = None
        loss(batch).backward()
        gradients = [parameter.grad for parameter in parameters]
        # What clip_grad_norm_ does, without bookkeeping that outweighs the arithmetic on small networks.
        norms.append(torch.stack(torch._foreach_norm(gradients)).norm())
        torch._foreach_mul_(gradients, (max_grad_norm / norms[-1]).clamp(max=1))
        optimizer.step()
    return torch.stack(norms).mean()
