"""Training until a policy is good enough, by a clock that stands still while it is scored."""

import copy
import math
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import torch
from common import trainer_for

from simreal.learning.training.loop import Budget

FIRST_LOOK, LOOK_GROWTH = 4.0, 1.12  # seconds; and each later look, as a multiple of the last


class Over(Exception):
    pass


def time_until(judge, train, limit=math.inf):
    """Of a policy that was not good enough by `limit`, the seconds are a lower bound."""
    started, due, result = time.perf_counter(), FIRST_LOOK, {}

    def look(steps, policy):
        nonlocal started, due
        if (seconds := time.perf_counter() - started) >= min(due, limit):
            with torch.random.fork_rng([]), torch.no_grad():
                result.update(seconds=seconds, steps=steps, **judge(policy()))
            print("   ", {name: round(value, 3) for name, value in result.items()}, file=sys.stderr)
            if result["reached"] or seconds >= limit:
                raise Over
            started, due = time.perf_counter() - seconds, seconds * LOOK_GROWTH

    with suppress(Over):
        train(look)
    return result


def ours(setup, look):
    """The default run, with its logs and checkpoints."""
    with tempfile.TemporaryDirectory() as run:
        trainer = trainer_for(setup, setup.training.device, Path(run))
        if setup.training.device == "cuda":
            trainer.learner.capture_steps()
        trainer.begin()
        trainer.train(
            Budget(setup.training.steps, None),
            setup.training.checkpoint_seconds,
            lambda _, row: look(
                row["steps"], lambda: copy.deepcopy(trainer.learner.policy).cpu().requires_grad_(False)
            ),
            [],
        )
