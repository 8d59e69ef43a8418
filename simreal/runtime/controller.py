"""A bundle, running: named readings in, actuator commands out."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import ArrayLike

from simreal.errors import SimrealError, one_line
from simreal.runtime.manifest import MANIFEST_FILE, POLICY_FILE, read_manifest, read_verified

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

    def __init__(self, manifest: dict[str, Any], graph: bytes) -> None:
        self.manifest = manifest
        self.dt: float = manifest["dt"]
        self.inputs: dict[str, list[str]] = manifest["inputs"]
        self.outputs: list[str] = manifest["outputs"]
        self.extras: dict[str, np.ndarray] = {}

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # the graph is too small to share, and a control loop wants no jitter
        options.log_severity_level = 4
        try:
            self._session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
        except Exception as error:
            raise SimrealError(f"ONNX Runtime cannot load {POLICY_FILE}: {one_line(error)}. Upgrade it.") from None
        self._wanted = [OUTPUT, *map(next_state_name, manifest["state"]), *manifest["extras"]]
        self._check_graph()
        self.reset()

    @classmethod
    def load(cls, bundle: str | Path) -> "Controller":
        manifest = read_manifest(Path(bundle))
        return cls(manifest, read_verified(Path(bundle), manifest, POLICY_FILE))

    def reset(self) -> None:
        """Forget the past, as at the start of an episode."""
        self._state = {
            state_name(name): np.zeros((1, size), np.float32) for name, size in self.manifest["state"].items()
        }
        self.extras = {}

    def step(self, readings: Mapping[str, ArrayLike]) -> np.ndarray:
        """One command per output, from one 1-D array per key of `inputs`. A refused step changes nothing."""
        feed = {reading_name(name): self._checked(name, readings) for name in self.inputs}
        output, *rest = self._session.run(self._wanted, feed | self._state)
        if not np.isfinite(output).all():
            raise SimrealError("These readings make the controller's output non-finite. Check their units.")
        self._state = dict(zip(self._state, rest, strict=False))
        extras = rest[len(self._state) :]
        self.extras = {name: values[0] for name, values in zip(self.manifest["extras"], extras, strict=True)}
        return output[0]

    def _checked(self, name: str, readings: Mapping[str, ArrayLike]) -> np.ndarray:
        elements = self.inputs[name]
        if name not in readings:
            raise SimrealError(f"The reading '{name}' is missing. This controller needs: {', '.join(self.inputs)}.")
        try:
            values = np.asarray(readings[name], dtype=np.float64)
        except (TypeError, ValueError):
            raise SimrealError(f"The reading '{name}' is not an array of numbers.") from None
        if values.shape != (len(elements),):
            raise SimrealError(
                f"The reading '{name}' has shape {values.shape}. Give a 1-D array of size {len(elements)}: "
                f"{', '.join(elements)}."
            )
        if not np.abs(values).max() < _LARGEST_READING:
            first = int(np.argmin(np.abs(values) < _LARGEST_READING))
            raise SimrealError(f"The reading '{name}' is {values[first]} at '{elements[first]}'. Check that sensor.")
        return values.astype(np.float32)[None]

    def _check_graph(self) -> None:
        expected = {reading_name(name): [1, len(elements)] for name, elements in self.inputs.items()}
        expected |= {state_name(name): [1, size] for name, size in self.manifest["state"].items()}
        outputs = {port.name: port.shape for port in self._session.get_outputs()}
        if (
            {port.name: port.shape for port in self._session.get_inputs()} != expected
            or outputs.keys() != set(self._wanted)
            or outputs[OUTPUT] != [1, len(self.outputs)]
        ):
            raise SimrealError(f"{MANIFEST_FILE} does not describe {POLICY_FILE}. Copy or export the bundle again.")
