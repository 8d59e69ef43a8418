"""The parameters to identify, and their priors. Each is a randomization entry, so it means the same in training."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, get_args

import mujoco
import numpy as np

from simreal._util.errors import SimrealError
from simreal.sim.actuators import driven_joints, slewed_targets
from simreal.sim.model import names
from simreal.sim.randomization.parameters import Fields, Parameter, fields_at
from simreal.sim.randomization.table import MAX_ENTRIES, Entry
from simreal.sysid.identification.windows import Windows

Fittable = Literal[
    "mass", "com", "inertia", "damping", "dry_friction", "armature", "motor_strength", "action_delay", "load_friction"
]
FITTABLE: tuple[Fittable, ...] = get_args(Fittable)
MAX_UNKNOWNS = MAX_ENTRIES - 32  # a task's own entries need room too
_SHARED = -1
# As fractions of the nominal value: the prior's least standard deviation, and the lower bound.
_RELATIVE_STD = {"mass": 0.3, "inertia": 0.6, "damping": 0.7, "dry_friction": 0.7, "armature": 0.7}
_RELATIVE_STD |= {"motor_strength": 0.2}
_RELATIVE_MIN = {"mass": 0.02, "inertia": 0.02, "motor_strength": 0.05}
_BOUNDS = {"com": (-np.inf, np.inf), "action_delay": (0, 0.25), "load_friction": (0, 0.9)}


@dataclass(frozen=True)
class Unknown:
    parameter: Parameter
    prior_std: float
    """The prior is a normal distribution about the nominal value."""
    bounds: tuple[float, float]
    tree: int
    """The limb whose motion it can change."""


class Unknowns:
    """Points are whitened by the prior: 0 is the nominal model, and 1 is one standard deviation above it."""

    def __init__(self, model: mujoco.MjModel, windows: Windows, quantities: Sequence[str]) -> None:
        self.model = model
        self.quantities = quantities
        self.each: list[Unknown] = []
        is_coupled = model.neq or model.ntendon or not model.opt.disableflags & mujoco.mjtDisableBit.mjDSBL_CONTACT
        self.body_tree = model.body_treeid * (not is_coupled)
        measured = [names(model, "joint").index(name) for name in windows.joints]
        self.joint_tree = self.body_tree[model.jnt_bodyid[measured]]
        for link in np.unique(model.jnt_bodyid[measured]):
            self._add_link(link)
        self._add_joints(measured, windows)
        for name, joint in zip(names(model, "actuator"), driven_joints(model), strict=True):
            self._add("motor_strength", name, self.body_tree[model.jnt_bodyid[joint]] if joint >= 0 else _SHARED)
        self._add("action_delay", None, _SHARED, std=0.02)
        for name, joint in zip(names(model, "actuator"), driven_joints(model), strict=True):
            if joint >= 0:
                self._add("load_friction", name, self.body_tree[model.jnt_bodyid[joint]], std=0.15)
        if not 0 < len(self.each) <= MAX_UNKNOWNS:
            raise SimrealError(
                f"There are {len(self.each)} parameters to fit, and the limits are 1 and {MAX_UNKNOWNS}. "
                f"Choose among {', '.join(FITTABLE)} with fit=[...]."
            )
        self.names = [each.parameter.name for each in self.each]
        self.nominal = np.array([each.parameter.neutral for each in self.each])
        self.prior_std = np.array([each.prior_std for each in self.each])
        self.low, self.high = (np.transpose([each.bounds for each in self.each]) - self.nominal) / self.prior_std

    def _add_link(self, link: int) -> None:
        """Of the bodies that are welded into one link, the heaviest stands for all.

        Its inertia keeps its shape, and so stays one that a body can have.
        """
        model = self.model
        welded = np.flatnonzero(model.body_weldid == link)
        body = welded[model.body_mass[welded].argmax()]
        name = names(model, "body")[body]
        tree = self.body_tree[body]
        size = np.linalg.norm(model.body_ipos[body]) + np.sqrt(model.body_inertia[body].max() / model.body_mass[body])
        self._add("mass", name, tree)
        for axis in range(3):
            self._add("com", name, tree, std=0.15 * size, axis=axis)
        self._add("inertia", name, tree)

    def _add_joints(self, joints: list[int], windows: Windows) -> None:
        """Files often have zero for these, so the width of their prior comes from the torques that the motion takes."""
        model = self.model
        speed = windows.speed.clip(0.05)
        inertia = model.dof_M0[model.jnt_dofadr[joints]]
        travel = windows.position.std(1).mean(0).clip(0.01)
        # What drives a joint bounds what can resist it. One that is only swung along has a good bearing.
        torque = np.maximum(0.3 * _motor_torques(model, joints, windows), 0.02 * inertia * speed**2 / travel)
        for place, joint in enumerate(joints):
            name = names(model, "joint")[joint]
            tree = self.joint_tree[place]
            self._add("damping", name, tree, std=torque[place] / speed[place])
            self._add("dry_friction", name, tree, std=torque[place])
            self._add("armature", name, tree, std=0.15 * inertia[place])

    def _add(self, quantity: str, element: str | None, tree: int, std: float = 0.0, axis: int | None = None) -> None:
        if quantity in self.quantities:
            name = "_".join(filter(None, [quantity, None if axis is None else "xyz"[axis], element]))
            row = {"quantity": quantity, "elements": element, "axes": axis, "operation": "set", "range": (0, 0)}
            parameter = Parameter(name, Entry.model_validate(row), self.model, [])
            std = max(std, _RELATIVE_STD.get(quantity, 0) * parameter.neutral)
            bounds = _BOUNDS.get(quantity, (_RELATIVE_MIN.get(quantity, 0) * parameter.neutral, np.inf))
            self.each.append(Unknown(parameter, std, bounds, tree))

    def __len__(self) -> int:
        return len(self.each)

    def values(self, points: np.ndarray) -> np.ndarray:
        """In SI units, and clipped to the physical bounds."""
        low, high = np.transpose([each.bounds for each in self.each])
        return (self.nominal + self.prior_std * points.round(9)).clip(low, high)

    def fields(self, points: np.ndarray, model: mujoco.MjModel | None = None) -> Fields:
        """The fields at each of [count, unknowns] points: of the fitted model, or of one with the same names."""
        parameters = [each.parameter for each in self.each]
        if model:
            parameters = [Parameter(each.name, each.entry, model, []) for each in parameters]
        return fields_at(parameters, self.values(points))


def _motor_torques(model: mujoco.MjModel, joints: list[int], windows: Windows) -> np.ndarray:
    """At each joint, by the model as it is: the root mean square over the windows' starts."""
    model = copy.copy(model)
    model.actuator_delay[:] = 0
    data = mujoco.MjData(model)
    dofs = model.jnt_dofadr[joints]
    torques = []
    states, controls = slewed_targets(model)
    for window, began, start in zip(windows.each, windows.began, windows.start, strict=True):
        data.qpos[model.jnt_qposadr[joints]], data.qvel[dofs] = start
        data.ctrl[:] = [np.interp(began, *series) for series in window.recording.commands]
        data.act[states] = data.ctrl[controls]
        mujoco.mj_forward(model, data)
        torques.append(data.qfrc_actuator[dofs])
    return np.sqrt(np.square(torques).mean(0))
