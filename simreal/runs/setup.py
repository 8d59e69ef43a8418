"""Everything that defines a training, resolved: class defaults, then the task's tuning, then the user's changes."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, cast

import torch
from pydantic import Field, PositiveFloat, PositiveInt

from simreal._util import presets, ranks
from simreal._util.cores import Threads
from simreal._util.devices import Device
from simreal._util.errors import SimrealError
from simreal._util.settings import Choice, Seed, Settings, kept_names, merge, parse, parse_kept, read_yaml, split_choice
from simreal.control.actor import simulation_only
from simreal.datasets.episodes import joined, require_size
from simreal.datasets.sources import read_data
from simreal.learning.algorithms.skills import Skills
from simreal.learning.environment import Environment
from simreal.learning.experience.step_sequence import StepSequence
from simreal.learning.learner import Learner, LearnerConfig
from simreal.runs.consent import require_consent
from simreal.runs.folder import CONTENTS, TASK_FOLDER, read_config
from simreal.sim.engines import Sim
from simreal.sim.randomization.samplers.base import SamplerConfig, sampler_class
from simreal.sim.randomization.samplers.uniform import MAX_DOMAINS
from simreal.sim.randomization.table import RandomizationTable, dump_table, parse_table, resolve_table
from simreal.tasks.base import TaskConfig
from simreal.tasks.definition import TASK_FILE, TaskDefinition
from simreal.tasks.environment import TaskEnvironment
from simreal.tasks.foreign import GymConfig
from simreal.twins.config import TwinConfig

DEFAULT_STEPS = 1_000_000
SECTIONS = ("task", "algo", "sampler", "randomization", "twin")
"""Every other key of a setup is one of `TrainingConfig`."""
NETWORK_KEYS = (
    *("hidden", "activation", "recurrent", "recurrent_size", "actor_sees", "state_dependent_std", "symmetric"),
    *("critic_hidden", "critic_recurrent", "critic_sees", "vision"),
)


class SpotaConfig(Settings):
    gap: PositiveFloat
    """Training stops once the optimality gap is bounded by this, in units of return."""
    confidence: float = Field(default=0.95, ge=0.5, lt=1)
    rounds: int = Field(default=4, ge=1, le=16)
    domains: int = Field(default=8, ge=1, le=MAX_DOMAINS)
    """Of the first round. Each has twice those of the last, and a reference has half."""
    references: int = Field(default=4, ge=1, le=64)
    reference_share: float = Field(default=0.25, gt=0, le=1)
    """A reference's budget, as a share of a round's."""
    episodes: int = Field(default=8, ge=1, le=1000)
    """In each domain, for a return."""


class TrainingConfig(Settings):
    seed: Seed = 0
    steps: PositiveInt | None = None
    minutes: PositiveFloat | None = None
    worlds: PositiveInt = 256
    threads: Threads = None
    device: Device = "cpu"
    cuda_graphs: bool = True
    sim: Sim = "native"
    checkpoint_seconds: float = Field(default=30.0, ge=0)
    init: str | None = None
    spota: SpotaConfig | None = None


@dataclass(frozen=True)
class TaskSetup:
    """A task with its settings: all that it takes to build its worlds. It needs no learner."""

    definition: TaskDefinition
    task: TaskConfig | GymConfig
    randomization: RandomizationTable
    twin: TwinConfig | None

    @property
    def is_gym(self) -> bool:
        """Whether the task is a Gymnasium environment, whose physics is its own."""
        return isinstance(self.task, GymConfig)

    @property
    def task_id(self) -> str:
        return str(getattr(self.task, "id", self.task.name))

    @property
    def mujoco_task(self) -> TaskConfig:
        """The task's settings, for a caller that has ruled out `is_gym`."""
        return cast(TaskConfig, self.task)

    def environment(self, worlds: int, seed: int) -> Environment:
        return self.definition.build(self.task, self.randomization, worlds, seed, False)

    def mujoco_environment(self, worlds: int, seed: int) -> TaskEnvironment:
        return cast(TaskEnvironment, self.environment(worlds, seed))

    def as_dict(self) -> dict[str, Any]:
        return {
            "task": self.task.model_dump(mode="json"),
            "randomization": dump_table(self.randomization),
            "twin": self.twin and self.twin.model_dump(mode="json"),
        }


@dataclass(frozen=True)
class Setup(TaskSetup):
    algo: LearnerConfig
    sampler: SamplerConfig
    training: TrainingConfig

    @property
    def title(self) -> str:
        return f"{self.task.name}, {self.algo.name}, seed {self.training.seed}"

    @property
    def contents(self) -> tuple[str, ...]:
        """What a run of this setup writes in its folder."""
        return (*CONTENTS, *kept_names(self.task), *kept_names(self.algo))

    def environment(self, worlds: int, seed: int, training: bool = False) -> Environment:
        """Outside training, domains come from the table as it is written, and the engine is the native one."""
        if not training:
            return super().environment(worlds, seed)
        return self.definition.build(self.task, self.randomization, worlds, seed, True, self.sampler, self.training.sim)

    def learner(self, environment: Environment, device: torch.device | str = "cpu") -> Learner:
        view = {name: rows.to(device) for name, rows in environment.blank_view().items()}
        seed = ranks.own_seed(self.training.seed)
        learner = learner_class(self.algo.name)(self.algo, view, environment.observer, seed)
        if isinstance(learner, Skills):
            learner.goal_reward = environment.goal_reward
        return learner

    def load_data(self, environment: Environment) -> StepSequence:
        """All that `algo.data` names, end to end."""
        nominal = partial(replace(self, randomization={}).environment, seed=0)
        build = nominal if learner_class(self.algo.name).needs_rewards else None
        parts = [read_data(path, environment, self.task_id, build) for path in getattr(self.algo, "data", ())]
        require_size("algo.data", sum(map(len, parts)))
        return joined(parts)

    def require_exportable(self, run: object = "RUN") -> None:
        if hidden := simulation_only(getattr(self.algo, "actor_sees", ())):
            raise SimrealError(
                f"This actor sees {', '.join(hidden)}, which a robot does not have, so it cannot be exported.\n"
                f"Train a student of it, with algo=distill algo.teacher={run}, and export that."
            )

    def as_dict(self) -> dict[str, Any]:
        sections = super().as_dict() | {key: getattr(self, key).model_dump(mode="json") for key in ("algo", "sampler")}
        return self.training.model_dump(mode="json") | {key: sections[key] for key in SECTIONS}


def learner_class(name: str) -> Any:
    return presets.import_class(read_yaml(presets.shipped("algo", name))["class"])


def resolve_sampler(choice: Choice | None, default: Choice | None = None) -> SamplerConfig:
    name, changes = split_choice(choice)
    default_name, settings = split_choice(default)
    if name == "epopt":
        raise SimrealError("EPOpt is a way to learn, and goes with any sampler. Use algo=epopt, or algo.epopt=SHARE.")
    name = name or default_name or "uniform"
    inherited = settings if name == (default_name or name) else {}
    return parse(sampler_class(name).Config, inherited | changes | {"name": name}, "sampler")


def with_changes(training: dict[str, Any], changes: dict[str, Any]) -> TrainingConfig:
    """A change that is None is left out. Naming either kind of budget replaces the whole budget."""
    given = {key: value for key, value in changes.items() if value is not None}
    no_budget = {"steps": None, "minutes": None}
    return parse(TrainingConfig, training | (no_budget if given.keys() & no_budget.keys() else {}) | given)


def _tuned(definition: TaskDefinition, algo: str, on_gpu: bool = False) -> dict[str, Any]:
    """A preset of another learner starts from the task's settings for that one."""
    preset = read_yaml(presets.shipped("algo", algo))
    tuned = definition.file.tuned
    inherited = merge(preset.get("untuned", {}), tuned.get(preset.get("preset_of", ""), {}))
    inherited = merge(inherited, preset.get("training", {}) | {"algo": preset.get("algo", {})})
    settings = merge(inherited, tuned.get(algo, {}))
    for_gpu = settings.pop("on_gpu", {})
    return merge(settings, for_gpu) if on_gpu else settings


def _inherited(earlier: dict[str, Any], tuned: dict[str, Any], algo: str) -> dict[str, Any]:
    """A learner that goes on from another kind keeps that one's networks, and has its own settings otherwise."""
    known = learner_class(algo).Config.model_fields
    defining = read_yaml(presets.shipped("algo", algo)).get("algo", {})
    return tuned | {key: earlier[key] for key in NETWORK_KEYS if key in earlier and key in known} | defining


def _task_defaults(name: str | None, algo: str | None, on_gpu: bool = False) -> tuple[TaskDefinition, dict[str, Any]]:
    if name is None:
        raise SimrealError("No task was named. Add task=NAME; `simreal list` shows the names.")
    definition = TaskDefinition.find(name)
    defaults = {"randomization": definition.default_rows(), "twin": definition.file.twin}
    return definition, defaults | _tuned(definition, algo or definition.file.algo, on_gpu)


def _task_setup(
    definition: TaskDefinition, defaults: dict[str, Any], changes: dict[str, Any], randomization: Choice | None
) -> TaskSetup:
    config = definition.configure(merge(defaults.get("task", {}), changes))
    twin = defaults["twin"]
    table = resolve_table(randomization, defaults["randomization"])
    return TaskSetup(definition, config, table, None if twin is None else parse(TwinConfig, twin, "twin"))


def resolve_task(task: Choice | None, randomization: Choice | None = None) -> TaskSetup:
    """The task as `train` would set it up for its default learner."""
    name, changes = split_choice(task)
    return _task_setup(*_task_defaults(name, None), changes, randomization)


def read_task_setup(folder: Path, trust_code: bool = False) -> TaskSetup:
    """The task that a run's folder or a bundle's sim/ holds. Someone else's task code needs `trust_code`."""
    config = read_config(folder, ("task",))
    task, twin = config["task"], config["twin"]
    require_consent(folder, task, trust_code)
    own = folder / TASK_FOLDER / TASK_FILE
    definition = TaskDefinition.read(task["name"], own if own.exists() else presets.shipped("task", task["name"]))
    settings, table = parse_kept(definition.cls.Config, task, "task", folder), parse_table(config["randomization"])
    return TaskSetup(definition, settings, table, None if twin is None else parse(TwinConfig, twin, "twin"))


def resolve(
    task: Choice | None,
    algo: Choice | None = None,
    randomization: Choice | None = None,
    sampler: Choice | None = None,
    base: Setup | None = None,
    **training: Any,
) -> Setup:
    """What the user leaves open comes from `base`, an earlier run, unless they name a task: then from its file."""
    task_name, task_changes = split_choice(task)
    algo_name, algo_changes = split_choice(algo)
    if task_name is not None or base is None:
        device = training.get("device")
        on_gpu = training.get("sim") == "warp" and (
            device == "cuda" or (device == "auto" and torch.cuda.is_available())
        )
        definition, defaults = _task_defaults(task_name, algo_name, on_gpu)
        algo_name = algo_name or definition.file.algo
        if not defaults.get("minutes"):  # each rank takes as many steps, and so as many updates, as one process would
            defaults["steps"] = defaults.get("steps", DEFAULT_STEPS) * ranks.count()
    else:
        # The run's settings are whole. A preset that has gained reward terms since must not add them.
        definition = replace(base.definition, file=base.definition.file.model_copy(update={"task": {}}))
        defaults = base.as_dict()
        algo_name = algo_name or base.algo.name
        if defaults.pop("spota"):  # its few domains were those of one round
            del defaults["sampler"]
        if algo_name != base.algo.name:
            defaults["algo"] = _inherited(defaults["algo"], _tuned(definition, algo_name).get("algo", {}), algo_name)

    task_setup = _task_setup(definition, defaults, task_changes, randomization)
    learner = learner_class(algo_name)
    settings = merge(defaults.get("algo", {}), algo_changes) | {"name": algo_name}
    if not task_setup.is_gym and task_setup.mujoco_task.camera:
        if not learner.sees_images:
            raise SimrealError(f"algo={algo_name} cannot learn from task.camera. Use ppo, a2c or distill.")
        settings.setdefault("actor_sees", ["observation", "image"])
    return Setup(
        **vars(task_setup),
        algo=parse(learner.Config, settings, "algo"),
        sampler=resolve_sampler(sampler, defaults.get("sampler")),
        training=with_changes({key: value for key, value in defaults.items() if key not in SECTIONS}, training),
    )
