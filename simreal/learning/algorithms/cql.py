"""Conservative Q-learning (Kumar et al., 2020): SAC, whose critics also pay for valuing actions above the data's.

gap = T logsumexp over proposed a of ((Q(s, a) - log q(a)) / T) - Q(s, a of the data)
"""

import math
from collections.abc import Hashable
from typing import Literal

import torch
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor

from simreal._util import ranks
from simreal.control.actor import join
from simreal.control.observer import Observer, Tensors
from simreal.learning.algorithms.sac import SoftActor, SoftActorConfig
from simreal.learning.learner import Inputs, PolicyConfig, QEstimate, continuous_action_size
from simreal.learning.networks.exploration import SquashedExploration
from simreal.learning.networks.policy import Policy
from simreal.learning.networks.temperature import Temperature
from simreal.learning.parts.q_critic import QCriticConfig, add_critic, minimize_both, q_estimate, td_losses
from simreal.learning.replaying import DataConfig, Replaying

_LARGEST_LOG_MULTIPLIER = math.log(1e6)


class CQLConfig(DataConfig, SoftActorConfig, PolicyConfig, QCriticConfig):
    data_share: float = Field(default=1.0, gt=0, le=1)
    critic_sees: Inputs = Field(default=["observation"])
    conservatism: NonNegativeFloat = 1.0
    proposals: int = Field(default=10, ge=1, le=100)
    """Of each kind: uniform, the policy's in the state, and the policy's in the next."""
    gradient_draws: PositiveInt = 3
    """The gap's gradient is estimated at so many of the proposals. At three times `proposals`, it is exact."""
    gap_temperature: PositiveFloat = 1.0
    gap_target: float | None = None
    """The Lagrange form: a multiplier grows while conservatism × gap is above this."""
    backup: Literal["plain", "max_q", "soft"] = "plain"
    cloning_updates: NonNegativeInt = 500
    """At first, the actor imitates the data."""

    def phase(self, updates: int) -> Hashable:
        return self.actor_is_due(updates), updates < self.cloning_updates


class CQL(Replaying):
    Config = CQLConfig
    config: CQLConfig
    policy: Policy
    needs_data = True

    def __init__(self, config: CQLConfig, view: Tensors, observer: Observer, seed: int) -> None:
        size = continuous_action_size(config, observer)
        super().__init__(config, view, seed, config.state_widths(view, config.actor_sees), size)
        self.critic = add_critic(self, config)
        self.exploration = SquashedExploration(size)
        self.policy = self.add_module("policy", config.build_policy(view, observer, self.exploration, self.generator))
        self.actor = SoftActor(self, config, self.policy)
        self.multiplier = self.add_module("multiplier", Temperature(1.0))
        self.add_optimizer("multiplier", {self.multiplier: config.critic_lr_multiplier})

    @torch.no_grad()
    def next_value(self, state: Tensor, generator: torch.Generator) -> Tensor:
        if self.config.backup == "max_q":
            actions, _ = self._propose(state, generator)
            return self.critic.of_many(state, actions, target=True).amax(2, keepdim=True).amin(0)
        action, bonus = self.actor.sample(state, generator)
        return self.critic.minimum(state, action, target=True) + bonus * (self.config.backup == "soft")

    def _propose(self, state: Tensor, generator: torch.Generator) -> tuple[Tensor, Tensor]:
        """[rows, proposals, actions], and their log densities."""
        output = self.policy.output(state)[:, None].expand(-1, self.config.proposals, -1)
        actions, log_density = self.exploration.rsample(output, generator)
        return actions, log_density.sum(2)

    def gap(self, batch: Tensors, data_values: Tensor, generator: torch.Generator) -> Tensor:
        """[critics, rows]. `data_values` is Q at the data's actions, of that shape."""
        config = self.config
        state = batch["state"]
        with torch.no_grad():
            now, log_now = self._propose(state, generator)
            later, log_later = self._propose(batch["next_state"], generator)
            uniform = 2 * torch.rand(now.shape, generator=generator, device=self.device) - 1
            actions = torch.cat([uniform, now, later], 1)
            log_density = torch.cat([torch.full_like(log_now, -now.shape[2] * math.log(2)), log_now, log_later], 1)
        is_exact = config.gradient_draws >= actions.shape[1]
        with torch.set_grad_enabled(is_exact):
            logits = (self.critic.of_many(state, actions) - log_density) / config.gap_temperature
            soft_maximum = config.gap_temperature * logits.logsumexp(2)
        if not is_exact:
            # Its gradient is the mean of Q's under softmax(logits). Evenly spaced draws estimate that without bias.
            draws = config.gradient_draws
            offset = torch.rand(*logits.shape[:2], 1, generator=generator, device=self.device)
            shares = (torch.arange(draws, device=self.device) + offset) / draws
            chosen = torch.searchsorted(logits.softmax(2).cumsum(2), shares).clamp(max=actions.shape[1] - 1)
            drawn = self.critic.of_many(state, actions[None].take_along_dim(chosen[..., None], 2)).mean(2)
            soft_maximum = soft_maximum + drawn - drawn.detach()
        return soft_maximum - data_values

    def critic_loss(self, batch: Tensors, generator: torch.Generator) -> tuple[Tensor, Tensors]:
        config = self.config
        row_losses, reported = td_losses(self.critic, batch, self.next_value(batch["next_state"], generator))
        loss = row_losses.mean()
        gap = self.gap(batch, reported["q"].T, generator)
        penalty = config.conservatism * gap.mean()
        multiplier = self.multiplier()
        if config.gap_target is not None:
            gradient = multiplier * (config.gap_target - ranks.mean(penalty.detach()))
            self.optimizers["multiplier"].apply_gradients([gradient])
            self.multiplier.log.data.clamp_(max=_LARGEST_LOG_MULTIPLIER)
        return loss + multiplier[0] * penalty, reported | {"critic/gap": gap.mean(0), "critic/multiplier": multiplier}

    def actor_loss(self, batch: Tensors, generator: torch.Generator) -> tuple[Tensor, Tensors]:
        state = batch["state"]
        output = self.policy.output(state)
        if self.updates < self.config.cloning_updates:
            log_likelihood = self.exploration.log_density(output, batch["action"])
            return self.actor.loss(state, output, lambda *_: log_likelihood, generator)
        return self.actor.loss(state, output, self.critic.minimum, generator)

    def gradient_step(self, batch: Tensors) -> Tensors:
        return minimize_both(self, self.config, batch, self.critic_loss, self.actor_loss, polyak=self.critic)

    def q_values(self, view: Tensors, generator: torch.Generator) -> QEstimate:
        action, bonus = self.actor.sample(join(view, self.state), generator)
        return q_estimate(self, self.critic, view, action, bonus * (self.config.backup == "soft"))
