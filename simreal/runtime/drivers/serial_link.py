"""A framed serial link to a microcontroller of the user's. hardware/link/ has its other end, and the format."""

import struct
import time
from binascii import crc_hqx
from typing import Any

import numpy as np
from pydantic import Field, NonNegativeFloat

from simreal._util.errors import SimrealError
from simreal.runtime.drivers.base import BusError, Command, Driver, State, WrappingClock, decode_faults
from simreal.runtime.drivers.serial_port import SerialConfig, SerialPort

MAGIC = b"\xa5\x5a"
VERSION = 1
MAX_JOINTS = 32
HELLO, READ, ENABLE, COMMAND, PARK, RELEASE = range(1, 7)
REPLY = 0x80
KINDS = ("position", "torque", "voltage")
_STATUS = struct.Struct("<IBH")
_ENABLED, _TIMED_OUT = 1, 2


class LinkConfig(SerialConfig):
    watchdog: float = Field(default=0.1, ge=0.001, le=60)
    boot_seconds: NonNegativeFloat = 3.0
    """Many boards restart when their port is opened."""


def encode(kind: int, sequence: int, payload: bytes) -> bytes:
    body = struct.pack("<BBH", kind, sequence, len(payload)) + payload
    return MAGIC + body + struct.pack("<H", crc_hqx(body, 0xFFFF))


class SerialLink(Driver):
    Config = LinkConfig
    config: LinkConfig
    turns_wheels = True

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._require_ids(range(MAX_JOINTS))
        self.port = SerialPort(self.config)
        self.sequence = 0
        self.clock = WrappingClock(2**32, 1e-6)
        self.watchdog = self.config.watchdog
        self.is_enabled = False

    def open(self) -> None:
        self.port.open()
        booted = time.monotonic() + self.config.boot_seconds
        while True:
            try:
                version, self.count, kind, self.has_imu = self._exchange(HELLO, b"", 4)
                break
            except BusError:
                if time.monotonic() > booted:
                    raise
        if version != VERSION:
            raise SimrealError(f"The board speaks version {version} of the link, and this simreal speaks {VERSION}.")
        if (highest := max(self.ids)) >= self.count:
            raise SimrealError(f"The board has {self.count} joints, from id 0, and the wiring names id {highest}.")
        if kind != KINDS.index(self.kind):
            raise SimrealError(f"The wiring has accepts: {self.kind}, and the board takes another kind of command.")

    def read(self) -> State:
        reply = self._exchange(READ, b"", _STATUS.size + 8 * self.count + 28 * self.has_imu)
        micros, flags, faults = _STATUS.unpack_from(reply)
        joints, imu = np.split(np.frombuffer(reply, "<f4", offset=_STATUS.size).astype(float), [2 * self.count])
        position, velocity = joints.reshape(-1, 2)[self.ids].T
        state = State(position, velocity, clock=self.clock(micros), faults=decode_faults(["the board"], [faults], {}))
        state.enabled = np.full(len(self.ids), bool(flags & _ENABLED))
        if flags & _TIMED_OUT and self.is_enabled:
            state.faults.append("the board: its watchdog ran out")
        if self.has_imu:
            state.gyro, state.orientation = imu[:3], imu[3:]
        return state

    def _payload(self, command: Command) -> bytes:
        rows = np.zeros((self.count, 4), "<f4")
        rows[self.ids] = np.transpose(command)
        return rows.tobytes()

    def enable(self, command: Command) -> None:
        self._exchange(ENABLE, struct.pack("<H", round(1000 * self.config.watchdog)) + self._payload(command), 1)
        self.is_enabled = True

    def write(self, command: Command) -> None:
        self._exchange(COMMAND, self._payload(command), 1)

    def stop(self, command: Command | None) -> list[str]:
        (flags,) = self._exchange(PARK, self._payload(command), 1) if command else self._exchange(RELEASE, b"", 1)
        return [] if bool(flags & _ENABLED) == bool(command) else self.joints

    def _exchange(self, kind: int, payload: bytes, reply_size: int) -> bytes:
        self.sequence = (self.sequence + 1) % 256
        self.port.send(encode(kind, self.sequence, payload))
        head = MAGIC + bytes([kind | REPLY, self.sequence])
        received = b""
        for chunk in self.port.incoming():
            received += chunk
            if (at := received.find(head)) >= 0 and len(frame := received[at : at + reply_size + 8]) == reply_size + 8:
                if frame != encode(kind | REPLY, self.sequence, frame[6:-2]):
                    raise BusError("the board's reply was corrupt")
                return frame[6:-2]
        raise BusError("no complete reply from the board")

    def close(self) -> None:
        self.port.close()
