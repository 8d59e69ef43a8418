"""An object's pose in the arm's frame, from a fixed webcam that sees the markers on it."""

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt

from simreal._util.errors import SimrealError
from simreal._util.settings import Settings
from simreal.runtime import attitude
from simreal.runtime.sources.base import Message
from simreal.runtime.sources.camera import Camera, CameraConfig
from simreal.runtime.sources.marker_cube import MarkerCube
from simreal.spec.interface import OBJECT_ORIENTATION, OBJECT_POSITION


class CameraPose(Settings):
    """What `calibrate` finds."""

    position: tuple[float, float, float]
    orientation: tuple[float, float, float, float]
    """It turns the camera's frame, with x to the right and z ahead, into the arm's."""
    focal_length: PositiveFloat
    """In pixels."""


class MarkerConfig(CameraConfig):
    inputs: list[str] = Field(default=[OBJECT_POSITION, OBJECT_ORIENTATION], min_length=2, max_length=2)
    resolution: tuple[PositiveInt, PositiveInt] = (1280, 720)
    max_age: float = Field(default=1.0, gt=0, le=60)
    width: float = Field(default=0.03, gt=0, le=1)
    """The cube's side, in metres."""
    pose: CameraPose | None = None


class Marker(Camera):
    Config = MarkerConfig
    config: MarkerConfig

    def open(self) -> None:
        if self.config.pose is None:
            raise SimrealError("where its camera stands is unknown. Run `simreal calibrate` with only=camera")
        self.pose = self.config.pose
        self.to_arm = attitude.to_matrix(np.array(self.pose.orientation) / np.linalg.norm(self.pose.orientation))
        super().open()
        self.cube = MarkerCube(self.config.width)

    def receive(self) -> Message | None:
        if (frame := self.frame()) is None:
            return None
        sighting = self.cube.find(frame)
        if not (poses := self.cube.poses(sighting, self.pose.focal_length) if sighting else []):
            self.silence = "the camera does not see exactly one cube's markers"
            return None
        self.silence = Camera.silence
        position, rotation = max(poses, key=lambda pose: np.abs(self.to_arm[2] @ pose.rotation).max())  # the most level
        in_arm = self.pose.position + self.to_arm @ position, attitude.from_matrix(self.to_arm @ rotation)
        return dict(zip(self.config.inputs, in_arm, strict=True))
