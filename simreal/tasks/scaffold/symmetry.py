"""Finding a robot's left-right symmetry: which joints mirror each other across the base's xz plane."""

import glob
from typing import NamedTuple

import mujoco
import numpy as np

from simreal.tasks.scaffold.anatomy import Anatomy


class Symmetry(NamedTuple):
    """For each joint: its mirror image, or -1 if it has none; and a sign, -1 if the mirror reverses it."""

    joint: np.ndarray
    sign: np.ndarray


def find_symmetry(anatomy: Anatomy, normal: int = 1) -> Symmetry:
    model, data, flip = anatomy.model, anatomy.data, 1 - 2 * np.eye(3)[normal]
    anatomy.pose(model.qpos0)
    depth = np.array([anatomy.chain(body).index(joint) for joint, body in enumerate(model.jnt_bodyid)])
    offsets = data.xanchor[:, None] * flip - data.xanchor
    along = (offsets * data.xaxis).sum(2, keepdims=True) * data.xaxis  # where on its axis a joint sits matters little
    apart = np.linalg.norm(offsets - 0.9 * along, axis=2)
    # A hinge's axis is a pseudovector, which a mirror turns the other way.
    handedness = np.where(model.jnt_type == mujoco.mjtJoint.mjJNT_HINGE, -1, 1)
    alignment = handedness[:, None] * (data.xaxis * flip) @ data.xaxis.T
    apart[(np.abs(alignment) < 0.995) | (depth[:, None] != depth)] = np.inf
    joints = np.arange(model.njnt)
    nearest = apart.argmin(1)
    is_found = (apart.min(1) <= 0.02 * np.ptp(data.xanchor, axis=0).max()) & (nearest[nearest] == joints)
    return Symmetry(np.where(is_found, nearest, -1), np.sign(alignment[joints, nearest]))


def declare_mirror(anatomy: Anatomy, symmetry: Symmetry, home: np.ndarray) -> dict[str, object] | None:
    """As `task.mirror` wants it, if the driven joints and the home pose are symmetric."""
    driven = anatomy.driven
    names = anatomy.joints
    is_symmetric = np.abs(symmetry.sign * home[symmetry.joint] - home)[driven].max() < 1e-6
    if not (np.isin(symmetry.joint[driven], driven).all() and is_symmetric):
        return None
    swap = {names[joint]: names[symmetry.joint[joint]] for joint in driven if joint < symmetry.joint[joint]}
    sides = [*swap, *swap.values()]
    central = [names[joint] for joint in driven if symmetry.joint[joint] == joint]
    swap |= {name: name for name in central if any(side in name for side in sides)}  # or that part would be swapped
    return {"swap": swap, "negate": [glob.escape(names[joint]) for joint in driven if symmetry.sign[joint] < 0]}
