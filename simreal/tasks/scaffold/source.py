"""Finding and opening a robot: a URDF, an MJCF file, or a name in MuJoCo Menagerie."""

import re
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import mujoco

from simreal._util.errors import SimrealError, one_line, require_known
from simreal._util.storage import read_text
from simreal.sim.model import load_spec
from simreal.tasks.scaffold.conventions import Conventions
from simreal.tasks.scaffold.macros import expand
from simreal.tasks.scaffold.urdf import Urdf

MAX_BYTES = 20_000_000


class Source(NamedTuple):
    name: str
    spec: mujoco.MjSpec
    max_speeds: dict[str, float]
    """By joint. Only a URDF has them."""
    is_urdf: bool = True


def open_robot(robot: str, scratch: Path, notes: list[str], conventions: Conventions, xacro: dict[str, Any]) -> Source:
    """Meshes that had to be converted are in `scratch`."""
    is_file = Path(robot).exists() or Path(robot).suffix or Path(robot).name != robot
    path = Path(robot) if is_file else _from_menagerie(robot)
    if path.is_dir():
        raise SimrealError(f"robot={robot} is a folder. Name the URDF or MJCF file in it.")
    text = read_text(path, MAX_BYTES, "a robot's file")
    if "<xacro:" in re.sub(r"<!--.*?(-->|$)", "", text, flags=re.DOTALL):
        text = expand(path, xacro)
        notes.append("Expanded its xacro macros.")
    elif xacro:
        raise SimrealError(f"xacro gives arguments to macros, and {path} has none. Leave it out.")
    name = path.stem.partition(".")[0] if is_file else robot
    if "<robot" not in text or "<worldbody" in text:
        if given := [key for key, value in conventions._asdict().items() if value]:
            raise SimrealError(f"{given[0]} is for a URDF. An MJCF file states its units, and has z up.")
        return Source(name, load_spec(path), {}, is_urdf=False)
    urdf = Urdf(path, text, scratch, notes, conventions)
    return Source(name, urdf.repaired_spec(), urdf.max_speeds())


def _from_menagerie(name: str) -> Path:
    if not find_spec("mujoco_menagerie"):
        raise SimrealError(f"{name} does not exist. For MuJoCo Menagerie's names, run: pip install mujoco-menagerie")
    import mujoco_menagerie as menagerie

    require_known("file or Menagerie robot", [name], menagerie.names())
    try:
        return menagerie.get(name).xml(menagerie.get(name).default_model)
    except menagerie.MenagerieError as error:
        raise SimrealError(
            f"Cannot get {name} from MuJoCo Menagerie: {one_line(error)}.\n"
            "Without a network, set MENAGERIE_ROOT to a clone of it."
        ) from None
