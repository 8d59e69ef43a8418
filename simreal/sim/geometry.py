"""Where a model's solid shapes are, and which joints carry them."""

from itertools import product

import mujoco
import numpy as np

from simreal.sim.model import SHOW_ONLY

CORNERS = np.array(list(product((-1, 1), repeat=3)))
Mimic = tuple[int, int, np.ndarray]
"""A follower, its leader, and the coefficients of the polynomial between them."""


def chain(model: mujoco.MjModel, body: int) -> list[int]:
    """The joints between the base and a body, from the base outwards."""
    own = np.flatnonzero(model.jnt_bodyid == body).tolist()
    return [*chain(model, model.body_parentid[body]), *own] if body else []


def mimics(model: mujoco.MjModel) -> list[Mimic]:
    is_mimic = (model.eq_type == mujoco.mjtEq.mjEQ_JOINT) & (model.eq_obj2id >= 0)
    ends = model.eq_obj1id[is_mimic].tolist(), model.eq_obj2id[is_mimic].tolist()
    return list(zip(*ends, model.eq_data[is_mimic], strict=True))


def pose(model: mujoco.MjModel, data: mujoco.MjData, followers: list[Mimic]) -> None:
    """Forward kinematics, with the mimic joints where their leaders put them."""
    qpos, qpos0, at = data.qpos, model.qpos0, model.jnt_qposadr
    for follower, leader, coefficients in followers:
        qpos[at[follower]] = qpos0[at[follower]] + np.polyval(coefficients[4::-1], qpos[at[leader]] - qpos0[at[leader]])
    mujoco.mj_kinematics(model, data)


def solid_shapes(model: mujoco.MjModel, bodies: np.ndarray | list[int]) -> np.ndarray:
    is_solid = (model.geom_group != SHOW_ONLY) & (model.geom_type != mujoco.mjtGeom.mjGEOM_PLANE)
    return np.flatnonzero(np.isin(model.geom_bodyid, bodies) & is_solid)


def points_of(model: mujoco.MjModel, data: mujoco.MjData, geom: int) -> np.ndarray:
    """Its vertices, corners or extremes, in the world."""
    if model.geom_type[geom] == mujoco.mjtGeom.mjGEOM_MESH:
        first, count = (each[model.geom_dataid[geom]] for each in (model.mesh_vertadr, model.mesh_vertnum))
        local = model.mesh_vert[first : first + count]
    else:
        is_box = model.geom_type[geom] == mujoco.mjtGeom.mjGEOM_BOX
        local = (CORNERS if is_box else np.vstack([np.eye(3), -np.eye(3)])) * model.geom_aabb[geom, 3:]
    return data.geom_xpos[geom] + local @ data.geom_xmat[geom].reshape(3, 3).T
