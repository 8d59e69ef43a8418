"""A collector that replays a task's recorded step on Warp's device."""

import copy
import logging
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from simreal._util.tape import DeviceMemory, are_equal
from simreal.control.actor import remembering
from simreal.control.observer import Tensors
from simreal.learning.environment import Outcome
from simreal.learning.experience.collector import NEVER, Collector, step_row
from simreal.learning.experience.step_sequence import StepSequence
from simreal.learning.optimization.graphs import CudaRecorder, capture_in_turn
from simreal.tasks.environment import TaskEnvironment
from simreal.tasks.on_device.recording import record_step, rows_on_host
from simreal.tasks.on_device.starts import Starts

if TYPE_CHECKING:
    from simreal.sim.warp_worlds import WarpWorlds

_PROGRESS = ("episode_return", "episode_length", "cut_at")
_SUGGESTED = ("suggested_action", "suggestion_weight")

log = logging.getLogger(__name__)


class DeviceCollector(Collector):
    """The environment itself only holds what a checkpoint saves. Raises `NeedsHost` if its step cannot be replayed."""

    environment: TaskEnvironment

    def __init__(
        self,
        environment: TaskEnvironment,
        makers: TaskEnvironment,
        seed: int,
        memory_size: int,
        device: torch.device,
        cuda_graphs: bool = False,
    ) -> None:
        """`makers` is the same task in a few native worlds."""
        super().__init__(environment, seed, memory_size)
        self.engine = cast("WarpWorlds", environment.worlds)
        self.makers = makers
        self.device = device
        self.cuda_graphs = cuda_graphs
        self.is_on_host = False
        if environment.goal_task and environment.goal_task.chooser:
            makers.take_goals_from(environment.goal_task.chooser)
        if environment.teacher_view:
            makers.teacher_view = environment.teacher_view.of(makers.task)
        self._move_to_device()

    def _move_to_device(self) -> None:
        environment, engine = self.environment, self.engine
        saved = copy.deepcopy(environment.state_dict())
        try:
            recording = record_step(environment)
            self.always_suggests = environment.task.trust_in_suggestion(environment.memory) is not None
        finally:
            environment.load_state_dict(saved)
        rows = rows_on_host(environment, list(engine.views))
        move = DeviceMemory(self.device, rows.values(), engine.resident())
        live = {name: move(recording.before.get(name, each)).copy_(each) for name, each in rows.items()}
        live |= {f"warp.{name}": move(each) for name, each in engine.varied().items()}

        self.action = move(recording.action)
        self.schedule = move(recording.schedule)
        self.seen_inputs = {name: move(ends) for name, ends in environment.seen_inputs.items()}
        self.overflows = move(engine.overflows)
        self.view = {name: each.to(self.device, copy=True) for name, each in self.view.items()}
        self.next_memory = self.view["memory"].clone()
        for name in _PROGRESS:
            setattr(self, name, getattr(self, name).to(self.device, copy=True))
        self.sums: Tensors = {}
        self.row: Tensors = {}

        first = slice(self.makers.num_worlds)
        for name in (name for name, lasts in environment.remembered.items() if lasts):
            setattr(self.makers.task, name, getattr(environment.task, name)[first].clone())
        self.makers.task.steps = torch.zeros_like(self.makers.task.steps)  # they have no episode to adapt to
        self.makers.seed(np.random.default_rng(environment.task.rng.integers(2**62)))
        self.starts = Starts(self.makers, engine, live, self.view)
        self.fixed = {name: torch.as_tensor(getattr(self.makers.task, name)).clone() for name in recording.fixed}
        self.generator = torch.Generator("cpu" if self.device.type == "meta" else self.device)
        self.generator.manual_seed(int(environment.task.rng.integers(2**62)))

        recording.tape.then(self._finish_step, recording.outcome, recording.scores, recording.after)
        pieces = recording.tape.pieces(move, self.generator, self.device)
        self.step = capture_in_turn(pieces, CudaRecorder([self.generator]) if self.cuda_graphs else None)

    def _finish_step(self, outcome: Outcome, scores: Tensors, after: Tensors) -> None:
        reward = outcome.reward.float()
        following = remembering(outcome.view, self.next_memory)
        self.episode_return += reward
        self.episode_length += 1
        ended = outcome.terminated | outcome.truncated
        is_cut = self.episode_length >= self.cut_at
        done = ended | is_cut
        self.row = {name: rows.clone() for name, rows in step_row(outcome, following, done).items()}

        self._add("episode/count", ended)
        self._add("sim/diverged", outcome.diverged)
        for name, values in ({"total": reward} | outcome.reward_terms).items():
            self._add(f"reward/{name}", values)
        for name, values in ({"return": self.episode_return, "length": self.episode_length} | scores).items():
            self._add(f"episode/{name}", values, ended & values.isfinite())  # NaN: does not apply

        rows = self.starts.live | after | {f"view.{name}": values for name, values in following.items()}
        self.starts.reset(done, rows, self.generator)
        self.view["memory"].copy_(self.next_memory.masked_fill(done[:, None], 0))
        self.cut_at.masked_fill_(is_cut, NEVER)
        self.episode_return.masked_fill_(done, 0)
        self.episode_length.masked_fill_(done, 0)

    def _add(self, name: str, values: Tensor, counts: Tensor | None = None) -> None:
        """To a sum and a count for each world."""
        if name not in self.sums:
            self.sums[name] = torch.zeros(2, len(values), device=self.device)
        total, count = self.sums[name]
        total += values if counts is None else values.float().where(counts, 0)
        count += 1 if counts is None else counts

    def collect(self, act: Callable[[Tensors], Tensors], steps: int) -> tuple[StepSequence, dict[str, float]]:
        if self.is_on_host or self._has_gone_stale():
            return super().collect(act, steps)
        environment = self.environment
        rows = [self.take_step(act) for _ in range(steps)]
        dropped = () if environment.suggestion_weight or self.always_suggests else _SUGGESTED
        sequence = StepSequence(
            **{name: torch.stack([row[name] for row in rows]) for name in rows[0] if name not in dropped}
        )
        with torch.no_grad():
            self.starts.renew()
        self.engine.warn_of_overflows(self.overflows)
        return sequence, self._summarize() | environment.on_rollout_end(sequence)

    def _has_gone_stale(self) -> bool:
        """A curriculum may come to change what the recording has frozen. The host then takes over."""
        for name, value in self.fixed.items():
            if not are_equal(value, torch.as_tensor(getattr(self.makers.task, name))):
                log.warning(
                    "The task changed self.%s, which is not from per_world(), so only the physics stays on the device.",
                    name,
                )
                super().load_state_dict(copy.deepcopy(self.state_dict()))
                self.is_on_host = True
                break
        return self.is_on_host

    @torch.no_grad()
    def take_step(self, act: Callable[[Tensors], Tensors]) -> Tensors:
        """Returns its row of a step sequence."""
        environment = self.environment
        environment.steps_taken += 1
        for cell, value in zip(self.schedule, (environment.ramp, environment.suggestion_weight), strict=True):
            cell.fill_(value)
        view = {name: rows.clone() for name, rows in self.view.items()}
        decision = act(view)
        self.action.copy_(environment.interface.outputs.clip(decision["action"]))
        self.next_memory.copy_(decision.pop("next_memory", view["memory"]))
        self.step()
        return view | decision | {name: rows.clone() for name, rows in self.row.items()}

    def _summarize(self) -> dict[str, float]:
        sums = dict(zip(self.sums, torch.stack(list(self.sums.values())).sum(2).tolist(), strict=True))
        torch._foreach_zero_(list(self.sums.values()))
        counts = {name: sums.pop(name)[0] for name in ("episode/count", "sim/diverged")}
        return counts | {name: total / count for name, (total, count) in sums.items() if count}

    def close(self) -> None:
        super().close()
        self.makers.close()

    def state_dict(self) -> dict[str, Any]:
        """As the host's collector saves it, so that a run can go on in either."""
        if self.is_on_host:
            return super().state_dict()
        for name, rows in rows_on_host(self.environment, list(self.engine.views)).items():
            rows.copy_(self.starts.live[name])
        for name, ends in self.seen_inputs.items():
            self.environment.seen_inputs[name].copy_(ends)
        state = super().state_dict()
        return state | {"progress": tree_map_only(Tensor, lambda rows: rows.to("cpu", copy=True), state["progress"])}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self._move_to_device()
