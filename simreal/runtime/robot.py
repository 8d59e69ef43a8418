"""A driver behind a wiring. It converts to the model's signs and zeros, retries, and refuses stale readings."""

import math
import time
from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

import numpy as np

from simreal._util.errors import one_line
from simreal.runtime import attitude
from simreal.runtime.drivers.base import BusError, Command, State
from simreal.runtime.faults import Fault
from simreal.runtime.sources.watch import Watch
from simreal.runtime.wiring import Wiring

T = TypeVar("T")
_CLOCK_DRIFT = 0.02  # a microcontroller without a crystal can be off by a hundredth
_STOP_ATTEMPTS = 4
_STOP_PAUSE = 0.005
_RETRY_PAUSE = 0.0005


class WiredRobot:
    def __init__(self, wiring: Wiring, patience: float) -> None:
        """`patience` is how many seconds may pass without a new reading."""
        self.wiring = wiring
        self.driver = wiring.build_driver()
        self.patience = patience
        self.joints = list(wiring.joints)
        self.sign, self.offset = wiring.each("sign"), wiring.each("offset")
        self.sources: list[Watch] = []
        self.retries = 0
        self.measured_at = math.inf
        self.clock = -math.inf
        self.clock_offset = math.inf
        self.received_at = 0.0
        if wiring.imu:
            self.mounting = np.array(wiring.imu.mounting) / np.linalg.norm(wiring.imu.mounting)
            self.mounting_matrix = attitude.to_matrix(self.mounting)

    def resume(self) -> None:
        """Restarts the timeout after a pause in reading that the device did not cause."""
        self.measured_at = time.monotonic()

    def _retry(self, attempt: Callable[[], T], since: float) -> T:
        """There is always a second try: the first may have failed because this computer stalled."""
        has_failed = False
        while True:
            try:
                return attempt()
            except BusError as error:
                if has_failed and time.monotonic() - since > self.patience:
                    raise Fault(str(error)) from None
            has_failed = True
            self.retries += 1
            time.sleep(_RETRY_PAUSE)

    def read_raw(self) -> State:
        return self._retry(self._fresh_state, min(self.measured_at, time.monotonic()))

    def _fresh_state(self) -> State:
        state = self.driver.read()
        now = time.monotonic()
        lag = 0.0
        if state.clock is not None:
            # The smallest offset between the two clocks is that of the quickest reading. Any excess is latency.
            self.clock_offset = min(now - state.clock, self.clock_offset + _CLOCK_DRIFT * (now - self.received_at))
            lag = now - state.clock - self.clock_offset
            self.received_at = now
            if not state.clock > self.clock:
                raise BusError("the device's clock has stopped, so its state is frozen")
            if lag > self.patience:
                raise BusError(f"readings arrive {1000 * lag:.0f} ms late")
            self.clock = state.clock
        self.measured_at = now - lag
        return state

    def read(self) -> State:
        return self.in_model_terms(self.read_raw())

    def in_model_terms(self, raw: State) -> State:
        if not np.shape(raw.position) == np.shape(raw.velocity) == self.sign.shape:
            raise Fault(f"the driver does not give a position and a velocity for each of {len(self.joints)} joints")
        state = replace(raw, position=self.sign * (raw.position - self.offset), velocity=self.sign * raw.velocity)
        for source in self.sources:
            state.external = state.external | source.read()
        state.gyro = state.orientation = None
        if self.wiring.imu and raw.orientation is not None and raw.gyro is not None:
            state.orientation = self.base_orientation(raw, self.wiring.imu.order)
            state.gyro = self.mounting_matrix @ raw.gyro
        return state

    def base_orientation(self, raw: State, order: str) -> np.ndarray:
        of_imu = attitude.reorder(np.asarray(raw.orientation), order)
        return attitude.multiply(of_imu, self.mounting * attitude.CONJUGATE)

    def _for_device(self, command: Command) -> Command:
        return command._replace(position=self.sign * command.position + self.offset, effort=self.sign * command.effort)

    def enable(self, command: Command) -> None:
        self._retry(lambda: self.driver.enable(self._for_device(command)), time.monotonic())
        self.resume()

    def write(self, command: Command) -> None:
        self._retry(lambda: self.driver.write(self._for_device(command)), self.measured_at)

    def stop(self, command: Command | None) -> tuple[bool, str]:
        """Returns whether the stop succeeded, and a description. It never raises, whatever the driver does."""
        outcome = False, ""
        for _ in range(_STOP_ATTEMPTS):
            try:
                unconfirmed = self.driver.stop(command and self._for_device(command))
                if unconfirmed is None:
                    outcome = True, "sent, on a bus that confirms nothing"
                elif unconfirmed:
                    outcome = False, f"NOT confirmed by {', '.join(unconfirmed)}"
                else:
                    return True, "confirmed"
            except Exception as error:
                outcome = False, f"NOT confirmed: {one_line(error)}"
            time.sleep(_STOP_PAUSE)
        return outcome
