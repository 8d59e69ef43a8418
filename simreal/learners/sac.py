"""Soft actor-critic (Haarnoja et al., 2018)."""

from pydantic import Field

from simreal.interface.mirror import find_reflection
from simreal.interface.observer import Observer, Tensors
from simreal.learners.base import Inputs, widths
from simreal.learners.soft import SoftActorCritic, SoftConfig
from simreal.networks.network import Architecture
from simreal.networks.policy import Policy


class SACConfig(SoftConfig):
    actor_sees: Inputs = Field(default=["observation"])
    symmetric: bool = False


class SAC(SoftActorCritic):
    Config = SACConfig

    def __init__(self, config: SACConfig, view: Tensors, observer: Observer, seed: int) -> None:
        super().__init__(config, view, observer, seed, config.actor_sees)
        policy = Policy(
            widths(view, config.actor_sees, "actor_sees"),
            Architecture(config.hidden, config.activation),
            self.exploration,
            self.generator,
            find_reflection(observer) if config.symmetric else None,
        )
        self.policy = self.keep("policy", policy)
        self.improve(policy)
