"""Giving each driven joint a position servo, and the joint properties that robot files leave out."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import mujoco
import numpy as np

from simreal._util.errors import SimrealError, listed
from simreal.sim.actuators import LOAD_FRICTION, asked_gains, driven_joints, is_servo, set_numeric
from simreal.sim.model import WARP_SOLVER, names
from simreal.tasks.scaffold.anatomy import Anatomy
from simreal.tasks.scaffold.servo_presets import ServoPreset

SPEED_SHARE = 0.8  # of the wiring's limit, for the policy: a servo overshoots, and its speed is read coarsely
_TIMESTEPS = (0.005, 0.004, 0.002, 0.001)
_VOLTS = 24.0  # any would do: only the motor's torque and speed matter
_CORNER = 0.45  # of the top speed: up to here, a Go2's motors have their whole torque
_PLACEHOLDER = 100  # a limit this many times what the robot needs says nothing about it


class Servos(NamedTuple):
    """Each has a number for every joint."""

    kp: np.ndarray
    kd: np.ndarray
    effort: np.ndarray
    armature: np.ndarray


def effort_limits(anatomy: Anatomy, needed: np.ndarray, notes: list[str]) -> np.ndarray:
    """The file's own effort limits where they are plausible, and `needed` elsewhere."""
    model = anatomy.model
    if anatomy.servo:
        return np.full(len(needed), anatomy.servo.stall_torque)
    limits = np.where(model.jnt_actfrclimited, model.jnt_actfrcrange[:, 1], np.inf)
    for actuator, joint in enumerate(driven_joints(model)):
        gear = abs(model.actuator_gear[actuator, 0])
        control = model.actuator_ctrladr[actuator]
        if joint >= 0 and model.actuator_forcelimited[actuator]:
            limits[joint] = min(limits[joint], gear * model.actuator_forcerange[actuator, 1])
        elif joint >= 0 and model.actuator_ctrllimited[control] and not model.actuator_biasprm[actuator].any():
            most = gear * model.actuator_gainprm[actuator, 0] * model.actuator_ctrlrange[control, 1]
            limits[joint] = min(limits[joint], most)
    is_guessed = ~((limits > 0) & (limits < _PLACEHOLDER * needed.max()))
    anatomy.guesses["max_effort"] = [joint for joint in anatomy.driven if is_guessed[joint]]
    if guessed := [anatomy.joints[joint] for joint in anatomy.guesses["max_effort"]]:
        notes.append(f"Guessed effort limits from the robot's weight, for want of believable ones: {listed(guessed)}.")
    return np.where(is_guessed, needed, limits)


def fit_servos(
    anatomy: Anatomy,
    servos: Servos,
    home: np.ndarray,
    notes: list[str],
    top_speeds: Mapping[str, float] = {},
    replaced: Sequence[int] = (),
) -> Servos:
    """Adds position servos where the model has none, or they are `replaced`. Returns the resulting gains and limits.

    The torque of one that has a top speed falls to nothing at that speed.
    """
    if anatomy.servo:
        return _fit_preset(anatomy, anatomy.servo, home, notes)
    spec, model = anatomy.spec, anatomy.model
    kp, kd, effort, armature = (_rounded(each) for each in servos)
    is_kept = is_servo(model) & (driven_joints(model) >= 0) & (model.actuator_gear[:, 0] == 1)
    is_kept &= model.actuator_ctrlnum == 1
    if not is_kept.all():
        removed = listed(np.array(names(model, "actuator"))[~is_kept])
        notes.append(f"Removed actuators that are not a joint's position servo: {removed}.")
    is_kept &= ~np.isin(driven_joints(model), [*replaced, *anatomy.wheels])
    served = driven_joints(model)[is_kept]
    kp[served], kd[served] = asked_gains(model)[:, is_kept]
    for actuator, joint, keeps in zip(spec.actuators, driven_joints(model), is_kept, strict=True):
        if not keeps:
            spec.delete(actuator)
        elif not (actuator.ctrlrange.any() or actuator.inheritrange):
            actuator.ctrlrange, actuator.ctrllimited = [anatomy.low[joint], anatomy.high[joint]], True

    added = [joint for joint in anatomy.driven if joint not in served]
    for joint in added:
        name = anatomy.joints[joint]
        limits = {"forcerange": [-effort[joint], effort[joint]], "ctrlrange": [anatomy.low[joint], anatomy.high[joint]]}
        actuator = spec.add_actuator(name=name, target=name, trntype=mujoco.mjtTrn.mjTRN_JOINT, **limits)
        if joint in anatomy.wheels:
            actuator.set_to_velocity(kv=kd[joint])
            actuator.ctrlrange = np.array([-SPEED_SHARE, SPEED_SHARE]) * top_speeds[name]
        elif name in top_speeds:
            _set_to_motor(actuator, kp[joint], kd[joint], effort[joint], top_speeds[name])
        else:
            actuator.set_to_position(kp=kp[joint], kv=kd[joint])
        actuator.ctrllimited = actuator.forcelimited = True
        spec.joint(name).actfrcrange, spec.joint(name).actfrclimited = [0, 0], mujoco.mjtLimited.mjLIMITED_AUTO
    if added := [joint for joint in added if joint not in anatomy.wheels]:
        shown = f"kp {_span(kp[added])}, kd {_span(kd[added])}, limit {_span(effort[added])}"
        notes.append(f"Added {len(added)} position servos, with {shown}.")
    if any(anatomy.joints[joint] in top_speeds for joint in added):
        notes.append(f"Their torque falls from {_CORNER:.0%} of the file's speed limits, to nothing at those limits.")
    _fill_in_joints(
        anatomy,
        _rounded(0.02 * kd),
        _rounded(0.008 * np.minimum(effort, np.where(kp > 0, kp, effort))),
        armature,
        notes,
    )
    _choose_solver(anatomy, kp, home)
    return Servos(kp, kd, effort, armature)


def _fit_preset(anatomy: Anatomy, servo: ServoPreset, home: np.ndarray, notes: list[str]) -> Servos:
    spec = anatomy.spec
    if slides := [
        anatomy.joints[joint]
        for joint in anatomy.driven
        if anatomy.model.jnt_type[joint] != mujoco.mjtJoint.mjJNT_HINGE
    ]:
        raise SimrealError(f"servo is for hinges that it turns directly, unlike {listed(slides)}. Leave it out.")
    for actuator in spec.actuators:
        spec.delete(actuator)
    for index in anatomy.driven:
        joint, span = spec.joint(anatomy.joints[index]), [anatomy.low[index], anatomy.high[index]]
        actuator = spec.add_actuator(
            name=joint.name, target=joint.name, trntype=mujoco.mjtTrn.mjTRN_JOINT, ctrlrange=span
        )
        servo.fit(actuator, joint)
        actuator.ctrllimited, joint.actfrcrange, joint.actfrclimited = True, [0, 0], mujoco.mjtLimited.mjLIMITED_AUTO
    if servo.load_friction:
        set_numeric(spec, LOAD_FRICTION, np.full(len(anatomy.driven), servo.load_friction))
    shown = f"kp {servo.kp:.3g}, and a stall torque of {servo.stall_torque:.3g} Nm"
    notes.append(f"Every joint has that servo, at P = {servo.p} and {servo.volts:g} V: {shown}.")
    load = anatomy.inertia_and_load(home)[1][anatomy.driven]
    if load.max() > servo.stall_torque / 2:
        worst = anatomy.joints[anatomy.driven[load.argmax()]]
        notes.append(f"WARNING: at home, {worst} bears {load.max():.2g} Nm, which would overheat it.")
    servos = Servos(*np.outer([servo.kp, servo.kd, servo.stall_torque, servo.armature], np.ones(len(home))))
    _choose_solver(anatomy, servos.kp, home)
    return servos


def _set_to_motor(actuator: mujoco.MjsActuator, kp: float, kd: float, effort: float, top_speed: float) -> None:
    constant = _VOLTS / top_speed
    resistance = constant * _VOLTS * (1 - _CORNER) / effort
    constant, resistance = _rounded(np.array([constant, resistance]))
    controller = [kp, 0, kd, 0, 0, _VOLTS]
    actuator.set_to_dcmotor([constant, 0], resistance, controller=controller, ctrlspec=mujoco.mjtCtrlInput.mjINPUT_POS)


def _fill_in_joints(
    anatomy: Anatomy, damping: np.ndarray, friction: np.ndarray, armature: np.ndarray, notes: list[str]
) -> None:
    guessed = []
    for index in (*anatomy.driven, *(follower for follower, _, _ in anatomy.mimics)):
        joint = anatomy.spec.joint(anatomy.joints[index])
        own = {"damping": joint.damping[0], "dry friction": joint.frictionloss, "armature": joint.armature}
        guessed += [name for name, value in own.items() if not value]
        joint.damping[0] = joint.damping[0] or damping[index]
        joint.frictionloss = joint.frictionloss or friction[index]
        joint.armature = joint.armature or armature[index]
    if guessed:
        notes.append(f"Guessed the joints' {listed(guessed)}. `simreal identify` measures these.")


def _choose_solver(anatomy: Anatomy, kp: np.ndarray, home: np.ndarray) -> None:
    """The longest step at which the stiffest servo is stable with room to spare."""
    spec = anatomy.spec
    option = spec.option
    model = spec.compile()
    data = mujoco.MjData(model)
    inverse = np.empty((model.nv, model.nv))
    data.qpos[:] = home
    mujoco.mj_forward(model, data)
    mujoco.mj_solveM(model, data, inverse, np.eye(model.nv))
    fastest = np.sqrt(kp * inverse.diagonal())[anatomy.driven].max()
    option.timestep = next((step for step in _TIMESTEPS if step * fastest < 1.2), _TIMESTEPS[-1])
    option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    option.cone = mujoco.mjtCone.mjCONE_PYRAMIDAL
    option.disableflags |= mujoco.mjtDisableBit.mjDSBL_ISLAND
    option.impratio = 1
    option.iterations = 10
    option.solver = mujoco.mjtSolver.mjSOL_NEWTON if model.neq else mujoco.mjtSolver.mjSOL_PGS
    if spec.text(WARP_SOLVER) is None:
        spec.add_text(name=WARP_SOLVER, data="Newton")
    for equality in (each for each in spec.equalities if each.type == mujoco.mjtEq.mjEQ_JOINT):
        equality.solref, equality.solimp[:2] = [2 * option.timestep, 1], 0.999  # a gear, not a spring


def solve_for_contact(spec: mujoco.MjSpec) -> None:
    """With PGS or a pyramidal cone, what an arm holds creeps out of its fingers."""
    option = spec.option
    option.solver, option.cone = mujoco.mjtSolver.mjSOL_NEWTON, mujoco.mjtCone.mjCONE_ELLIPTIC
    option.impratio, option.ls_iterations = 10, 20


def _rounded(values: np.ndarray) -> np.ndarray:
    return np.array([float(f"{value:.3g}") for value in values])


def _span(values: np.ndarray) -> str:
    return " to ".join(dict.fromkeys(f"{each:g}" for each in (values.min(), values.max())))
