"""Finding a policy's files, and reading the YAML that other toolkits write."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ConfigDict, PositiveFloat

from simreal._util.errors import SimrealError, listed, one_line
from simreal._util.settings import MAX_YAML_BYTES, check_yaml_size, parse
from simreal._util.storage import read_text
from simreal.bundle.importing.description import Found, Span

ONNX, TORCHSCRIPT = (".onnx",), (".pt", ".jit", ".pth", ".ts")
_PYTHON = "tag:yaml.org,2002:python/"


class Section(BaseModel):
    """A part of another toolkit's file, which holds much that is of no use here."""

    model_config = ConfigDict(extra="ignore", frozen=True)


SectionT = TypeVar("SectionT", bound=BaseModel)


class Ranges(Section):
    lin_vel_x: Span | None = None
    lin_vel_y: Span | None = None
    ang_vel_z: Span | None = None


class Command(Section):
    """Isaac Lab, mjlab and Unitree's toolkits all write a velocity command this way."""

    ranges: Ranges = Ranges()
    limit_ranges: Ranges | None = None
    """Where a curriculum ends."""


def command_ranges(commands: dict[str, Command | None] | None) -> Found:
    for command in filter(None, (commands or {}).values()):
        ranges = command.limit_ranges or command.ranges
        spans = {"forward": ranges.lin_vel_x, "left": ranges.lin_vel_y, "yaw": ranges.ang_vel_z}
        if known := {name: span for name, span in spans.items() if span}:
            return {"commands": known}
    return {}


def find_network(policy: Path) -> Path:
    """In a folder, ONNX comes before TorchScript, since it runs no code."""
    if not policy.exists():
        raise SimrealError(f"policy={policy} does not exist. Check the path.")
    if policy.is_file():
        if policy.suffix.lower() not in ONNX + TORCHSCRIPT:
            raise SimrealError(
                f"policy={policy} is neither ONNX (.onnx) nor TorchScript (.pt). Name one, or its folder."
            )
        return policy
    for suffixes in (ONNX, TORCHSCRIPT):
        for folder in (policy / "exported", policy):
            files = [each for each in sorted(folder.glob("[!.]*")) if each.suffix.lower() in suffixes]
            if len(files) > 1:
                raise SimrealError(f"{folder} holds {listed(each.name for each in files)}. Name one, with policy=.")
            if files:
                return files[0]
    raise SimrealError(f"policy={policy} holds no .onnx or .pt file, nor does its exported/. Name the policy's file.")


def beside(network: Path, pattern: str) -> Path | None:
    """A file of settings, in one of the places where the toolkits put it."""
    home = network.absolute().parent
    homes = [home, home.parent] if home.name == "exported" else [home]
    places = [each / folder for each in homes for folder in ("", "params", "io_descriptors")]
    files = [file for place in places for file in sorted(place.glob(pattern)) if not file.name.startswith(".")]
    if len(files) > 1 and files[0].parent == files[1].parent:
        raise SimrealError(f"Both {files[0]} and {files[1].name} could describe the policy. Keep only one there.")
    return files[0] if files else None


@dataclass(frozen=True, repr=False)
class _PythonObject:
    """Stands in for what a tag would have built. No setting that is read accepts it."""

    tag: str

    def __repr__(self) -> str:
        return f"!!python/{self.tag}"


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        counts = Counter(key.value for key, _ in node.value if isinstance(key, yaml.ScalarNode))
        if twice := [key for key, count in counts.items() if count > 1]:
            raise ValueError(f"the key {twice[0]} is given twice")
        return super().construct_mapping(node, deep)

    def construct_python(self, tag: str, node: Any) -> Any:
        if tag == "tuple":
            return self.construct_sequence(node, deep=True)
        if tag == "object/apply:builtins.slice" and set(self.construct_sequence(node)) == {None}:
            return None  # all joints
        return _PythonObject(tag)


class _StrictLoader(_Loader):
    def construct_python(self, tag: str, node: Any) -> Any:
        if isinstance(value := super().construct_python(tag, node), _PythonObject):
            raise ValueError(f"it has the tag {value}, which is for running code")
        return value


_Loader.add_multi_constructor(_PYTHON, _Loader.construct_python)
_StrictLoader.add_multi_constructor(_PYTHON, _StrictLoader.construct_python)


def read_tagged_yaml(path: Path, has_objects: bool = False) -> Any:
    """No tag runs code. `has_objects` is for the dump of a whole configuration, whose other tags are passed over."""
    text = read_text(path, MAX_YAML_BYTES, "a config file")
    try:
        check_yaml_size(text)
        content = yaml.load(text, _Loader if has_objects else _StrictLoader)
    except (yaml.YAMLError, ValueError, TypeError) as error:
        raise SimrealError(f"{path} cannot be read as YAML: {one_line(error)}.") from None
    if not isinstance(content, dict):
        raise SimrealError(f"{path} should hold `key: value` lines. Copy it from the training run again.")
    return content


def section(cls: type[SectionT], values: Any, path: Path, key: str = "") -> SectionT:
    try:
        return parse(cls, values, key)
    except SimrealError as error:
        raise SimrealError(f"{path}: {str(error).partition(' Give it as')[0]}") from None


class _Agent(Section):
    clip_actions: PositiveFloat | None = None


def action_clip(agent: Path | None) -> Found:
    """From rsl_rl's `agent.yaml`."""
    return {"action_clip": agent and section(_Agent, read_tagged_yaml(agent, has_objects=True), agent).clip_actions}
