"""A body that shows a camera where a target is."""

import mujoco
import numpy as np
import torch
from torch import Tensor

from simreal._util.errors import SimrealError, require_known


class Marker:
    """It hangs from the world on slides, so that its place is part of a pose."""

    def __init__(self, model: mujoco.MjModel, name: str) -> None:
        require_known("body in task.marker", [name], [model.body(index).name for index in range(1, model.nbody)])
        body = model.body(name)
        joints = np.flatnonzero(model.jnt_bodyid == body.id)
        slides = len(joints) and (model.jnt_type[joints] == mujoco.mjtJoint.mjJNT_SLIDE).all()
        if not slides or body.parentid[0] or body.quat[0] != 1:
            raise SimrealError(f"The marker '{name}' must be an unturned child of the world, with only slide joints.")
        self.columns = torch.tensor(model.jnt_qposadr[joints], dtype=torch.long)
        self.origin = torch.tensor(body.pos)
        self.axes = torch.tensor(model.jnt_axis[joints])
        self.at_origin = torch.tensor(model.qpos0)[self.columns]

    def place(self, qpos: Tensor, worlds: Tensor, points: Tensor) -> None:
        qpos[worlds[:, None], self.columns] = self.at_origin + (points - self.origin) @ self.axes.T
