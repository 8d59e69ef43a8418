"""An imported policy as an actor: from plain readings, it builds the observation that its network was trained on."""

import math
from fractions import Fraction

import numpy as np
import torch
from torch import Tensor

from simreal._util.errors import SimrealError
from simreal.bundle.importing.description import BY_JOINT_TERMS, CLOCK_TERMS, Description, Term
from simreal.bundle.importing.network import Network
from simreal.control.actor import Actor
from simreal.control.observer import Observer, Tensors
from simreal.spec.interface import UNBOUNDED

OWN_TERMS = ("last_action", *CLOCK_TERMS)
"""The actor keeps these in its memory. It gets all others from the task's observer."""
_MOST_TICKS = 2**20  # in a turn of the clock. It counts them in whole numbers, so that rounding cannot make it drift


class Layout:
    """Where each number of the network's input comes from.

    The signals are the observer's numbers, the last action, and the clock's sines and cosines. A frame holds the
    description's terms for one step.
    """

    def __init__(self, description: Description, observer: Observer) -> None:
        self.description = description
        self.encoders = observer.interface.elements | (observer.clip_terms.elements if observer.clip_terms else {})
        hands = len(description.clock.phases) if description.clock else 0
        widths = {term.spec.term: term.width for term in observer.terms}
        widths |= {"last_action": len(description.joints), "sin_phase": hands, "cos_phase": hands}
        parts = np.split(np.arange(sum(widths.values())), np.cumsum(list(widths.values()))[:-1])
        self.signals = {name: part.tolist() for name, part in zip(widths, parts, strict=True)}
        self.signals["clock"] = self.signals["sin_phase"] + self.signals["cos_phase"]
        self.places = [self._places(term) for term in description.observation]
        """For each term, its numbers among the signals."""
        self.frames = [description.frames(term) for term in description.observation]

    def _places(self, term: Term) -> list[int]:
        places = self.signals[term.term]
        if term.term in BY_JOINT_TERMS:
            places = [places[self.encoders[term.term].index(name)] for name in term.joints or self.description.joints]
        if isinstance(term.scale, list) and len(term.scale) != len(places):
            raise SimrealError(f"The term {term.term} has {len(places)} numbers, and its scale has {len(term.scale)}.")
        return places

    def require_width(self, width: int) -> None:
        sizes = [(len(places), frames) for places, frames in zip(self.places, self.frames, strict=True)]
        if (total := sum(size * frames for size, frames in sizes)) != width:
            parts = [
                f"{term.term} {size}" + f" × {frames}" * (frames > 1)
                for term, (size, frames) in zip(self.description.observation, sizes, strict=True)
            ]
            raise SimrealError(
                f"The network's input has a width of {width}, and its terms add up to {total}: {', '.join(parts)}.\n"
                "Check that these settings are this policy's, with all of its terms and their history."
            )

    def per_number(self, values: list[float | list[float]]) -> list[float]:
        """A frame's worth, from one value or one list for each term."""
        spread = [np.broadcast_to(each, len(places)) for each, places in zip(values, self.places, strict=True)]
        return np.concatenate(spread).tolist()

    def of_history(self) -> list[int]:
        """The input's numbers among whole frames that lie side by side, the oldest first."""
        depth, starts = max(self.frames), np.cumsum([0, *map(len, self.places)]).tolist()
        ages = range(depth) if self.description.newest_first else range(depth - 1, -1, -1)
        blocks = [(term, age) for age in ages for term, frames in enumerate(self.frames) if age < frames]
        if self.description.history_layout == "by_term":
            blocks.sort(key=lambda block: block[0])
        return [(depth - 1 - age) * starts[-1] + at for term, age in blocks for at in range(*starts[term : term + 2])]


class ImportedActor(Actor):
    """It serves one world. Its memory begins with the network's last action, in the network's own order."""

    def __init__(self, description: Description, network: Network, observer: Observer) -> None:
        super().__init__()
        self.description = description
        self.network = network
        layout, terms = Layout(description, observer), description.observation
        pose = description.by_joint("default_pose")
        offsets: list[float | list[float]] = [
            [pose[name] for name in term.joints or description.joints]
            if term.term == "joint_pos" and not term.absolute
            else 0.0
            for term in terms
        ]
        clips = [term.clip or (-UNBOUNDED, UNBOUNDED) for term in terms]
        self.places = torch.tensor([place for places in layout.places for place in places])
        self.offset = torch.tensor(layout.per_number(offsets))
        self.scale = torch.tensor(layout.per_number([term.scale for term in terms]))
        self.low = torch.tensor(layout.per_number([low for low, _ in clips]))
        self.high = torch.tensor(layout.per_number([high for _, high in clips]))
        self.of_history = torch.tensor(layout.of_history())
        self.past_frames = max(layout.frames) - 1
        self.command = torch.tensor(layout.signals.get("command", []), dtype=torch.long)

        # The task's action is measured from its home, in its own order of joints and its own scale.
        outputs = observer.interface.outputs
        order = [description.joints.index(name) for name in outputs.action_names]
        home, unit = np.array([outputs.home, outputs.scale])[:, observer.actions.places]
        self.order = torch.tensor(order)
        self.gain = torch.tensor(np.take(description.in_order("action_scale"), order) / unit).float()
        self.shift = torch.tensor((np.take(description.in_order("action_offset"), order) - home) / unit).float()

        sizes = {"action": len(order), "ticks": int(bool(description.clock)), "started": int(bool(self.past_frames))}
        sizes |= {"past": self.past_frames * len(self.places)}
        self.states = [f"state_{at}" for at in range(len(network.state_sizes))]
        sizes |= zip(self.states, network.state_sizes, strict=True)
        self.sizes = {name: size for name, size in sizes.items() if size}
        self.memory_size = sum(self.sizes.values())

    def forward(self, view: Tensors) -> tuple[Tensor, Tensor]:
        memory = dict(zip(self.sizes, view["memory"].split(list(self.sizes.values()), 1), strict=True))
        signals = torch.cat([view["observation"], memory["action"], *self._clock(view["observation"], memory)], 1)
        observation = self._with_past(self._frame(signals), memory)
        action, state = self.network(observation, [memory[name] for name in self.states])
        if limit := self.description.action_clip:
            action = action.clamp(-limit, limit)
        memory |= zip(["action", *self.states], [action, *state], strict=True)
        return action.index_select(1, self.order) * self.gain + self.shift, torch.cat(list(memory.values()), 1)

    def _clock(self, readings: Tensor, memory: Tensors) -> list[Tensor]:
        """Its sines and its cosines. Moves it on."""
        if not (clock := self.description.clock):
            return []
        step, turn = Fraction(clock.hz * self.description.dt % 1).limit_denominator(_MOST_TICKS).as_integer_ratio()
        ticks = memory["ticks"]
        angle = 2 * math.pi * ((ticks + step * clock.advances_first) / turn + torch.tensor(clock.phases))
        memory["ticks"] = torch.where(ticks + step < turn, ticks + step, ticks + step - turn)
        if not clock.standing_below:
            return [angle.sin(), angle.cos()]
        command = readings.index_select(1, self.command)
        moves = 1 - ((command * command).sum(-1, keepdim=True) < clock.standing_below**2).float()
        if clock.standing == "zeros":
            return [moves * angle.sin(), moves * angle.cos()]
        memory["ticks"] = moves * memory["ticks"]
        return [moves * angle.sin(), moves * angle.cos() + (moves - 1)]

    def _frame(self, signals: Tensor) -> Tensor:
        values = signals.index_select(1, self.places) - self.offset
        if self.description.clip_after_scale:
            return self._clipped(values * self.scale)
        return self._clipped(values) * self.scale

    def _clipped(self, values: Tensor) -> Tensor:
        has_clips = any(term.clip for term in self.description.observation)
        return values.maximum(self.low).minimum(self.high) if has_clips else values

    def _with_past(self, frame: Tensor, memory: Tensors) -> Tensor:
        """Moves the history on."""
        if not self.past_frames:
            return frame
        past = memory["past"]
        if self.description.history_start == "first_frame":
            past = past + (1 - memory["started"]) * torch.cat([frame] * self.past_frames, 1)
        frames = torch.cat([past, frame], 1)
        memory["past"] = frames[:, len(self.places) :]
        memory["started"] = torch.ones_like(memory["started"])
        return frames.index_select(1, self.of_history)
