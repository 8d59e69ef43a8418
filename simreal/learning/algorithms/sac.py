"""Soft actor-critic (Haarnoja et al., 2018).

V(s) = min over k of Q_k(s, a) - α log π(a | s),  a ~ π
The critics are fitted to y = r + γ V'(s'), the actor maximizes V, and α steers the entropy to its target.
"""

from collections.abc import Callable
from typing import Literal, cast

import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor

from simreal._util.errors import SimrealError
from simreal._util.settings import Settings
from simreal.control.actor import join
from simreal.control.observer import Observer, Tensors
from simreal.learning.learner import PolicyConfig, QEstimate, continuous_action_size
from simreal.learning.networks.exploration import AutoregressiveExploration, SquashedExploration
from simreal.learning.networks.policy import Policy
from simreal.learning.networks.temperature import Temperature
from simreal.learning.parts.q_critic import QCriticConfig, Value, add_critic, minimize_both, q_estimate, td_losses
from simreal.learning.parts.replay_weights import WeightsConfig, build_sampler
from simreal.learning.replaying import DataConfig, Replaying


class SoftActorConfig(Settings):
    temperature: PositiveFloat = 0.1
    temperature_lr: float = Field(default=3e-3, ge=0)
    """0 keeps the temperature fixed."""
    target_entropy: float = -1.0
    """Per dimension of the action, as it spans [-1, 1]."""
    action_prior: Literal["uniform", "gaussian"] = "uniform"
    """With "gaussian", the actor's entropy is relative to N(0, 1), which draws actions toward zero."""


class SACConfig(WeightsConfig, DataConfig, SoftActorConfig, PolicyConfig, QCriticConfig):
    action_blocks: PositiveInt = 1
    """The outputs fall, in order, into so many blocks. Each is sampled given the earlier ones."""

    def build_exploration(self, size: int, generator: torch.Generator) -> SquashedExploration:
        blocks = self.action_blocks
        if blocks == 1:
            return SquashedExploration(size)
        if blocks > size:
            raise SimrealError(f"algo.action_blocks={blocks} is more than this task's {size} outputs. Lower it.")
        if self.symmetric:
            raise SimrealError("A mirror would change the order of algo.action_blocks. Add algo.symmetric=false.")
        return AutoregressiveExploration(size, blocks, generator)


class SoftActor:
    """A squashed Gaussian policy with its temperature and their optimizer. CQL and the skills have one too."""

    def __init__(self, learner: Replaying, config: SoftActorConfig, policy: Policy, temperatures: int = 1) -> None:
        self.config = config
        self.policy = policy
        self.exploration = cast(SquashedExploration, policy.exploration)
        self.temperature = learner.add_module("temperature", Temperature(config.temperature, temperatures))
        self.temperature_index: Callable[[Tensor], Tensor | None] = lambda state: None
        """Which temperature applies in each state, if there are several."""
        learner.add_optimizer("actor", {policy: 1.0, self.temperature: config.temperature_lr / learner.config.lr})
        learner.mixed_networks.append(policy)
        learner.normalizers.append(policy.network.normalizer)

    def sample(self, state: Tensor, generator: torch.Generator) -> tuple[Tensor, Tensor]:
        """An action, and its entropy bonus, -α log π(a | s)."""
        action, log_prob = self.exploration.rsample(self.policy.output(state), generator)
        return action, -self.temperature(self.temperature_index(state)) * log_prob.sum(1, keepdim=True)

    def loss(self, state: Tensor, output: Tensor, value: Value, generator: torch.Generator) -> tuple[Tensor, Tensors]:
        """-mean(value(s, a) - α log π(a | s)), plus the temperature's loss. `output` is the policy's, in `state`."""
        action, log_prob = self.exploration.rsample(output, generator)
        bonus = entropy = -log_prob.sum(1, keepdim=True)
        if self.config.action_prior == "gaussian":
            bonus = entropy - 0.5 * action.square().sum(1, keepdim=True)
        index = self.temperature_index(state)
        temperature = self.temperature(index)
        loss = -(value(state, action) + temperature * bonus)
        surplus = entropy - self.config.target_entropy * self.exploration.size
        reported = {"loss/policy": loss, "policy/entropy": entropy, "temperature/action": temperature}
        return loss.mean() + self.temperature.loss(surplus, index), reported


class SAC(Replaying):
    Config = SACConfig
    config: SACConfig
    policy: Policy

    def __init__(self, config: SACConfig, view: Tensors, observer: Observer, seed: int) -> None:
        size = continuous_action_size(config, observer)
        super().__init__(config, view, seed, config.state_widths(view, config.actor_sees), size)
        self.critic = add_critic(self, config)
        exploration = config.build_exploration(size, self.generator)
        self.policy = self.add_module("policy", config.build_policy(view, observer, exploration, self.generator))
        self.actor = SoftActor(self, config, self.policy)
        self.sampler = build_sampler(self, config, critics=2)

    def critic_loss(self, batch: Tensors, generator: torch.Generator) -> tuple[Tensor, Tensors]:
        next_state = batch["next_state"]
        with torch.no_grad():
            action, bonus = self.actor.sample(next_state, generator)
            next_value = self.critic.minimum(next_state, action, target=True) + bonus
        row_losses, reported = td_losses(self.critic, batch, next_value)
        loss = self.sampler.mean(
            row_losses, reported["error"].T[..., None], batch, lambda: self.actor.sample(next_state, generator)[0]
        )
        return loss, reported

    def actor_loss(self, batch: Tensors, generator: torch.Generator) -> tuple[Tensor, Tensors]:
        return self.actor.loss(batch["state"], self.policy.output(batch["state"]), self.critic.minimum, generator)

    def gradient_step(self, batch: Tensors) -> Tensors:
        return minimize_both(self, self.config, batch, self.critic_loss, self.actor_loss, polyak=self.critic)

    def q_values(self, view: Tensors, generator: torch.Generator) -> QEstimate:
        return q_estimate(self, self.critic, view, *self.actor.sample(join(view, self.state), generator))
