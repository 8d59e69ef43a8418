"""The low-level DDS interface of Unitree's Go2."""

import math
import threading
import time
from contextlib import suppress
from typing import Any, ClassVar

import numpy as np
from cyclonedds.core import DDSException
from cyclonedds.pub import DataWriter
from cyclonedds.sub import DataReader
from pydantic import Field, PositiveFloat

from simreal._util.errors import SimrealError, one_line
from simreal.runtime.drivers import unitree_dds as dds
from simreal.runtime.drivers import unitree_messages as messages
from simreal.runtime.drivers.base import BusError, Command, Driver, DriverConfig, State, WrappingClock, decode_faults
from simreal.runtime.drivers.unitree_motion import MotionSwitcher

_POLL_SECONDS = 0.0005
_LISTENING_SECONDS = 0.3  # another sender is there if it has sent within this long
_ANSWER_SECONDS = 2.0
_SWITCH_ON_SECONDS = 0.5
_REMOTE_SECONDS = 0.5
_REPEAT_SECONDS = 0.004
# The two ways to stop in Unitree's own deployment code.
_STOP_BUTTONS = {"Select": messages.SELECT, "L2+B": messages.L2 | messages.B}


class UnitreeConfig(DriverConfig):
    interface: str
    """The network interface that leads to the robot."""
    domain: int = Field(default=0, ge=0, le=232)
    check_crc: bool = True
    check_mode: bool = True
    """False for firmware that has no motion switcher to ask."""
    remote: bool = True
    """False to run without the remote as an e-stop."""
    simulator: bool = False
    """For Unitree's simulator, whose states have only the joints, the IMU and a gamepad's buttons."""
    discovery_seconds: PositiveFloat = 10.0


class Unitree(Driver):
    Config: ClassVar[type[UnitreeConfig]] = UnitreeConfig
    config: UnitreeConfig
    accepts = ("position", "torque")
    turns_wheels = True
    command_layout = messages.LOW_CMD
    state_layout = messages.LOW_STATE
    wiring_name = "go2"
    how_to_rest = "Lay the robot down"

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._require_ids(range(self.command_layout["motor_cmd"].shape[0]))
        self.clock = WrappingClock(2**32, 1e-3)
        self.lost = np.zeros(0)
        self.command = np.zeros((), self.command_layout)
        self.message: Any = None
        self.sending = threading.Lock()
        self.repeater: threading.Thread | None = None
        self.switcher: MotionSwitcher | None = None
        self.needs_remote = self.config.remote
        self.remote_heard_at = self.sender_heard_at = self.enabled_at = -math.inf
        self.was_on = np.zeros(len(self.ids), bool)

    def open(self) -> None:
        """A rival for the motors is left to `read` to report, so that a stop can always follow."""
        try:
            network = dds.Network(self.config.interface, self.config.domain, self.command_layout, self.state_layout)
        except DDSException as error:
            raise SimrealError(f"DDS cannot use the interface {self.config.interface}: {one_line(error)}.") from None
        self.network = network
        self.states = DataReader(network.participant, network.states, network.only_newest)
        self.writer = DataWriter(network.participant, network.commands, network.only_newest)
        self.others = DataReader(network.participant, network.commands, network.only_newest)
        if self.config.check_mode and not self.config.simulator:
            self.switcher = MotionSwitcher(network)
        self._fill_header(dds.to_record(self._take(self.config.discovery_seconds), self.state_layout))
        began = time.monotonic()
        while time.monotonic() - began < (_LISTENING_SECONDS if self._service() is not None else _ANSWER_SECONDS):
            time.sleep(0.01)
        if self.config.simulator:
            self.closed = threading.Event()
            self.repeater = threading.Thread(target=self._repeat, daemon=True)
            self.repeater.start()

    def _fill_header(self, first_state: np.ndarray) -> None:
        self.command["head"] = (0xFE, 0xEF)
        self.command["level_flag"] = 0xFF

    def _take(self, seconds: float) -> Any:
        deadline = time.monotonic() + seconds
        while True:
            is_overdue = time.monotonic() > deadline
            if samples := dds.take(self.states):
                return samples[0]
            if is_overdue:
                raise BusError("no message on rt/lowstate")
            time.sleep(_POLL_SECONDS)

    def read(self) -> State:
        record = dds.to_record(self._take(self.config.timeout), self.state_layout)
        motors = record["motor_state"][self.ids]
        buttons = int.from_bytes(record["wireless_remote"][messages.BUTTONS].tobytes(), "little")
        pressed = [name for name, bits in _STOP_BUTTONS.items() if buttons & bits == bits]
        state = State(
            position=motors["q"].astype(float),
            velocity=motors["dq"].astype(float),
            load=motors["tau_est"].astype(float),
            gyro=record["imu_state"]["gyroscope"].astype(float),
            orientation=record["imu_state"]["quaternion"].astype(float),
            faults=[f"the remote's {name} was pressed" for name in pressed] + self._rivals(),
        )
        if not self.config.simulator:
            self._add_health(state, record)
        elif self._voltage(record).any():
            state.faults.append(f"it has a battery, so it is no simulator. Use the wiring {self.wiring_name}")
        return state

    def _add_health(self, state: State, record: np.ndarray) -> None:
        """What only a robot reports."""
        state.voltage = self._voltage(record)
        if not state.voltage.any() and not record["crc"]:
            raise BusError(
                f"rt/lowstate has no checksum or voltage. For a simulator, use the wiring {self.wiring_name}_sim"
            )
        if self.config.check_crc and record["crc"] != dds.checksum(record):
            raise BusError("rt/lowstate has a wrong checksum")
        self._add_motor_health(state, record)
        state.clock = self.clock(int(record["tick"]))
        state.enabled = self._enabled(record["motor_state"]["mode"][self.ids] != 0)
        if record["wireless_remote"].any():
            self.remote_heard_at = time.monotonic()
        elif self.needs_remote and time.monotonic() - self.remote_heard_at > _REMOTE_SECONDS:
            state.faults.append("the remote is silent, so it is no e-stop. Switch it on, or set driver.remote=false")
        if self._service() is None:
            state.faults.append("its motion switcher does not answer CheckMode, so its motion service may be active")

    def _voltage(self, record: np.ndarray) -> np.ndarray:
        return np.full(len(self.ids), float(record["power_v"]))

    def _add_motor_health(self, state: State, record: np.ndarray) -> None:
        motors = record["motor_state"][self.ids]
        before = self.lost
        self.lost = motors["lost"]
        if len(before) and (silent := np.array(self.joints)[self.lost != before].tolist()):
            raise BusError(f"the robot lost the replies of {', '.join(silent)}")
        state.temperature = motors["temperature"].astype(np.int8).astype(float)
        state.faults += decode_faults(self.joints, motors["reserve"][:, 0].tolist(), {})

    def _enabled(self, is_on: np.ndarray) -> np.ndarray:
        """The first states after `enable` were measured before its command arrived."""
        self.was_on |= is_on
        return is_on | (~self.was_on & (time.monotonic() - self.enabled_at < _SWITCH_ON_SECONDS))

    def _service(self) -> str | None:
        return self.switcher.poll() if self.switcher else ""

    def _rivals(self) -> list[str]:
        """Whatever else commands the motors. Messages count, not writers: DDS lists a dead one for seconds."""
        if dds.take(self.others):
            self.sender_heard_at = time.monotonic()
        if service := self._service():
            return [f"its own motion service, '{service}', is active. {self.how_to_rest}, and switch that off"]
        if time.monotonic() - self.sender_heard_at < _LISTENING_SECONDS:
            return ["something else sends on rt/lowcmd. End that program, or the robot's own motion service"]
        return []

    def _refuse_rivals(self) -> None:
        if rivals := self._rivals():
            raise SimrealError(rivals[0])

    def enable(self, command: Command) -> None:
        self._refuse_rivals()
        self.enabled_at = time.monotonic()
        self.was_on[:] = False
        self.write(command)

    def write(self, command: Command) -> None:
        self._send(command, self.driven)

    def stop(self, command: Command | None) -> None:
        if self.message is None:  # a robot that only another controller holds up must not be dropped
            self._refuse_rivals()
        self._send(command or Command(*np.zeros((4, len(self.ids)))), self.driven & bool(command))
        self._refuse_rivals()  # one would override the stop
        self.needs_remote &= bool(command)  # a limp robot, as in calibration, needs no e-stop

    def _send(self, command: Command, is_on: np.ndarray) -> None:
        fields = (is_on, command.position, command.kp, command.kd, *command.speed_and_effort())
        for name, values in zip(("mode", "q", "kp", "kd", "dq", "tau"), fields, strict=True):
            self.command["motor_cmd"][name][self.ids] = values
        self.command["crc"] = dds.checksum(self.command)
        try:
            with self.sending:
                self.message = dds.to_message(self.command)
                self.writer.write(self.message)
        except DDSException as error:
            raise BusError(f"DDS could not send: {one_line(error)}") from None
        if not self.writer.get_publication_matched_status().current_count:
            raise BusError("nothing listens to rt/lowcmd")

    def _repeat(self) -> None:
        """Unitree's simulator in Python runs its PD law only when a command arrives, and 50 Hz is too slow for that."""
        while not self.closed.wait(_REPEAT_SECONDS):
            with self.sending, suppress(DDSException):
                if self.message is not None:
                    self.writer.write(self.message)

    def close(self) -> None:
        if self.repeater:
            self.closed.set()
            self.repeater.join()
        self.switcher = None
        for entity in ("states", "writer", "others", "network"):  # Cyclone frees each with its last reference
            vars(self).pop(entity, None)
