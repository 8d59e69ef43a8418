"""What Feetech's and Dynamixel's buses share: servos with a table of registers each, read and written all at once."""

import math
from abc import abstractmethod
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from simreal.runtime.drivers.base import BusError, Driver, require_ids
from simreal.runtime.drivers.serial_port import SerialPort

TICK = 2 * math.pi / 4096
_SLACK = 64  # ticks. A joint at rest often lies a little past the limit that was recorded there


class Register(NamedTuple):
    address: int
    size: int = 1
    signed: bool = False


class Reply(NamedTuple):
    error: int
    start: int
    data: bytes

    def of(self, register: Register) -> int:
        at = register.address - self.start
        return int.from_bytes(self.data[at : at + register.size], "little", signed=register.signed)


def column(replies: Iterable[Reply], register: Register) -> np.ndarray:
    return np.array([reply.of(register) for reply in replies])


class ServoBus(Driver):
    stops = ("hold", "release")

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        require_ids(self, range(253))
        self.port = SerialPort(self.config)

    @abstractmethod
    def _sync_read(self, start: int, size: int, ids: list[int]) -> dict[int, Reply]:
        """The whole and sound replies, by id."""

    @abstractmethod
    def _sync_write(self, register: Register, ids_and_data: bytes) -> None: ...

    def read_all(self, start: int, size: int, attempts: int = 1) -> list[Reply]:
        for _ in range(attempts):
            replies = self._sync_read(start, size, self.ids)
            if not (silent := [f"{name} (id {at})" for name, at in self._named_ids() if at not in replies]):
                return [replies[at] for at in self.ids]
        raise BusError(f"no sound reply from {', '.join(silent)}")

    def set(self, register: Register, values: Any, where: np.ndarray | None = None) -> None:
        """In the driven servos, or in those that `where` marks."""
        chosen = np.transpose(np.broadcast_arrays(self.ids, values))[self.driven if where is None else where]
        data = (bytes([at]) + int(value).to_bytes(register.size, "little", signed=value < 0) for at, value in chosen)
        self._sync_write(register, b"".join(data))

    def unconfirmed(self, register: Register, values: Any, where: np.ndarray | None = None) -> list[str]:
        replies = self._sync_read(register.address, register.size, self.ids)
        wanted = zip(
            self._named_ids(), *np.broadcast_arrays(values, self.driven if where is None else where), strict=True
        )
        return [
            name
            for (name, at), value, counts in wanted
            if counts and (at not in replies or replies[at].of(register) != value)
        ]

    def set_and_confirm(self, register: Register, values: Any) -> None:
        for _ in range(3):
            self.set(register, values)
            if not (names := self.unconfirmed(register, values)):
                return
        raise BusError(f"{', '.join(names)} did not take the value of register {register.address}")

    def release(self, torque: Register) -> list[str]:
        every = np.ones(len(self.ids), bool)
        self.set(torque, 0, every)
        return self.unconfirmed(torque, 0, every)

    def outside_limits(self, ticks: np.ndarray, lowest: np.ndarray, highest: np.ndarray) -> list[str]:
        """From there, the goal "stay where you are" would be a jump. Past one turn, torque also renumbers the ticks."""
        is_outside = (ticks < (lowest - _SLACK).clip(0)) | (ticks > (highest + _SLACK).clip(max=4095))
        return [
            f"{self.joints[place]} is at tick {ticks[place]}, outside the servo's {lowest[place]} to {highest[place]}"
            for place in np.flatnonzero(is_outside & self.driven)
        ]

    def unconfirmed_hold(self, goal: Register, values: np.ndarray, torque: Register) -> list[str]:
        """A servo that has shut itself down still takes a goal."""
        return list(dict.fromkeys([*self.unconfirmed(goal, values), *self.unconfirmed(torque, 1)]))

    def _named_ids(self) -> Iterable[tuple[str, int]]:
        return zip(self.joints, self.ids, strict=True)

    def close(self) -> None:
        self.port.close()
