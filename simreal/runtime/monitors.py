"""Faults that show only over time: readings that are frozen or in the wrong unit, and joints that do not follow."""

import math
from collections.abc import Mapping

import numpy as np

from simreal.runtime import attitude
from simreal.runtime.drivers.base import Command, State
from simreal.runtime.faults import Fault
from simreal.runtime.wiring import Wiring
from simreal.spec.goal_spaces import labels_of
from simreal.spec.interface import OBJECT_POSITION, Interface

_TRAVEL = 0.01  # rad or m: more than a count of any usable encoder
_REST = 0.05  # a speed that a joint at rest may report: CAN's codes have none for zero
_TARGET_CHANGE = 0.1  # rad or m
_EFFORT_CHANGE = 0.25  # of max_effort
_RESPONSE_SECONDS = 0.15
_MEMORY_SECONDS = 0.5  # the time constant over which errors and rates are averaged
_LEAST_ERROR, _UNKNOWN_ERROR = 0.25, 0.5  # rad: the tracking error allowed with and without a trial on twins
_STUMBLE_SECONDS = 0.5  # a leg that catches a shove is far from its target for up to this long
_EXCESS_ANGLE, _EXCESS_YAW = 0.25, 2.0  # rad that a rate may add up to beyond its angle. Some IMUs give no heading
_RATE_FACTOR = 3  # degrees give 57 times the angle's rate, and rpm 9.5 times
_INPUT_MARGIN = 3  # times the size of what training saw
_OBJECT_MARGIN = 0.025  # m


class FreezeDetector:
    """Identical readings are normal at rest. They are a fault if they report a speed, or ignore a new command."""

    def __init__(self, wiring: Wiring, dt: float) -> None:
        self.joints = list(wiring.joints)
        self.dt = dt
        self.periods = wiring.guard.stale_periods
        self.effort_change = _EFFORT_CHANGE * wiring.each("max_effort")
        self.is_servo = wiring.accepts == "position"
        self.last = np.full((3, len(self.joints)), math.nan)
        self.repeats = np.zeros(len(self.joints))
        self.last_imu = np.zeros(7)
        self.imu_repeats = 0
        self.ignored_for = 0.0
        self.when_still: Command | None = None

    def check(self, state: State, in_force: Command) -> None:
        now = np.array([state.position, state.velocity, state.velocity if state.load is None else state.load])
        is_same = now == self.last
        self.last = now
        self.repeats = (self.repeats + 1) * is_same[:2].all(0)
        travel = (np.abs(state.velocity) - _REST) * self.repeats * self.dt
        is_frozen = (self.repeats >= self.periods) & (travel > _TRAVEL)
        if is_frozen.any():
            raise Fault(f"the state of {self.joints[is_frozen.argmax()]} is frozen")

        if state.gyro is not None and state.orientation is not None:
            imu = np.concatenate([state.gyro, state.orientation])
            self.imu_repeats = (self.imu_repeats + 1) * (imu == self.last_imu).all()
            self.last_imu = imu
            if self.imu_repeats >= self.periods and np.abs(state.gyro).max() * self.imu_repeats * self.dt > _TRAVEL:
                raise Fault("the state of the IMU is frozen")

        if self.when_still is None or not is_same.all():
            self.when_still = in_force
            self.ignored_for = 0.0
        elif self.ignored_for or self._differs(in_force, self.when_still, state):
            self.ignored_for += self.dt
            if self.ignored_for > max(_RESPONSE_SECONDS, self.periods * self.dt):
                raise Fault("the robot's state is frozen, or it does not follow its commands")

    def _differs(self, command: Command, before: Command, state: State) -> bool:
        if self.is_servo:
            return bool((np.abs(command.position - before.position) > _TARGET_CHANGE).any())
        # Friction may hold a joint against an effort, but the load that it reports must follow.
        return state.load is not None and bool((np.abs(command.effort - before.effort) > self.effort_change).any())


class TrackingMonitor:
    """A servo that stays far from its target is dead or blocked. How far is usual, the bundle's twins have shown."""

    def __init__(self, wiring: Wiring, dt: float, usual: Mapping[str, float]) -> None:
        self.joints = list(wiring.joints)
        self.share = 1 - math.exp(-dt / _MEMORY_SECONDS)
        self.error = np.zeros(len(self.joints))
        self.largest = np.zeros(len(self.joints))
        quarter = np.ptp(wiring.each("range", (0, math.inf)), axis=1) / 4  # so that it suits a slide too
        allowed = [
            max(min(_LEAST_ERROR, cap), 2 * usual[joint]) if joint in usual else min(_UNKNOWN_ERROR, cap)
            for joint, cap in zip(self.joints, quarter, strict=True)
        ]
        stated = wiring.each("max_error")
        self.allowed = np.where(np.isfinite(stated), stated, allowed)
        self.patience = round(_STUMBLE_SECONDS / dt) if wiring.imu else 0
        self.steps_off = np.zeros(len(self.joints))

    def add(self, error: np.ndarray) -> None:
        self.error += self.share * (error - self.error)
        self.largest = np.maximum(self.largest, np.abs(self.error))
        self.steps_off = (self.steps_off + 1) * (np.abs(self.error) > self.allowed)

    def check(self) -> None:
        if (is_off := self.steps_off > self.patience).any():
            place = int(is_off.argmax())
            raise Fault(
                f"{self.joints[place]} does not follow: it stays {abs(self.error[place]):.2f} from its target, "
                f"and its max_error is {self.allowed[place]:.2f}"
            )


class RateMonitor:
    """A rate that adds up to far more than its angle has moved is in another unit."""

    def __init__(self, joints: list[str]) -> None:
        self.joints = joints
        self.integrated = np.zeros(len(joints))
        self.travelled = np.zeros(len(joints))
        self.integrated_turn = np.zeros(3)
        self.turned = 0.0

    def check(self, before: State, state: State, seconds: float) -> None:
        kept = math.exp(-seconds / _MEMORY_SECONDS)
        self.integrated = kept * self.integrated + seconds * (before.velocity + state.velocity) / 2
        self.travelled = kept * self.travelled + np.abs(state.position - before.position)
        if (is_off := np.abs(self.integrated) > _EXCESS_ANGLE + _RATE_FACTOR * self.travelled).any():
            joint = self.joints[is_off.argmax()]
            raise Fault(f"{joint} moves far less than its velocity says: that is not in rad/s, or its angle is frozen")
        if state.gyro is None or before.gyro is None or state.orientation is None or before.orientation is None:
            return
        self.integrated_turn = kept * self.integrated_turn + seconds * (before.gyro + state.gyro) / 2
        turn = attitude.multiply(before.orientation * attitude.CONJUGATE, state.orientation)
        self.turned = kept * self.turned + 2 * math.atan2(np.linalg.norm(turn[1:]), abs(turn[0]))
        tilt = np.linalg.norm(np.cross(self.integrated_turn, attitude.gravity_direction(state.orientation)))
        excess = max(tilt - _EXCESS_ANGLE, np.linalg.norm(self.integrated_turn) - _EXCESS_YAW)
        if excess > _RATE_FACTOR * self.turned:
            raise Fault("the IMU turns far less than its gyro says: that is not in rad/s, or its orientation is frozen")


class InputMonitor:
    """An external input far beyond all that training saw is in another unit or frame, or its source has lost track."""

    def __init__(self, interface: Interface, seen: Mapping[str, tuple[float, float]]) -> None:
        self.seen = {
            (name, index, label): seen[label]
            for name, each in interface.inputs.items()
            if each.role == "external"
            for index, label in enumerate(labels_of(name, each.elements))
            if label in seen
        }

    def check(self, state: State) -> None:
        for (name, index, label), (low, high) in self.seen.items():
            is_object = name == OBJECT_POSITION  # an arm would swing after it
            margin = _OBJECT_MARGIN if is_object else _INPUT_MARGIN * max(high - low, abs(low), abs(high), 0.1)
            if name in state.external and not low - margin <= (value := state.external[name][index]) <= high + margin:
                cause = (
                    "the object is out of reach, or not in the arm's frame"
                    if is_object
                    else "it may not be in SI units"
                )
                raise Fault(f"{label} is {value:.4g}, and training saw {low:.3g} to {high:.3g}, so {cause}")
