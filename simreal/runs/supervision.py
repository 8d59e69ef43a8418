"""Giving a learner what it learns from besides rewards: goals, recorded data, or a teacher."""

from itertools import zip_longest
from pathlib import Path
from typing import Any, cast

import torch
from torch import nn

from simreal._util.errors import SimrealError
from simreal._util.settings import parse
from simreal.datasets.episodes import with_feedback
from simreal.learning.algorithms.distill import Distill
from simreal.learning.algorithms.skills import Skills
from simreal.learning.environment import Environment
from simreal.learning.learner import Learner
from simreal.learning.networks.policy import Policy
from simreal.learning.on_policy import OnPolicy
from simreal.learning.replaying import DataConfig, Replaying
from simreal.runs.run import Run
from simreal.runs.setup import Setup, learner_class
from simreal.tasks.environment import TaskEnvironment
from simreal.tasks.teacher_view import TeacherView

# With other values of these, the same weights would be reading other numbers, or driving other outputs.
_INPUT_KEYS = ("observation", "history", "sensors", "encoders", "external", "clock_hz", "camera")
_OUTPUT_KEYS = ("dt", "id", "action_scale", "action_mode", "action_clip", "action_filter_hz", "held", "max_effort")
INTERFACE_KEYS = (*_INPUT_KEYS, *_OUTPUT_KEYS)


def training_learner(setup: Setup, environment: Environment, device: torch.device | str = "cpu") -> Learner:
    """Ready to train. To be evaluated or exported, a student needs no teacher."""
    learner = setup.learner(environment, device)
    if isinstance(learner, Skills):
        _give_goals(learner, cast(TaskEnvironment, environment))
    if isinstance(learner, Distill):
        learner.learn_from(_load_teacher(learner.config.teacher, setup, environment))
    if isinstance(learner, Replaying):
        _give_data(learner, setup, environment)
    return learner


def _give_goals(learner: Skills, environment: TaskEnvironment) -> None:
    environment.take_goals_from(learner.curriculum.choose)
    assert environment.goal_task
    if (learner.relabelled or learner.mirror) and not environment.goal_task.shows_distance_first():
        raise SimrealError(
            "Hindsight and mirroring need the goal's distance as the first number of the task's privileged().\n"
            "Begin that with super().privileged(), or set algo.hindsight_share=0 algo.mirror=false."
        )


def _give_data(learner: Replaying, setup: Setup, environment: Environment) -> None:
    if not (isinstance(setup.algo, DataConfig) and setup.algo.data):
        if learner.needs_data:
            raise SimrealError(
                f"algo={setup.algo.name} learns from data. Add algo.data=DIR, from `simreal collect` or `deploy`."
            )
        return
    steps = with_feedback(setup.load_data(environment), environment.observer)
    for name, width in learner.state.items():
        if width == 0:
            steps.fields |= dict.fromkeys((name, f"next_{name}"), steps.observation[..., :0])
        elif name not in steps.fields or steps[name].shape[2] != width:
            raise SimrealError(
                f"No episode of algo.data has this task's '{name}', which the learner is to see.\n"
                "Set algo.actor_sees=[observation], and algo.critic_sees=[observation] if it has a critic."
            )
    learner.learn_from(steps, setup.algo.data_share)


def _load_teacher(run: Path | None, setup: Setup, environment: Environment) -> Policy:
    """The teacher is built on the student's environment, so none of its run's code is imported."""
    if run is None:
        raise SimrealError(
            "algo=distill needs a teacher. First train this task with algo=teacher out=RUN, then add algo.teacher=RUN."
        )
    taught, now = Run(run).config, setup.as_dict()
    cls = learner_class(taught["algo"]["name"])
    if not issubclass(cls, OnPolicy):
        raise SimrealError(f"The teacher {run} is of algo={taught['algo']['name']}. Train one with algo=teacher.")
    config = parse(cls.Config, taught["algo"], "algo")
    if len({Path(each["task"].get("model", "")).name for each in (taught, now)}) > 1:
        raise SimrealError(
            f"The teacher {run} learned task={taught['task']['name']}, on another model than this "
            f"task={setup.task.name} has. Train a teacher on this one."
        )
    for key in (*_OUTPUT_KEYS, *["camera"] * bool(taught["task"].get("camera"))):
        if (theirs := taught["task"].get(key)) != (ours := now["task"].get(key)):
            raise SimrealError(f"The teacher {run} has task.{key}={theirs}, and the student {ours}. Make them equal.")
    view, observer = environment.blank_view(), environment.observer
    own = {
        key: taught["task"][key]
        for key in _INPUT_KEYS
        if key in taught["task"] and taught["task"][key] != now["task"].get(key)
    }
    if own.keys() - {"camera"} and isinstance(environment, TaskEnvironment):
        if taught["task"].get("camera"):
            raise SimrealError(f"The teacher {run} has a camera, so its student needs the same task.{min(own)}.")
        settings = parse(type(environment.config), environment.config.model_dump() | own, "task")
        environment.teacher_view = TeacherView(environment.task, settings, observer)
        view, observer = view | {"observation": environment.teacher_view.blank()}, environment.teacher_view.observer
    teacher = cls(config, view, observer, 0)
    if teacher.policy.particles:
        raise SimrealError(f"The teacher {run} is a population of particles. Train one with algo=teacher.")
    name = first_difference(taught["randomization"], now["randomization"])
    if "domain" in teacher.policy.sees and name is not None:
        raise SimrealError(
            f"The teacher {run} sees the drawn parameters, and its randomization differs from the student's at "
            f"'{name}'. Train both with one table."
        )
    teacher.modules = nn.ModuleDict({"policy": teacher.policy})  # its critic need not fit
    Run(run).load_weights(teacher)
    return teacher.policy.requires_grad_(False)


def first_difference(first: dict[str, Any], second: dict[str, Any]) -> str | None:
    """The first key at which two mappings differ, in value or in order."""
    pairs = zip_longest(first.items(), second.items())
    return next(((one or other)[0] for one, other in pairs if one != other), None)
