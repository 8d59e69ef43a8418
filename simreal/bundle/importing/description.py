"""All that must be known of a policy besides its weights. Every toolkit's files are read into this one form."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, NonNegativeFloat, PositiveFloat, model_validator

from simreal._util.errors import SimrealError, listed, require_known
from simreal._util.settings import Settings, to_yaml
from simreal.spec.interface import History
from simreal.spec.patterns import by_name

BASE_VELOCITY = "base_velocity"
JOINT_TERMS = ("joint_pos", "joint_vel")
BY_JOINT_TERMS = (*JOINT_TERMS, "clip_joint_pos", "clip_joint_vel")
CLIP_TERMS = ("clip_joint_pos", "clip_joint_vel", "clip_orientation", "clip_position")
CLOCK_TERMS = ("clock", "sin_phase", "cos_phase")  # the first is the other two, in that order
PER_JOINT = ("default_pose", "kp", "kd", "action_scale", "action_offset")
MAX_TERMS = 256

PerJoint = float | list[float] | dict[str, float]
"""One number for the policy's joints; a list in their order; or by name or pattern, which may also reach held ones."""
Span = tuple[float, float]


class Term(Settings):
    term: str
    joints: list[str] | None = Field(default=None, min_length=1)
    """Of `joint_pos` and `joint_vel`. By default, those that the policy drives."""
    absolute: bool = False
    """`joint_pos` is given as it is, and not less the default pose."""
    clip: Span | None = None
    scale: float | list[float] = 1.0
    history: History | None = None
    """In place of the description's."""


class Clock(Settings):
    hz: PositiveFloat
    phases: list[float] = Field(default=[0.0], min_length=1)
    """Where each of its hands starts, in turns."""
    advances_first: bool = False
    """It has taken one step when it is first read."""
    standing_below: NonNegativeFloat = 0.0
    """The robot stands while the length of its command is less than this."""
    standing: Literal["zeros", "half_turn"] = "zeros"
    """Meanwhile, sines and cosines are zero and the clock runs on; or all hands wait at half a turn, to start anew."""


class Description(Settings):
    dt: PositiveFloat
    joints: list[str] = Field(min_length=1)
    """In the order of the network's actions."""
    default_pose: PerJoint
    kp: PerJoint
    kd: PerJoint
    action_scale: PerJoint
    action_offset: PerJoint | None = None
    """A target is action_offset + action_scale * action. By default, the offset is the default pose."""
    action_clip: PositiveFloat | None = None
    target_limits: dict[str, Span] = Field(default={})
    observation: list[Annotated[Term, BeforeValidator(lambda each: {"term": each} if type(each) is str else each)]] = (
        Field(min_length=1, max_length=MAX_TERMS)
    )
    clip_after_scale: bool = False
    history: History = 1
    history_layout: Literal["by_term", "by_frame"] = "by_term"
    newest_first: bool = False
    history_start: Literal["first_frame", "zeros"] = "first_frame"
    clock: Clock | None = None
    commands: dict[Literal["forward", "left", "yaw"], Span] = Field(default={})
    """The ranges that it was trained in."""
    velocity_at: Literal["imu", "center_of_mass"] | tuple[float, float, float] = "imu"
    """The point of the base whose velocity `base_velocity` is."""
    anchor: str | None = None
    """The body of `clip_orientation` and `clip_position`. By default, the base."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if twice := [name for name in self.joints if self.joints.count(name) > 1]:
            raise SimrealError(f"the joint order has {listed(twice)} more than once. Give each joint one place.")
        for key in PER_JOINT:
            if isinstance(values := getattr(self, key), list) and len(values) != len(self.joints):
                raise SimrealError(f"{key} has {len(values)} numbers, and the policy has {len(self.joints)} joints.")
        clips = {f"the clip of {term.term}": term.clip for term in self.observation if term.clip}
        for name, (low, high) in (*self.commands.items(), *self.target_limits.items(), *clips.items()):
            if low > high:
                raise SimrealError(f"[{low:g}, {high:g}] is no range for {name}. Give the lower end first.")
        for term in self.observation:
            if term.term in CLOCK_TERMS and not self.clock:
                raise SimrealError(
                    "it sees a gait's phase, at a rate that is not known. Add description.clock.hz=RATE."
                )
            if (term.joints or term.absolute) and term.term not in BY_JOINT_TERMS:
                raise SimrealError(f"`joints` and `absolute` are for joint_pos and joint_vel, and not for {term.term}.")
        return self

    def for_robot(self, joints: list[str]) -> Self:
        """With its patterns written out, and checked against the robot's joints."""
        observed = [name for term in self.observation for name in term.joints or ()]
        require_known("joint of the task's robot:", [*self.joints, *observed], joints)
        patterned = [key for key in (*PER_JOINT, "target_limits") if isinstance(getattr(self, key), dict)]
        named = self.model_copy(
            update={key: by_name(getattr(self, key), joints, f"joint in {key}") for key in patterned}
        )
        for key in PER_JOINT:
            needed = self.joints + observed * (key == "default_pose")
            if missing := [name for name in needed if name not in named.by_joint(key)]:
                raise SimrealError(f"The policy's {key} is not known for {listed(missing)}. Add description.{key}=...")
        if weak := [name for name, kp in named.by_joint("kp").items() if kp <= 0]:
            raise SimrealError(f"The policy's kp is not above zero for {listed(weak)}. Add description.kp=...")
        if negative := [name for name, kd in named.by_joint("kd").items() if kd < 0]:
            raise SimrealError(f"The policy's kd is negative for {listed(negative)}. Add description.kd=...")
        return named

    def by_joint(self, key: str) -> dict[str, float]:
        """One of `PER_JOINT`."""
        values = getattr(self, key)
        if values is None:
            return self.by_joint("default_pose")
        if isinstance(values, dict):
            return values
        return dict(zip(self.joints, values if isinstance(values, list) else [values] * len(self.joints), strict=True))

    def in_order(self, key: str) -> list[float]:
        """One of `PER_JOINT`, for each action."""
        values = self.by_joint(key)
        return [values[name] for name in self.joints]

    def frames(self, term: Term) -> int:
        return term.history or self.history

    def sees(self, *terms: str) -> bool:
        return any(each.term.partition(".")[0] in terms for each in self.observation)

    def as_yaml(self) -> str:
        return to_yaml(self.model_dump(mode="json", exclude_defaults=True))


Found = dict[str, Any]
"""Those keys of a description that a toolkit's files give."""
