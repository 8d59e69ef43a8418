"""The network as its toolkit wrote it, run by that format's own runtime."""

import math
from abc import ABC, abstractmethod
from collections.abc import MutableSequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime

from simreal._util.errors import SimrealError, listed, one_line
from simreal.bundle.importing.network import Network, require_operators
from simreal.bundle.importing.trackers import TIME_STEP, split_off_clip

MAX_BYTES = 100_000_000
State = list[np.ndarray]


class Source(ABC):
    path: Path
    metadata: dict[str, str]
    ports: list[str]
    """The names by which its toolkit can be told."""
    width: int
    action_size: int
    clip: dict[str, np.ndarray] | None = None
    """The arrays of a clip that its graph holds."""

    @abstractmethod
    def run(self, observation: np.ndarray, state: State | None) -> tuple[np.ndarray, State]:
        """One step's action, and the next recurrent state. That is None when an episode starts."""

    @abstractmethod
    def network(self) -> Network:
        """The same function, in a form that can be traced."""


def require_size(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise SimrealError(f"{path} is larger than the {MAX_BYTES // 10**6} MB that a policy may be.")


class OnnxSource(Source):
    def __init__(self, path: Path) -> None:
        self.path = path
        self.model = _load(path)
        self.metadata = {each.key: each.value for each in self.model.metadata_props}
        if any(port.name == TIME_STEP for port in self.model.graph.input):
            require_operators(self.model, path)
            self.model, self.clip = split_off_clip(self.model)
        self.shapes, self.states, self.action = pair_ports(self.model, path)
        self.observation = next(name for name in self.shapes if name not in self.states)
        self.ports = [self.observation, self.action]
        self.width = math.prod(self.shapes[self.observation])
        require_operators(self.model, path)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 4
        try:
            content = self.model.SerializeToString()
            self.session = onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
            self.action_size = len(self.run(np.zeros(self.width), None)[0])
        except Exception as error:  # ONNX Runtime's errors have no narrower base class
            raise SimrealError(f"ONNX Runtime cannot run {path}: {one_line(error)}.") from None

    def run(self, observation: np.ndarray, state: State | None) -> tuple[np.ndarray, State]:
        state = state or [np.zeros(self.shapes[name], np.float32) for name in self.states]
        feed = dict(zip(self.states, state, strict=True))
        feed[self.observation] = observation.astype(np.float32).reshape(self.shapes[self.observation])
        action, *state = self.session.run([self.action, *self.states.values()], feed)
        return action.ravel(), state

    def network(self) -> Network:
        return Network(self.model, self.shapes, self.states, self.action)


def _load(path: Path) -> onnx.ModelProto:
    require_size(path, path.stat().st_size)
    try:
        model = onnx.load(path, format="protobuf", load_external_data=False)
    except Exception as error:  # protobuf's own
        is_pointer = path.read_bytes().startswith(b"version https://git-lfs")
        cause = "it is a pointer of Git LFS. Run `git lfs pull`" if is_pointer else one_line(error)
        raise SimrealError(f"{path} is not an ONNX file: {cause}.") from None
    if not model.graph.output:
        raise SimrealError(f"{path} holds no network. Copy or export it again.")
    if not _has_only_text(model):
        raise SimrealError(f"{path} is damaged: one of its names is not text. Copy or export it again.")
    tensors = [*model.graph.initializer, *(each.t for node in model.graph.node for each in node.attribute)]
    side_files = {entry.value for each in tensors for entry in each.external_data if entry.key == "location"}
    for name in side_files:
        file = path.parent / name
        if not file.resolve().is_relative_to(path.parent.resolve()):
            raise SimrealError(f"{path} takes weights from {name}, which is outside its folder. Export it again.")
        if not file.is_file():
            raise SimrealError(f"{path} keeps its weights in {name}, which is missing. Put that file beside it.")
        require_size(file, file.stat().st_size)
    try:
        onnx.load_external_data_for_model(model, str(path.parent))
    except (onnx.checker.ValidationError, ValueError, OSError) as error:
        raise SimrealError(
            f"The weights of {path} in {listed(side_files)} cannot be read: {one_line(error)}."
        ) from None
    return model


def _has_only_text(message: Any) -> bool:
    """protobuf hands over a string that is not UTF-8 as bytes."""
    for field, value in message.ListFields():
        if field.type in (field.TYPE_STRING, field.TYPE_MESSAGE):
            values = value if isinstance(value, MutableSequence) else [value]
            if not all(
                isinstance(each, str) or (not isinstance(each, bytes) and _has_only_text(each)) for each in values
            ):
                return False
    return True


def pair_ports(model: onnx.ModelProto, path: Path) -> tuple[dict[str, list[int]], dict[str, str], str]:
    """The shape of each input, the output that carries on each recurrent input, and the output that is the action."""

    def shape(port: onnx.ValueInfoProto) -> list[int]:
        return [axis.dim_value or 1 for axis in port.type.tensor_type.shape.dim]  # an open axis is the batch

    weights = {each.name for each in model.graph.initializer}
    inputs = {port.name: shape(port) for port in model.graph.input if port.name not in weights}
    outputs = {port.name: shape(port) for port in model.graph.output}
    action = next((name for name in outputs if "action" in name.lower()), next(iter(outputs)))
    del outputs[action]
    states = {}
    for name in inputs:
        by_name = [each for each in (name.replace("_in", "_out"), f"next_{name}", f"{name}_out") if each in outputs]
        by_shape = [each for each in outputs if outputs[each] == inputs[name] and name != next(iter(inputs))]
        if partners := by_name or by_shape:
            states[name] = partners[0]
            del outputs[partners[0]]
    if len(observations := [name for name in inputs if name not in states]) != 1:
        raise SimrealError(
            f"{path} has the inputs {listed(observations) or '(none)'}, besides any recurrent state. "
            "Export it with one observation."
        )
    return inputs, states, action
