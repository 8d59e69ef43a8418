"""Advantage actor-critic (Mnih et al., 2016), synchronous: one pass over each rollout."""

from functools import partial
from typing import Literal

from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor

from simreal.experience.step_sequence import StepSequence
from simreal.interface.observer import Observer, Tensors
from simreal.learners.actor_critic import ActorCritic, ActorCriticConfig
from simreal.learners.descent import descend
from simreal.networks.action_statistics import ActionStatistics


class A2CConfig(ActorCriticConfig):
    horizon: PositiveInt = 8
    minibatches: PositiveInt = 1
    optimizer: Literal["adam", "rmsprop"] = "rmsprop"
    lr: PositiveFloat = 2e-3
    value_target: Literal["gae", "return"] = "return"
    entropy_weight: NonNegativeFloat = 1e-3
    bound_weight: NonNegativeFloat = 0.1
    value_weight: PositiveFloat = 0.5


class A2C(ActorCritic):
    Config = A2CConfig
    config: A2CConfig

    def __init__(self, config: A2CConfig, view: Tensors, observer: Observer, seed: int) -> None:
        super().__init__(config, view, observer, seed)
        self.optimize("joint", self.policy, self.critic)

    def policy_loss(self, steps: StepSequence, statistics: ActionStatistics) -> Tensor:
        return -(steps.advantage * statistics.log_prob).mean()

    def update(self, progress: float) -> dict[str, Tensor]:
        self.begin_update(progress)
        loss = partial(self.joint_loss, self.config.value_weight)
        norm = descend(loss, self.batches(), self.optimizers["joint"], self.config.max_grad_norm)
        return self.end_update() | {"grad_norm/joint": norm}
