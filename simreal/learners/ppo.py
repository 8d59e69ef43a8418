"""Proximal policy optimization (Schulman et al., 2017)."""

from functools import partial
from typing import Literal

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor

from simreal.experience.step_sequence import StepSequence
from simreal.interface.observer import Observer, Tensors
from simreal.learners.actor_critic import ActorCritic, ActorCriticConfig
from simreal.learners.descent import descend
from simreal.learners.schedules import linear
from simreal.networks.action_statistics import ActionStatistics
from simreal.threads import side_by_side


class PPOConfig(ActorCriticConfig):
    form: Literal["parallel", "joint", "critic_first"] = "parallel"
    epochs: PositiveInt = 4
    clip: PositiveFloat = 0.2
    clip_schedule: Literal["constant", "linear"] = "constant"
    value_weight: PositiveFloat = 0.5
    """In the joint form."""
    value_clip: PositiveFloat | None = None
    """In the joint form. By default, `clip`."""
    critic_epochs: PositiveInt | None = None
    """When the critic is fitted first. By default, `epochs`."""


def clipped_surrogate(ratio: Tensor, advantage: Tensor, clip: float) -> Tensor:
    """-mean(min(ρ A, clip(ρ, 1 - ε, 1 + ε) A))."""
    return -torch.minimum(ratio * advantage, ratio.clamp(1 - clip, 1 + clip) * advantage).mean()


def clipped_value_loss(value: Tensor, old_value: Tensor, target: Tensor, clip: float) -> Tensor:
    """½ mean(max((G - V)², (G - V_old - clip(V - V_old, -ε, ε))²))."""
    clipped = old_value + (value - old_value).clamp(-clip, clip)
    return 0.5 * torch.maximum((target - value).square(), (target - clipped).square()).mean()


class PPO(ActorCritic):
    Config = PPOConfig
    config: PPOConfig

    def __init__(self, config: PPOConfig, view: Tensors, observer: Observer, seed: int) -> None:
        super().__init__(config, view, observer, seed)
        self.clip = config.clip
        if config.form == "joint":
            self.optimize("joint", self.policy, self.critic)
        else:
            self.optimize("policy", self.policy)
            self.optimize("critic", self.critic)

    def policy_loss(self, steps: StepSequence, statistics: ActionStatistics) -> Tensor:
        return clipped_surrogate((statistics.log_prob - steps.old_log_prob).exp(), self.advantage(steps), self.clip)

    def value_loss(self, steps: StepSequence, value: Tensor) -> Tensor:
        if self.config.form != "joint":
            return super().value_loss(steps, value)
        return clipped_value_loss(value, steps.old_value, steps.value_target, self.config.value_clip or self.clip)

    def update(self, progress: float) -> dict[str, Tensor]:
        config = self.config
        self.begin_update(progress)
        if config.clip_schedule == "linear":
            self.clip = linear(config.clip, config.final_share, progress)
        norms = {"parallel": self._in_parallel, "joint": self._jointly, "critic_first": self._critic_first}[
            config.form
        ]()
        return self.end_update() | {f"grad_norm/{name}": norm for name, norm in norms.items()}

    def _in_parallel(self) -> Tensors:
        """Actor and critic share no weights, so each descends its own loss, at the same time."""
        norms, limit = [], self.config.max_grad_norm
        for _ in range(self.config.epochs):
            batches = list(self.batches())
            actor = partial(descend, self.actor_loss, batches, self.optimizers["policy"], limit)
            critic = partial(descend, self.critic_loss, batches, self.optimizers["critic"], limit)
            norms.append(torch.stack(side_by_side(actor, critic)))
        return dict(zip(("policy", "critic"), torch.stack(norms).mean(0), strict=True))

    def _jointly(self) -> Tensors:
        config, loss = self.config, partial(self.joint_loss, self.config.value_weight)
        return {"joint": descend(loss, self.batches(config.epochs), self.optimizers["joint"], config.max_grad_norm)}

    def _critic_first(self) -> Tensors:
        """The actor learns from the advantages of the better critic."""
        config, limit = self.config, self.config.max_grad_norm
        batches = self.batches(config.critic_epochs or config.epochs)
        critic = descend(self.critic_loss, batches, self.optimizers["critic"], limit)
        self.steps.fields["advantage"] = self.assess()["advantage"]
        policy = descend(self.actor_loss, self.batches(config.epochs), self.optimizers["policy"], limit)
        return {"policy": policy, "critic": critic}

    def report(self, after: ActionStatistics) -> dict[str, Tensor]:
        clipped = ((after.log_prob - self.steps.old_log_prob).exp() - 1).abs() > self.clip
        return super().report(after) | {
            "policy/clipped_share": clipped.float().mean(),
            "schedule/clip": torch.tensor(self.clip),
        }
