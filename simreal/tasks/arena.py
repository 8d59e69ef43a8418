"""A planar robot in one of the benchmark's arenas, paid sparsely: `walker_hurdles` and its siblings."""

import mujoco
import numpy as np
import torch
from torch import Tensor

from simreal._util.errors import SimrealError
from simreal.sim.terrain.arenas import ARENAS, ROOT_JOINTS, State, placed
from simreal.sim.terrain.layout import ArenaName
from simreal.sim.worlds import Worlds
from simreal.spec.interface import Input
from simreal.tasks.base import Task, TaskConfig

_TRIPWIRE = "simreal/tripwire"
_ROBOT_NOISE, _ARENA_NOISE = 0.1, 0.01


class ArenaConfig(TaskConfig):
    arena: ArenaName


class InArena(Task):
    Config = ArenaConfig
    config: ArenaConfig

    def __init__(self, config: ArenaConfig, worlds: Worlds, training: bool) -> None:
        super().__init__(config, worlds, training)
        self.arena, model = ARENAS[config.arena], self.model
        self.geoms = np.array([model.geom(f"piece_{index}").id for index in range(len(self.arena.shapes))], dtype=int)
        fields = ("geom_pos", "geom_size") if len(self.geoms) else ()
        self.geometry = [worlds.parameter(field).reshape(worlds.count, -1, 3) for field in fields]
        own = [model.joint(index).name.startswith(("ball", "pole")) for index in range(model.njnt)]
        self.noise = np.where(own, _ARENA_NOISE, _ROBOT_NOISE)
        self.touches = torch.zeros(worlds.count, 0)
        if self.arena.tripwire:
            sensor = model.sensor(_TRIPWIRE).id
            first = model.sensor_historyadr[sensor] + 2 + model.sensor_history[sensor, 0]
            self.touches = worlds.bind("history")[:, first : first + model.sensor_history[sensor, 0]]

        self.pieces = self.per_world(len(self.geoms), 4, dtype=torch.float64)
        self.points = self.per_world()
        self.failed = self.per_world(dtype=torch.bool)
        self.over = self.per_world(dtype=torch.bool)

    @classmethod
    def furnish(cls, spec: mujoco.MjSpec, config: ArenaConfig) -> None:
        if [joint.name for joint in spec.joints[:3]] != ROOT_JOINTS or spec.geom("floor") is None:
            raise SimrealError(
                f"An arena needs a planar robot whose first joints are {', '.join(ROOT_JOINTS)}, and a geom named "
                f"floor. Change {config.model.name}."
            )
        arena = ARENAS[config.arena]
        arena.build(spec)
        if arena.tripwire:
            # Its history remembers a touch at any physics step of the control step.
            spec.add_sensor(
                name=_TRIPWIRE,
                type=mujoco.mjtSensor.mjSENS_CONTACT,
                objtype=mujoco.mjtObj.mjOBJ_GEOM,
                objname=arena.tripwire,
                intprm=[1, 0, 1],  # whether a contact was found, in one slot
                nsample=round(config.dt / spec.option.timestep),
            )

    @classmethod
    def supplies(cls, model: mujoco.MjModel, config: ArenaConfig) -> dict[str, Input]:
        return {"height": Input(["0"], "external", "m"), "arena": Input(ARENAS[config.arena].senses, "external")}

    @property
    def state(self) -> State:
        return State(self.pieces, self.worlds.qpos, self.worlds.qvel, self.points)

    def reset(self, ids: Tensor) -> None:
        shape, rows = (len(ids), len(self.noise)), ids.numpy()
        self.worlds.qpos[ids] += self.uniform(-self.noise, self.noise, *shape)
        self.worlds.qvel[ids] = torch.from_numpy(self.rng.normal(0, self.noise, shape))
        if len(self.geoms):
            pieces = self.pieces[ids] = torch.from_numpy(self.arena.draw(self.rng, len(ids)))
            for field, values in zip(self.geometry, placed(pieces.numpy()), strict=True):
                field[rows[:, None], self.geoms] = values
            self.worlds.set_const(rows)

    def step(self, action: Tensor, memory: dict[str, Tensor]) -> dict[str, Tensor]:
        point, self.failed, self.over = self.arena.referee(self.state, self.touches.any(1))
        self.points = self.points + point
        return {"point": point.float(), "fall": self.failed.float()}

    def terminated(self) -> Tensor:
        return self.over

    def judge(self) -> dict[str, Tensor]:
        return {"points": self.points, "fall_rate": self.failed}

    def supply(self) -> dict[str, Tensor]:
        state = self.state
        height, sensed = state.qpos[:, 1] - self.arena.ground(state), torch.stack(self.arena.sense(state), 1)
        return {"height": height[:, None], "arena": sensed}

    def privileged(self) -> Tensor:
        return torch.zeros(self.worlds.count, 0)
