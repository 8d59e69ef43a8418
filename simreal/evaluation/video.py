"""Videos of recorded poses, with or without a display.

A process can choose its OpenGL backend only once, and a wrong choice can crash it. So each backend is tried in
a child process, which runs this module.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

import imageio.v2 as imageio
import mujoco
import numpy as np

from simreal.errors import SimrealError
from simreal.sim.camera import Camera
from simreal.storage import write_atomically

FRAMES_PER_SECOND = 25
_SUFFIXES = (".mp4", ".gif")


def check_video_path(path: Path) -> None:
    if path.suffix.lower() not in _SUFFIXES:
        raise SimrealError(f"video={path} must end in {' or '.join(_SUFFIXES)}.")
    if path.exists():
        raise SimrealError(f"video={path} already exists. Choose another name, or remove it.")


def write_video(path: Path, model: Path, poses: np.ndarray, dt: float) -> None:
    """`poses` holds the model's `qpos` every `dt` seconds. The video plays in real time."""
    shown = np.arange(0, len(poses) * dt, 1 / FRAMES_PER_SECOND) / dt
    chosen, on_linux = os.environ.get("MUJOCO_GL"), sys.platform == "linux"
    with tempfile.TemporaryDirectory() as scratch:
        recorded, rendered = Path(scratch, "poses.npy"), Path(scratch, f"video{path.suffix.lower()}")
        np.save(recorded, poses[shown.round().astype(int).clip(max=len(poses) - 1)])
        for backend in [chosen] if chosen else ["egl", "osmesa", "glfw"] if on_linux else [""]:
            arguments = [sys.executable, "-P", "-m", __name__, str(model), str(recorded), str(rendered)]
            child = subprocess.run(arguments, env=os.environ | {"MUJOCO_GL": backend}, capture_output=True, text=True)
            if child.returncode == 0:
                _publish(rendered, path)
                return
    cause = child.stderr.strip().splitlines()[-1:] or ["it crashed"]
    raise SimrealError(
        f"No OpenGL backend could render the video ({cause[0][:120]}).\n"
        "On Debian or Ubuntu, install one with: apt install libosmesa6"
    )


def write_frames(path: Path, frames: Iterable[np.ndarray], per_second: float) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        encoded = Path(scratch, f"video{path.suffix.lower()}")
        _encode(encoded, frames, per_second)
        _publish(encoded, path)


def _publish(finished: Path, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, finished.read_bytes())


def _encode(path: Path, frames: Iterable[np.ndarray], per_second: float) -> None:
    gif = path.suffix == ".gif"
    options: dict = {"duration": 1000 / per_second, "loop": 0} if gif else {"fps": per_second, "macro_block_size": 2}
    with imageio.get_writer(path, **options) as writer:
        for frame in frames:
            writer.append_data(frame)


if __name__ == "__main__":
    model_file, poses_file, video_file = sys.argv[1:]
    with closing(Camera(mujoco.MjModel.from_xml_path(model_file))) as camera:
        _encode(Path(video_file), map(camera.shoot, np.load(poses_file)), FRAMES_PER_SECOND)
