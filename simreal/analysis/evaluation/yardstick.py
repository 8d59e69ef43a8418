"""What makes runs alike, and how unlike ones are scored by one task: its model, code, reward and rule of success."""

import ast
import hashlib
import json
from collections import Counter
from contextlib import closing
from dataclasses import replace
from typing import Any

from simreal._util.errors import SimrealError
from simreal._util.settings import kept_settings, parse
from simreal._util.storage import read_json
from simreal.analysis import spota
from simreal.control.observer import Tensors
from simreal.runs.copies import files_of_task
from simreal.runs.episodes import run_many
from simreal.runs.folder import CONFIG_FILE
from simreal.runs.jobs import kept_checksums
from simreal.runs.run import Run
from simreal.runs.setup import SECTIONS, TaskSetup, TrainingConfig, learner_class
from simreal.sim.model import model_files
from simreal.sim.randomization.table import dump_table, parse_table
from simreal.tasks.definition import TaskDefinition

_NOT_COMPARED = ("seed", "threads", "device", "cuda_graphs", "checkpoint_seconds", "twin")
_OF_THE_CONTROLLER = (
    *("dt", "sensors", "encoders", "external", "camera", "observation", "history", "clock_hz", "mirror", "held"),
    *("action_scale", "action_mode", "action_clip", "action_filter_hz", "max_speed", "output", "output_limits"),
)
"""The task's settings that go with a policy wherever it is scored."""


def settings_of(run: Run) -> dict[str, Any]:
    """These are equal for runs that differ only in their seed. A file counts by its content, wherever it is."""
    setup = run.setup
    settings = {key: value for key, value in setup.as_dict().items() if key not in _NOT_COMPARED}
    # SPOTA's budget and domains grow with its rounds, and each seed takes as many of those as it needs.
    if setup.training.spota and (rounds := run.path / spota.RESULT_FILE).is_file():
        settings |= read_json(rounds, spota.FORMAT, "Restore it from a copy.").get("budget", {})
        settings["sampler"]["domains"] = setup.training.spota.domains
    for section, config in {"task": setup.task, "algo": setup.algo}.items():
        settings[section] |= {key: _short(each) for key, each in kept_checksums(config).items()}
    if not setup.is_gym:
        model = setup.mujoco_task.model
        contents = sorted(hashlib.sha256(file.read_bytes()).hexdigest() for file in model_files(model))
        settings["task"]["model"] = _short(contents)
    if (teacher := getattr(setup.algo, "teacher", None)) and (teacher / CONFIG_FILE).is_file():
        settings["algo"]["teacher"] = _short(_recipe(Run(teacher).config))
    settings["task"]["code"] = _short(_code(setup.definition))
    return settings


def _short(content: Any) -> str:
    return "#" + hashlib.sha256(json.dumps(content, sort_keys=True, default=str).encode()).hexdigest()[:8]


def _recipe(config: dict[str, Any]) -> list[Any]:
    """Of a teacher. Each seed may have its own, as long as all of them were trained alike."""
    algo = parse(learner_class(config["algo"]["name"]).Config, config["algo"], "algo")
    training = parse(TrainingConfig, {key: config[key] for key in config.keys() - {"format", *SECTIONS}})
    return [
        algo.model_dump(mode="json", exclude=set(kept_settings(type(algo)))),
        training.model_dump(mode="json", exclude=set(_NOT_COMPARED)),
        dump_table(parse_table(config["randomization"])),
        config["task"].get("reward"),
    ]


def _code(definition: TaskDefinition) -> list[str]:
    """The task's file and those beside it that it imports. Other scripts, comments and layout do not count."""
    if definition.code is None:
        return [definition.cls.__module__, definition.cls.__name__]
    beside = {file for file in files_of_task(definition) if file.suffix == ".py"} - {definition.code}
    waiting = [definition.code]
    trees = []
    while waiting:
        tree = ast.parse(waiting.pop().read_bytes())
        trees.append(ast.dump(tree))
        names = [node.name for node in ast.walk(tree) if isinstance(node, ast.alias)]
        names += [node.module or "" for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)]
        words = set(".".join(names).split("."))
        imported = {file for file in beside if (file.parent.name if file.stem == "__init__" else file.stem) in words}
        beside -= imported
        waiting += imported
    return [definition.cls.__name__, *sorted(trees)]


def commonest_task(settings: dict[Run, dict[str, Any]]) -> Run:
    """The first of the runs whose task the most share."""
    own = (*_OF_THE_CONTROLLER, "training_seconds", "training_timestep")
    tasks = {run: _short({k: v for k, v in each["task"].items() if k not in own}) for run, each in settings.items()}
    counts = Counter(tasks.values())
    return max(tasks, key=lambda run: counts[tasks[run]])


def score(run: Run, common: TaskSetup, episodes: int, seed: int) -> Tensors:
    """The run's controller, in the common task and domains."""
    own = run.setup_with(common.randomization)
    policy, _ = run.single_policy()
    task = common.task.model_copy(update={key: value for key, value in own.task if key in _OF_THE_CONTROLLER})
    definition = common.definition
    if not own.is_gym and own.definition.cls.observation_terms != definition.cls.observation_terms:
        terms = {"observation_terms": own.definition.cls.observation_terms}
        definition = replace(definition, cls=type(definition.cls.__name__, (definition.cls,), terms))
    shared = replace(common, definition=definition, task=task)
    if _ports(shared) != _ports(own):
        raise SimrealError("its readings or actions mean something else in the common task")
    scores = run_many(shared.environment, policy, episodes, seed)
    # A reward is paid at each step, so a faster controller would earn more for the same motion.
    return scores | {"return": scores["return"] * (getattr(task, "dt", 1) / getattr(common.task, "dt", 1))}


def _ports(setup: TaskSetup) -> list[Any]:
    with closing(replace(setup, randomization={}).environment(1, seed=0)) as environment:
        interface = environment.interface
    outputs = interface.outputs
    return [interface.elements, interface.goals, outputs.kinds, outputs.names, outputs.home, outputs.scale]
