"""Choosing where a training's steps are collected: on Warp's device if they can be, and else on the host."""

import logging
from typing import TYPE_CHECKING, cast

from simreal._util import ranks
from simreal._util.tape import NeedsHost
from simreal.learning.environment import Environment
from simreal.learning.experience.collector import Collector
from simreal.learning.learner import Learner
from simreal.runs.setup import Setup
from simreal.tasks.environment import TaskEnvironment
from simreal.tasks.on_device.collector import DeviceCollector
from simreal.tasks.on_device.starts import MOST_STARTS

if TYPE_CHECKING:
    from simreal.sim.warp_worlds import WarpWorlds

log = logging.getLogger(__name__)


def build_collector(setup: Setup, environment: Environment, learner: Learner) -> Collector:
    seed = ranks.own_seed(setup.training.seed)
    if setup.training.sim == "warp":
        try:
            return _on_device(setup, cast(TaskEnvironment, environment), learner, seed)
        except NeedsHost as reason:
            log.warning("Only the physics is on Warp's device, and the rest on the host, because %s.", reason)
    return Collector(environment, seed, learner.memory_size)


def _on_device(setup: Setup, environment: TaskEnvironment, learner: Learner, seed: int) -> DeviceCollector:
    on_gpu = cast("WarpWorlds", environment.worlds).on_gpu
    if learner.device.type not in (("cuda",) if on_gpu else ("cpu", "meta")):
        raise NeedsHost(f"the learner is on another device. Add device={'cuda' if on_gpu else 'cpu'}")
    if setup.sampler.name != "uniform":
        raise NeedsHost(f"sampler={setup.sampler.name} follows each episode")
    if once := [name for name, entry in setup.randomization.items() if entry.when == "start"]:
        raise NeedsHost(f"randomization.{once[0]} is drawn once for each world")
    count = min(environment.num_worlds, MOST_STARTS)
    makers = setup.definition.build(setup.task, setup.randomization, count, setup.training.seed, True, setup.sampler)
    graphs = on_gpu and setup.training.cuda_graphs
    return DeviceCollector(
        environment, cast(TaskEnvironment, makers), seed, learner.memory_size, learner.device, graphs
    )
