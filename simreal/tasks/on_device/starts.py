"""A stock of start states on the device, so that a reset there is only a choice of rows."""

from typing import TYPE_CHECKING

import torch
from torch import Tensor

from simreal._util.tape import where_rows
from simreal.control.observer import Tensors
from simreal.tasks.environment import TaskEnvironment
from simreal.tasks.on_device.recording import rows_on_host

if TYPE_CHECKING:
    from simreal.sim.warp_worlds import WarpWorlds

MOST_STARTS = 1024


class Starts:
    """Native worlds make them, by the task's own `reset`, each in a domain of its own.

    Each start belongs to one of the device's first worlds, and the other worlds take any. When one of those first
    worlds has ended an episode, its maker adapts to how that went, and makes a new start between two rollouts.
    """

    def __init__(self, makers: TaskEnvironment, engine: "WarpWorlds", live: Tensors, view: Tensors) -> None:
        """`live` and `view` are the device's rows, which resets write to."""
        self.makers = makers
        self.engine = engine
        self.count = makers.num_worlds
        self.live = live
        self.view_names = [name for name in view if name != "memory"]
        self.targets = live | {f"view.{name}": view[name] for name in self.view_names}
        self.stock = {name: rows[: self.count].clone() for name, rows in self.targets.items()}
        kept = [f"task.{name}" for name, lasts in makers.remembered.items() if not lasts]
        self.endings = {name: self.stock[name].clone() for name in live if name in kept or name.startswith("field.")}
        self.has_ended = torch.zeros(self.count, dtype=torch.bool, device=view["observation"].device)
        self._make(torch.arange(self.count))

    def reset(self, done: Tensor, rows: Tensors, generator: torch.Generator) -> None:
        """Write `rows`, which are how a step left the worlds, but for new starts where it was their last."""
        first = slice(self.count)
        for name, ending in self.endings.items():
            ending.copy_(where_rows(done[first], rows[name][first], ending))
        self.has_ended |= done[first]
        own = torch.arange(len(done), device=done.device)
        chosen = own.where(
            own < self.count, torch.randint(self.count, own.shape, generator=generator, device=own.device)
        )
        fresh = [where_rows(done, self.stock[name].index_select(0, chosen), rows[name]) for name in self.targets]
        for target, values in zip(self.targets.values(), fresh, strict=True):
            target.copy_(values)

    def renew(self) -> None:
        if not len(ids := self.has_ended.cpu().nonzero()[:, 0]):
            return
        self.has_ended.zero_()
        rows = self._rows_of_makers()
        for name, ending in self.endings.items():
            rows[name][ids] = ending.to(rows[name])[ids]
        self._make(ids)
        for name in self.makers.remembered.keys() & self.makers.task.shared_curriculum:
            for each in (self.stock, self.live):
                each[f"task.{name}"].copy_(getattr(self.makers.task, name)[:1])

    def _rows_of_makers(self) -> Tensors:
        return rows_on_host(self.makers, list(self.engine.views))

    def _make(self, ids: Tensor) -> None:
        view = self.makers.reset(ids)
        made = {name: rows[ids] for name, rows in self._rows_of_makers().items()}
        made |= {f"view.{name}": view[name] for name in self.view_names}
        made |= {f"warp.{name}": rows for name, rows in self.engine.varied_as_in(self.makers.worlds, ids).items()}
        there = ids.to(self.has_ended.device)
        for name, stock in self.stock.items():
            stock[there] = made[name].to(stock).reshape(len(ids), *stock.shape[1:])
