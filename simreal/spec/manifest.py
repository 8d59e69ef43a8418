"""`manifest.json`: the stored form of a controller's interface, with everything else about a bundle but its weights."""

import hashlib
import json
from dataclasses import asdict, fields
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, NonNegativeInt, PositiveFloat, ValidationError

from simreal._util.data import VERSION
from simreal._util.errors import SimrealError
from simreal._util.storage import read_json
from simreal.spec.goal_spaces import GoalSpaces
from simreal.spec.interface import ActionMode, CameraSpec, Input, Interface, Mirror, OutputKind, Outputs, TermSpec

FORMAT = 1
MANIFEST_FILE = "manifest.json"
POLICY_FILE = "policy.onnx"
SIMULATION_FOLDER = "sim"
_FIX = "Copy or export the bundle again."
_OF_OUTPUTS = [each.name for each in fields(Outputs) if each.name not in ("kinds", "names")]
_OF_INTERFACE = ("dt", "terms", "history", "clock_hz", "mirror", "goals", "camera", "clip_gravity")


class _Drive(BaseModel):
    """What reaches the motors. A wrong digit here would be valid JSON, so it has a checksum."""

    model_config = ConfigDict(allow_inf_nan=False, frozen=True, extra="allow")
    dt: PositiveFloat
    inputs: dict[str, list[str]]
    outputs: list[str]
    output_kind: OutputKind
    kp: list[float]
    kd: list[float]
    home: list[float]
    scale: list[float]
    lower: list[float]
    upper: list[float]


class _Twin(BaseModel):
    model: str
    config: dict[str, Any]


class TwinTrial(BaseModel):
    fit: bool
    reason: str
    episodes: int = 0
    failures: int = 0
    tracking_errors: dict[str, float] = {}
    """How far from its target each servo stayed at most, in the episodes that did not fail."""
    measures: dict[str, float] = {}


class Manifest(_Drive):
    """The graph carries out the terms and the action's processing. The keys that describe those are optional."""

    format: int
    simreal: str = ""
    task: str | None = None
    checksum: str = ""
    state: dict[str, NonNegativeInt]
    extras: list[str]
    sha256: dict[str, str]
    seen_in_training: dict[str, tuple[float, float]] = {}
    tuned_ranges: dict[str, tuple[float, float]] = {}
    twin: _Twin | None = None
    c: dict[str, int] = {}
    steps: int = 0
    twin_trial: TwinTrial | None = None
    link_lengths: dict[str, float] = {}

    external: list[str] = []
    input_details: dict[str, Input] = {}
    output_kinds: list[OutputKind] = []
    held: list[str] = []
    action_mode: ActionMode = "absolute"
    action_limit: float = 1.0
    max_change: list[float] | None = None
    action_filter_hz: float | None = None
    max_lead: list[float] | None = None
    terms: list[TermSpec] = []
    history: int = 1
    clock_hz: float = 0.0
    mirror: Mirror | None = None
    goals: GoalSpaces | None = None
    camera: CameraSpec | None = None
    clip_gravity: list[tuple[float, float, float]] | None = None

    @classmethod
    def of(cls, interface: Interface, **facts: Any) -> Self:
        outputs = interface.outputs
        described = {name: getattr(interface, name) for name in _OF_INTERFACE}
        described |= {name: values for name, values in asdict(outputs).items() if name in _OF_OUTPUTS}
        return cls(
            format=FORMAT,
            simreal=VERSION,
            inputs=interface.elements,
            external=[name for name, each in interface.inputs.items() if each.role != "sensor"],
            input_details=interface.inputs,
            outputs=outputs.names,
            output_kind=outputs.kind,
            output_kinds=outputs.kinds,
            **{name: value for name, value in described.items() if value is not None},
            **facts,
        )

    @cached_property
    def interface(self) -> Interface:
        inputs = {
            name: self.input_details.get(name) or Input(elements, "external" if name in self.external else "sensor")
            for name, elements in self.inputs.items()
        }
        kinds = self.output_kinds or [self.output_kind] * len(self.outputs)
        outputs = Outputs(kinds, self.outputs, **{name: getattr(self, name) for name in _OF_OUTPUTS})
        return Interface(inputs=inputs, outputs=outputs, **{name: getattr(self, name) for name in _OF_INTERFACE})

    def as_json(self) -> dict[str, Any]:
        """Only the keys that it was given."""
        given = self.model_fields_set | set(self.model_extra or ())
        return self.model_dump(mode="json", include=given)

    def with_facts(self, **facts: Any) -> Self:
        return self.model_validate(self.as_json() | facts)

    def sealed(self) -> Self:
        drive = self.model_dump(include=set(_Drive.model_fields))
        return self.with_facts(checksum=sha256(json.dumps(drive, sort_keys=True).encode()))


def sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def read_manifest(bundle: Path) -> Manifest:
    path = bundle / MANIFEST_FILE
    if not path.is_file():
        cause = f"has no {MANIFEST_FILE}" if bundle.exists() else "does not exist"
        raise SimrealError(f"The bundle {bundle} {cause}. Name a folder that `simreal export` wrote.")
    try:
        manifest = Manifest.model_validate_json(json.dumps(read_json(path, FORMAT, _FIX)), strict=True)
    except ValidationError as error:
        raise SimrealError(f"{path} is damaged at '{'.'.join(map(str, error.errors()[0]['loc']))}'. {_FIX}") from None
    interface = manifest.interface
    is_consistent = (interface.elements, interface.outputs.kind) == (manifest.inputs, manifest.output_kind)
    if manifest.sealed().checksum != manifest.checksum or not is_consistent:
        raise SimrealError(
            f"{path} has been changed or damaged: its rate, names, gains or limits fail their checksum.\n{_FIX}"
        )
    return manifest


def read_verified(bundle: Path, manifest: Manifest, name: str) -> bytes:
    path = bundle / name
    if not path.is_file():
        raise SimrealError(f"{path} is missing. {_FIX}")
    content = path.read_bytes()
    if sha256(content) != manifest.sha256.get(name):
        raise SimrealError(f"{path} does not match the checksum in its manifest. {_FIX}")
    return content
