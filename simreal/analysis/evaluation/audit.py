"""Measuring what each entry of a randomization table does to a robot."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from simreal.sim.randomization.table import Entry, RandomizationTable
from simreal.tasks.environment import TaskEnvironment

WORLDS = 16
SECONDS = 1.0
SMALLEST_EFFECT = 1e-8  # below this, a difference is rounding
_SECONDS_PER_ACTION = 0.1
_GUIDED_SECONDS = 4.0


@dataclass(frozen=True)
class Effect:
    """How far apart the two ends of a range get in a typical world, with the same starts, actions and noise."""

    motion: float
    """In any joint's position: radians or metres."""
    reading: float
    """In any reading, in its own unit."""

    @property
    def is_nothing(self) -> bool:
        return max(self.motion, self.reading) < SMALLEST_EFFECT


@dataclass(frozen=True)
class Motion:
    poses: Tensor
    readings: Tensor
    diverged: int


def drive_randomly(environment: TaskEnvironment, is_guided: bool = False) -> Motion:
    """Drive every world with the same random steps, whatever the policy would do and whenever it would end.

    If guided, it follows the task's suggestions instead, and for longer.
    """
    generator = torch.Generator().manual_seed(0)
    interface = environment.interface
    hold = max(1, round(_SECONDS_PER_ACTION / interface.dt))
    environment.reset_all()
    poses = []
    readings = []
    diverged = 0
    for step in range(max(1, round((_GUIDED_SECONDS if is_guided else SECONDS) / interface.dt))):
        if step % hold == 0:
            # Gentle in most worlds, so that a legged robot stays on its feet; saturating in others.
            action = 2 * torch.rand(environment.num_worlds, interface.outputs.action_size, generator=generator) - 1
            action *= torch.logspace(-1.5, 0, environment.num_worlds)[:, None]
        if is_guided and (targets := environment.task.suggest(environment.memory)) is not None:
            action = environment.observer.actions.towards(targets, environment.memory)
        diverged += int(environment.step(action).diverged.sum())
        poses.append(environment.worlds.qpos.clone())
        readings.append(torch.cat(list(environment.readings.values()), 1))
    return Motion(torch.stack(poses), torch.stack(readings), diverged)


def measure_effect(name: str, entry: Entry, build: Callable[[RandomizationTable], TaskEnvironment]) -> Effect:
    """The entry alone, at its low end against its high end. One of no width is held against the nominal robot."""

    def pinned(value: float) -> RandomizationTable:
        fixed = {"range": (value, value), "distribution": "uniform", "mean": None, "std": None}
        return {name: entry.model_copy(update=fixed | {"every": entry.every and min(entry.every, SECONDS)})}

    low, high = entry.range
    environment = build(pinned(high))
    # Random steps seldom touch a loose object.
    is_guided = environment.interface.hand is not None and any(
        each.startswith("object") for each in entry.elements or ()
    )
    at_high = drive_randomly(environment, is_guided)
    effect = _difference(drive_randomly(build(pinned(low) if low < high else {}), is_guided), at_high)
    if effect.is_nothing and low < 0 < high:  # the ends may mirror each other
        return _difference(drive_randomly(build(pinned(0)), is_guided), at_high)
    return effect


def _difference(first: Motion, second: Motion) -> Effect:
    # The median world, because one that falls over differs by an amount that says nothing of the parameter.
    motion = (first.poses - second.poses).abs().amax((0, 2))
    reading = (first.readings - second.readings).abs().amax((0, 2))
    sizes = (each.median() if each.median() >= SMALLEST_EFFECT else each.max() for each in (motion, reading))
    return Effect(*map(float, sizes))
