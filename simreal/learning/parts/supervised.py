"""Supervised losses beside the policy gradient. A label teaches in one step what a reward teaches in hundreds."""

from torch import Tensor, nn

from simreal._util.errors import SimrealError
from simreal.control.actor import join
from simreal.control.observer import Tensors
from simreal.learning.experience.step_sequence import StepSequence
from simreal.learning.networks.normalizer import Normalizer
from simreal.learning.on_policy import OnPolicy


class StateEstimation:
    """Teaches the actor's estimator the first numbers of the privileged state, standardized (Ji et al., 2022)."""

    def __init__(self, learner: OnPolicy, count: int, view: Tensors) -> None:
        if count > (available := view["privileged"].shape[1]):
            raise SimrealError(f"algo.estimates={count}, and this task's privileged state has {available} numbers.")
        if "image" in learner.policy.sees:
            raise SimrealError("The state estimator cannot read a camera. Set algo.estimates=0.")
        self.policy = learner.policy
        self.normalizer = learner.add_module("true_state", Normalizer(count))

    def labels(self, steps: StepSequence) -> Tensors:
        truth = steps.privileged[..., : self.normalizer.size]
        self.normalizer.update(truth)
        return {"true_state": self.normalizer(truth)}

    def loss(self, steps: StepSequence) -> Tensor:
        estimate = self.policy.network.estimate(join(steps.fields, self.policy.sees))
        return nn.functional.mse_loss(estimate, steps.true_state)


def suggestions(steps: StepSequence) -> Tensors:
    """A task makes them only at the start of training."""
    return {name: steps[name] for name in ("suggested_action", "suggestion_weight") if name in steps.fields}


def imitation_loss(mean_action: Tensor, steps: StepSequence) -> Tensor:
    return (steps.suggestion_weight * (mean_action - steps.suggested_action).square().sum(-1)).mean()
