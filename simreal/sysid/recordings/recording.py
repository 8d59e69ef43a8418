"""From a sheet to recordings: stretches of joint motion with no gap, and the commands in force."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from pathlib import Path

import mujoco
import numpy as np

from simreal._util.errors import SimrealError, listed
from simreal.sim.actuators import asked_gains, driven_joints, is_servo, output_names
from simreal.sim.model import names
from simreal.sysid.recordings import plausibility
from simreal.sysid.recordings.columns import (
    SECONDS,
    Columns,
    Linear,
    Unit,
    Units,
    by_joint,
    match,
    require_column,
    to_si,
)
from simreal.sysid.recordings.lerobot_units import resolve_units
from simreal.sysid.recordings.sheet import Sheet

Series = tuple[np.ndarray, np.ndarray]  # times, and values
_MIN_SAMPLES = 5
_MAX_BACKLASH = 0.1  # a joint with no more range than this is backlash, which no encoder sees
_DIFFERENCE_SECONDS = 0.01

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Recording:
    label: str
    joints: list[str]
    time: np.ndarray
    position: np.ndarray
    velocity: np.ndarray
    """[samples, joints]. Where the log has none, it is estimated."""
    commands: list[Series]
    """For each actuator. A command holds until the next."""
    is_enabled: bool
    gains: np.ndarray
    """[2, actuators]: the kp and kd that were asked for."""


class RecordingReader:
    def __init__(
        self, sheet: Sheet, columns: Columns, units: Units, model: mujoco.MjModel, calibration: Path | None = None
    ) -> None:
        self.sheet = sheet
        self.columns = columns
        self.units = units
        self.model = model
        self.joints = names(model, "joint")
        self.outputs = output_names(model)
        self.driven = driven_joints(model)
        needed = self._joints_to_measure()
        orders = [[name for name in self.joints if len(model.jnt(self.joints.index(name)).qpos0) == 1], needed]
        self.positions = match(sheet, "joint_pos", columns.joint_pos, orders)
        self.velocities = match(sheet, "joint_vel", columns.joint_vel, orders)
        self.commands = match(sheet, "command", columns.command, [self.outputs])
        self._require_all("joint_pos", needed, self.positions)
        self._require_all("command", self.outputs, self.commands)
        if isinstance(columns.command, list) and (np.diff(self.driven) < 0).any():
            log.warning("Commands are taken in the order of the actuators: %s.", ", ".join(self.outputs))
        self._numbers = cache(sheet.read)
        named = by_joint("joint_pos", units.joint_pos, list(self.positions))
        self.position_units: Mapping[str, Unit | Linear] = named
        if sheet.is_lerobot:
            readings = {joint: self._numbers(column) for joint, column in self.positions.items()}
            self.position_units = resolve_units(sheet.label, readings, named, calibration, model)

    def _joints_to_measure(self) -> list[str]:
        model = self.model
        is_needed = ~model.jnt_limited.astype(bool) | (np.ptp(model.jnt_range, axis=1) >= _MAX_BACKLASH)
        is_needed[model.eq_obj1id[model.eq_type == mujoco.mjtEq.mjEQ_JOINT]] = False  # mimic joints
        is_needed[self.driven[self.driven >= 0]] = True
        return [name for joint, name in enumerate(self.joints) if is_needed[joint] and len(model.jnt(joint).qpos0) == 1]

    def _require_all(self, key: str, needed: list[str], found: dict[str, str]) -> None:
        if missing := [name for name in needed if name not in found]:
            raise SimrealError(
                f"{self.sheet.label} has no column that is known to be the {key} of {listed(missing)}.\n"
                f"Name them, as columns.{key}=[...], from: {listed(self.sheet.names, 24)}."
                + f" These topics are of kinds that are not read: {listed(self.sheet.skipped, 12)}."
                * bool(self.sheet.skipped)
            )

    def recordings(self) -> list[Recording]:
        sheet = self.sheet
        if sheet.facts.dry_run:
            raise SimrealError(f"{sheet.label} is of a dry run, in which no command was sent. Record with torque on.")
        if not (column := sheet.find("episode") or sheet.find("episode_index")):
            return self._episode(None)
        episode = self._numbers(column)
        edges = [0, *(np.flatnonzero(np.nan_to_num(np.diff(episode))) + 1), len(episode)]
        if sheet.facts.robot == "twin" and len(edges) > 2 and sheet.facts.twin.individual is None:
            log.warning("Each episode of %s is of another twin. To keep one, use twin.individual=0.", sheet.label)
        return [each for first, end in pairwise(edges) for each in self._episode(np.arange(first, end))]

    def _series(self, column: str, rows: np.ndarray | None) -> Series:
        """A column without its blanks. Of samples that share a time stamp, the last is kept."""
        sheet = self.sheet
        values = self._numbers(column)
        if (time := sheet.times.get(column)) is None:
            name = self.columns.time or next(filter(sheet.find, ("time", "timestamp", "t")), None)
            if name is None:
                raise SimrealError(f"{sheet.label} has no column named time. Name it, as columns.time=NAME.")
            time = self._numbers(require_column(sheet, name)) * SECONDS[self.units.time]
        if not np.isfinite(values + time).any():
            raise SimrealError(f"The column {column} of {sheet.label} holds no numbers, or none with a time.")
        rows = np.arange(len(values)) if rows is None else rows
        rows = rows[np.isfinite(values[rows] + time[rows])]
        plausibility.check_order(sheet, time[rows], rows)
        rows = rows[np.diff(time[rows], append=np.inf) > 0]
        return time[rows], values[rows]

    def _episode(self, rows: np.ndarray | None) -> list[Recording]:
        positions = [self._series(column, rows) for column in self.positions.values()]
        commands = [self._command(actuator, rows) for actuator in range(len(self.outputs))]
        if min(len(time) for time, _ in positions) < _MIN_SAMPLES or not all(len(time) for time, _ in commands):
            return []
        time = positions[0][0]
        plausibility.check_rate(self.sheet.label, time)
        motions = [self._motion(name, *series, rows) for name, series in zip(self.positions, positions, strict=True)]
        measured = {self.joints.index(name): each[0][1] for name, each in zip(self.positions, motions, strict=True)}
        for actuator, (_, values) in enumerate(commands):
            where = f"{self.sheet.label}: {self.commands[self.outputs[actuator]]}"
            joint = self.driven[actuator] if is_servo(self.model)[actuator] else -1
            plausibility.check_command(where, values, measured.get(joint, np.zeros(0)), self.model, actuator)
        position, velocity = (np.transpose([np.interp(time, *motion[part]) for motion in motions]) for part in (0, 1))

        max_gap = max(0.05, 3.5 * float(np.median(np.diff(time))))
        is_known = time >= max(stamps[0] for stamps, _ in commands)
        for stamps, _ in positions[1:]:
            around = np.concatenate([[-np.inf], stamps, [np.inf]])
            gap = around[np.searchsorted(around, time)] - around[np.searchsorted(around, time, "right") - 1]
            is_known &= gap <= max_gap
        enabled = self._hold(self.columns.enabled, rows, time, 1) != 0
        kp = self._hold(self.columns.kp, rows, time, 0) * self.units.kp
        breaks = (np.diff(time) > max_gap) | np.diff(is_known) | np.diff(enabled) | (np.diff(kp) != 0)
        recordings = []
        for part in np.split(np.arange(len(time)), np.flatnonzero(breaks) + 1):
            if is_known[part[0]] and len(part) >= _MIN_SAMPLES:
                motion = time[part], position[part], velocity[part]
                actuation = commands, bool(enabled[part[0]]), self._gains(kp[part[0]])
                recordings.append(Recording(self.sheet.label, list(self.positions), *motion, *actuation))
        return recordings

    def _motion(self, name: str, time: np.ndarray, raw: np.ndarray, rows: np.ndarray | None) -> tuple[Series, Series]:
        model = self.model
        joint = self.joints.index(name)
        unit = self.position_units.get(name, 1.0)
        position = to_si(raw, unit, model, joint)
        where = f"{self.sheet.label}: {self.positions[name]}"
        if model.jnt_type[joint] == mujoco.mjtJoint.mjJNT_HINGE and not model.jnt_limited[joint]:
            position = plausibility.unwrapped(position)
        if name in self.velocities and len((series := self._series(self.velocities[name], rows))[0]):
            unit = by_joint("joint_vel", self.units.joint_vel, list(self.velocities)).get(name, unit)
            velocity = np.interp(time, series[0], to_si(series[1], unit, model, joint, is_rate=True))
            plausibility.check_velocity(where, time, position, velocity)
        else:
            reach = max(_DIFFERENCE_SECONDS, np.median(np.diff(time)))
            before, after = np.maximum(time - reach, time[0]), np.minimum(time + reach, time[-1])
            velocity = (np.interp(after, time, position) - np.interp(before, time, position)) / (after - before)
        plausibility.check_position(where, time, position, model, joint)
        return (time, position), (time, velocity)

    def _command(self, actuator: int, rows: np.ndarray | None) -> Series:
        name = self.outputs[actuator]
        usual = self.position_units.get(name, 1.0) if is_servo(self.model)[actuator] else 1.0
        time, values = self._series(self.commands[name], rows)
        unit = by_joint("command", self.units.command, self.outputs).get(name, usual)
        return time, to_si(values, unit, self.model, self.driven[actuator])

    def _hold(self, column: str | None, rows: np.ndarray | None, time: np.ndarray, default: float) -> np.ndarray:
        if column:
            stamps, values = self._series(require_column(self.sheet, column), rows)
            if len(values):
                return values[(np.searchsorted(stamps, time, "right") - 1).clip(0)]
        return np.full(len(time), default)

    def _gains(self, kp: float) -> np.ndarray:
        gains = asked_gains(self.model)
        facts = self.sheet.facts
        servos = is_servo(self.model)
        if facts.output_kind not in (None, "position") and servos.any():
            raise SimrealError(f"{self.sheet.label} has commands of {facts.output_kind}, and the model has servos.")
        if facts.output_kind == "position":
            if not servos.all():
                raise SimrealError(f"{self.sheet.label} has target positions, but the actuators are not servos.")
            logged = {name: pair for name, *pair in zip(facts.outputs, facts.kp, facts.kd, strict=False)}
            if missing := [name for name in self.outputs if name not in logged]:
                raise SimrealError(f"{self.sheet.label} has no gains for {listed(missing)}. Is it of another robot?")
            gains = np.transpose([logged[name] for name in self.outputs])
        if self.columns.kp:
            if not servos.all():
                raise SimrealError("columns.kp is for position servos, and the model has other actuators. Remove it.")
            gains[0] = kp
        return gains
