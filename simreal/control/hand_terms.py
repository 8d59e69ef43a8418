"""Observation terms of an arm with a gripper: where its hand is by the encoders, and where things are from there."""

import torch
from torch import Tensor

from simreal.control.rotations import to_matrix
from simreal.control.terms import Tensors
from simreal.spec.interface import OBJECT_ORIENTATION, OBJECT_POSITION, HandChain

_FAR = 5.0  # in objects' widths


class HandTerms:
    def __init__(self, chain: HandChain, encoders: list[str], dtype: torch.dtype) -> None:
        self.width = chain.width
        self.columns = torch.tensor([encoders.index(joint) for joint in chain.joints])
        links = torch.tensor(chain.links, dtype=dtype).flatten(2)
        self.constant = links[:, 0].flatten()
        self.varying = torch.cat([torch.block_diag(*links[:, part, None]) for part in (1, 2, 3)])

    def measure(self, readings: Tensors) -> Tensors:
        """All the terms that these readings allow."""
        angles = readings["joint_pos"].index_select(1, self.columns)
        links = self.constant + torch.cat([angles.cos(), angles.sin(), angles], 1) @ self.varying
        pose, *further = (link.reshape(-1, 4, 4) for link in links.split(16, 1))
        for link in further:
            pose = (pose[:, :, :, None] * link[:, None]).sum(2)  # in C, a matrix product needs a constant factor
        hand, axes = pose[:, :3, 3], pose[:, :3, :3]
        terms = {"hand_pose": torch.cat([hand, axes[:, :, 0], axes[:, :, 1]], 1)}
        points = {"hand": hand}
        if OBJECT_POSITION in readings:
            points["object"] = readings[OBJECT_POSITION]
            terms["object_from_hand"] = self._offset(points["object"] - hand)
        if OBJECT_ORIENTATION in readings:
            terms["object_yaw"] = fourfold_yaw(to_matrix(readings[OBJECT_ORIENTATION]), axes).clamp(-1, 1)
        if "command" in readings:
            terms |= {f"command_from_{name}": self._offset(readings["command"] - at) for name, at in points.items()}
        return terms

    def _offset(self, offset: Tensor) -> Tensor:
        """And its level length. Squashed at two scales, so that a millimetre counts and a wild reading does not."""
        level = offset[:, :2]
        offset = torch.cat([offset, ((level * level).sum(1, keepdim=True) + 1e-8).sqrt()], 1) * (1 / self.width)
        return torch.cat([offset.tanh(), (offset * (1 / _FAR)).tanh()], 1)


def fourfold_yaw(rotation: Tensor, hand_axes: Tensor) -> Tensor:
    """The cosine and sine of four times an object's turn about the hand. A cube has the same on any of its faces."""
    x, y = ((rotation * hand_axes[:, :, axis : axis + 1]).sum(1) for axis in (1, 2))
    cosine, sine = x * x - y * y, 2 * x * y
    return torch.cat(
        [(cosine * cosine - sine * sine).sum(1, keepdim=True) / 2, (cosine * sine).sum(1, keepdim=True)], 1
    )
