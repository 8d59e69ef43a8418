"""Recording the kernels that code runs on the host, to repeat them on a device without that code.

The code needs no notion of a device. It may not read a tensor's value, since a replay would not follow what it did
with that.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import partial
from itertools import groupby, zip_longest
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

_ATEN = torch.ops.aten
_INDEXING = (_ATEN.index.Tensor, _ATEN.index_put_.default, _ATEN.index_put.default)
_TAPE: ContextVar["Tape | None"] = ContextVar("tape", default=None)


class NeedsHost(Exception):
    """Its text says what the code did, as in "hands a tensor to NumPy"."""


def is_recording() -> bool:
    return _TAPE.get() is not None


def unrecorded(function: Callable[..., Sequence[Tensor]], *inputs: Tensor) -> Sequence[Tensor]:
    """Call `function`. A replay calls it again as it is, with the device's tensors."""
    tape = _TAPE.get()
    return tape.call(function, inputs) if tape else function(*inputs)


def place_of(tensor: Tensor) -> Hashable:
    """It names a tensor for as long as that is alive."""
    return tensor.data_ptr(), tensor.shape, tensor.stride(), tensor.dtype, tensor.is_conj(), tensor.is_neg()


def is_part_of(tensor: Tensor, whole: Tensor) -> bool:
    """`whole` is contiguous."""
    return 0 <= tensor.data_ptr() - whole.data_ptr() < whole.nbytes


def are_equal(first: Tensor, second: Tensor) -> bool:
    return first.shape == second.shape and bool(((first == second) | (first.isnan() & second.isnan())).all())


def where_rows(is_chosen: Tensor, chosen: Tensor, other: Tensor) -> Tensor:
    """In place of indexing by a mask of rows, which a recording cannot follow."""
    return torch.where(is_chosen.view(-1, *[1] * (other.dim() - 1)), chosen, other)


class _Slot(int):
    """Stands for a tensor that an earlier entry made."""


class _Entry(NamedTuple):
    function: Callable[..., Any]
    arguments: Any
    keywords: dict[str, Any]
    outputs: list[_Slot]
    is_kernel: bool = True


class _Constant:
    """Stands for a tensor that was there before. One that came from Python's or NumPy's numbers is a `literal`."""

    def __init__(self, tensor: Tensor, literal: bool = False) -> None:
        self.tensor = tensor
        self.literal = literal


class _NoNumPy(TorchFunctionMode):
    def __torch_function__(self, function: Any, types: Any, arguments: Any = (), keywords: Any = None) -> Any:
        if is_recording() and getattr(function, "__name__", "") in ("numpy", "tolist", "__array__"):
            raise NeedsHost("turns a tensor into a list or a NumPy array")
        return function(*arguments, **keywords or {})


class Tape(TorchDispatchMode):
    def __init__(self, watched: Iterable[Tensor] = ()) -> None:
        """NumPy may have views of the `watched` tensors. A write through one of those would not be replayed."""
        super().__init__()
        self.watched = [(each, each.clone()) for each in watched]
        self.entries: list[_Entry] = []
        self.slots: dict[Hashable, _Slot] = {}
        self.alive: list[Tensor] = []
        self.buffers: list[Tensor] = []

    @contextmanager
    def recording(self) -> Iterator[None]:
        with ExitStack() as stack, torch.no_grad(), _NoNumPy(), self:
            stack.callback(_TAPE.reset, _TAPE.set(self))
            yield
        _require_unchanged(self.watched)

    def __torch_dispatch__(self, kernel: Any, types: Any, arguments: Any = (), keywords: Any = None) -> Any:
        keywords = keywords or {}
        if not is_recording():
            return kernel(*arguments, **keywords)
        _refuse_reads(kernel, arguments)
        if kernel is _ATEN.lift_fresh.default:
            kernel, inputs = _ATEN.clone.default, (_Constant(arguments[0].clone(), literal=True),)
        else:
            inputs = self._standing_for(arguments)
        named = self._standing_for(keywords)
        is_write = kernel._schema.is_mutable and isinstance(arguments[0], Tensor)
        written = [pair for pair in self.watched if is_write and is_part_of(arguments[0], pair[0])]
        _require_unchanged(written)
        result = kernel(*arguments, **keywords)
        for tensor, known in written:
            known.copy_(tensor)
        self.entries.append(_Entry(kernel, inputs, named, self._new_slots(result)))
        return result

    def call(self, function: Callable[..., Sequence[Tensor]], inputs: Sequence[Tensor]) -> Sequence[Tensor]:
        """Its results pass through buffers, since a captured graph reads the same memory each time."""
        token = _TAPE.set(None)
        try:
            buffers = [each.clone() for each in function(*inputs)]
        finally:
            _TAPE.reset(token)
        self.buffers += buffers
        arguments = self._standing_for((list(inputs), buffers))
        self.entries.append(_Entry(partial(_fill, function), arguments, {}, [], is_kernel=False))
        return buffers

    def then(self, function: Callable[..., None], *arguments: Any) -> None:
        """End a replay with device code that gets the counterparts of `arguments`. It is captured with the kernels."""
        self.entries.append(_Entry(function, self._standing_for(arguments), {}, []))

    def _standing_for(self, arguments: Any) -> Any:
        return tree_map_only(Tensor, lambda each: self.slots.get(place_of(each), _Constant(each)), arguments)

    def _new_slots(self, result: Any) -> list[_Slot]:
        made = _tensors(result)
        slots = [_Slot(len(self.alive) + index) for index in range(len(made))]
        self.slots.update(zip(map(place_of, made), slots, strict=True))
        self.alive += made
        return slots

    def constants(self) -> list[Tensor]:
        """The tensors that it takes from outside."""
        leaves = tree_leaves([entry[1:3] for entry in self.entries])
        found = [each.tensor for each in leaves if isinstance(each, _Constant) and not each.literal]
        return [each for each in found if each.numel()]

    def first_difference(self, other: "Tape", changing: Iterable[Tensor]) -> str | None:
        """The first kernel that two recordings of the same code gave other inputs, apart from the `changing` ones."""
        known = {place_of(each) for each in (*changing, *self.buffers, *other.buffers)}

        def are_alike(first: Any, second: Any) -> bool:
            if not (isinstance(first, _Constant) and isinstance(second, _Constant)):
                return bool(first == second or (first != first and second != second))
            if first.literal:
                return are_equal(first.tensor, second.tensor)
            places = {place_of(first.tensor), place_of(second.tensor)}
            return len(places) == 1 or places <= known

        for entries in zip_longest(self.entries, other.entries):
            if None in entries:
                return "its last"
            first, second = (tree_leaves([each.is_kernel and each.function, each[1:3]]) for each in entries)
            if len(first) != len(second) or not all(map(are_alike, first, second)):
                return str(entries[0].function)
        return None

    def pieces(
        self, move: Callable[[Tensor], Tensor], generator: torch.Generator, device: torch.device
    ) -> list["Piece"]:
        """To be called in turn. `move` gives the device's counterpart of a constant."""

        def on_device(argument: Any) -> Any:
            if isinstance(argument, _Constant):
                return move(argument.tensor)
            if isinstance(argument, torch.Generator):
                return generator
            return device if isinstance(argument, torch.device) else argument

        last_uses = {slot: index for index, entry in enumerate(self.entries) for slot in _slots_in(entry)}
        values: dict[_Slot, Tensor] = {}
        steps = [
            _Step(tree_map(on_device, entry), [slot for slot in {*_slots_in(entry)} if last_uses[slot] == index])
            for index, entry in enumerate(self.entries)
        ]
        groups = groupby(steps, lambda step: step.entry.is_kernel)
        return [Piece(partial(_replay, list(group), values), is_kernel) for is_kernel, group in groups]


class Piece(NamedTuple):
    run: Callable[[], None]
    can_be_captured: bool


class _Step(NamedTuple):
    entry: _Entry
    last_used: list[_Slot]


def _replay(steps: list[_Step], values: dict[_Slot, Tensor]) -> None:
    own = set()
    for entry, last_used in steps:
        arguments, keywords = tree_map_only(_Slot, values.__getitem__, (entry.arguments, entry.keywords))
        values.update(zip(entry.outputs, _tensors(entry.function(*arguments, **keywords)), strict=True))
        own.update(entry.outputs)
        for slot in own.intersection(last_used):  # what an earlier piece made stays, for its graph writes there
            del values[slot]


def _fill(function: Callable[..., Sequence[Tensor]], inputs: list[Tensor], buffers: list[Tensor]) -> None:
    for buffer, result in zip(buffers, function(*inputs), strict=True):
        buffer.copy_(result)


def _tensors(result: Any) -> list[Tensor]:
    return [each for each in tree_leaves(result) if isinstance(each, Tensor)]


def _slots_in(entry: _Entry) -> list[_Slot]:
    return [each for each in tree_leaves(entry) if isinstance(each, _Slot)]


def _require_unchanged(pairs: list[tuple[Tensor, Tensor]]) -> None:
    if not all(are_equal(*pair) for pair in pairs):
        raise NeedsHost("writes to the state through a NumPy array")


def _refuse_reads(kernel: Any, arguments: Any) -> None:
    if kernel in _INDEXING:
        if any(each is not None and each.dtype == torch.bool for each in arguments[1]):
            raise NeedsHost("indexes by a mask, where torch.where would keep the shape")
    elif torch.Tag.dynamic_output_shape in kernel.tags:
        raise NeedsHost(f"calls {kernel.overloadpacket.__name__}, whose shape depends on values")
    elif torch.Tag.data_dependent_output in kernel.tags or kernel is _ATEN._linalg_check_errors.default:
        raise NeedsHost("reads a tensor's value in Python, as `if` and .item() do")


class DeviceMemory:
    """The device's counterpart of each of the host's tensors. Views of one memory stay views of one."""

    def __init__(self, device: torch.device, whole: Iterable[Tensor], resident: Iterable[Tensor]) -> None:
        """NumPy's views hide what they are part of, so name such arrays as `whole`. The `resident` need no copy."""
        self.device = device
        self.blocks: list[tuple[range, Tensor]] = []
        for tensor in resident:
            self._add(tensor, copy=False)
        for tensor in whole:
            self(tensor)

    def _add(self, tensor: Tensor, copy: bool) -> tuple[range, Tensor]:
        block = tensor.new_empty(0, dtype=torch.uint8).set_(tensor.untyped_storage())
        self.blocks.append((range(block.data_ptr(), block.data_ptr() + len(block)), block.to(self.device, copy=copy)))
        return self.blocks[-1]

    def __call__(self, tensor: Tensor) -> Tensor:
        if not tensor.numel():
            return tensor.to(self.device)
        found = (each for each in self.blocks if tensor.data_ptr() in each[0])
        addresses, block = next(found, None) or self._add(tensor, copy=True)
        offset = (tensor.data_ptr() - addresses.start) // tensor.element_size()
        return block.view(tensor.dtype).as_strided(tensor.shape, tensor.stride(), offset)
