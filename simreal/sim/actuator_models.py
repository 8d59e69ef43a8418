"""Actuator models: what a real drive does beyond its MJCF actuator, worked out before every physics step."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from typing import Any, ClassVar, NamedTuple

import mujoco
import numpy as np
import torch
from pydantic import PositiveFloat
from torch import Tensor

from simreal._util.errors import require_known
from simreal._util.settings import Settings, parse
from simreal.sim.actuators import LOAD_FRICTION, driven_joints, gear_torque, load_friction
from simreal.sim.model import one_axis_joints
from simreal.sim.worlds import Worlds
from simreal.spec.interface import UNBOUNDED
from simreal.spec.patterns import matching


class JointState(NamedTuple):
    """Each is [worlds, joints]."""

    command: Tensor
    position: Tensor
    velocity: Tensor
    torque: Tensor
    """What the actuator gave in the last physics step."""


class ActuatorConfig(Settings):
    model: str
    joints: str | list[str] = "*"


class ActuatorModel(ABC):
    Config: ClassVar[type[ActuatorConfig]] = ActuatorConfig
    memory_size: ClassVar[int] = 0

    def __init__(self, config: Any, worlds: int, joints: list[str]) -> None:
        self.config = config
        self.joints = joints
        self.memory = torch.zeros(worlds, len(joints), self.memory_size, dtype=torch.float64)
        """The only state that a model may keep. Checkpoints save it."""

    @abstractmethod
    def compute(self, state: JointState) -> dict[str, Tensor]:
        """Any of: "least" and "most", which limit the actuator's torque; "friction" and "torque", which are added."""

    def reset(self, ids: Tensor) -> None:
        self.memory = self.memory.index_fill(0, ids, 0)


class TorqueSpeedConfig(ActuatorConfig):
    stall_torque: PositiveFloat
    no_load_speed: PositiveFloat


class TorqueSpeed(ActuatorModel):
    """A DC motor at its supply voltage: the torque that it can give falls in a straight line with its speed."""

    Config = TorqueSpeedConfig

    def compute(self, state: JointState) -> dict[str, Tensor]:
        back_emf = state.velocity / self.config.no_load_speed
        return {
            "least": self.config.stall_torque * (-1 - back_emf).clamp(max=0),
            "most": self.config.stall_torque * (1 - back_emf).clamp(min=0),
        }


SHIPPED_MODELS: dict[str, type[ActuatorModel]] = {"torque_speed": TorqueSpeed}


def make_limitable(spec: mujoco.MjSpec) -> None:
    """A model limits a joint's torque through its range, which MuJoCo reads only of joints that have one."""
    model = spec.compile()
    for joint in one_axis_joints(model).values():
        if not model.jnt_actfrclimited[joint]:
            spec.joints[joint].actfrclimited = mujoco.mjtLimited.mjLIMITED_TRUE
            spec.joints[joint].actfrcrange = [-UNBOUNDED, UNBOUNDED]


class _Gearboxes:
    """Dry friction that grows with the load. It is set once for all the steps that are taken together."""

    def __init__(self, worlds: Worlds) -> None:
        self.worlds = worlds
        joints = driven_joints(worlds.model)
        self.actuators = torch.from_numpy(np.flatnonzero(joints >= 0))
        self.dofs = torch.from_numpy(worlds.model.jnt_dofadr[joints[joints >= 0]]).long()
        self.shares = torch.from_numpy(worlds.parameters.get(LOAD_FRICTION, load_friction(worlds.model)[None]))
        self.friction = torch.from_numpy(worlds.parameter("dof_frictionloss"))
        self.forces = [worlds.bind(f"qfrc_{kind}") for kind in ("actuator", "bias", "constraint")]
        self.torque = torch.zeros(worlds.count, len(self.dofs), dtype=torch.float64)

    @contextmanager
    def rubbing(self) -> Iterator[None]:
        drawn = self.friction[:, self.dofs]
        self.friction[:, self.dofs] = friction = drawn + self.shares[:, self.actuators] * self.torque
        self.worlds.take_changes({"dof_frictionloss": self.friction})
        yield
        motor, bias, constraint = (each[:, self.dofs] for each in self.forces)
        self.torque[:] = gear_torque(motor, bias, constraint, friction)
        self.friction[:, self.dofs] = drawn


class Actuators:
    """Steps worlds under their actuator models. Outside a step, the worlds' parameters are as they were drawn."""

    def __init__(self, entries: list[dict[str, Any]], own: Mapping[str, type[ActuatorModel]], worlds: Worlds) -> None:
        self.worlds = worlds
        self.models: list[ActuatorModel] = []
        self.places: list[Tensor] = []
        model, classes = worlds.model, SHIPPED_MODELS | dict(own)
        actuator_of = {joint: actuator for actuator, joint in enumerate(driven_joints(model))}
        driven = {name: joint for name, joint in one_axis_joints(model).items() if joint in actuator_of}
        for index, entry in enumerate(entries):
            key = f"task.actuators.{index}"
            require_known(f"model in {key}", [str(entry.get("model"))], classes)
            config = parse(classes[entry["model"]].Config, entry, key)
            patterns = [config.joints] if isinstance(config.joints, str) else config.joints
            chosen = matching(patterns, list(driven), f"driven joint in {key}")
            self.models.append(classes[config.model](config, worlds.count, chosen))
            joints = [driven[name] for name in chosen]
            controls = model.actuator_ctrladr[[actuator_of[joint] for joint in joints]]
            places = np.array([joints, controls, model.jnt_qposadr[joints], model.jnt_dofadr[joints]])
            self.places.append(torch.from_numpy(places))
        self.torque = torch.zeros(worlds.count, model.nv, dtype=torch.float64)
        self.gearboxes = (
            _Gearboxes(worlds) if LOAD_FRICTION in worlds.parameters or load_friction(model).any() else None
        )
        if self.models:
            self.given_torque = worlds.bind("qfrc_actuator")
            varied = ("jnt_actfrcrange", "dof_frictionloss")
            self.parameters = {field: torch.from_numpy(worlds.parameter(field)) for field in varied}
            limits, friction = self.parameters.values()
            self.fields = [limits.view(worlds.count, -1, 2), friction, worlds.bind("qfrc_applied")]

    def reset(self, ids: Tensor) -> None:
        self.torque[ids] = 0
        if self.gearboxes:
            self.gearboxes.torque[ids] = 0
        for model in self.models:
            model.reset(ids)

    def step(self, substeps: int) -> Tensor:
        """As `Worlds.step`."""
        with self.gearboxes.rubbing() if self.gearboxes else nullcontext():
            return self._step_with_models(substeps) if self.models else self.worlds.step(substeps)

    def _step_with_models(self, substeps: int) -> Tensor:
        drawn = [field.clone() for field in self.fields]
        diverged = torch.zeros(self.worlds.count, dtype=torch.bool)
        for _ in range(substeps):
            for model, places in zip(self.models, self.places, strict=True):
                self._apply(model, places)
            self.worlds.take_changes(self.parameters)
            diverged |= self.worlds.step(1)
            self.torque[:] = self.given_torque
            for field, values in zip(self.fields, drawn, strict=True):
                field[:] = values
        self.worlds.diverged = diverged
        return diverged

    def _apply(self, model: ActuatorModel, places: Tensor) -> None:
        worlds = self.worlds
        joints, controls, columns, dofs = places
        state = JointState(
            worlds.ctrl[:, controls], worlds.qpos[:, columns], worlds.qvel[:, dofs], self.torque[:, dofs]
        )
        effects = {name: values.detach().double() for name, values in model.compute(state).items()}
        require_known(f"result of {type(model).__name__}.compute()", effects, ("least", "most", "friction", "torque"))
        limits, friction, applied = self.fields
        limits[:, joints, 0] = limits[:, joints, 0].clamp(min=effects.get("least", -UNBOUNDED))
        limits[:, joints, 1] = limits[:, joints, 1].clamp(max=effects.get("most", UNBOUNDED))
        friction[:, dofs] += effects.get("friction", 0)
        applied[:, dofs] += effects.get("torque", 0)

    def state_dict(self) -> dict[str, Any]:
        gears = {"gear_torque": self.gearboxes.torque.clone()} if self.gearboxes else {}
        return {
            "torque": self.torque.clone(),
            "memories": [model.memory.clone() for model in self.models],
        } | gears

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.torque[:] = state["torque"]
        if self.gearboxes:
            self.gearboxes.torque[:] = state["gear_torque"]
        for model, memory in zip(self.models, state["memories"], strict=True):
            model.memory = memory
