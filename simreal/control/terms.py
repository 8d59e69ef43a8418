"""Observation terms: small traceable functions of the readings, each with its own offset, scale, clip and history."""

import math
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from simreal._util.errors import SimrealError, one_line, unknown
from simreal.control.rotations import gravity_direction
from simreal.spec.goal_spaces import labels_of
from simreal.spec.interface import IMAGE, Interface, TermSpec
from simreal.spec.patterns import matching

Tensors = dict[str, Tensor]
TermFunction = Callable[[Tensors, Tensors], Tensor]  # (readings, memory) -> [worlds, width]

STANDING = 0.05  # a command with no larger part is one to stand still
FADING_CLOCK = "fading_clock"
_RUN_ON_CYCLES = 2.0
LAG = "lag"
_MOST_LAG = 0.3  # m and rad: so that a robot which was held back does not race to make up for it
SIMULATION_ONLY = ("base_velocity", "base_lin_vel", "base_position", "base_height", "privileged", "domain")


class Term:
    def __init__(
        self,
        spec: TermSpec,
        known: dict[str, TermFunction],
        elements: list[str],
        interface: Interface,
        readings: Tensors,
        memory: Tensors,
    ) -> None:
        """`elements` names its numbers, if they have names. `readings` and `memory` are examples, to find its width."""
        self.spec = spec
        self.function = _find_function(spec.term, known, interface)
        example = _example(spec.term, self.function, readings, memory)
        names = elements if len(elements) == example.shape[1] else [str(index) for index in range(example.shape[1])]
        self.columns: Tensor | None = None
        if spec.elements:
            chosen = matching(spec.elements, names, f"element of the observation term '{spec.term}':")
            self.columns = torch.tensor([index for index, name in enumerate(names) if name in chosen])
            names = [name for name in names if name in chosen]
        self.width = len(names)
        self.offset = self._per_element("offset", _offset(spec, names, interface), example)
        self.scale = self._per_element("scale", spec.scale, example)
        if not self.scale.all() or (spec.clip and not spec.clip[0] < spec.clip[1]):
            raise SimrealError(f"The observation term '{spec.term}' needs scales other than 0, and clip=[low, high].")
        self.is_scaled = bool(self.offset.any() or (self.scale != 1).any())

        ages = [f"[-{steps}]" for steps in range(spec.history - 1, 0, -1)] + [""]
        self.raw_labels = [label + age for age in ages for label in labels_of(spec.term, names)]
        # Skills and datasets match numbers by their labels, so a changed number must not pass for the plain one.
        changes = spec.model_dump(include={"offset", "scale", "clip"}, exclude_defaults=True)
        suffix = "".join(f" {key}={value}" for key, value in changes.items())
        self.labels = [label + suffix for label in self.raw_labels]

    def __call__(self, readings: Tensors, memory: Tensors) -> Tensor:
        values = self.function(readings, memory)
        if self.columns is not None:
            values = values.index_select(1, self.columns)
        if self.is_scaled:
            values = (values - self.offset) * self.scale
        return values.clamp(*self.spec.clip) if self.spec.clip else values

    def _per_element(self, key: str, values: float | list[float], example: Tensor) -> Tensor:
        if isinstance(values, list) and len(values) != self.width:
            raise SimrealError(
                f"The observation term '{self.spec.term}' has {self.width} numbers, and its {key} has {len(values)}."
            )
        return example.new_tensor(values).expand(self.width).contiguous()


def _find_function(name: str, functions: dict[str, TermFunction], interface: Interface) -> TermFunction:
    if name in functions:
        return functions[name]
    if name in SIMULATION_ONLY:
        raise SimrealError(
            f"task.observation asks for '{name}', which the robot cannot measure: it has "
            f"{', '.join(interface.inputs)}.\nLeave it to the critic, or name its source in task.external."
        )
    raise unknown("observation term", name, sorted(functions, key=lambda term: "." in term))


def _example(name: str, function: TermFunction, readings: Tensors, memory: Tensors) -> Tensor:
    try:
        values = function(readings, memory)
    except KeyError as error:
        raise SimrealError(
            f"The observation term '{name}' asks for {one_line(error)}, which a controller does not have.\n"
            f"Its readings are {', '.join(readings)}, and its memory is {', '.join(memory)}."
        ) from None
    like = memory["last_action"]
    if not isinstance(values, Tensor) or values.dim() != 2 or len(values) != len(like) or values.dtype != like.dtype:
        raise SimrealError(f"The observation term '{name}' must return a {like.dtype} tensor of shape [worlds, any].")
    return values


def _offset(spec: TermSpec, elements: list[str], interface: Interface) -> float | list[float]:
    if not isinstance(spec.offset, str):
        return spec.offset
    if spec.term != "joint_pos":
        raise SimrealError(f"offset: home is for the term joint_pos. Give '{spec.term}' numbers.")
    outputs = interface.outputs
    servos = zip(outputs.names, outputs.kinds, outputs.home, strict=True)
    home = {name: angle for name, kind, angle in servos if kind == "position"}
    return [home.get(joint, 0.0) for joint in elements]


def shipped_functions(interface: Interface) -> dict[str, TermFunction]:
    functions: dict[str, TermFunction] = {"last_action": lambda _, memory: memory["last_action"]}
    if interface.outputs.action_mode == "delta":
        functions["target"] = lambda _, memory: memory["target"]
    if interface.outputs.max_lead:
        functions["travel"] = lambda _, memory: memory["travel"]
    if interface.outputs.max_lead and interface.outputs.action_mode == "delta":
        functions["lead"] = lambda _, memory: memory["target"] - memory["position"]
    if interface.outputs.action_filter_hz:
        functions["filtered_target"] = lambda _, memory: memory["filtered_target"]
    if interface.clock_hz:
        functions["clock"] = lambda _, memory: _on_circle(2 * math.pi * memory["phase"])
    if interface.clock_hz and "command" in interface.inputs:
        functions["gait_clock"] = _gait_clock
        functions[FADING_CLOCK] = lambda _, memory: _on_circle(2 * math.pi * memory["phase"]) * gait_amplitude(memory)
    if interface.odometry is not None:
        functions[LAG] = lambda _, memory: memory[LAG]
    if "orientation" in interface.inputs:
        functions["gravity"] = lambda readings, _: gravity_direction(readings["orientation"])
        functions |= {f"gravity.{axis}": partial(_gravity_along, index) for index, axis in enumerate("xyz")}
    for name, each in interface.inputs.items():
        if not (interface.camera and name == IMAGE):
            functions |= _functions_of_reading(name, each.elements)
        if each.categories:
            functions[name] = _one_hot(name, *each.categories)
    return functions


def _functions_of_reading(reading: str, elements: list[str]) -> dict[str, TermFunction]:
    def column(index: int) -> TermFunction:
        return lambda readings, _: readings[reading][:, index : index + 1]

    def angle(index: int) -> TermFunction:
        return lambda readings, _: _on_circle(readings[reading][:, index : index + 1])

    functions: dict[str, TermFunction] = {reading: lambda readings, _: readings[reading]}
    for index, element in enumerate(elements):
        functions[f"{reading}.{element}"] = column(index)
        if reading == "joint_pos":
            functions[f"angle.{element}"] = angle(index)
    return functions


def _gravity_along(axis: int, readings: Tensors, _: Tensors) -> Tensor:
    return gravity_direction(readings["orientation"])[:, axis : axis + 1]


def _on_circle(angle: Tensor) -> Tensor:
    return torch.cat([angle.sin(), angle.cos()], 1)


def _gait_clock(readings: Tensors, memory: Tensors) -> Tensor:
    """An actor that sees no clock while it is told to stand has nothing to march to."""
    return _on_circle(2 * math.pi * memory["phase"]) * is_walking(readings["command"])


def is_walking(command: Tensor) -> Tensor:
    """[worlds, 1], as 0 or 1."""
    return (command.abs().amax(-1, keepdim=True) > STANDING).to(command.dtype)


def cycles_left(before: Tensor, readings: Tensors, interface: Interface) -> Tensor:
    """A walker that is told to stand, or has been pushed, needs a few more steps to come to rest."""
    must_step = is_walking(readings["command"])
    if wake := interface.wake:
        home, to_lean = (torch.tensor(each, dtype=before.dtype) for each in (wake.home, wake.to_lean))
        lean = (readings["joint_pos"] - home) @ to_lean - gravity_direction(readings["orientation"])[:, :2]
        is_leaning = (lean * lean).sum(-1, keepdim=True) > math.radians(wake.degrees) ** 2
        must_step = torch.maximum(must_step, is_leaning.to(before.dtype))
    return torch.maximum(before - interface.clock_hz * interface.dt, _RUN_ON_CYCLES * must_step)


def lag(before: Tensor, readings: Tensors, interface: Interface) -> Tensor:
    """How far it is behind the command, ahead and in heading. Without these integrals, a balancing robot creeps."""
    speed = readings["joint_vel"] @ torch.tensor(interface.odometry, dtype=before.dtype)[:, None]
    error = torch.cat([readings["command"][:, :1] - speed, readings["command"][:, 2:] - readings["gyro"][:, 2:]], 1)
    return (before + interface.dt * error).clamp(-_MOST_LAG, _MOST_LAG)


def gait_amplitude(memory: Tensors) -> Tensor:
    """It fades over the last cycle."""
    return memory["cycles_left"].clamp(0, 1)


def _one_hot(name: str, first: int, last: int) -> TermFunction:
    levels = torch.arange(first, last + 1, dtype=torch.float32)
    return lambda readings, _: (readings[name] == levels).to(readings[name].dtype)
