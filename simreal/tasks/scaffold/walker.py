"""The templates `walk` and `track`: a floating base, feet, servos and an IMU, all scaled to the robot's size."""

import math

import mujoco
import numpy as np

from simreal._util.errors import SimrealError, listed
from simreal.sim.model import GRAVITY
from simreal.tasks.scaffold import biped, wheels
from simreal.tasks.scaffold.anatomy import Anatomy
from simreal.tasks.scaffold.feet import add_foot
from simreal.tasks.scaffold.legs import Leg, find_legs, find_stance, swing_phases
from simreal.tasks.scaffold.scene import Draft, add_floor, add_home, add_view, exclude_overlaps
from simreal.tasks.scaffold.servos import Servos, effort_limits, fit_servos
from simreal.tasks.scaffold.symmetry import declare_mirror, find_symmetry

# The robot that the settings were tuned on: its legs' length, and that times the weight on each.
_TUNED_LENGTH, _TUNED_LOAD = 0.446, 13.9
_TUNED_JOINT_SPEED = 15.7  # rad/s: the slowest joints that its gait suits
_SETTLING_SECONDS = 1.5
_NEGLIGIBLE_DEAD_BAND = 0.01  # rad: no more than the offsets that training gives the encoders


def draft_walker(anatomy: Anatomy, feet: list[str] | None, top_speeds: dict[str, float], notes: list[str]) -> Draft:
    base = _base(anatomy)
    spec = anatomy.spec
    symmetry = find_symmetry(anatomy)
    legs = find_legs(anatomy, symmetry, feet)
    wheels.adopt(anatomy, legs, top_speeds, notes)
    home = anatomy.closed(find_stance(anatomy, legs, symmetry) if anatomy.own_home is None else anatomy.own_home)
    bottoms = np.array([leg.bottom(anatomy) for leg in legs])
    height = -bottoms[:, 2].min()
    length = max(leg.length for leg in legs)
    if anatomy.wheels:  # it may have no legs at all
        length = max(
            length, height + anatomy.model.body_mass @ anatomy.data.xipos[:, 2] / anatomy.model.body_mass.sum()
        )
    if height <= 0:
        raise SimrealError(f"The feet do not reach below the origin of '{base.name}'. Put it at hip height, with z up.")
    notes.append(f"Took for feet the ends of {listed(anatomy.bodies[leg.end] for leg in legs)}, and x for forward.")
    source = "the keyframe 'home'" if anatomy.own_home is not None else "a guessed pose"
    angles = ", ".join(f"{anatomy.joints[joint]} {home[joint]:.3g}" for joint in legs[0].joints)
    notes.append(f"It stands {height:.2f} m high in {source}: {angles}, and so on.")

    for geom in spec.geoms:
        geom.contype = geom.conaffinity = 0
    foot_names = [add_foot(anatomy, leg) for leg in legs]
    is_biped = len(legs) == 2
    size = length / (biped.TUNED_LENGTH if is_biped else _TUNED_LENGTH)
    load = anatomy.model.body(base.name).subtreemass[0] * GRAVITY * length / min(len(legs), 4)
    if is_biped:
        guessed = biped.guess_servos(anatomy, legs, home, load, size, notes)
    else:
        guessed = _guess_servos(anatomy, legs, load, size, notes)
    guessed = wheels.with_speed_servos(anatomy, legs, guessed, notes)
    servos = fit_servos(anatomy, guessed, home, notes, top_speeds)
    base.add_freejoint(name=(free := "base" if "base" not in anatomy.joints else "floating_base"))
    base.pos[2] = round(height, 3)
    _note_other_imu(anatomy, base, notes)
    _add_imu(spec, base)
    add_floor(spec, 0)
    add_view(spec, np.array([0, 0, 0.8 * height]), 2.3 * length)
    notes.append(f"Let '{base.name}' float over a floor, with an IMU at its origin. In training only the feet collide.")
    start = np.array([0, 0, round(height + 0.01 * length, 3), 1, 0, 0, 0, *home])
    add_home(spec, start)
    exclude_overlaps(spec, start, len(home), notes, [spec.geom(name).parent.name for name in foot_names])

    mirror = declare_mirror(anatomy, symmetry, home)
    if not mirror:
        notes.append("Found no left-right symmetry, so learning will be slower.")
    leg_joints = [joint for leg in legs for joint in leg.joints if joint in anatomy.driven]
    held = [anatomy.joints[joint] for joint in anatomy.driven if joint not in leg_joints]
    if held:
        notes.append(f"The policy moves the legs, and leaves to their servos {listed(held)}.")
    carried = range(1, anatomy.model.nbody) if is_biped else anatomy.welded_to(0)[1:]
    trunk = max(carried, key=lambda body: anatomy.model.body_mass[body])
    stop_damping = 2 * np.median(servos.kd[leg_joints]) if is_biped else 5 * servos.kd[anatomy.driven].min()
    settings = {
        "is_biped": is_biped,
        "feet": dict(zip(foot_names, swing_phases(bottoms), strict=True)),
        "held": held,
        "mirror": mirror,
        "length": length,
        "size": size,
        "strength": load / (biped.TUNED_LOAD if is_biped else _TUNED_LOAD),
        "stop_damping": stop_damping or 0.05 * np.median(servos.kp[leg_joints]),  # a file's own servos may have no kd
        "body_height": 0.99 * height if is_biped else _settled_height(spec, notes) or height,
        "trunk": anatomy.bodies[trunk],
        "free_joint": free,
    }
    if anatomy.wheels:
        return Draft(home, servos, settings | wheels.settings(anatomy, legs, top_speeds))

    agility = _agility([top_speeds.get(anatomy.joints[joint]) for leg in legs for joint in leg.joints], size, notes)
    friction = np.array([spec.joint(anatomy.joints[joint]).frictionloss for joint in leg_joints])
    settings |= {
        "legs": [anatomy.joints[joint] for joint in leg_joints],
        "agility": agility,
        "speed_scale": min(1, round(max(0.1, agility * size**0.5), 1)),
        "action_scale": np.clip(2.5 * load / servos.kp[leg_joints].mean(), 0.25, 0.8 if is_biped else 1.0),
        "has_friction": not is_biped or (friction > _NEGLIGIBLE_DEAD_BAND * servos.kp[leg_joints]).any(),
    }
    return Draft(home, servos, settings | (biped.gait_settings(anatomy, legs, home, notes) if is_biped else {}))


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


def _note_other_imu(anatomy: Anatomy, base: mujoco.MjsBody, notes: list[str]) -> None:
    model = anatomy.model
    bodies = model.site_bodyid[model.sensor_objid[model.sensor_type == mujoco.mjtSensor.mjSENS_GYRO]]
    if len(bodies) and model.body_weldid[bodies].all():
        joints = listed(anatomy.joints[joint] for joint in anatomy.chain(bodies[0]))
        notes.append(
            f"WARNING: the file's IMU is on '{anatomy.bodies[bodies[0]]}', beyond {joints}, and the policy reads "
            f"one on '{base.name}'. Mount an IMU there, or keep those joints rigid."
        )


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
    notes.append("It falls over when it only holds that pose. Look at the pose and the gains.")
    return None
