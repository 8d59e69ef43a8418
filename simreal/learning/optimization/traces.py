"""A CPU's counterpart of a CUDA graph: the kernels that a function ran, replayed by TorchScript's interpreter.

A replay has no Python, no autograd and no hold on the interpreter's lock, so two can run on two cores. The rules are
those of `graphs.py`. It is built through private names of torch, for a SAC update of 3.5 ms in place of 6.
"""

from collections import Counter
from collections.abc import Callable, Hashable
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from simreal._util.tape import place_of
from simreal.control.observer import Tensors
from simreal.learning.optimization.graphs import WARM_UPS, Step

_ATEN = torch.ops.aten
_PASSED_AS_INT = (torch.dtype, torch.layout, torch.memory_format)


class _Recorder(TorchDispatchMode):
    """Knows a tensor by its place in memory, and so keeps all alive.

    One that it did not see being made, such as a weight, is a constant of the graph, which shares its memory. Views of
    those cost a replay nothing, so a weight's cast and an empty buffer are allocated once, and are constants too.
    """

    def __init__(self, batch: Tensors) -> None:
        super().__init__()
        self.graph: Any = torch._C.Graph()
        self.made = {place_of(rows): self._add_input(torch._C.TensorType.get()) for rows in batch.values()}
        self.alive: list[Tensor] = []
        self.given: dict[Hashable, Any] = {}
        self.inputs: list[Any] = []
        """Those after the batch: generators and types."""

    def _add_input(self, kind: Any) -> Any:
        return self.graph.addInput().setType(kind)

    def _given(self, key: Hashable, thing: Any, kind: Any) -> Any:
        if key not in self.given:
            self.given[key] = self._add_input(kind)
            self.inputs.append(thing)
        return self.given[key]

    def value(self, thing: Any, kind: Any) -> Any:
        """`kind` is the type that a kernel's schema asks for."""
        if isinstance(kind, torch._C.OptionalType) and thing is not None:
            kind = kind.getElementType()
        if isinstance(kind, torch._C.TensorType) and not isinstance(thing, Tensor | None):
            thing = torch.tensor(thing)
        if isinstance(thing, Tensor):
            place = place_of(thing)
            if place not in self.made and place not in self.given:
                self.given[place] = self.graph.insertConstant(thing.detach())
            return self.made.get(place) or self.given[place]
        if isinstance(thing, list | tuple):
            items = [self.value(each, kind.getElementType()) for each in thing]
            return self._append("prim::ListConstruct", items, [kind])[0]
        if isinstance(thing, torch.Generator):
            return self._given(thing, thing, kind)
        if isinstance(thing, _PASSED_AS_INT):
            return self._given(thing, thing, torch._C.IntType.get())
        return self.graph.insertConstant(float(thing) if isinstance(kind, torch._C.FloatType) else thing)

    def _append(self, name: str, inputs: list[Any], kinds: list[Any]) -> list[Any]:
        node = self.graph.appendNode(self.graph.create(name, inputs, len(kinds)))
        return [output.setType(kind) for output, kind in zip(node.outputs(), kinds, strict=True)]

    def __torch_dispatch__(self, kernel: Any, types: Any, arguments: Any = (), keywords: Any = None) -> Any:
        keywords = keywords or {}
        result = kernel(*arguments, **keywords)
        if torch.Tag.data_dependent_output in kernel.tags:
            raise RuntimeError(f"{kernel} hands a value to Python, which a replay would not see.")
        if kernel is _ATEN.empty_like.default:
            self.alive.append(result)
        elif kernel is _ATEN._to_copy.default and place_of(arguments[0]) not in self.made:
            self._add_call(_ATEN.copy_.default, (result, arguments[0]), {}, result)
        elif not kernel.is_view or self._is_new_view(result, arguments[0]):
            self._add_call(kernel, arguments, keywords, result)
        return result

    def _is_new_view(self, view: Any, source: Tensor) -> bool:
        return place_of(source) in self.made and not (isinstance(view, Tensor) and place_of(view) in self.made)

    def _add_call(self, kernel: Any, arguments: Any, keywords: Any, result: Any) -> None:
        schema = kernel._schema
        named = dict(zip((each.name for each in schema.arguments), arguments, strict=False)) | keywords
        inputs = [self.value(named.get(each.name, each.default_value), each.type) for each in schema.arguments]
        outputs = self._append(schema.name, inputs, [each.type for each in schema.returns])
        for output, made in zip(outputs, result if isinstance(result, tuple) else [result], strict=False):
            if not schema.is_mutable:
                self._remember(output, made)

    def _remember(self, output: Any, made: Any) -> None:
        if isinstance(made, list):
            parts = self._append("prim::ListUnpack", [output], [torch._C.TensorType.get()] * len(made))
            for part, each in zip(parts, made, strict=True):
                self._remember(part, each)
        elif made is not None:
            self.made[place_of(made)] = output
            self.alive.append(made)


def _record(step: Step, batch: Tensors) -> tuple[Step, Tensors]:
    """A replay of `step`, and the results of running it once."""
    with (recorder := _Recorder(batch)):
        results = step(batch)
    recorder.graph.registerOutput(recorder.value(list(results.values()), torch._C.ListType.ofTensors()))
    function: Callable[..., list[Tensor]] = torch._C._create_function_from_graph("step", recorder.graph)
    names, inputs = list(results), recorder.inputs

    def replay(batch: Tensors) -> Tensors:
        with torch.inference_mode(), torch.jit.optimized_execution(False):
            return dict(zip(names, function(*batch.values(), *inputs), strict=True))

    return replay, results


class Traces:
    """A trace for each key and layout of batch. A result that began as an empty buffer lasts until the next replay."""

    def __init__(self) -> None:
        self.calls: Counter[Hashable] = Counter()
        self.replays: dict[Hashable, Step] = {}

    def run(self, key: Hashable, step: Step, batch: Tensors) -> Tensors:
        key = key, *((name, rows.shape, rows.stride()) for name, rows in batch.items())
        if key in self.replays:
            return self.replays[key](batch)
        self.calls[key] += 1
        if self.calls[key] <= WARM_UPS:
            return step(batch)
        self.replays[key], results = _record(step, batch)
        return results
