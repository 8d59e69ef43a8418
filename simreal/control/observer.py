"""The observation pipeline: named readings in, the actor's input out; the actor's action in, commands out.

Environments run this module on all their worlds, and `export` traces the same module into the bundle.
"""

from collections.abc import Mapping
from functools import partial

import torch
from torch import Tensor, nn

from simreal.control.actions import ActionTerm
from simreal.control.clip_terms import ClipTerms
from simreal.control.goals import GoalTerm
from simreal.control.hand_terms import HandTerms
from simreal.control.terms import FADING_CLOCK, LAG, Tensors, Term, TermFunction, cycles_left, lag, shipped_functions
from simreal.spec.interface import IMAGE, Interface

_EXAMPLE_WORLDS = 2  # with one, broadcasting would hide a term of the wrong shape


class Observer(nn.Module):
    """Keeps no state of its own: `memory` is passed in and out, and is all zeros when an episode starts."""

    choices: Tensor

    def __init__(
        self,
        interface: Interface,
        dtype: torch.dtype = torch.float32,
        own_terms: Mapping[str, TermFunction] | None = None,
    ) -> None:
        super().__init__()
        self.interface = interface
        self.dtype = dtype
        self.own_terms = own_terms or {}
        self.actions = ActionTerm(interface.outputs, interface.dt, dtype, interface.clip)
        self.register_buffer("choices", torch.arange(float(interface.outputs.choices)))
        self.memory_sizes = self.actions.memory_sizes | ({"phase": 1} if interface.clock_hz else {})
        if any(spec.term == FADING_CLOCK for spec in interface.terms):
            self.memory_sizes["cycles_left"] = 1
        if interface.odometry is not None:
            self.memory_sizes[LAG] = 2
        self.clip_terms = ClipTerms(interface, dtype) if interface.clip else None
        self.memory_sizes |= self.clip_terms.memory_sizes if self.clip_terms else {}

        elements = interface.elements
        readings = {name: torch.zeros(_EXAMPLE_WORLDS, len(each), dtype=dtype) for name, each in elements.items()}
        memory = self.fresh_memory(_EXAMPLE_WORLDS)
        functions = shipped_functions(interface)
        named = dict(elements)
        if self.clip_terms:
            functions |= self.clip_terms.functions
            named |= self.clip_terms.elements
        self.hand_terms = HandTerms(interface.hand, elements["joint_pos"], dtype) if interface.hand else None
        if self.hand_terms:
            measured = self.hand_terms.measure(readings)
            functions |= {name: partial(_reading, name) for name in measured}
            readings |= measured
        if interface.outputs.max_lead:
            self.encoders = torch.tensor([elements["joint_pos"].index(name) for name in interface.outputs.names])
        functions |= self.own_terms
        self.terms = [
            Term(spec, functions, named.get(spec.term, []), interface, readings, memory) for spec in interface.terms
        ]
        self.goal_term = GoalTerm(interface.goals, elements) if interface.goals else None
        self.labels = [label for term in self.terms for label in term.labels]
        """A name for each number of a frame, but for its goal."""
        self.raw_labels = [label for term in self.terms for label in term.raw_labels]
        self.frame_size = len(self.labels) + (self.goal_term(readings, memory).shape[1] if self.goal_term else 0)
        self.size = self.frame_size * interface.history

        pasts = {f"past_term_{index}": term.width * (term.spec.history - 1) for index, term in enumerate(self.terms)}
        pasts["past_frames"] = self.size - self.frame_size
        if any(pasts.values()):
            self.memory_sizes |= {name: size for name, size in pasts.items() if size} | {"started": 1}

    def fresh_memory(self, worlds: int) -> Tensors:
        return {name: torch.zeros(worlds, size, dtype=self.dtype) for name, size in self.memory_sizes.items()}

    def observe(self, readings: Tensors, memory: Tensors) -> tuple[Tensor, Tensors]:
        """A history is laid out oldest first. An episode's first values stand in for its past."""
        memory = dict(memory)
        if "cycles_left" in memory:
            memory["cycles_left"] = cycles_left(memory["cycles_left"], readings, self.interface)
        if LAG in memory:
            memory[LAG] = lag(memory[LAG], readings, self.interface)
        if self.clip_terms:
            memory = self.clip_terms.update(readings, memory)
        if self.hand_terms:
            readings = readings | self.hand_terms.measure(readings)
        if self.interface.outputs.max_lead:
            memory = self.actions.measure(readings["joint_pos"].index_select(1, self.encoders), memory)
        parts = [
            _with_past(term(readings, memory), term.spec.history, memory, f"past_term_{index}")
            for index, term in enumerate(self.terms)
        ]
        if self.goal_term:
            parts.append(self.goal_term(readings, memory))
        observation = _with_past(torch.cat(parts, 1), self.interface.history, memory, "past_frames")
        if "started" in memory:
            memory["started"] = torch.ones_like(memory["started"])
        return observation, memory

    def unscaled(self, observation: Tensor) -> Tensor:
        """The numbers of the newest frame that `raw_labels` names, before their offsets and scales."""
        values = observation[..., self.size - self.frame_size :][..., : len(self.labels)]
        if not any(term.is_scaled for term in self.terms):
            return values
        scale = torch.cat([term.scale.repeat(term.spec.history) for term in self.terms])
        offset = torch.cat([term.offset.repeat(term.spec.history) for term in self.terms])
        return values / scale.to(values) + offset.to(values)

    def picture(self, readings: Tensors) -> Tensors:
        """The part of a view that a camera gives, if there is one."""
        return {IMAGE: readings[IMAGE] * (1 / 255) - 0.5} if self.interface.camera else {}

    def act(self, action: Tensor, memory: Tensors) -> tuple[Tensor, Tensors]:
        """What to send to the actuators, and the memory for the next step."""
        output, memory = self.actions.forward(action.to(self.dtype), memory)
        if self.interface.clock_hz:
            phase = memory["phase"] + self.interface.clock_hz * self.interface.dt
            memory["phase"] = phase - phase.floor()
        if self.clip_terms:
            memory["frame"] = (memory["frame"] + 1).clamp(max=self.clip_terms.last_frame)
        return output, memory

    def encode(self, action: Tensor) -> Tensor:
        """An action as a network's input: clipped, or one-hot if it is a choice."""
        outputs = self.interface.outputs
        return (action.float() == self.choices).float() if outputs.choices else outputs.clip(action)


def _reading(name: str, readings: Tensors, _: Tensors) -> Tensor:
    return readings[name]


def _with_past(values: Tensor, steps: int, memory: Tensors, name: str) -> Tensor:
    """The last `steps` values side by side. Moves `memory[name]` on."""
    if steps == 1:
        return values
    past = memory[name] + (1 - memory["started"]) * torch.cat([values] * (steps - 1), 1)
    stacked = torch.cat([past, values], 1)
    memory[name] = stacked[:, values.shape[1] :]
    return stacked
