"""Holding an exported controller against the trainer's own code."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch

from simreal._util.errors import SimrealError
from simreal.bundle.graph import ControlStep
from simreal.control.actor import Actor, remembering, remembering_nothing
from simreal.control.observer import Tensors
from simreal.learning.environment import Environment
from simreal.runtime.controller import Controller

TOLERANCE = 1e-4  # in units of the action, which spans -1 to 1
_LARGE_ACTION = 10
_STEPS, _RESET_AT, _RANDOM_PROBES = 200, 80, 20


class Recording(NamedTuple):
    """Steps that the trainer took, a row for each."""

    readings: np.ndarray
    outputs: np.ndarray
    starts: np.ndarray
    """Whether the controller was reset just before."""

    def difference(self, reset: Callable[[], Any], step: Callable[[np.ndarray], Any], scale: list[float]) -> float:
        """How far a controller that keeps its own state strays, in units of the action."""
        outputs = []
        for readings, starts in zip(self.readings, self.starts, strict=True):
            if starts:
                reset()
            outputs.append(np.asarray(step(readings)).copy())
        return float(np.max(np.abs(outputs - self.outputs) / scale))


@torch.no_grad()
def record(environment: Environment, policy: Actor, steps: int, episode_steps: int) -> Recording:
    rows, done = [], True
    for index in range(steps):
        if starts := done or index % episode_steps == 0:
            view = remembering_nothing(environment.reset_all(), policy.memory_size)
        readings, (action, memory) = torch.cat(list(environment.readings.values()), 1), policy(view)
        rows.append((readings[0].float(), environment.observer.act(action, environment.memory)[0][0], starts))
        outcome = environment.step(environment.interface.outputs.clip(action))
        view, done = remembering(outcome.view, memory), bool(outcome.terminated | outcome.truncated)
    return Recording(*(np.array([np.asarray(each) for each in column]) for column in zip(*rows, strict=True)))


def rounding_unit(action: np.ndarray) -> float:
    """1 for any usable action. An unbounded network may give hundreds, of which a float keeps few decimals."""
    return max(1.0, float(np.abs(action).max()) / _LARGE_ACTION)


def require_agreement(what: str, difference: float) -> float:
    if not difference <= TOLERANCE:
        raise SimrealError(
            f"The exported {what} differs from the trainer by {difference:.2g}, more than {TOLERANCE:g}, so no bundle "
            "was written. Use the versions in tested-versions.txt."
        )
    return difference


@torch.no_grad()
def verify(controller: Controller, step: ControlStep, environment: Environment) -> float:
    """The largest difference in output or state: in the trainer's own episodes, at zeros, and at random inputs.

    Each step starts from the trainer's state. Left alone, rounding could grow through the last action, which
    here feeds back into the policy with no robot in between.
    """
    errors, observer, outputs = [], environment.observer, environment.interface.outputs
    weights = (
        {"last_action": np.divide(outputs.scale, outputs.span)[observer.actions.places]}
        if observer.actions.is_delta
        else {}
    )
    fresh = {name: torch.zeros(1, size) for name, size in step.state_sizes.items()}

    def compare(readings: Tensors, state: Tensors, output: torch.Tensor, next_state: Tensors, extras: Tensors) -> None:
        for name, rows in state.items():
            controller._state[name][:] = rows[0].numpy()
        exported = controller.step({name: rows[0].numpy() for name, rows in readings.items()})
        unit = rounding_unit(next_state["last_action"].numpy())
        errors.append(np.abs((exported - output[0].numpy()) / outputs.span).max() / unit)
        errors.extend(np.abs(controller.extras[name] - rows[0].numpy()).max() for name, rows in extras.items())
        for name, rows in next_state.items():
            difference = (controller._state[name] - rows.numpy()) * weights.get(name, 1)
            errors.append(np.abs(difference / np.maximum(unit, rows.abs().numpy())).max())

    done = True
    for index in range(_STEPS):
        if done or index == _RESET_AT:
            view, state = remembering_nothing(environment.reset_all(), step.policy.memory_size), fresh
        readings, (action, memory), extras = environment.readings, step.policy(view), step.policy.extras(view)
        output, of_observer = observer.act(action, environment.memory)
        outcome = environment.step(environment.interface.outputs.clip(action))
        view, done = remembering(outcome.view, memory), bool(outcome.terminated | outcome.truncated)
        next_state = step.only_state(view | of_observer)
        compare(readings, state, output, next_state, extras)
        state = next_state

    generator = torch.Generator().manual_seed(0)
    widths = {name: len(elements) for name, elements in controller.inputs.items()}
    for size in (0, *[1] * _RANDOM_PROBES):
        readings = {name: size * torch.randn(1, width, generator=generator) for name, width in widths.items()}
        if environment.interface.quaternion_at is not None:
            quaternion = readings["orientation"] if size else torch.eye(1, 4)
            readings["orientation"] = quaternion / quaternion.norm()
        output, state, extras = step.step(readings, fresh)
        if output.isfinite().all():  # a user's term may divide by a reading. The controller then refuses the step
            compare(readings, fresh, output, state, extras)

    controller.reset()
    return require_agreement("graph", float(np.max(errors)))
