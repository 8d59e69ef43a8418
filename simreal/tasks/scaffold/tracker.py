"""The template `track`: a walker's model, and a clip for it."""

import shutil
from pathlib import Path
from typing import Any

from simreal._util.storage import write_atomically
from simreal.tasks.scaffold.anatomy import Anatomy
from simreal.tasks.tracking.exercise import exercise
from simreal.tasks.tracking.files import as_csv, read_clip
from simreal.tasks.tracking.skeleton import Skeleton

CLIP_FILES = "clip.csv", "clip.npz"


def write_clip(
    folder: Path, anatomy: Anatomy, feet: dict[str, float], clip: Path | None, hz: float | None, notes: list[str]
) -> dict[str, Any]:
    """Returns the settings that name it."""
    skeleton = Skeleton(anatomy.spec.compile(), feet)
    name = CLIP_FILES[clip is not None and clip.suffix.lower() == ".npz"]
    if clip is None:
        write_atomically(folder / name, as_csv(exercise(skeleton), skeleton.joints))
        notes.append(f"Made up a clip of a squat and a few steps, {name}. Name another with task.clip=FILE.")
    else:
        notes.append(f"Copied the clip, which lasts {read_clip(clip, hz, skeleton).seconds:.1f} s, to {name}.")
        shutil.copyfile(clip, folder / name)
    return {"clip": name, "clip_hz": hz}
