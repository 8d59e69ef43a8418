"""From a source's settings in a wiring to its class."""

from collections.abc import Mapping
from typing import Any

from simreal._util.errors import require_known
from simreal._util.settings import parse
from simreal.runtime.sources.base import Source, SourceConfig
from simreal.runtime.sources.camera import Camera
from simreal.runtime.sources.function import Function
from simreal.runtime.sources.marker import Marker
from simreal.runtime.sources.ros2 import Ros2
from simreal.runtime.sources.udp import Udp

SOURCES: dict[str, type[Source]] = {"udp": Udp, "ros2": Ros2, "camera": Camera, "marker": Marker}


def source_class(name: str) -> type[Source]:
    if ":" in name:
        return Function
    require_known("source", [name], [*SOURCES, "file.py:function"])
    return SOURCES[name]


def source_configs(sources: Mapping[str, Mapping[str, Any]]) -> dict[str, SourceConfig]:
    return {
        label: parse(source_class(str(settings.get("name"))).Config, settings, f"sources.{label}")
        for label, settings in sources.items()
    }
