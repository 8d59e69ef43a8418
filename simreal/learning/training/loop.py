"""The one training loop: collect, observe, update, record."""

import logging
import math
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from simreal._util import ranks
from simreal._util.errors import SimrealError, Stopped
from simreal._util.threads import torch_threads
from simreal.control.observer import Tensors
from simreal.learning.experience.collector import Collector
from simreal.learning.learner import Learner
from simreal.learning.training.checkpoints import save_checkpoint, saved_ranks
from simreal.learning.training.metrics import MetricsWriter
from simreal.learning.training.progress import Reporter

_VITAL = {
    "reward/total": "the reward",
    "loss/before": "the loss",
    "loss/after": "the loss",
    "loss/critic": "the loss",
    "policy/std": "the exploration scale",
}
_ALIKE_ON_ALL_RANKS = ("weights", "optimizers", "lr")
_COUNTS = ("episode/count", "sim/diverged")

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Budget:
    """Training ends when either limit is reached."""

    steps: int | None
    minutes: float | None

    def share_used(self, steps: int, seconds: float) -> float:
        by_steps = steps / self.steps if self.steps else 0
        by_time = seconds / (60 * self.minutes) if self.minutes else 0
        return min(1.0, max(by_steps, by_time))


class Trainer:
    """Each rank has one. They take the same decisions from the same merged metrics, and only the first writes."""

    def __init__(self, run: Path, collector: Collector, learner: Learner, horizon: int) -> None:
        self.run, self.collector, self.learner, self.horizon = run, collector, learner, horizon
        self.steps, self.seconds = 0, 0.0
        self.histograms: Tensors = {}
        """Of the latest update."""

    def begin(self) -> None:
        ranks.copy_first(self.learner.modules.state_dict().values())
        self.save()

    def train(self, budget: Budget, checkpoint_seconds: float, report: Reporter, signals: list[int]) -> None:
        """Runs until the budget is used, or until `signals` is no longer empty."""
        metrics = MetricsWriter(self.run, self.steps) if ranks.rank() == 0 else None
        started, saved_at, diverged = time.monotonic() - self.seconds, self.seconds, 0.0
        stop = max(ranks.all_gather(signals[:1]))
        while (share := budget.share_used(self.steps, self.seconds)) < 1 and not stop:
            row = self.iterate(share)
            clocks, stops = zip(*ranks.all_gather((time.monotonic() - started, signals[:1])), strict=True)
            self.seconds, stop = clocks[0], max(stops)
            row = {"steps": self.steps, "seconds": self.seconds} | row
            if metrics:
                metrics.write(row, self.histograms)
            report(budget.share_used(self.steps, self.seconds), row)
            diverged += row["sim/diverged"]
            if self.seconds - saved_at >= checkpoint_seconds:
                self.save()
                saved_at = self.seconds
        self.save()
        if diverged:
            log.warning("The physics diverged in %d episodes, which were ended. Try a shorter timestep.", diverged)
        if stop:
            message = f"Stopped and saved at {self.steps:,} steps. Continue with: simreal train resume={self.run}"
            raise Stopped(message, stop[0])

    def iterate(self, share: float) -> dict[str, float]:
        with torch_threads(1):
            steps, scores = self.collector.collect(self.act, self.horizon)
        self.learner.observe(steps.to(self.learner.device))
        reported = self.learner.update(share)
        row = _merge(ranks.all_gather(scores | _read_scalars(reported)))
        self.histograms = {name: values for name, values in reported.items() if values.dim()}
        self.steps += steps.reward.numel() * ranks.count()
        if broken := _non_finite(row):
            raise SimrealError(
                f"Training stopped at {self.steps:,} steps, because {broken}. {self.run} keeps its last good "
                "checkpoint.\nCheck the task's rewards and observations, or lower algo.lr."
            )
        return row

    def act(self, view: Tensors) -> Tensors:
        """The worlds may be on the CPU, wherever the learner is."""
        if view["observation"].device == self.learner.device:
            return self.learner.act(view)
        decision = self.learner.act({name: rows.to(self.learner.device) for name, rows in view.items()})
        return {name: rows.cpu() for name, rows in decision.items()}

    def save(self) -> None:
        content = {"learner": self.learner.state_dict(), "collector": self.collector.state_dict()}
        own_parts = {name: part for name, part in content["learner"].items() if name not in _ALIKE_ON_ALL_RANKS}
        others = ranks.from_the_others(content | {"learner": own_parts})
        if ranks.rank() == 0:
            progress = {"steps": self.steps, "seconds": self.seconds, "other_ranks": others}
            self.learner.publish(self.run)  # first, so that a run whose last checkpoint is there has this too
            save_checkpoint(self.run, self.steps, progress | content)

    def restore(self, checkpoint: dict[str, Any]) -> None:
        self.steps, self.seconds = checkpoint["steps"], checkpoint["seconds"]
        own = saved_ranks(checkpoint)[ranks.rank()]
        self.learner.load_state_dict(checkpoint["learner"] | own["learner"])
        self.collector.load_state_dict(own["collector"])
        if not self.collector.environment.resumes_exactly:
            self.learner.forget_episodes()


def _read_scalars(reported: Tensors) -> dict[str, float]:
    """All at once, because each read waits for the device."""
    scalars = {name: each for name, each in reported.items() if not each.dim()}
    values = torch.stack([each.float() for each in scalars.values()]).tolist() if scalars else []
    return dict(zip(scalars, values, strict=True))


def _merge(rows: list[dict[str, float]]) -> dict[str, float]:
    """One row of the ranks' rows."""
    if len(rows) == 1:
        return rows[0]
    merged = {}
    for name in dict.fromkeys(name for row in rows for name in row):
        having = [row for row in rows if name in row]
        weights = [row["episode/count"] if name.startswith("episode/") else 1 for row in having]
        total = sum(row[name] * weight for row, weight in zip(having, weights, strict=True))
        merged[name] = sum(row[name] for row in having) if name in _COUNTS else total / sum(weights)
    return merged


def _non_finite(metrics: dict[str, float]) -> str:
    """In words: each of the vital quantities that is not finite, or else the first other."""
    broken = {name: value for name, value in metrics.items() if not math.isfinite(value)}
    vital = {words: f"{words} ({name}) became {broken[name]}" for name, words in _VITAL.items() if name in broken}
    return ", and ".join(vital.values() or [f"{name} became {value}" for name, value in broken.items()][:1])
