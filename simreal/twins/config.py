"""How a twin differs from the model that training used, and what it counts as success."""

from typing import Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from simreal.errors import SimrealError
from simreal.settings import Settings


class Goal(Settings):
    """Either a joint to hold upright, or velocity commands to follow. With neither, the twin is not scored."""

    upright: str | None = None
    upright_degrees: PositiveFloat = 10.0
    hold_seconds: PositiveFloat = 2.0
    inside: dict[str, PositiveFloat] = Field(default={})
    """Joints that must never get further than this from zero."""
    max_command: tuple[NonNegativeFloat, NonNegativeFloat, NonNegativeFloat] | None = None
    settle_seconds: NonNegativeFloat = 1.0
    velocity_tolerance: PositiveFloat = 0.15
    yaw_tolerance: PositiveFloat = 0.25


class TwinConfig(Settings):
    seconds: float = Field(default=6.0, gt=0, le=3600)
    off_nominal: tuple[NonNegativeFloat, NonNegativeFloat] = (0.10, 0.15)
    """Each parameter is this far above or below its nominal value, drawn anew for each episode."""
    latency: float = Field(default=0.008, ge=0, le=1)
    """From a command to its effect, in seconds."""
    ticks: dict[str, PositiveFloat] = Field(default={"*": 0.0015})
    """Encoder resolution, by joint name or pattern."""
    velocity_window: float = Field(default=0.01, ge=0.001, le=1)
    """Joint velocities are differences of encoder counts over this many seconds."""
    collide_all: bool = False
    goal: Goal = Goal()

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.off_nominal[0] <= self.off_nominal[1] < 1:
            raise SimrealError("off_nominal must be [least, most], with both below 1.")
        return self
