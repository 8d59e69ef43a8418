"""Mapping a log's columns to joints, and its units to SI."""

import math
from typing import Annotated, Literal, NamedTuple

import mujoco
import numpy as np

from simreal._util.errors import SimrealError, listed, require_known, unknown
from simreal._util.settings import ONE_OR_MORE, Settings
from simreal.sysid.recordings.sheet import Sheet

Names = Annotated[list[str] | dict[str, str], ONE_OR_MORE]
Unit = Literal["rad", "deg", "rpm", "percent", "signed_percent"] | float
UnitList = Annotated[list[Unit], ONE_OR_MORE]

SECONDS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
_FACTORS = {"rad": 1.0, "deg": math.pi / 180, "rpm": math.pi / 30}
_DEFAULT_PREFIXES = {
    "joint_pos": ("joint_pos", "/joint_states.position", "observation.state", "*/joint_states.position", "*.feedback"),
    "joint_vel": ("joint_vel", "/joint_states.velocity", "*/joint_states.velocity"),
    "command": ("sent", "output", "action", "*.reference"),
}


class Linear(NamedTuple):
    scale: float
    offset: float


class Columns(Settings):
    """Each of the three is a list, or a mapping by joint, or the common prefix of several columns' names."""

    time: str | None = None
    joint_pos: Names | None = None
    joint_vel: Names | None = None
    """An empty list leaves them out."""
    command: Names | None = None
    enabled: str | None = None
    """Zero while the motors are off."""
    kp: str | None = None
    """The servos' stiffness, where it was not the model's."""


class Units(Settings):
    """A number is the factor to SI units. Velocities, and a servo's commands, have the positions' unit by default."""

    time: Literal["s", "ms", "us", "ns"] = "s"
    joint_pos: UnitList | None = None
    joint_vel: UnitList | None = None
    command: UnitList | None = None
    kp: float = 1.0


def require_column(sheet: Sheet, name: str) -> str:
    if (found := sheet.find(name)) is None:
        raise unknown(f"column in {sheet.label}:", name, sheet.names)
    return found


def match(sheet: Sheet, key: str, given: list[str] | dict[str, str] | None, orders: list[list[str]]) -> dict[str, str]:
    """Maps joints to columns. `orders` lists the joint orders that a list may follow, the complete one first."""
    joints = orders[0]
    if given is not None and not given:
        return {}
    if isinstance(given, dict):
        require_known(f"joint in columns.{key}:", given, joints)
        return {joint: require_column(sheet, given[joint]) for joint in joints if joint in given}
    if given is None or (len(given) == 1 and not sheet.find(given[0])):
        for prefix in given or _DEFAULT_PREFIXES[key]:
            if found := {joint: own for joint in joints if (own := _column_of(sheet, prefix, joint))}:
                return found
        if given is None:
            return {}
        numbered = (f"{given[0]}.{index}" for index in range(len(sheet.names)))
        given = [name for name in numbered if sheet.find(name)] or given
    columns = [require_column(sheet, name) for name in given]
    if len(set(columns)) < len(columns):
        raise SimrealError(f"columns.{key} names one column twice. Each joint needs its own.")
    for order in orders:
        if len(order) == len(columns):
            return dict(zip(order, columns, strict=True))
    needed = f"{len(orders[-1])}: {listed(orders[-1], 24)}"
    raise SimrealError(f"columns.{key} has {len(columns)} columns, and the model needs {needed}.")


def _column_of(sheet: Sheet, prefix: str, joint: str) -> str | None:
    if prefix.startswith("*"):  # any topic, if only one has this joint
        found = [name for name in sheet.names if name.endswith(f"{prefix[1:]}.{joint}")]
        return found[0] if len(found) == 1 else None
    candidates = (joint, f"{joint}.pos", f"main_{joint}")  # the last two are LeRobot's names for a motor
    return next(filter(None, (sheet.find(f"{prefix}.{name}") for name in candidates)), None)


def by_joint(key: str, units: list[Unit] | None, joints: list[str]) -> dict[str, Unit]:
    if units and len(units) not in (1, len(joints)):
        raise SimrealError(f"units.{key} has {len(units)} units. Give one, or one for each of: {listed(joints, 24)}.")
    return dict(zip(joints, (units or []) * len(joints), strict=False))


def to_si(
    values: np.ndarray, unit: Unit | Linear, model: mujoco.MjModel, joint: int, is_rate: bool = False
) -> np.ndarray:
    """A percentage, which starts at 0 or at -100, refers to the joint's range in the model."""
    if isinstance(unit, Linear):
        return values * unit.scale + unit.offset * (not is_rate)
    if unit not in ("percent", "signed_percent"):
        return values * (_FACTORS[unit] if isinstance(unit, str) else unit)
    if joint < 0 or not model.jnt_limited[joint]:
        raise SimrealError(f"The unit {unit} is of a joint's range, and a joint of the model has none. Give it one.")
    low, high = model.jnt_range[joint]
    least = 0 if unit == "percent" else -100
    return (values - least * (not is_rate)) * (high - low) / (100 - least) + low * (not is_rate)
