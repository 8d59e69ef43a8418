"""Soft actor-critic (Haarnoja et al., 2018)."""

from simreal.interface.observer import Observer, Tensors
from simreal.learners.replay_weights import WeightsConfig
from simreal.learners.soft import FlatSoftActorCritic, FlatSoftConfig


class SACConfig(WeightsConfig, FlatSoftConfig):
    pass


class SAC(FlatSoftActorCritic):
    Config = SACConfig

    def __init__(self, config: SACConfig, view: Tensors, observer: Observer, seed: int) -> None:
        super().__init__(config, view, observer, seed)
        self.weigh_by(config, config.critics, self.exploration.size)
