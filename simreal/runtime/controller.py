"""A bundle, running: named readings in, actuator commands out."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import ArrayLike

from simreal._util.errors import SimrealError, one_line
from simreal.spec.interface import QUATERNION_TOLERANCE
from simreal.spec.manifest import MANIFEST_FILE, POLICY_FILE, Manifest, read_manifest, read_verified

Readings = Mapping[str, ArrayLike | Mapping[str, float]]

OUTPUT = "output"
_LARGEST_READING = 1e30  # anything larger would overflow float32 inside the graph


def reading_name(name: str) -> str:
    return f"reading.{name}"


def state_name(name: str) -> str:
    return f"state.{name}"


def next_state_name(name: str) -> str:
    return f"next_state.{name}"


class Controller:
    """Scaling, normalization, history, last action, clocks and clipping are all inside the graph.

    dt: seconds per step.
    inputs: each reading that `step` needs, with the names of its elements in order.
    outputs: the names of the driven joints, in output order.
    manifest: the bundle's manifest.json.
    extras: the last step's other outputs.
    """

    def __init__(self, stored: Manifest, graph: bytes) -> None:
        self.stored = stored
        self.interface = stored.interface
        self.identity: dict[str, Any] = {"task": stored.task, "sha256": stored.sha256}
        self.manifest = stored.as_json()
        self.dt = stored.dt
        self.inputs = stored.inputs
        self.outputs = stored.outputs
        self.extra_names = stored.extras
        self.extras: dict[str, np.ndarray] = {}

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # the graph is too small to share, and a control loop wants no jitter
        options.log_severity_level = 4
        try:
            self._session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
        except Exception as error:
            raise SimrealError(f"ONNX Runtime cannot load {POLICY_FILE}: {one_line(error)}. Upgrade it.") from None
        self._wanted = {OUTPUT: len(self.outputs)}
        self._wanted |= {next_state_name(name): size for name, size in stored.state.items()}
        self._wanted |= dict.fromkeys(self.extra_names, 1)
        sizes = {reading_name(name): len(elements) for name, elements in self.inputs.items()}
        sizes |= {state_name(name): size for name, size in stored.state.items()}
        self._check_graph(sizes)
        self._bind(sizes)

    @classmethod
    def load(cls, bundle: str | Path) -> "Controller":
        manifest = read_manifest(Path(bundle))
        return cls(manifest, read_verified(Path(bundle), manifest, POLICY_FILE))

    def _bind(self, sizes: dict[str, int]) -> None:
        """The graph reads and writes fixed arrays, which spares each step most of its cost."""
        self._given, given = _side_by_side(sizes)
        self._found, found = _side_by_side(self._wanted)
        self._binding = self._session.io_binding()
        for name, values in given.items():
            self._binding.bind_input(name, "cpu", 0, np.float32, [1, len(values)], values.ctypes.data)
        for name, values in found.items():
            self._binding.bind_output(name, "cpu", 0, np.float32, [1, len(values)], values.ctypes.data)
        self._state = {name: given[state_name(name)] for name in self.stored.state}
        at = self.interface.quaternion_at
        self._quaternion = None if at is None else self._given[at : at + 4]
        self._extras = {name: found[name] for name in self.extra_names}
        self._raw, self._readings = _side_by_side({name: len(each) for name, each in self.inputs.items()}, np.float64)
        self._output, self._all_state = found[OUTPUT], self._given[len(self._raw) :]
        self._next_state = self._found[len(self._output) :][: len(self._all_state)]

    @property
    def state(self) -> dict[str, np.ndarray]:
        """A copy of its memory, such as "last_action"."""
        return {name: values.copy() for name, values in self._state.items()}

    def reset(self) -> None:
        """Forget the past, as at the start of an episode."""
        self._all_state[:] = 0
        self.extras = {}

    def step(self, readings: Readings) -> np.ndarray:
        """One command per output, from one reading per key of `inputs`. A refused step changes nothing.

        A reading is a 1-D array in the order of `inputs`, or a mapping from those names, such as {"knee": 0.3, ...}.
        """
        for name, place in self._readings.items():
            place[:] = self._checked(name, readings)
        if not np.abs(self._raw).max() < _LARGEST_READING:
            index = int(np.argmin(np.abs(self._raw) < _LARGEST_READING))
            name, where = [(name, each) for name, elements in self.inputs.items() for each in elements][index]
            raise SimrealError(f"The reading '{name}' is {self._raw[index]} at '{where}'. Check that sensor.")
        self._given[: len(self._raw)] = self._raw
        if self._quaternion is not None:
            length = math.hypot(*self._quaternion.tolist())
            if abs(length - 1) > QUATERNION_TOLERANCE:
                raise SimrealError(f"The reading 'orientation' has length {length:.3g}. Give a unit quaternion.")
            if abs(length - 1) > 1e-6:  # not every bundle's graph normalizes it
                self._quaternion /= length
        self._session.run_with_iobinding(self._binding)
        if not np.isfinite(self._found).all():
            raise SimrealError("These readings make the controller's output non-finite. Check their units.")
        self._all_state[:] = self._next_state
        self.extras = {name: values.copy() for name, values in self._extras.items()}
        return self._output.copy()

    def _checked(self, name: str, readings: Readings) -> np.ndarray:
        elements = self.inputs[name]
        if name not in readings:
            raise SimrealError(f"The reading '{name}' is missing. This controller needs: {', '.join(self.inputs)}.")
        reading: Any = readings[name]
        if isinstance(reading, Mapping):
            if missing := [each for each in elements if each not in reading]:
                raise SimrealError(f"The reading '{name}' lacks '{missing[0]}'. It needs: {', '.join(elements)}.")
            reading = [reading[each] for each in elements]
        try:
            values = np.asarray(reading, dtype=np.float64)
        except (TypeError, ValueError):
            raise SimrealError(f"The reading '{name}' is not an array of numbers.") from None
        if values.shape != (len(elements),):
            raise SimrealError(
                f"The reading '{name}' has shape {values.shape}. Give a 1-D array of size {len(elements)}: "
                f"{', '.join(elements)}."
            )
        return values

    def _check_graph(self, sizes: dict[str, int]) -> None:
        for ports, expected in ((self._session.get_inputs(), sizes), (self._session.get_outputs(), self._wanted)):
            if {port.name: port.shape for port in ports} != {name: [1, size] for name, size in expected.items()}:
                raise SimrealError(f"{MANIFEST_FILE} does not describe {POLICY_FILE}. Copy or export the bundle again.")


def _side_by_side(sizes: dict[str, int], dtype: type = np.float32) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """One array, and a named view of each part."""
    whole: np.ndarray = np.zeros(sum(sizes.values()), dtype)
    return whole, dict(zip(sizes, np.split(whole, np.cumsum(list(sizes.values()))[:-1]), strict=True))
