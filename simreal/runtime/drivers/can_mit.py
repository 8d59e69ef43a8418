"""CAN motors in MIT mode, through python-can: CubeMars' AK series and Damiao's DM series."""

import errno
import struct
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Literal

import can
import numpy as np
from pydantic import Field, PositiveFloat

from simreal._util.errors import SimrealError, one_line
from simreal._util.settings import Settings
from simreal.runtime.drivers.base import POLL_SLEEP, BusError, Command, Driver, DriverConfig, State
from simreal.runtime.drivers.serial_port import as_bus_error

CLEAR_ERRORS, ENABLE, DISABLE = (b"\xff" * 7 + last for last in (b"\xfb", b"\xfc", b"\xfd"))
MAX_KP, MAX_KD = 500.0, 5.0
# Damiao's registers are reached through one id.
_SERVICE_ID = 0x7FF
_QUERY, _READ, _WRITE = 0xCC, 0x33, 0x55
_TIMEOUT_REGISTER, _TIMEOUT_UNIT = 9, 50e-6
_RANGE_REGISTERS = {"position": 21, "velocity": 22, "torque": 23}
_MODE_REGISTER, _MIT_MODE = 10, 1
_TEMPERATURE_OFFSET = -40  # °C, which a CubeMars motor sends as 0
_DAMIAO_ERRORS = {8: "overvoltage", 9: "undervoltage", 10: "overcurrent", 11: "driver overheated"}
_DAMIAO_ERRORS |= {12: "rotor overheated", 14: "overloaded"}
_OFF, _ON, _TIMED_OUT = 0, 1, 13  # the last is only off, once the deployment that it ended is over

Frame = tuple[int, bytes]  # an arbitration id, and data


class Ranges(Settings):
    """The firmware's full-scale values. A wrong one silently rescales everything, so there are no defaults."""

    position: PositiveFloat
    velocity: PositiveFloat
    torque: PositiveFloat


class CanConfig(DriverConfig):
    maker: Literal["cubemars", "damiao"]
    ranges: Ranges | dict[str, Ranges]
    """For all joints, or by joint."""
    interface: str = "socketcan"
    channel: str = "can0"
    options: dict[str, Any] = Field(default={})
    """More arguments of `can.Bus`."""
    watchdog: float = Field(default=0.1, gt=0, le=10)
    """Only Damiao's motors have one."""


def _quantize(value: float, low: float, high: float, bits: int) -> int:
    """The top code is never used, so that a saturated command cannot spell one of the special frames."""
    return int(min(max((value - low) / (high - low) * (2**bits - 1), 0), 2**bits - 2))


def _as_received(gains: np.ndarray, most: float) -> np.ndarray:
    return np.array([_quantize(each, 0, most, 12) * most / 0xFFF for each in gains])


def encode(ranges: Ranges, position: float, velocity: float, kp: float, kd: float, torque: float) -> bytes:
    codes = _quantize(position, -ranges.position, ranges.position, 16)
    rest = (velocity, -ranges.velocity, ranges.velocity), (kp, 0, MAX_KP), (kd, 0, MAX_KD)
    for value, low, high in (*rest, (torque, -ranges.torque, ranges.torque)):
        codes = codes << 12 | _quantize(value, low, high, 12)
    return codes.to_bytes(8)


def decode(ranges: Ranges, reply: bytes) -> tuple[float, ...]:
    codes = int.from_bytes(reply[1:6])
    shares = (codes >> 24) / 0xFFFF, (codes >> 12 & 0xFFF) / 0xFFF, (codes & 0xFFF) / 0xFFF
    return tuple((2 * share - 1) * most for share, (_, most) in zip(shares, ranges, strict=True))


class CanMit(Driver):
    """A motor sends its state only in reply to a frame, so a read repeats the last command."""

    Config = CanConfig
    config: CanConfig
    accepts = ("position", "torque")
    turns_wheels = True

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.is_damiao = self.config.maker == "damiao"
        self._require_ids(range(1, 16 if self.is_damiao else 128))  # Damiao's replies have four bits for it
        given = self.config.ranges
        if isinstance(given, dict) and (missing := [name for name in self.joints if name not in given]):
            raise SimrealError(f"driver.ranges has none for '{missing[0]}'. Add its motor's.")
        self.ranges = [given[name] if isinstance(given, dict) else given for name in self.joints]
        self.watchdog = self.config.watchdog if self.is_damiao else None
        self.reading_releases = not self.is_damiao
        self.bus: Any = None
        self.last_frames: dict[int, bytes] = {}

    def meaning(self) -> Any:
        return [each.model_dump() for each in self.ranges]

    def open(self) -> None:
        config = self.config
        # SLCAN's own time-out would add a millisecond to each poll of an empty port.
        polling = {"timeout": POLL_SLEEP} if config.interface == "slcan" else {}
        options = {"bitrate": 1_000_000} | polling | config.options
        try:
            self.bus = can.Bus(config.channel, config.interface, ignore_config=True, **options)
        except (can.CanError, OSError, ValueError, TypeError) as error:
            raise SimrealError(f"Cannot open {config.interface} {config.channel}: {one_line(error)}.") from None
        if not self.is_damiao:
            return
        for quantity, register in _RANGE_REGISTERS.items():
            for name, ranges, value in zip(self.joints, self.ranges, self._service(_READ, register), strict=True):
                stored = struct.unpack("<f", value)[0]
                declared = getattr(ranges, quantity)
                if not abs(stored - declared) <= 1e-3 * declared:
                    raise SimrealError(f"{name}'s {quantity} range is {stored:g}, and driver.ranges says {declared:g}.")
        for name, value in zip(self.joints, self._service(_READ, _MODE_REGISTER), strict=True):
            if (mode := int.from_bytes(value, "little")) != _MIT_MODE:  # it would answer all the same
                raise SimrealError(f"{name} is in control mode {mode}. Set it to MIT, with the maker's tool.")

    def read(self) -> State:
        replies = self._poll()
        position, velocity, load = np.transpose(list(map(decode, self.ranges, replies)))
        state = State(position, velocity, load)
        for name, reply in zip(self.joints, replies, strict=True):
            if self.is_damiao and (status := reply[0] >> 4) not in (_OFF, _ON, _TIMED_OUT):
                state.faults.append(f"{name}: {_DAMIAO_ERRORS.get(status, f'error {status}')}")
            elif not self.is_damiao and any(reply[7:]):
                state.faults.append(f"{name}: error {reply[7]}")
        if self.is_damiao:
            state.temperature = np.array([max(reply[6:]) for reply in replies])
            state.enabled = np.array([reply[0] >> 4 == _ON for reply in replies])
        elif all(len(reply) == 8 for reply in replies):
            state.temperature = np.array([reply[6] + _TEMPERATURE_OFFSET for reply in replies])
        return state

    def _poll(self) -> list[bytes]:
        queries = {at: (_SERVICE_ID, struct.pack("<HB5x", at, _QUERY)) for at in self.ids}
        frames = queries if self.is_damiao else {at: (at, DISABLE) for at in self.ids}
        frames |= {at: (at, frame) for at, frame in self.last_frames.items()}
        return self._require_replies(self._exchange(frames, self._sender))

    def gains(self, kp: np.ndarray, kd: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return _as_received(kp, MAX_KP), _as_received(kd, MAX_KD)

    def _frames(self, command: Command) -> dict[int, bytes]:
        speed, torque = command.speed_and_effort()
        rows = zip(self.ranges, command.position, speed, command.kp, command.kd, torque, strict=True)
        return {at: encode(*row) for at, driven, row in zip(self.ids, self.driven, rows, strict=True) if driven}

    def _command(self, frames: dict[int, bytes]) -> dict[int, bytes | None]:
        return self._exchange({at: (at, frame) for at, frame in frames.items()}, self._sender)

    def enable(self, command: Command) -> None:
        if self.watchdog:
            self._service(_WRITE, _TIMEOUT_REGISTER, round(self.watchdog / _TIMEOUT_UNIT))
            # Only those that need it: clearing also drops the torque of a motor that is holding.
            expired = [at for at, reply in zip(self.ids, self._poll(), strict=True) if reply[0] >> 4 == _TIMED_OUT]
            self._require_replies(self._command(dict.fromkeys(expired, CLEAR_ERRORS)))
        self.write(command)  # a motor may wake under the last command that it received
        self._require_replies(self._command(dict.fromkeys(self.last_frames, ENABLE)))
        self.write(command)

    def write(self, command: Command) -> None:
        self.last_frames = self._frames(command)
        self._require_replies(self._command(self.last_frames))

    def stop(self, command: Command | None) -> list[str]:
        self.last_frames = {} if command is None else self._frames(command)
        replies = self._command(self.last_frames or dict.fromkeys(self.ids, DISABLE))
        is_on = command is not None
        failed = [at for at, got in replies.items() if not got or (self.is_damiao and (got[0] >> 4 == _ON) != is_on)]
        if self.watchdog and is_on and not failed:
            self._service(_WRITE, _TIMEOUT_REGISTER, 0)
        return [self.joints[self.ids.index(at)] for at in failed]

    def _service(self, action: int, register: int, value: int = 0) -> list[bytes]:
        heads = {struct.pack("<HBB", at, action, register): at for at in self.ids}
        frames = {at: (_SERVICE_ID, head + struct.pack("<I", value)) for head, at in heads.items()}
        replies = self._exchange(frames, lambda data: heads.get(data[:4]) if len(data) == 8 else None)
        return [reply[4:] for reply in self._require_replies(replies)]

    def _sender(self, data: bytes) -> int | None:
        if self.is_damiao:
            return data[0] & 0xF if len(data) == 8 else None
        return data[0] if len(data) in (6, 8) else None

    def _exchange(self, frames: dict[int, Frame], sender: Callable[[bytes], int | None]) -> dict[int, bytes | None]:
        replies: dict[int, bytes | None] = dict.fromkeys(frames)
        with as_bus_error(self.config.channel):
            deadline = time.monotonic() + self.config.timeout
            while self._receive(0) is not None and time.monotonic() < deadline:
                pass  # late replies
            for address, data in frames.values():
                self._send(can.Message(arbitration_id=address, data=data, is_extended_id=False))
            deadline = time.monotonic() + self.config.timeout
            while None in replies.values():
                remaining = deadline - time.monotonic()
                if (reply := self._receive(max(0, remaining))) and (at := sender(reply)) in replies:
                    replies[at] = reply
                elif remaining <= 0:
                    break
        return replies

    def _send(self, message: can.Message) -> None:
        """SocketCAN queues about ten frames, and refuses more without waiting."""
        deadline = time.monotonic() + self.config.timeout
        while True:
            try:
                return self.bus.send(message, self.config.timeout)
            except can.CanOperationError as error:
                if error.error_code != errno.ENOBUFS or time.monotonic() > deadline:
                    raise
            time.sleep(POLL_SLEEP)

    def _receive(self, seconds: float) -> bytes | None:
        try:
            message = self.bus.recv(seconds)
        except (ValueError, IndexError, KeyError):  # a garbled line from a serial adapter
            return b""
        if message is None:
            return None
        return b"" if message.is_error_frame or message.is_extended_id else bytes(message.data)

    def _require_replies(self, replies: dict[int, bytes | None]) -> list[bytes]:
        if silent := [f"{self.joints[self.ids.index(at)]} (id {at})" for at, reply in replies.items() if not reply]:
            raise BusError(f"no valid reply from {', '.join(silent)}")
        return [reply for reply in replies.values() if reply]

    def close(self) -> None:
        if self.bus is not None:
            with suppress(can.CanError):
                self.bus.shutdown()
