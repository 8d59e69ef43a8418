"""MIT-mode motors behind an SLCAN adapter, which speaks in lines of text."""

import struct
import time
from typing import Any

from simreal.twins.emulators.base import FAULTS
from simreal.twins.emulators.terminal import PtyEmulator

_SPECIAL, _CLEAR, _ON, _OFF = b"\xff" * 7, 0xFB, 0xFC, 0xFD
_MASTER_ID, _SERVICE_ID, _LINK_LOST, _OVERLOAD = 0, 0x7FF, 0xD, 0xE


def _digits(value: float, most: float, count: int) -> str:
    top = 16**count - 1
    return f"{min(max(int((value / most + 1) / 2 * top), 0), top):0{count}x}"


def _value(digits: str, low: float, high: float) -> float:
    return low + (high - low) * int(digits, 16) / (16 ** len(digits) - 1)


class Device(PtyEmulator):
    faults = tuple(fault for fault in FAULTS if fault != "nan")
    control_mode = 1

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.address = {"interface": "slcan", "channel": self.address["port"], "options": {"sleep_after_open": 0}}
        given, self.is_damiao = self.config.ranges, self.config.maker == "damiao"
        self.ranges = [given[name] if isinstance(given, dict) else given for name in self.rig.names]

    def take_frame(self) -> int:
        line, ending, _ = self.received.partition(b"\r")
        if ending and line[:1] == b"t" and len(line) == 21:
            self._obey(int(line[1:4], 16), bytes.fromhex(line[5:].decode()))
        return len(line) + 1 if ending else 0

    def _obey(self, address: int, data: bytes) -> None:
        rig = self.rig
        if self.is_damiao and address == _SERVICE_ID and (id_ := int.from_bytes(data[:2], "little")) in self.ids:
            self._serve(self.ids.index(id_), data)
        if address not in self.ids:
            return
        place, self.fed_at = self.ids.index(address), time.monotonic()
        rig.advance()
        if data[:7] != _SPECIAL or data[7] < _CLEAR:
            digits, ranges = data.hex(), self.ranges[place]
            rig.target[place] = _value(digits[:4], -ranges.position, ranges.position)
            rig.kp[place], rig.kd[place] = _value(digits[7:10], 0, 500), _value(digits[10:13], 0, 5)
            speed = _value(digits[4:7], -ranges.velocity, ranges.velocity)
            rig.effort[place] = _value(digits[13:], -ranges.torque, ranges.torque) + rig.kd[place] * speed
        elif data[7] == _CLEAR:
            self.has_timed_out = rig.is_on[place] = False
        elif data[7] in (_ON, _OFF):
            rig.is_on[place] = data[7] == _ON and not self.has_timed_out
        self._report(place)

    def _serve(self, place: int, data: bytes) -> None:
        action, register, ranges = data[2], data[3], self.ranges[place]
        if action == 0xCC:
            self._report(place)
        elif action == 0x33 and register in (21, 22, 23):
            full_scale = [ranges.position, ranges.velocity, ranges.torque][register - 21]
            self._line(data[:4].hex() + struct.pack("<f", full_scale).hex())
        elif (action, register) == (0x33, 10):
            self._line(data[:4].hex() + struct.pack("<I", self.control_mode).hex())
        elif (action, register) == (0x55, 9):
            self.watchdog, self.fed_at = 50e-6 * int.from_bytes(data[4:], "little"), time.monotonic()
            self._line(data.hex())

    def _report(self, place: int) -> None:
        sensed, ranges, is_faulty = self.sense(), self.ranges[place], self.fault == "bits" and place == 0
        wrapped = (sensed.position[place] + ranges.position) % (2 * ranges.position) - ranges.position
        motion = _digits(wrapped, ranges.position, 4)
        motion += _digits(sensed.velocity[place], ranges.velocity, 3)
        motion += _digits(sensed.torque[place], ranges.torque, 3)
        if self.is_damiao:
            status = _OVERLOAD if is_faulty else _LINK_LOST if self.has_timed_out else int(self.rig.is_on[place])
            self._line(f"{status:x}{self.ids[place]:x}{motion}2022")
        else:
            self._line(f"{self.ids[place]:02x}{motion}48{2 * is_faulty:02x}")

    def _line(self, digits: str) -> None:
        self.reply(f"t{_MASTER_ID:03X}8{digits.upper()}\r".encode())

    def corrupt(self, message: bytes, is_partial: bool) -> bytes:
        """CAN's own checksum lets no wrong frame through. An adapter can still garble its line."""
        return message[:4] + b"4" + message[5:13] + b"\r" if is_partial else message[:9] + b"?" + message[10:]
