"""The action term: from the actor's action to a command for every output."""

import math

import torch
from torch import Tensor, nn

from simreal.control.clip_terms import row_of
from simreal.spec.interface import ClipTables, Outputs


class ActionTerm(nn.Module):
    """Clips, limits the speed, scales, adds up changes, limits the torque, and filters.

    Targets in its memory are measured from home, or from those of a clip.
    """

    home: Tensor
    scale: Tensor
    lower: Tensor
    upper: Tensor
    max_change: Tensor
    max_lead: Tensor
    spread: Tensor

    def __init__(self, outputs: Outputs, dt: float, dtype: torch.dtype, clip: ClipTables | None = None) -> None:
        super().__init__()
        self.outputs = outputs
        for name in ("home", "scale", "lower", "upper", "max_change", "max_lead"):
            self.register_buffer(name, torch.tensor(getattr(outputs, name) or [], dtype=dtype))
        self.places = [outputs.names.index(name) for name in outputs.action_names]
        self.register_buffer("spread", torch.eye(len(outputs.names), dtype=dtype)[self.places])
        self.of_clip = None if clip is None or clip.targets is None else torch.tensor(clip.targets, dtype=dtype)
        self.is_delta = outputs.action_mode == "delta"
        self.smoothing = 1 - math.exp(-2 * math.pi * (outputs.action_filter_hz or math.inf) * dt)

        self.memory_sizes = {"last_action": outputs.action_size}
        if self.is_delta:
            self.memory_sizes["target"] = len(outputs.names)
        if outputs.action_filter_hz:
            self.memory_sizes["filtered_target"] = len(outputs.names)
        if outputs.max_lead:
            # A servo that moves spends part of its lead on its own damping: the travel of this many steps.
            self.lag = (torch.tensor(outputs.kd, dtype=dtype) / (dt * torch.tensor(outputs.kp, dtype=dtype))).clamp(
                max=2
            )
            self.memory_sizes |= {"position": len(outputs.names), "travel": len(outputs.names), "started": 1}

    def measure(self, position: Tensor, memory: dict[str, Tensor]) -> dict[str, Tensor]:
        """Keep what the outputs' encoders read, and how far they have moved in one step."""
        position = position - self.home
        return memory | {"position": position, "travel": (position - memory["position"]) * memory["started"]}

    def forward(self, action: Tensor, memory: dict[str, Tensor]) -> tuple[Tensor, dict[str, Tensor]]:
        action = self.outputs.clip(action)
        if self.outputs.max_change:
            at_rest = 0 if self.is_delta else memory["last_action"]
            action = _between(action, at_rest - self.max_change, at_rest + self.max_change)
        memory = memory | {"last_action": action}
        target = self.scale * (action @ self.spread if self.outputs.held else action)
        centre = self.home if self.of_clip is None else self.home + row_of(self.of_clip, memory)
        if self.is_delta:
            target = self._within_limits(memory["target"] + target, centre)
        if self.outputs.max_lead:
            here, travel = memory["position"] + (self.home - centre), memory["travel"] * self.lag
            target = _between(target, here - self.max_lead - (-travel).relu(), here + self.max_lead + travel.relu())
        if self.is_delta:
            memory["target"] = target
        if self.outputs.action_filter_hz:
            last = memory["filtered_target"]
            target = memory["filtered_target"] = last + self.smoothing * (self._within_limits(target, centre) - last)
        return _between(centre + target, self.lower, self.upper), memory

    def invert(self, commands: Tensor) -> Tensor:
        """[steps, outputs] -> [steps, actions]: the actions that give these commands, from an episode's start."""
        target = commands - self.home
        if self.of_clip is not None:
            target = target - row_of(self.of_clip, {"frame": torch.arange(len(commands))[:, None]})
        if self.outputs.action_filter_hz:
            target = _before(target) + (target - _before(target)) / self.smoothing
        if self.is_delta:
            target = target - _before(target)
        return target[:, self.places] / self.scale[self.places]

    def towards(self, targets: Tensor, memory: dict[str, Tensor]) -> Tensor:
        """The action that asks for these targets, measured from home."""
        if self.is_delta:
            targets = targets - memory["target"]
        return self.outputs.clip(targets[:, self.places] / self.scale[self.places])

    def _within_limits(self, target: Tensor, centre: Tensor) -> Tensor:
        """So that a target cannot wind up beyond them."""
        return _between(target, self.lower - centre, self.upper - centre)


def _between(values: Tensor, low: Tensor, high: Tensor) -> Tensor:
    return torch.minimum(torch.maximum(values, low), high)


def _before(rows: Tensor) -> Tensor:
    return nn.functional.pad(rows, (0, 0, 1, 0))[:-1]
