"""Pictures of a model in a given pose, with or without a display.

A process can choose its OpenGL backend only once, and a wrong choice can crash it. So the drawing is done by a
child process, which runs this module, and each backend gets its turn.
"""

import os
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import IO

import mujoco
import numpy as np

from simreal.errors import SimrealError

WIDTH, HEIGHT = 640, 480
_READY = b"!"


def aim_camera(model: mujoco.MjModel, camera: mujoco.MjvCamera) -> None:
    """Follow a robot that can travel; watch any other from where the model says."""
    mujoco.mjv_defaultFreeCamera(model, camera)
    free_slide = (model.jnt_type == mujoco.mjtJoint.mjJNT_SLIDE) & ~model.jnt_limited.astype(bool)
    travelling = np.flatnonzero((model.jnt_type == mujoco.mjtJoint.mjJNT_FREE) | free_slide)
    if len(travelling):
        camera.type, camera.trackbodyid = mujoco.mjtCamera.mjCAMERA_TRACKING, model.jnt_bodyid[travelling[0]]
        camera.distance, camera.elevation = min(camera.distance, 4.0), -15


class Camera:
    def __init__(self, model: mujoco.MjModel) -> None:
        with tempfile.TemporaryDirectory() as scratch:
            mujoco.mj_saveModel(model, str(Path(scratch, "model.mjb")))
            self._start(Path(scratch, "model.mjb"))

    def _start(self, model: Path) -> None:
        chosen = os.environ.get("MUJOCO_GL")
        for backend in [chosen] if chosen else ["egl", "osmesa", "glfw"] if sys.platform == "linux" else [""]:
            with tempfile.TemporaryFile("w+", errors="replace") as errors:
                self.child = subprocess.Popen(
                    [sys.executable, "-P", "-m", __name__, str(model)],
                    env=os.environ | {"MUJOCO_GL": backend},
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=errors,
                )
                assert self.child.stdin and self.child.stdout
                self.poses: IO[bytes] = self.child.stdin
                self.frames: IO[bytes] = self.child.stdout
                if self.frames.read(1) == _READY:
                    return
                self.close()
                errors.seek(0)
                cause = errors.read().strip().splitlines()[-1:] or ["it crashed"]
        raise SimrealError(
            f"No OpenGL backend could draw the robot ({cause[0][:120]}).\n"
            "On Debian or Ubuntu, install one with: apt install libosmesa6"
        )

    def shoot(self, qpos: np.ndarray) -> np.ndarray:
        self.poses.write(qpos.astype(np.float64).tobytes())
        self.poses.flush()
        frame = bytearray(self.frames.read(HEIGHT * WIDTH * 3))
        if len(frame) < HEIGHT * WIDTH * 3:
            raise SimrealError("The renderer stopped. Try another OpenGL backend, such as MUJOCO_GL=osmesa.")
        return np.frombuffer(frame, np.uint8).reshape(HEIGHT, WIDTH, 3)

    def close(self) -> None:
        self.child.kill()
        with suppress(BrokenPipeError):
            self.poses.close()
        self.frames.close()
        self.child.wait()


def _serve(model_file: str) -> None:
    frames = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever a graphics driver prints must not end up in a frame
    model = mujoco.MjModel.from_binary_path(model_file)
    model.vis.global_.offwidth, model.vis.global_.offheight = WIDTH, HEIGHT
    model.vis.quality.shadowsize = min(model.vis.quality.shadowsize, 1024)  # a software renderer fills every texel
    data, view, renderer = mujoco.MjData(model), mujoco.MjvCamera(), mujoco.Renderer(model, HEIGHT, WIDTH)
    aim_camera(model, view)
    frames.write(_READY)
    frames.flush()
    while pose := sys.stdin.buffer.read(8 * model.nq):
        data.qpos[:] = np.frombuffer(pose)
        mujoco.mj_forward(model, data)
        renderer.update_scene(data, view)
        frames.write(renderer.render().tobytes())
        frames.flush()


if __name__ == "__main__":
    _serve(sys.argv[1])
