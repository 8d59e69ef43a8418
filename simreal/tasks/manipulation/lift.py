"""Pick an object off the table, and hold it up: `arm_lift`."""

import math
from typing import Self

import mujoco
import numpy as np
import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator
from torch import Tensor

from simreal._util.errors import SimrealError
from simreal._util.settings import Fraction
from simreal.control.hand_terms import fourfold_yaw
from simreal.sim.actuators import driven_joints, output_names
from simreal.sim.model import names
from simreal.sim.worlds import Worlds
from simreal.spec.patterns import by_name
from simreal.tasks.base import Task, TaskConfig
from simreal.tasks.manipulation import workbench
from simreal.tasks.manipulation.hand import Hand
from simreal.tasks.manipulation.script import Script, ramp
from simreal.tasks.manipulation.workbench import OBJECT, SHAPES, TOUCH, ObjectConfig

Span = tuple[float, float]
# In widths of the object:
_TRAINING_MARGIN, _LOST_MARGIN = 0.4, 2.0  # around the area
_DROP_HEIGHT = 0.6
_SHRUNK = 0.02


class LiftConfig(TaskConfig):
    gripper: str
    """The joint that opens the hand. Its fingers are found from the model's shapes."""
    home: dict[str, float] = Field(default={})
    """Where the arm starts, if not at the model's home: over the area, pointing down, and open."""
    object: ObjectConfig = ObjectConfig()
    area: tuple[Span, Span]
    """Where the object's centre lies: x and y, in metres."""
    height: PositiveFloat = 0.05
    hold_seconds: PositiveFloat = 1.0
    start_noise: NonNegativeFloat = 0.07
    """In training."""
    trust_in_suggestion: Fraction = 0.6

    @model_validator(mode="after")
    def _check(self) -> Self:
        if any(low > high for low, high in self.area):
            raise SimrealError("area must be [[least x, most x], [least y, most y]].")
        if self.action_mode != "delta" or not self.max_effort:
            raise SimrealError(
                "an arm grasps by changes of target, with a limited grip. Set action_mode: delta, and max_effort."
            )
        return self


class Lift(Task):
    Config = LiftConfig
    config: LiftConfig

    def __init__(self, config: LiftConfig, worlds: Worlds, training: bool) -> None:
        super().__init__(config, worlds, training)
        model = self.model
        self.width = config.object.width
        self.hand = hand = Hand.of(model, config.gripper)
        self.table = workbench.table_height(model) or 0.0
        self.object = self.scene.entity(OBJECT)
        self.gripper = self.scene.joint(config.gripper)
        self.palm = self.scene.body(names(model, "body")[hand.palm])
        self.grasp_point, self.grasp_slope = (torch.tensor(each).float() for each in hand.grasp_point(self.width))
        self.area = torch.tensor(config.area)
        self.sensordata = worlds.derived("sensordata")
        sensors = {name: int(address) for name, address in zip(names(model, "sensor"), model.sensor_adr, strict=True)}
        self.touch_columns = {
            part: torch.tensor([address for name, address in sensors.items() if name.startswith(TOUCH + part)])
            for part in ("table", "self", "side_0", "side_1")
        }
        self.sizes = worlds.parameter("geom_size").reshape(worlds.count, -1, 3)
        self.shapes = np.array([model.geom(name).id for name in SHAPES.values()])
        self.driven = torch.tensor(model.jnt_qposadr[driven_joints(model)], dtype=torch.long)
        scales = by_name(config.action_scale, output_names(model), "output in task.action_scale")
        self.action_scale = torch.tensor([scales.get(name, math.inf) for name in output_names(model)])
        self.script = Script(self)
        self.resting_height = self.per_world()
        self.start_offset = self.per_world(model.nu)
        self.seconds_done = self.per_world()
        self.seconds_on_table = self.per_world()
        self.has_dropped = self.per_world(dtype=torch.bool)

    @classmethod
    def furnish(cls, spec: mujoco.MjSpec, config: LiftConfig) -> None:
        hand = Hand.of(spec.compile(), config.gripper)
        if hand.gaps[-1] < 1.3 * config.object.width:
            raise SimrealError(
                f"The hand opens to {hand.gaps[-1]:.3g} m, too little for task.object.width. Lower that."
            )
        workbench.add_object(spec, config.object, *np.mean(config.area, 1))
        workbench.add_touch_sensors(spec, hand)
        workbench.set_home(spec, config.home)

    def reset(self, ids: Tensor) -> None:
        self._draw_shapes(ids)
        self.object.position[ids] = torch.column_stack(
            [self._draw_points(len(ids)), self.table + self.resting_height[ids]]
        )
        self.object.face(ids, self.uniform(-math.pi, math.pi, len(ids)))
        if self.training:
            offset = torch.zeros(len(ids), self.model.nu, dtype=torch.float64)
            noise, arm = self.config.start_noise, self.script.outputs
            offset[:, arm] = self.uniform(-noise, noise, len(ids), len(arm))
            home = self.worlds.ctrl[ids]
            offset = (home + offset).clamp(*torch.from_numpy(self.model.actuator_ctrlrange).T) - home
            self.worlds.qpos[ids[:, None], self.driven] += offset
            self.worlds.ctrl[ids] += offset
            self.start_offset[ids] = offset.float()

    def _draw_points(self, count: int) -> Tensor:
        margin = _TRAINING_MARGIN * self.width * self.training
        low, high = np.transpose(self.config.area)
        return self.uniform(low - margin, high + margin, count, 2)

    def _draw_shapes(self, ids: Tensor) -> None:
        """The width is whatever randomization, or a twin, has made it."""
        rows, config = ids.numpy()[:, None], self.config.object
        half = self.sizes[rows, self.shapes, 0].max(1)
        chosen = (len(config.shapes) * self.uniform(0, 1, len(ids))).long().numpy()
        is_cube = np.array(config.shapes)[chosen] == "cube"
        half_height = half * np.where(is_cube, 1, self.uniform(*config.cylinder_height, len(ids)).numpy())
        whole = np.stack([half, half_height, half], 1)[:, None]
        self.sizes[rows, self.shapes] = whole * np.where(np.stack([is_cube, ~is_cube], 1), 1, _SHRUNK)[..., None]
        self.worlds.set_const(ids.numpy())
        self.resting_height[ids] = torch.from_numpy(half_height).float()

    def put_in_hand(self) -> None:
        self._look()
        self.object.position[:] = self.hand_position
        self.object.face(torch.arange(self.worlds.count), self.hand_axes[:, 1, 1].atan2(self.hand_axes[:, 0, 1]))

    def first_memory(self, ids: Tensor) -> dict[str, Tensor]:
        return {"target": self.start_offset[ids]}

    def _look(self) -> None:
        """Works out what the rewards, the critic and the script all go by. Lengths are in widths of the object."""
        rotation = self.palm.rotation.float()
        point = self.grasp_point + self.grasp_slope * self.gripper.position.float()[:, None]
        self.hand_position = self.palm.position.float() + (rotation * point[:, None]).sum(2)
        self.hand_axes = rotation @ torch.from_numpy(self.hand.axes).float()
        self.hand_height = (self.hand_position[:, 2] - self.table) / self.width
        self.object_from_hand = (self.object.position.float() - self.hand_position) / self.width
        self.fourfold_yaw = fourfold_yaw(self.object.rotation.float(), self.hand_axes)
        self.yaw = self.fourfold_yaw[:, 1].atan2(self.fourfold_yaw[:, 0]) / 4
        self.raised = (self.object.position[:, 2].float() - self.table - self.resting_height) / self.width
        self.touches = {part: (self.sensordata[:, columns] > 0).any(1) for part, columns in self.touch_columns.items()}
        self.is_held = self.touches["side_0"] & self.touches["side_1"]
        self.is_let_go = ~(self.touches["side_0"] | self.touches["side_1"])

    def step(self, action: Tensor, memory: dict[str, Tensor]) -> dict[str, Tensor]:
        self._look()
        dt, is_falling = self.config.dt, self.is_let_go & (self.raised > _DROP_HEIGHT)
        self.seconds_done = (self.seconds_done + dt) * self.is_done()
        self.seconds_on_table += dt * self.touches["table"]
        self.has_dropped |= is_falling
        arm = self.script.outputs
        return self.progress() | {
            "table": self.touches["table"].float(),
            "collision": self.touches["self"].float(),
            "drop": is_falling.float(),
            "shove": self.object.velocity[:, :2].norm(dim=1).float() / self.width * ~self.is_held,
            "motion": action[:, arm].square().sum(1),
            "action_change": (action - memory["last_action"]).square().sum(1),
        }

    def is_done(self) -> Tensor:
        return self.is_held & (self.raised * self.width >= self.config.height)

    def nearness(self) -> Tensor:
        distance = self.object_from_hand.norm(dim=1)
        return (1 - (distance / 4).tanh() / 2 - distance.tanh() / 2).maximum(self.is_held.float())

    def progress(self) -> dict[str, Tensor]:
        lifted = ramp(self.raised * self.width, 0, 1.2 * self.config.height)
        return {"near": self.nearness(), "grasp": self.is_held.float(), "lift": self.is_held * lifted}

    def suggest(self, memory: dict[str, Tensor]) -> Tensor:
        self._look()
        return self.script.targets(*self.intent(), memory)

    def intent(self) -> tuple[Tensor, Tensor]:
        """Where the script moves the hand, and whether it closes it. It holds the object over the area's middle."""
        move, closes = self.script.pick()
        across = (self.area.mean(1) - self.hand_position[:, :2]) / self.width
        carrying = self.script.carry(across, self.config.height / self.width + 0.7)
        return torch.where(self.is_held[:, None], carrying, move), closes.maximum(self.is_held.float())

    def trust_in_suggestion(self, memory: dict[str, Tensor]) -> Tensor | None:
        return torch.full((self.worlds.count,), self.config.trust_in_suggestion) if self.training else None

    def terminated(self) -> Tensor:
        """The object has been knocked out of reach."""
        outside = (self.object.position[:, :2] - self.area.mean(1)).abs() - self.area.diff()[:, 0] / 2
        return outside.amax(1) > _LOST_MARGIN * self.width

    def judge(self) -> dict[str, Tensor]:
        self._look()
        return {
            "success": self.seconds_done >= self.config.hold_seconds - 1e-4,
            "held": self.is_held,
            "object_height": self.raised * self.width,
            "drop_rate": self.has_dropped.clone(),
            "seconds_on_table": self.seconds_on_table.clone(),
        }

    def privileged(self) -> Tensor:
        self._look()
        scalars = [self.is_held, self.hand_height, self.raised, self.resting_height, self.touches["table"]]
        vectors = [self.object_from_hand, self.fourfold_yaw, self.worlds.qvel.float()]
        return torch.column_stack([*vectors, *(each.float() for each in scalars)])
