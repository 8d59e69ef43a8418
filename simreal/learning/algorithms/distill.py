"""A student learns, on its own rollouts, what a privileged teacher would do (Ross et al., 2011; Lee et al., 2020)."""

from pathlib import Path
from typing import Annotated, Self

import torch
from pydantic import PositiveFloat, PositiveInt, model_validator
from torch import Tensor

from simreal._util.errors import SimrealError
from simreal._util.settings import KeptAs
from simreal.control.actor import simulation_only
from simreal.control.observer import Observer, Tensors
from simreal.learning.experience.step_sequence import StepSequence
from simreal.learning.networks.policy import ActionStatistics, Policy, compute_action_statistics
from simreal.learning.networks.recurrent import Recurrence, carry_over
from simreal.learning.on_policy import OnPolicy, OnPolicyConfig


class DistillConfig(OnPolicyConfig):
    teacher: Annotated[Path | None, KeptAs("teacher")] = None
    """A run, most often one of `algo=teacher`."""
    horizon: PositiveInt = 16
    minibatches: PositiveInt = 4
    epochs: PositiveInt = 2
    lr: PositiveFloat = 3e-3
    recurrent: Recurrence = "gru"
    initial_std: PositiveFloat = 0.2

    @model_validator(mode="after")
    def _check(self) -> Self:
        if hidden := simulation_only(self.actor_sees):
            raise SimrealError(
                f"a student sees only what the robot has. "
                f"Take {hidden[0]} out of actor_sees, and do not give a teacher as init."
            )
        return self


class Distill(OnPolicy):
    """The student makes the teacher's best action likely. So its exploration shrinks to the size of its error."""

    Config = DistillConfig
    config: DistillConfig
    sees_images = True

    def __init__(self, config: DistillConfig, view: Tensors, observer: Observer, seed: int) -> None:
        super().__init__(config, view, observer, seed)
        self.optimize("policy", {self.policy: 1.0, **self.auxiliary_losses.lr_multipliers})

    def learn_from(self, teacher: Policy) -> None:
        self.teacher = teacher.to(self.device)
        self.carry("teacher", teacher.memory_size)

    @torch.no_grad()
    def observe(self, steps: StepSequence) -> None:
        seen = steps.fields.get("teacher_observation", steps.observation)
        taught, memories = self.teacher.unroll(
            StepSequence.unchecked(steps.fields | {"observation": seen}), self.carried["teacher"]
        )
        self.carried["teacher"] = carry_over(memories, steps.done)
        self.store(StepSequence.unchecked(steps.fields | {"action": self.outputs.clip(taught.mode)}))

    def loss(self, steps: StepSequence) -> Tensor:
        return -compute_action_statistics(steps, self.policy).log_prob.mean()

    def update(self, progress: float) -> Tensors:
        self.begin_update(progress)
        norm = self.minimize("policy", self.auxiliary_losses.added_to(self.loss), self.batches(self.config.epochs))
        return self.end_update(self.report) | {"grad_norm/policy": norm}

    def report(self, after: ActionStatistics) -> Tensors:
        difference = self.outputs.clip(self.behaviour.distribution.mode) - self.steps.action
        return {
            "loss/before": -self.behaviour.log_prob.mean(),
            "loss/after": -after.log_prob.mean(),
            "student/action_error": (difference != 0 if self.outputs.choices else difference.abs()).float().mean(),
        }
