"""A wiring file: which bus a robot is on, how its joints map to that bus, and its limits."""

import json
import math
from functools import reduce
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from simreal._util.data import HARDWARE
from simreal._util.errors import SimrealError, require_known, unknown
from simreal._util.presets import model_path
from simreal._util.settings import Choice, Settings, merge, parse, read_yaml, split_choice, to_yaml
from simreal._util.storage import check_format, write_atomically
from simreal.runtime.drivers.base import Driver
from simreal.runtime.drivers.catalog import driver_class
from simreal.runtime.sources.catalog import source_configs
from simreal.spec.manifest import sha256

FORMAT = 1
WIRING_FILE = "wiring.yaml"
_NOT_EXTERNAL = ("joint_pos", "joint_vel", "gyro", "orientation", "command")
_NEEDED_LIMITS = {"position": ("range", "max_speed"), "speed": ("max_speed", "max_effort")}
_WIDEST_RANGE = 4 * math.pi + 0.1


class Joint(Settings):
    """Its angle is sign × (the device's reading - offset)."""

    id: int | str | None = None
    sign: Literal[1, -1] = 1
    offset: float = 0.0
    driven: bool = True
    wheel: bool = False
    """It turns without end, and is told its speed."""
    range: tuple[float, float] | None = None
    max_speed: PositiveFloat | None = None
    max_step: PositiveFloat | None = None
    """How far a target may be from where the joint is."""
    max_error: PositiveFloat | None = None
    """How far from its target a servo may stay. By default, that goes by the bundle's trial on twins."""
    max_effort: PositiveFloat | None = None
    kp: NonNegativeFloat | None = None
    kd: NonNegativeFloat | None = None
    """Gains that the joint has, where its driver cannot set them."""
    link_length: NonNegativeFloat | None = None
    """Metres from the joint before it. A bundle whose model has another length is for another robot."""
    reference: float = 0.0
    """Its angle in the pose that `calibrate` asks for."""
    zero_tolerance: NonNegativeFloat = 0.1
    """`calibrate` keeps an offset that it finds this near, since a hand is less exact than a factory's zero."""
    positive: str = ""
    """Which way is positive, in words."""
    guessed: list[Literal["range", "max_speed", "max_effort"]] = Field(default=[])
    """Limits that nobody has confirmed. They keep torque off."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.range and not self.range[0] < self.range[1]:
            raise SimrealError("range must be [low, high], with low below high.")
        if max(map(abs, (*(self.range or ()), self.reference))) > _WIDEST_RANGE:
            raise SimrealError("its range or reference is over two turns, and looks like degrees. Use radians.")
        return self


class Imu(Settings):
    order: Literal["wxyz", "xyzw"]
    mounting: tuple[float, float, float, float] = (1, 0, 0, 0)
    """The quaternion (w, x, y, z) that turns the IMU's frame into the base's."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if abs(np.linalg.norm(self.mounting) - 1) > 0.01:
            raise SimrealError("mounting must be a quaternion (w, x, y, z) of length 1.")
        return self


class Limits(Settings):
    stale_periods: float = Field(default=3, ge=1, le=100)
    """With no new reading, or no output from the policy, for this long, the robot is stopped."""
    stall_seconds: float = Field(default=0.25, gt=0, le=10)
    """A process that is held up for longer than this, and than twice `stale_periods`, stops the robot."""
    ramp_seconds: float = Field(default=2.0, ge=0.1, le=600)
    ramp_speed: PositiveFloat = 1.0
    fade_seconds: float = Field(default=0.2, ge=0, le=600)
    hoist_seconds: float = Field(default=4.0, ge=0, le=600)
    """With start=true: the time to lower a robot from its hoist, and to take up the rope again."""
    range_margin: NonNegativeFloat = 0.1
    max_temperature: float = 65.0
    voltage: tuple[float, float] | None = None
    max_tilt_degrees: float = Field(default=50, gt=0, le=180)
    start_tilt_degrees: float = Field(default=20, gt=0, le=180)
    damping: PositiveFloat = 3.0
    """The kd of `stop: damp`."""


class Wiring(Settings):
    format: int = FORMAT
    summary: str = ""
    model: str | None = None
    """The MJCF file that an emulator puts behind the bus."""
    driver: dict[str, Any]
    accepts: Literal["position", "torque", "voltage"]
    stop: Literal["hold", "damp", "release"]
    joints: Annotated[dict[str, Joint], Field(min_length=1, max_length=128)]
    sources: dict[str, dict[str, Any]] = Field(default={}, max_length=16)
    """Of external inputs, each under a label of your choice."""
    imu: Imu | None = None
    hoist: bool = False
    """The robot cannot stand without its policy, so it hangs until that starts, and when that ends."""
    welded: list[str] = Field(default=[])
    """Joints of the `model` that this build of the robot lacks."""
    guard: Limits = Limits()
    emulated: bool = False
    stored_zeros: list[int] | None = None
    """The device's, as `calibrate` found them."""
    confirmed: str | None = None
    """What `checksum` was when `calibrate` finished."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        ids = [joint.id for joint in self.joints.values()]
        for name, joint in self.joints.items():
            if joint.id is not None and ids.count(joint.id) > 1:
                raise SimrealError(f"joints.{name} shares the id {joint.id} with another joint.")
            if joint.wheel and (self.accepts != "position" or joint.range or joint.max_step or joint.max_error):
                raise SimrealError(
                    f"joints.{name} is a wheel. That needs accepts: position, and has no range, max_step or max_error."
                )
            drive = "speed" if joint.wheel else self.accepts
            for limit in _NEEDED_LIMITS.get(drive, ("max_effort",)):
                if joint.driven and getattr(joint, limit) is None:
                    raise SimrealError(f"joints.{name}.{limit} is missing. A joint driven by {drive} needs it.")
        supplied = [name for config in source_configs(self.sources).values() for name in config.inputs]
        for name in supplied:
            if supplied.count(name) > 1 or name in _NOT_EXTERNAL:
                raise SimrealError(f"'{name}' has two sources, or one besides the robot or its operator. Remove one.")
        if not self.driven:
            raise SimrealError("No joint is driven. Remove `driven: false` from one.")
        if self.stop == "hold" and self.accepts != "position":
            raise SimrealError(f"stop: hold needs position control. With {self.accepts}, use damp or release.")
        return self

    @property
    def driven(self) -> list[str]:
        return [name for name, joint in self.joints.items() if joint.driven]

    @property
    def wheels(self) -> list[str]:
        return [name for name in self.driven if self.joints[name].wheel]

    def each(self, key: str, otherwise: Any = math.inf) -> np.ndarray:
        values = (getattr(joint, key) for joint in self.joints.values())
        return np.array([otherwise if value is None else value for value in values], dtype=float)

    def build_driver(self) -> Driver:
        cls = driver_class(str(self.driver.get("name")))
        if self.accepts not in cls.accepts:
            raise SimrealError(f"accepts: {self.accepts} is not something that {self.driver['name']} can do.")
        if self.wheels and not cls.turns_wheels:
            raise SimrealError(f"{self.driver['name']} cannot drive wheels. can_mit, serial_link and unitree can.")
        ids = {name: joint.id for name, joint in self.joints.items()}
        driver = cls(parse(cls.Config, self.driver, "driver"), ids, self.driven, self.accepts)
        if self.stop not in driver.stops:
            raise SimrealError(f"This driver cannot do stop: {self.stop}. Choose from: {', '.join(driver.stops)}.")
        return driver

    def checksum(self, driver: Driver) -> str:
        """Of all that calibration vouches for. An emulator vouches only for its own address."""
        joints = {name: (joint.id, joint.sign, joint.offset) for name, joint in self.joints.items()}
        bus = self.driver if self.emulated else Path(self.driver["name"]).name
        facts = [bus, driver.meaning(), joints, self.imu and [self.imu.order, [*map(float, self.imu.mounting)]]]
        return sha256(json.dumps(facts, sort_keys=True, default=str).encode())[:16]

    def changed(self, changes: dict[str, Any]) -> "Wiring":
        return parse(Wiring, merge(self.model_dump(mode="json", exclude_defaults=True), changes))

    def write_confirmed(self, folder: Path) -> Path:
        content = {"format": FORMAT} | self.model_dump(mode="json", exclude_defaults=True)
        write_atomically(folder / WIRING_FILE, to_yaml(content | {"confirmed": self.checksum(self.build_driver())}))
        return folder / WIRING_FILE


def shipped_wirings() -> dict[str, Path]:
    return {path.stem: path for path in sorted(HARDWARE.glob("*.yaml"))}


def name_of(path: Path) -> str:
    return path.resolve().parent.name if path.name == WIRING_FILE else path.stem


def load_wiring(robot: Choice) -> tuple[Wiring, Path]:
    """By a shipped name, a file, or a folder that has a wiring.yaml; with any changes laid over it."""
    name, changes = split_choice(robot)
    if name is None:
        raise SimrealError("robot is missing. Give it as robot=NAME or robot=FILE; `simreal list` has the names.")
    path = shipped_wirings().get(name, Path(name))
    if not path.exists():
        raise unknown("robot", name, ["twin", *shipped_wirings()])
    path = path / WIRING_FILE if path.is_dir() else path
    content = read_yaml(path)
    check_format(path, {"format": FORMAT} | content, FORMAT)
    if "extends" in content:
        content = _extended(content)
    # Each layer's every_joint lies under that layer's own joints, and over all of the file's.
    content = _anchored(content, path.parent)
    changes = _anchored(changes, Path())
    names = [name for layer in (content, changes) if isinstance(layer.get("joints"), dict) for name in layer["joints"]]
    layers = []
    for layer in (content, changes):
        if not isinstance(common := layer.pop("every_joint", {}), dict):
            raise SimrealError(f"{path}: every_joint should hold `key: value` lines.")
        layers += [{"joints": dict.fromkeys(names, common)}, layer]
    content = reduce(merge, layers)
    try:
        return parse(Wiring, content), path
    except SimrealError as error:
        raise SimrealError(f"{path}: {error}") from None


def _extended(content: dict[str, Any]) -> dict[str, Any]:
    """A file that `extends` a shipped wiring holds only its differences, and lacks the joints that it welds."""
    require_known("wiring to extend", [name := str(content.pop("extends"))], shipped_wirings())
    base = read_yaml(shipped_wirings()[name])
    base = _extended(base) if "extends" in base else base
    welded = content["welded"] if isinstance(content.get("welded"), list) else []
    base["joints"] = {name: joint for name, joint in base["joints"].items() if name not in welded}
    return merge(base, content)


def _anchored(content: dict[str, Any], folder: Path) -> dict[str, Any]:
    """With absolute paths, so that the wiring can be written elsewhere."""
    folder = folder.absolute()
    if isinstance(model := content.get("model"), str) and not model.startswith("simreal:"):
        content = content | {"model": str(model_path(model, folder))}
    if isinstance(sources := content.get("sources"), dict):
        content = content | {"sources": {label: _with_paths(each, folder) for label, each in sources.items()}}
    return content | ({"driver": _with_paths(content["driver"], folder)} if "driver" in content else {})


def _with_paths(settings: Any, folder: Path) -> Any:
    """Of a driver or a source."""
    if not isinstance(settings, dict):
        return settings
    return settings | {
        key: str(folder / Path(value).expanduser())
        for key, value in settings.items()
        if isinstance(value, str | Path)
        and (key in ("calibration", "device") or (key == "name" and ".py:" in str(value)))
    }
