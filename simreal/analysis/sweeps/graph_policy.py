"""A bundle's own graph, run by ONNX Runtime as the policy of many worlds."""

import logging
from contextlib import suppress
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch
from onnx import helper, numpy_helper
from torch import Tensor

from simreal._util.errors import SimrealError, unknown
from simreal.bundle.c_compiler import OPERATORS
from simreal.control.actor import Actor
from simreal.control.observer import Tensors
from simreal.learning.environment import Environment
from simreal.runtime.controller import next_state_name, reading_name, state_name
from simreal.spec.manifest import Manifest

Arrays = dict[str, np.ndarray]
_CHECKED_ROWS = 8

log = logging.getLogger(__name__)


class GraphPolicy(Actor):
    """It reads the raw readings, as on a robot. Its memory is the graph's state, which also holds its action."""

    def __init__(self, manifest: Manifest, content: bytes, environment: Environment) -> None:
        super().__init__()
        interface = environment.interface
        model = onnx.load_from_string(content)
        described = (manifest.inputs, manifest.outputs, manifest.dt)
        if described != (interface.elements, interface.outputs.names, interface.dt):
            raise SimrealError("The bundle's simulation does not fit its controller. Copy or export the bundle again.")
        if any(each.data_location == onnx.TensorProto.EXTERNAL for each in model.graph.initializer):
            raise SimrealError("The bundle's graph keeps weights in other files, which export never does.")
        if unlisted := [node.op_type for node in model.graph.node if node.op_type not in OPERATORS]:
            raise unknown("operator in the bundle's graph:", unlisted[0], sorted(OPERATORS))
        self.environment = environment
        self.state_sizes = manifest.state
        self.memory_size = sum(self.state_sizes.values())
        self.single = _session(model)
        self.batched = self._checked_batch(model, environment.num_worlds)

    def forward(self, view: Tensors) -> tuple[Tensor, Tensor]:
        sizes = list(self.state_sizes.values())
        inputs = {reading_name(name): rows for name, rows in self.environment.readings.items()}
        inputs |= zip(map(state_name, self.state_sizes), view["memory"].split(sizes, 1), strict=True)
        arrays = {name: rows.float().contiguous().numpy()[:, None] for name, rows in inputs.items()}
        worlds = len(view["memory"])
        memory = torch.from_numpy(self._at_once(self.batched, arrays) if self.batched else self._by_row(arrays, worlds))
        return dict(zip(self.state_sizes, memory.split(sizes, 1), strict=True))["last_action"], memory

    def _at_once(self, session: onnxruntime.InferenceSession, inputs: Arrays) -> np.ndarray:
        """The next state, as [rows, numbers]. A part of it that is constant has no batch axis."""
        parts = session.run([next_state_name(name) for name in self.state_sizes], inputs)
        rows = len(next(iter(inputs.values())))
        return np.hstack([np.broadcast_to(part, (rows, 1, part.shape[-1]))[:, 0] for part in parts])

    def _by_row(self, inputs: Arrays, count: int) -> np.ndarray:
        rows = ({name: values[row] for name, values in inputs.items()} for row in range(count))
        return np.vstack([self._at_once(self.single, row) for row in rows])

    def _checked_batch(self, model: onnx.ModelProto, worlds: int) -> onnxruntime.InferenceSession | None:
        """The graph with a batch axis, if that agrees with the original on random inputs."""
        rng = np.random.default_rng(0)
        inputs = {port.name: rng.random((worlds, *port.shape), np.float32) for port in self.single.get_inputs()}
        expected = self._by_row(inputs, min(worlds, _CHECKED_ROWS))
        with suppress(Exception):  # ONNX Runtime's errors have no narrower base class
            session = _session(with_batch_axis(model, worlds))
            if np.allclose(self._at_once(session, inputs)[: len(expected)], expected, rtol=1e-3, atol=1e-4):
                return session
        log.warning("The bundle's graph cannot take a batch, so it runs one world at a time, which is slower.")
        return None


def _session(model: onnx.ModelProto) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # the physics has the other cores
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])


def with_batch_axis(model: onnx.ModelProto, size: int) -> onnx.ModelProto:
    """A copy of a graph that was traced for one robot, in which an input of shape [1, n] has the shape [size, 1, n].

    The traced axis of size 1 cannot simply grow: a symmetric policy stacks its mirror image along it, and a hierarchy
    its goal spaces. So every tensor that depends on an input gets a new axis in front, as under `vmap`.
    """
    model = onnx.shape_inference.infer_shapes(model, data_prop=True)
    graph = model.graph
    shapes = {each.name: list(each.dims) for each in graph.initializer}
    for each in (*graph.input, *graph.value_info, *graph.output):
        shapes[each.name] = [dim.dim_value for dim in each.type.tensor_type.shape.dim]
    constants = {each.name: each for each in graph.initializer}
    batched = {each.name for each in graph.input}
    nodes: list[onnx.NodeProto] = []

    def constant(values: Any) -> str:
        name = f"batch.constant.{len(graph.initializer)}"
        graph.initializer.append(numpy_helper.from_array(np.array(values, np.int64), name))
        return name

    def shaped(operator: str, name: str, shape: list[int], result: str = "") -> str:
        nodes.append(helper.make_node(operator, [name, constant(shape)], [result or f"batch.{len(nodes)}"]))
        return nodes[-1].output[0]

    for node in graph.node:
        inputs, result = list(node.input), node.output[0]
        if batched.isdisjoint(inputs):
            nodes.append(node)
            continue
        batched.update(node.output)
        match node.op_type:
            case "Gemm" | "Conv":  # their first axis is already one of independent rows
                for at in (at for at, name in enumerate(inputs) if name in batched):
                    node.input[at] = shaped("Reshape", inputs[at], [-1, *shapes[inputs[at]][1:]])
                node.output[0] = f"batch.rows.{result}"
                nodes.append(node)
                shaped("Reshape", node.output[0], [size, *shapes[result]], result)
                continue
            case "Reshape":
                node.input[1] = constant([size, *shapes[result]])
            case "Slice" | "Squeeze" | "Unsqueeze" | "ReduceSum" if len(inputs) > 1:
                at = 3 if node.op_type == "Slice" else 1
                axes = numpy_helper.to_array(constants[inputs[at]])
                node.input[at] = constant(axes + (axes >= 0))
            case "Concat":
                for at in (at for at, name in enumerate(inputs) if name not in batched):
                    node.input[at] = shaped("Expand", inputs[at], [size, *shapes[inputs[at]]])
            case "Gather":
                pass
            case _:  # broadcasting aligns the last axes, so the batch axis must lie before all of the result's
                for at, name in enumerate(inputs):
                    if name in batched and (missing := len(shapes[result]) - len(shapes[name])) > 0:
                        node.input[at] = shaped("Reshape", name, [size, *[1] * missing, *shapes[name]])
        for attribute in node.attribute if inputs[0] in batched or node.op_type == "Concat" else ():
            if attribute.name == "axis" and attribute.i >= 0:
                attribute.i += 1
            elif attribute.name == "perm":
                attribute.ints[:] = [0, *(axis + 1 for axis in attribute.ints)]
        nodes.append(node)

    for port in (*graph.input, *graph.output):
        port.type.tensor_type.ClearField("shape")
    graph.CopyFrom(helper.make_graph(nodes, graph.name, graph.input, graph.output, graph.initializer))
    return model
