"""n-step transitions in one preallocated table, with each state stored once."""

from collections import deque
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from simreal._util.tensor_files import first_rows
from simreal.control.observer import Tensors
from simreal.learning.experience.replay import Windows

_ROWS_AT_ONCE = 2048
_FINALS_WRAP = 2**24  # float32 counts exactly up to here


class Transitions:
    """Rows lie in the order [time, world], and each links to the later row that has its next state.

    A state that no step starts from, as an episode's last, is kept in a small ring of its own. Its link is negative.
    A row's *slot* is its number, modulo the capacity.
    """

    def __init__(self, capacity: int, state: int, action: int, ahead: int, device: torch.device) -> None:
        """`ahead` is how many rows past the newest may hold a state that is linked to."""
        self.capacity, self.size, self.device = capacity, capacity + ahead, device
        self.widths = {"state": state, "action": action, "reward": 1, "discount": 1, "link": 1}
        self.table = torch.empty(0, sum(self.widths.values()), device=device)
        self.finals = torch.zeros(64, state, device=device)
        self.added = self.finals_added = 0
        self.marks: deque[tuple[int, int]] = deque()
        """For each addition whose rows are still here: `added` after it, and `finals_added` before it."""

    def __len__(self) -> int:
        return min(self.added, self.capacity)

    @property
    def nbytes(self) -> int:
        return (self.size * self.table.shape[1] + self.finals.numel()) * self.table.element_size()

    def add(self, steps: Tensors, windows: Windows) -> None:
        """`steps` has "state", "action" and "next_state" over [time, world]. Those that start a window are added."""
        count, worlds = windows.reward.shape
        if not len(self.table):
            self.table = self.table.new_empty(self.size, self.table.shape[1])
        is_over = (steps["terminated"] | steps["cut"])[-1:, :, None]
        states = torch.cat([steps["state"], steps["next_state"][-1:].masked_fill(is_over, torch.nan)])
        following = steps["next_state"].take_along_dim(windows.last[..., None], 0)
        is_final = (following != states.take_along_dim(windows.last[..., None] + 1, 0)).any(2)
        link = (windows.last + 1 - torch.arange(count, device=self.device)[:, None]) * worlds
        self.marks.append((self.added + count * worlds, self.finals_added))
        link[is_final] = self._keep_finals(following[is_final])

        rest = torch.cat([steps["action"][:count].float(), torch.stack([*windows[:2], link.float()], 2)], 2)
        rest = torch.nn.functional.pad(rest, (0, 0, 0, 0, 0, len(states) - count))
        rows = torch.cat([states.nan_to_num(), rest], 2).flatten(0, 1)
        places = torch.arange(self.added, self.added + len(rows), device=self.device) % self.size
        self.table[places[-self.size :]] = rows[-self.size :]
        self.added += count * worlds
        while self.marks[0][0] <= self.added - self.capacity:
            self.marks.popleft()

    def _keep_finals(self, states: Tensor) -> Tensor:
        """Returns their links. A doubled ring has each of its old entries at both places that it could now have."""
        while self.finals_added + len(states) - self.marks[0][1] > len(self.finals):
            self.finals = self.finals.repeat(2, 1)
        numbers = torch.arange(self.finals_added, self.finals_added + len(states), device=self.device)
        self.finals[numbers % len(self.finals)] = states
        self.finals_added += len(states)
        return -1 - numbers % _FINALS_WRAP

    def break_off(self, worlds: int) -> None:
        """The next steps will not start from the states that were expected. Keep those for the rows that need them."""
        ahead = self.size - self.capacity
        numbers = torch.arange(self.added - min(len(self), ahead), self.added, device=self.device)
        numbers = numbers[numbers + self.table[numbers % self.size, -1].long() >= self.added + ahead - worlds]
        if len(numbers):
            following = self.take(numbers % self.capacity)["next_state"]
            self.table[numbers % self.size, -1] = self._keep_finals(following).float()

    def newest(self, most: int, size: int, generator: torch.Generator) -> Tensor:
        """Slots, drawn evenly from the `most` newest."""
        ages = torch.randint(min(most, len(self)), (size,), generator=generator, device=self.device)
        return (self.added - 1 - ages) % self.capacity

    def sample(self, size: int, generator: torch.Generator) -> Tensors:
        return self.take(self.newest(self.capacity, size, generator))

    def batches(self, count: int, size: int, generator: torch.Generator) -> Iterator[Tensors]:
        """Uniform samples, with their "slot". Small batches are gathered several at a time."""
        at_once = max(1, _ROWS_AT_ONCE // size)
        for first in range(0, count, at_once):
            slots = self.newest(self.capacity, min(at_once, count - first) * size, generator)
            rows = self.take(slots) | {"slot": slots}
            for parts in zip(*(each.split(size) for each in rows.values()), strict=True):
                yield dict(zip(rows, parts, strict=True))

    def take(self, slots: Tensor) -> Tensors:
        numbers = self.added - 1 - (self.added - 1 - slots) % self.capacity
        parts = self.table.index_select(0, numbers % self.size).split(list(self.widths.values()), 1)
        batch = dict(zip(self.widths, parts, strict=True))
        link = batch.pop("link").long()
        later = self.table[:, : self.widths["state"]].index_select(0, (numbers + link[:, 0]) % self.size)
        final = self.finals.index_select(0, (-1 - link[:, 0]) % len(self.finals))
        return batch | {"next_state": later.where(link > 0, final)}

    def state_dict(self) -> dict[str, Any]:
        written = (self.added + self.size - self.capacity) * bool(self.added)
        counts = {"added": self.added, "finals_added": self.finals_added, "marks": [*map(list, self.marks)]}
        return {"rows": first_rows(self.table, written), "finals": self.finals} | counts

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.table = self.table.new_empty(self.size, self.table.shape[1])
        self.table[: len(state["rows"])] = state["rows"]
        self.finals = state["finals"].to(self.device)
        self.added = state["added"]
        self.finals_added = state["finals_added"]
        self.marks = deque(map(tuple, state["marks"]))
