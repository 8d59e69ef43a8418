"""What a camera of the model sees in each of Warp's worlds, by Warp's ray tracer and on its device."""

import math

import mujoco
import mujoco_warp as mjw
import numpy as np
import torch
import warp as wp
from torch import Tensor

from simreal.sim.warp_worlds import WarpWorlds
from simreal.spec.interface import CameraSpec

_LENS = {"cam_fovy", "cam_intrinsic", "cam_sensorsize", "cam_distortion"}


@wp.kernel
def _turn(camera: int, turns: wp.array[wp.vec3], frames: wp.array2d[wp.mat33]) -> None:
    world = wp.tid()
    turn = wp.quat_from_axis_angle(wp.normalize(turns[world]), wp.length(turns[world]))
    frames[world, camera] = frames[world, camera] @ wp.quat_to_matrix(turn)


class WarpCamera:
    def __init__(self, worlds: WarpWorlds, camera: CameraSpec) -> None:
        model = worlds.model
        width, height = camera.resolution
        self.worlds = worlds
        self.id = model.camera(camera.name).id
        with wp.ScopedDevice(worlds.device):
            self.context = mjw.create_render_context(
                model,
                worlds.count,
                cam_res=(width, height),
                render_rgb=True,
                render_depth=False,
                render_seg=False,
                cam_active=[index == self.id for index in range(model.ncam)],
                use_shadows=bool(model.light_castshadow.any()),
                use_precomputed_rays=not _LENS & worlds.parameters.keys(),
                render_skybox=bool((model.tex_type == mujoco.mjtTexture.mjTEXTURE_SKYBOX).any()),
                samples_per_pixel=max(1, math.isqrt(model.vis.quality.offsamples)),
            )
            self.turns = wp.zeros(worlds.count, dtype=wp.vec3)
            self.colours = wp.zeros((worlds.count, height, width), dtype=wp.vec3)
        self.own_turns, self.own_colours = map(worlds.share, (self.turns, self.colours))
        drawn = worlds.parameters.get("camera_turn", np.zeros((worlds.count, 3 * model.ncam)))
        self.drawn_turns = torch.from_numpy(drawn).view(worlds.count, -1, 3)[:, self.id]

    def shoot(self) -> Tensor:
        """As `OnboardCamera.shoot`, in all worlds."""
        self.own_turns.copy_(self.drawn_turns)
        self.worlds.run_in_turn(self, self._draw)
        return (255 * torch.empty(self.own_colours.shape).copy_(self.own_colours)).round().flatten(1)

    def _draw(self) -> None:
        model, data = self.worlds.warp.model, self.worlds.data
        for stage in (mjw.kinematics, mjw.com_pos, mjw.camlight):
            stage(model, data)
        wp.launch(_turn, data.nworld, [self.id, self.turns, data.cam_xmat])
        mjw.refit_bvh(model, data, self.context)
        mjw.render(model, data, self.context)
        mjw.get_rgb(self.context, 0, self.colours)
