"""A plant that moves in real time, seen as its device sees it: through the wiring's signs, zeros and IMU mounting."""

import math
import time
from typing import TYPE_CHECKING, Any, NamedTuple

import mujoco
import numpy as np

from simreal._util.errors import SimrealError, require_known
from simreal.runtime.drivers.base import Command
from simreal.runtime.guard import sent_of
from simreal.runtime.wiring import Wiring
from simreal.sim.actuators import driven_joints, motor_strength
from simreal.sim.model import floating_base, one_axis_joints, robot_root
from simreal.twins.config import TwinConfig
from simreal.twins.emulators.hoist import CLEARANCE, POSITIONS, Hoist
from simreal.twins.plant import TIMESTEP, MujocoPlant, Plant
from simreal.twins.variation import GYRO_NOISE, build_variant

if TYPE_CHECKING:  # an emulator without a task needs no torch
    from simreal.twins.emulators.referee import Referee

_MOST_STEPS_AT_ONCE = 50  # after a longer stall, time is dropped


class Sensed(NamedTuple):
    position: np.ndarray
    velocity: np.ndarray
    torque: np.ndarray
    gyro: np.ndarray
    orientation: np.ndarray
    """In the wiring's order."""


def build_plant(spec: mujoco.MjSpec, wiring: Wiring, rng: np.random.Generator) -> Plant:
    return MujocoPlant(build_variant(spec, TwinConfig(collide_all=wiring.imu is not None), rng))


class Rig:
    """A hand holds it in the wiring's reference pose until torque first comes on. Arrays are in the wiring's order."""

    def __init__(
        self, plant: Plant, wiring: Wiring, rng: np.random.Generator, referee: "Referee | None" = None
    ) -> None:
        self.plant = plant
        self.wiring = wiring
        self.rng = rng
        self.referee = referee
        self.model = model = plant.model
        self.data = plant.data
        self.names = list(wiring.joints)
        count = len(self.names)
        require_known("joint of the model", self.names, one_axis_joints(model))
        joints = [one_axis_joints(model)[name] for name in self.names]
        self.columns, self.dofs = model.jnt_qposadr[joints], model.jnt_dofadr[joints]
        self.sign, self.offset = wiring.each("sign"), wiring.each("offset")
        self.is_wheel = wiring.each("wheel") > 0
        base = floating_base(model)
        self.base = None if base is None else self.data.joint(base)
        self.own_damping = model.dof_damping[self.dofs].copy()
        self.strength = 1 + rng.choice([-1, 1], count) * rng.uniform(*TwinConfig().off_nominal, count)

        # The device's side sets these.
        self.is_on = np.zeros(count, bool)
        self.target, self.kp, self.kd, self.effort = self.law = np.zeros((4, count))
        self.most_torque = np.full(count, math.inf)
        self.slew = math.inf

        driven = driven_joints(model).tolist()
        self.actuators = {joints.index(joint): index for index, joint in enumerate(driven) if joint in joints}
        for place, actuator in self.actuators.items():
            fitted = motor_strength(model)[actuator]
            self.strength[place] *= fitted
            limits = [model.jnt_actfrcrange[joints[place], 1]] * int(model.jnt_actfrclimited[joints[place]])
            if model.actuator_forcelimited[actuator]:
                limits.append(model.actuator_forcerange[actuator, 1] * abs(model.actuator_gear[actuator, 0]))
            if limits and wiring.accepts != "voltage":
                self.most_torque[place] = min(limits) / fitted
        self.slewed = np.zeros(count)
        self.torque = np.zeros(count)
        self.time = time.monotonic()
        self.hoist: Hoist | None = None
        self.put_back()

    def put_back(self) -> None:
        mujoco.mj_resetData(self.model, self.data)
        if self.referee:
            self.referee.start()
        self.data.qpos[self.columns] = self.wiring.each("reference")
        self.data.qvel[self.dofs] = 0
        self.is_held = True
        self.is_on[:] = False
        if self.base is not None:
            self._lower_to_the_ground(self.base.qpos)
            if self.wiring.hoist:
                self.base.qpos[2] += CLEARANCE
                self.hoist = Hoist(self.model, self.data)

    def _lower_to_the_ground(self, pose: np.ndarray) -> None:
        model, robot = self.model, robot_root(self.model)
        for _ in range(3000):
            self.plant.forward()
            roots = model.body_rootid[model.geom_bodyid[self.data.contact.geom]]
            if ((roots == robot).sum(1) == 1).any():
                return
            pose[2] -= 0.001
        raise SimrealError("The model's base floats, and has no ground under it. Add a plane.")

    def move(self, joint: str, angle: float) -> None:
        require_known("joint", [joint], self.names)
        self.data.qpos[self.columns[self.names.index(joint)]] = angle

    def turn(self, roll: float, pitch: float, yaw: float) -> None:
        if self.base is None:
            raise SimrealError("This robot's base is fixed.")
        mujoco.mju_euler2Quat(self.base.qpos[3:], np.radians([roll, pitch, yaw]), "XYZ")

    def work_hoist(self, position: str) -> None:
        if not self.hoist:
            raise SimrealError("This robot has no hoist. Its wiring needs `hoist: true`.")
        require_known("position of the hoist", [position], [*POSITIONS, "auto"])
        self.hoist.is_automatic = position == "auto"
        if position in POSITIONS:
            self.hoist.move(position)

    def advance(self) -> None:
        steps = int((time.monotonic() - self.time) / TIMESTEP)
        self.time += steps * TIMESTEP
        self.is_held &= not self.is_on.any()
        if steps == 0:
            return
        model, data, is_on = self.model, self.data, self.is_on
        if self.hoist:
            self.hoist.watch(
                np.where(self.is_wheel, self.effort, self.target), bool((is_on * self.kp).any()), steps * TIMESTEP
            )
        takes_volts = self.wiring.accepts == "voltage"
        model.opt.disableflags &= ~int(mujoco.mjtDisableBit.mjDSBL_ACTUATION)
        if takes_volts and is_on.any():
            data.ctrl[list(self.actuators.values())] = (self.sign * self.effort)[list(self.actuators)]
        else:
            model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_ACTUATION
        model.dof_damping[self.dofs] = self.own_damping + is_on * self.strength * self.kd  # there, it is implicit
        for _ in range(min(steps, _MOST_STEPS_AT_ONCE)):
            position, reach = self.sign * data.qpos[self.columns] + self.offset, self.slew * TIMESTEP
            self.slewed = np.where(is_on, self.target.clip(self.slewed - reach, self.slewed + reach), position)
            if self.is_held:
                return
            wanted = self.kp * (self.slewed - position) + self.effort
            drag = is_on * self.is_wheel * self.kd * self.sign * data.qvel[self.dofs]  # it counts towards their limit
            self.torque = is_on * (wanted - drag).clip(-self.most_torque, self.most_torque)
            data.qfrc_applied[self.dofs] = 0 if takes_volts else self.sign * self.strength * (self.torque + drag)
            if self.hoist:
                self.hoist.pull()
            self.plant.step()
            if self.referee and (not self.hoist or self.hoist.position == "slack"):
                command = Command(self.target - self.offset, self.kp, self.kd, self.effort)
                sent = sent_of(command, self.wiring.accepts == "position", self.is_wheel)
                self.referee.watch(dict(zip(self.names, self.sign * sent, strict=True)))

    def sense(self) -> Sensed:
        data, imu = self.data, self.wiring.imu
        gyro = np.zeros(3)
        orientation = np.array([1.0, 0, 0, 0])
        if imu:
            mounting, into_imu = np.array(imu.mounting, dtype=float), np.empty(4)
            mujoco.mju_mulQuat(orientation, orientation.copy() if self.base is None else self.base.qpos[3:], mounting)
            mujoco.mju_negQuat(into_imu, mounting)
            mujoco.mju_rotVecQuat(gyro, np.zeros(3) if self.base is None else self.base.qvel[3:], into_imu)
            gyro += self.rng.normal(0, GYRO_NOISE, 3)
            orientation = orientation if imu.order == "wxyz" else np.roll(orientation, -1)
        position, velocity = self.sign * data.qpos[self.columns] + self.offset, self.sign * data.qvel[self.dofs]
        return Sensed(position, velocity, self.torque.copy(), gyro, orientation)

    def truth(self) -> dict[str, Any]:
        model, data = self.model, self.data
        mujoco.mj_kinematics(model, data)
        truth = {"position": data.qpos[self.columns].tolist(), "velocity": data.qvel[self.dofs].tolist()}
        truth["sites"] = {model.site(index).name: data.site_xpos[index].tolist() for index in range(model.nsite)}
        truth |= {} if self.base is None else {"base": self.base.qpos.tolist()}
        truth |= {"hoist": self.hoist.position, "hoist_load": float(self.hoist.load)} if self.hoist else {}
        return truth | (self.referee.status() if self.referee else {})
