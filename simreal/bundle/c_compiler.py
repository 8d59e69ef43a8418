"""Compiling a bundle's graph to plain C loops over fixed arrays.

Every tensor is a run of floats in some array. An operator that only rearranges elements is evaluated on their indices
at compile time, which leaves a few copies or no code at all.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from simreal._util.errors import SimrealError

SCRATCH = "s->scratch"
_RESHAPES = ("Reshape", "Squeeze", "Unsqueeze", "Identity", "Cast")
_MOVES = ("Concat", "Slice", "Split", "Gather", "GatherND", "Expand", *_RESHAPES)
_FORMULAS = {
    "Add": "{0} + {1}",
    "Sub": "{0} - {1}",
    "Mul": "{0} * {1}",
    "Div": "{0} / {1}",
    "Pow": "powf({0}, {1})",
    "Neg": "-{0}",
    "Reciprocal": "1.0f / {0}",
    "Abs": "fabsf({0})",
    "Sqrt": "sqrtf({0})",
    "Exp": "expf({0})",
    "Log": "logf({0})",
    "Equal": "(float)({0} == {1})",
    "Less": "(float)({0} < {1})",
    "Greater": "(float)({0} > {1})",
    "LessOrEqual": "(float)({0} <= {1})",
    "GreaterOrEqual": "(float)({0} >= {1})",
    "Where": "{0} != 0.0f ? {1} : {2}",
    "Not": "1.0f - {0}",
    "And": "{0} * {1}",
    "Or": "fmaxf({0}, {1})",
    "Floor": "floorf({0})",
    # A NaN must pass through, so that the last check sees it.
    "Min": "{0} < {1} || isnan({0}) ? {0} : {1}",
    "Max": "{0} > {1} || isnan({0}) ? {0} : {1}",
    "Relu": "{0} < 0.0f ? 0.0f : {0}",
    "Elu": "{0} < 0.0f ? expm1f({0}) : {0}",
    "Tanh": "tanhf({0})",
    "Sigmoid": "0.5f + 0.5f * tanhf(0.5f * {0})",
    "Sin": "sinf({0})",
    "Cos": "cosf({0})",
}
# The initial value of the result {0}, and its next value after the element {1}.
_REDUCTIONS = {
    "ReduceSum": (0.0, "{0} + {1}"),
    "ReduceMean": (0.0, "{0} + {1}"),
    "ReduceL2": (0.0, "{0} + {1} * {1}"),
    "ReduceMin": (math.inf, "{1} < {0} || isnan({1}) ? {1} : {0}"),
    "ReduceMax": (-math.inf, "{1} > {0} || isnan({1}) ? {1} : {0}"),
}
_OTHERS = ("Clip", "ArgMax", "Softmax", "Gemm", "MatMul", "Conv", "Transpose")
OPERATORS = frozenset({*_MOVES, *_FORMULAS, *_REDUCTIONS, *_OTHERS})
"""The ONNX operators that a bundle may use."""
_SPARSE = 0.15  # a matrix with no larger a share of nonzeros is stored as a list of them


@dataclass(eq=False)
class Array:
    """A C array. An unnamed one is allocated in the scratch space for as long as it is in use."""

    size: int
    name: str = ""
    content: np.ndarray | None = None
    start: int = 0


@dataclass(frozen=True)
class Value:
    array: Array
    shape: tuple[int, ...]
    offset: int = 0

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def constant(self) -> np.ndarray | None:
        content = self.array.content
        return None if content is None else content[self.offset : self.offset + self.size].reshape(self.shape)

    def at(self, index: str | int) -> str:
        start = self.array.start + self.offset
        place = start + index if isinstance(index, int) else f"{start} + {index}" if start else index
        return f"{self.array.name}[{place}]"


@dataclass
class Program:
    tables: dict[str, np.ndarray] = field(default_factory=dict)
    scratch: int = 1
    lines: list[str] = field(default_factory=list)
    results: dict[str, str] = field(default_factory=dict)
    """For each output of the graph, its first float."""
    multiplications: int = 0


def compile_graph(model: onnx.ModelProto, inputs: dict[str, str]) -> Program:
    """`inputs` gives the name of the C array that holds each input of the graph."""
    return _Compiler(model, inputs).finish()


class _Compiler:
    def __init__(self, model: onnx.ModelProto, inputs: dict[str, str]) -> None:
        self.model = model
        self.program = Program()
        self.steps: list[tuple[list[Value], Callable[[], str]]] = []
        """The values that each step touches, and its code, which can only be written once they have places."""
        self.values = {each.name: _constant(numpy_helper.to_array(each)) for each in model.graph.initializer}
        for port in model.graph.input:
            shape = tuple(axis.dim_value for axis in port.type.tensor_type.shape.dim)
            self.values[port.name] = Value(Array(math.prod(shape), inputs[port.name]), shape)
        for node in model.graph.node:
            results = self._compile(node, [self.values.get(name) for name in node.input])
            self.values |= zip(node.output, results, strict=True)

    def _compile(self, node: onnx.NodeProto, sources: list[Any]) -> list[Value]:
        kind = node.op_type
        options = {each.name: helper.get_attribute_value(each) for each in node.attribute}
        has_constant_arguments = all(each is None or each.constant is not None for each in sources[1:])
        if kind == "Concat" or (kind in _MOVES and has_constant_arguments):
            return self._move(node, sources)
        if kind == "Gather" and sources[0].constant is not None and sources[1].size == 1 and not options.get("axis"):
            return [self._look_up(*sources)]
        if kind in _REDUCTIONS and has_constant_arguments and not options.get("noop_with_empty_axes"):
            return [self._reduce(kind, options.get("keepdims", 1), *sources)]
        is_unscaled = options.get("alpha", 1) == options.get("beta", 1) == 1
        if kind in ("Gemm", "MatMul") and is_unscaled and not options.get("transA"):
            return [self._multiply(bool(options.get("transB")), *sources)]
        if kind == "Conv" and not any(options["pads"]) and {options["group"], *options["dilations"]} == {1}:
            return [self._convolve(options["strides"], *sources)]
        if kind == "Transpose":
            return [self._transpose(sources[0], options["perm"])]
        if kind == "Clip":
            low, high = [*sources[1:], None, None][:2]
            clipped = self._map("{0} < {1} ? {1} : {0}", [sources[0], low]) if low else sources[0]
            return [self._map("{0} > {1} ? {1} : {0}", [clipped, high]) if high else clipped]
        if kind == "ArgMax" and sources[0].size == sources[0].shape[options.get("axis", 0)]:
            return [self._argmax(sources[0], options.get("keepdims", 1))]
        if kind == "Softmax" and options.get("axis", -1) in (-1, len(sources[0].shape) - 1):
            return [self._softmax(sources[0])]
        if kind in _FORMULAS and (len(sources) <= 2 or kind == "Where") and is_unscaled:
            return [self._map(_FORMULAS[kind], sources)]
        raise SimrealError(f"The policy uses {kind} in a way that cannot be written as C.")

    def _move(self, node: onnx.NodeProto, sources: list[Any]) -> list[Value]:
        if node.op_type == "Cast":  # only booleans and indices are cast, and those are floats here already
            return sources
        moved = sources if node.op_type == "Concat" else sources[:1]
        firsts = np.cumsum([0, *(each.size for each in moved)])
        feed = {name: each and each.constant for name, each in zip(node.input, sources, strict=True)}
        labelled = onnx.NodeProto()
        labelled.CopyFrom(node)
        for place, (each, first) in enumerate(zip(moved, firsts, strict=False)):
            labelled.input[place] = f"moved {place}"
            feed[f"moved {place}"] = first + np.arange(each.size).reshape(each.shape)
        opsets = {each.domain: each.version for each in self.model.opset_import}
        outputs: Any = ReferenceEvaluator(labelled, opsets=opsets).run(None, feed)
        return [self._gather(moved, firsts, indices) for indices in outputs]

    def _gather(self, sources: list[Value], firsts: np.ndarray, indices: np.ndarray) -> Value:
        flat = indices.ravel()
        owners = np.searchsorted(firsts, flat, side="right") - 1
        starts = np.flatnonzero((np.diff(flat, prepend=-2) != 1) | (np.diff(owners, prepend=-1) != 0)).tolist()
        runs = [(start, sources[owners[start]], int(flat[start] - firsts[owners[start]])) for start in starts]
        if len(runs) == 1:
            return replace(runs[0][1], shape=indices.shape, offset=runs[0][1].offset + runs[0][2])
        target = _temporary(indices.shape)
        for (start, source, first), end in zip(runs, [*starts[1:], len(flat)], strict=False):
            self._emit({}, [target, source], [start, first], f"memcpy(&{{}}, &{{}}, {end - start} * sizeof(float));")
        return target

    def _look_up(self, table: Value, index: Value) -> Value:
        """One row. An index that is out of range, or not a number, reads nothing outside the table."""
        target = _temporary((*index.shape, *table.shape[1:]))
        row = f"({{2}} >= 0.0f && {{2}} < {table.shape[0]}.0f ? (int){{2}} : 0)"
        statement = f"memcpy(&{{0}}, &{{1}} + {row} * {target.size}, {target.size} * sizeof(float));"
        self._emit({}, [target, table, index], [0, 0, 0], statement)
        return target

    def _map(self, formula: str, sources: list[Value], shape: tuple[int, ...] = ()) -> Value:
        target = _temporary(np.broadcast_shapes(shape, *(each.shape for each in sources)))
        is_flat = all(each.size in (1, target.size) for each in sources)
        loops = {"i": target.size} if is_flat else {f"i{axis}": size for axis, size in enumerate(target.shape)}

        def index(value: Value) -> str | int:
            if value.size == 1 or is_flat:
                return 0 if value.size == 1 else "i"
            strides = np.broadcast_to(np.empty(value.shape, np.int8), target.shape).strides
            return " + ".join(f"{name} * {by}" for name, by in zip(loops, strides, strict=True) if by)

        operands = [target, *sources]
        self._emit(loops, operands, [*map(index, operands)], "{0} = " + formula.format("{1}", "{2}", "{3}") + ";")
        return target

    def _multiply(self, transposed: bool, left: Value, right: Value, bias: Value | None = None) -> Value:
        if right.constant is not None:
            right = _constant(right.constant.T if transposed else right.constant)
        if len(right.shape) != 2 or (transposed and right.constant is None):
            raise SimrealError("The policy has a matrix product that cannot be written as C.")
        inner, columns = right.shape
        weights = right.constant
        rows = left.size // inner
        target = self._map("{0}", [bias or _constant(np.zeros(1))], (*left.shape[:-1], columns))
        operands = [target, left, right]
        sizes = f"{rows}, {inner}, {columns}"
        if weights is not None and np.count_nonzero(weights) <= _SPARSE * weights.size and max(weights.shape) < 2**16:
            places = np.argwhere(weights)
            operands[2:] = _constant(weights[weights != 0]), _constant(places.astype(np.uint16))
            sizes += f", {len(places)}"
        name = "add_sparse_product" if len(operands) > 3 else "add_product"
        self.program.multiplications += rows * operands[2].size
        if operands[2].size:
            self._emit({}, operands, [0] * len(operands), f"{name}({'&{}, ' * len(operands)}{sizes});")
        return target

    def _emit(self, loops: dict[str, int], operands: list[Value], indices: Sequence[str | int], statement: str) -> None:
        """Adds a C statement inside nested loops. Its placeholders stand for the operands at those indices."""
        heads = "".join(f"for (int {name} = 0; {name} < {size}; {name}++) " for name, size in loops.items())
        self.steps.append((operands, lambda: heads + statement.format(*map(Value.at, operands, indices))))

    def _reduce(self, kind: str, keepdims: int, source: Value, axes: Value | None = None) -> Value:
        is_reduced = np.zeros(len(source.shape), bool)
        is_reduced[axes.constant if axes and axes.size else ...] = True
        initial, formula = _REDUCTIONS[kind]
        target = self._map("{0}", [_constant(np.array(initial))], tuple(np.where(is_reduced, 1, source.shape).tolist()))
        loops = {f"i{axis}": size for axis, size in enumerate(source.shape)}
        indices = [_offset(target, np.where(is_reduced, "0", list(loops))), _offset(source, loops)]
        self._emit(loops, [target, source], indices, "{0} = " + formula + ";")
        if kind == "ReduceMean":
            target = self._map(f"{{0}} / {source.size // target.size}.0f", [target])
        if kind == "ReduceL2":
            target = self._map(_FORMULAS["Sqrt"], [target])
        return target if keepdims else replace(target, shape=tuple(np.compress(~is_reduced, source.shape).tolist()))

    def _transpose(self, source: Value, order: list[int]) -> Value:
        target = _temporary(tuple(source.shape[axis] for axis in order))
        loops = {f"i{axis}": source.shape[axis] for axis in order}
        self._emit(loops, [target, source], [_offset(target, loops), _offset(source, sorted(loops))], "{} = {};")
        return target

    def _convolve(self, strides: list[int], source: Value, weight: Value, bias: Value | None = None) -> Value:
        channels, inputs, *kernel = weight.shape
        height, width = ((np.subtract(source.shape[2:], kernel) // strides) + 1).tolist()
        offsets = replace(bias, shape=(channels, 1, 1)) if bias else _constant(np.zeros(1))
        target = self._map("{0}", [offsets], (1, channels, height, width))
        loops = {"o": channels, "c": inputs, "v": kernel[0], "u": kernel[1], "y": height, "x": width}
        under = "0", "c", f"(y * {strides[0]} + v)", f"(x * {strides[1]} + u)"
        indices = [_offset(target, "0oyx"), _offset(weight, "ocvu"), _offset(source, under)]
        self._emit(loops, [target, weight, source], indices, "{} += {} * {};")
        self.program.multiplications += math.prod(loops.values())
        return target

    def _argmax(self, source: Value, keepdims: int) -> Value:
        target = _temporary((1,) * (len(source.shape) - 1 + keepdims))
        self._emit({}, [target, source], [0, 0], f"{{}} = (float)largest(&{{}}, {source.size});")
        return target

    def _softmax(self, source: Value) -> Value:
        target = _temporary(source.shape)
        sizes = f"{source.size // source.shape[-1]}, {source.shape[-1]}"
        self._emit({}, [target, source], [0, 0], f"softmax(&{{}}, &{{}}, {sizes});")
        return target

    def finish(self) -> Program:
        """Outputs get arrays of their own: one may be a part of the old state, which is about to be replaced."""
        results = {port.name: self._map("{0}", [self.values[port.name]]) for port in self.model.graph.output}
        touched = [[each.array for each in values] for values, _ in self.steps]
        last_use = {array: step for step, arrays in enumerate(touched) for array in arrays}
        last_use |= {each.array: len(touched) for each in results.values()}
        placed: list[Array] = []
        for step, arrays in enumerate(touched):
            placed = [array for array in placed if last_use[array] >= step]
            for array in (each for each in arrays if not each.name):
                if array.content is None:
                    array.name = SCRATCH
                    array.start = _first_gap(placed, array.size)
                    placed.append(array)
                    self.program.scratch = max(self.program.scratch, array.start + array.size)
                else:
                    array.name = self._table(array.content)
        self.program.lines = [write() for _, write in self.steps]
        self.program.results = {name: each.at(0) for name, each in results.items()}
        return self.program

    def _table(self, content: np.ndarray) -> str:
        """Equal constants are stored once, as the weights of a network that runs twice are."""
        content = content if content.dtype == np.uint16 else content.astype(np.float32)
        for name, table in self.program.tables.items():
            if table.dtype == content.dtype and np.array_equal(table, content):
                return name
        self.program.tables[name := f"table{len(self.program.tables)}"] = content
        return name


def _offset(value: Value, indices: Iterable[str]) -> str:
    return " + ".join(f"{index} * {math.prod(value.shape[axis + 1 :])}" for axis, index in enumerate(indices)) or "0"


def _temporary(shape: tuple[int, ...]) -> Value:
    return Value(Array(math.prod(shape)), tuple(shape))


def _constant(content: np.ndarray) -> Value:
    return Value(Array(content.size, content=content.ravel()), content.shape)


def _first_gap(placed: list[Array], size: int) -> int:
    start = 0
    for array in sorted(placed, key=lambda each: each.start):
        if array.start - start >= size:
            break
        start = max(start, array.start + array.size)
    return start
