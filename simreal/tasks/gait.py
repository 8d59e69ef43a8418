"""Following a commanded velocity, on a gait clock: the commands, rewards and rule of success of every `Walk`."""

import math
from typing import ClassVar, Final, Self

import mujoco
import numpy as np
import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator
from torch import Tensor

from simreal._util.errors import SimrealError, require_known
from simreal._util.settings import Fraction
from simreal.control.rotations import to_matrix
from simreal.control.terms import LAG, gait_amplitude, is_walking
from simreal.sim.model import GRAVITY, names
from simreal.sim.worlds import Worlds
from simreal.spec.interface import Input
from simreal.spec.patterns import by_name, matching
from simreal.tasks.base import TaskConfig
from simreal.tasks.biped_stride import BipedStride
from simreal.tasks.shoves import Shoved, ShovedConfig
from simreal.tasks.soft_limits import SoftLimits
from simreal.tasks.stride import Legs, Moment, Stride

COMMANDS: Final = ("forward", "left", "yaw")
_TOUCHDOWN = 0.01  # m
_TRUST_AT_REST = 0.5
_BRAKING_FROUDE = 0.15
_BRAKING_GAIT_ERROR = 0.2  # a good gait's, so that nothing is gained by staying on the move
_UP_Z, _HEIGHT = 8, 9  # in `Gait.base`


class GaitConfig(ShovedConfig):
    feet: dict[str, Fraction]
    """Each foot's or tyre's geom, and where in the clock's cycle its swing begins."""
    legs_collide: bool = False
    """A biped's shins and feet get in each other's way in training, as they do on twins."""
    wake_degrees: float | None = Field(default=None, gt=0, lt=45)
    """When the line from its feet to its hips leans by more, the `fading_clock` starts again, so that it can step."""
    swing_height: PositiveFloat = 0.05
    free_lift: bool = False
    """A swinging foot may go higher than the gait asks."""
    body_height: PositiveFloat
    least_foot_gap: Fraction = 0.5
    """Feet that are nearer than this share of their distance at home are crowded."""
    pose_weights: dict[str, NonNegativeFloat] = Field(default={})
    """How much each joint counts in the term `pose`, by name or pattern. By default, 1."""
    fall_height: PositiveFloat | None = None
    """Below this, the base has fallen. By default, half of `body_height`."""
    fall_degrees: float = Field(default=60, gt=0, le=180)
    """Tilted by more, it has fallen. Keep this under the guard's limit."""
    fall_overrun: PositiveFloat | None = None
    """In training, it has also fallen once a joint is this far past its stop. Keep this under the guard's margin."""
    max_command: tuple[NonNegativeFloat, NonNegativeFloat, NonNegativeFloat]
    """Forward m/s, left m/s and yaw rad/s. Commands are drawn between minus and plus these."""
    min_command: tuple[float, float, float] | None = None
    """In place of minus `max_command`."""
    first_command_share: Fraction = 1.0
    """The curriculum: each world's training commands start at this share of those, and grow as it follows them."""
    command_growth: Fraction = 0.1
    standing_share: Fraction = 0.05
    command_seconds: PositiveFloat = 5.0
    command_change_seconds: PositiveFloat | None = None
    """In training, commands also change at any moment of the stride, this long apart on average."""
    sway_seconds: NonNegativeFloat = 0.0
    """A biped must sway and twist, so its rewards go by velocities smoothed over this time, and by axis."""
    settle_seconds: NonNegativeFloat = 1.0
    """How long after a new command the mean velocity begins to count."""
    velocity_tolerance: PositiveFloat = 0.15
    yaw_tolerance: PositiveFloat = 0.25

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.clock_hz and self.reward.get("gait"):
            raise SimrealError("a gait needs a clock. Set task.clock_hz above zero, or task.reward.gait=0.")
        if LAG in self.reward and not (self.wheels and {"joint_vel", "gyro"} <= {*self.sensors}):
            raise SimrealError("reward.lag goes by wheels and a gyro. Set task.wheels, and sense joint_vel and gyro.")
        if any(low > high for low, high in zip(*self.command_range, strict=True)):
            raise SimrealError(f"min_command={self.min_command} lies above max_command={self.max_command}. Lower it.")
        if min(self.seconds, self.command_seconds) <= self.settle_seconds:
            raise SimrealError("a command would end before settle_seconds. Lengthen seconds and command_seconds.")
        return self

    @property
    def command_range(self) -> tuple[tuple[float, ...], tuple[float, ...]]:
        return self.min_command or tuple(-most for most in self.max_command), self.max_command

    def seconds_to_judge(self) -> float:
        return min(self.seconds, 2 * self.settle_seconds)


class Gait(Shoved):
    Config: ClassVar[type[GaitConfig]] = GaitConfig
    config: GaitConfig

    def __init__(self, config: GaitConfig, worlds: Worlds, training: bool) -> None:
        super().__init__(config, worlds, training)
        if not self.robot.is_floating:
            raise SimrealError(f"Walking needs a floating base. Give the body '{self.robot.name}' a <freejoint>.")
        require_known("geom in task.feet", config.feet, names(self.model, "geom"))
        self.feet = self.scene.geom(list(config.feet))
        self.foot_radius = torch.tensor(self.model.geom_size[self.feet.ids, 0]).float()
        self.swing_start = torch.tensor(list(config.feet.values()))
        self.torque = worlds.bind("actuator_force")
        worlds.reset(np.arange(worlds.count))
        self.home = self.robot.joint_pos[0].float()
        self.actuator_speed = worlds.bind("actuator_velocity") if "power" in config.reward else self.torque
        self.foot_pairs = torch.triu_indices(len(config.feet), len(config.feet), 1)
        worlds.forward(np.arange(worlds.count))
        gaps = self.feet.position[0, self.foot_pairs].diff(dim=0).norm(dim=2)
        self.least_foot_gap = config.least_foot_gap * min(gaps[0].tolist(), default=1)
        self.feet_up = self.feet.rotation[0, :, 2].float()
        self.soft_limits = SoftLimits(self.model, self.robot.coordinate_names)
        weights = by_name(config.pose_weights, self.robot.joint_names, "joint in task.pose_weights")
        weights |= dict.fromkeys(matching(config.wheels, self.robot.joint_names, "joint in task.wheels"), 0.0)
        self.pose_weights = torch.tensor([weights.get(name, 1.0) for name in self.robot.coordinate_names])
        self.stride = None
        if config.clock_hz and training and config.action_mode == "absolute":
            legs = Legs(self.model, [self.model.geom(name).id for name in config.feet])
            stride = BipedStride if self.swing_start.diff().abs().tolist() == [0.5] else Stride
            self.stride = stride(legs, self.swing_start, config.swing_height, config.clock_hz)
        self.braking_speed = _BRAKING_FROUDE * math.sqrt(GRAVITY * config.body_height)
        self.command_steps = max(1, round(config.command_seconds / config.dt))
        self.settle_steps = round(config.settle_seconds / config.dt)

        self.command = self.per_world(3)
        self.base = self.per_world(10)  # linear and angular velocity, up, and height
        if config.sway_seconds:
            self.smoothed = self.per_world(3)
        self.foot_position = self.per_world(len(config.feet), 3)
        self.foot_height = self.per_world(len(config.feet))
        self.fallen = self.per_world(dtype=torch.bool)
        self.error_sum = self.per_world(3)
        self.error_steps = self.per_world()
        self.command_share = self.per_world(lasting=True).fill_(config.first_command_share if training else 1)
        self.is_surprised = torch.zeros(worlds.count, dtype=torch.bool)
        self.has_curriculum = training and config.first_command_share < 1
        self.floor = torch.zeros(worlds.count, len(config.feet))
        self.swing = torch.zeros(worlds.count, len(config.feet))
        """How high the gait wants each foot in this step, from 0 to 1 of `swing_height`."""

    @classmethod
    def supplies(cls, model: mujoco.MjModel, config: TaskConfig) -> dict[str, Input]:
        return {"command": Input(list(COMMANDS), unit="m/s, m/s, rad/s", mirror_signs=[1, -1, -1])}

    def reset(self, ids: Tensor) -> None:
        self.robot.joint_pos[ids] += self.uniform(-0.1, 0.1, len(ids), len(self.home))
        self.base[ids, _UP_Z] = 1
        self.base[ids, _HEIGHT] = self.robot.position[ids, 2].float()
        self._draw_commands(ids)

    def step(self, action: Tensor, memory: dict[str, Tensor]) -> dict[str, Tensor]:
        config, robot = self.config, self.robot
        amplitude = self._amplitude(memory)
        is_shoved: Tensor | bool = False
        if self.has_shoves:
            # One that stands has no foot in the air to catch itself with, unless it can wake its clock.
            is_shoved = self._shove(1 if config.wake_degrees else 0.75 + 0.25 * amplitude[:, 0])
        rotation = to_matrix(robot.orientation.float())
        velocity = (robot.velocity.float()[:, :, None] * rotation).sum(1)
        spin = robot.angular_velocity.float()
        up = rotation[:, 2]
        position = self.feet.position.float()
        ground = self._ground_under(position)
        height = robot.position[:, 2].float() - ground.mean(1)
        self.base = torch.cat([velocity, spin, up, height[:, None]], 1)
        is_tilted = up[:, 2] < math.cos(math.radians(config.fall_degrees))
        self.fallen = is_tilted | (height < (config.fall_height or config.body_height / 2))
        if config.fall_overrun and self.training:
            self.fallen |= self.soft_limits.overrun(robot.joint_pos.float()) > config.fall_overrun
        achieved = torch.cat([velocity[:, :2], spin[:, 2:]], 1)
        error = self._without_sway(achieved) - self.command

        travel = (position - self.foot_position)[..., :2].square().sum(2)
        descent = self.foot_position[..., 2] - position[..., 2]
        self.foot_position = position
        self.foot_height = position[..., 2] - self.foot_radius - ground
        sliding = (self.foot_height < 0.005) & (self.steps > 1)[:, None]
        walking = amplitude > 0
        phase = memory.get("phase", 0) + (config.clock_hz * config.dt - self.swing_start)
        self.swing = lift = (2 * math.pi * phase).sin().clamp(min=0) * amplitude
        gait_error = (self.foot_height / config.swing_height - lift).abs()
        if config.free_lift:
            gait_error = torch.where(lift > 0, (lift - self.foot_height / config.swing_height).relu(), gait_error)
        # By axis, what is left of a biped's sway does not hide a small error in its forward speed.
        velocity_error = error[:, :2].norm(p=1 if config.sway_seconds else 2, dim=1)
        is_braking = ~walking & (velocity_error[:, None] > self.braking_speed)  # it may step as it needs to

        terms = {
            "velocity": (-2.5 * velocity_error).exp(),
            "yaw_rate": (-3 * error[:, 2].square()).exp(),
            "gait": 1 - gait_error.masked_fill(is_braking, _BRAKING_GAIT_ERROR).mean(1),
            "tilt": up[:, :2].square().sum(1),
            "height": (height - config.body_height).square(),
            "bounce": velocity[:, 2].square(),
            "wobble": spin[:, :2].square().sum(1),
            "slip": (travel * sliding).sum(1) / config.dt**2,
            "pose": (robot.joint_pos.float() - self.home).square() @ self.pose_weights,
            "torque": self.torque.square().sum(1),
            "action_change": (action - memory["last_action"]).square().sum(1),
        }
        if config.wheels:
            del terms["gait"], terms["slip"]
        if LAG in config.reward:
            terms[LAG] = memory[LAG].abs().sum(1)
        if "action" in config.reward:
            terms["action"] = action.square().sum(1)
        # A robot that can wake its own clock would otherwise step for ever.
        may_move = is_walking(self.command) > 0 if config.wake_degrees else walking
        terms |= self._costs_of_care((may_move | is_braking)[:, 0], descent / config.dt)
        self.is_surprised = self._hold_commands(achieved - self.command) | is_shoved
        return terms

    def _without_sway(self, achieved: Tensor) -> Tensor:
        if not self.config.sway_seconds:
            return achieved
        self.smoothed = self.smoothed.lerp(achieved, 1 - math.exp(-self.config.dt / self.config.sway_seconds))
        return self.smoothed

    def _costs_of_care(self, walking: Tensor, descent: Tensor) -> dict[str, Tensor]:
        """Those of the optional terms that have a weight. `descent` is each foot's downward speed."""
        speed, weighted = self.robot.joint_vel.float(), self.config.reward
        terms = {}
        if "power" in weighted:
            terms["power"] = (self.torque * self.actuator_speed).relu().sum(1).float()
        if "fidget" in weighted:
            terms["fidget"] = speed.abs().sum(1) * ~walking
        if "landing" in weighted:
            terms["landing"] = (descent.relu().square() * (self.foot_height < _TOUCHDOWN)).sum(1)
        if "crowding" in weighted:
            first, second = self.foot_position[:, self.foot_pairs].unbind(1)
            terms["crowding"] = (1 - (first - second).norm(dim=2) / self.least_foot_gap).relu().sum(1)
        if "limits" in weighted:
            terms["limits"] = self.soft_limits.excess(self.robot.joint_pos.float())
        if "foot_tilt" in weighted:
            terms["foot_tilt"] = (self.feet.rotation[..., 2, :].float() - self.feet_up).square().sum((1, 2))
        return terms

    def suggest(self, memory: dict[str, Tensor]) -> Tensor | None:
        if not self.stride:
            return None
        velocity, spin, up, _ = self.base.split(3, 1)
        return self.stride.targets(
            Moment(memory["phase"], self._amplitude(memory), self.command, velocity, spin, up, self.worlds.qpos)
        )

    def trust_in_suggestion(self, memory: dict[str, Tensor]) -> Tensor | None:
        """The noise of exploration drowns the little that a biped at rest sways, so rewards cannot teach it calm."""
        if not isinstance(self.stride, BipedStride):
            return None
        return _TRUST_AT_REST * (self._amplitude(memory)[:, 0] == 0)

    def _amplitude(self, memory: dict[str, Tensor]) -> Tensor:
        """[worlds, 1], from 0 to 1: how much of its gait it should show."""
        return gait_amplitude(memory) if "cycles_left" in memory else is_walking(self.command)

    def base_height(self) -> Tensor:
        """Above the ground under the feet."""
        return self.base[:, _HEIGHT]

    def _ground_under(self, feet: Tensor) -> Tensor:
        return self.floor

    def _hold_commands(self, error: Tensor) -> Tensor:
        """Returns which worlds got a new one."""
        self.error_steps = self.error_steps + 1
        self.error_sum = self.error_sum + error * (self.error_steps > 0)[:, None]
        is_due = self.steps % self.command_steps == 0
        if self.training and self.config.command_change_seconds:
            chance = self.config.dt / self.config.command_change_seconds
            is_due |= self.uniform(0, 1, len(is_due)) < chance
        is_due &= self.steps + 2 * self.settle_steps < self.episode_steps
        self.for_worlds(is_due, self._draw_commands)
        return is_due

    def _draw_commands(self, ids: Tensor) -> None:
        moving = self.uniform(0, 1, len(ids), 1) >= self.config.standing_share
        # A policy is worst at the edge of what it has seen, so training spends extra time there.
        share = (self.uniform(-1, 1, len(ids), 3) * (1.2 if self.training else 1)).clamp(-1, 1)
        low, high = self.command_share[ids, None] * torch.tensor(self.config.command_range)[:, None]
        self.command[ids] = (((low + high) / 2 + share * (high - low) / 2) * moving).float()
        self.error_sum[ids] = 0
        self.error_steps[ids] = -self.settle_steps

    def surprised(self) -> Tensor:
        return self.is_surprised

    def terminated(self) -> Tensor:
        return self.fallen

    def _has_fallen(self) -> Tensor:
        """A subclass may set `fallen`, or end episodes in `terminated`. Either is a fall."""
        return self.fallen | self.terminated()

    def adapt(self, ids: Tensor) -> None:
        self._adapt_shoves(self._has_fallen()[ids])
        if self.has_curriculum:
            change = self.config.command_growth * (self._tracking()["success"].float() - self._has_fallen().float())
            self.command_share[ids] = (self.command_share + change)[ids].clamp(self.config.first_command_share, 1)

    def judge(self) -> dict[str, Tensor]:
        shares = {"command_share": self.command_share} if self.has_curriculum else {}
        return self._tracking() | shares | self._shove_scores()

    def _tracking(self) -> dict[str, Tensor]:
        """The errors are those of the mean velocity over the last command. If that never settled, it was missed."""
        steps = self.error_steps[:, None]
        error = torch.where(steps > 0, self.error_sum / steps.clamp(min=1), self.command)
        velocity_error, yaw_error = error[:, :2].norm(dim=1), error[:, 2].abs()
        on_track = (velocity_error <= self.config.velocity_tolerance) & (yaw_error <= self.config.yaw_tolerance)
        return {
            "success": on_track & ~self._has_fallen(),
            "velocity_error": velocity_error,
            "yaw_rate_error": yaw_error,
            "fall_rate": self._has_fallen(),
        }

    def supply(self) -> dict[str, Tensor]:
        return {"command": self.command}

    def privileged(self) -> Tensor:
        return torch.cat([self.base, self.foot_height, *([self.smoothed] if self.config.sway_seconds else [])], 1)
