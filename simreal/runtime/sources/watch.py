"""Keeping the newest reading of each source, and faulting on one that is old or makes no sense."""

import math
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from typing import NamedTuple

import numpy as np

from simreal._util.errors import SimrealError, one_line
from simreal.runtime.faults import Fault
from simreal.runtime.sources.base import WAIT_SECONDS, Message, Source, SourceConfig
from simreal.runtime.sources.catalog import source_class
from simreal.spec.interface import OBJECT_POSITION, QUATERNION_TOLERANCE, QUATERNIONS, Interface

_JUMP, _FASTEST = 0.05, 2.0  # m, and m/s on top of that: no object on a table moves faster


class Reading(NamedTuple):
    values: np.ndarray
    received_at: float


class Watch:
    """A source on a thread of its own, so that one that hangs cannot hold up the stop."""

    def __init__(self, label: str, source: Source) -> None:
        self.label, self.source = label, source
        self.newest: dict[str, Reading] = {}
        self.failure: str | None = None
        self.is_closing = False
        self.thread = threading.Thread(target=self._run, daemon=True)
        self.thread.start()

    def _run(self) -> None:
        try:
            self.source.open()
            while not self.is_closing:
                if (message := self.source.receive()) is not None:
                    self.newest = self.newest | self._checked(message)
        except BaseException as error:  # a user's function may raise anything
            self.failure = (
                one_line(error) if isinstance(error, SimrealError) else f"{type(error).__name__}: {one_line(error)}"
            )
        finally:
            with suppress(Exception):
                self.source.close()

    def _checked(self, message: Message) -> dict[str, Reading]:
        if not isinstance(message, Mapping):
            raise SimrealError("it gave something other than a mapping of inputs to numbers")
        readings, now = {}, time.monotonic()
        for name in (name for name in self.source.sizes if name in message):
            values, size = _numbers(message[name]), self.source.sizes[name]
            if values.shape != (size,) or not np.isfinite(values).all():
                raise SimrealError(f"its {name} is not {size} finite numbers")
            if name in QUATERNIONS and abs(math.hypot(*values) - 1) > QUATERNION_TOLERANCE:
                raise SimrealError(f"its {name} is not a unit quaternion")
            last = self.newest.get(name) if name == OBJECT_POSITION else None
            if last and (jump := math.dist(values, last.values)) > _JUMP + _FASTEST * (now - last.received_at):
                raise SimrealError(f"its {name} has jumped by {jump:.3g} m")
            readings[name] = Reading(values / math.hypot(*values) if name in QUATERNIONS else values, now)
        return readings

    def wait_for_first(self) -> None:
        deadline = time.monotonic() + self.source.config.start_seconds
        while not self.failure and len(self.newest) < len(self.source.sizes) and time.monotonic() < deadline:
            time.sleep(0.01)

    def read(self) -> dict[str, np.ndarray]:
        newest, max_age = self.newest, self.source.config.max_age
        if self.failure:
            raise Fault(f"the source {self.label} has failed: {self.failure.rstrip('.')}")
        for name in self.source.sizes:
            if name not in newest or time.monotonic() - newest[name].received_at > max_age:
                lack = f"no {name} for over {max_age:g} s" if name in newest else f"no {name} yet"
                raise Fault(f"the source {self.label} has given {lack}: {self.source.silence}")
        return {name: reading.values for name, reading in newest.items()}

    def close(self) -> None:
        self.is_closing = True
        self.thread.join(10 * WAIT_SECONDS)


def _numbers(given: object) -> np.ndarray:
    try:
        values = np.array(given, ndmin=1)
    except ValueError:
        return np.zeros(0)
    return values.astype(float) if values.dtype.kind in "fiub" else np.zeros(0)


@contextmanager
def watching(configs: Mapping[str, SourceConfig], interface: Interface) -> Iterator[list[Watch]]:
    """Only the sources that the controller needs are opened."""
    with ExitStack() as stack:
        watches = []
        for label, config in configs.items():
            if sizes := {name: len(interface.elements[name]) for name in config.inputs if name in interface.inputs}:
                watches.append(stack.enter_context(closing(Watch(label, source_class(config.name)(config, sizes)))))
        for watch in watches:
            watch.wait_for_first()
        yield watches
