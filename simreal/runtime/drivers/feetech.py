"""Feetech STS servos, as in the SO-101. Not by the maker's SDK, whose import name LeRobot's copy also claims."""

import json
import time
from itertools import cycle
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field, PositiveFloat, RootModel

from simreal._util.errors import SimrealError, one_line, require_known
from simreal._util.settings import MAX_YAML_BYTES, Settings, parse
from simreal._util.storage import read_text
from simreal.runtime.drivers.base import Command, State, decode_faults
from simreal.runtime.drivers.serial_port import SerialConfig
from simreal.runtime.drivers.servo_bus import TICK, Register, Reply, ServoBus, column

HEADER = b"\xff\xff"
BROADCAST = 0xFE
SYNC_READ, SYNC_WRITE = 0x82, 0x83
MODEL = Register(3, 2)
REPLY_DELAY = Register(7)
LOWEST, HIGHEST = Register(9, 2), Register(11, 2)
MAX_TORQUE = Register(16, 2)
P_GAIN, D_GAIN, I_GAIN = Register(21), Register(22), Register(23)
PROTECTION_CURRENT = Register(28, 2)
HOMING_OFFSET = Register(31, 2)
MODE = Register(33)
OVERLOAD_TORQUE = Register(36)
TORQUE = Register(40)
ACCELERATION = Register(41)
GOAL = Register(42, 2)
GOAL_TIME = Register(44, 2)
GOAL_SPEED = Register(46, 2)
TORQUE_LIMIT = Register(48, 2)
POSITION = Register(56, 2)
SPEED = Register(58, 2)
LOAD = Register(60, 2)
VOLTAGE = Register(62)
TEMPERATURE = Register(63)
STATUS = Register(65)
MAX_ACCELERATION = Register(85)
PHASE = Register(18)
# What LeRobot sets, so that an arm moves here as it does there.
_SETTINGS = {REPLY_DELAY: 0, D_GAIN: 32, I_GAIN: 0, MAX_ACCELERATION: 254, ACCELERATION: 254}
_GRIPPER_SETTINGS = {MAX_TORQUE: 500, PROTECTION_CURRENT: 250, OVERLOAD_TORQUE: 25}
_FULL_TORQUE = 1000
_KP_PER_P, _RATED_VOLTS = 0.5546, 7.4  # an STS3215's. P sets a duty, so stiffness goes with the supply
_MOST_VOLTS = 9.0  # above it, the servo is the 12 V kind, which has the same model number and another motor
_MULTI_TURN = 0x10
_USUAL_SPEEDS = 0x0C
_TORQUE_READ_EVERY = 0.0175  # seconds. Reaching back to that register doubles a read's time on the wire
_ERRORS = {0: "wrong voltage", 1: "angle sensor error", 2: "overheated", 3: "overcurrent", 5: "overloaded"}


class FeetechConfig(SerialConfig):
    calibration: Path | None = None
    """LeRobot's file for this arm. A servo's zero is then the middle of its range, as there."""
    models: list[int] = [777]  # noqa: RUF012
    low_stops: dict[str, float] = Field(default={})
    """With a calibration: what these joints read on their lower stop. That then fixes their zero, as a jaw needs."""
    kp_per_p: PositiveFloat | None = None
    """Nm/rad for each unit of the P register, on your supply. By default, a 7.4 V STS3215's at the measured voltage."""
    torque_limits: dict[str, Annotated[float, Field(gt=0, le=1)]] = Field(default={})
    """Shares of full torque. A joint named gripper has half unless it is listed."""
    emulated_volts: float = Field(default=5.0, ge=1, le=25)
    """The supply of an emulator."""


class ServoCalibration(Settings):
    id: int
    drive_mode: int = 0  # flips only LeRobot's percent scales
    homing_offset: int
    range_min: int
    range_max: int


def read_calibration(path: Path) -> dict[str, ServoCalibration]:
    """LeRobot's file, by joint."""
    text = read_text(path, MAX_YAML_BYTES, "a calibration")
    try:
        content = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise SimrealError(f"{path} is not LeRobot's calibration, which is JSON: {one_line(error)}.") from None
    entries = parse(RootModel[dict[str, ServoCalibration]], content, path.name).root
    for name, entry in entries.items():
        if not 0 <= entry.range_min < entry.range_max < 4096:
            raise SimrealError(f"{path} gives '{name}' no range within 0 to 4095. Calibrate it in LeRobot again.")
    return entries


def encode(id_: int, instruction: int, parameters: bytes) -> bytes:
    body = bytes([id_, len(parameters) + 2, instruction]) + parameters
    return HEADER + body + bytes([~sum(body) & 0xFF])


def _sign_and_magnitude(values: np.ndarray, sign_bit: int) -> np.ndarray:
    return np.where(values >> sign_bit & 1, -1, 1) * (values & (1 << sign_bit) - 1)


class Feetech(ServoBus):
    Config = FeetechConfig
    config: FeetechConfig
    accepts = ("position",)
    model_register = MODEL
    torque_register = TORQUE

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.calibration = self._read_calibration(self.config.calibration) if self.config.calibration else []
        require_known("joint in driver.low_stops", self.config.low_stops, self.joints)
        require_known("joint in driver.torque_limits", self.config.torque_limits, self.joints)
        self.centre = np.full(len(self.ids), 2048.0)
        for place, each in enumerate(self.calibration):
            stop = self.config.low_stops.get(self.joints[place])
            self.centre[place] = (each.range_min + each.range_max) / 2 if stop is None else each.range_min - stop / TICK
        self.shares = {"gripper": _GRIPPER_SETTINGS[MAX_TORQUE] / _FULL_TORQUE} | self.config.torque_limits
        self.volts = _RATED_VOLTS
        self.own_limits = np.full(len(self.ids), _FULL_TORQUE)
        # Replies carry no sequence number. Asking for another length each time tells a late one from the one awaited.
        self.ends = cycle(range(STATUS.address + 1, STATUS.address + 7))
        self.torque_read_at = 0.0

    def _read_calibration(self, path: Path) -> list[ServoCalibration]:
        entries = read_calibration(path)
        for name, at in zip(self.joints, self.ids, strict=True):
            if name not in entries or entries[name].id != at:
                raise SimrealError(f"{path} does not give '{name}' the id {at}, as the wiring does. Is it this arm's?")
        return [entries[name] for name in self.joints]

    def meaning(self) -> Any:
        entries = [each.model_dump() for each in self.calibration]
        return [*entries, self.config.low_stops] if entries and self.config.low_stops else entries

    def open(self) -> None:
        settings = self._connect(VOLTAGE)
        self.volts = max(1.0, float(np.median(column(settings, VOLTAGE))) / 10)
        self.own_limits = np.minimum(column(settings, MAX_TORQUE), column(settings, TORQUE_LIMIT))
        for name, each in zip(self.joints, settings, strict=True):
            if each.of(MODE) != 0:
                raise SimrealError(f"{name} is in mode {each.of(MODE)}. Set its register 33 to 0, for position.")
            if each.of(PHASE) & _MULTI_TURN:
                raise SimrealError(f"{name} counts whole turns, which its goals do not. Clear bit 4 of register 18.")
            if each.of(PHASE) & _USUAL_SPEEDS != _USUAL_SPEEDS:
                raise SimrealError(f"{name} may read its speed 50 times too low. Set bits 2 and 3 of register 18.")
        offsets = _sign_and_magnitude(column(settings, HOMING_OFFSET), 11)
        self.stored_zeros = offsets.tolist()
        for name, stored, known in zip(self.joints, offsets, self.calibration, strict=False):
            if stored != known.homing_offset:  # the servo applies it, so it is only compared here
                raise SimrealError(
                    f"{name} holds the homing offset {stored}, and {self.config.calibration} says "
                    f"{known.homing_offset}. The file is old, or another arm's."
                )
        self.limits = column(settings, LOWEST), column(settings, HIGHEST)
        if (self.limits[0] >= self.limits[1]).any():
            raise SimrealError("A servo has no position limits, as in multi-turn use. Set its registers 9 and 11.")

    def read(self) -> State:
        now = time.monotonic()
        first = TORQUE if now > self.torque_read_at + _TORQUE_READ_EVERY else POSITION
        replies = self.read_all(first.address, next(self.ends) - first.address)
        self.torque_read_at = now if first is TORQUE else self.torque_read_at
        faults = decode_faults(self.joints, [each.error | each.of(STATUS) for each in replies], _ERRORS)
        ticks = _sign_and_magnitude(column(replies, POSITION), 15)
        return State(
            position=(ticks - self.centre) * TICK,
            velocity=_sign_and_magnitude(column(replies, SPEED), 15) * TICK,
            load=_sign_and_magnitude(column(replies, LOAD), 10) / 1000,
            temperature=column(replies, TEMPERATURE),
            voltage=column(replies, VOLTAGE) / 10,
            enabled=column(replies, TORQUE) == 1 if first is TORQUE else None,
            faults=faults + self.outside_limits(ticks),
        )

    def _kp_per_p(self) -> float:
        if self.config.kp_per_p is None and self.volts > _MOST_VOLTS:
            raise SimrealError(f"At {self.volts:g} V these are not 7.4 V servos. Give their driver.kp_per_p.")
        return self.config.kp_per_p or _KP_PER_P * self.volts / _RATED_VOLTS

    def _p(self, kp: np.ndarray) -> np.ndarray:
        return np.rint(kp / self._kp_per_p()).clip(1, 254).astype(int)

    def gains(self, kp: np.ndarray, kd: np.ndarray) -> tuple[np.ndarray, None]:
        for name, driven, limit in zip(self.joints, self.driven, self.own_limits, strict=True):
            if driven and limit < _FULL_TORQUE and name not in self.shares:  # someone chose it, so it is not raised
                raise SimrealError(
                    f"{name} is limited to {limit / _FULL_TORQUE:g} of its torque. Set its registers 16 and 48 to "
                    f"{_FULL_TORQUE}; or train with that limit, and state it as driver.torque_limits.{name}."
                )
        return self._p(kp) * self._kp_per_p(), None

    def _goal(self, command: Command) -> tuple[Register, np.ndarray]:
        return GOAL, np.rint(command.position / TICK + self.centre).clip(*self.limits).astype(int)

    def enable(self, command: Command) -> None:
        self.set_and_confirm(*self._goal(command))  # first, since this can switch torque on
        limits = np.rint([_FULL_TORQUE * self.shares.get(name, 1) for name in self.joints]).astype(int)
        self._ensure(TORQUE_LIMIT, limits, np.isin(self.joints, list(self.shares)))
        for register, value in _GRIPPER_SETTINGS.items():
            self._ensure(register, limits if register is MAX_TORQUE else value, np.isin(self.joints, "gripper"))
        for register, values in (_SETTINGS | {P_GAIN: self._p(command.kp), GOAL_TIME: 0, GOAL_SPEED: 0}).items():
            self._ensure(register, values, self.driven)
        self.set_and_confirm(TORQUE, 1)

    def _ensure(self, register: Register, values: Any, where: np.ndarray) -> None:
        """Writes only what differs: most of these are in EEPROM, which wears."""
        if differing := self.unconfirmed(register, values, where & self.driven):
            self.set_and_confirm(register, values, np.isin(self.joints, differing))

    def _sync_write(self, register: Register, ids_and_data: bytes) -> None:
        self.port.send(encode(BROADCAST, SYNC_WRITE, bytes([register.address, register.size]) + ids_and_data))

    def _sync_read(self, start: int, size: int, ids: list[int]) -> dict[int, Reply]:
        self.port.send(encode(BROADCAST, SYNC_READ, bytes([start, size, *ids])))
        received = b""
        replies = {}
        for chunk in self.port.incoming():
            received += chunk
            while (at := received.find(HEADER)) >= 0 and len(frame := received[at : at + size + 6]) == size + 6:
                is_valid = frame[2] in ids and frame == encode(frame[2], frame[4], frame[5:-1])
                if is_valid:
                    replies[frame[2]] = Reply(frame[4], start, frame[5:-1])
                received = received[at + (len(frame) if is_valid else 1) :]
            if len(replies) == len(ids):
                break
        return replies
