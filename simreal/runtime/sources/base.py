"""The interface of a source of external inputs. Ages, shapes and threads are handled above it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

from numpy.typing import ArrayLike
from pydantic import Field

from simreal._util.settings import Settings
from simreal.spec.interface import OBJECT_ORIENTATION, OBJECT_POSITION

Message = Mapping[str, ArrayLike]
WAIT_SECONDS = 0.05


class SourceConfig(Settings):
    name: str
    inputs: list[str] = Field(default=[OBJECT_POSITION, OBJECT_ORIENTATION], min_length=1)
    max_age: float = Field(default=0.5, gt=0, le=60)
    """With no new reading of an input for this many seconds, the robot is stopped."""
    start_seconds: float = Field(default=10, gt=0, le=600)
    """How long to wait for the first."""


class Source(ABC):
    """All its methods are called on one thread of its own."""

    Config: ClassVar[type[SourceConfig]] = SourceConfig
    silence = "nothing came"
    """What it means if `receive` gives nothing."""

    def __init__(self, config: Any, sizes: Mapping[str, int]) -> None:
        """`sizes` says how many numbers the controller needs of each input."""
        self.config = config
        self.sizes = sizes

    def open(self) -> None:  # noqa: B027
        pass

    @abstractmethod
    def receive(self) -> Message | None:
        """New readings, or None. Wait for about `WAIT_SECONDS` at most, and never give a reading twice."""

    def close(self) -> None:  # noqa: B027
        """Called even if `open` failed."""
