"""The parts of an on-policy actor-critic. It is asymmetric: the critic may see more than the actor."""

from collections.abc import Callable
from typing import Literal

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat
from torch import Tensor

from simreal._util import ranks
from simreal._util.settings import Fraction
from simreal.control.actor import join, join_next
from simreal.control.observer import Tensors
from simreal.learning import losses
from simreal.learning.algorithms.epopt import EPOptConfig
from simreal.learning.experience.returns import discounted_sum, gae
from simreal.learning.experience.step_sequence import StepSequence
from simreal.learning.learner import Inputs, Layers, widths
from simreal.learning.networks.network import Network
from simreal.learning.networks.normalizer import RewardNormalizer
from simreal.learning.networks.policy import ActionStatistics
from simreal.learning.networks.recurrent import Recurrence, carry_over
from simreal.learning.on_policy import Loss, OnPolicy, OnPolicyConfig
from simreal.spec.interface import Outputs


class ActorCriticConfig(EPOptConfig, OnPolicyConfig):
    gamma: Fraction = 0.99
    lam: Fraction = 0.95
    value_target: Literal["gae", "return"] = "gae"
    """What the critic is fitted to: its own value plus the advantage, or the discounted return."""
    advantage_clip: PositiveFloat | None = None
    """In standard deviations. A few shoves and falls would otherwise drown what all other steps have to teach."""
    entropy_weight: NonNegativeFloat = 0.0
    bound_weight: NonNegativeFloat = 0.0
    """The weight of a penalty on mean actions past their limits, where every sample acts alike and learning stalls."""
    critic_lr: PositiveFloat | None = None
    """By default, `lr`. It follows the same schedule."""
    critic_hidden: Layers | None = None
    critic_recurrent: Recurrence | None = None
    critic_sees: Inputs = Field(default=["observation", "privileged"])
    normalize_rewards: bool = True

    @property
    def learns_from_sequences(self) -> bool:
        return super().learns_from_sequences or self.critic_recurrent not in (None, "none")

    @property
    def critic_lr_multiplier(self) -> float:
        return (self.critic_lr or self.lr) / self.lr

    def build_critic(self, view: Tensors, generator: torch.Generator, outputs: int = 1) -> Network:
        hidden = self.hidden if self.critic_hidden is None else self.critic_hidden
        recurrent = self.critic_recurrent or self.recurrent
        architecture = self.architecture._replace(hidden=hidden, recurrent=recurrent, estimates=0)
        return Network(widths(view, self.critic_sees, "critic_sees"), outputs, architecture, 0.1, generator)

    def regularize(self, loss: Tensor, statistics: ActionStatistics, outputs: Outputs) -> Tensor:
        """A policy's loss, less the entropy bonus, plus the penalty on actions past their limits."""
        if self.entropy_weight:
            loss = loss - self.entropy_weight * statistics.entropy.mean()
        if self.bound_weight and not outputs.choices:
            excess = losses.squared_excess(statistics.distribution.mean, outputs.action_limit)
            loss = loss + self.bound_weight * excess.sum(-1).mean()
        return loss


class AdvantageEstimator:
    """Runs a critic over the rollout that a learner has stored, for value targets and advantages."""

    def __init__(self, learner: OnPolicy, config: ActorCriticConfig, critic: Network) -> None:
        self.learner = learner
        self.config = config
        self.critic = critic
        self.reward_normalizer = learner.add_module("reward", RewardNormalizer(config.gamma))
        learner.carry("critic", critic.memory_size)
        learner.carry("return")

    def observe(self, steps: StepSequence, reward: Tensor) -> None:
        """Normalize the reward, and add the critic's inputs to the stored rollout."""
        carried = self.learner.carried
        if self.config.normalize_rewards:
            reward, carried["return"] = self.reward_normalizer(reward, steps.done, carried["return"])
        self.reward = reward
        self.surprised = steps.fields.get("surprised")
        self.next_state = join_next(steps.fields, self.config.critic_sees)
        state = join(steps.fields, self.config.critic_sees)
        if self.config.normalize_observations:
            self.critic.normalizer.update(state)
        self.learner.steps.fields |= {"state": state, "critic_memory": carried["critic"].expand(len(steps), -1, -1)}

    def value(self, steps: StepSequence) -> Tensor:
        return self.critic(steps.state, steps.critic_memory[0], steps.done)[0].squeeze(-1)

    def value_loss(self, steps: StepSequence) -> Tensor:
        return losses.value_loss(self.value(steps), steps.value_target)

    @torch.no_grad()
    def rollout_values(self) -> tuple[Tensor, Tensor]:
        """The values before and after each step."""
        steps = self.learner.steps
        value, memories = self.critic(steps.state, steps.critic_memory[0], steps.done)
        # One step on from each memory, and no further: so also where a time limit reset the world.
        next_value, _ = self.critic(self.next_state, memories)
        self.learner.carried["critic"] = carry_over(memories, steps.done)
        return value[..., 0], next_value[..., 0]

    def gae(self, value: Tensor, next_value: Tensor, lam: float | Tensor) -> Tensor:
        steps = self.learner.steps
        return gae(self.reward, value, next_value, steps.terminated, steps.truncated, self.config.gamma, lam)

    def estimate(self, values: tuple[Tensor, Tensor] | None = None) -> Tensors:
        """The fields that the losses read. `values` are by default the `rollout_values`."""
        value, next_value = values or self.rollout_values()
        advantage = self.gae(value, next_value, self.config.lam)
        target = value + (advantage if self.config.value_target == "gae" else self.gae(value, next_value, 1.0))
        if self.surprised is not None:
            advantage = self._without_surprises(advantage, self.surprised)
        advantage = standardize(advantage, self.config.fewest_worlds)
        if most := self.config.advantage_clip:
            advantage = standardize(advantage.clamp(-most, most), self.config.fewest_worlds)
        return {"old_value": value, "value_target": target, "advantage": advantage}

    def _without_surprises(self, advantage: Tensor, surprised: Tensor) -> Tensor:
        """No action caused a shove, so credit stops there, as at a time limit. The critic's targets keep it."""
        carries_on = ~(self.learner.steps.done | surprised) * (self.config.gamma * self.config.lam)
        return advantage - discounted_sum(advantage * surprised, carries_on)


def standardize(values: Tensor, groups: int = 1) -> Tensor:
    """To mean 0 and deviation 1, within each group of worlds. World w is in group w mod `groups`."""
    grouped = values.reshape(-1, groups)
    mean, variance = ranks.pool(grouped.mean(0), grouped.var(0, correction=0))
    return ((grouped - mean) / (variance.sqrt() + 1e-8)).view_as(values)


def loss_metrics(
    learner: OnPolicy,
    actor_loss: Callable[[StepSequence, ActionStatistics], Tensor],
    critic_loss: Loss,
    after: ActionStatistics,
) -> Tensors:
    """The losses before and after an update, on the same steps and the same advantages."""
    steps = learner.steps
    policy_loss = actor_loss(steps, after)
    value_loss = critic_loss(steps)
    unexplained = (steps.value_target - steps.old_value).var(correction=0)
    return {
        "loss/before": actor_loss(steps, learner.behaviour) + losses.value_loss(steps.old_value, steps.value_target),
        "loss/after": policy_loss + value_loss,
        "loss/policy": policy_loss,
        "loss/value": value_loss,
        "critic/explained_variance": 1 - unexplained / (steps.value_target.var(correction=0) + 1e-8),
    }
