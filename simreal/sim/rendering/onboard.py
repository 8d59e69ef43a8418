"""What a camera of the model sees, in many worlds that each have their own looks."""

import math
import sys
from collections.abc import Iterable

import mujoco
import numpy as np

from simreal._util.errors import SimrealError, require_known
from simreal.sim.model import PLACES
from simreal.sim.rendering.painter import Painter, receive, send, take_over_output
from simreal.spec.interface import CameraSpec

MOCAP = ["mocap_pos", "mocap_quat"]
_LOOKS = ("cam", "light_", "mat_", "geom_rgba", "geom_size", "site_rgba", *PLACES)
_SHEET_ROWS = 2048  # of pixels: pictures are drawn one above another, and read back together
_FEWEST_WORLDS = 16  # for each further process


def visible(fields: Iterable[str]) -> list[str]:
    return [field for field in fields if field.startswith(_LOOKS)]


def check_camera(model: mujoco.MjModel, camera: CameraSpec) -> None:
    names = [model.camera(index).name for index in range(model.ncam)]
    if not names:
        raise SimrealError(f'task.camera asks for one, and the model has none. Add <camera name="{camera.name}"/>.')
    require_known("camera", [camera.name], names)


class OnboardCamera:
    def __init__(
        self,
        model: mujoco.MjModel,
        name: str,
        resolution: tuple[int, int],
        fields: list[str],
        worlds: int,
        threads: int,
    ) -> None:
        """`fields` are those of the model that differ between worlds, and any of `MOCAP`."""
        self.resolution, self.fields = resolution, fields
        arguments = name, *map(str, (*resolution, max(1, min(worlds, _SHEET_ROWS // resolution[1])))), *fields
        # A software renderer's own threads cost more than they save on pictures so small.
        self.painters = [
            Painter(__name__, model, *arguments, LP_NUM_THREADS="0")
            for _ in range(max(1, min(threads, worlds // _FEWEST_WORLDS)))
        ]

    def shoot(self, qpos: np.ndarray, looks: list[np.ndarray]) -> np.ndarray:
        """For each world: rows of pixels from the top left, each red, green and blue from 0 to 255."""
        parts = np.array_split(np.concatenate([qpos, *looks], 1), len(self.painters))
        for painter, rows in zip(self.painters, parts, strict=True):
            painter.ask(np.append(len(rows), rows))
        each = zip(self.painters, parts, strict=True)
        return np.concatenate([painter.pixels(len(rows), 3 * math.prod(self.resolution)) for painter, rows in each])

    def close(self) -> None:
        for painter in self.painters:
            painter.close()


def _coarsen(model: mujoco.MjModel, pixels: int) -> None:
    """A small picture's cost is in triangles that are far smaller than its pixels."""
    quality = model.vis.quality
    quality.shadowsize = min(quality.shadowsize, 4 * pixels)
    quality.numslices = min(quality.numslices, max(12, pixels // 8))
    quality.numstacks = min(quality.numstacks, max(4, pixels // 16))
    if (model.light_type == mujoco.mjtLightType.mjLIGHT_DIRECTIONAL).all():  # a lamp's light is worked out at vertices
        quality.numquads = 1


def _serve(model_file: str, name: str, width: int, height: int, tiles: int, fields: list[str]) -> None:
    frames, model = take_over_output(), mujoco.MjModel.from_binary_path(model_file)
    model.vis.global_.offwidth, model.vis.global_.offheight = width, height * tiles
    _coarsen(model, min(height, 128))
    (window := mujoco.GLContext(width, height * tiles)).make_current()
    context = mujoco.MjrContext(model, mujoco.mjtFontScale.mjFONTSCALE_50)
    mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, context)
    data, scene, options = mujoco.MjData(model), mujoco.MjvScene(model, model.ngeom + 1000), mujoco.MjvOption()
    view = mujoco.MjvCamera()
    view.type, view.fixedcamid = mujoco.mjtCamera.mjCAMERA_FIXED, model.camera(name).id
    options.sitegroup = 0  # a real camera sees none
    turns, aim = np.zeros((model.ncam, 3)), model.cam_quat.copy()
    arrays = {"camera_turn": turns, "cam_quat": aim} | {field: getattr(data, field) for field in MOCAP}
    has_constants = bool(PLACES & {*fields}) or model.cam_mode[view.fixedcamid] != mujoco.mjtCamLight.mjCAMLIGHT_FIXED
    scratch = mujoco.MjData(model)
    looks = [arrays[field] if field in arrays else getattr(model, field) for field in fields]
    places = [array.reshape(-1) for array in (data.qpos, *looks)]
    ends = np.cumsum([0, *map(len, places)])

    def draw(rows: np.ndarray) -> bytes:
        for tile, row in enumerate(rows):
            for place, start, end in zip(places, ends, ends[1:], strict=False):
                place[:] = row[start:end]
            model.cam_quat[:] = aim
            mujoco.mju_quatIntegrate(model.cam_quat[view.fixedcamid], turns[view.fixedcamid], 1)
            if has_constants:
                mujoco.mj_setConst(model, scratch)
            mujoco.mj_fwdKinematics(model, data)
            mujoco.mjv_updateScene(model, data, options, None, view, mujoco.mjtCatBit.mjCAT_ALL, scene)
            mujoco.mjr_render(mujoco.MjrRect(0, tile * height, width, height), scene, context)
        pixels = np.empty((len(rows) * height, width, 3), np.uint8)
        mujoco.mjr_readPixels(pixels, None, mujoco.MjrRect(0, 0, width, len(pixels)), context)
        return pixels.reshape(len(rows), height, width, 3)[:, ::-1].tobytes()

    send(frames)
    while window:
        count = int(receive(1)[0])
        rows = receive(count * ends[-1]).reshape(count, ends[-1])
        send(frames, b"".join(draw(rows[first : first + tiles]) for first in range(0, count, tiles)))


if __name__ == "__main__":
    _serve(sys.argv[1], sys.argv[2], int(sys.argv[3]), int(sys.argv[4]), int(sys.argv[5]), sys.argv[6:])
