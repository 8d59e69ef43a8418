"""How a controller treats its robot, in numbers."""

import math
from collections import Counter
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from simreal.sim.model import floating_base
from simreal.tasks.manipulation.lift import LiftConfig
from simreal.tasks.tracking.track import FINAL_STAND_SECONDS
from simreal.twins.bench import GRAVITY, STILL_SECONDS, Bench, has_crashed
from simreal.twins.footfalls import Touches, find_soles, sort_contacts
from simreal.twins.plant import TIMESTEP
from simreal.twins.trials import Trial

DROP_SECONDS = 0.5  # a floating robot starts just above the ground, which is not the controller's doing
_SETTLE_SECONDS = 1.0
_SATURATED = 0.98
_PEAK = 99.9  # the percentile that counts as a peak: one physics step of an impact does not


class Measure(NamedTuple):
    value: float
    where: str = ""
    """The joint or body that is worst."""


Measures = dict[str, Measure]


class JointMotion(NamedTuple):
    """Each is [physics steps, driven joints]."""

    position: np.ndarray
    velocity: np.ndarray
    torque: np.ndarray

    @property
    def peak_speed(self) -> np.ndarray:
        return np.percentile(np.abs(self.velocity), _PEAK, axis=0)

    @property
    def rms_torque(self) -> np.ndarray:
        return _rms(self.torque)

    @property
    def power(self) -> float:
        """Braking gives nothing back."""
        return float((self.torque * self.velocity).clip(min=0).sum(1).mean())


def joint_motion(bench: Bench, trials: list[Trial], since: float) -> JointMotion:
    """End to end. A negative `since` counts from each episode's end."""
    model = trials[0].model
    joints = [model.joint(name).id for name in bench.limits.joints]
    columns, dofs = model.jnt_qposadr[joints], model.jnt_dofadr[joints]
    kept = [slice(min(round(since / TIMESTEP), len(trial.motion.qpos) // 2), None) for trial in trials]
    motions = [(trial.motion, rows) for trial, rows in zip(trials, kept, strict=True)]
    return JointMotion(
        np.vstack([motion.qpos[rows][:, columns] for motion, rows in motions]),
        np.vstack([motion.qvel[rows][:, dofs] for motion, rows in motions]),
        np.vstack([motion.torque[rows][:, dofs] for motion, rows in motions]),
    )


def outputs_of(bench: Bench, trial: Trial, since: float, less: str | None = None) -> np.ndarray:
    """[control steps, the outputs that the policy moves], perhaps `less` another group of the log."""
    names = bench.interface.outputs.action_names
    rows = np.transpose([trial.log[f"output.{name}"] - (trial.log[f"{less}.{name}"] if less else 0) for name in names])
    rows = rows[np.isfinite(rows).all(1)]
    return rows[min(round(since / bench.interface.dt), len(rows) // 2) :]


def full_effort(bench: Bench) -> np.ndarray:
    """For each output that the policy moves: the change that asks for its joint's whole torque."""
    outputs = bench.interface.outputs
    torque = dict(zip(bench.limits.joints, bench.limits.torque, strict=True))
    changes = []
    for name in outputs.action_names:
        at = outputs.names.index(name)
        half_range = (outputs.upper[at] - outputs.lower[at]) / 2
        gain = outputs.kp[at] or outputs.kd[at]  # a wheel has only the second
        changes.append(min(half_range, torque.get(name, math.inf) / gain) if gain else half_range)
    return np.array(changes)


def jitter(bench: Bench, trials: list[Trial], since: float) -> np.ndarray:
    """The RMS second difference of each output."""
    return _rms(np.vstack([np.diff(outputs_of(bench, trial, since), 2, axis=0) for trial in trials]))


def spectrum(bench: Bench, trials: list[Trial], since: float) -> tuple[np.ndarray, np.ndarray]:
    """Frequencies, and the mean square that each output has at each, as a share of its full effort."""
    episodes = [outputs_of(bench, trial, since) / full_effort(bench) for trial in trials]
    length = min(128, max(map(len, episodes)))
    if length < 4:
        return np.zeros(1), np.zeros((1, len(full_effort(bench))))
    long_enough = [rows for rows in episodes if len(rows) >= length]
    segments = np.vstack([sliding_window_view(rows, length, 0)[:: length // 4] for rows in long_enough])
    window = np.hanning(length)  # Welch's method, without the seconds that scipy.signal takes to import
    amplitudes = np.abs(np.fft.rfft((segments - segments.mean(2, keepdims=True)) * window))
    power = 2 * np.square(amplitudes).mean(0).T / (length * np.square(window).sum())
    power[-1] /= 2 - length % 2  # the Nyquist frequency has no negative counterpart
    return np.fft.rfftfreq(length, bench.interface.dt), power


def chatter(bench: Bench, trials: list[Trial], since: float) -> Measure:
    """The RMS of what lies above a quarter of the control rate, where no intended motion does."""
    frequencies, power = spectrum(bench, trials, since)
    fast = power[frequencies >= 1 / (4 * bench.interface.dt)].sum(0)
    return _worst(np.sqrt(fast), bench.interface.outputs.action_names)


def touches_of(bench: Bench, trial: Trial) -> Touches:
    soles = find_soles(bench.model, bench.feet)
    first_step = round(DROP_SECONDS * bench.is_floating / bench.interface.dt)
    return sort_contacts(trial, soles, bench.mass * GRAVITY, first_step)


def sound(trials: list[Trial]) -> list[Trial]:
    """A fall breaks every limit at once, and is counted by itself."""
    whole = [trial for trial in trials if not has_crashed(trial)]
    return whole or [trial for trial in trials if len(trial.motion.qpos)]


def crash_rate(trials: list[Trial]) -> Measure:
    fault = next((f" ({trial.fault})" for trial in trials if trial.fault), "")
    return Measure(np.mean([has_crashed(trial) for trial in trials]).item(), fault)


def measure_task(bench: Bench, trials: list[Trial]) -> Measures:
    """Of episodes with the task's own starts and commands."""
    measures = {"crash_rate": crash_rate(trials)} | _of_grasps(bench, trials)
    if bench.has_rule(trials[0]):
        measures["success_rate"] = Measure(np.mean([not bench.has_failed(each) for each in trials]).item())
    if not (trials := sound(trials)):
        return measures
    for name in (name for name in trials[0].scores if name.endswith("_error")):
        measures[name] = Measure(np.mean([trial.scores[name] for trial in trials]).item())
    return measures | _of_outputs(bench, trials) | _of_joints(bench, trials) | _of_contacts(bench, trials)


def _of_grasps(bench: Bench, trials: list[Trial]) -> Measures:
    """The grip is the RMS over the steps that hold the object, in the worst episode."""
    if not isinstance(bench.task, LiftConfig):
        return {}
    gripper = bench.task.gripper
    measures = {"drop_rate": Measure(np.mean([trial.scores["drop_rate"] for trial in trials]).item())}
    torques = [np.nan_to_num(trial.log[f"true_torque.{gripper}"][trial.log["true_scene.held"] > 0]) for trial in trials]
    if np.isfinite(stall := bench.limits.torque[bench.limits.joints.index(gripper)]):
        measures["grip_share"] = Measure(float(max(map(_rms, torques)) / stall), gripper)
    return measures


def _of_outputs(bench: Bench, trials: list[Trial]) -> Measures:
    since = DROP_SECONDS * bench.is_floating
    names = bench.interface.outputs.action_names
    faded_in = max(since, bench.wiring.guard.fade_seconds)
    changes = np.vstack([outputs_of(bench, trial, faded_in, less="sent") for trial in trials])
    is_clamped = np.abs(changes) > 0.01 * full_effort(bench)
    return {
        "jitter": Measure(float(_rms(jitter(bench, trials, since)))),
        "chatter": chatter(bench, trials, since),
        "clamped_share": _worst(is_clamped.sum(0) / max(1, len(changes)), names),
    }


def _of_joints(bench: Bench, trials: list[Trial]) -> Measures:
    limits = bench.limits
    if not limits.joints:
        return {}
    motion = joint_motion(bench, trials, DROP_SECONDS * bench.is_floating)
    position, _, torque = motion
    speed = motion.peak_speed
    measures = {
        "peak_speed": _worst(speed, limits.joints),
        "rms_torque": Measure(float(_rms(motion.rms_torque))),
        "power": Measure(motion.power),
        "at_stop_share": _worst(((position < limits.low) | (position > limits.high)).mean(0), limits.joints),
    }
    if np.isfinite(limits.speed).any():
        measures["speed_share"] = _worst(speed / limits.speed, limits.joints)
    if np.isfinite(limits.torque).any():
        measures["heat"] = _worst(motion.rms_torque / limits.torque, limits.joints)
        weakest = (1 - bench.trials.config.off_nominal[1]) * limits.torque  # the limit of a twin's weakest motor
        measures["saturated_share"] = _worst((np.abs(torque) > _SATURATED * weakest).mean(0), limits.joints)
    return measures


def _of_contacts(bench: Bench, trials: list[Trial]) -> Measures:
    touches = [touches_of(bench, trial) for trial in trials]
    steps = sum(len(each.stance) for each in touches)
    measures = {}
    for name in ("self_contact", "ground_contact"):
        where, count = (sum((getattr(each, name) for each in touches), Counter()).most_common(1) or [("", 0)])[0]
        measures[f"{name}_share"] = Measure(count / steps, where)
    speeds, forces = np.vstack([each.slip for each in touches]).T
    if forces.any():
        measures["foot_slip"] = Measure(float(np.average(speeds, weights=forces)))
    if landings := [speed for each in touches for speed in each.landing_speeds]:
        measures["landing_speed"] = Measure(float(np.mean(landings)))
    return measures


def measure_cruise(bench: Bench, trial: Trial) -> Measures:
    """Figures by which gaits compare."""
    if has_crashed(trial) or not bench.limits.joints:
        return {}
    motion = joint_motion(bench, [trial], _SETTLE_SECONDS)
    settled = trial.log["time"] >= _SETTLE_SECONDS
    travel = np.array([trial.log[f"true_base.{axis}"][settled].mean() for axis in ("forward", "left")])
    return {
        "cruise_error": Measure(float(np.linalg.norm(travel - bench.cruise_command[:2]))),
        "cruise_jitter": Measure(float(_rms(jitter(bench, [trial], _SETTLE_SECONDS)))),
        "cruise_rms_torque": Measure(float(_rms(motion.rms_torque))),
        "cruise_peak_speed": _worst(motion.peak_speed, bench.limits.joints),
        "cost_of_transport": Measure(float(motion.power / (bench.mass * GRAVITY * max(math.hypot(*travel), 0.01)))),
    }


def rest_seconds(bench: Bench) -> float:
    """How long before an episode's end the robot should be at rest."""
    if bench.tracker:
        return FINAL_STAND_SECONDS / 2
    return STILL_SECONDS if bench.gait else min(STILL_SECONDS, bench.task.seconds / 4)


def measure_rest(bench: Bench, trials: list[Trial]) -> Measures:
    """Of episodes that end at a zero command, or at the goal."""
    if not trials or not bench.limits.joints:
        return {}
    seconds = rest_seconds(bench)
    each = jitter(bench, trials, -seconds)
    measures = {
        "rest_jitter": Measure(float(_rms(each))),
        "rest_jitter_share": _worst(each / full_effort(bench), bench.interface.outputs.action_names),
        "rest_speed": Measure(float(_rms(_rms(joint_motion(bench, trials, -seconds).velocity)))),
    }
    if (base := floating_base(trials[0].model)) is not None:
        at = trials[0].model.jnt_qposadr[base]
        paths = [trial.motion.qpos[-round(seconds / TIMESTEP) :, at : at + 2] for trial in trials]
        measures["drift"] = Measure(float(np.mean([math.dist(path[0], path[-1]) for path in paths])) / seconds)
    return measures


def _rms(rows: np.ndarray) -> np.ndarray:
    return np.sqrt(np.square(rows, dtype=float).sum(0) / max(1, len(rows)))


def _worst(values: np.ndarray, names: list[str]) -> Measure:
    return Measure(float(values.max()), names[int(values.argmax())] if values.any() else "")
