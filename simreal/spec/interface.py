"""What a controller reads and writes. Training, export and deployment all go by this one description."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Any, Final, Literal, NamedTuple

import numpy as np
from pydantic import Field

from simreal._util.settings import Settings
from simreal.spec.goal_spaces import GoalSpaces

IMAGE: Final = "image"
ANCHOR_POSITION: Final = "anchor_position"
OBJECT_POSITION: Final = "object_pos"
OBJECT_ORIENTATION: Final = "object_orientation"
QUATERNIONS: Final = ("orientation", OBJECT_ORIENTATION)
PRESSURE_SHIFT = 0.1  # of a biped's height: the most by which its stabilizer moves the centre of pressure
QUATERNION_TOLERANCE = 0.1  # a length further than this from 1 is not an orientation at all
UNBOUNDED = 1e30  # finite, so that it can be written to JSON

History = Annotated[int, Field(ge=1, le=256)]
OutputKind = Literal["position", "velocity", "torque", "voltage", "control", "choice"]
ActionMode = Literal["absolute", "delta"]
Role = Literal["sensor", "external", "command"]
"""Measured by the robot itself; measured by something else, such as a tracker; or told to it, and so exact."""


@dataclass(frozen=True)
class Input:
    elements: list[str]
    role: Role = "command"
    unit: str = ""
    mirror_signs: list[int] | None = None
    """In the robot's mirror image, element i is mirror_signs[i] times element mirror_order[i]."""
    mirror_order: list[int] | None = None
    """By default, the elements keep their places."""
    categories: tuple[int, int] | None = None
    """If it is one integer out of a range: the first and the last. The actor sees it one-hot."""


@dataclass(frozen=True)
class Outputs:
    """An action a becomes clip(home + scale * a, lower, upper). Lists are in output order, held joints included.

    A "choice" has one output, the integer lower + a. A "control" is in the simulated actuator's own units.
    A "velocity" is a wheel's, whose torque is kd times its error.
    """

    kinds: list[OutputKind]
    names: list[str]
    home: list[float]
    scale: list[float]
    lower: list[float]
    upper: list[float]
    kp: list[float]
    kd: list[float]
    held: list[str] = field(default_factory=list)
    """The outputs that stay at home, or follow a clip. The policy has no action for them."""
    action_mode: ActionMode = "absolute"
    """With "delta", scale * a is added to the last target in place of home."""
    action_limit: float = 1.0
    max_change: list[float] | None = None
    """For each action: how far it may move its target in one step, in units of its scale."""
    action_filter_hz: float | None = None
    """The cutoff of a first-order low-pass filter on the targets."""
    max_lead: list[float] | None = None
    """For each output: how far its target may be from its encoder while it stands still. That limits its torque."""

    @property
    def kind(self) -> OutputKind:
        """That of all outputs, or "control" if they differ."""
        return self.kinds[0] if len(set(self.kinds)) == 1 else "control"

    @property
    def wheels(self) -> list[str]:
        return [name for name, kind in zip(self.names, self.kinds, strict=True) if kind == "velocity"]

    @property
    def drive(self) -> OutputKind:
        """What its robot must accept. Wheels go with position servos."""
        return "position" if {*self.kinds} <= {"position", "velocity"} else self.kind

    @property
    def action_names(self) -> list[str]:
        return [name for name in self.names if name not in self.held]

    @property
    def action_size(self) -> int:
        return len(self.names) - len(self.held)

    @property
    def span(self) -> list[float]:
        """What a difference in each output is measured against: as far as actions can take it from the middle."""
        if self.action_mode == "delta":
            return [(high - low) / 2 for low, high in zip(self.lower, self.upper, strict=True)]
        return [scale or 1.0 for scale in self.scale]

    @cached_property
    def choices(self) -> int:
        """How many discrete actions there are, or 0 for continuous ones."""
        return round(self.upper[0] - self.lower[0]) + 1 if self.kind == "choice" else 0

    @property
    def encoded_size(self) -> int:
        return self.choices or self.action_size

    @property
    def processing(self) -> str | None:
        """How actions become targets, if not plainly. Skills and datasets hold only where this is the same."""
        if self.action_mode == "absolute" and not self.action_filter_hz:
            return None
        return self.action_mode + (f", filtered at {self.action_filter_hz:g} Hz" if self.action_filter_hz else "")

    def clip(self, action: Any) -> Any:
        """A tensor of actions, brought into the action space."""
        return action if self.choices else action.clamp(-self.action_limit, self.action_limit)


class TermSpec(Settings):
    """One entry of `task.observation`. The actor sees clip((term - offset) * scale), for the last `history` steps."""

    term: str
    elements: list[str] | None = Field(default=None, min_length=1)
    """Only these of a reading's, by name or pattern."""
    offset: float | list[float] | Literal["home"] = 0.0
    scale: float | list[float] = 1.0
    clip: tuple[float, float] | None = None
    history: History = 1


@dataclass(frozen=True)
class Mirror:
    swap: dict[str, str] = field(default_factory=dict)
    """Parts of the names of joints and inputs that trade places in a mirror, such as {"FR": "FL"}."""
    negate: list[str] = field(default_factory=list)
    """Patterns of the joints whose direction a mirror reverses."""
    signs: dict[str, list[Literal[1, -1]]] = field(default_factory=dict)
    """For other inputs, such as an MJCF sensor: the sign of each element in the mirror image."""


class CameraSpec(Settings):
    name: str
    size: int = Field(default=32, ge=16, le=128)
    """Pixels along each side."""

    @property
    def resolution(self) -> tuple[int, int]:
        return self.size, self.size

    @property
    def inputs(self) -> dict[str, Input]:
        return {IMAGE: Input([str(index) for index in range(3 * self.size**2)], "sensor")}


class Wake(NamedTuple):
    """A faded clock starts again when the line from the feet to the hips leans by more than `degrees`."""

    degrees: float
    home: np.ndarray
    to_lean: np.ndarray
    """[encoders, 2]: how far the feet move ahead and to the left, in the robot's heights, for each angle from home."""


class HandChain(NamedTuple):
    """An arm's forward kinematics, from its base to the point between its fingers."""

    joints: list[str]
    links: np.ndarray
    """[joints, 4, 4, 4]: each joint's homogeneous transform, as the factors of 1, cos q, sin q and q."""
    width: float
    """Of the usual object."""

    def pose(self, positions: np.ndarray) -> np.ndarray:
        factors = np.stack([np.ones_like(positions), np.cos(positions), np.sin(positions), positions], 1)
        return np.linalg.multi_dot(list(np.einsum("jf,jfrc->jrc", factors, self.links)))


class AnchorLink(NamedTuple):
    """On the way from the base to a tracker's anchor: a hinge, with its axis as (0, x, y, z); or a fixed turn."""

    joint: str | None
    quaternion: list[float]


@dataclass(frozen=True)
class BalanceTables:
    """A biped, linearized about each step of a clip. Row vectors multiply the matrices."""

    joints: list[str]
    fall_seconds: float
    standing: np.ndarray
    """[steps, feet, 1], from 0 to 1."""
    spin: np.ndarray
    to_level: np.ndarray
    """From the base's frame to one that is level, and faces the same way."""
    to_feet: np.ndarray
    """From the joints' angles and the base's tilt, to the feet's displacements from the centre of mass."""
    to_targets: np.ndarray
    """From each foot's displacement and turn, and a shift of the pressure in each of four directions."""


@dataclass(frozen=True)
class ClipTables:
    """What a tracker knows of its clip, with a row for each control step."""

    joints: list[str]
    joint_pos: np.ndarray
    joint_vel: np.ndarray
    preview: np.ndarray
    anchor_position: np.ndarray
    anchor_orientation: np.ndarray
    anchor_links: list[AnchorLink]
    targets: np.ndarray | None
    """For each output, from home: what its action is added to."""
    balance: BalanceTables | None


@dataclass(frozen=True)
class Interface:
    dt: float
    inputs: dict[str, Input]
    outputs: Outputs
    terms: list[TermSpec] = field(default_factory=list)
    """What the actor sees of the inputs, in order."""
    history: int = 1
    clock_hz: float = 0.0
    wake: Wake | None = field(default=None, compare=False)
    odometry: np.ndarray | None = field(default=None, compare=False)
    """For each element of joint_vel: the forward speed that it gives a robot on wheels."""
    hand: HandChain | None = field(default=None, compare=False)
    mirror: Mirror | None = None
    goals: GoalSpaces | None = None
    """If there are any, the inputs hold a goal, and the observation ends with it."""
    camera: CameraSpec | None = None
    clip: ClipTables | None = field(default=None, compare=False)
    """A manifest does not store it: the graph holds it."""
    clip_gravity: list[tuple[float, float, float]] | None = None
    """For each step of a clip, the direction of gravity in the base's frame. The guard measures tilt from it."""
    mechanics: dict[str, list[float]] = field(default_factory=dict, compare=False)
    """What makes this robot differ from another with the same joint names. A manifest does not store it."""

    @property
    def quaternion_at(self) -> int | None:
        """Where the IMU's orientation begins, if all inputs are laid end to end."""
        if self.elements.get("orientation") != list("wxyz"):
            return None
        return sum(map(len, list(self.elements.values())[: list(self.elements).index("orientation")]))

    @cached_property
    def elements(self) -> dict[str, list[str]]:
        """The names of each input's elements."""
        return {name: each.elements for name, each in self.inputs.items()}
