"""Building a setup's learner, and getting a trained policy back out of a run."""

import json
import logging
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from simreal.errors import SimrealError
from simreal.evaluation.episodes import EVALUATION_SEED, rank_particles
from simreal.interface.actor import Actor
from simreal.interface.environment import Environment
from simreal.learners.base import Learner
from simreal.learners.distill import Distill
from simreal.networks.policy import Policy
from simreal.randomization.table import dump_table, resolve_table
from simreal.settings import Choice, parse
from simreal.training.checkpoints import load_checkpoint
from simreal.workflows.run_folder import EVAL_FILE, load_weights, read_config
from simreal.workflows.setup import Setup, learner_class

Particle = Literal["best"] | Annotated[int, Field(ge=0)]
RANKING_EPISODES = 200
# With other values of these, the same weights would be reading other numbers, or driving other outputs.
MEANINGFUL_TASK_KEYS = ("observation", "history", "sensors", "encoders", "action_scale", "dt", "clock_hz", "id")

log = logging.getLogger(__name__)


def training_learner(setup: Setup, environment: Environment) -> Learner:
    learner = setup.learner(environment)
    if isinstance(learner, Distill):
        learner.learn_from(_load_teacher(learner.config.teacher, setup, environment))
    return learner


def _load_teacher(run: Path | None, setup: Setup, environment: Environment) -> Policy:
    """It is built on the student's environment, so none of its run's code is imported."""
    if run is None:
        raise SimrealError(
            "algo=distill needs a teacher. First train this task with algo=teacher out=RUN, then add algo.teacher=RUN."
        )
    taught, now = read_config(run), setup.as_dict()
    cls = learner_class(taught["algo"]["name"])
    config = parse(cls.Config, taught["algo"], "algo")
    for key in MEANINGFUL_TASK_KEYS:
        if (theirs := taught["task"].get(key)) != (ours := now["task"].get(key)):
            raise SimrealError(f"The teacher {run} has task.{key}={theirs}, and the student {ours}. Make them equal.")
    teacher = cls(config, environment.blank_view(), environment.observer, 0)
    if teacher.policy.particles:
        raise SimrealError(f"The teacher {run} is a population of particles. Train one with algo=teacher.")
    theirs, ours = (list(each["randomization"].items()) for each in (taught, now))
    if "domain" in teacher.policy.sees and theirs != ours:
        name = next(name for name, entry in theirs + ours if _place(theirs, name, entry) != _place(ours, name, entry))
        raise SimrealError(
            f"The teacher {run} sees the drawn parameters, and its randomization differs from the student's at "
            f"'{name}'. Train both with one table."
        )
    load_weights(run, teacher)
    return teacher.policy.requires_grad_(False)


def _place(table: list[tuple[str, Any]], name: str, entry: Any) -> int | None:
    return table.index((name, entry)) if (name, entry) in table else None


def load_policy(run: Path, setup: Setup) -> Actor:
    """`setup` is the run's own: a network that saw the domain is only as wide as the run's randomization."""
    with closing(setup.environment(1, seed=0)) as environment:
        learner = setup.learner(environment)
    load_weights(run, learner)
    return learner.policy.requires_grad_(False)


def check_particle(run: Path, policy: Actor, particle: Particle) -> None:
    if particle != "best" and not particle < policy.particles:
        choices = f"particles 0 to {policy.particles - 1}" if policy.particles else "one policy, and no particles"
        raise SimrealError(f"particle={particle} is not in {run}, which has {choices}.")


def load_one_policy(run: Path, setup: Setup, particle: Particle) -> tuple[Actor, int | None]:
    """The run's policy; or, of a population, the one asked for, and its number."""
    policy = load_policy(run, setup)
    check_particle(run, policy, particle)
    if not policy.particles:
        return policy, None
    index = _best_particle(run, setup, policy) if particle == "best" else particle
    log.info("Taking particle %d of %d", index, policy.particles)
    return policy.particle(index), index


def _best_particle(run: Path, setup: Setup, population: Actor) -> int:
    """As `eval` ranked them, if it did so for this checkpoint and under the run's own randomization."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        stored = json.loads((run / EVAL_FILE).read_bytes())
        is_current = stored["steps"] == load_checkpoint(run)["steps"]
        if is_current and stored["randomization"] == dump_table(setup.randomization):
            return range(population.particles)[stored["particles"][0]["particle"]]
    log.info("Ranking the particles")
    return rank_particles(setup.environment, population, RANKING_EPISODES, EVALUATION_SEED)[0]["particle"]


def under_randomization(setup: Setup, policy: Actor, randomization: Choice | None) -> Setup:
    table = resolve_table(randomization, dump_table(setup.randomization))
    if "domain" in policy.sees and list(table.items()) != list(setup.randomization.items()):
        raise SimrealError("This policy sees the drawn parameters, so it runs only under its own randomization.")
    return replace(setup, randomization=table)
