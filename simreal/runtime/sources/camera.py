"""A webcam's frames, and the small square picture that a policy sees of them."""

import math
import time
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field, PositiveInt

from simreal._util.errors import SimrealError, require_extra
from simreal.runtime.sources.base import Message, Source, SourceConfig
from simreal.spec.interface import IMAGE

_POLL_SECONDS = 0.005


class CameraConfig(SourceConfig):
    inputs: list[str] = Field(default=[IMAGE], min_length=1, max_length=1)
    device: int | str = 0
    """A camera's number or its path; or a .bmp or .png file that another program keeps replacing."""
    resolution: tuple[PositiveInt, PositiveInt] = (640, 480)
    max_age: float = Field(default=0.2, gt=0, le=60)


def opencv() -> Any:
    require_extra("cv2", "opencv-python-headless", "A camera")
    import cv2

    return cv2


class Camera(Source):
    Config = CameraConfig
    config: CameraConfig
    silence = "the camera gave no new frame"
    capture: Any = None

    def open(self) -> None:
        self.cv2 = cv2 = opencv()
        cv2.setNumThreads(1)  # the control loop needs a core
        device, (width, height) = self.config.device, self.config.resolution
        self.file = Path(str(device)) if str(device).lower().endswith((".bmp", ".png")) else None
        self.written_at = 0
        if self.file:
            return
        self.capture = cv2.VideoCapture(device)
        if not self.capture.isOpened():
            raise SimrealError(f"the camera {device} cannot be opened. Check its `device`")
        # Uncompressed, most webcams give a large picture only ten times a second. A queue would only hold old frames.
        self.capture.set(cv2.CAP_PROP_FOURCC, cv2.VideoWriter.fourcc(*"MJPG"))
        self.capture.set(cv2.CAP_PROP_FRAME_WIDTH, width)
        self.capture.set(cv2.CAP_PROP_FRAME_HEIGHT, height)
        self.capture.set(cv2.CAP_PROP_BUFFERSIZE, 1)

    def frame(self) -> np.ndarray | None:
        """A new one, in blue, green and red."""
        frame = self._from_file(self.file) if self.file else self.capture.read()[1]
        if frame is None:
            time.sleep(_POLL_SECONDS)
        elif (size := frame.shape[1::-1]) != self.config.resolution:
            raise SimrealError(f"its frames have the resolution {list(size)}. State that, as its `resolution`")
        return frame

    def _from_file(self, file: Path) -> np.ndarray | None:
        if not file.exists() or (written_at := file.stat().st_mtime_ns) == self.written_at:
            return None
        self.written_at = written_at
        return self.cv2.imread(str(file))

    def receive(self) -> Message | None:
        """The middle square, shrunk."""
        if (frame := self.frame()) is None:
            return None
        (name, size), (height, width) = *self.sizes.items(), frame.shape[:2]
        side = min(height, width)
        square = frame[(height - side) // 2 :, (width - side) // 2 :][:side, :side]
        small = self.cv2.resize(square, (math.isqrt(size // 3),) * 2, interpolation=self.cv2.INTER_AREA)
        return {name: small[..., ::-1].ravel()}

    def close(self) -> None:
        if self.capture:
            self.capture.release()
