"""Recording a policy's episodes, with exploration noise."""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from simreal.control.actor import Actor
from simreal.control.observer import Tensors
from simreal.datasets.episodes import episode_of
from simreal.learning.environment import Environment, Outcome
from simreal.learning.experience.step_sequence import StepSequence


class Recorder(Actor):
    """The policy with noise, and a record of what it saw and did."""

    def __init__(self, environment: Environment, policy: Actor, noise: Tensor, generator: torch.Generator) -> None:
        super().__init__()
        self.environment = environment
        self.policy = policy
        self.noise = noise
        self.generator = generator
        self.memory_size = policy.memory_size
        self.states: list[Tensors] = []
        self.steps: list[Tensors] = []
        self.before_step: Callable[[Tensor], None] = lambda _: None

    def forward(self, view: Tensors) -> tuple[Tensor, Tensor]:
        if not self.states:
            self._record_state(view)
        action, memory = self.policy(view)
        outputs = self.environment.interface.outputs
        if outputs.choices:
            is_random = torch.rand(action.shape, generator=self.generator) < self.noise
            action = torch.randint(outputs.choices, action.shape, generator=self.generator).where(is_random, action)
        else:
            action = outputs.clip(action + self.noise * torch.randn(action.shape, generator=self.generator))
        self.steps.append({"action": action})
        self.before_step(action)
        return action, memory

    def on_step(self, outcome: Outcome) -> None:
        self._record_state(outcome.view)
        self.steps[-1] |= {"reward": outcome.reward, "terminated": outcome.terminated}

    def _record_state(self, view: Tensors) -> None:
        readings = torch.cat(list(self.environment.readings.values()), 1)
        self.states.append({"observation": view["observation"], "privileged": view["privileged"], "readings": readings})

    def episodes(self, lengths: list[int]) -> Iterator[tuple[StepSequence, Tensor]]:
        """Each world's episode, and its raw readings."""
        states = {name: torch.stack([row[name] for row in self.states], 1) for name in self.states[0]}
        steps = [torch.stack([row[name] for row in self.steps], 1) for name in ("action", "reward", "terminated")]
        for world, length in enumerate(lengths):
            views = {name: rows[world, : length + 1] for name, rows in states.items()}
            readings = views.pop("readings")
            action, reward, terminated = (rows[world, :length] for rows in steps)
            yield episode_of(views, action, reward, bool(terminated[-1])), readings
