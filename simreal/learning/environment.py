"""What the collector, the evaluator and the exporter need from a batch of worlds."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import torch
from torch import Tensor

from simreal.control.goals import GoalChooser, GoalReward
from simreal.control.observer import Observer, Tensors
from simreal.learning.experience.step_sequence import StepSequence


class Outcome(NamedTuple):
    """One step of every world. For a world that has just ended, `view` is its true final one."""

    view: Tensors
    reward: Tensor
    terminated: Tensor
    truncated: Tensor
    diverged: Tensor
    reward_terms: Tensors
    events: Tensors
    """Further fields to record with the step."""


class Environment(ABC):
    """Worlds that step together and never reset by themselves.

    A view holds, per world: "observation", for the actor; "privileged", what only a simulator knows; "domain",
    the drawn parameters, each scaled to [-1, 1] over its range; and "previous_action" and "previous_reward", which
    are zero when an episode starts. With a camera, it also holds an "image".
    """

    resumes_exactly = True

    def __init__(self, worlds: int, observer: Observer, episode_steps: int | None) -> None:
        self.num_worlds = worlds
        self.observer = observer
        self.interface = observer.interface
        self.episode_steps = episode_steps
        self.memory = observer.fresh_memory(worlds)
        self.readings: Tensors = {}
        """What the observer was last given: all worlds after a step, the reset ones after a reset."""

    @abstractmethod
    def reset(self, ids: Tensor) -> Tensors:
        """Start new episodes in the worlds `ids` (sorted), and return their views."""

    @abstractmethod
    def step(self, action: Tensor) -> Outcome: ...

    @abstractmethod
    def blank_view(self) -> Tensors:
        """A view of the right shapes, to size networks by. It changes nothing."""

    @abstractmethod
    def judge(self) -> Tensors:
        """Per world, as if its episode ended now: "success", where the task defines it, and the task's measures."""

    @abstractmethod
    def state_dict(self) -> dict[str, Any]: ...

    @abstractmethod
    def load_state_dict(self, state: dict[str, Any]) -> None: ...

    def close(self) -> None:  # noqa: B027
        """Release whatever the worlds hold outside this process's memory."""

    def retire(self, ids: Tensor) -> None:
        """Nobody will look at those worlds again before they are reset."""
        self.reset(ids)

    def on_episode_end(self, ids: Tensor, scores: Tensors) -> None:  # noqa: B027
        """In training, the episodes of the worlds `ids` have ended so. They are about to be reset."""

    def on_rollout_end(self, steps: StepSequence) -> dict[str, float]:
        """In training, called after each rollout. Returns metrics."""
        return {}

    def take_goals_from(self, chooser: GoalChooser) -> None:
        """Of an environment whose interface has goals: let a learner set them."""
        raise NotImplementedError

    @property
    def goal_reward(self) -> GoalReward:
        """Of the same: for a learner to relabel steps with."""
        raise NotImplementedError

    def reset_all(self) -> Tensors:
        return self.reset(torch.arange(self.num_worlds))

    def _observe(self, readings: Tensors) -> Tensor:
        self.readings = readings
        observation, self.memory = self.observer.observe(readings, self.memory)
        return observation

    def _observe_afresh(self, readings: Tensors, ids: Tensor, memory: Tensors | None = None) -> Tensor:
        """`memory` has those of its parts that do not start at zero."""
        self.readings = readings
        observation, fresh = self.observer.observe(readings, self.observer.fresh_memory(len(ids)) | (memory or {}))
        self.memory = with_rows(self.memory, ids, fresh)
        return observation

    def _feedback(self, action: Tensor, reward: Tensor) -> Tensors:
        return {"previous_action": self.observer.encode(action), "previous_reward": reward[:, None]}

    def _no_feedback(self, worlds: int) -> Tensors:
        action = torch.zeros(worlds, self.interface.outputs.encoded_size)
        return {"previous_action": action, "previous_reward": torch.zeros(worlds, 1)}


def with_rows(whole: Tensors, ids: Tensor, rows: Tensors) -> Tensors:
    """A copy in which the worlds `ids` have new rows."""
    return {name: values.index_copy(0, ids, rows[name]) for name, values in whole.items()}
