"""What every template adds around the robot: a floor, light, and the home pose."""

from collections.abc import Collection
from typing import Any, NamedTuple

import mujoco
import numpy as np

from simreal._util.errors import listed
from simreal.sim.actuators import driven_joints
from simreal.sim.model import SHOW_ONLY
from simreal.tasks.scaffold.servos import Servos


class Draft(NamedTuple):
    """What a template has decided."""

    home: np.ndarray
    servos: Servos
    settings: dict[str, Any]
    """For its task file."""


def add_floor(spec: mujoco.MjSpec, height: float) -> None:
    for plane in [geom for geom in spec.geoms if geom.type == mujoco.mjtGeom.mjGEOM_PLANE]:
        spec.delete(plane)
    if not spec.material("floor"):
        checks = {"builtin": mujoco.mjtBuiltin.mjBUILTIN_CHECKER, "rgb1": [0.78, 0.8, 0.83], "rgb2": [0.66, 0.69, 0.73]}
        spec.add_texture(name="floor_checks", type=mujoco.mjtTexture.mjTEXTURE_2D, width=64, height=64, **checks)
        material = spec.add_material(name="floor", texuniform=True, texrepeat=[2, 2])
        material.textures[mujoco.mjtTextureRole.mjTEXROLE_RGB] = "floor_checks"
    shape = {"type": mujoco.mjtGeom.mjGEOM_PLANE, "size": [0, 0, 0.05], "pos": [0, 0, height]}
    floor = spec.worldbody.add_geom(material="floor", group=0, contype=1, conaffinity=1, **shape)
    floor.name = "" if spec.geom("floor") else "floor"


def add_view(spec: mujoco.MjSpec, centre: np.ndarray, extent: float) -> None:
    spec.stat.center, spec.stat.extent = centre.round(2), round(extent, 2)
    spec.visual.global_.azimuth, spec.visual.global_.elevation = 120, -18
    spec.visual.headlight.ambient = [0.45] * 3
    if not spec.lights:
        sun = {"pos": [0, 0, 4 * extent], "dir": [0.2, 0.2, -1], "diffuse": [0.4] * 3}
        spec.worldbody.add_light(type=mujoco.mjtLightType.mjLIGHT_DIRECTIONAL, castshadow=False, **sun)
    for geom in spec.geoms:
        if not geom.material and (geom.rgba[:3] == 0.5).all():  # MuJoCo's grey is lost against a floor
            geom.rgba[:3] = 0.25, 0.5, 0.85
    if all(texture.type != mujoco.mjtTexture.mjTEXTURE_SKYBOX for texture in spec.textures):
        sky = {"builtin": mujoco.mjtBuiltin.mjBUILTIN_GRADIENT, "rgb1": [0.95, 0.96, 0.98], "rgb2": [0.7, 0.75, 0.82]}
        spec.add_texture(type=mujoco.mjtTexture.mjTEXTURE_SKYBOX, width=32, height=32, **sky)


def add_home(spec: mujoco.MjSpec, qpos: np.ndarray) -> None:
    model = spec.compile()
    spec.add_key(name="home", qpos=qpos, ctrl=qpos[model.jnt_qposadr[driven_joints(model)]])


def exclude_overlaps(
    spec: mujoco.MjSpec, start: np.ndarray, joints: int, notes: list[str], feet: Collection[str] = ()
) -> None:
    """A mesh collides as its convex hull, which often swallows a neighbour. `start` ends with that many joints.

    The bodies `feet` are no neighbours, however near each other they stand.
    """
    nudges = np.pad(np.random.default_rng(0).uniform(-0.1, 0.1, (20, joints)), ((1, 0), (len(start) - joints, 0)))
    at_start, *nearby = touching_pairs(spec, [*(start + nudges)])
    if pairs := sorted(at_start | {pair for each in nearby for pair in each if not {*pair} <= {*feet}}):
        for first, second in pairs:
            spec.add_exclude(bodyname1=first, bodyname2=second)
        notes.append(f"Let links that overlap at the start pass through each other: {listed(map('/'.join, pairs))}.")


def touching_pairs(spec: mujoco.MjSpec, poses: list[np.ndarray]) -> list[set[tuple[str, str]]]:
    """For each pose, the pairs of the robot's bodies that would overlap if all its shapes collided."""
    spec = spec.copy()
    spec.option.disableflags &= ~int(mujoco.mjtDisableBit.mjDSBL_CONTACT)
    for geom in spec.geoms:
        geom.contype = geom.conaffinity = int(geom.group != SHOW_ONLY and geom.type != mujoco.mjtGeom.mjGEOM_PLANE)
    model = spec.compile()
    data = mujoco.MjData(model)
    found = []
    for pose in poses:
        data.qpos[:] = pose
        mujoco.mj_kinematics(model, data)
        mujoco.mj_collision(model, data)
        bodies = np.sort(model.geom_bodyid[data.contact.geom])
        found.append({(model.body(a).name, model.body(b).name) for a, b in bodies if a})
    return found
