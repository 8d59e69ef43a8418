"""Goal spaces: groups of named features, and every way to combine them."""

from collections.abc import Iterable, Mapping
from itertools import combinations
from typing import Annotated, Self

import numpy as np
from pydantic import Field, PositiveFloat, StringConstraints, model_validator

from simreal._util.errors import SimrealError, require_known
from simreal._util.settings import Settings

MAX_GROUPS = 8
GOAL_INPUTS = ("goal", "goal_mask", "goal_steps")
GRAVITY = "gravity"
GroupName = Annotated[str, StringConstraints(pattern=r"^\w+$")]


class Feature(Settings):
    feature: str
    """One number of a reading, such as `left_foot.x`."""
    range: tuple[float, float]
    relative: bool = False
    """The range is measured from where the feature is when a goal is issued."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.range[0] < self.range[1]:
            raise SimrealError(f"the range of '{self.feature}' must be [low, high], with low below high.")
        return self


class GoalSpaces(Settings):
    """Each non-empty set of groups is a space, named like `height+x`. A feature's range counts as [-1, 1]."""

    groups: dict[GroupName, Annotated[list[Feature], Field(min_length=1)]] = Field(min_length=1, max_length=MAX_GROUPS)
    tolerance: PositiveFloat = 0.1
    """A goal is reached within this Euclidean distance."""
    steps: int = Field(default=72, ge=1, le=10_000)
    """The time allowed for a goal."""
    hold: int = Field(default=0, ge=0)
    """If above 0, a goal lasts for all its steps, and is judged by the features' mean over the last so many."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if repeated := [name for name in self.names if self.names.count(name) > 1]:
            raise SimrealError(f"the feature '{repeated[0]}' is listed twice. Keep it in one group.")
        if self.hold > self.steps:
            raise SimrealError("goals.hold is more than goals.steps. Lower it.")
        return self

    @property
    def features(self) -> list[Feature]:
        return [feature for group in self.groups.values() for feature in group]

    @property
    def names(self) -> list[str]:
        return [each.feature for each in self.features]

    @property
    def spaces(self) -> list[str]:
        """Smallest first, so the single groups lead."""
        return ["+".join(part) for size in range(len(self.groups)) for part in combinations(self.groups, size + 1)]

    @property
    def masks(self) -> np.ndarray:
        """[space, feature]"""
        owners = [name for name, group in self.groups.items() for _ in group]
        return np.array([np.isin(owners, space.split("+")) for space in self.spaces], dtype=float)

    @property
    def centre(self) -> np.ndarray:
        return np.array([sum(each.range) / 2 for each in self.features])

    @property
    def half_range(self) -> np.ndarray:
        return np.array([(each.range[1] - each.range[0]) / 2 for each in self.features])

    @property
    def relative(self) -> np.ndarray:
        return np.array([each.relative for each in self.features], dtype=float)

    @property
    def inputs(self) -> dict[str, list[str]]:
        """How a controller is told its goal: targets in SI units, which of them count, and the steps left."""
        return {"goal": self.names, "goal_mask": self.names, "goal_steps": ["left"]}

    def check_goal(self, goal: Mapping[str, float]) -> None:
        """Refuse a goal of a kind that the skills never practised."""
        require_known("goal feature", goal, self.names)
        for group in self.groups.values():
            if not any(each.feature in goal for each in group):
                continue
            for each in group:
                if each.feature not in goal:
                    raise SimrealError(f"goal.{each.feature} is missing: the features of a group are set together.")
                if not each.range[0] <= goal[each.feature] <= each.range[1]:
                    raise SimrealError(
                        f"goal.{each.feature}={goal[each.feature]:g} is outside the range that the skills learned. "
                        f"Keep it from {each.range[0]:g} to {each.range[1]:g}."
                    )


def labels_of(name: str, elements: Iterable[str | int]) -> list[str]:
    """A name for each number of a reading or term. One that is a single, unnamed number keeps its own."""
    labels = [f"{name}.{element}" for element in elements]
    return [name] if labels == [f"{name}.0"] else labels


def locate(features: Iterable[str], inputs: Mapping[str, list[str]]) -> list[tuple[str, int]]:
    """The reading that holds each feature, and its place there. `gravity` counts as one, beside `orientation`."""
    derived = {GRAVITY: list("xyz")} if "orientation" in inputs else {}
    places = {
        label: (name, index)
        for name, elements in (derived | dict(inputs)).items()
        for index, label in enumerate(labels_of(name, elements))
        if name not in GOAL_INPUTS
    }
    require_known("feature", features, places)
    return [places[feature] for feature in features]
