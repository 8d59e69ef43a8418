"""Follow a motion clip, as in DeepMimic (Peng et al., 2018) and BeyondMimic (Liao et al., 2025): `g1_track`."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Self

import numpy as np
import torch
from pydantic import Field, ModelWrapValidatorHandler, NonNegativeFloat, PositiveFloat, model_validator
from torch import Tensor

from simreal._util.errors import SimrealError
from simreal._util.settings import Fraction, KeptAs
from simreal.control.rotations import conjugate, multiply, to_matrix
from simreal.control.stabilizer import Deviation, Stabilizer
from simreal.sim.actuators import output_names
from simreal.sim.model import GRAVITY
from simreal.sim.worlds import Worlds
from simreal.tasks.shoves import Shoved, ShovedConfig
from simreal.tasks.soft_limits import SoftLimits

if TYPE_CHECKING:
    from simreal.tasks.tracking.reference import Reference

FINAL_STAND_SECONDS = 2.0  # of an episode, after its reference has ended
_BIN_SECONDS = 0.25  # of the record of failures
_REMEMBERED_EPISODES = 500
_RUN_UP_SECONDS = 1.5  # a start that is meant for a failure lies up to this long before it
_LIMIT_MARGIN = 0.04  # rad: a clip itself may go up to the stops


class TrackConfig(ShovedConfig):
    seconds: PositiveFloat = 1.0
    """It is lengthened to the clip's, with the easing in and out."""
    clip: Annotated[Path, KeptAs("clip")]
    """Unitree's CSV, or an npz of mjlab or holosoma."""
    clip_hz: PositiveFloat | None = None
    """For a file that stores no rate."""
    clip_seconds: tuple[NonNegativeFloat, PositiveFloat] | None = None
    """The start and the end of the part to follow. By default, all of it."""
    ease: bool = True
    """Lead from the home pose into the clip, and back."""
    feedforward: bool = True
    """Actions are added to the targets that the clip needs, which `held` joints follow alone."""
    anchor: str | None = None
    """The body of the terms `clip_orientation` and `clip_position`. By default, the base."""
    feet: dict[str, Fraction] = Field(min_length=1)
    """Each foot's geom. In easing, those with the same number step together."""
    legs_collide: bool = False
    """A biped's shins and feet get in each other's way in training, as they do on twins."""
    fall_degrees: float = Field(default=40, gt=0, le=180)
    """Tilted by more against the clip, it has fallen. Keep this under the guard's limit."""
    fall_depth: Fraction = 0.3
    """It has also fallen if its base is further from the clip's height than this share of its height at home."""
    joint_tolerance: PositiveFloat = 0.25
    """A success ends standing, with no larger a mean error of the joints."""
    failure_share: Fraction = 0.5
    """The share of training episodes that start shortly before a recent fall. The others start anywhere."""

    @model_validator(mode="wrap")
    @classmethod
    def _lasting_the_clip(cls, values: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        config = validate(values)
        return config.model_copy(update={"seconds": max(config.seconds, config.seconds_to_judge())})

    @property
    def reference(self) -> "Reference":
        from simreal.tasks.tracking.reference import Recipe, reference_of  # late: other tasks need not wait for SciPy

        settings: dict[str, Any] = {key: getattr(self, key) for key in Recipe.__dataclass_fields__}
        settings.update(welded=tuple(self.welded), feet=tuple(self.feet.items()))
        return reference_of(Recipe(**settings))

    def seconds_to_judge(self) -> float:
        return round(self.reference.clip.seconds + FINAL_STAND_SECONDS, 6)


class Track(Shoved):
    """The robot cannot know where it is, so it is judged as seen from its own base, and by its velocity."""

    Config: ClassVar[type[TrackConfig]] = TrackConfig
    config: TrackConfig

    def __init__(self, config: TrackConfig, worlds: Worlds, training: bool) -> None:
        super().__init__(config, worlds, training)
        self.reference = reference = config.reference
        plan, skeleton = reference.plan, reference.skeleton
        if self.robot.joint_names != skeleton.joints:
            raise SimrealError(f"{type(self).__name__}.furnish() may not change the robot's joints.")
        self.feet = self.scene.geom(list(config.feet))
        self.torque = worlds.bind("actuator_force")
        self.soft_limits = SoftLimits(self.model, skeleton.joints, _LIMIT_MARGIN)
        self.size = skeleton.height
        self.speed_unit = math.sqrt(GRAVITY * self.size)
        self.legs = torch.from_numpy(np.flatnonzero(skeleton.is_leg))
        self.last_frame = plan.frames - 1
        self.bin_frames = max(1, round(_BIN_SECONDS / config.dt))

        self.centres = worlds.derived("subtree_com")[:, self.model.body(self.robot.name).id]
        self.clip_poses, self.poses = (torch.tensor(each.poses()) for each in (reference.clip, plan))
        self.velocities = torch.tensor(np.hstack([reference.velocity, reference.spin, reference.joint_vel]))
        travel = np.gradient(reference.centre, axis=0)
        planned = self.poses[:, 3:7], self.velocities[:, 3:6], reference.centre, travel, reference.feet
        self.wanted = self._features(*(torch.as_tensor(each).float() for each in planned))
        balance = reference.tables.balance
        self.stabilizer = Stabilizer(balance, self.dtype) if balance else None
        outputs = output_names(self.model)
        self.to_outputs = torch.eye(len(outputs))[[outputs.index(name) for name in balance.joints] if balance else []]
        self.widths = {"velocity": 3, "height": 1, "lift": len(config.feet), "stride": 2 * len(config.feet)}
        self.widths |= {"spin": 3, "tilt": 3, "heading": 1}

        self.centre = self.per_world(3)
        self.frame = self.per_world(dtype=torch.long)
        self.errors = self.per_world(sum(self.widths.values()))
        self.fallen = self.per_world(dtype=torch.bool)
        self.error_sums = self.per_world(3)
        self.own_steps = self.per_world()
        self.failures = self.per_world(self.last_frame // self.bin_frames + 1, lasting=True)
        if self.has_shoves:
            self.is_shoved = self.per_world(dtype=torch.bool)
            self.was_shoved = self.per_world(dtype=torch.bool)

    def _features(self, orientation: Tensor, spin: Tensor, centre: Tensor, travel: Tensor, feet: Tensor) -> Tensor:
        """What is compared with the plan: as seen along the heading, and in proportion to the robot.

        `centre` is the centre of mass, and `travel` its way in one step. The last six numbers are rotations.
        """
        w, x, y, z = orientation.T
        twist = torch.complex(w, z).sgn()
        turning = (to_matrix(orientation) @ spin[..., None]).mT * (self.size / self.speed_unit)
        velocity = travel[:, None] / (self.config.dt * self.speed_unit)
        vectors = torch.cat([velocity, turning, (feet - centre[:, None]) / self.size], 1)
        level = torch.view_as_real(torch.complex(vectors[..., 0], vectors[..., 1]) * twist.conj().square()[:, None])
        swing = torch.view_as_real(torch.complex(x, y) * twist.conj())
        parts = [level[:, 0], vectors[:, 0, 2:], centre[:, 2:] / self.size, feet[..., 2] / self.size]
        parts += [level[:, 2:].flatten(1), level[:, 1], vectors[:, 1, 2:]]
        return torch.cat([*parts, torch.hypot(w, z)[:, None], swing, 0 * w[:, None], torch.view_as_real(twist)], 1)

    def _measure(self) -> None:
        robot, centre = self.robot, self.centres.float()
        state = robot.orientation, robot.angular_velocity, centre, centre - self.centre, self.feet.position
        own, wanted = self._features(*(each.float() for each in state)), self.wanted[self.frame]
        tilt = 2 * multiply(own[:, -6:-2], conjugate(wanted[:, -6:-2]))[:, 1:]
        turn = torch.complex(*own[:, -2:].T) * torch.complex(*wanted[:, -2:].T).conj()
        heading = turn.square().angle() * (self.frame < self.last_frame)  # once it stands, it may face anywhere
        self.errors = torch.cat([(own - wanted)[:, :-6], tilt, heading[:, None]], 1)
        self.errors[:, :3] *= (self.steps > 1)[:, None]  # the first step has no way behind it
        self.centre = centre

    def _errors_by_name(self) -> dict[str, Tensor]:
        return dict(zip(self.widths, self.errors.split(list(self.widths.values()), 1), strict=True))

    def suggest(self, memory: dict[str, Tensor]) -> Tensor | None:
        if not self.stabilizer:
            return None
        errors = self._errors_by_name()
        errors["turn"] = torch.cat([errors["tilt"][:, :2], errors["heading"].clamp(-0.5, 0.5)], 1)
        deviation = Deviation(*(errors[name] for name in Deviation._fields))
        return self.stabilizer.corrections(self.frame, deviation) @ self.to_outputs

    def reset(self, ids: Tensor) -> None:
        robot, count = self.robot, len(ids)
        if not self.training:
            robot.joint_pos[ids] += self.uniform(-0.03, 0.03, count, robot.joint_pos.shape[1])
            return
        self.frame[ids] = frames = self._draw_starts(count)
        pose, velocity = self.poses[frames], self.velocities[frames]
        robot.position[ids] = pose[:, :3]
        robot.position[ids, 2] += 0.003 * self.size - torch.from_numpy(self.reference.lowest)[frames].clamp(max=0)
        robot.orientation[ids] = pose[:, 3:7]
        robot.joint_pos[ids] = pose[:, 7:] + self.uniform(-0.03, 0.03, *pose[:, 7:].shape)
        robot.velocity[ids] = velocity[:, :3] + self.speed_unit * self.uniform(-0.03, 0.03, count, 3)
        robot.angular_velocity[ids] = velocity[:, 3:6] + self.uniform(-0.2, 0.2, count, 3)
        robot.joint_vel[ids] = velocity[:, 6:]
        if (targets := self.reference.tables.targets) is not None:
            self.worlds.ctrl[ids] += torch.from_numpy(targets)[frames]

    def _draw_starts(self, count: int) -> Tensor:
        frames = self.rng.integers(self.last_frame, size=count)
        if total := (failures := self.failures.sum(0).double().numpy()).sum():
            fell_at = self.bin_frames * self.rng.choice(len(failures), count, p=failures / total)
            before_a_fall = (fell_at - self.rng.uniform(0, _RUN_UP_SECONDS / self.config.dt, count)).clip(0).astype(int)
            frames = np.where(self.rng.random(count) < self.config.failure_share, before_a_fall, frames)
        return torch.from_numpy(frames)

    def adapt(self, ids: Tensor) -> None:
        self.failures = self.failures * math.exp(-len(ids) / _REMEMBERED_EPISODES)
        self.failures[ids, self.frame[ids] // self.bin_frames] += self.terminated()[ids]
        self._adapt_shoves(self.terminated()[ids])

    def first_memory(self, ids: Tensor) -> dict[str, Tensor]:
        return {"frame": self.frame[ids, None].to(self.dtype)}

    def step(self, action: Tensor, memory: dict[str, Tensor]) -> dict[str, Tensor]:
        robot, config = self.robot, self.config
        self.frame = (self.frame + 1).clamp(max=self.last_frame)
        self._measure()
        if self.has_shoves:
            self.was_shoved, self.is_shoved = self.is_shoved, self._shove()
        errors = self._errors_by_name()
        distance = {name: rows.norm(dim=1) for name, rows in errors.items()}
        is_tilted = distance["tilt"] > 2 * math.sin(math.radians(config.fall_degrees) / 2)
        self.fallen = is_tilted | (distance["height"] > config.fall_depth)

        angles = robot.joint_pos.float()
        joint_errors = (robot.joint_pos - self.clip_poses[self.frame, 7:]).abs().float()
        leg_error = joint_errors[:, self.legs].mean(1)
        own = self.reference.own_frames
        is_own = (self.frame >= own.start) & (self.frame < own.stop)
        measured = torch.stack([joint_errors.mean(1), leg_error, self.size * errors["lift"].abs().mean(1)], 1)
        self.error_sums = self.error_sums + measured * is_own[:, None]
        self.own_steps = self.own_steps + is_own
        has_ended = self.frame == self.last_frame
        per_foot = math.sqrt(len(config.feet))
        return {
            "joints": (-5 * leg_error).exp(),
            "lift": (-30 * distance["lift"] / per_foot).exp(),
            "stride": (-10 * distance["stride"] / per_foot).exp(),
            "velocity": (-6 * distance["velocity"]).exp(),
            "spin": (-2 * distance["spin"]).exp(),
            "height": (-10 * distance["height"]).exp(),
            "tilt": (-4 * distance["tilt"]).exp(),
            "heading": (-2 * distance["heading"]).exp(),
            "torque": self.torque.float().square().sum(1),
            "action_change": (action - memory["last_action"]).square().sum(1),
            "limits": self.soft_limits.excess(angles),
            "fidget": robot.joint_vel.float()[:, self.legs].abs().sum(1) * has_ended,
        }

    def surprised(self) -> Tensor | None:
        """Velocities are measured over a step, so a shove shows only in the next."""
        return self.was_shoved if self.has_shoves else None

    def terminated(self) -> Tensor:
        return self.fallen

    def judge(self) -> dict[str, Tensor]:
        """The errors are means over the clip's own frames, without the easing."""
        joint_error, leg_error, lift_error = (self.error_sums / self.own_steps[:, None]).T
        has_finished = ~self.terminated() & (self.training | (self.frame == self.last_frame))
        return {
            "success": has_finished & ~(joint_error > self.config.joint_tolerance),
            "joint_error": joint_error,
            "leg_joint_error": leg_error,
            "foot_height_error": lift_error,
            "fall_rate": self.terminated(),
        } | self._shove_scores()

    def privileged(self) -> Tensor:
        return self.errors

    def ghost(self) -> Tensor:
        skeleton, qpos = self.reference.skeleton, self.worlds.qpos.clone()
        first = int(self.model.joint(skeleton.joints[0]).qposadr[0]) - 7  # the base's comes just before
        qpos[:, first : first + self.poses.shape[1]] = self.clip_poses[self.frame]
        return qpos
