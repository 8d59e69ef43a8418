"""Writing videos."""

import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import imageio.v2 as imageio
import mujoco
import numpy as np

from simreal._util.errors import SimrealError, require_known
from simreal._util.outputs import require_writable
from simreal._util.storage import write_atomically
from simreal.sim.model import names
from simreal.sim.rendering.camera import SIZE, VIEWS, Camera
from simreal.sim.rendering.overlay import Overlay, caption

FRAMES_PER_SECOND = 25
_SUFFIXES = (".mp4", ".gif")
_FEWEST_PIXELS, _MOST_PIXELS = 64, 1920


class Footage(NamedTuple):
    """One episode."""

    model: mujoco.MjModel
    poses: np.ndarray
    """[steps, nq]"""
    commands: Mapping[str, np.ndarray] | None = None
    """[steps] for each element of the command, by its name."""
    contacts: list[np.ndarray] | None = None
    """[points, 6] for each step: a position and a force, in the world's frame."""
    ghosts: np.ndarray | None = None
    """[steps, nq]: a second robot, to see through."""


@dataclass(frozen=True)
class VideoOptions:
    camera: str | None = None
    """A camera of the model, or side, front or top. By default, the view that the model's <visual> sets."""
    size: tuple[int, int] = SIZE
    """Width and height, in pixels."""

    def __post_init__(self) -> None:
        if not all(_FEWEST_PIXELS <= pixels <= _MOST_PIXELS and pixels % 2 == 0 for pixels in self.size):
            raise SimrealError(
                f"size={list(self.size)} cannot be recorded. "
                f"Give a width and a height that are even, from {_FEWEST_PIXELS} to {_MOST_PIXELS} pixels."
            )

    def check_camera(self, model: mujoco.MjModel) -> None:
        if self.camera is not None:
            require_known("camera", [self.camera], [*VIEWS, *names(model, "camera")])


def video_options(video: Path | None, camera: str | None, size: tuple[int, int] | None) -> VideoOptions:
    """From the keys of a verb."""
    if video is None and (camera, size) != (None, None):
        raise SimrealError("camera= and size= are for a video. Add video=FILE.mp4, or leave them out.")
    return VideoOptions(camera, size or SIZE)


def check_video_path(path: Path) -> None:
    if path.suffix.lower() not in _SUFFIXES:
        raise SimrealError(f"video={path} must end in {' or '.join(_SUFFIXES)}.")
    if path.exists():
        raise SimrealError(f"video={path} already exists. Choose another name, or remove it.")
    require_writable(path.parent, "video")


def write_video(path: Path, episodes: list[Footage], dt: float, options: VideoOptions = VideoOptions()) -> None:
    """An episode's steps are `dt` seconds apart. The video plays in real time."""
    for footage in episodes:
        options.check_camera(footage.model)
    write_frames(path, (frame for footage in episodes for frame in draw_frames(footage, dt, options)))


def draw_frames(footage: Footage, dt: float, options: VideoOptions) -> Iterator[np.ndarray]:
    model, poses, commands, contacts, ghosts = footage
    shown = np.arange(0, len(poses) * dt, 1 / FRAMES_PER_SECOND) / dt
    overlay = Overlay(model, poses[0])
    with closing(Camera(model, options.camera, options.size)) as camera:
        for step in shown.round().astype(int).clip(max=len(poses) - 1):
            # A step that the guard stopped has no command.
            command = {name: values[step] for name, values in (commands or {}).items() if np.isfinite(values[step])}
            shapes = [*overlay.command(poses[step], command), *(overlay.contacts(contacts[step]) if contacts else ())]
            yield caption(camera.shoot(poses[step], shapes, None if ghosts is None else ghosts[step]), command)


def write_frames(path: Path, frames: Iterable[np.ndarray], per_second: float = FRAMES_PER_SECOND) -> None:
    suffix = path.suffix.lower()
    options: dict = {"fps": per_second, "macro_block_size": 2, "output_params": ["-preset", "veryfast"]}
    if suffix == ".gif":
        options = {"duration": 1000 / per_second, "loop": 0}
    with tempfile.TemporaryDirectory() as scratch:
        encoded = Path(scratch, f"video{suffix}")
        with imageio.get_writer(encoded, **options) as writer:
            for frame in frames:
                writer.append_data(frame)
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, encoded.read_bytes())
