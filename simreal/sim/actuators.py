"""Reading a controller's outputs, gains and limits off the nominal model."""

from typing import TYPE_CHECKING, TypeVar

import mujoco
import numpy as np

from simreal._util.errors import SimrealError
from simreal.sim.model import names
from simreal.spec.interface import OutputKind, Outputs

if TYPE_CHECKING:
    from torch import Tensor

Forces = TypeVar("Forces", np.ndarray, "Tensor")
DC_KP, DC_KD = 4, 6  # where a `dcmotor` keeps its controller's gains, in gainprm
_DC_SLEW, _PID_SLEW = 7, 1  # in dynprm
_Dyn, _Gain, _Input = mujoco.mjtDyn, mujoco.mjtGain, mujoco.mjtCtrlInput
STRENGTH, LOAD_FRICTION = "motor_strength", "load_friction"


def motor_strength(model: mujoco.MjModel) -> np.ndarray:
    """Per actuator: the force that it gives, over the force that is asked. A fitted model keeps this as a numeric."""
    if STRENGTH not in names(model, "numeric"):
        return np.ones(model.nactuator)
    if len(strength := model.numeric(STRENGTH).data) != model.nactuator or strength.min() <= 0:
        raise SimrealError(f"The model's numeric '{STRENGTH}' needs a positive number for each actuator. Mend it.")
    return strength.copy()


def load_friction(model: mujoco.MjModel) -> np.ndarray:
    """Per actuator: the dry friction for each unit of torque through its gearbox. A model keeps this as a numeric."""
    if LOAD_FRICTION not in names(model, "numeric"):
        return np.zeros(model.nactuator)
    if len(shares := model.numeric(LOAD_FRICTION).data) != model.nactuator or shares.min() < 0:
        raise SimrealError(f"The model's numeric '{LOAD_FRICTION}' needs a number from 0 for each actuator. Mend it.")
    return shares.copy()


def set_numeric(spec: mujoco.MjSpec, name: str, values: np.ndarray) -> None:
    numeric = spec.numeric(name) or spec.add_numeric(name=name)
    numeric.size, numeric.data = len(values), values


def gear_torque(motor: Forces, bias: Forces, constraint: Forces, friction: Forces) -> Forces:
    """The motor's torque less its load's (Duclusaud et al., 2024), from a joint's forces in MuJoCo.

    The joint's own dry friction is among its constraints, and is no load.
    """
    return abs(motor + bias - (constraint - constraint.clip(-friction, friction)))


def asked_gains(model: mujoco.MjModel) -> np.ndarray:
    """[2, actuators]: the kp and kd to ask of each servo."""
    own = np.where(is_dc_motor(model), model.actuator_gainprm.T[[DC_KP, DC_KD]], 0 - model.actuator_biasprm.T[1:3])
    return own / motor_strength(model)


def is_servo(model: mujoco.MjModel) -> np.ndarray:
    """Per actuator: whether its control is a position target."""
    gains, kind = model.actuator_gainprm, model.actuator_gaintype
    is_unscaled = (kind == _Gain.mjGAIN_FIXED) & np.isclose(gains[:, 0], -model.actuator_biasprm[:, 1], 1e-4)
    has_controller = ((kind == _Gain.mjGAIN_PID) & is_spring(model)) | (is_dc_motor(model) & (gains[:, DC_KP] > 0))
    return (is_spring(model) & is_unscaled) | (has_controller & (model.actuator_ctrlspec == _Input.mjINPUT_POS))


def is_spring(model: mujoco.MjModel) -> np.ndarray:
    """Per actuator: whether it is an ideal servo, whose gains are its bias."""
    springy = (model.actuator_biastype == mujoco.mjtBias.mjBIAS_AFFINE) & (model.actuator_biasprm[:, 1] < 0)
    return springy & (model.actuator_dyntype != _Dyn.mjDYN_INTEGRATOR)  # that one's control is a speed


def is_speed_servo(model: mujoco.MjModel) -> np.ndarray:
    """Per actuator: whether it is MJCF's <velocity>, directly on a joint."""
    _, stiffness, damping = -model.actuator_biasprm.T[:3]
    is_direct = (driven_joints(model) >= 0) & (model.actuator_gear[:, 0] == 1)
    return is_direct & (stiffness == 0) & (damping > 0) & np.isclose(model.actuator_gainprm[:, 0], damping, 1e-4)


def is_dc_motor(model: mujoco.MjModel) -> np.ndarray:
    return model.actuator_gaintype == _Gain.mjGAIN_DCMOTOR


def driven_joints(model: mujoco.MjModel) -> np.ndarray:
    """Per actuator: the joint that it drives, or -1 if it drives a tendon, site or body."""
    return np.where(model.actuator_trntype == mujoco.mjtTrn.mjTRN_JOINT, model.actuator_trnid[:, 0], -1)


def output_names(model: mujoco.MjModel) -> list[str]:
    """By joint, unless two actuators share one."""
    actuators, joints = names(model, "actuator"), names(model, "joint")
    outputs = [joints[joint] if joint >= 0 else actuators[index] for index, joint in enumerate(driven_joints(model))]
    return outputs if len(set(outputs)) == len(outputs) else actuators


def slewed_targets(model: mujoco.MjModel) -> tuple[np.ndarray, np.ndarray]:
    """For each servo whose target slews or is filtered: that target's place in `act`, and its control's."""
    kind, settings = model.actuator_dyntype, model.actuator_dynprm
    lags = (kind == _Dyn.mjDYN_FILTER) | (kind == _Dyn.mjDYN_FILTEREXACT)
    lags |= is_dc_motor(model) & (settings[:, _DC_SLEW] > 0)
    lags |= (kind == _Dyn.mjDYN_PID) & (settings[:, _PID_SLEW] > 0)
    slewed = np.flatnonzero(lags & is_servo(model))
    return model.actuator_actadr[slewed], model.actuator_ctrladr[slewed]


def describe_outputs(model: mujoco.MjModel) -> Outputs:
    """Servos move about their home pose, other actuators about the middle of their control range."""
    if model.nactuator == 0:
        raise SimrealError("The model has no actuators, so there is nothing to control. Add an <actuator> section.")
    actuators = names(model, "actuator")
    for name, inputs, limited in zip(actuators, model.actuator_ctrlnum, model.actuator_ctrllimited, strict=False):
        if inputs != 1:
            raise SimrealError(f"Actuator '{name}' takes {inputs} controls. Give it one, such as input=\"pos\".")
        if not limited:
            raise SimrealError(f"Actuator '{name}' has no ctrlrange, so its commands have no limit. Give it one.")

    servo, at_home = is_servo(model), mujoco.MjData(model)
    mujoco.mj_resetDataKeyframe(model, at_home, mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_KEY, "home"))
    mujoco.mj_fwdPosition(model, at_home)
    lower, upper = model.actuator_ctrlrange.T
    home = np.where(servo, at_home.actuator_length, (lower + upper) / 2)
    kp, kd = asked_gains(model)
    return Outputs(
        kinds=_kinds(model),
        names=output_names(model),
        home=home.tolist(),
        scale=((upper - lower) / 2).tolist(),
        lower=lower.tolist(),
        upper=upper.tolist(),
        kp=np.where(servo, kp, 0).tolist(),
        kd=np.where(servo, kd, 0).tolist(),
    )


def describe_mechanics(model: mujoco.MjModel) -> dict[str, list[float]]:
    """The gear, axis, range and place of each driven joint. Masses are left out: policies are made to bear those."""
    joints = names(model, "joint")
    facts: dict[str, list[float]] = {}
    for joint, gear in zip(driven_joints(model), model.actuator_gear[:, :1], strict=True):
        if joint >= 0:
            place = model.body_pos[model.jnt_bodyid[joint]] + model.jnt_pos[joint]
            own = {"gear": gear, "axis": model.jnt_axis[joint], "range": model.jnt_range[joint], "place": place}
            facts |= {f"{name} of {joints[joint]}": values.round(4).tolist() for name, values in own.items()}
    return facts


def _kinds(model: mujoco.MjModel) -> list[OutputKind]:
    """The physical unit of each control, where the model leaves no doubt."""
    is_direct = model.actuator_gear[:, 0] == 1
    is_motor = (model.actuator_gaintype == _Gain.mjGAIN_FIXED) & ~model.actuator_biasprm.any(1)
    kinds = {
        "position": is_direct & is_servo(model),
        "voltage": is_dc_motor(model) & (model.actuator_ctrlspec == _Input.mjINPUT_VOLTAGE),
        "torque": is_direct & is_motor & np.isclose(model.actuator_gainprm[:, 0], motor_strength(model), 1e-4),
    }
    return np.select(list(kinds.values()), list(kinds), "control").tolist()
