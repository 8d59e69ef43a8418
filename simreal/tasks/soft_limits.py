"""A cost on coming near a joint's stops."""

import mujoco
import numpy as np
import torch
from torch import Tensor

from simreal.sim.model import one_axis_joints

_MARGIN_SHARE, _WIDEST_MARGIN = 0.12, 0.3  # of the range; rad


class SoftLimits:
    def __init__(self, model: mujoco.MjModel, joints: list[str], widest_margin: float = _WIDEST_MARGIN) -> None:
        limited = {name: joint for name, joint in one_axis_joints(model).items() if model.jnt_limited[joint]}
        ranges = np.array([model.jnt_range[limited[name]] if name in limited else (-np.inf, np.inf) for name in joints])
        low, high = self.stops = torch.tensor(ranges).float().reshape(-1, 2).T
        margin = (_MARGIN_SHARE * (high - low)).clamp(max=widest_margin)
        self.low = low + margin
        self.high = high - margin

    def excess(self, position: Tensor) -> Tensor:
        """[worlds, joints] -> [worlds]: how far the joints are into their margins, summed."""
        return (position - position.clamp(self.low, self.high)).abs().sum(1)

    def overrun(self, position: Tensor) -> Tensor:
        """[worlds, joints] -> [worlds]: the furthest that a joint is pressed past a stop, which in MuJoCo is soft."""
        return (position - position.clamp(*self.stops)).abs().amax(1)
