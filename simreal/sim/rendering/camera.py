"""Pictures of a model in a given pose, with or without a display."""

import math
import sys
from collections.abc import Sequence
from typing import NamedTuple

import mujoco
import numpy as np

from simreal.sim.model import floating_base, names, robot_root
from simreal.sim.rendering.painter import Painter, receive, send, take_over_output

SIZE = 640, 480
VIEWS = {"side": (90.0, -5.0), "front": (180.0, -5.0), "top": (90.0, -90.0)}
"""Azimuth from the robot's heading, and elevation, in degrees."""
_SMALL = 480 * 360  # pixels: up to here a picture has no shadows, which would double its cost
_TURN_SHARE = 0.08  # of the way to the robot's heading in each frame, so that its gait does not shake the view
_SHAPE_NUMBERS = 12
_GHOST_RGBA = (0.2, 0.8, 0.4, 0.3)


class Shape(NamedTuple):
    """An arrow or a capsule between two points, or a sphere at the first."""

    kind: mujoco.mjtGeom
    start: np.ndarray
    end: np.ndarray
    radius: float
    rgba: tuple[float, ...]


def heading_of(data: mujoco.MjData, body: int) -> float:
    rotation = data.xmat[body].reshape(3, 3)
    return math.atan2(rotation[1, 0], rotation[0, 0])


def aim_camera(model: mujoco.MjModel, camera: mujoco.MjvCamera) -> None:
    """Follow a robot that can travel; watch any other from where the model says."""
    mujoco.mjv_defaultFreeCamera(model, camera)
    is_endless_slide = (model.jnt_type == mujoco.mjtJoint.mjJNT_SLIDE) & ~model.jnt_limited.astype(bool)
    can_travel = (model.jnt_type == mujoco.mjtJoint.mjJNT_FREE) | is_endless_slide
    travelling = np.flatnonzero(can_travel & (model.body_rootid[model.jnt_bodyid] == robot_root(model)))
    if len(travelling):
        camera.type = mujoco.mjtCamera.mjCAMERA_TRACKING
        camera.trackbodyid = model.jnt_bodyid[travelling[0]]
        camera.distance, camera.elevation = min(camera.distance, 4.0), -15


class Camera:
    def __init__(self, model: mujoco.MjModel, name: str | None = None, size: tuple[int, int] = SIZE) -> None:
        """`name` is that of a camera of the model, or one of `VIEWS`."""
        self.width, self.height = size
        self.painter = Painter(__name__, model, name or "", *map(str, size))

    def shoot(self, qpos: np.ndarray, shapes: Sequence[Shape] = (), ghost: np.ndarray | None = None) -> np.ndarray:
        rows = [[int(each.kind), *each.start, *each.end, each.radius, *each.rgba] for each in shapes]
        self.painter.ask(np.concatenate([qpos, [len(rows)], *rows, [0] if ghost is None else [1, *ghost]]))
        return self.painter.pixels(self.height, self.width, 3)

    def close(self) -> None:
        self.painter.close()


class _View:
    def __init__(self, model: mujoco.MjModel, name: str) -> None:
        self.camera = mujoco.MjvCamera()
        self.followed: int | None = None
        self.heading: float | None = None
        aim_camera(model, self.camera)
        if name in names(model, "camera"):
            self.camera.type = mujoco.mjtCamera.mjCAMERA_FIXED
            self.camera.fixedcamid = names(model, "camera").index(name)
        elif name:
            self.camera.azimuth, self.camera.elevation = VIEWS[name]
            self.followed = None if floating_base(model) is None else robot_root(model)
        self.azimuth = self.camera.azimuth

    def follow(self, data: mujoco.MjData) -> None:
        if self.followed is None:
            return
        heading = heading_of(data, self.followed)
        if self.heading is None:
            self.heading = heading
        self.heading += _TURN_SHARE * math.remainder(heading - self.heading, math.tau)
        self.camera.azimuth = self.azimuth + math.degrees(self.heading)


def _add_shape(scene: mujoco.MjvScene, numbers: np.ndarray) -> None:
    (kind,), start, end, (radius,), rgba = np.split(numbers, [1, 4, 7, 8])
    geom = scene.geoms[scene.ngeom]
    scene.ngeom += 1
    mujoco.mjv_initGeom(geom, int(kind), np.full(3, radius), start, np.eye(3).ravel(), rgba.astype(np.float32))
    geom.category = mujoco.mjtCatBit.mjCAT_DECOR  # it casts no shadow
    geom.emission = 0.4
    if kind == int(mujoco.mjtGeom.mjGEOM_ARROW):
        end = 2 * end - start  # MuJoCo draws an arrow half as long as it is told to
    if kind != int(mujoco.mjtGeom.mjGEOM_SPHERE):
        mujoco.mjv_connector(geom, int(kind), radius, start, end)


def _add_ghost(scene: mujoco.MjvScene, model: mujoco.MjModel, data: mujoco.MjData) -> None:
    mujoco.mj_forward(model, data)
    first = scene.ngeom
    mujoco.mjv_addGeoms(model, data, mujoco.MjvOption(), mujoco.MjvPerturb(), mujoco.mjtCatBit.mjCAT_DYNAMIC, scene)
    for geom in scene.geoms[first : scene.ngeom]:
        geom.rgba = _GHOST_RGBA
        geom.matid = -1
        geom.transparent = True
        geom.category = mujoco.mjtCatBit.mjCAT_DECOR


def _serve(model_file: str, name: str, width: int, height: int) -> None:
    frames, model = take_over_output(), mujoco.MjModel.from_binary_path(model_file)
    model.vis.global_.offwidth, model.vis.global_.offheight = width, height
    # A software renderer pays for every sample, texel and triangle. Multisampling alone would triple its time.
    quality = model.vis.quality
    quality.offsamples = 0
    quality.shadowsize = min(quality.shadowsize, 1024)
    quality.numslices, quality.numstacks, quality.numquads = 16, 8, 1
    data, ghost, view = mujoco.MjData(model), mujoco.MjData(model), _View(model, name)
    renderer = mujoco.Renderer(model, height, width, max_geom=2 * model.ngeom + 10_000)
    renderer.scene.flags[mujoco.mjtRndFlag.mjRND_SHADOW] = width * height > _SMALL
    renderer.scene.flags[mujoco.mjtRndFlag.mjRND_REFLECTION] = False
    send(frames)
    while True:
        data.qpos[:] = receive(model.nq)
        mujoco.mj_forward(model, data)
        view.follow(data)
        renderer.update_scene(data, view.camera)
        for _ in range(int(receive(1)[0])):
            _add_shape(renderer.scene, receive(_SHAPE_NUMBERS))
        if receive(1)[0]:
            ghost.qpos[:] = receive(model.nq)
            _add_ghost(renderer.scene, model, ghost)
        send(frames, renderer.render().tobytes())


if __name__ == "__main__":
    _serve(sys.argv[1], sys.argv[2], int(sys.argv[3]), int(sys.argv[4]))
