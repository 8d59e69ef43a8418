"""The soft value of a squashed Gaussian policy, which SAC and the skills both maximize.

V(s) = min over k of Q_k(s, a) - temperature * log π(a | s),  a ~ π
"""

from typing import Literal

import torch
from torch import Tensor

from simreal.interface.actor import Input, join
from simreal.interface.observer import Observer, Tensors
from simreal.learners.off_policy import OffPolicy, OffPolicyConfig
from simreal.networks.exploration import SquashedExploration
from simreal.networks.policy import Policy
from simreal.networks.temperature import Temperature


class SoftConfig(OffPolicyConfig):
    target_entropy: float = -1.0
    """Per dimension of the action, as it spans [-1, 1]."""
    action_prior: Literal["uniform", "gaussian"] = "uniform"
    """With "gaussian", the actor's entropy is relative to N(0, 1), which draws actions toward zero."""


class SoftActorCritic(OffPolicy):
    config: SoftConfig

    def __init__(self, config: SoftConfig, view: Tensors, observer: Observer, seed: int, sees: list[Input]) -> None:
        self.exploration = SquashedExploration(len(observer.interface.outputs.names))
        super().__init__(config, view, observer, seed, sees, self.exploration.size)

    def improve(self, actor: Policy, temperatures: int = 1) -> None:
        """`actor` reads the start of a state."""
        self.actor, self.actor_normalizer = actor, actor.network.normalizer
        self.temperature = self.keep("temperature", Temperature(self.config.temperature, temperatures))
        self.optimize(actor, self.temperature)

    def temperature_index(self, state: Tensor) -> Tensor | None:
        """Which temperature applies in each state, if there are several."""
        return None

    def output(self, state: Tensor) -> Tensor:
        return self.actor.output(state[:, : len(self.actor_normalizer.shift)])

    def act(self, view: Tensors) -> Tensors:
        if self.warming_up:
            return {"action": self.at_random(len(view["observation"]), self.exploration.size)}
        return {"action": self.exploration.sample(self.output(join(view, self.actor.sees)), self.generator)}

    def next_value(self, state: Tensor, generator: torch.Generator) -> Tensor:
        action, log_density = self.exploration.draw(self.output(state), generator)
        temperature = self.temperature(self.temperature_index(state))
        return self.critic.least(state, action, target=True) - temperature * log_density.sum(1, keepdim=True)

    def actor_loss(self, state: Tensor, generator: torch.Generator) -> tuple[Tensor, Tensors]:
        action, log_density = self.exploration.draw(self.output(state), generator)
        entropy, index = -log_density.sum(1, keepdim=True), self.temperature_index(state)
        bonus, temperature = entropy, self.temperature(index)
        if self.config.action_prior == "gaussian":
            bonus = entropy - 0.5 * action.square().sum(1, keepdim=True)
        loss = -(self.critic.least(state, action) + temperature * bonus)
        surplus = entropy - self.config.target_entropy * self.exploration.size
        metrics = {"loss/policy": loss, "policy/entropy": entropy, "temperature/action": temperature}
        return loss.mean() + self.temperature.loss(surplus, index), metrics
