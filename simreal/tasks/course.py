"""A quadruped's sparsely paid course: `go2_course`.

                                                   ( goal )
    ----------------------------------------
      start        | bar       [  step  ]                        x points right, and y up
    ----------------------------------------
                                                   (  or  )

The start is the origin of its odometry. It earns a point for each of the bar, the step and the goal, and a
little for each step that it stays there. A real robot's episode does not end, so it must not run on.
"""

import math
from typing import Self

import mujoco
import torch
from pydantic import Field, PositiveFloat, model_validator
from torch import Tensor

from simreal._util.errors import SimrealError
from simreal.control.observer import Tensors
from simreal.control.rotations import to_matrix
from simreal.sim.terrain.landscape import EDGES, let_catch_on_edges
from simreal.sim.worlds import Worlds
from simreal.spec.interface import Input
from simreal.tasks.base import Task, TaskConfig
from simreal.tasks.odometry import ODOMETRY, odometry

BAR_X, BAR_RADIUS = 1.0, 0.02
STEP_FROM, STEP_TO = 2.2, 3.2
HALF_WIDTH = 0.8
GOAL_X, GOAL_Y, GOAL_RADIUS = 4.0, 1.2, 0.4
_GOAL_DEGREES = 45  # from facing away from the lane
_MARGIN = 0.8  # of floor behind the start and beyond the goals
_OVER_THE_BAR = 0.1  # m, to either side
_ALONG_THE_BAR = torch.tensor([-0.05, 0, 0.05])  # m, from a geom's middle
_START_METRES, _START_RADIANS = 0.2, 0.3
_FALL_DEGREES, _FALL_HEIGHT = 45, 0.13
_Geom = mujoco.mjtGeom


class CourseConfig(TaskConfig):
    feet: list[str]
    shins: list[str] = Field(default=[])
    """Geoms that catch on the step, as the feet do."""
    back: list[str]
    """Geoms that must not touch the bar."""
    bar_height: PositiveFloat
    """Of its underside."""
    step_height: PositiveFloat

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.bar_height <= _FALL_HEIGHT:
            raise SimrealError(f"a base under {_FALL_HEIGHT} m has fallen. Raise bar_height.")
        return self


class Course(Task):
    """An episode also ends, unpaid, when the robot touches the bar, or leaves the lane or the floor beyond it."""

    Config = CourseConfig
    config: CourseConfig

    def __init__(self, config: CourseConfig, worlds: Worlds, training: bool) -> None:
        super().__init__(config, worlds, training)
        self.feet = self.scene.geom(config.feet)
        self.back = self.scene.geom(config.back)
        self.bounds = torch.tensor(self.model.geom_aabb[self.back.ids])[:, None]
        self.side = self.per_world()
        self.ground = self.per_world(dtype=torch.float64)
        self.points = self.per_world()
        self.is_there = self.per_world(dtype=torch.bool)
        self.has_stood = self.per_world(dtype=torch.bool)
        self.fallen = self.per_world(dtype=torch.bool)
        self.touched_bar = self.per_world(dtype=torch.bool)
        self.strayed = self.per_world(dtype=torch.bool)

    @classmethod
    def furnish(cls, spec: mujoco.MjSpec, config: CourseConfig) -> None:
        world, height = spec.worldbody, config.bar_height + BAR_RADIUS
        ends = [BAR_X, -HALF_WIDTH, height, BAR_X, HALF_WIDTH, height]
        red = [0.85, 0.2, 0.15, 1]
        world.add_geom(name="bar", type=_Geom.mjGEOM_CAPSULE, fromto=ends, size=[BAR_RADIUS, 0, 0], rgba=red)
        half_size = [(STEP_TO - STEP_FROM) / 2, 2 * HALF_WIDTH, config.step_height / 2]
        place = [(STEP_FROM + STEP_TO) / 2, 0, config.step_height / 2]
        looks = {"size": half_size, "pos": place, "rgba": [0.78, 0.68, 0.52, 1]}
        world.add_geom(name="step", type=_Geom.mjGEOM_BOX, conaffinity=1 | EDGES, **looks)
        for side in (-1, 1):
            disc = {"pos": [GOAL_X, side * GOAL_Y, 0], "size": [GOAL_RADIUS, 0.002, 0], "rgba": [0.3, 0.7, 0.4, 1]}
            world.add_site(type=_Geom.mjGEOM_CYLINDER, **disc)
        let_catch_on_edges(spec, config.shins)

    @classmethod
    def supplies(cls, model: mujoco.MjModel, config: CourseConfig) -> dict[str, Input]:
        planar = {"position": (["x", "y"], "m"), "heading": (["cos", "sin"], ""), "to_goal": (["ahead", "left"], "m")}
        return ODOMETRY | {name: Input(axes, "external", unit, [1, -1]) for name, (axes, unit) in planar.items()}

    def reset(self, ids: Tensor) -> None:
        count = len(ids)
        self.robot.position[ids, :2] = self.uniform(-_START_METRES, _START_METRES, count, 2)
        self.robot.face(ids, self.uniform(-_START_RADIANS, _START_RADIANS, count))
        self.side[ids] = self.uniform(-1, 1, count).sign().float()

    def step(self, action: Tensor, memory: Tensors) -> Tensors:
        position, rotation = self.robot.position, to_matrix(self.robot.orientation)
        x, y, z = position.T
        feet = self.feet.position[..., 0]
        self.ground = self.config.step_height * ((feet > STEP_FROM) & (feet < STEP_TO)).double().mean(1)
        self.has_stood = self.has_stood | (z > 1.5 * _FALL_HEIGHT)  # an emulated robot starts on its belly
        is_low = self.has_stood & (z - self.ground < _FALL_HEIGHT)
        self.fallen = is_low | (rotation[:, 2, 2] < math.cos(math.radians(_FALL_DEGREES)))
        self.touched_bar = self._touches_bar() | (((x - BAR_X).abs() < _OVER_THE_BAR) & (z > self.config.bar_height))
        half_width = torch.where(x < STEP_TO, HALF_WIDTH, GOAL_Y + _MARGIN)
        self.strayed = (y.abs() > half_width) | (x < -_MARGIN) | (x > GOAL_X + _MARGIN)
        is_facing = self.side * rotation[:, 1, 0] > math.cos(math.radians(_GOAL_DEGREES))
        is_there = (self._to_goal().abs() < GOAL_RADIUS) & is_facing
        is_done = torch.stack([feet.amin(1) > BAR_X, feet.amin(1) > STEP_TO, is_there, torch.zeros_like(is_there)], 1)
        point = is_done.gather(1, self.points.long()[:, None])[:, 0] & ~self.terminated()
        self.points = self.points + point
        self.is_there = is_there & (self.points == 3) & ~self.terminated()
        return {"point": point.float(), "stay": self.is_there.float(), "fall": self.fallen.float()}

    def _touches_bar(self) -> Tensor:
        """By the geoms' bounding boxes, so that the rule is the same in training, where they do not collide."""
        x, _, z = self.back.position[:, :, None].unbind(3)
        offsets = torch.broadcast_tensors(BAR_X - x, _ALONG_THE_BAR.to(x), self.config.bar_height + BAR_RADIUS - z)
        in_own_frame = torch.stack(offsets, 3) @ self.back.rotation
        outside = ((in_own_frame - self.bounds[..., :3]).abs() - self.bounds[..., 3:]).relu()
        return (outside.norm(dim=3) < BAR_RADIUS).flatten(1).any(1)

    def _to_goal(self) -> Tensor:
        """In the world's frame, as x + iy."""
        x, y, _ = self.robot.position.T
        return torch.complex(GOAL_X - x, GOAL_Y * self.side - y)

    def terminated(self) -> Tensor:
        return self.fallen | self.touched_bar | self.strayed

    def judge(self) -> Tensors:
        scores = {"success": self.is_there, "points": self.points}
        return scores | {"fall_rate": self.fallen, "bar_touch_rate": self.touched_bar}

    def supply(self) -> Tensors:
        ahead = to_matrix(self.robot.orientation)[:, :, 0]
        heading = torch.complex(ahead[:, 0], ahead[:, 1]).sgn()
        return odometry(self.robot, self.ground) | {
            "position": self.robot.position[:, :2],
            "heading": torch.view_as_real(heading),
            "to_goal": torch.view_as_real(self._to_goal() * heading.conj()),
        }

    def privileged(self) -> Tensor:
        return self.points[:, None]
