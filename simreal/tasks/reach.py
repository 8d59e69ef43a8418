"""Bring a tool to a commanded point, and keep it there: `arm_reach`."""

import mujoco
import numpy as np
import torch
from pydantic import NonNegativeFloat, PositiveFloat
from torch import Tensor

from simreal._util.errors import require_known
from simreal._util.settings import Fraction
from simreal.sim.actuators import driven_joints, is_servo
from simreal.sim.model import let_all_collide, names, robot_root
from simreal.sim.rendering.marker import Marker
from simreal.sim.worlds import Worlds
from simreal.spec.interface import Input
from simreal.tasks.base import Task, TaskConfig

Span = tuple[float, float]
_TOUCHES = "simreal/touches"


class ReachConfig(TaskConfig):
    tool: str
    """The site to bring there."""
    targets: tuple[Span, Span, Span]
    """The box that points are drawn from: x, y and z, in metres."""
    marker: str | None = None
    """A body on slides, to put at the point. The robot then gets no command, and must see it."""
    tolerance: PositiveFloat = 0.02
    lowest: float = 0.02
    """Below this height the tool would scrape the table."""
    start_noise: NonNegativeFloat = 0.05
    second_target_share: Fraction = 0.5
    """Of training episodes: those that go on to another point halfway, so that the arm learns to start anywhere."""


def _collides(config: ReachConfig) -> bool:
    """With a weight on `collision`, every link collides: with the table, and with the other links."""
    return "collision" in config.reward


class Reach(Task):
    Config = ReachConfig
    config: ReachConfig

    def __init__(self, config: ReachConfig, worlds: Worlds, training: bool) -> None:
        super().__init__(config, worlds, training)
        require_known("site in task.tool", [config.tool], names(self.model, "site"))
        self.tool = self.scene.site(config.tool).position
        joints = driven_joints(self.model)[is_servo(self.model)]
        self.driven = torch.tensor(self.model.jnt_qposadr[joints[joints >= 0]], dtype=torch.long)
        self.target = self.per_world(3)
        self.touches = (
            worlds.derived("sensordata")[:, self.model.sensor(_TOUCHES).adr[0]] if _collides(config) else None
        )
        self.marker = Marker(self.model, config.marker) if config.marker else None

    @classmethod
    def furnish(cls, spec: mujoco.MjSpec, config: ReachConfig) -> None:
        if _collides(config):
            let_all_collide(spec)
            model = spec.compile()
            robot = {"objtype": mujoco.mjtObj.mjOBJ_XBODY, "objname": model.body(robot_root(model)).name}
            spec.add_sensor(name=_TOUCHES, type=mujoco.mjtSensor.mjSENS_CONTACT, intprm=[1, 0, 1], **robot)

    @classmethod
    def supplies(cls, model: mujoco.MjModel, config: ReachConfig) -> dict[str, Input]:
        return {} if config.marker else {"command": Input(["x", "y", "z"], unit="m", mirror_signs=[1, -1, 1])}

    def reset(self, ids: Tensor) -> None:
        noise = self.config.start_noise
        self.worlds.qpos[ids[:, None], self.driven] += self.uniform(-noise, noise, len(ids), len(self.driven))
        self._draw_targets(ids)

    def _draw_targets(self, ids: Tensor) -> None:
        self._aim(ids, self.uniform(*np.transpose(self.config.targets), len(ids), 3))

    def set_command(self, command: Tensor) -> None:
        self._aim(torch.arange(self.worlds.count), command)

    def _aim(self, ids: Tensor, points: Tensor) -> None:
        self.target[ids] = points.float()
        if self.marker:
            self.marker.place(self.worlds.qpos, ids, self.target[ids])

    @property
    def error(self) -> Tensor:
        return self.tool.float() - self.target

    def step(self, action: Tensor, memory: dict[str, Tensor]) -> dict[str, Tensor]:
        config = self.config
        terms = {
            # Halving the distance pays the same from afar as from near, down to a quarter of the tolerance.
            "near": -(self.error.norm(dim=1) / config.tolerance + 0.25).log(),
            "too_low": (config.lowest - self.tool[:, 2].float()).relu(),
            "pose": action.square().sum(1),
            "action_change": (action - memory["last_action"]).square().sum(1),
        }
        if self.touches is not None:
            terms["collision"] = (self.touches > 0).float()
        if self.training:
            moves_on = self.uniform(0, 1, self.worlds.count) < config.second_target_share
            self.for_worlds(moves_on & (self.steps == self.episode_steps // 2), self._draw_targets)
        return terms

    def judge(self) -> dict[str, Tensor]:
        distance = self.error.norm(dim=1)
        near = {"within_half_tolerance": distance <= self.config.tolerance / 2}
        return {"success": distance <= self.config.tolerance, "distance_error": distance} | near

    def supply(self) -> dict[str, Tensor]:
        return {"command": self.target}

    def privileged(self) -> Tensor:
        nearness = (self.error.norm(dim=1, keepdim=True) / self.config.tolerance + 0.25).log()
        return torch.cat([self.error, nearness, self.worlds.qvel.float()], 1)
