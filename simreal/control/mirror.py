"""Left-right symmetry about the base's x-z plane: declared for the inputs, and worked out for any observation."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

import torch
from torch import Tensor

from simreal._util.errors import SimrealError
from simreal.control.goals import Features
from simreal.control.observer import Observer, Tensors
from simreal.spec.goal_spaces import GOAL_INPUTS
from simreal.spec.interface import Input, Interface, Mirror

_PROBES = 32


class Reflection(NamedTuple):
    """Signed permutations: `observation @ reflection.observation` is what the mirror image would observe."""

    observation: Tensor
    action: Tensor

    def of_inputs(self, inputs: Sequence[str]) -> Tensor:
        """For those parts of a view, side by side."""
        known = {"observation": self.observation, "previous_action": self.action, "previous_reward": torch.eye(1)}
        if others := [name for name in inputs if name not in known]:
            raise SimrealError(
                f"There is no rule for mirroring '{others[0]}' in algo.actor_sees. Set algo.symmetric=false."
            )
        return torch.block_diag(*(known[name] for name in inputs))


def find_reflection(observer: Observer) -> Reflection:
    """Mirror random readings, and see where each number of the observation goes. No term needs a rule of its own."""
    interface = observer.interface
    if interface.mirror is None:
        raise SimrealError("This task declares no symmetry. Set task.mirror, or algo.symmetric=false.")
    action = _of_joints(interface.outputs.action_names, interface.mirror)
    output = _of_joints(interface.outputs.names, interface.mirror)
    home = observer.actions.home.float()
    scale = observer.actions.scale.float()
    if not (torch.allclose(home @ output, home, atol=1e-5) and torch.allclose(scale @ output.abs(), scale)):
        raise SimrealError("task.mirror does not map the home pose and action scales onto themselves. Check `negate`.")
    of_memory = {name: action if name == "last_action" else output for name in observer.actions.memory_sizes}
    inputs = InputMirror(interface)
    frame = _probe(observer, inputs, of_memory, is_mirrored=False)
    mirrored_frame = _probe(observer, inputs, of_memory, is_mirrored=True)
    matrix = _matching(frame, mirrored_frame, "task.observation")
    return Reflection(torch.block_diag(*[matrix] * interface.history), action)


class InputMirror:
    """Mirrors a controller's inputs. Two whose names `swap` turns into each other trade places."""

    def __init__(self, interface: Interface) -> None:
        assert interface.mirror
        self.elements = interface.elements
        inputs = {
            name: each for name, each in interface.inputs.items() if not interface.goals or name not in GOAL_INPUTS
        }
        self.matrices = {name: _of_input(name, each, interface.mirror) for name, each in inputs.items()}
        self.images = {name: image for name in inputs if (image := _swapped(name, interface.mirror)) in inputs}
        if interface.goals:
            goal = self.of_features(interface.goals.names)
            self.matrices |= {"goal": goal, "goal_mask": goal.abs(), "goal_steps": torch.eye(1)}

    def of_features(self, names: list[str]) -> Tensor:
        features = Features(names, self.elements)
        readings = _drawn(self.matrices, torch.Generator().manual_seed(0))
        return _matching(features(readings), features(self(readings)), "The list of goal features")

    def __call__(self, readings: Tensors) -> Tensors:
        return {name: readings[self.images.get(name, name)] @ matrix for name, matrix in self.matrices.items()}


def _matching(rows: Tensor, mirrored: Tensor, key: str) -> Tensor:
    """The signed permutation that takes `rows` to `mirrored`."""
    same, opposite = ((rows[:, :, None] - sign * mirrored[:, None, :]).abs().amax(0) < 1e-4 for sign in (1, -1))
    matrix = same.float() - opposite.float()
    if (matrix.abs().sum(0) != 1).any():
        raise SimrealError(f"{key} is not symmetric: each number in it needs one mirror image there.")
    return matrix


def _drawn(matrices: Tensors, generator: torch.Generator) -> Tensors:
    return {name: torch.randn(_PROBES, len(each), generator=generator) for name, each in matrices.items()}


def _probe(observer: Observer, inputs: InputMirror, of_memory: Tensors, is_mirrored: bool) -> Tensor:
    """The frame after enough random steps to fill every term's history. The steps are the same in each call."""
    generator = torch.Generator().manual_seed(0)
    memory = observer.fresh_memory(_PROBES)
    for _ in range(max(term.history for term in observer.interface.terms)):
        # The other side's legs do the same half a cycle later.
        phase = (torch.rand(_PROBES, 1, generator=generator) + 0.5 * is_mirrored) % 1
        readings, remembered = _drawn(inputs.matrices, generator), _drawn(of_memory, generator)
        if is_mirrored:
            readings, remembered = inputs(readings), {name: remembered[name] @ each for name, each in of_memory.items()}
        observation, memory = observer.observe(readings, memory | remembered | {"phase": phase})
    return observation[:, -observer.frame_size :]


def _of_input(name: str, reading: Input, mirror: Mirror) -> Tensor:
    if name in ("joint_pos", "joint_vel"):
        return _of_joints(reading.elements, mirror)
    if reading.mirror_signs is None:
        raise SimrealError(
            f"There is no rule for mirroring the reading '{name}'. "
            f"Set task.mirror.signs.{name}, or algo.symmetric=false."
        )
    size = len(reading.elements)
    return torch.eye(size)[:, reading.mirror_order or range(size)] * torch.tensor(reading.mirror_signs)


def _swapped(name: str, mirror: Mirror) -> str:
    swaps = mirror.swap | {right: left for left, right in mirror.swap.items()}
    return swaps.get(name) or next((name.replace(side, other) for side, other in swaps.items() if side in name), name)


def _of_joints(names: list[str], mirror: Mirror) -> Tensor:
    matrix = torch.zeros(len(names), len(names))
    for index, name in enumerate(names):
        image = _swapped(name, mirror)
        if image not in names:
            raise SimrealError(f"task.mirror turns '{name}' into '{image}', which is not there. Check `swap`.")
        matrix[names.index(image), index] = -1 if any(fnmatchcase(name, each) for each in mirror.negate) else 1
    return matrix
