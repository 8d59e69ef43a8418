"""The checks before torque: that a controller fits a wiring, and that the robot is as the wiring says."""

import statistics
import time

import numpy as np

from simreal._util.errors import SimrealError
from simreal.runtime import attitude
from simreal.runtime.drivers.base import State
from simreal.runtime.faults import Fault
from simreal.runtime.guard import Guard, readings_of
from simreal.runtime.monitors import InputMonitor
from simreal.runtime.robot import WiredRobot
from simreal.runtime.wiring import Wiring
from simreal.spec.goal_spaces import GOAL_INPUTS
from simreal.spec.interface import Interface
from simreal.spec.manifest import Manifest

GAIN_TOLERANCE = 0.05
_LENGTH_TOLERANCE = 0.05
_TRIAL_READS = 9
_REVERSED_HEADING = np.cos(np.radians(150 / 2))  # of a level quaternion's w


def check_names(interface: Interface, wiring: Wiring, needs_imu: bool = True) -> None:
    outputs, kind = interface.outputs.names, interface.outputs.drive
    if kind != wiring.accepts:
        raise SimrealError(f"The bundle's outputs are of the kind '{kind}', and this robot accepts {wiring.accepts}.")
    if sorted(outputs) != sorted(wiring.driven):
        raise SimrealError(
            f"The bundle drives {', '.join(outputs)}; the wiring, {', '.join(wiring.driven)}.\n"
            "Joints are matched by name. Is this bundle for this robot?"
        )
    if unlike := sorted({*interface.outputs.wheels} ^ {*wiring.wheels}):
        raise SimrealError(f"'{unlike[0]}' is a wheel in only one of the bundle and the wiring. See its `wheel`.")
    for reading in ("joint_pos", "joint_vel"):
        for name in interface.elements.get(reading, ()):
            if name not in wiring.joints:
                raise SimrealError(f"The bundle reads the joint '{name}', which the wiring lacks. Add it there.")
    if needs_imu and interface.inputs.keys() & {"gyro", "orientation"} and not wiring.imu:
        raise SimrealError("The bundle needs an IMU, and the wiring has no `imu` section.")


def check_fit(interface: Interface, robot: WiredRobot) -> None:
    check_names(interface, robot.wiring)
    if (watchdog := robot.driver.watchdog) and watchdog < 2 * interface.dt:
        raise SimrealError(f"driver.watchdog={watchdog:g} is under two of this bundle's periods. Raise it.")
    if interface.outputs.drive == "position":
        for name, home in zip(interface.outputs.names, interface.outputs.home, strict=True):
            low, high = robot.wiring.joints[name].range or (home, home)
            if not low <= home <= high:
                raise SimrealError(f"The bundle's home for {name}, {home:g}, is outside the wiring's range.")


def check_same_robot(manifest: Manifest, wiring: Wiring) -> None:
    """Robots of one family share their joints' names."""
    for name, joint in wiring.joints.items():
        trained = manifest.link_lengths.get(name)
        if joint.link_length is None or trained is None:
            continue
        if abs(trained - joint.link_length) > _LENGTH_TOLERANCE * joint.link_length + 0.002:
            raise SimrealError(
                f"The bundle was trained for another robot: the link before {name} is {trained:.4g} m long in its "
                f"model, and {joint.link_length:.4g} m in the wiring. Train on this robot's model."
            )


def _check_limits(wiring: Wiring, state: State) -> None:
    """A limit that nothing is held against would only seem to protect."""
    stated = wiring.guard.model_dump(exclude_defaults=True)
    needs: dict[str, object] = {"voltage": state.voltage, "max_temperature": state.temperature}
    needs |= dict.fromkeys(("max_tilt_degrees", "start_tilt_degrees"), wiring.imu)
    if blind := [key for key, reading in needs.items() if key in stated and reading is None]:
        raise SimrealError(f"guard.{blind[0]} cannot be enforced, since this robot gives no reading for it. Remove it.")
    for key in ("max_step", "max_error"):
        if wiring.accepts != "position" and np.isfinite(wiring.each(key)).any():
            raise SimrealError(f"{key} is for position servos, and this robot accepts {wiring.accepts}. Remove it.")


def _check_gains(interface: Interface, robot: WiredRobot) -> None:
    guard = Guard(robot.wiring, interface)
    gains = guard.kp, guard.kd
    for gain, wanted, offered in zip(("kp", "kd"), gains, robot.driver.gains(*gains), strict=True):
        offered = robot.wiring.each(gain, np.nan) if offered is None else offered
        for place in guard.outputs:
            name = robot.joints[place]
            if np.isnan(offered[place]):
                raise SimrealError(f"This driver cannot set {gain}. State what the joint has, as joints.{name}.{gain}.")
            if abs(offered[place] - wanted[place]) > GAIN_TOLERANCE * wanted[place] + 1e-3:
                raise SimrealError(
                    f"The bundle was trained with {gain}={wanted[place]:.4g} at {name}, and the robot can have "
                    f"{offered[place]:.4g}. Train with the robot's gains."
                )


def check_robot(interface: Interface, robot: WiredRobot, manifest: Manifest | None = None) -> State:
    """Reads it a few times, and returns its last state."""
    if robot.wiring.stored_zeros not in (None, robot.driver.stored_zeros):
        raise SimrealError("The zeros stored in the robot have changed since its calibration. Run `simreal calibrate`.")
    seconds = []
    try:
        for _ in range(_TRIAL_READS):
            started, raw = time.monotonic(), robot.read_raw()
            seconds.append(time.monotonic() - started)
        state = robot.in_model_terms(raw)
        if robot.wiring.imu:
            _check_imu(robot, raw, state)
        guard = Guard(robot.wiring, interface)
        guard.admit(state)
        guard.inspect(state)
        _check_sources(interface, state)
        InputMonitor(interface, manifest.seen_in_training if manifest else {}).check(state)
    except Fault as fault:
        is_outside = "outside its range" in str(fault)
        remedy = "\nMove it by hand, or run `simreal calibrate` if it is not there." if is_outside else ""
        raise SimrealError(f"The robot is not ready: {fault}. No torque was switched on.{remedy}") from None
    _check_limits(robot.wiring, state)
    if interface.outputs.drive == "position":
        _check_gains(interface, robot)  # only now, since they may depend on the supply
    if (typical := statistics.median(seconds)) > interface.dt:
        raise SimrealError(
            f"A new reading takes {1000 * typical:.1f} ms, and the bundle's period is {1000 * interface.dt:g} ms. "
            "Speed the bus up, or train with a longer task.dt."
        )
    return state


def _check_sources(interface: Interface, state: State) -> None:
    offered = readings_of(state)
    for name, elements in interface.elements.items():
        if name not in offered and name not in ("command", *GOAL_INPUTS):
            raise SimrealError(f"The bundle needs '{name}', and the robot has no source for it. See docs/sources.md.")
        if name in state.external and np.shape(given := offered[name]) != (len(elements),):
            raise SimrealError(f"The bundle needs {len(elements)} numbers of '{name}', and gets {np.size(given)}.")


def _check_imu(robot: WiredRobot, raw: State, state: State) -> None:
    """A level robot's quaternion, read in the wrong order, is tilted; or near a heading of zero, it faces backwards."""
    if state.orientation is None or not robot.wiring.imu:
        raise Fault("the wiring has an IMU, and the driver gives no readings of one")
    order, most = robot.wiring.imu.order, robot.wiring.guard.start_tilt_degrees
    other = "xyzw" if order == "wxyz" else "wxyz"
    otherwise = robot.base_orientation(raw, other)
    would_be_level = attitude.tilt_degrees(otherwise) <= most
    if (tilt := attitude.tilt_degrees(state.orientation)) > most:
        hint = f"imu.order should be {other}" if would_be_level else "imu.order or imu.mounting is wrong"
        raise Fault(f"it reads as tilted by {tilt:.0f}°. If it is level, {hint}")
    if would_be_level and abs(state.orientation[0]) < _REVERSED_HEADING < abs(otherwise[0]):
        raise Fault(f"at this heading, imu.order could as well be {other}. Turn it by a quarter turn, and try again")
