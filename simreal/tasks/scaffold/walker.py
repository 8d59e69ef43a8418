"""The template `walk`: a floating base, feet, servos and an IMU, with the gait scaled to the robot's size."""

import math

import mujoco
import numpy as np

from simreal._util.errors import SimrealError, listed
from simreal.sim.model import GRAVITY, SHOW_ONLY
from simreal.tasks.scaffold.anatomy import Anatomy
from simreal.tasks.scaffold.legs import Leg, find_legs, find_stance, swing_phases
from simreal.tasks.scaffold.scene import Draft, add_floor, add_home, add_view, exclude_overlaps
from simreal.tasks.scaffold.servos import Servos, effort_limits, fit_servos
from simreal.tasks.scaffold.symmetry import declare_mirror, find_symmetry

# The robot that the settings were tuned on: its legs' length, and that times the weight on each.
_TUNED_LENGTH, _TUNED_LOAD = 0.446, 13.9
_TUNED_JOINT_SPEED = 15.7  # rad/s: the slowest joints that its gait suits
_SETTLING_SECONDS = 1.5


def draft_walker(anatomy: Anatomy, feet: list[str] | None, top_speeds: dict[str, float], notes: list[str]) -> Draft:
    base = _base(anatomy)
    spec = anatomy.spec
    symmetry = find_symmetry(anatomy)
    legs = find_legs(anatomy, symmetry, feet)
    home = find_stance(anatomy, legs, symmetry) if anatomy.own_home is None else anatomy.pose(anatomy.own_home)
    bottoms = np.array([leg.bottom(anatomy) for leg in legs])
    height = -bottoms[:, 2].min()
    length = max(leg.length for leg in legs)
    if height <= 0:
        raise SimrealError(f"The feet do not reach below the origin of '{base.name}'. Put it at hip height, with z up.")
    notes.append(f"Took for feet the ends of {listed(anatomy.bodies[leg.end] for leg in legs)}, and x for forward.")
    source = "the keyframe 'home'" if anatomy.own_home is not None else "a guessed pose"
    angles = ", ".join(f"{anatomy.joints[joint]} {home[joint]:g}" for joint in legs[0].joints)
    notes.append(f"It stands {height:.2f} m high in {source}: {angles}, and so on.")

    for geom in spec.geoms:
        geom.contype = geom.conaffinity = 0
    foot_names = [_add_foot(anatomy, leg) for leg in legs]
    size = length / _TUNED_LENGTH
    load = anatomy.model.body(base.name).subtreemass[0] * GRAVITY * length / min(len(legs), 4)
    servos = fit_servos(anatomy, _guess_servos(anatomy, legs, load, size, notes), home, notes, top_speeds)
    base.add_freejoint(name=(free := "base" if "base" not in anatomy.joints else "floating_base"))
    base.pos[2] = round(height, 3)
    _add_imu(spec, base)
    add_floor(spec, 0)
    add_view(spec, np.array([0, 0, 0.8 * height]), 2.3 * length)
    notes.append(f"Let '{base.name}' float over a floor, with an IMU at its origin. In training only the feet collide.")
    start = np.array([0, 0, round(height + 0.01 * length, 3), 1, 0, 0, 0, *home])
    add_home(spec, start)
    exclude_overlaps(spec, start, len(home), notes)

    mirror = declare_mirror(anatomy, symmetry, home)
    if not mirror:
        notes.append("Found no left-right symmetry, so learning will be slower.")
    leg_kp = servos.kp[[joint for leg in legs for joint in leg.joints if joint in anatomy.driven]].mean()
    trunk = max(anatomy.welded_to(0)[1:], key=lambda body: anatomy.model.body_mass[body])
    agility = _agility([top_speeds.get(anatomy.joints[joint]) for leg in legs for joint in leg.joints], size, notes)
    settings = {
        "feet": dict(zip(foot_names, swing_phases(bottoms), strict=True)),
        "mirror": mirror,
        "size": size,
        "agility": agility,
        "speed_scale": min(1, round(max(0.1, agility * size**0.5), 1)),
        "strength": load / _TUNED_LOAD,
        "action_scale": np.clip(2.5 * load / leg_kp, 0.25, 1.0),
        "body_height": _settled_height(spec, notes) or height,
        "trunk": anatomy.bodies[trunk],
        "free_joint": free,
    }
    return Draft(home, servos, settings)


def _base(anatomy: Anatomy) -> mujoco.MjsBody:
    """Moved to the origin, so that the world's frame is its own."""
    roots = set(anatomy.model.body_rootid[anatomy.model.jnt_bodyid].tolist())
    root = roots.pop()
    if roots or anatomy.model.body_jntnum[root]:
        raise SimrealError(
            f"'{anatomy.bodies[root]}' is jointed to the world, so there is no base to set free.\n"
            "Put all links under one that has no joint, or use template=reach."
        )
    base = anatomy.spec.body(anatomy.bodies[root])
    base.pos = [0, 0, 0]
    base.quat = [1, 0, 0, 0]
    base.alt.type = mujoco.mjtOrientation.mjORIENTATION_QUAT
    anatomy.model.body_pos[root] = base.pos
    anatomy.model.body_quat[root] = base.quat
    return base


def _agility(top_speeds: list[float | None], size: float, notes: list[str]) -> float:
    """The share of the usual gait, for its size, that the slowest joint of a leg can keep up with."""
    slowest = min(filter(None, top_speeds), default=math.inf)
    agility = min(1.0, slowest * size**0.5 / _TUNED_JOINT_SPEED)
    if agility < 0.9:
        notes.append(f"Lowered the feet's swing and the commands, for joints that turn at only {slowest:g} rad/s.")
    return agility


def _guess_servos(anatomy: Anatomy, legs: list[Leg], load: float, size: float, notes: list[str]) -> Servos:
    """Stiff enough to carry its weight at a tenth of a radian, and with room to move before the effort runs out."""
    effort = effort_limits(anatomy, np.full(len(anatomy.joints), 2 * load), notes)
    bears_weight = np.isin(np.arange(len(effort)), [joint for leg in legs for joint in leg.joints])
    kp = (1.5 * effort).clip(2 * load * bears_weight, 2.5 * load)
    return Servos(kp, 0.017 * size**0.5 * kp, effort, 0.013**2 * kp)


def _add_foot(anatomy: Anatomy, leg: Leg) -> str:
    """Spheres take over from the shapes that would touch the ground beside them."""
    spec = anatomy.spec
    foot = anatomy.to_world(leg.end, leg.foot)
    for body in anatomy.welded_to(leg.end):
        points = anatomy.outline(np.array([body]))
        if len(points) and points[:, 2].min() < foot[2]:
            for geom in spec.body(anatomy.bodies[body]).geoms:
                geom.group = SHOW_ONLY
    name = f"{anatomy.bodies[leg.end]}_contact"
    link = spec.body(anatomy.bodies[leg.end])
    # With priority, a foot's friction is the contact's, whatever the floor's is.
    contact = {"contype": 1, "conaffinity": 0, "priority": 1, "density": 0, "mass": 0, "group": 0}
    shape = {"type": mujoco.mjtGeom.mjGEOM_SPHERE, "size": [round(leg.radius, 4), 0, 0], "rgba": [0.85, 0.2, 0.15, 1]}
    for index, centre in enumerate([leg.foot, *([] if leg.sole is None else leg.sole)]):
        sphere = link.add_geom(name=f"{name}_{index}" if index else name, pos=centre.round(4), **shape, **contact)
        sphere.friction[0] = 0.8
    return name


def _add_imu(spec: mujoco.MjSpec, base: mujoco.MjsBody) -> None:
    base.add_site(name="base_imu", group=5)
    for name, kind in {"gyro": mujoco.mjtSensor.mjSENS_GYRO, "quat": mujoco.mjtSensor.mjSENS_FRAMEQUAT}.items():
        spec.add_sensor(name=f"base_imu_{name}", type=kind, objtype=mujoco.mjtObj.mjOBJ_SITE, objname="base_imu")


def _settled_height(spec: mujoco.MjSpec, notes: list[str]) -> float | None:
    model = spec.compile()
    data = mujoco.MjData(model)
    mujoco.mj_resetDataKeyframe(model, data, 0)
    start = data.qpos[2]
    mujoco.mj_step(model, data, round(_SETTLING_SECONDS / model.opt.timestep))
    if data.qpos[2] > 0.6 * start and np.linalg.norm(data.qpos[4:6]) < 0.15:
        return float(data.qpos[2] + start) / 2
    notes.append("It falls over when it only holds that pose. A biped does; otherwise, look at the pose and the gains.")
    return None
