"""How a twin differs from the model that training used."""

from pathlib import Path
from typing import Self

import mujoco
import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from simreal._util.errors import SimrealError, require_known
from simreal._util.settings import Seed, Settings
from simreal.sim.model import one_axis_joints
from simreal.sim.terrain.layout import Terrain
from simreal.spec.patterns import by_name
from simreal.twins.engines import ENGINES
from simreal.twins.tracker import TrackerConfig


class TwinConfig(Settings):
    engine: str = "mujoco"
    """The physics engine: mujoco or drake."""
    seconds: float | None = Field(default=None, gt=0, le=3600)
    """In place of the task's."""
    terrain: Terrain | None = None
    """In place of a walking task's."""
    off_nominal: tuple[NonNegativeFloat, NonNegativeFloat] = (0.10, 0.15)
    """Each parameter is this far above or below its nominal value, drawn anew for each episode."""
    individual: Seed | None = None
    """If given, all episodes have the one robot that this seed draws."""
    model: Path | None = None
    """An MJCF file to use in place of the bundle's."""
    wiring: str | None = None
    """A wiring whose limits the guard enforces. By default, there are none."""
    max_speed: PositiveFloat | dict[str, PositiveFloat] | None = None
    """The joints' speed limits, by name or pattern, for assessing a robot that has no wiring."""
    latency: float = Field(default=0.008, ge=0, le=1)
    """From a command to its effect, in seconds. The model's own actuator delay counts towards it."""
    ticks: dict[str, PositiveFloat] = Field(default={"*": 0.0015})
    """Encoder resolution, by joint name or pattern."""
    velocity_window: float = Field(default=0.01, ge=0.001, le=1)
    """Joint velocities are differences of encoder counts over this many seconds."""
    collide_all: bool = False
    sizes: list[str] = Field(default=[])
    """Geoms whose size is off nominal too, all by the same share."""
    tracker: TrackerConfig | None = None
    """How the external inputs err. By default, they are exact."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        require_known("twin.engine", [self.engine], ENGINES)
        if not self.off_nominal[0] <= self.off_nominal[1] < 1:
            raise SimrealError("off_nominal must be [least, most], with both below 1.")
        return self

    def encoder_ticks(self, model: mujoco.MjModel) -> np.ndarray:
        """For each hinge and slide."""
        joints = list(one_axis_joints(model))
        ticks = by_name(self.ticks, joints, "joint in twin.ticks")
        if missing := [joint for joint in joints if joint not in ticks]:
            raise SimrealError(f"twin.ticks gives no resolution for the joint '{missing[0]}'. Add it, or \"*\".")
        return np.array([ticks[joint] for joint in joints])
