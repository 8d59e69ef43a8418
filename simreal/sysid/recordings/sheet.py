"""What every reader returns: named columns of numbers."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from simreal.runtime.log import LogFacts

MAX_ROWS = 2_000_000


@dataclass(frozen=True)
class Sheet:
    label: str
    names: list[str]
    read: Callable[[str], np.ndarray]
    """A column by its exact name. What is missing in it is NaN."""
    times: Mapping[str, np.ndarray] = field(default_factory=dict)
    """In seconds, for columns that have time stamps of their own."""
    facts: LogFacts = field(default_factory=LogFacts)
    """The deploy.json of a log that simreal wrote."""
    place: Callable[[int], str] = lambda row: f"row {row + 1}"
    skipped: list[str] = field(default_factory=list)
    """A bag's topics that give no column."""
    is_lerobot: bool = False

    @classmethod
    def of(cls, label: object, columns: Mapping[str, np.ndarray], **more: Any) -> Self:
        return cls(str(label), list(columns), columns.__getitem__, **more)

    def find(self, name: str) -> str | None:
        """Letter case counts only where it tells two columns apart."""
        alike = [each for each in self.names if each.casefold() == name.casefold()]
        return name if name in alike else next(iter(alike), None)
