"""Exploration: from a network's output to a distribution over actions. An action is always a vector."""

import math

import torch
from torch import Tensor, nn
from torch.distributions import Categorical, Distribution, Independent, Normal

LOG_STD_RANGE = (-5.0, 2.0)


class GaussianExploration(nn.Module):
    """A diagonal Gaussian with a learned scale: one for all states, or shifted per state by the network."""

    def __init__(self, size: int, initial_std: float, state_dependent: bool) -> None:
        super().__init__()
        self.size, self.state_dependent = size, state_dependent
        self.inputs = 2 * size if state_dependent else size
        self.log_std = nn.Parameter(torch.full((size,), math.log(initial_std)))

    def mode(self, output: Tensor) -> Tensor:
        return output[..., : self.size] if self.state_dependent else output

    def std(self, output: Tensor) -> Tensor:
        log_std: Tensor = self.log_std
        if log_std.dim() == 2:  # in a stack, whose members take the rows in turn
            log_std = log_std.repeat(output.shape[-2] // len(log_std), 1)
        if self.state_dependent:
            return (log_std + output[..., self.size :]).clamp(*LOG_STD_RANGE).exp()
        return log_std.exp()

    def distribution(self, output: Tensor) -> Distribution:
        return Independent(Normal(self.mode(output), self.std(output), validate_args=False), 1, validate_args=False)

    def sample(self, output: Tensor, generator: torch.Generator) -> Tensor:
        mean = self.mode(output)
        return mean.addcmul(self.std(output), torch.randn(mean.shape, generator=generator, device=mean.device))


class CategoricalExploration(nn.Module):
    """A softmax over choices. The action is the index of the choice."""

    def __init__(self, choices: int) -> None:
        super().__init__()
        self.inputs = choices

    def mode(self, output: Tensor) -> Tensor:
        return output.argmax(-1, keepdim=True)

    def distribution(self, output: Tensor) -> Distribution:
        return Independent(Categorical(logits=output[..., None, :], validate_args=False), 1, validate_args=False)

    def sample(self, output: Tensor, generator: torch.Generator) -> Tensor:
        # The Gumbel-max trick; unlike `multinomial`, it leaves non-finite weights for the loop to report.
        return self.mode(output - torch.empty_like(output).exponential_(generator=generator).log())
