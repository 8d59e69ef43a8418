"""Sanity checks that catch wrong units, signs and columns in a log, which a fit would silently absorb."""

import mujoco
import numpy as np
from scipy.integrate import cumulative_trapezoid

from simreal._util.errors import SimrealError
from simreal.sysid.recordings.sheet import Sheet

STAND_ADVICE = "Put it on a stand with its base fixed and its legs free, and record with `simreal excite stand=true`."
_MAX_PERIOD = 0.15  # s
_MAX_JOINT_SPEED = 150.0  # rad/s
_STILL_BASE = 0.1  # rad/s, averaged over a few readings so that noise does not count
_LIKELY_CAUSES = {
    180 / np.pi: "velocities are in degrees a second. Add units.joint_vel=deg",
    np.pi / 180: "positions are in degrees. Add units.joint_pos=deg units.joint_vel=rad",
    30 / np.pi: "velocities are in turns a minute. Add units.joint_vel=rpm",
    1e3: "time is in milliseconds. Add units.time=ms",
    1e-3: "time is in seconds. Leave units.time out",
    -1.0: "they have opposite signs. Add units.joint_vel=-1, or units.joint_pos=-1 units.joint_vel=1",
}


def degrees_error(where: str, evidence: str, key: str = "joint_pos") -> SimrealError:
    return SimrealError(
        f"{where} {evidence}, so it does not seem to be in radians.\n"
        f"For degrees, add units.{key}=deg. For LeRobot's -100 to 100, signed_percent; for ticks, a factor."
    )


def check_order(sheet: Sheet, time: np.ndarray, rows: np.ndarray) -> None:
    if len(backwards := rows[1:][np.diff(time) < 0]):
        raise SimrealError(
            f"{sheet.label}, {sheet.place(backwards[0])}: time runs backwards.\n"
            "Sort the rows; or if it holds several recordings, number them in a column named episode."
        )


def check_rate(label: str, time: np.ndarray) -> None:
    period = np.median(np.diff(time))
    if period > _MAX_PERIOD:
        name, unit = ("milli", "ms") if period < 150 else ("micro", "us") if period < 150e3 else ("nano", "ns")
        raise SimrealError(
            f"The samples of {label} are {period:.3g} s apart, which is too slow to fit.\n"
            f"If its time is in {name}seconds, add units.time={unit}."
        )
    if period < 2e-5:
        raise SimrealError(f"The samples of {label} are only {period:.3g} s apart. Check units.time.")


def unwrapped(position: np.ndarray) -> np.ndarray:
    """Unwraps the angle of a joint with no limits, if its readings stay within one turn."""
    jumps = np.diff(position, prepend=position[0])
    is_wrap = (np.abs(np.abs(jumps) - 2 * np.pi) < 1) & (np.ptp(position) < 2 * np.pi + 0.01)
    return position - 2 * np.pi * np.cumsum(np.sign(jumps) * is_wrap)


def check_velocity(where: str, time: np.ndarray, position: np.ndarray, velocity: np.ndarray) -> None:
    """The integral of the velocity, over short spans, must be the change of position."""
    marks = np.arange(time[0], time[-1], max(0.05, 2 * np.median(np.diff(time))))
    ends = np.unique(np.searchsorted(time, marks))
    is_whole = np.diff(time[ends]) < 0.4
    moved = np.diff(position[ends])[is_whole]
    integrated = np.diff(cumulative_trapezoid(velocity, time, initial=0)[ends])[is_whole]
    if len(moved) < 10 or np.ptp(position) < 0.05:
        return
    ratio = integrated @ moved / (moved @ moved + 1e-30)
    if not 0.4 < ratio < 1.6:
        causes = [cause for factor, cause in _LIKELY_CAUSES.items() if 0.6 < ratio / factor < 1.4]
        raise SimrealError(
            f"{where}: the velocity is {ratio:.3g} times the position's rate of change.\n"
            + (f"It seems that {causes[0]}." if causes else "Check its column and unit, or add 'columns.joint_vel=[]'.")
        )


def check_position(where: str, time: np.ndarray, position: np.ndarray, model: mujoco.MjModel, joint: int) -> None:
    low, high = model.jnt_range[joint]
    farthest = position[np.abs(position - (low + high) / 2).argmax()]
    if model.jnt_limited[joint] and abs(farthest - (low + high) / 2) > 0.75 * (high - low) + 0.1:
        raise degrees_error(where, f"gets to {farthest:.3g}, far outside the joint's range of {low:.3g} to {high:.3g}")
    if (speed := np.quantile(np.abs(np.diff(position)), 0.9) / np.median(np.diff(time))) > _MAX_JOINT_SPEED:
        raise degrees_error(where, f"moves at {speed:.0f} a second")


def check_command(where: str, command: np.ndarray, reached: np.ndarray, model: mujoco.MjModel, actuator: int) -> None:
    """`reached` has the positions of a servo's joint. A target among those is sound, whatever the ctrlrange."""
    low, high = model.actuator_ctrlrange[actuator]
    least, most = reached.min(initial=low), reached.max(initial=high)
    is_far = np.abs(command - (least + most) / 2) > 2 * (most - least) + 0.5
    if model.actuator_ctrllimited[actuator] and is_far.mean() > 0.2:
        raise SimrealError(
            f"{where} gets to {command[np.abs(command).argmax()]:.3g}, "
            f"far outside the ctrlrange of {low:.3g} to {high:.3g}.\n"
            "Give its unit, as units.command=deg or as a factor; or check that the model has this kind of actuator."
        )


def check_base_is_fixed(sheet: Sheet, is_on_stand: bool) -> None:
    """Refuses a log of a floating-base model, unless it was recorded on a stand."""
    axes = [sheet.read(name) for axis in "xyz" if (name := sheet.find(f"gyro.{axis}"))]
    gyro = [values[np.isfinite(values)] for values in axes]
    if any(len(each) > 5 and np.convolve(each, np.ones(5) / 5, "valid").std() > _STILL_BASE for each in gyro):
        raise SimrealError(f"The base moves in {sheet.label}, and a walking log cannot be fitted.\n{STAND_ADVICE}")
    if not (is_on_stand or sheet.facts.task == "excite"):
        raise SimrealError(
            f"The model's base floats, and {sheet.label} does not have its state, so a walking log cannot be fitted.\n"
            f"{STAND_ADVICE} If this log was made so, add stand=true."
        )
