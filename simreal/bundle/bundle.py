"""Building a bundle in memory, and writing it only once it has been verified."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from simreal._util.storage import write_atomically, write_json
from simreal.bundle import c_source, torchscript
from simreal.bundle.graph import ControlStep, trace
from simreal.bundle.verification import record, require_agreement, verify
from simreal.control.actor import Actor
from simreal.learning.environment import Environment
from simreal.runtime.controller import Controller
from simreal.spec.manifest import MANIFEST_FILE, POLICY_FILE, Manifest, sha256

CONTENTS = (MANIFEST_FILE, POLICY_FILE, torchscript.FILE, c_source.FOLDER)
_SELF_TEST = 16, 8  # steps, and steps between resets: short, because rounding can grow through the last action


@dataclass(frozen=True)
class Bundle:
    manifest: Manifest
    files: dict[str, bytes | str]

    def write(self, folder: Path, more: dict[str, Any]) -> None:
        (folder / c_source.FOLDER).mkdir(exist_ok=True)
        for name, content in self.files.items():
            write_atomically(folder / name, content)
        write_json(folder / MANIFEST_FILE, self.manifest.with_facts(**more).sealed().as_json())


def build_bundle(environment: Environment, policy: Actor) -> Bundle:
    """`environment` has one world. Its interface was read off the nominal model, before any draw."""
    step = ControlStep(environment.observer, policy)
    graph = trace(step)
    manifest = Manifest.of(environment.interface, state=step.state_sizes, extras=list(policy.extra_names), sha256={})
    from_trainer = verify(Controller(manifest, graph), step, environment)
    recording = record(environment, policy, *_SELF_TEST)
    scripted, archive = torchscript.script(step)
    difference = recording.difference(
        scripted.reset, lambda row: scripted(torch.tensor(row)), manifest.interface.outputs.span
    )
    require_agreement("TorchScript", difference)
    sources, needs = c_source.write_c(manifest, graph, recording)
    files: dict[str, bytes | str] = {POLICY_FILE: graph, torchscript.FILE: archive}
    files |= {f"{c_source.FOLDER}/{name}": text for name, text in sources.items()}
    sums = {name: sha256(each.encode() if isinstance(each, str) else each) for name, each in files.items()}
    return Bundle(manifest.with_facts(sha256=sums, c=needs, difference_from_trainer=from_trainer), files)
