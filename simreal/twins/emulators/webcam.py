"""An emulator's scene as a webcam sees it, with markers on its object."""

import math

import mujoco
import numpy as np

from simreal._util.errors import SimrealError
from simreal.runtime import attitude
from simreal.runtime.sources.marker import CameraPose, MarkerConfig
from simreal.runtime.sources.marker_cube import FACES, MARKER_SHARE, cells_of
from simreal.sim.rendering.onboard import OnboardCamera

_OBJECT = "object"
_FROM_THE_OBJECT = np.array([9.0, 1.0, 6.0])  # in its widths
_DIAGONAL_DEGREES = 70  # a common webcam's
_INK = 2e-5  # m


def webcam_pose(spec: mujoco.MjSpec, resolution: tuple[int, int]) -> CameraPose:
    """Facing the arm across the table, and low enough to see under its hand."""
    body = _object(spec)
    width = 2 * body.geoms[0].size[0]
    ahead = [0, 0, 1] - _FROM_THE_OBJECT
    ahead /= np.linalg.norm(ahead)
    right = np.cross(ahead, [0, 0, 1]) / math.hypot(*ahead[:2])
    return CameraPose(
        position=(body.pos + width * _FROM_THE_OBJECT).tolist(),
        orientation=attitude.from_matrix(np.column_stack([right, np.cross(ahead, right), ahead])).tolist(),
        focal_length=math.hypot(*resolution) / 2 / math.tan(math.radians(_DIAGONAL_DEGREES / 2)),
    )


def film_markers(scene: mujoco.MjSpec, config: MarkerConfig, pose: CameraPose) -> OnboardCamera:
    spec, half = scene.copy(), config.width / 2
    body = _object(spec)
    for geom in body.geoms:
        spec.delete(geom)
    box = {"type": mujoco.mjtGeom.mjGEOM_BOX, "contype": 0, "conaffinity": 0, "group": 0}
    body.add_geom(size=[half] * 3, rgba=[1, 1, 1, 1], **box)
    for marker, face in enumerate(FACES):
        cells = cells_of(marker)
        cell = MARKER_SHARE * half / len(cells)
        for row, column in np.argwhere(cells):
            centre = [cell * (2 * column + 1 - len(cells)), cell * (len(cells) - 1 - 2 * row), half]
            body.add_geom(pos=face @ centre, size=np.abs(face @ [cell, cell, _INK]), rgba=[0.05, 0.05, 0.05, 1], **box)
    backwards = attitude.multiply(
        np.array(pose.orientation), np.array([0.0, 1, 0, 0])
    )  # MuJoCo's cameras look along -z
    degrees = 2 * math.degrees(math.atan(config.resolution[1] / 2 / pose.focal_length))
    spec.worldbody.add_camera(name="simreal/webcam", pos=pose.position, quat=backwards, fovy=degrees)
    spec.visual.map.znear, spec.visual.quality.offsamples = 0.1, 0
    return OnboardCamera(spec.compile(), "simreal/webcam", config.resolution, [], 1, 1)


def _object(spec: mujoco.MjSpec) -> mujoco.MjsBody:
    if (body := spec.body(_OBJECT)) is None:
        raise SimrealError(f"A marker source needs a task with a body named '{_OBJECT}', such as arm_lift.")
    return body
