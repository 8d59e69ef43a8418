"""What the training loop asks of a learner."""

from typing import Any, Protocol

from pydantic import PositiveInt
from torch import Tensor, nn

from simreal.experience.step_sequence import StepSequence
from simreal.interface.observer import Tensors
from simreal.settings import Settings


class LearnerConfig(Settings):
    name: str
    horizon: PositiveInt = 32
    """Steps that each world takes between updates."""


class Learner(Protocol):
    """Built as `Learner(config, view, observer, seed)`, where `view` is a sample of the environment's."""

    @property
    def policy(self) -> nn.Module:
        """Observation to action, without exploration: what is evaluated and exported."""

    def act(self, view: Tensors) -> Tensors:
        """An exploring "action" for each world, and any other fields to record with the step."""

    def observe(self, steps: StepSequence) -> None: ...

    def update(self, progress: float) -> dict[str, Tensor]:
        """Learn from what was observed, and return scalar metrics. `progress` runs from 0 to 1 over the budget."""

    def state_dict(self) -> dict[str, Any]:
        """Under "weights", what does not depend on the worlds or on the optimizer; `init=RUN` takes only that."""

    def load_state_dict(self, state: dict[str, Any]) -> None: ...

    def load_weights(self, weights: dict[str, Tensor]) -> None: ...
