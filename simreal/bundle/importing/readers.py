"""Choosing where a policy's description comes from: its toolkit's files, a shipped description, or the user's."""

import logging
from fnmatch import filter as matches
from itertools import repeat
from pathlib import Path
from typing import Any

from pydantic import RootModel

from simreal._util import presets
from simreal._util.errors import SimrealError, listed
from simreal._util.settings import Choice, merge, parse, read_yaml, split_choice
from simreal.bundle.importing.description import PER_JOINT, Description, Found
from simreal.bundle.importing.files import beside
from simreal.bundle.importing.holosoma import read_holosoma
from simreal.bundle.importing.isaac_lab import read_isaac_lab
from simreal.bundle.importing.mjlab import read_mjlab
from simreal.bundle.importing.robot import Robot
from simreal.bundle.importing.source import Source
from simreal.bundle.importing.unitree import read_deploy
from simreal.spec.patterns import by_name

GROUP = "import"
_ABOUT = ("summary", "network")  # what a shipped description says of itself

log = logging.getLogger(__name__)


def describe_policy(source: Source, choice: Choice | None, robot: Robot) -> Description:
    """A description that has an observation stands alone. Any other changes what the policy's own files say."""
    given = _given(choice, robot)
    found: Found = {}
    if "observation" not in given or "joints" not in given:
        order = parse(RootModel[list[str] | None], given.get("joints"), "description.joints").root
        found = _from_toolkit(source, robot, order)
        given |= {"joints": found["joints"]} if "joints" in found else {}  # its reader has gone by the order
    if not {"observation", "default_pose"} <= {*found, *given}:
        found = _recognized(source, robot) | found
    values = _changed(found, given, robot)
    if "observation" not in values:
        raise SimrealError(
            f"Nothing says what {source.path} observes: it has no metadata, no deploy.yaml, env.yaml or IO descriptors "
            f"lie beside it, and no shipped description has this robot and {source.width} inputs.\n"
            f"Add description=FILE (see docs/import.md), or one of: {', '.join(presets.available(GROUP))}."
        )
    if "joints" not in values:
        raise SimrealError("The policy's joint order is missing. List it under `joints` in its description.")
    description = parse(Description, values, "description").for_robot(robot.joints)
    if undriven := [name for name in description.joints if name not in robot.servos]:
        raise SimrealError(f"The policy drives {listed(undriven)}, where the task's model has no position servo.")
    return description


def _given(choice: Choice | None, robot: Robot) -> Found:
    name, changes = split_choice(choice)
    if name is None:
        return changes
    if name in presets.available(GROUP) or not (Path(name).exists() or Path(name).suffix):
        return _changed(_shipped(presets.find(GROUP, name), robot), changes, robot)
    return _changed(_read(Path(name)), changes, robot)


def _read(path: Path) -> Found:
    return {key: value for key, value in read_yaml(path).items() if key not in _ABOUT}


def _changed(found: Found, changes: Found, robot: Robot) -> Found:
    """A change by name or pattern leaves the other joints as they were, in whichever form those were given."""
    values = merge(found, changes)
    for key in (key for key in PER_JOINT if isinstance(changes.get(key), dict) and found.get(key) is not None):
        earlier = found[key]
        if not isinstance(earlier, dict):
            numbers = earlier if isinstance(earlier, list) else repeat(earlier)
            earlier = dict(zip(values.get("joints", ()), numbers, strict=False))
        what = f"joint in {key}"
        values[key] = by_name(earlier, robot.joints, what) | by_name(changes[key], robot.joints, what)
    return values


def _shipped(path: Path, robot: Robot) -> Found:
    """It may tell how to hold joints that this model lacks."""
    found = _read(path)
    for key in PER_JOINT:
        if isinstance(values := found.get(key), dict):
            found[key] = {pattern: value for pattern, value in values.items() if matches(robot.joints, pattern)}
    return found


def _from_toolkit(source: Source, robot: Robot, order: list[str] | None) -> Found:
    path, metadata = source.path, source.metadata
    if deploy := beside(path, "deploy.yaml"):
        log.info("Reading Unitree's %s", deploy)
        return read_deploy(deploy, robot.servos, order)
    if "observation_names" in metadata:
        log.info("Reading mjlab's metadata in %s", path)
        return read_mjlab(path, metadata, robot.servos, order)
    if "dof_names" in metadata:
        log.info("Reading holosoma's metadata in %s", path)
        return read_holosoma(path, metadata, order)
    environment, descriptors = beside(path, "env.yaml"), beside(path, "*[iI][oO]_[dD]escriptors*.yaml")
    if environment or descriptors:
        log.info("Reading Isaac Lab's %s", " and ".join(str(each) for each in (environment, descriptors) if each))
        return read_isaac_lab(environment, descriptors, beside(path, "agent.yaml"), robot.joints, order)
    return {}


def _recognized(source: Source, robot: Robot) -> Found:
    """The shipped description with this network's ports and widths, and this robot's joints."""
    own = {"ports": source.ports, "inputs": source.width, "actions": source.action_size}
    fitting: dict[str, dict[str, Any]] = {}
    for name, path in presets.available(GROUP).items():
        content = read_yaml(path)
        if content.get("network") == own and {*content["joints"]} <= {*robot.servos}:
            fitting[name] = content

    def is_in_the_robots_order(name: str) -> bool:
        """Robots of one maker share their joints' names."""
        joints = fitting[name]["joints"]
        return joints == [each for each in robot.servos if each in joints]

    names = list(filter(is_in_the_robots_order, fitting)) or list(fitting)
    if len(names) > 1:
        raise SimrealError(f"The descriptions {listed(names)} all fit this policy. Name one, with description=.")
    if not names:
        return {}
    log.info(
        "Taking the description %s, for the network's ports, its %d inputs and the robot's joints: %s.",
        *(names[0], source.width, fitting[names[0]]["summary"]),
    )
    return _shipped(presets.find(GROUP, names[0]), robot)
