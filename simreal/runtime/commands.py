"""What a controller is told to do: a command or a goal, from arguments, a file or the keyboard."""

import logging
from collections import deque
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from simreal._util.errors import SimrealError, require_known
from simreal._util.tables import read_table
from simreal.runtime.attitude import gravity_direction
from simreal.spec.goal_spaces import GRAVITY, GoalSpaces, locate
from simreal.spec.manifest import Manifest

Setpoint = Mapping[str, float]
Readings = dict[str, np.ndarray]
HOPELESS = 0.1
"""By default, a goal whose reachability is lower is refused."""
NO_GOAL = "This controller takes no goal. Leave goal out, or export a run of algo=skills."
NO_REACHABILITY = "This controller gives no reachability. Export a run of algo=skills for that."
_NUDGES = {"w": (0, 1), "s": (0, -1), "a": (1, 1), "d": (1, -1), "q": (2, 1), "e": (2, -1)}
_NUDGE_SHARE = 0.05  # of the range that training saw; a command may also be that far outside it

log = logging.getLogger(__name__)


class CommandSource:
    """This base is for a controller that takes none."""

    keys = ""

    def __init__(self) -> None:
        self.names: list[str] = []
        self.schedule: deque[tuple[float, Setpoint]] = deque()
        self.typed: str | None = None

    def check(self, setpoint: Setpoint) -> None:
        raise SimrealError("This controller takes no command and no goal. Leave them out.")

    def give(self, setpoint: Setpoint) -> None:
        raise NotImplementedError

    def plan(self, seconds: float, setpoint: Setpoint) -> None:
        self.check(setpoint)
        self.schedule.append((seconds, setpoint))

    def plan_from(self, path: Path) -> float:
        """Each row holds from its time on. Returns the time of the last."""
        table = read_table(path)
        times, columns = table.numbers("time"), {}
        for title in (each for each in table.names if each.casefold() != "time"):
            bare = title.casefold().removeprefix("command.").removeprefix("goal.")
            columns[next((name for name in self.names if name.casefold() == bare), title)] = table.numbers(title)
        for row, seconds in enumerate(times):
            try:
                if not (times[row - 1] if row else 0) <= seconds < 1e6:
                    raise SimrealError("time must be in seconds from the start, and never go back.")
                self.plan(seconds, {name: each[row] for name, each in columns.items() if not np.isnan(each[row])})
            except SimrealError as error:
                raise SimrealError(f"{path}, line {table.line(row)}: {error}") from None
        return float(times[-1])

    def press(self, key: str) -> bool:
        """Whether the key was meant for this. A colon begins a typed setpoint, such as `:x=0.3,y=0`."""
        if self.typed is None:
            self.typed = "" if key == ":" and self.names else None
            return self.typed is not None or self._nudge(key)
        if key != "\n":
            self.typed = self.typed[:-1] if key in "\b\x7f" else self.typed + key
            return True
        typed, self.typed = self.typed, None
        try:
            setpoint = {name: float(value) for name, value in (part.split("=") for part in typed.split(","))}
            self.check(setpoint)
            self.give(setpoint)
        except ValueError as error:
            advice = error if isinstance(error, SimrealError) else "Type NAME=NUMBER."
            log.warning("'%s' was not taken. %s", typed, advice)
        return True

    def _nudge(self, key: str) -> bool:
        return False

    def rest(self) -> None:
        """Drop what is planned, and ask the robot to keep still."""
        self.schedule.clear()
        if self.names:
            self.give({})

    def supply(self, seconds: float, readings: Readings) -> Readings:
        while self.schedule and self.schedule[0][0] <= seconds:
            self.give(self.schedule.popleft()[1])
        return self._inputs(readings)

    def _inputs(self, readings: Readings) -> Readings:
        return {}

    def permits(self, extras: Readings) -> bool:
        """Whether the output that came with these may be sent."""
        return True


class OperatorCommands(CommandSource):
    keys = "w/s, a/d and q/e change the command, 0 resets it, and :NAME=NUMBER with Enter sets it."

    def __init__(self, manifest: Manifest) -> None:
        super().__init__()
        self.names = manifest.inputs["command"]
        seen = manifest.seen_in_training
        self.low, self.high = np.transpose([seen.get(f"command.{name}", (0, 0)) for name in self.names])
        self.step = _NUDGE_SHARE * (self.high - self.low)
        may_be_zero = ((self.low - self.step <= 0) & (self.high + self.step >= 0)).all()
        self.neutral = self.command = np.zeros(len(self.names)) if may_be_zero else (self.low + self.high) / 2

    def check(self, setpoint: Setpoint) -> None:
        for name, value in setpoint.items():
            require_known("command", [name], self.names)
            low, high, step = (each[self.names.index(name)] for each in (self.low, self.high, self.step))
            if not low - step <= value <= high + step:
                raise SimrealError(
                    f"{name}={value:g} is outside what training saw. Keep it from {low:.2g} to {high:.2g}."
                )

    def give(self, setpoint: Setpoint) -> None:
        self.command = np.array([setpoint.get(name, now) for name, now in zip(self.names, self.command, strict=True)])

    def rest(self) -> None:
        super().rest()
        self.command = self.neutral

    def _nudge(self, key: str) -> bool:
        place, direction = _NUDGES.get(key, (len(self.names), 0))
        if key == "0":
            self.command = self.neutral
        elif place < len(self.names):
            nudged = self.command[place] + direction * self.step[place]
            self.give({self.names[place]: nudged.clip(self.low[place], self.high[place])})
        else:
            return False
        log.info(", ".join(f"{name} {value:.2f}" for name, value in zip(self.names, self.command, strict=True)))
        return True

    def _inputs(self, readings: Readings) -> Readings:
        return {"command": self.command}


class OperatorGoals(CommandSource):
    """Between goals, the skill is given none, which it takes for rest. A held goal lasts until the next."""

    keys = ":FEATURE=NUMBER with Enter sets a goal."

    def __init__(self, goals: GoalSpaces, inputs: Mapping[str, list[str]], min_reachability: float) -> None:
        super().__init__()
        self.goals = goals
        self.min_reachability = min_reachability
        self.names = goals.names
        self.places = locate(goals.names, inputs)
        self.give({})

    def check(self, setpoint: Setpoint) -> None:
        self.goals.check_goal(setpoint)

    def give(self, setpoint: Setpoint) -> None:
        self.mask = np.isin(self.names, list(setpoint)).astype(float)
        self.goal, self.steps_taken = np.array([setpoint.get(name, 0.0) for name in self.names]), 0

    def _inputs(self, readings: Readings) -> Readings:
        goals = self.goals
        if "orientation" in readings:
            readings = {GRAVITY: gravity_direction(readings["orientation"])} | readings
        features = np.array([readings[name][index] for name, index in self.places])
        if self.steps_taken == 0:
            self.goal = self.goal + goals.relative * features
        elif self.mask.any() and not goals.hold:
            is_reached = np.linalg.norm((self.goal - features) / goals.half_range * self.mask) < goals.tolerance
            if is_reached or self.steps_taken == goals.steps:
                log.info("The goal was reached." if is_reached else "The goal was not reached in time.")
                self.give({})
        left = (self.mask.any() or goals.hold > 0) * (goals.steps - self.steps_taken % goals.steps)
        self.steps_taken += 1
        return {"goal": self.goal, "goal_mask": self.mask, "goal_steps": np.array([left], dtype=float)}

    def permits(self, extras: Readings) -> bool:
        is_new = self.steps_taken <= 1 and self.mask.any()
        if not is_new or (chance := extras["reachability"][0]) >= self.min_reachability:
            return True
        log.warning("The goal was refused: %s.", why_refused(chance, self.min_reachability))
        self.give({})
        return False


def why_refused(chance: float, min_reachability: float) -> str:
    return f"its reachability is {chance:.2f}, below min_reachability={min_reachability:g}"


def name_command(inputs: Mapping[str, list[str]], command: Any) -> Setpoint:
    if "command" not in inputs:
        raise SimrealError("This controller takes no command. Leave command= out.")
    if len(command) != len(names := inputs["command"]):
        raise SimrealError(f"command has {len(command)} numbers. Give it as command=[{','.join(names)}].")
    return dict(zip(names, command, strict=True))


def operator_source(manifest: Manifest, min_reachability: float | None = None) -> CommandSource:
    if manifest.goals:
        return OperatorGoals(
            manifest.goals, manifest.inputs, HOPELESS if min_reachability is None else min_reachability
        )
    if min_reachability:
        raise SimrealError(NO_REACHABILITY)
    return OperatorCommands(manifest) if "command" in manifest.inputs else CommandSource()
