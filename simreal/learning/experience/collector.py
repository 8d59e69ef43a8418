"""Filling step sequences from an environment. Only the collector resets worlds during training."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from simreal.control.actor import remembering, remembering_nothing
from simreal.control.observer import Tensors
from simreal.learning.environment import Environment, Outcome, with_rows
from simreal.learning.experience.step_sequence import StepSequence

# Episodes are cut at multiples of this, so that time limits fall due in groups: a reset has a fixed cost.
_STAGGER_STEPS = 8
NEVER = 2**62
_WITH_SUCCESSOR = ("observation", "image", "privileged", "previous_action", "previous_reward")


class Collector:
    def __init__(self, environment: Environment, seed: int, memory_size: int = 0) -> None:
        self.environment, self.memory_size = environment, memory_size
        self.view = remembering_nothing(environment.reset_all(), memory_size)
        worlds, limit = environment.num_worlds, environment.episode_steps or 0
        self.episode_return = torch.zeros(worlds)
        self.episode_length = torch.zeros(worlds, dtype=torch.long)
        # Worlds that start together would stay in step, and each rollout would show one moment of the episode.
        # So each world is cut short once, in the first episode that lasts long enough.
        self.cut_at = torch.full((worlds,), NEVER)
        if limit > 2 * _STAGGER_STEPS:
            groups = (limit - 1) // _STAGGER_STEPS
            draws = torch.randint(groups, (worlds,), generator=torch.Generator().manual_seed(seed))
            self.cut_at = _STAGGER_STEPS * (1 + draws)

    def collect(self, act: Callable[[Tensors], Tensors], steps: int) -> tuple[StepSequence, dict[str, float]]:
        """Also returns what the episodes scored.

        `act` maps a view to "action" and any other fields to record. If it gives a "next_memory", that comes back as
        the next view's "memory", or as zeros in a world that was reset.
        """
        rows, scores = self._run(act, steps)
        # Stacked out here, because tensors made in inference mode cannot be learned from.
        sequence = StepSequence(**{name: torch.stack([row[name] for row in rows]) for name in rows[0]})
        return sequence, scores | self.environment.on_rollout_end(sequence)

    @torch.inference_mode()
    def _run(self, act: Callable[[Tensors], Tensors], steps: int) -> tuple[list[Tensors], dict[str, float]]:
        rows, outcomes = [], []
        finished: dict[str, list[Tensor]] = defaultdict(list)
        outputs = self.environment.interface.outputs
        for _ in range(steps):
            decision = act(self.view)
            outcome = self.environment.step(outputs.clip(decision["action"]))
            following = remembering(outcome.view, decision.pop("next_memory", self.view["memory"]))
            self.episode_return = self.episode_return + outcome.reward.float()
            self.episode_length = self.episode_length + 1
            ended = outcome.terminated | outcome.truncated
            done = ended | (self.episode_length >= self.cut_at)
            rows.append(self.view | decision | step_row(outcome, following, done))
            outcomes.append(outcome._replace(view={}))
            self.view = following
            if len(ids := done.nonzero()[:, 0]):
                self._record(ids[ended[ids]], finished)
                self._restart(ids)
        return rows, _summarize(outcomes, finished)

    def _record(self, ended: Tensor, finished: dict[str, list[Tensor]]) -> None:
        scores = {"return": self.episode_return, "length": self.episode_length, **self.environment.judge()}
        scores = {name: values[ended] for name, values in scores.items()}
        self.environment.on_episode_end(ended, scores)
        for name, values in scores.items():
            finished[name].append(values)

    def _restart(self, ids: Tensor) -> None:
        self.view = with_rows(self.view, ids, remembering_nothing(self.environment.reset(ids), self.memory_size))
        self.cut_at[self.episode_length >= self.cut_at] = NEVER
        self.episode_return[ids], self.episode_length[ids] = 0, 0

    def close(self) -> None:
        self.environment.close()

    def state_dict(self) -> dict[str, Any]:
        progress = {name: getattr(self, name) for name in ("view", "episode_return", "episode_length", "cut_at")}
        return {"environment": self.environment.state_dict(), "progress": progress}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.environment.load_state_dict(state["environment"])
        if self.environment.resumes_exactly:
            for name in ("view", "episode_return", "episode_length", "cut_at"):
                setattr(self, name, state["progress"][name])
        else:
            self.view = remembering_nothing(self.environment.reset_all(), self.memory_size)


def step_row(outcome: Outcome, following: Tensors, done: Tensor) -> Tensors:
    """What a step sequence keeps of a step's result."""
    successors = {f"next_{name}": following[name] for name in _WITH_SUCCESSOR if name in following}
    ending = {"terminated": outcome.terminated, "truncated": done & ~outcome.terminated}
    return outcome.events | {"reward": outcome.reward.float()} | successors | ending


def _summarize(outcomes: list[Outcome], finished: dict[str, list[Tensor]]) -> dict[str, float]:
    episodes = {name: torch.cat(values).float() for name, values in finished.items()}
    episodes = {name: values[values.isfinite()] for name, values in episodes.items()}  # NaN: does not apply
    terms = {name: torch.stack([each.reward_terms[name] for each in outcomes]) for name in outcomes[0].reward_terms}
    return {
        "episode/count": len(episodes.get("return", ())),
        **{f"episode/{name}": values.mean().item() for name, values in episodes.items() if len(values)},
        "sim/diverged": torch.stack([outcome.diverged for outcome in outcomes]).sum().item(),
        "reward/total": torch.stack([outcome.reward for outcome in outcomes]).mean().item(),
        **{f"reward/{name}": values.float().mean().item() for name, values in terms.items()},
    }
