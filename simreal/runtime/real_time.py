"""The control loop on a real bus: ramp in, wait for the start, run; and stop the robot on every way out."""

import logging
import math
import signal
import time
from collections.abc import Callable, Iterator
from concurrent.futures import wait
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from simreal._util.errors import Stopped
from simreal._util.signals import deferred_stop
from simreal.runtime.attitude import tilt_degrees
from simreal.runtime.commands import Readings
from simreal.runtime.drivers.base import POLL_SLEEP, Command
from simreal.runtime.faults import Fault
from simreal.runtime.keyboard import keyboard
from simreal.runtime.log import RAMPING, RUNNING, WAITING, BackgroundLog
from simreal.runtime.loop import ControlLoop, health_of
from simreal.runtime.robot import WiredRobot
from simreal.runtime.sentinel import BEAT, WAIT, Sentinel
from simreal.runtime.worker import Worker

STOP_FILE = "STOP"
_WAKEFUL_SECONDS = 0.004  # before each step
_STOP_KEY, _FINISH_KEY = " ", "x"
_LOOP_COLUMNS = ["phase", "late", "busy", "retries"]

log = logging.getLogger(__name__)


@dataclass
class Tally:
    steps: int = 0
    missed_deadlines: int = 0
    """Steps that were not over when the next was due."""
    clamped_steps: int = 0
    clamped_by_output: dict[str, int] = field(default_factory=dict)
    retries: int = 0
    stop: str | None = None
    stop_is_sound: bool = True


class RealTimeLoop(ControlLoop):
    robot: WiredRobot

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        law, robot = self.law, self.robot
        self.longest_stall = max(self.guard.limits.stall_seconds, 2 * robot.patience) + self.dt
        self.sentinel: Sentinel | None = None
        self.tally = Tally()
        self.has_entered = self.is_finished = self.is_whole = False
        by_joint = ("joint_pos", "joint_vel", *health_of(self.state))
        self.groups = law.interface.elements | dict.fromkeys(by_joint, robot.joints)
        self.groups |= dict.fromkeys(("output", "sent"), law.interface.outputs.names)
        self.groups |= {"extra": law.extra_names, "loop": _LOOP_COLUMNS}
        self.blank_row = {group: np.full(len(elements), math.nan) for group, elements in self.groups.items()}

    @property
    def is_held_by_itself(self) -> bool:
        """Whether its last command is a good stop. A wheel would roll on."""
        return self.robot.wiring.stop == "hold" and not self.robot.wiring.wheels

    def post_sentinel(self, wiring: Path) -> AbstractContextManager[object]:
        """Only where the robot needs one: a servo that gets no more commands holds by itself."""
        if self.is_dry or self.robot.driver.watchdog or self.is_held_by_itself:
            return nullcontext()
        self.sentinel = Sentinel(self.robot.wiring, wiring, self.guard.stopping(self.state), 2 * self.longest_stall)
        return closing(self.sentinel)

    def run(self, folder: Path, seconds: float, starts_at_once: bool) -> None:
        """Raises Fault, or Stopped for a signal. By then the robot has been stopped."""
        self.stop_file = folder / STOP_FILE
        self.law_thread = Worker()
        self.law.reset()
        with (
            deferred_stop("SIGHUP", "SIGQUIT", "SIGTSTP", patience=math.inf) as self.signals,
            keyboard() as self.keys,
            closing(BackgroundLog(folder, self.groups)) as self.log,
        ):
            self.robot.resume()
            self.read({}, has_torque=False)
            try:
                if not self.is_dry:
                    self.command = self.guard.at_rest(self.state)
                    self._tell_sentinel(WAIT)
                    self.robot.enable(self.command)
                self.began = self.due = self.sent_at = time.monotonic()
                if not self.is_dry:
                    self._ramp_in()
                    self._wait(starts_at_once)
                self.started_at = self.due
                self._run_law(lambda: self.is_finished or self.due - self.started_at >= seconds - self.dt / 2)
                if self.guard.is_in_clip:
                    log.info("It first finishes its clip, to end standing. SPACE stops it at once.")
                    self._run_law(lambda: not self.guard.is_in_clip)
                if self.robot.wiring.hoist and self.tally.steps and not self.is_dry:
                    self._stand_until_hung(starts_at_once)
                self.is_whole = True
            finally:
                if not self.is_dry:
                    with suppress(Fault):
                        self._tell_sentinel(WAIT)
                    self.tally.stop_is_sound, outcome = self.robot.stop(self._stopping())
                    self.tally.stop = f"{self.robot.wiring.stop}, {outcome}"
                self.tally.retries = self.robot.retries
                self.law_thread.finish(seconds=0)

    def _stopping(self) -> Command | None:
        """After a fault, a hold is where the joints are. Otherwise it is at the last target, so that nothing sags."""
        return self.command if self.is_whole and self.is_held_by_itself else self.guard.stopping(self.state)

    def _ramp_in(self) -> None:
        if not self.guard.is_servo:
            return
        start, limits = self.guard.sent(self.command), self.guard.limits
        # Half a cosine, whose top speed is π/2 times its mean.
        seconds = max(limits.ramp_seconds, math.pi / 2 * np.abs(self.home - start).max() / limits.ramp_speed)
        for share in np.linspace(0, math.pi, math.ceil(seconds / self.dt) + 1):
            with self._period(RAMPING) as row:
                self.follow_target(row, start + (self.home - start) * (1 - math.cos(share)) / 2)
            if self.is_finished:
                return

    def _wait(self, starts_at_once: bool) -> None:
        if self.robot.wiring.hoist:
            log.info("Lower it until its feet bear its weight, and steady it. Let the rope go slack as it starts.")
        if not starts_at_once:
            log.info("Enter starts the policy, x finishes, and SPACE is the e-stop. %s", self.commands.keys)
        is_ready = self._operator_is_ready(starts_at_once)
        while not self.is_finished:
            if is_ready():
                if not (complaint := self._leaning()):
                    return
                if starts_at_once:
                    raise Fault(complaint)
                log.warning("Not started: %s, then press Enter.", complaint)
                self.has_entered = False
            with self._period(WAITING) as row:
                self.follow_target(row, self.home)

    def _leaning(self) -> str | None:
        """A rope holds a robot at a lean from which its policy could not catch it."""
        if not self.robot.wiring.hoist or self.state.orientation is None:
            return None
        tilt, most = tilt_degrees(self.state.orientation), self.guard.limits.start_tilt_degrees / 2
        return f"it leans by {tilt:.0f}°. Stand it upright, to within {most:g}°" if tilt > most else None

    def _stand_until_hung(self, by_the_clock: bool) -> None:
        """Damping would drop it, so its policy keeps it standing meanwhile."""
        self.commands.rest()
        log.info("Take up the rope's slack, without lifting it.%s", "" if by_the_clock else " Then Enter damps it.")
        self._run_law(self._operator_is_ready(by_the_clock))

    def _operator_is_ready(self, by_the_clock: bool) -> Callable[[], bool]:
        self.has_entered = False  # an earlier Enter does not count
        if not by_the_clock:
            return lambda: self.has_entered
        seconds = self.guard.limits.hoist_seconds * self.robot.wiring.hoist
        if seconds:
            log.info("You have %g seconds.", seconds)
        ends = self.due + seconds
        return lambda: self.due >= ends

    def _run_law(self, is_over: Callable[[], bool]) -> None:
        while not is_over():
            with self._period(RUNNING) as row:
                self.follow_law(row, self.due - self.started_at)
                self.tally.clamped_steps += bool(self.is_clamped.any())
                for name in compress(self.law.interface.outputs.names, self.is_clamped):
                    self.tally.clamped_by_output[name] = self.tally.clamped_by_output.get(name, 0) + 1
            self.tally.steps += 1

    def _decide(self, readings: Readings) -> np.ndarray:
        output = self.law_thread.submit(lambda: self.law.step(readings))
        try:
            # In two waits: if this whole process was held up during the first, the policy has not had its turn.
            wait([output], self.robot.patience - self.dt / 2)
            return output.result(self.dt / 2)
        except TimeoutError:
            raise Fault(f"the policy gave no output within {1000 * self.robot.patience:.0f} ms") from None

    def _send(self, row: Readings, output: np.ndarray) -> None:
        if not self.is_dry and (stall := time.monotonic() - self.sent_at) > self.longest_stall:
            raise Fault(f"this process was held up for {stall:.2f} s")
        self._tell_sentinel(BEAT)
        self.sent_at = time.monotonic()
        super()._send(row, output)

    def _tell_sentinel(self, message: bytes) -> None:
        if self.sentinel:
            self.sentinel.tell(message)

    @contextmanager
    def _period(self, phase: int) -> Iterator[Readings]:
        """Around a step: heed the operator, log the step's row, and wait until the next is due."""
        woke = time.monotonic()
        retries = self.robot.retries
        row = dict(self.blank_row)
        self._heed_operator()
        try:
            yield row
        finally:  # the row that caused a fault is the one most wanted
            done = time.monotonic()
            row["loop"] = np.array([phase, woke - self.due, done - woke, self.robot.retries - retries])
            self.log.write(woke - self.began, row)
        self.due += self.dt
        if done > self.due:
            self.tally.missed_deadlines += 1
            self.due += (done - self.due + self.dt / 2) // self.dt * self.dt  # skip, rather than catch up in a burst
        while (left := self.due - time.monotonic()) > 0:
            time.sleep(left - _WAKEFUL_SECONDS if left > _WAKEFUL_SECONDS else min(left, POLL_SLEEP))

    def _heed_operator(self) -> None:
        if self.signals:
            raise Stopped(f"the signal {signal.Signals(self.signals[0]).name}", self.signals[0])
        keys = self.keys()
        if _STOP_KEY in keys or self.stop_file.exists():
            raise Fault("the e-stop")
        for key in keys:
            if not self.commands.press(key):
                self.has_entered |= key == "\n"
                self.is_finished |= key == _FINISH_KEY
