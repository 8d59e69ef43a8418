"""From `task=...` to a task's class, settings and defaults, whether it is shipped or a user's folder."""

import importlib
import logging
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium
from pydantic import Field

from simreal._util import presets
from simreal._util.errors import SimrealError, one_line, require_known
from simreal._util.settings import Settings, kept_settings, merge, parse, read_yaml
from simreal.learning.environment import Environment
from simreal.sim.engines import Sim, build_worlds
from simreal.sim.randomization.samplers.base import SamplerConfig
from simreal.sim.randomization.table import RandomizationTable, read_rows
from simreal.tasks.base import Task, TaskConfig
from simreal.tasks.environment import TaskEnvironment
from simreal.tasks.foreign import GymConfig, GymEnvironment

TASK_FILE = "task.yaml"

log = logging.getLogger(__name__)


class TaskFile(Settings):
    summary: str = ""
    class_: str = Field(alias="class")
    """A shipped task whose class to use, such as `go1_walk`; or `file.py:Name`; or `package.module:Name`."""
    task: dict[str, Any] = Field(default={})
    randomization: str | dict[str, Any] = "none"
    twin: dict[str, Any] | None = None
    algo: str = "ppo"
    tuned: dict[str, dict[str, Any]] = Field(default={})
    """For each learner, the settings of `train` that suit this task."""


@dataclass(frozen=True)
class TaskDefinition:
    name: str
    path: Path
    file: TaskFile
    cls: Any

    @classmethod
    def find(cls, name: str) -> "TaskDefinition":
        """By a preset's name, or by the path of a task folder or of a task's YAML file."""
        path = Path(name)
        if name in gymnasium.registry:
            raise SimrealError(f"{name} is a Gymnasium environment. Train on it with: task=gym task.id={name}")
        if name in presets.available("task") and (path / TASK_FILE).is_file():
            log.warning("task=%s is the preset of that name. For the folder here, write task=./%s.", name, name)
        if name not in presets.available("task") and path.exists():
            if path.is_file() and path.suffix.lower() not in (".yaml", ".yml"):
                raise SimrealError(f"task={name} is not a task. Make one of a robot's file with `simreal new`.")
            path = path / TASK_FILE if path.is_dir() else path
            if not path.is_file():
                raise SimrealError(f"task={name} is a folder without a {TASK_FILE}. See docs/own_task.md for one.")
            name = path.resolve().parent.name if path.name == TASK_FILE else path.stem
        elif len(path.parts) > 1:
            raise SimrealError(f"task={name} does not exist. Check the path.")
        else:
            path = presets.find("task", name)
        definition = cls.read(name, path)
        if (definition.file.twin or {}).pop("goal", None):
            log.warning("%s: twin.goal is not used, since twins go by the task's own rule of success. Remove it.", path)
        return definition

    @classmethod
    def read(cls, name: str, path: Path) -> "TaskDefinition":
        try:
            file = parse(TaskFile, _read_extended(path))
        except SimrealError as error:
            raise SimrealError(str(error) if str(path) in str(error) else f"{path}: {error}") from None
        return cls(name, path, file, _load_class(file.class_, path.parent))

    @property
    def code(self) -> Path | None:
        """The file of a user's own task class."""
        return self.path.parent / self.file.class_.rpartition(":")[0] if ".py:" in self.file.class_ else None

    def configure(self, changes: dict[str, Any]) -> TaskConfig | GymConfig:
        """A file named in the task's file is relative to that file; one in `changes`, to the working folder."""
        values = merge(self.file.task, changes) | {"name": self.name}
        if "model" in values:
            folder = Path() if "model" in changes else self.path.parent
            values["model"] = presets.model_path(str(values["model"]), folder)
        for key in kept_settings(self.cls.Config).keys() - {"model", *changes}:
            if isinstance(values.get(key), str):
                values[key] = presets.model_path(values[key], self.path.parent)
        return parse(self.cls.Config, values, "task")

    def default_rows(self) -> dict[str, Any]:
        rows = self.file.randomization
        return read_rows(rows, self.path.parent) if isinstance(rows, str) else rows

    def build(
        self,
        config: TaskConfig | GymConfig,
        table: RandomizationTable,
        worlds: int,
        seed: int,
        training: bool,
        sampler: SamplerConfig | None = None,
        sim: Sim = "native",
    ) -> Environment:
        if isinstance(config, GymConfig):
            if sampler and sampler.name != "uniform":
                raise SimrealError(f"task=gym has no randomization for sampler={sampler.name} to tune. Leave it out.")
            if sim != "native":
                raise SimrealError(f"task=gym brings its own physics, so sim={sim} cannot run it. Leave it out.")
            return GymEnvironment(config, table, worlds, seed)
        return TaskEnvironment(self.cls, config, table, worlds, seed, training, sampler, partial(build_worlds, sim))


def _read_extended(path: Path) -> dict[str, Any]:
    """A file that `extends` a shipped task holds only its differences."""
    content = read_yaml(path)
    if "extends" not in content:
        return content
    return merge(_read_extended(presets.shipped("task", str(content.pop("extends")))), content)


def _load_class(reference: str, folder: Path) -> Any:
    module_name, _, name = reference.rpartition(":")
    if not module_name:
        return presets.import_class(_read_extended(presets.shipped("task", name))["class"])
    try:
        is_file = module_name.endswith(".py")
        module = presets.import_file(folder / module_name) if is_file else importlib.import_module(module_name)
    except (ImportError, SyntaxError) as error:
        raise SimrealError(
            f"Cannot import the task's {module_name}: {one_line(error)}.\n"
            "Files beside a task's file are imported as `from . import name`."
        ) from None
    classes = {
        key: value
        for key, value in vars(module).items()
        if isinstance(value, type) and issubclass(value, Task | GymEnvironment) and value is not Task
    }
    require_known(f"task class in {module_name}:", [name], classes)
    return classes[name]
