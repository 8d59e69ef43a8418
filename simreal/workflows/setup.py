"""Everything that defines a training, resolved: class defaults, then the task's tuning, then the user's changes."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, PositiveFloat, PositiveInt

from simreal import presets
from simreal.errors import SimrealError
from simreal.interface.environment import Environment
from simreal.interface.observer import Tensors
from simreal.learners.base import Learner, LearnerConfig
from simreal.randomization.table import Table, dump_table, resolve_table
from simreal.settings import Choice, Seed, Settings, merge, parse, read_yaml, split_choice
from simreal.tasks.base import TaskConfig
from simreal.tasks.definition import TaskDefinition
from simreal.tasks.foreign import GymConfig
from simreal.twins.config import TwinConfig

DEFAULT_STEPS = 1_000_000


class TrainingConfig(Settings):
    sampler: Literal["uniform"] = "uniform"
    seed: Seed = 0
    steps: PositiveInt | None = None
    minutes: PositiveFloat | None = None
    worlds: PositiveInt = 256
    threads: int | None = Field(default=None, ge=1, le=1024)
    device: Literal["cpu"] = "cpu"
    checkpoint_seconds: float = Field(default=30.0, ge=0)
    init: str | None = None


@dataclass(frozen=True)
class Setup:
    definition: TaskDefinition
    task: TaskConfig | GymConfig
    randomization: Table
    twin: TwinConfig | None
    algo: LearnerConfig
    training: TrainingConfig

    def environment(self, worlds: int, seed: int, training: bool = False) -> Environment:
        return self.definition.build(self.task, self.randomization, worlds, seed, training)

    def learner(self, environment: Environment, view: Tensors) -> Learner:
        return learner_class(self.algo.name)(self.algo, view, environment.observer, self.training.seed)

    def as_dict(self) -> dict[str, Any]:
        return {
            **self.training.model_dump(mode="json"),
            "task": self.task.model_dump(mode="json"),
            "algo": self.algo.model_dump(mode="json"),
            "randomization": dump_table(self.randomization),
            "twin": self.twin and self.twin.model_dump(mode="json"),
        }


def learner_class(name: str) -> Any:
    return presets.import_class(read_yaml(presets.shipped("algo", name))["class"])


def resolve(
    task: Choice | None,
    algo: Choice | None = None,
    randomization: Choice | None = None,
    base: Setup | None = None,
    **training: Any,
) -> Setup:
    """What the user leaves open comes from `base`, an earlier run, unless they name a task: then from its file."""
    task_name, task_changes = split_choice(task)
    algo_name, algo_changes = split_choice(algo)
    if task_name is not None:
        definition = TaskDefinition.find(task_name)
        algo_name = algo_name or definition.file.algo
        defaults: dict[str, Any] = {"randomization": definition.default_rows(), "twin": definition.file.twin}
        defaults |= definition.file.tuned.get(algo_name, {})
    elif base is not None:
        definition, defaults = base.definition, base.as_dict()
        algo_name = algo_name or base.algo.name
    else:
        raise SimrealError("No task was named. Add task=NAME; `simreal list` shows the names.")

    given = {key: value for key, value in training.items() if value is not None}
    if "steps" in given or "minutes" in given:
        given = {"steps": None, "minutes": None} | given
    elif not defaults.get("minutes"):
        defaults.setdefault("steps", DEFAULT_STEPS)
    twin = defaults.pop("twin")
    return Setup(
        definition,
        definition.configure(merge(defaults.pop("task", {}), task_changes)),
        resolve_table(randomization, defaults.pop("randomization")),
        None if twin is None else parse(TwinConfig, twin, "twin"),
        parse(
            learner_class(algo_name).Config, merge(defaults.pop("algo", {}), algo_changes) | {"name": algo_name}, "algo"
        ),
        parse(TrainingConfig, defaults | given),
    )


def as_path(value: str | Path | None) -> Path | None:
    return None if value is None else Path(value)
