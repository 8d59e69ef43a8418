"""Gymnasium's v5 locomotion rules on its installed models: `half_cheetah`, `hopper`, `walker2d` and `ant`."""

import mujoco
import numpy as np
import torch
from torch import Tensor

from simreal._util.errors import SimrealError
from simreal._util.tape import is_recording
from simreal.control.rotations import to_matrix
from simreal.sim.worlds import Worlds, needs_set_const
from simreal.spec.interface import Input
from simreal.tasks.base import Task, TaskConfig

SUCCESS_SPEED = 1.0  # m/s, averaged over a whole episode. Gymnasium itself defines no success.


class Runner(Task):
    """Paid for speed along x, and charged for control."""

    dtype = torch.float64
    hidden_coordinates = 1
    reset_noise = 0.1
    gaussian_start_velocity = True

    def __init__(self, config: TaskConfig, worlds: Worlds, training: bool) -> None:
        super().__init__(config, worlds, training)
        self.x = self.per_world()

    @classmethod
    def supplies(cls, model: mujoco.MjModel, config: TaskConfig) -> dict[str, Input]:
        positions = [f"qpos_{index}" for index in range(cls.hidden_coordinates, model.nq)]
        return {"observation": Input(positions + [f"qvel_{index}" for index in range(model.nv)], "external")}

    def reset(self, ids: Tensor) -> None:
        # The same draws in the same order as Gymnasium, so that one world with its seed has its start.
        noise, velocity_shape = self.reset_noise, (len(ids), self.model.nv)
        self.worlds.qpos[ids] += self.uniform(-noise, noise, len(ids), self.model.nq)
        if self.gaussian_start_velocity:
            self.worlds.qvel[ids] = torch.from_numpy(noise * self.rng.standard_normal(velocity_shape))
        else:
            self.worlds.qvel[ids] = self.uniform(-noise, noise, *velocity_shape)
        self.x[ids] = self.worlds.qpos[ids, 0]

    def position(self) -> Tensor:
        return self.worlds.qpos[:, 0]

    def step(self, action: Tensor, memory: dict[str, Tensor]) -> dict[str, Tensor]:
        before, self.x = self.x, self.position().clone()
        # Summed by NumPy in the action's own precision: with float32 actions, any other order differs by 1e-7.
        control = action.square().sum(1) if is_recording() else torch.from_numpy(np.square(action.numpy()).sum(1))
        return {"forward": (self.x - before) / self.config.dt, "control": control}

    def judge(self) -> dict[str, Tensor]:
        return {"success": ~self.terminated() & (self.x >= SUCCESS_SPEED * self.config.seconds), "distance": self.x}

    def supply(self) -> dict[str, Tensor]:
        return {"observation": torch.cat([self.worlds.qpos[:, self.hidden_coordinates :], self.worlds.qvel], 1)}

    def privileged(self) -> Tensor:
        return torch.zeros(self.worlds.count, 0)  # the actor already sees everything


class Walker2d(Runner):
    reset_noise = 0.005
    gaussian_start_velocity = False

    def step(self, action: Tensor, memory: dict[str, Tensor]) -> dict[str, Tensor]:
        return super().step(action, memory) | {"healthy": (~self.terminated()).double()}

    def terminated(self) -> Tensor:
        height, pitch = self.worlds.qpos[:, 1], self.worlds.qpos[:, 2]
        return ~((height > 0.8) & (height < 2) & (pitch.abs() < 1))

    def supply(self) -> dict[str, Tensor]:
        return {"observation": torch.cat([self.worlds.qpos[:, 1:], self.worlds.qvel.clamp(-10, 10)], 1)}


class Hopper(Walker2d):
    def terminated(self) -> Tensor:
        qpos, qvel = self.worlds.qpos, self.worlds.qvel
        bounded = torch.cat([qpos[:, 2:], qvel], 1).abs().amax(1) < 100
        return ~((qpos[:, 1] > 0.7) & (qpos[:, 2].abs() < 0.2) & bounded)


class Ant(Runner):
    hidden_coordinates = 2

    def __init__(self, config: TaskConfig, worlds: Worlds, training: bool) -> None:
        super().__init__(config, worlds, training)
        self.torso_position = worlds.bind("xpos")[:, 1]
        self.last_stage = _LastStageForces(worlds)
        self.contact_forces = self.per_world(self.model.nbody * 6)

    @classmethod
    def supplies(cls, model: mujoco.MjModel, config: TaskConfig) -> dict[str, Input]:
        forces = [f"cfrc_ext_{index}" for index in range(6, model.nbody * 6)]
        return {"observation": Input(super().supplies(model, config)["observation"].elements + forces, "external")}

    def position(self) -> Tensor:
        return self.torso_position[:, 0]

    def step(self, action: Tensor, memory: dict[str, Tensor]) -> dict[str, Tensor]:
        self.contact_forces = self.last_stage.compute().flatten(1).clamp(-1, 1)
        extra = {"healthy": (~self.terminated()).double(), "contact": self.contact_forces.square().sum(1)}
        return super().step(action, memory) | extra

    def terminated(self) -> Tensor:
        return ~((self.worlds.qpos[:, 2] >= 0.2) & (self.worlds.qpos[:, 2] <= 1))

    def supply(self) -> dict[str, Tensor]:
        return {"observation": torch.cat([super().supply()["observation"], self.contact_forces[:, 6:]], 1)}


class _LastStageForces:
    """Gymnasium's `cfrc_ext` belongs to the last Runge-Kutta stage of a step, whose state is gone afterwards.

    That state is rebuilt here from the derived fields that the stage left behind, and evaluated in a second
    batch, where a force sensor makes MuJoCo compute `cfrc_ext`.
    """

    def __init__(self, worlds: Worlds) -> None:
        spec = worlds.spec.copy()
        spec.bodies[1].add_site(name="simreal/force")
        spec.add_sensor(type=mujoco.mjtSensor.mjSENS_FORCE, objtype=mujoco.mjtObj.mjOBJ_SITE, objname="simreal/force")
        if type(worlds) is not Worlds:
            raise SimrealError(
                "task=ant observes cfrc_ext within a Runge-Kutta step, which Warp lacks. Use sim=native."
            )
        self.worlds, self.probe = worlds, Worlds(spec, worlds.count)
        self.forces, self.warm_start = self.probe.bind("cfrc_ext"), self.probe.bind("qacc_warmstart")
        fields = ("xpos", "xquat", "cvel", "subtree_com", "actuator_length", "actuator_velocity", "qacc")
        self.stage = {field: worlds.bind(field) for field in fields}
        model = worlds.model
        self.gear = torch.tensor(model.actuator_gear[:, 0])
        self.qpos_columns = torch.tensor(model.jnt_qposadr[model.actuator_trnid[:, 0]]).long()

    def compute(self) -> Tensor:
        probe, stage = self.probe, self.stage
        self._copy_parameters()
        probe.batch.state[:] = self.worlds.batch.state
        position, orientation, spin = stage["xpos"][:, 1], stage["xquat"][:, 1], stage["cvel"][:, 1, :3]
        probe.qpos[:, :3], probe.qpos[:, 3:7] = position, orientation
        probe.qvel[:, :3] = stage["cvel"][:, 1, 3:] + torch.linalg.cross(spin, position - stage["subtree_com"][:, 1])
        probe.qvel[:, 3:6] = (spin[:, :, None] * to_matrix(orientation)).sum(1)
        probe.qpos[:, self.qpos_columns] = stage["actuator_length"] / self.gear
        probe.qvel[:, self.qpos_columns - 1] = stage["actuator_velocity"] / self.gear
        self.warm_start[:] = stage["qacc"]
        probe.batch.forward()
        return self.forces

    def _copy_parameters(self) -> None:
        fields = self.worlds.parameters.keys() & mujoco.batch.MODEL_FIELDS
        changed = np.zeros(self.worlds.count, bool)
        for field in fields:
            changed |= (self.probe.parameter(field) != self.worlds.parameters[field]).any(1)
            self.probe.parameters[field][:] = self.worlds.parameters[field]
        if changed.any() and needs_set_const(fields):
            self.probe.batch.set_const(changed)
