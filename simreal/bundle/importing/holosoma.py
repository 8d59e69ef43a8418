"""What holosoma writes into an ONNX file's metadata. Its later files hold the whole experiment's settings."""

import json
from pathlib import Path
from typing import Any

from pydantic import PositiveFloat, PositiveInt

from simreal._util.errors import SimrealError, unknown
from simreal.bundle.importing.description import BASE_VELOCITY, Found, Span
from simreal.bundle.importing.files import Section, section

_FUNCTIONS = {  # in the alphabet's order, as it lays them out
    "actions": ["last_action"],
    "base_ang_vel": ["gyro"],
    "base_lin_vel": [BASE_VELOCITY],
    "command_ang_vel": ["command.yaw"],
    "command_lin_vel": ["command.forward", "command.left"],
    "cos_phase": ["cos_phase"],
    "dof_pos": ["joint_pos"],
    "dof_vel": ["joint_vel"],
    "projected_gravity": ["gravity"],
    "sin_phase": ["sin_phase"],
}
_COMMANDS = {"forward": "lin_vel_x", "left": "lin_vel_y", "yaw": "ang_vel_yaw"}
# Its own walking tasks, for a file that does not say.
_USUAL_SCALES = {name: 1.0 for name in _FUNCTIONS if name != "base_lin_vel"} | {"base_ang_vel": 0.25, "dof_vel": 0.05}
_USUAL: Found = {"dt": 0.02, "action_scale": 0.25, "history_start": "zeros", "clip_after_scale": True}
_CLOCK: Found = {"hz": 1.0, "phases": [0.0, 0.5], "standing_below": 0.01, "standing": "half_turn"}


class _Metadata(Section):
    dof_names: list[str]
    kp: list[float]
    kd: list[float]
    command_ranges: dict[str, Span] | None = None
    action_scale: float | list[float] | None = None
    experiment_config: dict[str, Any] | None = None


class _Term(Section):
    func: str
    scale: float | list[float] = 1.0
    clip: Span | None = None


class _Group(Section):
    terms: dict[str, _Term]
    history_length: PositiveInt = 1


class _Experiment(Section):
    """Its fields are gathered from the places that `_PLACES` gives."""

    group: _Group | None = None
    default_pose: dict[str, float] | None = None
    action_scale: float | None = None
    gait_period: PositiveFloat = 1.0
    fps: PositiveFloat | None = None
    decimation: PositiveInt | str | None = None


_PLACES = {
    "group": "observation.groups.actor_obs",
    "default_pose": "robot.init_state.default_joint_angles",
    "action_scale": "robot.control.action_scale",
    "gait_period": "command.setup_terms.locomotion_gait.params.gait_period",
    "fps": "simulator.config.sim.fps",
    "decimation": "simulator.config.sim.control_decimation",
}


def read_holosoma(path: Path, metadata: dict[str, str], order: list[str] | None) -> Found:
    """Its earlier files lack the default pose."""
    try:
        values = {key: json.loads(text) for key, text in metadata.items() if key in _Metadata.model_fields}
    except ValueError as error:
        raise SimrealError(f"{path} has metadata that is not holosoma's JSON: {error}. Export it again.") from None
    stored = section(_Metadata, values, path)
    gathered = {key: value for key, place in _PLACES.items() if (value := _at(stored.experiment_config, place))}
    experiment = section(_Experiment, gathered, path, "experiment_config")
    usual = _Group(terms={name: _Term(func=name, scale=scale) for name, scale in _USUAL_SCALES.items()})
    group, ranges = experiment.group or usual, stored.command_ranges or {}
    found = {
        "dt": _period(experiment),
        "joints": order or stored.dof_names,
        "default_pose": experiment.default_pose,
        "kp": stored.kp,
        "kd": stored.kd,
        "action_scale": stored.action_scale or experiment.action_scale,
        "observation": [each for _, term in sorted(group.terms.items()) for each in _terms_of(path, term)],
        "history": group.history_length,
        "clock": _CLOCK | {"hz": 1 / experiment.gait_period},
        "commands": {name: ranges[key] for name, key in _COMMANDS.items() if key in ranges},
    }
    return _USUAL | {key: value for key, value in found.items() if value is not None}


def _at(settings: Any, place: str) -> Any:
    for key in place.split("."):
        settings = settings.get(key) if isinstance(settings, dict) else None
    return settings


def _period(experiment: _Experiment) -> float | None:
    """A decimation may also be a rate, as in "50Hz"."""
    fps, decimation = experiment.fps, experiment.decimation
    if isinstance(decimation, str):
        rate = decimation.lower().strip("<>= hz")
        if not rate.replace(".", "", 1).isdecimal() or not float(rate):
            raise SimrealError(f"The policy's control_decimation, {decimation}, is no rate. Export it again.")
        return 1 / float(rate)
    return decimation / fps if fps and decimation else None


def _terms_of(path: Path, term: _Term) -> list[Found]:
    module, _, function = term.func.rpartition(":")
    if module.endswith(".wbt"):
        raise SimrealError(f"{path} is a motion tracker of holosoma's. Only those of mjlab and Unitree are imported.")
    if function not in _FUNCTIONS:
        raise unknown(f"observation term in {path}:", function, _FUNCTIONS)
    names = _FUNCTIONS[function]
    scales = term.scale if isinstance(term.scale, list) and len(names) == len(term.scale) else [term.scale] * len(names)
    return [{"term": name, "scale": scale, "clip": term.clip} for name, scale in zip(names, scales, strict=True)]
