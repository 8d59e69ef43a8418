"""Finding the named YAML files behind `task=`, `algo=` and `randomization=`, and the classes they name."""

import os
from importlib import import_module
from pathlib import Path
from typing import Any

from simreal.data import CONFIGS
from simreal.errors import unknown

SEARCH_PATH_VARIABLE = "SIMREAL_CONFIG_DIR"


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


def shipped(group: str, name: str) -> Path:
    """The file of one of simreal's own presets, whatever a user's config folder holds."""
    presets = {path.stem: path for path in sorted((CONFIGS / group).glob("*.yaml"))}
    if name not in presets:
        raise unknown(group, name, presets)
    return presets[name]
