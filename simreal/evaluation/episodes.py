"""Running a policy for whole episodes, and summing up how it did."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from scipy.special import stdtrit
from torch import Tensor

from simreal.interface.environment import Environment
from simreal.interface.observer import Tensors
from simreal.threads import torch_threads

MAX_EPISODE_STEPS = 100_000  # for a Gymnasium environment that has no time limit


@torch.no_grad()
def run_episodes(
    environment: Environment, policy: Callable[[Tensor], Tensor], watch: Callable[[], Any] = lambda: None
) -> Tensors:
    """One episode per world, so that short episodes are not counted more often. `watch` is called at each state."""
    outputs, observation = environment.interface.outputs, environment.reset_all()["observation"]
    running = torch.ones(environment.num_worlds, dtype=torch.bool)
    scores = {"return": torch.zeros(len(running), dtype=torch.float64), "length": torch.zeros(len(running))}
    watch()
    with torch_threads(1):
        for step in range(1, MAX_EPISODE_STEPS + 1):
            outcome = environment.step(outputs.clip(policy(observation.float())))
            watch()
            scores["return"] += outcome.reward * running
            scores["length"] += running
            observation, done = outcome.view["observation"], outcome.terminated | outcome.truncated
            done = done | (step == MAX_EPISODE_STEPS)
            if done.any():
                for name, values in environment.judge().items():
                    scores[name] = torch.where(done & running, values.double(), scores.get(name, 0.0))
                running &= ~done
                if not running.any():
                    break
                ids = done.nonzero()[:, 0]
                observation = observation.index_copy(0, ids, environment.reset(ids)["observation"])
    return scores


def summarize(scores: Tensors) -> dict[str, Any]:
    """`return_ci` is Student's 95 % interval of the mean. One episode gives none."""
    returns = scores["return"].numpy()
    count, mean = len(returns), float(returns.mean())
    margin = float(stdtrit(count - 1, 0.975) * np.std(returns, ddof=1)) / math.sqrt(count) if count > 1 else None
    return {
        "return_mean": mean,
        "return_ci": None if margin is None else [mean - margin, mean + margin],
        "success_rate": scores["success"].mean().item() if "success" in scores else None,
        "episodes": count,
        **{name: _mean(values) for name, values in scores.items() if name not in ("return", "success")},
    }


def _mean(values: Tensor) -> float | None:
    """A measure may be NaN in the episodes to which it does not apply."""
    finite = values[values.isfinite()]
    return finite.mean().item() if len(finite) else None
