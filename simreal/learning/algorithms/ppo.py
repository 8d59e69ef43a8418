"""Proximal policy optimization (Schulman et al., 2017)."""

from typing import Literal

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor

from simreal._util.errors import SimrealError
from simreal.control.observer import Observer, Tensors
from simreal.learning import losses
from simreal.learning.algorithms.epopt import EPOpt
from simreal.learning.experience.step_sequence import StepSequence
from simreal.learning.learner import linear
from simreal.learning.networks.layers import mixed_precision
from simreal.learning.networks.network import Architecture
from simreal.learning.networks.policy import ActionStatistics, compute_action_statistics
from simreal.learning.networks.products import HAS_BFLOAT16
from simreal.learning.on_policy import OnPolicy
from simreal.learning.parts.actor_critic import ActorCriticConfig, AdvantageEstimator, loss_metrics
from simreal.learning.parts.supervised import StateEstimation, imitation_loss, suggestions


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
    smoothness: NonNegativeFloat = 0.0
    """The weight of the mean actions' jitter in the actor's loss. It grows over the first half of training."""
    estimates: int = Field(default=0, ge=0, le=4096)
    """How many of the first numbers of the privileged state the actor learns to estimate, and then reads."""
    imitation: NonNegativeFloat = 0.0
    """The weight of the distance from the actions that the task suggests, at the start of training."""
    mixed_precision: bool = False
    """Update the hidden layers in bfloat16, on a CPU that has it. That pays from about 128 units and 500 rows."""

    @property
    def architecture(self) -> Architecture:
        return super().architecture._replace(estimates=self.estimates)

    @property
    def learns_from_sequences(self) -> bool:
        return super().learns_from_sequences or self.is_smoothed

    @property
    def is_smoothed(self) -> bool:
        return self.smoothness > 0 and self.horizon > 2


class PPO(OnPolicy):
    Config = PPOConfig
    config: PPOConfig
    sees_images = True

    def __init__(self, config: PPOConfig, view: Tensors, observer: Observer, seed: int) -> None:
        super().__init__(config, view, observer, seed)
        self.critic = self.add_module("critic", config.build_critic(view, self.generator))
        self.estimator = AdvantageEstimator(self, config, self.critic)
        self.epopt = EPOpt(self, config)
        self.clip = torch.tensor(config.clip, device=self.device)
        if config.clip_schedule == "linear":
            self.schedules.append(lambda progress: self.clip.fill_(linear(config.clip, config.final_share, progress)))
        self.smoothness = torch.tensor(0.0, device=self.device)
        if config.is_smoothed:
            if self.outputs.choices:
                raise SimrealError(
                    "algo.smoothness is for continuous actions, and this task's are discrete. Set it to 0."
                )
            self.schedules.append(lambda progress: self.smoothness.fill_(config.smoothness * min(1, 2 * progress) ** 2))
        self.state_estimation = StateEstimation(self, config.estimates, view) if config.estimates else None
        is_mixed = config.mixed_precision and HAS_BFLOAT16 and self.device.type == "cpu"
        self.mixed_networks = [self.policy, self.critic] if is_mixed else []
        heads = self.auxiliary_losses.lr_multipliers
        if config.form == "joint":
            self.optimize("joint", {self.policy: 1.0, self.critic: config.critic_lr_multiplier, **heads})
        else:
            self.optimize("policy", {self.policy: 1.0, **heads})
            self.optimize("critic", {self.critic: config.critic_lr_multiplier})

    @torch.no_grad()
    def observe(self, steps: StepSequence) -> None:
        with mixed_precision(self.mixed_networks):
            self.store(steps)
            self.estimator.observe(steps, steps.reward)
            self.steps.fields |= self.estimator.estimate() | self.epopt.rank(steps)
        if self.state_estimation:
            self.steps.fields |= self.state_estimation.labels(steps)
        if self.config.imitation and self.starts_at_random:
            self.steps.fields |= suggestions(steps)

    def actor_loss(self, steps: StepSequence, statistics: ActionStatistics | None = None) -> Tensor:
        statistics = statistics or compute_action_statistics(steps, self.policy)
        ratio = (statistics.log_prob - steps.old_log_prob).exp()
        loss = losses.clipped_surrogate(ratio, self.epopt.advantage(steps), self.clip)
        if self.config.is_smoothed:
            loss = loss + self.smoothness * losses.jitter(statistics.distribution.mean, steps.done)
        if self.state_estimation:
            loss = loss + self.state_estimation.loss(steps)
        if "suggested_action" in steps.fields:
            loss = loss + self.config.imitation * imitation_loss(statistics.distribution.mean, steps)
        return self.config.regularize(loss, statistics, self.outputs)

    def critic_loss(self, steps: StepSequence) -> Tensor:
        if self.config.form != "joint":
            return self.estimator.value_loss(steps)
        clip = self.config.value_clip or self.clip
        return losses.clipped_value_loss(self.estimator.value(steps), steps.old_value, steps.value_target, clip)

    def joint_loss(self, steps: StepSequence) -> Tensor:
        return self.actor_loss(steps) + self.config.value_weight * self.critic_loss(steps)

    def update(self, progress: float) -> Tensors:
        self.begin_update(progress)
        with mixed_precision(self.mixed_networks):
            norms = self.run_epochs()
            return self.end_update(self.report) | norms

    def run_epochs(self) -> Tensors:
        """Returns the norms of the gradients."""
        config = self.config
        actor_loss = self.auxiliary_losses.added_to(self.actor_loss)
        if config.form == "parallel":
            norms = self.minimize_in_parallel(actor_loss, self.critic_loss, config.epochs)
        elif config.form == "joint":
            joint_loss = self.auxiliary_losses.added_to(self.joint_loss)
            norms = {"grad_norm/joint": self.minimize("joint", joint_loss, self.batches(config.epochs))}
        else:
            critic_norm = self.minimize("critic", self.critic_loss, self.batches(config.critic_epochs or config.epochs))
            self.steps.fields["advantage"] = self.estimator.estimate()["advantage"]
            policy_norm = self.minimize("policy", actor_loss, self.batches(config.epochs))
            norms = {"grad_norm/policy": policy_norm, "grad_norm/critic": critic_norm}
        return norms

    def report(self, after: ActionStatistics) -> Tensors:
        clipped = ((after.log_prob - self.steps.old_log_prob).exp() - 1).abs() > self.clip
        metrics = loss_metrics(self, self.actor_loss, self.critic_loss, after)
        return metrics | {"policy/clipped_share": clipped.float().mean(), "schedule/clip": self.clip.clone()}
