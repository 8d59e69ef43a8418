"""The optimizer of every learner."""

from collections.abc import Iterable

import torch
from torch import Tensor

from simreal._util import ranks


class Adam(torch.optim.Adam):
    """Create it with `fused=True`. It has no weight decay, and a loss must reach every parameter."""

    @property
    def parameters(self) -> list[Tensor]:
        return [each for group in self.param_groups for each in group["params"]]

    def gradients(self, loss: Tensor) -> list[Tensor]:
        """Averaged over the ranks. None are computed for other networks that the loss passes through."""
        return ranks.means([each.contiguous() for each in torch.autograd.grad(loss, self.parameters)])

    def minimize(self, loss: Tensor) -> None:
        self.apply_gradients(self.gradients(loss))

    def minimize_clipped(self, loss: Tensor, max_grad_norm: float) -> Tensor:
        """Returns the norm of the gradient before clipping."""
        gradients = self.gradients(loss)
        # What clip_grad_norm_ does, without bookkeeping that outweighs the arithmetic on small networks.
        norm = torch.stack(torch._foreach_norm(gradients)).norm()
        torch._foreach_mul_(gradients, (max_grad_norm / norm).clamp(max=1))
        self.apply_gradients(gradients)
        return norm

    def apply_gradients(self, gradients: Iterable[Tensor]) -> None:
        for parameter, gradient in zip(self.parameters, gradients, strict=True):
            parameter.grad = gradient.contiguous()
        if self.state:
            self.fused_step()
        else:
            self.step()  # which creates the state

    @torch.no_grad()
    def fused_step(self) -> None:
        # The private kernel takes 42 µs for a 64 × 64 MLP, against 102 through `step` and 57 through `adam.adam`.
        for group in self.param_groups:
            parameters = group["params"]
            beta1, beta2 = group["betas"]
            states = [self.state[each] for each in parameters]
            means, squares, steps = ([each[key] for each in states] for key in ("exp_avg", "exp_avg_sq", "step"))
            rates = {"lr": group["lr"], "beta1": beta1, "beta2": beta2, "eps": group["eps"], "weight_decay": 0}
            gradients = [each.grad for each in parameters]
            torch._foreach_add_(steps, torch.ones_like(steps[0]), alpha=1)  # without alpha, it waits for a GPU
            torch._fused_adam_(parameters, gradients, means, squares, [], steps, **rates, amsgrad=False, maximize=False)
