"""What the training loop asks of a learner, and how any learner is saved."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from simreal.experience.step_sequence import StepSequence
from simreal.interface.actor import Actor
from simreal.interface.observer import Tensors
from simreal.settings import Settings


class LearnerConfig(Settings):
    name: str
    horizon: PositiveInt = 32
    """Steps that each world takes between updates."""

    def check_worlds(self, worlds: int) -> None:
        """Refuse a number of worlds that this learner cannot train with."""

    @property
    def fewest_worlds(self) -> int:
        """It acts in multiples of this many worlds."""
        return 1


class Learner(ABC):
    """Built as `Learner(config, view, observer, seed)`, where `view` has the shapes of the environment's."""

    Config: ClassVar[type[LearnerConfig]]
    policy: Actor
    """Without exploration: what is evaluated and exported."""

    def __init__(self, seed: int, lr: float) -> None:
        self.generator = torch.Generator().manual_seed(seed)
        self.lr = torch.tensor(lr)
        self.modules = nn.ModuleDict()
        self.optimizers: dict[str, torch.optim.Optimizer] = {}
        self.carried: Tensors = {}
        """What passes from one rollout to the next, with one row per world."""

    @abstractmethod
    def act(self, view: Tensors) -> Tensors:
        """For each world an exploring "action", the "next_memory", and any other fields to record with the step."""

    @abstractmethod
    def observe(self, steps: StepSequence) -> None: ...

    @abstractmethod
    def update(self, progress: float) -> dict[str, Tensor]:
        """Learn from what was observed, and return scalar metrics. `progress` runs from 0 to 1 over the budget."""

    def state_dict(self) -> dict[str, Any]:
        """Under "weights", what does not depend on the worlds or on the optimizer; `init=RUN` takes only that."""
        return {
            "weights": self.modules.state_dict(),
            "optimizers": {name: optimizer.state_dict() for name, optimizer in self.optimizers.items()},
            "lr": self.lr,
            "carried": self.carried,
            "rng": self.generator.get_state(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.modules.load_state_dict(state["weights"])
        self.lr.copy_(state["lr"])
        for name, optimizer in self.optimizers.items():
            optimizer.load_state_dict(state["optimizers"][name])
        self.carried = {name: state["carried"][name] for name in self.carried}
        self.generator.set_state(state["rng"])

    def load_weights(self, weights: dict[str, Tensor]) -> None:
        """Take the networks that both learners have. So PPO can go on from a student, which has no critic."""
        owners = {key: key.partition(".")[0] for key in weights}
        shared = nn.ModuleDict({name: module for name, module in self.modules.items() if name in owners.values()})
        shared.load_state_dict({key: weights[key] for key, owner in owners.items() if owner in shared})
