"""What mjlab writes into an ONNX file's metadata."""

import logging
from pathlib import Path
from typing import Any

from pydantic import PositiveFloat, PositiveInt

from simreal._util.errors import SimrealError, unknown
from simreal.bundle.importing.description import JOINT_TERMS, Found, Span
from simreal.bundle.importing.files import (
    Command,
    Section,
    action_clip,
    beside,
    command_ranges,
    read_tagged_yaml,
    section,
)
from simreal.bundle.importing.terms import FUNCTIONS, term_of
from simreal.bundle.importing.trackers import motion_terms

_DT = 0.02  # of all tasks that it ships
# mjlab stores the labels of its terms, and not their functions. These are the labels in its own tasks.
_LABELS = {name: name for name in FUNCTIONS} | {"joint_pos": "joint_pos_rel", "actions": "last_action"}
_LABELS |= {"command": "generated_commands", "velocity_commands": "generated_commands", "phase": "gait_phase"}
_MJLAB_COMMANDS = {"forward": (-1.0, 1.0), "left": (-1.0, 1.0), "yaw": (-0.5, 0.5)}

log = logging.getLogger(__name__)


class _Mjlab(Section):
    joint_names: list[str]
    joint_stiffness: list[float]
    joint_damping: list[float]
    default_joint_pos: list[float]
    action_scale: list[float]
    observation_names: list[str]
    anchor_body_name: tuple[str] | None = None
    observation_terms_scale: list[float | list[float]] | None = None
    observation_terms_clip: list[Span] | None = None
    observation_terms_history_length: list[int] | None = None


class _Mujoco(Section):
    timestep: PositiveFloat


class _Sim(Section):
    mujoco: _Mujoco


class _MjlabEnvironment(Section):
    decimation: PositiveInt
    sim: _Sim
    commands: dict[str, Command | None] | None = None


def read_mjlab(path: Path, metadata: dict[str, str], robot: list[str], order: list[str] | None) -> Found:
    """`robot` has the joints that the task's robot drives. `order` has the policy's, if it drives only some."""
    lists = {
        key: [each.split(";") if ";" in each else each.strip() for each in text.split(",")]
        for key, text in metadata.items()
    }
    stored = section(_Mjlab, lists, path)
    joints, labels = stored.joint_names, stored.observation_names
    actuated = joints if len(stored.joint_stiffness) == len(joints) else [name for name in joints if name in robot]
    driven = order or actuated

    def each_of(names: list[str], key: str) -> list[Any]:
        """Older exports have no scales, clips or histories."""
        values = getattr(stored, key) or [None] * len(names)
        if len(values) != len(names):
            raise SimrealError(
                f"{path}: {key} has {len(values)} entries, and {len(names)} are needed. Export it again."
            )
        return values

    observation = []
    details = [each_of(labels, f"observation_terms_{key}") for key in ("scale", "clip", "history_length")]
    for label, scale, clip, history in zip(labels, *details, strict=True):
        if label not in _LABELS:
            raise unknown(f"observation term in {path}:", label, _LABELS)
        if _LABELS[label] == "generated_commands" and stored.anchor_body_name:
            observation += motion_terms(scale, clip, history, joints if joints != driven else None)
            continue
        has_own_joints = FUNCTIONS[_LABELS[label]] in JOINT_TERMS and joints != driven
        observation.append(term_of(_LABELS[label], scale, clip, history, joints if has_own_joints else None))
    return {
        "joints": driven,
        "default_pose": dict(zip(joints, each_of(joints, "default_joint_pos"), strict=True)),
        "kp": dict(zip(actuated, each_of(actuated, "joint_stiffness"), strict=True)),
        "kd": dict(zip(actuated, each_of(actuated, "joint_damping"), strict=True)),
        "action_scale": stored.action_scale[0] if len(stored.action_scale) == 1 else stored.action_scale,
        "observation": observation,
        **action_clip(beside(path, "agent.yaml")),
        **_rate_and_commands(beside(path, "env.yaml")),
        **({"anchor": stored.anchor_body_name[0], "commands": {}} if stored.anchor_body_name else {}),
    }


def _rate_and_commands(path: Path | None) -> Found:
    if path is None:
        log.info("With no params/env.yaml, the period (%g s) and the commands are those of mjlab's own tasks.", _DT)
        return {"dt": _DT, "commands": _MJLAB_COMMANDS}
    stored = section(_MjlabEnvironment, read_tagged_yaml(path, has_objects=True), path)
    return {"dt": round(stored.decimation * stored.sim.mujoco.timestep, 9)} | command_ranges(stored.commands)
