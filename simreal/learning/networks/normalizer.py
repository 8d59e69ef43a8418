"""Running normalization of observations and rewards."""

import torch
from torch import Tensor, nn

from simreal._util import ranks

CLIP = 10.0
MIN_STD = 1e-4


class Normalizer(nn.Module):
    """Standardizes by the mean and variance of all that `update` has seen. Until then it only clips.

    `emphasis` is the deviation that each number is brought to. Where it is 0, a number is left as it is.
    """

    def __init__(self, size: int, emphasis: Tensor | None = None) -> None:
        super().__init__()
        self.size = size
        # The moments are float64, or small batches would stop moving them late in a run.
        self.count = nn.Buffer(torch.zeros((), dtype=torch.float64))
        self.mean = nn.Buffer(torch.zeros(size, dtype=torch.float64))
        self.variance = nn.Buffer(torch.ones(size, dtype=torch.float64))
        self.shift = nn.Buffer(torch.zeros(size))
        self.emphasis = nn.Buffer(torch.ones(size) if emphasis is None else emphasis, persistent=False)
        self.gain = nn.Buffer(self.emphasis.where(self.emphasis > 0, 1))

    def forward(self, values: Tensor, columns: slice | None = None) -> Tensor:
        shift, gain = (self.shift, self.gain) if columns is None else (self.shift[columns], self.gain[columns])
        return ((values - shift) * gain).clamp(-CLIP, CLIP)

    @torch.no_grad()
    def update(self, values: Tensor) -> None:
        """Merge in the moments of every rank's batch (Chan et al., 1979)."""
        values = values.flatten(0, -2)
        mean = values.mean(0)
        mean, variance = ranks.pool(mean, (values - mean).square().mean(0))
        added = len(values) * ranks.count()
        self.count.add_(added)
        share, difference = added / self.count, mean - self.mean
        self.variance.add_(share * (variance - self.variance + (1 - share) * difference.square()))
        self.mean.add_(share * difference)
        self.shift.copy_(self.mean * (self.emphasis > 0))
        self.gain.copy_((self.emphasis / self.variance.sqrt().clamp(min=MIN_STD)).where(self.emphasis > 0, 1))


class RewardNormalizer(nn.Module):
    """Divides rewards by the spread of the running discounted return, or by a tenth of its mean if that is more."""

    def __init__(self, gamma: float) -> None:
        super().__init__()
        self.gamma = gamma
        self.moments = Normalizer(1)

    def forward(self, reward: Tensor, done: Tensor, running_return: Tensor) -> tuple[Tensor, Tensor]:
        """Take in a rollout's rewards, [time, world]. Return them scaled, and each world's running return."""
        returns = []
        for step_reward, step_done in zip(reward, done, strict=True):
            returns.append(step_reward + self.gamma * running_return)
            running_return = returns[-1] * ~step_done
        self.moments.update(torch.stack(returns)[..., None])
        return reward * self.moments.gain.clamp(max=1 / (0.1 * self.moments.shift.abs() + MIN_STD)), running_return
