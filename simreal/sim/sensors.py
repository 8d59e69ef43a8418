"""What a robot measures: where each reading is found in the simulator, and its noise and bias."""

from dataclasses import dataclass, replace

import mujoco
import numpy as np
import torch
from torch import Tensor

from simreal._util.errors import SimrealError, require_known, unknown
from simreal.control.rotations import multiply
from simreal.sim.model import imu_joint, is_floating, names, one_axis_joints
from simreal.sim.worlds import Worlds
from simreal.spec.interface import OBJECT_ORIENTATION, QUATERNIONS, Input, Role

_Type = mujoco.mjtSensor
_ENCODERS = {"joint_pos": _Type.mjSENS_JOINTPOS, "joint_vel": _Type.mjSENS_JOINTVEL}
_IMU = {"gyro": _Type.mjSENS_GYRO, "orientation": _Type.mjSENS_FRAMEQUAT}
_UNITS = {"joint_pos": "rad or m", "joint_vel": "rad/s or m/s", "gyro": "rad/s", "orientation": "quaternion"}
_MIRROR_SIGNS = {"gyro": [-1, 1, -1], "orientation": [1, -1, 1, -1]}
_RECOVERY = 0.15  # the chance that a dropout ends, in each step
_MEASURABLE = {
    int(getattr(_Type, f"mjSENS_{kind}"))
    for kind in (
        *("TOUCH", "ACCELEROMETER", "GYRO", "FORCE", "TORQUE", "MAGNETOMETER", "RANGEFINDER", "JOINTPOS", "JOINTVEL"),
        *("TENDONPOS", "TENDONVEL", "ACTUATORPOS", "ACTUATORVEL", "ACTUATORFRC", "JOINTACTFRC"),
    )
}


@dataclass(frozen=True)
class Sensor:
    """One encoder, one half of an IMU, one MJCF sensor, or one input that the task supplies."""

    name: str
    reading: str
    elements: list[str]
    role: Role = "sensor"
    joint: int = -1
    column: int | None = None
    """Where it begins in [qpos, qvel]. Reading the state is free and never a substep old, unlike an engine sensor."""
    engine_name: str | None = None
    """The engine's sensor behind it, which MJCF sensors and delayed ones have."""


def find_sensors(
    model: mujoco.MjModel, readings: list[str], encoders: list[str] | None, external: list[str]
) -> list[Sensor]:
    """The sensors behind `readings`, and behind those of the `external` inputs that are MJCF sensors."""
    found = []
    for reading in dict.fromkeys(readings):
        if reading in _ENCODERS:
            found += _encoders(model, reading, encoders)
        elif reading in _IMU and (reading not in names(model, "sensor") or is_floating(model)):
            found.append(_imu(model, reading))
        else:
            found.append(_mjcf_sensor(model, reading))
            if int(model.sensor(reading).type[0]) not in _MEASURABLE:
                raise SimrealError(
                    f"task.sensors lists '{reading}', a kind of sensor that only a simulator has.\n"
                    "If a state estimator or motion capture will supply it, move it to task.external."
                )
    return found + [replace(_mjcf_sensor(model, name), role="external") for name in external]


def _encoders(model: mujoco.MjModel, reading: str, chosen: list[str] | None) -> list[Sensor]:
    joints = one_axis_joints(model)
    require_known("joint in task.encoders", chosen or (), joints)
    columns = model.jnt_qposadr if reading == "joint_pos" else model.nq + model.jnt_dofadr
    return [
        Sensor(f"{reading}.{name}", reading, [name], joint=joints[name], column=columns[joints[name]])
        for name in chosen or joints
    ]


def _imu(model: mujoco.MjModel, reading: str) -> Sensor:
    if (joint := imu_joint(model)) is None:
        raise SimrealError(f"task.sensors lists '{reading}', but the model has no floating base. Add a <freejoint>.")
    if reading == "gyro":
        return Sensor(reading, reading, list("xyz"), joint=joint, column=model.nq + model.jnt_dofadr[joint] + 3)
    return Sensor(reading, reading, list("wxyz"), joint=joint, column=model.jnt_qposadr[joint] + 3)


def _mjcf_sensor(model: mujoco.MjModel, name: str) -> Sensor:
    if name not in names(model, "sensor"):
        raise unknown("sensor", name, [*_ENCODERS, *_IMU, *names(model, "sensor")])
    width = model.sensor(name).dim[0]
    if width == 4 and name == OBJECT_ORIENTATION:
        return Sensor(name, name, list("wxyz"), engine_name=name)
    return Sensor(name, name, list("xyz") if width == 3 else [str(axis) for axis in range(width)], engine_name=name)


def move_to_engine(spec: mujoco.MjSpec, sensor: Sensor) -> Sensor:
    """Give a sensor that is read from the state an engine sensor, which can be delayed."""
    if sensor.engine_name:
        return sensor
    if sensor.column is None:
        raise SimrealError(f"'{sensor.name}' comes from the task's code, so it cannot be delayed. Use action_delay.")
    joint, name = spec.joints[sensor.joint], f"simreal/{sensor.name}"
    if sensor.reading in _ENCODERS:
        joint.name = joint.name or sensor.elements[0]
        kind = _ENCODERS[sensor.reading]
        spec.add_sensor(name=name, type=kind, objtype=mujoco.mjtObj.mjOBJ_JOINT, objname=joint.name)
    else:
        joint.parent.add_site(name=name, group=5)
        spec.add_sensor(name=name, type=_IMU[sensor.reading], objtype=mujoco.mjtObj.mjOBJ_SITE, objname=name)
    return replace(sensor, engine_name=name)


def channel_spans(sensors: list[Sensor]) -> dict[str, range]:
    """Where each sensor's channels lie when all are laid side by side."""
    ends = np.cumsum([len(sensor.elements) for sensor in sensors])
    return {sensor.name: range(end - len(sensor.elements), end) for sensor, end in zip(sensors, ends, strict=True)}


def elements_by_reading(sensors: list[Sensor]) -> dict[str, list[str]]:
    inputs: dict[str, list[str]] = {}
    for sensor in sensors:
        inputs.setdefault(sensor.reading, []).extend(sensor.elements)
    return inputs


def inputs_of(sensors: list[Sensor]) -> dict[str, Input]:
    roles = {sensor.reading: sensor.role for sensor in sensors}
    inputs = {}
    for reading, elements in elements_by_reading(sensors).items():
        signs = _MIRROR_SIGNS.get(reading, [])
        unit = _UNITS.get(reading, "")
        inputs[reading] = Input(elements, roles[reading], unit, signs if len(signs) == len(elements) else None)
    return inputs


class Sensors:
    """Reads all sensors of all worlds: quantize(truth + offset + bias + noise). In a dropout, the last stands."""

    def __init__(self, worlds: Worlds, sensors: list[Sensor], dtype: torch.dtype) -> None:
        self.dtype = dtype
        self.generator = torch.Generator()
        self.noise_slots: Tensor | None = None
        """If given, worlds in one slot get the same noise."""
        self.widths = {reading: len(elements) for reading, elements in elements_by_reading(sensors).items()}
        self.supplied = [sensor.name for sensor in sensors if sensor.column is None and not sensor.engine_name]
        self.errors = {
            field: torch.from_numpy(worlds.parameters[field])
            for field in ("encoder_offset", "sensor_bias", "reading_noise", "sensor_tick")
            if field in worlds.parameters
        }
        spans = channel_spans(sensors)
        self.quaternions = [slice(spans[name].start, spans[name].stop) for name in QUATERNIONS if name in spans]
        self.dropout = (
            torch.from_numpy(share) if (share := worlds.parameters.get("sensor_dropout")) is not None else None
        )
        self.last = torch.zeros(worlds.count, sum(self.widths.values()), dtype=dtype)
        self.is_lost = torch.zeros(self.last.shape, dtype=torch.bool)

        model, self.sources = worlds.model, [worlds.qpos, worlds.qvel]
        if any(sensor.engine_name for sensor in sensors):
            self.sources.append(worlds.bind("sensordata"))
        columns: list[int] = []
        next_supplied = sum(source.shape[1] for source in self.sources)
        for sensor in sensors:
            if sensor.engine_name:
                engine = model.sensor(sensor.engine_name)
                worlds.keep_current(engine.needstage[0])
                first = model.nq + model.nv + engine.adr[0]
            elif sensor.column is not None:
                first = sensor.column
            else:
                first, next_supplied = next_supplied, next_supplied + len(sensor.elements)
            columns += range(first, first + len(sensor.elements))
        self.columns = torch.tensor(columns)

    def read(
        self, supplied: dict[str, Tensor], ids: Tensor | slice = slice(None), exact: bool = False
    ) -> dict[str, Tensor]:
        sources = [*self.sources, *(supplied[name] for name in self.supplied)]
        values = torch.cat([source[ids].to(self.dtype) for source in sources], 1).index_select(1, self.columns)
        if self.errors and not exact:
            values = self._add_noise(values, {field: rows[ids].to(self.dtype) for field, rows in self.errors.items()})
        if self.dropout is not None and not exact:
            values = self._drop_out(values, ids, self.dropout)
        return dict(zip(self.widths, values.split(list(self.widths.values()), 1), strict=True))

    def _drop_out(self, values: Tensor, ids: Tensor | slice, share: Tensor) -> Tensor:
        """A Markov chain that is lost for that share of the time. Worlds that are named have just been reset."""
        if isinstance(ids, Tensor):
            self.last, self.is_lost = self.last.index_copy(0, ids, values), self.is_lost.index_fill(0, ids, False)
            return values
        draw = torch.rand(len(values), 1, generator=self.generator)
        draw = draw if self.noise_slots is None else draw[self.noise_slots]
        self.is_lost = torch.where(self.is_lost, draw > _RECOVERY, draw * (1 - share) < _RECOVERY * share)
        self.last = torch.where(self.is_lost, self.last, values)
        return self.last

    def state_dict(self) -> dict[str, Tensor]:
        return {} if self.dropout is None else {"last": self.last.clone(), "is_lost": self.is_lost.clone()}

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        vars(self).update(state)

    def _add_noise(self, truth: Tensor, errors: dict[str, Tensor]) -> Tensor:
        error = torch.zeros_like(truth)
        for field in ("encoder_offset", "sensor_bias"):
            if field in errors:
                error += errors[field]
        if "reading_noise" in errors:
            noise = torch.randn(truth.shape, generator=self.generator)
            error.addcmul_(errors["reading_noise"], noise if self.noise_slots is None else noise[self.noise_slots])
        values = truth + error
        for quaternion in self.quaternions:
            # An orientation's error is a small turn about the body's own axes, in radians.
            turn = error[:, quaternion] / 2
            turn[:, 0] = 1
            values[:, quaternion] = multiply(truth[:, quaternion], turn / turn.norm(dim=1, keepdim=True))
        if "sensor_tick" in errors:
            tick = errors["sensor_tick"]
            values = torch.where(tick > 0, (values / tick).round() * tick, values)
        return values
