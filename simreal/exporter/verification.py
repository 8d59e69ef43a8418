"""Holding an exported controller against the trainer's own code."""

import numpy as np
import torch

from simreal.errors import SimrealError
from simreal.exporter.graph import ControlStep
from simreal.interface.actor import remembering, remembering_nothing
from simreal.interface.environment import Environment
from simreal.interface.observer import Tensors
from simreal.runtime.controller import Controller, state_name

TOLERANCE = 1e-4  # in units of the action, which spans -1 to 1
_STEPS, _RESET_AT, _RANDOM_PROBES = 200, 80, 20


@torch.no_grad()
def verify(controller: Controller, step: ControlStep, environment: Environment) -> float:
    """The largest difference in output or state: in the trainer's own episodes, at zeros, and at random inputs.

    Each step starts from the trainer's state. Left alone, rounding could grow through the last action, which
    here feeds back into the policy with no robot in between.
    """
    errors, observer, scale = [], environment.observer, step.observer.scale.numpy()
    fresh = {name: torch.zeros(1, size) for name, size in step.state_sizes.items()}

    def compare(readings: Tensors, state: Tensors, output: torch.Tensor, next_state: Tensors, extras: Tensors) -> None:
        controller._state = {state_name(name): rows.float().numpy() for name, rows in state.items()}
        exported = controller.step({name: rows[0].numpy() for name, rows in readings.items()})
        errors.append(np.abs((exported - output[0].numpy()) / np.where(scale, scale, 1)).max())
        errors.extend(np.abs(controller.extras[name] - rows[0].numpy()).max() for name, rows in extras.items())
        for name, rows in next_state.items():
            difference = controller._state[state_name(name)] - rows.numpy()
            errors.append(np.abs(difference / np.maximum(1, rows.abs().numpy())).max())

    done = True
    for index in range(_STEPS):
        if done or index == _RESET_AT:
            view, state = remembering_nothing(environment.reset_all(), step.policy.memory_size), fresh
        readings, (action, memory), extras = environment.readings, step.policy(view), step.policy.extras(view)
        output, of_observer = observer.command(action, environment.memory)
        outcome = environment.step(environment.interface.outputs.clip(action))
        view, done = remembering(outcome.view, memory), bool(outcome.terminated | outcome.truncated)
        next_state = step.only_state(view | of_observer)
        compare(readings, state, output, next_state, extras)
        state = next_state

    generator = torch.Generator().manual_seed(0)
    for size in (0, *[1] * _RANDOM_PROBES):
        readings = {
            name: size * torch.randn(1, len(elements), generator=generator)
            for name, elements in controller.inputs.items()
        }
        compare(readings, fresh, *step.step(readings, fresh))

    controller.reset()
    worst = float(np.max(errors))
    if not worst <= TOLERANCE:
        raise SimrealError(
            f"The exported graph differs from the trainer by {worst:.2g}, more than {TOLERANCE:g}, so no bundle "
            "was written. Use the versions in tested-versions.txt."
        )
    return worst
