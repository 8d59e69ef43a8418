"""The windows that n-step returns sum over, a plain replay buffer, and priorities for its slots."""

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from simreal._util.tensor_files import first_rows
from simreal.control.observer import Tensors

_BLOCK, _LEAST = 128, 1e-3


class Windows(NamedTuple):
    """From each step, the window whose rewards a backup sums. All are [time, world]."""

    reward: Tensor
    discount: Tensor
    """Of the value that follows the window: zero after a true end."""
    last: Tensor
    """The time of the window's last step."""


def n_step_windows(
    reward: Tensor, terminated: Tensor, cut: Tensor, may_end: Tensor, gamma: float, shortest: int, longest: int
) -> Windows:
    """For all but the last `longest - 1` steps: y = reward + discount * V(what followed step `last`).

    A window ends at a step that is terminated or `cut`; or else at the first that `may_end` it, once it has `shortest`
    steps. It must have ended by `longest`.
    """
    starts = len(reward) - longest + 1
    total, discount = torch.zeros_like(reward[:starts]), torch.ones_like(reward[:starts])
    last = torch.arange(starts, device=reward.device)[:, None].expand_as(total) - 1
    is_open = torch.ones_like(terminated[:starts])
    for offset in range(longest):
        now = slice(offset, offset + starts)
        total = total + torch.where(is_open, discount * reward[now], 0)
        discount = torch.where(is_open, discount * gamma * ~terminated[now], discount)
        last = last + is_open
        is_open = is_open & ~(terminated[now] | cut[now] | (may_end[now] & (offset + 1 >= shortest)))
    return Windows(total, discount, last)


def rollout_windows(reward: Tensor, terminated: Tensor, cut: Tensor, gamma: float, n_step: int) -> Windows:
    """Windows from every step of a rollout, which also end with it. Any length gives a true equation."""
    cut = torch.cat([cut[:-1], torch.ones_like(cut[-1:])])
    reward, terminated, cut = (nn.functional.pad(each, (0, 0, 0, n_step - 1)) for each in (reward, terminated, cut))
    return n_step_windows(reward, terminated, cut, torch.ones_like(cut), gamma, n_step, n_step)


class Replay:
    """A ring buffer with named columns, so that a batch is one gather. Its table is allocated when first needed."""

    def __init__(self, capacity: int, widths: dict[str, int], device: torch.device) -> None:
        self.capacity, self.widths, self.device = capacity, widths, device
        self.table = torch.empty(0, sum(widths.values()), device=device)
        self.added = 0

    def __len__(self) -> int:
        return min(self.added, self.capacity)

    @property
    def nbytes(self) -> int:
        return self.capacity * self.table.shape[1] * self.table.element_size()

    def add(self, fields: Tensors) -> None:
        """Each field is [time, world, width]."""
        self._write(torch.cat([fields[name].float() for name in self.widths], -1).flatten(0, 1))

    def _write(self, rows: Tensor) -> None:
        if not len(self.table):
            self.table = self.table.new_empty(self.capacity, self.table.shape[1])
        places = torch.arange(self.added, self.added + len(rows), device=self.device) % self.capacity
        self.table[places[-self.capacity :]] = rows[-self.capacity :]
        self.added += len(rows)

    def sample(self, size: int, generator: torch.Generator) -> Tensors:
        return self.take(torch.randint(len(self), (size,), generator=generator, device=self.device))

    def sequence_slots(self, count: int, length: int, worlds: int, generator: torch.Generator) -> Tensor:
        """[length, count], each of one world's steps in a row."""
        starts = torch.randint(len(self) - (length - 1) * worlds, (count,), generator=generator, device=self.device)
        places = self.added - len(self) + starts + worlds * torch.arange(length, device=self.device)[:, None]
        return places % self.capacity

    def newest_slots(self, count: int) -> Tensor:
        return torch.arange(max(0, self.added - count), self.added, device=self.device) % self.capacity

    def rewrite(self, column: str, slots: Tensor, rows: Tensor) -> None:
        """Of rows for one slot, the last counts. Left to torch, the fastest thread's would."""
        order = torch.arange(len(slots), device=self.device)
        last = order.new_empty(self.capacity).scatter_reduce_(0, slots, order, "amax", include_self=False)
        self._columns(self.table)[column][slots] = rows[last[slots]]

    def take(self, slots: Tensor) -> Tensors:
        return self._columns(self.table.index_select(0, slots.flatten()).unflatten(0, slots.shape))

    def _columns(self, rows: Tensor) -> Tensors:
        return dict(zip(self.widths, rows.split(list(self.widths.values()), -1), strict=True))

    def state_dict(self) -> dict[str, Any]:
        return {"rows": first_rows(self.table, len(self)), "added": self.added}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.added = 0
        self._write(state["rows"].to(self.device))
        self.added = state["added"]


class Priorities(nn.Module):
    """Prioritized replay (Schaul et al., 2016): drawing slots in proportion to a power of their last error.

    Sums over blocks of slots make a draw two short searches, with no loop over the levels of a tree.
    """

    def __init__(self, capacity: int, exponent: float) -> None:
        super().__init__()
        self.exponent = exponent
        self.values = nn.Buffer(torch.zeros(math.ceil(capacity / _BLOCK), _BLOCK))
        self.sums = nn.Buffer(torch.zeros(len(self.values), dtype=torch.float32))
        self.highest = nn.Buffer(torch.ones(()))

    def add(self, slots: Tensor) -> None:
        """A new row gets the highest recent priority."""
        self._set(slots, self.highest)

    def update(self, slots: Tensor, errors: Tensor) -> None:
        values = (errors + _LEAST) ** self.exponent
        self.highest.copy_((0.999 * self.highest).maximum(values.max()))
        self._set(slots, values)

    def _set(self, slots: Tensor, values: Tensor) -> None:
        # By the larger, where a slot was drawn twice: plain assignment would leave that to chance.
        self.values.view(-1).scatter_reduce_(0, slots, values.expand(len(slots)), "amax", include_self=False)
        self.sums[slots // _BLOCK] = self.values[slots // _BLOCK].sum(1)

    def sample(self, size: int, correction: float, generator: torch.Generator) -> tuple[Tensor, Tensor]:
        """Slots; and weights, up to a factor, that undo the bias of the draw to the power of `correction`."""
        shares = 1 - torch.rand(2, size, generator=generator, device=self.sums.device)
        totals = self.sums.cumsum(0)
        block = torch.searchsorted(totals, shares[0] * totals[-1])
        totals = self.values[block].cumsum(1)
        slots = block * _BLOCK + torch.searchsorted(totals, shares[1, :, None] * totals[:, -1:])[:, 0]
        return slots, self.values.view(-1)[slots] ** -correction
