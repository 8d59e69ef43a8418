"""The interface of a hardware driver. Signs, zeros, limits, retries and deadlines are handled above it."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import numpy as np
from pydantic import Field

from simreal._util.errors import SimrealError
from simreal._util.settings import Settings

POLL_SLEEP = 1e-4
"""Seconds. A core that sleeps for longer can take milliseconds to wake, above all in a virtual machine."""


class BusError(SimrealError):
    """An exchange failed, and may be tried again."""


@dataclass
class State:
    """One new reading of the device. Arrays have a number for each joint; what the device lacks is None."""

    position: np.ndarray
    velocity: np.ndarray
    load: np.ndarray | None = None
    """Torque or current, in any unit."""
    temperature: np.ndarray | None = None
    voltage: np.ndarray | None = None
    enabled: np.ndarray | None = None
    clock: float | None = None
    """When it was measured, in seconds by the device's own clock."""
    gyro: np.ndarray | None = None
    orientation: np.ndarray | None = None
    """A quaternion, in the order that the wiring declares."""
    external: dict[str, np.ndarray] = field(default_factory=dict)
    faults: list[str] = field(default_factory=list)


class Command(NamedTuple):
    """For each joint: kp (position - q) - kd q' + effort. An effort is a torque or a voltage.

    A wheel has no kp, and its effort is kd times the speed that is asked of it.
    """

    position: np.ndarray
    kp: np.ndarray
    kd: np.ndarray
    effort: np.ndarray

    def speed_and_effort(self) -> tuple[np.ndarray, np.ndarray]:
        """The same law, for a motor that takes a target speed. Its torque's range may not hold a wheel's effort."""
        is_wheel = (self.kp == 0) & (self.kd > 0)
        return is_wheel * self.effort / np.where(is_wheel, self.kd, 1), ~is_wheel * self.effort


class DriverConfig(Settings):
    name: str
    timeout: float = Field(default=0.02, gt=0, le=5)
    """Seconds to wait for a reply."""


class Driver(ABC):
    """No method may block for much longer than `config.timeout`, except `open`."""

    Config: ClassVar[type[DriverConfig]] = DriverConfig
    accepts: tuple[str, ...] = ("position", "torque", "voltage")
    stops: tuple[str, ...] = ("hold", "damp", "release")
    turns_wheels = False
    """Whether it obeys a command's effort together with its kd."""

    watchdog: float | None = None
    """After this many seconds with no command, the device stops by itself."""

    reading_releases = False
    """Whether reading the device switches its torque off, unless this driver has switched it on."""

    stored_zeros: list[int] | None = None
    """Set by `open`: what the device itself adds to its readings. If that changes, calibration is due again."""

    def __init__(self, config: Any, ids: Mapping[str, Any], driven: list[str], kind: str) -> None:
        """`ids` has each joint's id on the bus. `kind` is the one of `accepts` that commands will be."""
        self.config = config
        self.kind = kind
        self.joints, self.ids = list(ids), list(ids.values())
        self.driven = np.isin(self.joints, driven)

    @abstractmethod
    def open(self) -> None:
        """Connect, and check that the device is the one expected. Leave its torque as it is."""

    @abstractmethod
    def read(self) -> State:
        """Raise BusError rather than return zeros or an old state."""

    def enable(self, command: Command) -> None:
        """Arm any watchdog, and switch torque on under `command`."""
        self.write(command)

    @abstractmethod
    def write(self, command: Command) -> None: ...

    @abstractmethod
    def stop(self, command: Command | None) -> list[str] | None:
        """Leave the joints under `command` for good, or with None, without torque. Send first, and only then wait.

        Returns the joints that did not confirm it, or None if the device never does.
        """

    def close(self) -> None:  # noqa: B027
        """Called even if `open` failed."""

    def gains(self, kp: np.ndarray, kd: np.ndarray) -> tuple[np.ndarray | None, np.ndarray | None]:
        """What the joints will have when asked for these. None for gains that cannot be set."""
        return kp, kd

    def meaning(self) -> Any:
        """Any settings that change what a reading means, as JSON data. If they change, calibration is due again."""
        return None

    def _require_ids(self, allowed: range) -> None:
        for joint, id_ in zip(self.joints, self.ids, strict=True):
            if id_ not in allowed:
                raise SimrealError(f"joints.{joint}.id is {id_}. Give it a number from {allowed[0]} to {allowed[-1]}.")


def decode_faults(sources: Iterable[str], words: Iterable[int], names: Mapping[int, str]) -> list[str]:
    """One message for each bit that is set in each source's error word."""
    pairs = zip(sources, words, strict=True)
    errors = [(source, bit) for source, word in pairs for bit in range(word.bit_length()) if word >> bit & 1]
    return [f"{source}: {names.get(bit, f'error bit {bit}')}" for source, bit in errors]


class WrappingClock:
    """Unwraps a counter of that `period` into seconds since its first reading. A small step back is kept."""

    def __init__(self, period: int, seconds_per_count: float) -> None:
        self.period = period
        self.seconds_per_count = seconds_per_count
        self.elapsed = 0
        self.last: int | None = None

    def __call__(self, count: int) -> float:
        if self.last is not None:
            self.elapsed += (count - self.last + self.period // 8) % self.period - self.period // 8
        self.last = count
        return self.elapsed * self.seconds_per_count
