"""Building a bundle in memory, and writing it only once it has been verified."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from simreal.data import VERSION
from simreal.exporter.graph import ControlStep, trace
from simreal.exporter.verification import verify
from simreal.interface.actor import Actor
from simreal.interface.environment import Environment
from simreal.runtime.controller import Controller
from simreal.runtime.manifest import FORMAT, MANIFEST_FILE, POLICY_FILE, sha256
from simreal.storage import write_atomically, write_json


@dataclass(frozen=True)
class Bundle:
    manifest: dict[str, Any]
    graph: bytes

    def write(self, folder: Path, more: dict[str, Any]) -> None:
        """The manifest goes last: a folder that has one is whole."""
        write_atomically(folder / POLICY_FILE, self.graph)
        write_json(folder / MANIFEST_FILE, self.manifest | more)


def build_bundle(environment: Environment, policy: Actor) -> Bundle:
    """`environment` has one world. Its interface was read off the nominal model, before any draw."""
    interface, outputs = environment.interface, environment.interface.outputs
    step = ControlStep(interface, policy)
    graph = trace(step)
    manifest = {
        "format": FORMAT,
        "simreal": VERSION,
        "dt": interface.dt,
        "inputs": interface.inputs,
        "external": interface.external,
        "outputs": outputs.names,
        "output_kind": outputs.kind,
        **{name: getattr(outputs, name) for name in ("kp", "kd", "home", "scale", "lower", "upper")},
        "state": step.state_sizes,
        "extras": list(policy.extra_names),
        **({"goals": interface.goals.model_dump(mode="json")} if interface.goals else {}),
        "sha256": {POLICY_FILE: sha256(graph)},
    }
    manifest["difference_from_trainer"] = verify(Controller(manifest, graph), step, environment)
    return Bundle(manifest, graph)
