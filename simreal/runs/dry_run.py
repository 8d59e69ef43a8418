"""Trying a setup in a few worlds, so that a bad one is refused before it has a folder or fills the memory."""

import logging
import math
from contextlib import closing
from typing import cast

import psutil

from simreal._util.errors import SimrealError
from simreal._util.memory import available_bytes, require_memory
from simreal.bundle.graph import check_own_terms
from simreal.control.actor import simulation_only
from simreal.learning.experience.collector import Collector
from simreal.learning.learner import Learner
from simreal.runs.run import Run
from simreal.runs.setup import Setup, TaskSetup
from simreal.runs.supervision import INTERFACE_KEYS, first_difference, training_learner
from simreal.tasks.contract import check_contract
from simreal.tasks.environment import TaskEnvironment
from simreal.tasks.manipulation.grip_trial import try_grip

WORLDS = 3
# Training holds a rollout about this many times over: as rows, stacked, and in the networks.
_ROLLOUT_COPIES = 4
_STATE_COPIES = 3  # live, in a checkpoint, and in that checkpoint's bytes

log = logging.getLogger(__name__)


def dry_run(setup: Setup) -> None:
    setup.algo.check_worlds(setup.training.worlds)
    worlds = math.ceil(WORLDS / setup.algo.fewest_worlds) * setup.algo.fewest_worlds
    with closing(setup.environment(worlds, seed=0, training=True)) as environment:
        simulated = None if setup.is_gym else cast(TaskEnvironment, environment)
        if simulated:
            check_task(setup, simulated)
            for name, reason in simulated.binding.ineffective.items():
                log.warning("randomization.%s will not have its full effect: %s.", name, reason)
            grip = try_grip(simulated.worlds.model, environment.interface.outputs, simulated.binding.parameters)
            if grip and grip.problem:
                log.warning("%s", grip.problem)
        learner = training_learner(setup, environment)
        collector = Collector(environment, 0, learner.memory_size)
        if hidden := simulation_only(learner.policy.sees):
            log.info("This actor sees what only a simulator has (%s), so it cannot be exported.", ", ".join(hidden))
        if setup.training.init is not None:
            _check_init(Run(setup.training.init), setup, learner)
        step, _ = collector.collect(learner.act, 1)
        widest_layer = max(max(parameter.shape) for parameter in learner.policy.parameters())
        per_step = sum(values.nbytes for values in step.fields.values()) // worlds + 4 * widest_layer
        per_world = _ROLLOUT_COPIES * setup.algo.horizon * per_step + _bytes_per_world(setup, simulated)
    require_memory(setup.training.worlds, per_world)
    if (needed := _STATE_COPIES * learner.reserved_bytes) > (free := available_bytes()):
        raise SimrealError(
            f"The replay and its checkpoints need about {needed / 1e9:,.1f} GB of memory, and {free / 1e9:.1f} GB is "
            "free. Lower algo.replay_size."
        )


def check_task(setup: TaskSetup, environment: TaskEnvironment) -> None:
    check_contract(environment)
    check_own_terms(environment.observer)
    if setup.twin is not None:
        setup.twin.encoder_ticks(environment.worlds.model)


def _bytes_per_world(setup: Setup, simulated: TaskEnvironment | None) -> int:
    if simulated:
        worlds = simulated.worlds
        return _STATE_COPIES * sum(rows[0].nbytes for rows in (worlds.batch.state, *worlds.parameters.values()))
    before = psutil.Process().memory_info().rss
    with closing(setup.environment(WORLDS, seed=0)) as more:
        more.reset_all()
        return max(0, psutil.Process().memory_info().rss - before) // WORLDS


def _check_init(init: Run, setup: Setup, learner: Learner) -> None:
    before, now = init.config, setup.as_dict()
    if group := first_difference(*(each["task"].get("goals", {}).get("groups", {}) for each in (before, now))):
        raise SimrealError(
            f"init={init} learned other goal spaces than this task has: they differ at "
            f"task.goals.groups.{group}. Make them equal, or leave init out."
        )
    init.load_weights(learner)
    # Weights can have the right shape, and still have been trained on other numbers.
    for section, keys in {"task": INTERFACE_KEYS, "algo": ("activation", "actor_sees", "symmetric")}.items():
        for key in keys:
            if (old := before[section].get(key)) != (new := now[section].get(key)):
                log.warning("%s was trained with %s.%s=%s, and this run has %s.", init, section, key, old, new)
