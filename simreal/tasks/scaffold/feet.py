"""The geoms that a walker stands on. In training, nothing else collides."""

import mujoco
import numpy as np

from simreal.sim.model import HIDDEN, SHOW_ONLY
from simreal.tasks.scaffold.anatomy import Anatomy
from simreal.tasks.scaffold.legs import Leg
from simreal.tasks.scaffold.looks import retire

_Geom = mujoco.mjtGeom
_PLAIN_SHAPES = [int(_Geom.mjGEOM_SPHERE), int(_Geom.mjGEOM_CAPSULE), int(_Geom.mjGEOM_BOX)]
_ROUND_SHAPES = [_Geom.mjGEOM_SPHERE, _Geom.mjGEOM_CYLINDER]
_FRICTION = 0.8


def add_foot(anatomy: Anatomy, leg: Leg) -> str:
    """Returns the geom that marks the foot. A sole of plain shapes stays as it is. Spheres stand in for any other."""
    spec = anatomy.spec
    name = anatomy.bodies[leg.end]
    if leg.wheel is not None:
        return _make_contact(_tyre(anatomy, leg, leg.wheel), f"{name}_contact")
    if own := _own_sole(anatomy, leg):
        body = int(anatomy.model.geom_bodyid[own[0]])
        shapes = spec.body(anatomy.bodies[body]).geoms
        for number, geom in enumerate(own):
            _make_contact(shapes[geom - anatomy.model.body_geomadr[body]], f"{name}_contact_{number}")
        return _add_mark(anatomy, body, anatomy.to_body(body, anatomy.to_world(leg.end, leg.foot)), leg.radius)

    foot = anatomy.to_world(leg.end, leg.foot)
    for body in anatomy.welded_to(leg.end):
        points = anatomy.outline(np.array([body]))
        if len(points) and points[:, 2].min() < foot[2]:
            for shape in spec.body(anatomy.bodies[body]).geoms:
                retire(shape)
    if leg.sole is None:
        return _make_contact(_add_sphere(anatomy, leg.end, leg.foot, leg.radius), f"{name}_contact")
    for number, corner in enumerate(leg.sole):
        _make_contact(_add_sphere(anatomy, leg.end, corner, leg.radius), f"{name}_contact_{number}")
    return _add_mark(anatomy, leg.end, leg.foot, leg.radius)


def _tyre(anatomy: Anatomy, leg: Leg, wheel: int) -> mujoco.MjsGeom:
    """The file's own, if that is round. A mesh's facets would rattle, so a disc stands in."""
    model, bodies = anatomy.model, anatomy.welded_to(leg.end)
    shapes = [shape for body in bodies for shape in anatomy.spec.body(anatomy.bodies[body]).geoms]
    solids = [shape for shape in shapes if shape.group != SHOW_ONLY]
    for shape in solids:
        if shape.type in _ROUND_SHAPES and np.isclose(shape.size[0], leg.radius, rtol=0.01):
            return shape
    width = np.ptp(anatomy.outline(bodies) @ anatomy.data.xaxis[wheel])
    for shape in solids:
        retire(shape)
    disc = _add_sphere(anatomy, leg.end, leg.foot, leg.radius)
    disc.type, disc.size[1], disc.rgba = _Geom.mjGEOM_CYLINDER, round(width / 4, 4), [0.15, 0.15, 0.15, 1]
    mujoco.mju_quatZ2Vec(disc.quat, model.jnt_axis[wheel])
    return disc


def _own_sole(anatomy: Anatomy, leg: Leg) -> list[int]:
    """The geoms that reach the ground, if they are plain shapes of one body."""
    model = anatomy.model
    if leg.sole is None:
        return []
    ground = leg.bottom(anatomy)[2] + leg.radius
    shapes = anatomy.shapes_of(anatomy.welded_to(leg.end))
    lowest = [int(geom) for geom in shapes if anatomy.points_of(geom)[:, 2].min() < ground]
    is_plain = np.isin(model.geom_type[lowest], _PLAIN_SHAPES).all() and len({*model.geom_bodyid[lowest]}) == 1
    return lowest if is_plain else []


def _add_sphere(anatomy: Anatomy, body: int, centre: np.ndarray, radius: float) -> mujoco.MjsGeom:
    shape = {"type": _Geom.mjGEOM_SPHERE, "size": [round(radius, 4), 0, 0], "rgba": [0.85, 0.2, 0.15, 1]}
    return anatomy.spec.body(anatomy.bodies[body]).add_geom(pos=centre.round(4), density=0, mass=0, **shape)


def _add_mark(anatomy: Anatomy, body: int, centre: np.ndarray, radius: float) -> str:
    """In the middle of a sole. It touches nothing."""
    mark = _add_sphere(anatomy, body, centre, radius)
    mark.name = f"{anatomy.bodies[body]}_sole"
    mark.contype = mark.conaffinity = 0
    mark.group = SHOW_ONLY
    return mark.name


def _make_contact(geom: mujoco.MjsGeom, name: str) -> str:
    """With priority, a foot's friction is the contact's, whatever the floor's is."""
    geom.name = name
    geom.contype = geom.priority = 1
    geom.conaffinity = 0
    geom.group = HIDDEN if geom.group == HIDDEN else 0
    geom.condim = max(geom.condim, 3)
    geom.friction[0] = _FRICTION
    return name
