"""Pictures of a model in a given pose."""

import mujoco
import numpy as np

WIDTH, HEIGHT = 640, 480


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
        model.vis.global_.offwidth, model.vis.global_.offheight = WIDTH, HEIGHT
        model.vis.quality.shadowsize = min(model.vis.quality.shadowsize, 1024)  # a software renderer fills every texel
        self.model, self.data, self.view = model, mujoco.MjData(model), mujoco.MjvCamera()
        aim_camera(model, self.view)
        self.renderer = mujoco.Renderer(model, HEIGHT, WIDTH)

    def shoot(self, qpos: np.ndarray) -> np.ndarray:
        self.data.qpos[:] = qpos
        mujoco.mj_forward(self.model, self.data)
        self.renderer.update_scene(self.data, self.view)
        return self.renderer.render()

    def close(self) -> None:
        self.renderer.close()
