"""The one training loop: collect, observe, update, record."""

import logging
import math
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from simreal.errors import SimrealError, Stopped
from simreal.experience.collector import Collector
from simreal.interface.observer import Tensors
from simreal.learners.base import Learner
from simreal.threads import torch_threads
from simreal.training.checkpoints import save_checkpoint
from simreal.training.metrics import MetricsWriter
from simreal.training.progress import Reporter

_VITAL = {
    "reward/total": "the reward",
    "loss/before": "the loss",
    "loss/after": "the loss",
    "loss/critic": "the loss",
    "policy/std": "the exploration scale",
}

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
    def __init__(self, run: Path, collector: Collector, learner: Learner, horizon: int) -> None:
        self.run, self.collector, self.learner, self.horizon = run, collector, learner, horizon
        self.steps, self.seconds = 0, 0.0
        self.histograms: Tensors = {}
        """Of the latest update."""

    def train(self, budget: Budget, checkpoint_seconds: float, report: Reporter, signals: list[int]) -> None:
        """Runs until the budget is used, or until `signals` is no longer empty."""
        metrics = MetricsWriter(self.run, self.steps)
        started, saved_at, diverged = time.monotonic() - self.seconds, self.seconds, 0.0
        while (share := budget.share_used(self.steps, self.seconds)) < 1 and not signals:
            row = self.iterate(share)
            self.seconds = time.monotonic() - started
            row = {"steps": self.steps, "seconds": self.seconds} | row
            metrics.write(row, self.histograms)
            report(budget.share_used(self.steps, self.seconds), row)
            diverged += row["sim/diverged"]
            if self.seconds - saved_at >= checkpoint_seconds:
                self.save()
                saved_at = self.seconds
        self.save()
        if diverged:
            log.warning("The physics diverged in %d episodes, which were ended. Try a shorter timestep.", diverged)
        if signals:
            message = f"Stopped and saved at {self.steps:,} steps. Continue with: simreal train resume={self.run}"
            raise Stopped(message, signals[0])

    def iterate(self, share: float) -> dict[str, float]:
        with torch_threads(1):
            steps, scores = self.collector.collect(self.act, self.horizon)
        self.learner.observe(steps.to(self.learner.device))
        reported = self.learner.update(share)
        learned = {name: value.item() for name, value in reported.items() if not value.dim()}
        self.histograms = {name: values for name, values in reported.items() if values.dim()}
        self.steps += steps.reward.numel()
        if broken := _non_finite(scores | learned):
            raise SimrealError(
                f"Training stopped at {self.steps:,} steps, because {broken}. {self.run} keeps its last good "
                "checkpoint.\nCheck the task's rewards and observations, or lower algo.lr."
            )
        return scores | learned

    def act(self, view: Tensors) -> Tensors:
        """The worlds are on the CPU, wherever the learner is."""
        if self.learner.device.type == "cpu":
            return self.learner.act(view)
        decision = self.learner.act({name: rows.to(self.learner.device) for name, rows in view.items()})
        return {name: rows.cpu() for name, rows in decision.items()}

    def save(self) -> None:
        content = {"learner": self.learner.state_dict(), "collector": self.collector.state_dict()}
        save_checkpoint(self.run, self.steps, {"steps": self.steps, "seconds": self.seconds} | content)
        self.learner.publish(self.run)

    def restore(self, checkpoint: dict[str, Any]) -> None:
        self.steps, self.seconds = checkpoint["steps"], checkpoint["seconds"]
        self.learner.load_state_dict(checkpoint["learner"])
        self.collector.load_state_dict(checkpoint["collector"])
        if not self.collector.environment.resumes_exactly:
            self.learner.forget_episodes()


def _non_finite(metrics: dict[str, float]) -> str:
    """In words: each of the vital quantities that is not finite, or else the first other."""
    broken = {name: value for name, value in metrics.items() if not math.isfinite(value)}
    vital = {words: f"{words} ({name}) became {broken[name]}" for name, words in _VITAL.items() if name in broken}
    return ", and ".join(vital.values() or [f"{name} became {value}" for name, value in broken.items()][:1])
