"""Twin delayed deterministic policy gradient (Fujimoto et al., 2018). Without its three additions, it is DDPG.

y = r + γ min over k of Q'_k(s', clip(μ'(s') + clipped noise))
"""

from copy import deepcopy
from functools import partial

import torch
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor

from simreal.control.actor import join
from simreal.control.observer import Observer, Tensors
from simreal.learning import losses
from simreal.learning.learner import PolicyConfig, QEstimate, continuous_action_size
from simreal.learning.networks.exploration import AddedNoise, normal_like
from simreal.learning.networks.policy import Policy
from simreal.learning.networks.twin_critic import polyak_update
from simreal.learning.parts.q_critic import QCriticConfig, Value, add_critic, minimize_both, q_estimate, td_losses
from simreal.learning.parts.replay_weights import WeightsConfig, build_sampler
from simreal.learning.replaying import DataConfig, Replaying


class DeterministicActorConfig(PolicyConfig):
    actor_every: PositiveInt = 2
    twin: bool = True
    noise: NonNegativeFloat = 0.2
    """The deviation of exploration, as actions span [-1, 1]."""
    target_noise: NonNegativeFloat = 0.2
    target_noise_clip: NonNegativeFloat = 0.5
    bound_weight: NonNegativeFloat = 1e-3
    """On the square of how far the actor is into tanh's flat ends, from which no gradient would bring it back."""


class TD3Config(WeightsConfig, DataConfig, DeterministicActorConfig, QCriticConfig):
    pass


class DeterministicActor:
    """A deterministic policy with its target network and its optimizer (Lillicrap et al., 2016)."""

    def __init__(self, learner: Replaying, config: DeterministicActorConfig, view: Tensors, observer: Observer) -> None:
        self.config = config
        policy = config.build_policy(view, observer, AddedNoise(learner.action_size, config.noise), learner.generator)
        self.policy = learner.add_module("policy", policy)
        self.target = learner.add_module("target_policy", deepcopy(policy).requires_grad_(False))
        self.target.network.normalizer = policy.network.normalizer
        learner.add_optimizer("actor", {policy: 1.0})
        learner.mixed_networks += [policy, self.target]
        learner.normalizers.append(policy.network.normalizer)

    def target_action(self, state: Tensor, generator: torch.Generator) -> Tensor:
        """With target policy smoothing."""
        action = self.target.output(state).tanh()
        clip = self.config.target_noise_clip
        return (action + (self.config.target_noise * normal_like(action, generator)).clamp(-clip, clip)).clamp(-1, 1)

    def loss(self, state: Tensor, value: Value) -> tuple[Tensor, Tensors]:
        """-mean(value(s, μ(s))), plus the penalty on saturation."""
        raw = self.policy.output(state)
        loss = -value(state, raw.tanh())
        return loss.mean() + self.config.bound_weight * losses.squared_excess(raw, 2).mean(), {"loss/policy": loss}


class TD3(Replaying):
    Config = TD3Config
    config: TD3Config
    policy: Policy

    def __init__(self, config: TD3Config, view: Tensors, observer: Observer, seed: int) -> None:
        size = continuous_action_size(config, observer)
        super().__init__(config, view, seed, config.state_widths(view, config.actor_sees), size)
        self.critic = add_critic(self, config, 1 + config.twin)
        self.actor = DeterministicActor(self, config, view, observer)
        self.policy = self.actor.policy
        self.sampler = build_sampler(self, config, 1 + config.twin)

    def critic_loss(self, batch: Tensors, generator: torch.Generator) -> tuple[Tensor, Tensors]:
        next_action = partial(self.actor.target_action, batch["next_state"], generator)
        with torch.no_grad():
            next_value = self.critic.minimum(batch["next_state"], next_action(), target=True)
        row_losses, reported = td_losses(self.critic, batch, next_value)
        return self.sampler.mean(row_losses, reported["error"].T[..., None], batch, next_action), reported

    def actor_loss(self, batch: Tensors, generator: torch.Generator) -> tuple[Tensor, Tensors]:
        return self.actor.loss(batch["state"], self.critic.first)

    def gradient_step(self, batch: Tensors) -> Tensors:
        reported = minimize_both(self, self.config, batch, self.critic_loss, self.actor_loss)
        if self.config.actor_is_due(self.updates):
            polyak_update(self.critic.target, self.critic.online, self.config.tau)
            polyak_update(self.actor.target, self.policy, self.config.tau)
        return reported

    def q_values(self, view: Tensors, generator: torch.Generator) -> QEstimate:
        return q_estimate(self, self.critic, view, self.actor.target_action(join(view, self.state), generator))
