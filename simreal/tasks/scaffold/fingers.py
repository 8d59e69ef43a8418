"""Readying a gripper for contact: boxes in place of its meshes, and a servo that grips gently."""

from itertools import pairwise

import mujoco
import numpy as np

from simreal._util.errors import listed
from simreal.sim.model import GRAVITY, HIDDEN
from simreal.tasks.manipulation.hand import Hand
from simreal.tasks.scaffold.anatomy import Anatomy
from simreal.tasks.scaffold.looks import retire

_CUTS = (0, 0.3, 0.7, 1.2, 2.0, np.inf)  # back from a finger's tip, in widths of the object
_THINNEST = 0.002  # m
_SQUEEZE = 20  # times the object's weight
_MOST_OF_STALL = 0.22
_LEAD = 0.06  # of the gripper's travel


def box_the_fingers(anatomy: Anatomy, hand: Hand, width: float, notes: list[str]) -> None:
    """A mesh collides as its convex hull, which fills the gap that the object should go into."""
    model, data, geoms = anatomy.model, anatomy.data, anatomy.spec.geoms
    pose = anatomy.zero.copy()
    pose[hand.gripper] = hand.position_at(width)
    anatomy.pose(pose)
    axes, boxed = data.xmat[hand.palm].reshape(3, 3) @ hand.axes, []
    for side in hand.sides:
        tip = (anatomy.outline(np.array(side)) @ axes[:, 0]).max()
        for geom in anatomy.shapes_of(np.array(side)):
            is_near = (anatomy.points_of(geom) @ axes[:, 0]).max() > tip - _CUTS[-2] * width
            if model.geom_type[geom] != mujoco.mjtGeom.mjGEOM_MESH or not is_near:
                continue
            body, surface = model.geom_bodyid[geom], _on_edges(anatomy, geom) @ axes
            turn = np.empty(4)
            mujoco.mju_mat2Quat(turn, (data.xmat[body].reshape(3, 3).T @ axes).ravel())
            for near, far in pairwise(tip - width * np.array(_CUTS)):
                if len(part := surface[(surface[:, 0] <= near) & (surface[:, 0] >= far)]):
                    centre = anatomy.to_body(body, axes @ (part.min(0) + part.max(0)) / 2)
                    half = np.ptp(part, axis=0).clip(min=_THINNEST) / 2
                    box = {
                        "type": mujoco.mjtGeom.mjGEOM_BOX,
                        "pos": centre.round(5),
                        "quat": turn,
                        "size": half.round(5),
                    }
                    geoms[geom].parent.add_geom(mass=0, group=HIDDEN, contype=1, conaffinity=1, **box)
            retire(geoms[geom])
            boxed.append(anatomy.bodies[body])
    if boxed:
        notes.append(f"Boxes collide in place of the fingers' meshes, whose hulls would fill the gap: {listed(boxed)}.")


def _on_edges(anatomy: Anatomy, geom: int) -> np.ndarray:
    """A long, flat face has no vertex in its middle."""
    model, mesh = anatomy.model, anatomy.model.geom_dataid[geom]
    corners = anatomy.points_of(geom)[model.mesh_face[model.mesh_faceadr[mesh] :][: model.mesh_facenum[mesh]]]
    shares = np.linspace(0, 1, 12, endpoint=False)[:, None, None, None]
    return (corners + shares * (np.roll(corners, 1, axis=1) - corners)).reshape(-1, 3)


def grip_and_stiffness(anatomy: Anatomy, hand: Hand, width: float, mass: float, stall: float) -> tuple[float, float]:
    """The gripper's effort while it holds, and a kp at which that takes a lead which its encoder can resolve."""
    leverage = abs(0.5 * width / (hand.position_at(1.25 * width) - hand.position_at(0.75 * width)))
    grip = min(
        _SQUEEZE * mass * GRAVITY * leverage + 2 * anatomy.model.dof_frictionloss[hand.gripper], _MOST_OF_STALL * stall
    )
    return grip, grip / (_LEAD * np.ptp(hand.positions))
