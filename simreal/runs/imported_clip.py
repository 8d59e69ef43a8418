"""Giving a task the clip of an imported tracker."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from simreal._util.errors import SimrealError
from simreal._util.settings import Choice, parse, split_choice
from simreal.bundle.importing.description import CLIP_TERMS, Description
from simreal.bundle.importing.files import beside
from simreal.bundle.importing.source import Source
from simreal.runs.setup import TaskSetup, resolve_task
from simreal.tasks.definition import TaskDefinition
from simreal.tasks.tracking.track import Track, TrackConfig

_OF_A_CLIP = ("clip", "clip_hz", "clip_seconds")


def resolve_but_for_clip(task: Choice) -> tuple[TaskSetup, dict[str, Any]]:
    """The task; and what the user says of a clip, which may be one that only the policy's files have."""
    name, changes = split_choice(task)
    if name is None or not issubclass(TaskDefinition.find(name).cls, Track):
        return resolve_task(task), {}
    others = {key: value for key, value in changes.items() if key not in _OF_A_CLIP}
    return resolve_task({"name": name} | others), {key: changes[key] for key in _OF_A_CLIP if key in changes}


@contextmanager
def with_clip(task: TaskSetup, given: dict[str, Any], description: Description, source: Source) -> Iterator[TaskSetup]:
    """A tracker follows only the clip that it was trained on, so the task's own never stands in for that."""
    config, is_tracker = task.mujoco_task, description.sees(*CLIP_TERMS)
    if is_tracker != isinstance(config, TrackConfig):
        kind, remedy = ("is", "such as g1_track") if is_tracker else ("is not", "for what it does")
        raise SimrealError(f"This policy {kind} a motion tracker, unlike task={config.name}. Name a task {remedy}.")
    if not is_tracker:
        yield task
        return
    with tempfile.TemporaryDirectory() as folder:
        if "clip" in given:
            clip = given["clip"]
        elif source.clip:
            joints = source.metadata.get("joint_names", ",".join(description.joints)).split(",")
            np.savez(clip := Path(folder, "clip.npz"), fps=1 / description.dt, joint_names=joints, **source.clip)  # type: ignore[arg-type]
        elif not (clip := beside(source.path, "*.npz") or beside(source.path, "*.csv")):
            raise SimrealError(
                f"No clip lies in or beside {source.path}. Name the one that it follows, with task.clip=."
            )
        changes = dict.fromkeys(_OF_A_CLIP) | given | {"clip": clip, "feedforward": False, "anchor": description.anchor}
        yield replace(task, task=parse(type(config), config.model_dump(exclude={"seconds"}) | changes, "task"))
