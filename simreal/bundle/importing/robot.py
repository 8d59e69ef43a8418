"""The task's robot, and a copy of its model that has an imported policy's own pose, gains and sensor."""

import logging
from functools import cached_property
from pathlib import Path

import mujoco
import numpy as np

from simreal._util.errors import SimrealError
from simreal.bundle.importing.description import BASE_VELOCITY, Description
from simreal.sim.actuators import DC_KD, DC_KP, describe_outputs, motor_strength
from simreal.sim.model import floating_base, load_spec, names, one_axis_joints, robot_root
from simreal.spec.interface import ANCHOR_POSITION

FARTHEST_ACTION = 100  # The toolkits let a target pass its joint's range, which is how a soft servo gives full torque.

log = logging.getLogger(__name__)


class Robot:
    def __init__(self, model: Path) -> None:
        self.spec = load_spec(model)
        self.model = self.spec.compile()
        self.outputs = describe_outputs(self.model)
        self.joints = list(one_axis_joints(self.model))
        kinds = dict(zip(self.outputs.names, self.outputs.kinds, strict=True))
        self.servos = [name for name, kind in kinds.items() if kind == "position" and name in self.joints]
        self.base = floating_base(self.model)

    def ancestors(self, joint: str) -> list[str]:
        """The joints from the base down to this one."""
        own = self.model.jnt_bodyid[self.model.joint(joint).id]
        bodies = [own]
        while bodies[-1]:
            bodies.append(self.model.body_parentid[bodies[-1]])
        before = self.joints[: self.joints.index(joint) + 1]
        return [name for name in before if self.model.jnt_bodyid[self.model.joint(name).id] in bodies]

    def fitted_to(self, description: Description) -> mujoco.MjSpec:
        """Masses, armature and torque limits stay the robot's own."""
        spec = self.spec.copy()
        self._set_servos(spec, description)
        self._set_home(spec, description.by_joint("default_pose"))
        if description.sees(BASE_VELOCITY):
            self._add_velocimeter(spec, description)
        if description.sees("clip_position") and not spec.sensor(ANCHOR_POSITION):
            anchor = description.anchor or names(self.model, "body")[robot_root(self.model)]
            kind = mujoco.mjtSensor.mjSENS_FRAMEPOS
            spec.add_sensor(name=ANCHOR_POSITION, type=kind, objtype=mujoco.mjtObj.mjOBJ_XBODY, objname=anchor)
        return spec

    def _set_servos(self, spec: mujoco.MjSpec, description: Description) -> None:
        outputs = self.outputs
        kps = dict(zip(outputs.names, outputs.kp, strict=True)) | description.by_joint("kp")
        kds = dict(zip(outputs.names, outputs.kd, strict=True)) | description.by_joint("kd")
        for name, actuator, strength in zip(outputs.names, spec.actuators, motor_strength(self.model), strict=True):
            if name not in self.servos:
                continue
            kp, kd = strength * kps[name], strength * kds[name]
            if actuator.gaintype == mujoco.mjtGain.mjGAIN_DCMOTOR:
                actuator.gainprm[[DC_KP, DC_KD]] = kp, kd
            else:
                actuator.biasprm[1:3] = -kp, -kd
            if actuator.gaintype == mujoco.mjtGain.mjGAIN_FIXED:
                actuator.gainprm[0] = kp
            if name in description.joints:
                offset, scale = (description.by_joint(key)[name] for key in ("action_offset", "action_scale"))
                reach = FARTHEST_ACTION * (abs(scale) or 1)
                low, high = description.target_limits.get(name, (-np.inf, np.inf))
                actuator.inheritrange = 0
                actuator.ctrlrange = max(low, offset - reach), min(high, offset + reach)

    def _set_home(self, spec: mujoco.MjSpec, pose: dict[str, float]) -> None:
        """The base rises or sinks, so that the feet stay as high as they were."""
        model, data = self.model, mujoco.MjData(self.model)
        mujoco.mj_resetDataKeyframe(model, data, mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_KEY, "home"))
        before = self._lowest_point(data)
        for name, angle in pose.items():
            data.joint(name).qpos = angle
        if self.base is not None:
            data.joint(self.base).qpos[2] += before - self._lowest_point(data)
        key = spec.key("home") or spec.add_key(name="home")
        key.qpos = data.qpos
        key.ctrl = [pose.get(name, home) for name, home in zip(self.outputs.names, self.outputs.home, strict=True)]

    def _lowest_point(self, data: mujoco.MjData) -> float:
        """Of the boxes around the robot's geoms."""
        if self.base is None:
            return 0.0
        model = self.model
        mujoco.mj_kinematics(model, data)
        upward, (center, half) = data.geom_xmat[:, 6:], np.split(model.geom_aabb, 2, 1)
        lowest = data.geom_xpos[:, 2] + (upward * center - np.abs(upward) * half).sum(1)
        return float(lowest[model.body_rootid[model.geom_bodyid] == model.jnt_bodyid[self.base]].min())

    def _add_velocimeter(self, spec: mujoco.MjSpec, description: Description) -> None:
        if self.base is None:
            raise SimrealError("The policy sees its base's velocity, and the task's robot has no floating base.")
        for earlier in filter(None, (spec.sensor(BASE_VELOCITY), spec.site(f"simreal/{BASE_VELOCITY}"))):
            spec.delete(earlier)
        at = description.velocity_at
        center_of_mass = self.model.body_ipos[self.model.jnt_bodyid[self.base]]
        place = self._imu if at == "imu" else center_of_mass if at == "center_of_mass" else at
        site = spec.joints[self.base].parent.add_site(name=f"simreal/{BASE_VELOCITY}", pos=place, group=5)
        kind = mujoco.mjtSensor.mjSENS_VELOCIMETER
        spec.add_sensor(name=BASE_VELOCITY, type=kind, objtype=mujoco.mjtObj.mjOBJ_SITE, objname=site.name)

    @cached_property
    def _imu(self) -> np.ndarray:
        model = self.model
        for site, name in enumerate(names(model, "site")):
            if "imu" in name.lower() and model.site_bodyid[site] == model.jnt_bodyid[self.base]:
                return model.site_pos[site]
        log.warning("The model's base has no site named imu, so base_velocity is that of its origin. See velocity_at.")
        return np.zeros(3)
