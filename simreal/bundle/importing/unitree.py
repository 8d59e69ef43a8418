"""`deploy.yaml`, as unitree_rl_lab and unitree_rl_mjlab write it. It knows joints only by their places on the bus."""

import logging
from itertools import pairwise
from pathlib import Path
from typing import Any

from pydantic import NonNegativeInt, PositiveFloat

from simreal._util.errors import SimrealError, listed, unknown
from simreal.bundle.importing.description import JOINT_TERMS, Found, Span
from simreal.bundle.importing.files import Command, Section, command_ranges, read_tagged_yaml, section
from simreal.bundle.importing.terms import FUNCTIONS, finite, term_of
from simreal.bundle.importing.trackers import motion_terms

_LEG = ("hip_pitch", "hip_roll", "hip_yaw", "knee", "ankle_pitch", "ankle_roll")
_ARM = ("shoulder_pitch", "shoulder_roll", "shoulder_yaw", "elbow", "wrist_roll", "wrist_pitch", "wrist_yaw")
_G1 = [
    *(f"{side}_{part}_joint" for side in ("left", "right") for part in _LEG),
    *(f"waist_{axis}_joint" for axis in ("yaw", "roll", "pitch")),
    *(f"{side}_{part}_joint" for side in ("left", "right") for part in _ARM),
]
_QUADRUPED = [f"{leg}_{part}_joint" for leg in ("FR", "FL", "RR", "RL") for part in ("hip", "thigh", "calf")]
_TERMS = (
    FUNCTIONS
    | dict.fromkeys(("velocity_commands", "keyboard_velocity_commands"), "command")
    | {"motion_command": "clip"}
)
_ANCHOR = "torso_link"  # of its trackers
_ACTION = "JointPositionAction"
_FLAGS = ("scale_first", "use_gym_history")
_STANDING_BELOW = 0.1

log = logging.getLogger(__name__)


class _Selection(Section):
    joint_ids: list[NonNegativeInt] | None = None


class _Action(_Selection):
    scale: float | list[float] | None
    offset: float | list[float] | None
    clip: list[Span] | None = None


class _Params(Section):
    asset_cfg: _Selection = _Selection()
    period: PositiveFloat | None = None


class _Term(Section):
    params: _Params | None = None
    clip: Span | None = None
    scale: float | list[float] | None = None
    history_length: NonNegativeInt = 1


class _Flags(Section):
    scale_first: bool = False
    use_gym_history: bool = False


class _File(Section):
    joint_ids_map: list[NonNegativeInt] | None = None
    step_dt: PositiveFloat
    stiffness: list[float]
    damping: list[float]
    default_joint_pos: list[float]
    commands: dict[str, Command | None] | None = None
    actions: dict[str, Any]
    observations: dict[str, Any]


def read_deploy(path: Path, robot: list[str], order: list[str] | None) -> Found:
    """`robot` has the joints that the task's robot drives. An `order` stands in for the file's map."""
    file = section(_File, read_tagged_yaml(path), path)
    bus = _bus_order(robot)
    if not (order or file.joint_ids_map):
        raise SimrealError(
            f"{path} has no joint_ids_map, so the policy's joint order is missing.\n"
            "Put the map back, or name the joints in the policy's order, with description.joints=[...]."
        )
    joints = order or _select(bus, file.joint_ids_map, f"{path}: joint_ids_map")
    if len(file.default_joint_pos) != len(joints):
        raise SimrealError(
            f"{path}: default_joint_pos has {len(file.default_joint_pos)} numbers for {len(joints)} joints."
        )
    if list(file.actions) != [_ACTION]:
        raise SimrealError(f"{path} has the actions {listed(file.actions)}. Only one {_ACTION} can be imported.")
    action = section(_Action, file.actions[_ACTION], path, f"actions.{_ACTION}")
    driven = _select(joints, action.joint_ids, f"{path}: the action's joint_ids")
    if action.clip and len(action.clip) != len(driven):
        raise SimrealError(f"{path}: the action's clip has {len(action.clip)} ranges for {len(driven)} joints.")
    pose = file.default_joint_pos
    return {
        "dt": file.step_dt,
        "joints": driven,
        "default_pose": pose if driven == joints else dict(zip(joints, pose, strict=True)),
        "kp": _gains(file.stiffness, bus, joints, f"{path}: stiffness"),
        "kd": _gains(file.damping, bus, joints, f"{path}: damping"),
        "action_scale": 1.0 if action.scale is None else action.scale,
        "action_offset": None if action.offset == pose and driven == joints else action.offset or 0.0,
        "target_limits": {
            name: span for name, each in zip(driven, action.clip or (), strict=False) if (span := finite(each))
        },
        **command_ranges(file.commands),
        **_observation(path, file.observations, joints, driven, bus),
    }


def _bus_order(robot: list[str]) -> list[str]:
    """A model may list its joints otherwise than the bus does, or lack some, as the 23-joint G1 does."""
    for bus in (_QUADRUPED, _G1):
        if set(robot) <= set(bus):
            return bus
    log.info("Taking the order of the model's actuators for that of the robot's bus.")
    return robot


def _select(names: list[str], places: list[int] | None, what: str) -> list[str]:
    if places and max(places) >= len(names):
        raise SimrealError(f"{what} reaches {max(places)}, and there are {len(names)} joints. Is this the right task?")
    return [names[place] for place in places] if places else names


def _gains(values: list[float], bus: list[str], joints: list[str], what: str) -> dict[str, float]:
    """They are in the bus's order, unless there are too few for that."""
    on_the_bus = dict(zip(bus, values, strict=False))
    if set(joints) <= on_the_bus.keys():
        return {name: value for name, value in on_the_bus.items() if name in joints}
    if len(values) != len(joints):
        raise SimrealError(f"{what} has {len(values)} numbers for {len(joints)} joints.")
    return dict(zip(joints, values, strict=True))


def _observation(path: Path, entries: dict[str, Any], joints: list[str], driven: list[str], bus: list[str]) -> Found:
    named = {name: entry for name, entry in entries.items() if name not in _FLAGS}
    groups = {name: entry for name, entry in named.items() if isinstance(entry, dict) and entry.keys() & _TERMS.keys()}
    if len(groups) > 1:
        raise SimrealError(f"{path} has the groups {listed(groups)}. Only a network with one observation is imported.")
    if groups:
        [(name, group)] = groups.items()
        return _observation(
            path, {key: each for key, each in entries.items() if key != name} | group, joints, driven, bus
        )

    flags = section(_Flags, entries, path, "observations")
    found: Found = {"observation": [], "clip_after_scale": flags.scale_first}
    found["history_layout"] = "by_frame" if flags.use_gym_history else "by_term"
    for name, entry in named.items():
        if name not in _TERMS:
            raise unknown(f"observation term in {path}:", name, _TERMS)
        term = section(_Term, entry, path, f"observations.{name}")
        if name == "motion_command":
            own_joints = None if joints == driven else joints
            found["observation"] += motion_terms(term.scale, term.clip, term.history_length, own_joints)
            found["anchor"] = _ANCHOR
            continue
        params = term.params or _Params()
        seen = _select(joints, params.asset_cfg.joint_ids, f"{path}: {name}") if _TERMS[name] in JOINT_TERMS else None
        function = name if name in FUNCTIONS else "generated_commands"
        own_joints = None if seen == driven else seen
        found["observation"].append(term_of(function, term.scale, term.clip, term.history_length, own_joints))
        if name == "gait_phase" and params.period:
            found["clock"] = {"hz": 1 / params.period, "advances_first": True} | _standing(joints, bus)
    return found


def _standing(joints: list[str], bus: list[str]) -> Found:
    """Only unitree_rl_mjlab blanks the clock at rest. Its joints go limb by limb, and Isaac Lab's level by level."""
    if joints[:2] not in map(list, pairwise(bus)):
        return {}
    log.info("As in unitree_rl_mjlab, gait_phase is zero while the command is under %g.", _STANDING_BELOW)
    return {"standing_below": _STANDING_BELOW}
