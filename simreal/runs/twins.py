"""From a bundle or a task's name to its twins, or to an emulator's rig."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from simreal._util.errors import SimrealError
from simreal._util.settings import Choice, merge, parse
from simreal.runs.setup import TaskSetup, read_task_setup, resolve_task
from simreal.runtime.controller import Controller
from simreal.runtime.sources.catalog import source_configs
from simreal.runtime.sources.marker import MarkerConfig
from simreal.runtime.wiring import Wiring
from simreal.sim.model import silence_warnings
from simreal.spec.manifest import SIMULATION_FOLDER
from simreal.tasks.base import TaskConfig
from simreal.tasks.manipulation.lift import LiftConfig
from simreal.twins.config import TwinConfig
from simreal.twins.deployment import task_on_twins
from simreal.twins.emulators.referee import Referee
from simreal.twins.emulators.rig import Rig, build_plant
from simreal.twins.task_on_plant import TaskOnPlant
from simreal.twins.trials import Request, Trials

Changes = Mapping[str, Any]

log = logging.getLogger(__name__)


def twin_of(setup: TaskSetup, changes: Changes) -> tuple[TaskConfig, TwinConfig]:
    if setup.twin is None or setup.is_gym:
        raise SimrealError(f"The task {setup.task.name} has no `twin` section, and so no twin.")
    if "goal" in changes:
        raise SimrealError("Twins go by the task's own rule of success. Change that, as in task.upright_degrees=5.")
    silence_warnings()
    return setup.mujoco_task, parse(TwinConfig, merge(setup.twin.model_dump(exclude_none=True), changes), "twin")


def open_trials(
    bundle: Path, request: Request, twin_changes: Changes, task_changes: Changes, seed: int, trust_code: bool
) -> Trials:
    controller = Controller.load(bundle)
    if not controller.stored.twin:
        raise SimrealError(f"{bundle} has no twin, because its task has no `twin` section. Run it with Controller.")
    if not (bundle / SIMULATION_FOLDER).is_dir():
        raise SimrealError(
            f"{bundle} lacks its {SIMULATION_FOLDER}/ folder, which twins need. Copy or export it again."
        )
    setup = read_task_setup(bundle / SIMULATION_FOLDER, trust_code)
    task, twin = twin_of(setup, twin_changes)
    task = task_on_twins(task, task_changes, twin)
    seconds = task.seconds if "seconds" in task_changes else twin.seconds or task.seconds
    needed = task.seconds_to_judge()
    if seconds < needed:
        log.warning("Success is not scored: the task's rule needs %g s, and these episodes have %g.", needed, seconds)
    task = task.model_copy(update={"seconds": seconds})
    return Trials(controller, setup.definition.cls, task, twin, request, seed, is_scored=seconds >= needed)


def rig_in_task(task: Choice, wiring: Wiring, rng: np.random.Generator, command: tuple[float, ...] | None) -> Rig:
    setup = resolve_task(task)
    if setup.is_gym:
        raise SimrealError("task=gym has no MuJoCo model of ours to emulate.")
    config = setup.mujoco_task
    for source in source_configs(wiring.sources).values():
        if isinstance(source, MarkerConfig) and isinstance(config, LiftConfig):
            cube = config.object.model_copy(update={"shapes": ["cube"], "width": source.width})
            config = config.model_copy(update={"object": cube})
    on_plant = TaskOnPlant(setup.definition.cls, config, lambda spec: build_plant(spec, wiring, rng), rng, command)
    return Rig(on_plant.plant, wiring, rng, Referee(on_plant))
