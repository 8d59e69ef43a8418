"""From a wiring's `driver.name` to its class."""

from importlib.util import find_spec
from pathlib import Path

from simreal.errors import SimrealError, one_line, require_extra, unknown
from simreal.presets import import_class, import_file
from simreal.runtime.drivers.base import Driver

_SHIPPED = {
    "feetech": "feetech:Feetech",
    "dynamixel": "dynamixel:Dynamixel",
    "can_mit": "can_mit:CanMit",
    "serial_link": "serial_link:SerialLink",
    "ros2": "ros2:Ros2",
    "unitree": "unitree:Unitree",
}
_NEEDS = {
    "dynamixel": ("dynamixel_sdk", "dynamixel-sdk"),
    "can_mit": ("can", "python-can"),
    "unitree": ("cyclonedds",) * 2,
}


def driver_class(name: str) -> type[Driver]:
    """A shipped driver's name, or `file.py:Class`, or `package.module:Class`."""
    source, _, class_name = name.rpartition(":")
    if not source:
        if name not in _SHIPPED:
            raise unknown("driver", name, [*_SHIPPED, "file.py:Class"])
        if name == "ros2" and not find_spec("rclpy"):
            raise SimrealError("The driver ros2 needs rclpy. Source your ROS 2 setup file, and use its Python.")
        if name in _NEEDS:
            require_extra(*_NEEDS[name], f"The driver {name}")
        return import_class(f"simreal.runtime.drivers.{_SHIPPED[name]}")
    try:
        found = getattr(import_file(Path(source)), class_name) if source.endswith(".py") else import_class(name)
    except (ImportError, SyntaxError, AttributeError) as error:
        raise SimrealError(f"Cannot import the driver {name}: {one_line(error)}.") from None
    if not isinstance(found, type) or not issubclass(found, Driver):
        raise SimrealError(f"{name} is not a subclass of simreal.Driver. See docs/drivers.md.")
    return found
