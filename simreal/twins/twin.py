"""A plant behind the same read and write as a wired robot, with encoder counts, a noisy gyro and latency."""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

import mujoco
import numpy as np

from simreal._util.errors import SimrealError, require_known
from simreal.runtime.drivers.base import Command, State
from simreal.runtime.guard import sent_of
from simreal.runtime.preflight import check_names
from simreal.runtime.wiring import Joint, Limits, Wiring
from simreal.sim.actuators import output_names
from simreal.sim.model import imu_joint, is_floating, names, one_axis_joints
from simreal.sim.rendering.onboard import OnboardCamera
from simreal.spec.interface import IMAGE, Interface
from simreal.twins.config import TwinConfig
from simreal.twins.plant import TIMESTEP, Plant
from simreal.twins.tracker import Tracker
from simreal.twins.variation import GYRO_NOISE


@dataclass
class Twin:
    plant: Plant
    """At its start."""
    interface: Interface
    config: TwinConfig
    rng: np.random.Generator
    step_physics: Callable[[int], object]
    """Takes that many of the plant's steps, under any actuator models."""
    camera: OnboardCamera | None = None
    guarded_by: Wiring | None = None

    def __post_init__(self) -> None:
        model, interface, config = self.plant.model, self.interface, self.config
        self.period = round(interface.dt / TIMESTEP)
        self.latency = round(max(0, config.latency - model.actuator_delay.min(initial=np.inf)) / TIMESTEP)
        self.window = round(config.velocity_window / TIMESTEP)
        if not math.isclose(self.period * TIMESTEP, interface.dt):
            raise SimrealError(f"The twin steps in whole milliseconds, and the controller's dt is {interface.dt:g} s.")

        joints, outputs = one_axis_joints(model), output_names(model)
        self.wiring = self.guarded_by or unguarded(interface, list(dict.fromkeys([*joints, *outputs])))
        require_known("actuator of the twin", interface.outputs.names, outputs)
        require_known("output of the controller", outputs, interface.outputs.names)
        require_known("joint of the twin", self.wiring.joints, [*joints, *outputs])
        check_names(interface, self.wiring, needs_imu=bool(self.guarded_by))
        self.columns = model.jnt_qposadr[list(joints.values())]
        self.ticks = config.encoder_ticks(model)
        # An output that is not a joint, such as a tendon, has no encoder and reads as zero.
        self.encoders = np.array([[joint == name for name in self.wiring.joints] for joint in joints], dtype=float)
        self.actuators = [list(self.wiring.joints).index(name) for name in outputs]
        self.is_wheel = self.wiring.each("wheel") > 0
        self.sensors = [name for name in names(model, "sensor") if name in interface.inputs]
        has_own_imu = {"gyro", "orientation"} & set(self.sensors) and not is_floating(model)
        self.base = (
            None
            if has_own_imu or not (is_floating(model) or {"gyro", "orientation"} & {*interface.inputs})
            else imu_joint(model)
        )
        self.tracked = [name for name in self.sensors if interface.inputs[name].role == "external"]
        self.tracker = config.tracker and Tracker(config.tracker, interface.dt, self.rng)

        self.counts = deque([self._count()] * (self.window + 1), maxlen=self.window + 1)
        self.in_flight: deque[tuple[int, np.ndarray]] = deque()
        self.milliseconds = 0

    @property
    def measured_at(self) -> float:
        return self.milliseconds * TIMESTEP

    def _count(self) -> np.ndarray:
        return np.rint(self.plant.data.qpos[self.columns] / self.ticks)

    def read(self) -> State:
        model, data = self.plant.model, self.plant.data
        position = self.counts[-1] * self.ticks
        velocity = (self.counts[-1] - self.counts[0]) * self.ticks / (self.window * TIMESTEP)
        state = State(position @ self.encoders, velocity @ self.encoders)
        if self.sensors:
            self.plant.forward()
        state.external = {name: data.sensor(name).data.copy() for name in self.sensors}
        if self.tracker:
            state.external |= self.tracker.read({name: state.external[name] for name in self.tracked})
        if self.base is not None:
            state.gyro = data.joint(self.base).qvel[3:] + self.rng.normal(0, GYRO_NOISE, 3)
            state.orientation = data.joint(self.base).qpos[3:].copy()
        if self.camera:
            looks = [getattr(model, field).reshape(1, -1) for field in self.camera.fields]
            state.external[IMAGE] = self.camera.shoot(data.qpos[None], looks)[0]
        return state

    def write(self, command: Command) -> None:
        """Returns one control period later."""
        data = self.plant.data
        sent = sent_of(command, self.wiring.accepts == "position", self.is_wheel)
        self.in_flight.append((self.milliseconds + self.latency, sent[self.actuators]))
        for remaining in reversed(range(self.period)):
            if self.in_flight and self.in_flight[0][0] <= self.milliseconds:
                data.ctrl[:] = self.in_flight.popleft()[1]
            self.step_physics(1)
            self.milliseconds += 1
            if remaining <= self.window or self.window > self.period:
                self.counts.append(self._count())
        if data.warning.number[mujoco.mjtWarning.mjWARN_BADQACC]:
            raise SimrealError("The twin's physics diverged. Check the model's gains and inertias.")


def unguarded(interface: Interface, joints: list[str]) -> Wiring:
    """A wiring with no limit at all, which no wiring file may have."""
    outputs = interface.outputs
    return Wiring.model_construct(
        driver={},
        accepts=outputs.drive,
        stop="release",
        joints={name: Joint(driven=name in outputs.names, wheel=name in outputs.wheels) for name in joints},
        guard=Limits.model_construct(fade_seconds=0, stale_periods=math.inf),
    )
