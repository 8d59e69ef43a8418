"""A goal as a network sees it: what remains of it in each feature, which features count, and the time left."""

from collections.abc import Callable, Iterable, Mapping

import torch
from torch import Tensor, nn

from simreal._util.errors import SimrealError
from simreal.control.rotations import gravity_direction
from simreal.spec.goal_spaces import GRAVITY, GoalSpaces, locate

GoalChooser = Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]
"""(worlds, their observations without a goal) -> (a space's index, a point in [-1, 1] for every feature)"""


class Features:
    """Picks named numbers out of the readings."""

    def __init__(self, names: Iterable[str], inputs: Mapping[str, list[str]]) -> None:
        self.places = locate(list(names), inputs)
        self.derives_gravity = GRAVITY not in inputs and any(name == GRAVITY for name, _ in self.places)

    def __call__(self, readings: dict[str, Tensor]) -> Tensor:
        if self.derives_gravity:
            readings = readings | {GRAVITY: gravity_direction(readings["orientation"])}
        return torch.cat([readings[name][:, index : index + 1] for name, index in self.places], 1)


class GoalReward:
    """The part of a reward that depends on the goal. It goes by what remains of that, in half ranges."""

    def __init__(
        self, goals: GoalSpaces, group_weights: Mapping[str, float] | None, terms: Mapping[str, float]
    ) -> None:
        self.tolerance = goals.tolerance
        self.terms = terms
        self.groups = torch.ones(len(goals.features), 1)
        if group_weights is not None:
            weights = torch.tensor([group_weights.get(name, 1.0) for name in goals.groups])
            self.groups = torch.tensor(goals.masks[: len(weights)].T).float() * weights.square()

    def distance(self, remaining: Tensor) -> Tensor:
        return (remaining.square() @ self.groups.to(remaining)).sqrt().sum(-1)

    def is_reached(self, remaining: Tensor) -> Tensor:
        return remaining.norm(dim=-1) < self.tolerance

    def __call__(self, before: Tensor, after: Tensor) -> Tensor:
        progress = self.distance(before) - self.distance(after)
        return self.terms["progress"] * progress + self.terms["reached"] * self.is_reached(after)


class GoalTerm:
    """The end of an observation, from a controller's inputs."""

    def __init__(self, goals: GoalSpaces, inputs: Mapping[str, list[str]]) -> None:
        self.features = Features(goals.names, inputs)
        self.step_share = 1 / goals.steps
        self.scale = torch.tensor(1 / goals.half_range, dtype=torch.float32)

    def __call__(self, readings: dict[str, Tensor], _: dict[str, Tensor]) -> Tensor:
        remaining = (readings["goal"] - self.features(readings)) * self.scale * readings["goal_mask"]
        return torch.cat([remaining, readings["goal_mask"], readings["goal_steps"] * self.step_share], 1)


class GoalSetter(nn.Module):
    """Completes observations with a goal that has just been issued, as `GoalTerm` would show it."""

    masks: Tensor
    shift: Tensor
    present: Tensor

    def __init__(self, goals: GoalSpaces, labels: list[str]) -> None:
        super().__init__()
        present = torch.zeros(len(labels), len(goals.features))
        for column, each in enumerate(goals.features):
            if each.relative:
                continue
            if each.feature not in labels:
                raise SimrealError(f"The goal feature '{each.feature}' is not in task.observation. Add it there.")
            present[labels.index(each.feature), column] = 1 / goals.half_range[column]
        self.body_size = len(labels)
        self.remaining = slice(len(labels), len(labels) + len(goals.features))
        """The columns of an observation that hold what remains of its goal."""
        self.register_buffer("masks", torch.tensor(goals.masks).float(), persistent=False)
        self.register_buffer("shift", torch.tensor(goals.centre / goals.half_range).float(), persistent=False)
        self.register_buffer("present", present, persistent=False)

    def forward(self, body: Tensor, mask: Tensor, point: Tensor) -> Tensor:
        remaining = (point + self.shift - body @ self.present) * mask
        return torch.cat([body, remaining, mask, 1 + 0 * mask[:, :1]], 1)

    def space_of(self, observation: Tensor) -> Tensor:
        """The index of the space that each observation's goal is in; or, with no goal, the number of spaces."""
        masks, features = nn.functional.pad(self.masks, (0, 0, 0, 1)), self.masks.shape[1]
        mask = observation[..., self.body_size + features : self.body_size + 2 * features]
        return (mask @ (2 * masks.T) - masks.sum(1)).argmax(-1)
