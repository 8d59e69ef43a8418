"""From a wiring's `driver.name` to its class."""

from functools import cache
from importlib.util import find_spec
from pathlib import Path

from simreal._util.data import HARDWARE
from simreal._util.errors import SimrealError, one_line, require_extra, unknown
from simreal._util.presets import import_class, import_file
from simreal._util.settings import read_yaml
from simreal.runtime.drivers.base import Driver

_PACKAGES = {"dynamixel_sdk": "dynamixel-sdk", "can": "python-can", "cyclonedds": "cyclonedds"}


@cache
def shipped_drivers() -> list[str]:
    """Those that the shipped wirings name. The driver can_mit is the class CanMit in can_mit.py."""
    wirings = map(read_yaml, HARDWARE.glob("*.yaml"))
    return sorted({wiring["driver"]["name"] for wiring in wirings if "driver" in wiring})


def _shipped_class(name: str) -> type[Driver]:
    if name not in shipped_drivers():
        raise unknown("driver", name, [*shipped_drivers(), "file.py:Class"])
    if name == "ros2" and not find_spec("rclpy"):
        raise SimrealError("The driver ros2 needs rclpy. Source your ROS 2 setup file, and use its Python.")
    try:
        return import_class(f"simreal.runtime.drivers.{name}:{name.title().replace('_', '')}")
    except ModuleNotFoundError as error:
        if (module := str(error.name).partition(".")[0]) in _PACKAGES:
            require_extra(module, _PACKAGES[module], f"The driver {name}")
        raise


def driver_class(name: str) -> type[Driver]:
    """A shipped driver's name, or `file.py:Class`, or `package.module:Class`."""
    source, _, class_name = name.rpartition(":")
    if not source:
        return _shipped_class(name)
    try:
        found = getattr(import_file(Path(source)), class_name) if source.endswith(".py") else import_class(name)
    except (ImportError, SyntaxError, AttributeError) as error:
        raise SimrealError(f"Cannot import the driver {name}: {one_line(error)}.") from None
    if not isinstance(found, type) or not issubclass(found, Driver):
        raise SimrealError(f"{name} is not a subclass of simreal.Driver. See docs/drivers.md.")
    return found
