"""The one control loop, for robots and twins: read, inspect, decide, limit, write. All is matched by name."""

import math
from typing import Any, Protocol

import numpy as np

from simreal._util.errors import SimrealError
from simreal.runtime.commands import CommandSource, Readings
from simreal.runtime.drivers.base import Command, State
from simreal.runtime.faults import Fault
from simreal.runtime.guard import Guard, readings_of
from simreal.runtime.monitors import FreezeDetector, InputMonitor, RateMonitor, TrackingMonitor
from simreal.runtime.wiring import Wiring
from simreal.spec.interface import Interface
from simreal.spec.manifest import Manifest


class ControlLaw(Protocol):
    """As much of `Controller` as the loop uses."""

    interface: Interface
    identity: dict[str, Any]
    """What a log records of it: its "task", and any checksums."""
    extra_names: list[str]
    extras: Readings

    def reset(self) -> None: ...

    def step(self, readings: Readings) -> np.ndarray: ...


class Robot(Protocol):
    """States and commands are in the model's terms, and in the wiring's order of joints."""

    wiring: Wiring

    @property
    def measured_at(self) -> float: ...

    def read(self) -> State: ...

    def write(self, command: Command) -> None: ...


class ControlLoop:
    """It has no clock: a twin moves on when it is written to, and `RealTimeLoop` keeps time for a robot."""

    def __init__(
        self,
        law: ControlLaw,
        robot: Robot,
        commands: CommandSource,
        state: State,
        is_dry: bool = False,
        manifest: Manifest | None = None,
    ) -> None:
        """`state` has passed the checks before torque. A dry loop sends nothing. A `manifest` says what is usual."""
        self.law = law
        self.robot = robot
        self.commands = commands
        self.state = state
        self.is_dry = is_dry
        self.dt = law.interface.dt
        self.guard = Guard(robot.wiring, law.interface)
        self.guard.admit(state)
        self.is_monitored = self.guard.limits.stale_periods < math.inf  # all but a twin without a wiring are
        self.frozen = FreezeDetector(robot.wiring, self.dt)
        self.rates = RateMonitor(self.guard.joints)
        self.inputs = InputMonitor(law.interface, manifest.seen_in_training if manifest else {})
        trial = manifest and manifest.twin_trial
        self.tracking = TrackingMonitor(robot.wiring, self.dt, trial.tracking_errors if trial else {})
        self.command = self.guard.at_rest(state)
        self.home = np.array(law.interface.outputs.home) * self.guard.is_servo
        self.is_clamped = np.zeros(len(self.home), bool)
        self.places = {
            name: [self.guard.joints.index(joint) for joint in elements]
            for name, elements in law.interface.elements.items()
            if name in ("joint_pos", "joint_vel")
        }

    def follow_law(self, row: Readings, elapsed: float) -> None:
        """One step, `elapsed` seconds after the start. `row` gets what a log keeps, as far as the step came."""
        self.read(row, has_torque=not self.is_dry)
        row |= self.commands.supply(elapsed + self.dt / 2, self.in_law_order(row))
        try:
            row["output"] = output = self._decide(self.in_law_order(row))
        except SimrealError as error:
            raise Fault(str(error).rstrip(".")) from None
        self.guard.frame += not self.is_dry  # a robot that is sent nothing does not follow a clip
        row["extra"] = np.ravel(list(self.law.extras.values()))
        fade = min(1, (elapsed + self.dt) / max(self.dt, self.guard.limits.fade_seconds))
        if not self.commands.permits(self.law.extras):
            output = self.guard.sent(self.command)
        elif fade < 1 and not self.is_dry:
            output = self.home + fade * (output - self.home)
        self._send(row, output)

    def follow_target(self, row: Readings, output: np.ndarray) -> None:
        """One step without the control law, as in a ramp."""
        self.read(row, has_torque=not self.is_dry)
        self._send(row, output)

    def in_law_order(self, row: Readings) -> Readings:
        return row | {name: row[name][places] for name, places in self.places.items()}

    def read(self, row: Readings, has_torque: bool) -> None:
        measured_before = self.robot.measured_at
        state = self.robot.read()
        row |= readings_of(state) | health_of(state)
        self.guard.inspect(state, has_torque)
        if self.is_monitored:
            seconds = max(0, self.robot.measured_at - measured_before)
            if has_torque:
                self.frozen.check(state, self.command)
                self.guard.refuse_jump(self.state, state, seconds)
            self.inputs.check(state)
            self.rates.check(self.state, state, min(seconds, 2 * self.dt))  # what a rate did in a longer gap is unknown
        self.state = state  # only now, since a hold aims at it

    def _decide(self, readings: Readings) -> np.ndarray:
        return self.law.step(readings)

    def _send(self, row: Readings, output: np.ndarray) -> None:
        self.command = self.guard.limit(output, self.state)
        sent = self.guard.sent(self.command)
        self.is_clamped = np.abs(sent - output) > 1e-9
        if not self.is_dry:
            self.tracking.add(self.guard.tracking_error)
            if self.is_monitored:
                self.tracking.check()
            self.robot.write(self.command)
            row["sent"] = sent


def health_of(state: State) -> Readings:
    measures = {name: getattr(state, name) for name in ("load", "temperature", "voltage")}
    return {name: values for name, values in measures.items() if values is not None}
