"""Finding the named YAML files behind `task=`, `algo=` and the like, and the classes and models that they name."""

import importlib.util
import os
import sys
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from itertools import count
from pathlib import Path
from types import CodeType
from typing import Any

from simreal._util.data import CONFIGS, ENVS
from simreal._util.errors import SimrealError, unknown

SEARCH_PATH_VARIABLE = "SIMREAL_CONFIG_DIR"
_USER_MODULE = "simreal_user_"
_imports = count()


def available(group: str) -> dict[str, Path]:
    """A group's presets by name. A user's config folder comes before the shipped one."""
    user_folders = [Path(folder) for folder in os.environ.get(SEARCH_PATH_VARIABLE, "").split(os.pathsep) if folder]
    folders = [CONFIGS, *reversed(user_folders)]
    return {path.stem: path for folder in folders for path in sorted((folder / group).glob("*.yaml"))}


def find(group: str, name: str, also: tuple[str, ...] = ()) -> Path:
    """The file of a preset. `also` lists other valid names, for the error message."""
    presets = available(group)
    if name not in presets:
        raise unknown(group, name, [*presets, *also])
    return presets[name]


def import_class(reference: str) -> Any:
    """The class that `package.module:Name` refers to."""
    module, _, name = reference.partition(":")
    return getattr(import_module(module), name)


class _FromSource(SourceFileLoader):
    """Finds and loads a user's modules without a bytecode cache.

    A cache would hide a quick edit, and writing one would change the checksum by which their folder is trusted.
    """

    def get_code(self, fullname: str) -> CodeType:
        return self.source_to_code(self.get_data(self.path), self.path)

    @classmethod
    def find_spec(cls, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name.startswith(_USER_MODULE) else None
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = cls(name, spec.loader.path)
        return spec


def import_file(path: Path) -> Any:
    """Import under a new name each time, so that a run's copy is never mistaken for the user's original."""
    if not path.is_file():
        raise SimrealError(f"The code {path} does not exist. Check the YAML file that names it.")
    if _FromSource not in sys.meta_path:
        sys.meta_path.insert(0, _FromSource)
    loader = _FromSource(f"{_USER_MODULE}{next(_imports)}", str(path.absolute()))
    spec = importlib.util.spec_from_file_location(
        loader.name, path, loader=loader, submodule_search_locations=[str(path.parent.resolve())]
    )
    assert spec
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    loader.exec_module(module)
    return module


def is_from_file(module: str) -> bool:
    """Whether `import_file` made that module, whose name then means nothing to another process."""
    return module.startswith(_USER_MODULE)


def model_path(name: str, folder: Path) -> Path:
    """`simreal:FILE` and `gymnasium:FILE` are models that those packages ship. Any other is relative to `folder`."""
    package, _, file = name.partition(":")
    if package == "gymnasium":
        return Path(str(import_module(package).__file__)).parent / "envs" / "mujoco" / "assets" / file
    return ENVS / file if package == "simreal" else folder / name


def all_shipped(group: str) -> dict[str, Path]:
    return {path.stem: path for path in sorted((CONFIGS / group).glob("*.yaml"))}


def shipped(group: str, name: str) -> Path:
    """The file of one of simreal's own presets, whatever a user's config folder holds."""
    if name not in (presets := all_shipped(group)):
        raise unknown(group, name, presets)
    return presets[name]
