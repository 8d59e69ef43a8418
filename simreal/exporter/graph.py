"""Tracing the observer and the policy into one ONNX graph of one control step."""

import logging
import warnings
from typing import Any

import onnx
import torch
from torch import Tensor, nn

from simreal.errors import SimrealError
from simreal.interface.observer import Observer, Tensors
from simreal.interface.spec import Interface
from simreal.runtime.controller import OUTPUT, next_state_name, reading_name, state_name

OPSET = 18
# Every operator here must be implemented again wherever a bundle runs without ONNX Runtime. Keep it short.
OPERATORS = frozenset(
    {
        *("Add", "Sub", "Mul", "Min", "Max", "Clip", "Floor", "Equal", "Cast", "ArgMax"),
        *("Gemm", "MatMul", "Elu", "Relu", "Tanh", "Sin", "Cos"),
        *("Concat", "Slice", "Reshape", "Identity"),
    }
)


class ControlStep(nn.Module):
    """(readings..., memory...) -> (output, next memory...)."""

    def __init__(self, interface: Interface, policy: nn.Module) -> None:
        super().__init__()
        self.observer, self.policy = Observer(interface), policy

    def step(self, readings: Tensors, memory: Tensors) -> tuple[Tensor, Tensors]:
        observation, memory = self.observer.observe(readings, memory)
        return self.observer.command(self.policy(observation), memory)

    def forward(self, *flat: Tensor) -> tuple[Tensor, ...]:
        inputs, states = self.observer.interface.inputs, self.observer.memory_sizes
        readings = dict(zip(inputs, flat[: len(inputs)], strict=True))
        output, memory = self.step(readings, dict(zip(states, flat[len(inputs) :], strict=True)))
        return output, *(memory[name] for name in states)


def trace(step: ControlStep) -> bytes:
    inputs, states = step.observer.interface.inputs, step.observer.memory_sizes
    # Each example is a tensor of its own: the exporter would take two uses of one tensor for one input.
    examples = tuple(torch.rand(1, size) for size in (*map(len, inputs.values()), *states.values()))
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                step.eval(),
                examples,
                input_names=[*map(reading_name, inputs), *map(state_name, states)],
                output_names=[OUTPUT, *map(next_state_name, states)],
                opset_version=OPSET,
                verbose=False,
            )
    finally:
        logging.disable(logging.NOTSET)
    assert program is not None
    model = program.model_proto
    graph = model.graph
    parts: list[Any] = [model, graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer]
    for part in parts:
        del part.metadata_props[:]  # stack traces, with the paths of the machine that exported
    if unlisted := sorted({node.op_type for node in graph.node} - OPERATORS):
        raise SimrealError(f"The policy needs ONNX operators that a bundle may not use: {', '.join(unlisted)}.")
    onnx.checker.check_model(model)
    return model.SerializeToString()
