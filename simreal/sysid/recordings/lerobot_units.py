"""What a LeRobot dataset's numbers are in radians.

LeRobot writes degrees, or percent of the range that its calibration found; a gripper always goes from 0 to 100.
Its servos count 4096 ticks a turn, so the spacing of the readings shows the scale, whichever it is.
"""

import logging
import math
from collections.abc import Mapping
from pathlib import Path

import mujoco
import numpy as np

from simreal._util.errors import SimrealError, listed
from simreal.runtime.drivers.feetech import ServoCalibration, read_calibration
from simreal.runtime.drivers.servo_bus import TICK
from simreal.sim.model import names
from simreal.sysid.recordings.columns import Linear, Unit

_DEGREES_PER_TICK = 360 / 4095
_FEWEST_VALUES = 12
_NEAR = 2e-4  # of a tick's size. A range that is one tick longer changes it by more

log = logging.getLogger(__name__)


def resolve_units(
    label: str,
    columns: Mapping[str, np.ndarray],
    named: Mapping[str, Unit],
    calibration: Path | None,
    model: mujoco.MjModel,
) -> dict[str, Unit | Linear]:
    """By joint. `named` are the user's, which serve where the readings settle nothing."""
    arm = [joint for joint in columns if not _is_gripper(joint)]
    ticks = {
        joint: tick
        for joint, values in columns.items()
        if (tick := _tick_size(values)) and not math.isclose(tick, TICK, rel_tol=0.01)
    }
    servos = read_calibration(calibration) if calibration else {}
    if calibration and (missing := [joint for joint in columns if joint not in servos]):
        raise SimrealError(f"{calibration} has no entry for {listed(missing)}. Is it this arm's?")
    are_degrees = [math.isclose(ticks[joint], _DEGREES_PER_TICK, rel_tol=_NEAR) for joint in arm if joint in ticks]
    found: Unit | None = ("deg" if all(are_degrees) else "signed_percent") if are_degrees else None
    if found == "signed_percent" and not all(
        np.abs(columns[joint]).max() <= 100 and 200 / ticks.get(joint, 1) < 4097 for joint in arm
    ):
        found, ticks = None, {}  # some other servo's ticks
    for joint in (joint for joint in arm if found and isinstance(named.get(joint), str) and named[joint] != found):
        raise SimrealError(
            f"{label}: by the spacing of its readings, {joint} is in {found}, not {named[joint]}. "
            "Leave units.joint_pos out."
        )
    if not found and calibration and not named:
        raise SimrealError(
            f"The readings of {label} do not show their unit. Add units.joint_pos=deg, or signed_percent."
        )
    units: dict[str, Unit | Linear] = {}
    for joint in columns:
        unit = named.get(joint, found)
        if _is_gripper(joint) and (found or (unit in ("deg", "signed_percent") and set(named.values()) == {unit})):
            unit = unit if isinstance(unit, float) else "percent"
        if unit is not None:
            units[joint] = _of_joint(joint, unit, ticks.get(joint) if found else None, servos.get(joint), model)
    if found:
        log.info("%s is in %s.", label, "degrees" if found == "deg" else "percent of its calibration's ranges")
    return units


def _is_gripper(joint: str) -> bool:
    return joint.endswith("gripper")


def _tick_size(values: np.ndarray) -> float | None:
    """If all readings lie a whole number of one step apart."""
    distinct = np.unique(values[np.isfinite(values)])
    if len(distinct) < _FEWEST_VALUES:
        return None
    steps = np.diff(distinct) / np.diff(distinct).min()
    is_whole = np.abs(steps - steps.round()) < 0.02 + 3e-4 * steps
    return float(np.ptp(distinct) / steps.round().sum()) if is_whole.all() and np.median(steps) < 50 else None


def _of_joint(
    joint: str, unit: Unit, tick: float | None, servo: ServoCalibration | None, model: mujoco.MjModel
) -> Unit | Linear:
    """Zero is the middle of the travel; a gripper's is its closed stop."""
    if unit not in ("percent", "signed_percent"):
        return Linear(TICK / _DEGREES_PER_TICK, 0) if unit == "deg" and (tick or servo) else unit
    is_reversed = bool(servo and servo.drive_mode)
    if servo:
        stated = (100 if unit == "percent" else 200) / (servo.range_max - servo.range_min)
        if tick and not math.isclose(tick, stated, rel_tol=0.01):
            raise SimrealError(
                f"The readings of {joint} were made with another range than the calibration's. Leave calibration out."
            )
        tick = stated
    if not tick:
        return unit
    closed = model.jnt_range[names(model, "joint").index(joint), 0] + is_reversed * 100 * TICK / tick
    return Linear((-1 if is_reversed else 1) * TICK / tick, closed if unit == "percent" else 0)
