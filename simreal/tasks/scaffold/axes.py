"""Which of a file's axes is up and which is forward, by the robot's first joint, or by its symmetry and its limbs."""

from typing import cast

import numpy as np

from simreal.tasks.scaffold.anatomy import Anatomy
from simreal.tasks.scaffold.conventions import Axis
from simreal.tasks.scaffold.symmetry import find_symmetry


def up_of_arm(anatomy: Anatomy) -> Axis:
    """An arm's first joint most often turns about the vertical, and the second lies further up that axis."""
    joints = max((anatomy.chain(end) for end in anatomy.ends()), key=len)
    anatomy.pose(anatomy.model.qpos0)
    axis, second = np.abs(anatomy.data.xaxis[joints[0]]), anatomy.data.xanchor[joints[min(1, len(joints) - 1)]]
    is_turret = len(joints) > 2 and abs(anatomy.data.xaxis[joints[1]] @ axis) < 0.1
    return "y" if is_turret and axis[1] > 0.99 and second[1] > 2 * abs(second[2]) else "z"


def axes_of_walker(anatomy: Anatomy) -> tuple[Axis, Axis]:
    """Up and forward. The limbs hang down; a joint and its mirror image are a left and a right one."""
    data = anatomy.data
    anatomy.pose(anatomy.model.qpos0)
    limbs = [(anatomy.chain(end), anatomy.tip(end)) for end in anatomy.ends()]
    hang = np.sum([tip - data.xanchor[joints[0]] for joints, tip in limbs], 0)
    length = sum(np.linalg.norm(tip - data.xanchor[joints[0]]) for joints, tip in limbs)
    images = [find_symmetry(anatomy, normal).joint for normal in range(3)]
    paired = [int((image > np.arange(len(image))).sum()) for image in images]
    is_left_along_z = paired[2] > max(paired[:2])
    up = 1 if is_left_along_z or (-hang[1] > 0.6 * length and paired[1] < max(paired)) else 2
    level = [axis for axis in range(3) if axis != up]
    # A table-like robot has two mirror planes. It then walks the way that its knees bend.
    knees = np.abs(data.xaxis[[joints[-1] for joints, _ in limbs]]).sum(0)
    left = max(level, key=lambda axis: (paired[axis], round(knees[axis] / len(limbs), 1), axis == 1))
    if up == 2 and (images[1] >= 0).all() and knees[0] < 0.9 * len(limbs):
        left = 1
    return cast(Axis, "xyz"[up]), cast(Axis, "xyz"[sum(level) - left])
