"""What a robot's joints may do, and the wiring whose guard holds a twin to that."""

from dataclasses import dataclass
from pathlib import Path

import mujoco
import numpy as np

from simreal._util.errors import SimrealError
from simreal.runtime.preflight import check_names
from simreal.runtime.wiring import WIRING_FILE, Imu, Joint, Limits, Wiring, load_wiring, shipped_wirings
from simreal.sim.actuators import driven_joints, is_dc_motor, is_servo, output_names
from simreal.sim.model import is_floating, one_axis_joints
from simreal.spec.interface import Interface
from simreal.spec.patterns import by_name
from simreal.twins.config import TwinConfig

_DC_RESISTANCE, _DC_CONSTANT, _DC_SUPPLY = 0, 1, 7  # in a `dcmotor`'s gainprm


@dataclass(frozen=True)
class JointLimits:
    """Of the driven joints. A limit that nothing states is infinite."""

    joints: list[str]
    low: np.ndarray
    high: np.ndarray
    speed: np.ndarray
    torque: np.ndarray

    @classmethod
    def of(cls, model: mujoco.MjModel, wiring: Wiring) -> "JointLimits":
        driven = {name: joint for name, joint in one_axis_joints(model).items() if joint in driven_joints(model)}
        ids = list(driven.values())
        wired = [wiring.joints.get(name, Joint()) for name in driven]
        low, high = np.where(model.jnt_limited[ids, None], model.jnt_range[ids], [-np.inf, np.inf]).reshape(-1, 2).T
        speed = np.array([joint.max_speed or np.inf for joint in wired])
        torque = _torque_limits(model)[ids]
        if wiring.accepts != "voltage":
            torque = np.minimum(torque, [joint.max_effort or np.inf for joint in wired])
        return cls(list(driven), low, high, speed, torque)


def _torque_limits(model: mujoco.MjModel) -> np.ndarray:
    """For each joint: the most that its actuators give at a standstill."""
    gains = model.actuator_gainprm
    control = np.abs(model.actuator_ctrlrange).max(1)
    force = np.where(is_servo(model), np.inf, np.abs(gains[:, 0]) * control)
    for motor in np.flatnonzero(is_dc_motor(model)):
        volts = gains[motor, _DC_SUPPLY] or np.inf if is_servo(model)[motor] else control[motor]
        force[motor] = gains[motor, _DC_CONSTANT] * volts / gains[motor, _DC_RESISTANCE]
    force = np.minimum(force, np.where(model.actuator_forcelimited, np.abs(model.actuator_forcerange).max(1), np.inf))
    torque = np.zeros(model.njnt)
    joints = driven_joints(model)
    np.add.at(torque, joints[joints >= 0], (force * np.abs(model.actuator_gear[:, 0]))[joints >= 0])
    return np.minimum(torque, np.where(model.jnt_actfrclimited, np.abs(model.jnt_actfrcrange).max(1), np.inf))


def find_wiring(spec: mujoco.MjSpec, interface: Interface, twin: TwinConfig, model_file: Path) -> tuple[Wiring, str]:
    """The wiring that the twin names; or else the task's, a shipped one of this robot, or one made from its model.

    With it comes where it is from, in words.
    """
    if twin.wiring:
        return load_wiring(twin.wiring)[0], f"the wiring {twin.wiring}"
    # Beside the model in a task's own folder; beside the model's folder in a run or a bundle.
    for own in (model_file.parent / WIRING_FILE, model_file.parent.parent / "task" / WIRING_FILE):
        if own.is_file() and _suits(wiring := load_wiring(own)[0], interface):
            return wiring, "the task's wiring"
    for name in sorted(shipped_wirings(), key=lambda name: name != spec.modelname):
        wiring = load_wiring(name)[0]
        if wiring.model == f"simreal:{spec.modelname}.xml" and _suits(wiring, interface):
            return wiring, f"the wiring {name}"
    return _wiring_of_model(spec.compile(), interface, twin), "the model"


def _suits(wiring: Wiring, interface: Interface) -> bool:
    try:
        check_names(interface, wiring)
    except SimrealError:
        return False
    return True


def _wiring_of_model(model: mujoco.MjModel, interface: Interface, twin: TwinConfig) -> Wiring:
    """It lacks the limits that the model does not state, as no wiring file may."""
    ids = one_axis_joints(model)
    speeds = by_name(twin.max_speed, list(ids), "joint in twin.max_speed")
    joints = {}
    for name in dict.fromkeys([*ids, *output_names(model)]):
        is_driven = name in interface.outputs.names
        has_range = is_driven and name in ids and model.jnt_limited[ids[name]] and interface.outputs.drive == "position"
        span = tuple(model.jnt_range[ids[name]]) if has_range else None
        joints[name] = Joint.model_construct(
            driven=is_driven, range=span, max_speed=speeds.get(name), wheel=name in interface.outputs.wheels
        )
    imu = Imu(order="wxyz") if is_floating(model) or "gyro" in interface.inputs else None
    return Wiring.model_construct(
        driver={}, accepts=interface.outputs.drive, stop="release", joints=joints, imu=imu, guard=Limits()
    )
