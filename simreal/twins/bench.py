"""A controller on twins of one engine, under the guard: the episodes by which its fitness for a robot is judged."""

import math
from dataclasses import replace
from functools import cached_property

import mujoco
import numpy as np

from simreal.sim.model import GRAVITY, floating_base, robot_root
from simreal.sim.terrain.layout import Terrain
from simreal.spec.interface import UNBOUNDED
from simreal.tasks.description import furnished_spec
from simreal.tasks.gait import GaitConfig
from simreal.tasks.tracking.track import TrackConfig
from simreal.tasks.walk import WalkConfig
from simreal.twins.limits import JointLimits, find_wiring
from simreal.twins.scenario import Scenario
from simreal.twins.trials import Trial, Trials

CRUISE_SECONDS = 4.0
WALK_BEFORE_REST, REST_SECONDS, STILL_SECONDS = 1.5, 5.5, 2.0
_CRUISE_FROUDE = 0.48  # a trot or a brisk walk: 0.8 m/s for a Go1
_CRUISE_SHARE = 0.8  # of the fastest command


class Bench:
    def __init__(self, trials: Trials, is_first_trial: bool = False) -> None:
        """The first trial finds how far from their targets the servos usually stay, so any distance may pass there."""
        spec = furnished_spec(trials.task_class, trials.task_config)
        nominal = spec.compile()
        wiring, self.limits_from = find_wiring(
            spec, trials.controller.interface, trials.config, trials.task_config.model
        )
        if is_first_trial:
            joints = {name: joint.model_copy(update={"max_error": UNBOUNDED}) for name, joint in wiring.joints.items()}
            wiring = wiring.model_copy(update={"joints": joints})
        self.wiring = wiring
        self.trials = replace(trials, wiring=wiring)
        self.task = trials.task_config
        self.interface = trials.controller.interface
        self.model = nominal
        self.limits = JointLimits.of(nominal, wiring)
        self.gait = self.task if isinstance(self.task, GaitConfig) else None
        self.tracker = self.task if isinstance(self.task, TrackConfig) else None
        legged = self.gait or self.tracker
        self.feet = list(legged.feet) if legged else []
        self.is_floating = floating_base(nominal) is not None
        self.mass = float(nominal.body_subtreemass[robot_root(nominal)])
        self.size = self.gait.body_height if self.gait else _reach(nominal)
        if self.tracker:
            self.size = self.tracker.reference.skeleton.height
        """A legged robot's height, or another robot's reach."""
        self.froude_speed = math.sqrt(GRAVITY * self.size)
        """Robots of different sizes move alike at equal shares of this speed."""
        fastest = _CRUISE_SHARE * self.gait.max_command[0] if self.gait else 0
        self.cruise_command = (min(round(_CRUISE_FROUDE * self.froude_speed, 1), fastest), 0.0, 0.0)

    @cached_property
    def on_flat_ground(self) -> Trials:
        if isinstance(self.task, WalkConfig) and self.task.terrain.sizes:
            return replace(self.trials, task_config=self.task.model_copy(update={"terrain": Terrain()}))
        return self.trials

    def in_task(self, episode: int) -> Trial:
        return self.trials.run_one(Scenario(episode))

    def cruising(self, episode: int = 0) -> Scenario:
        return Scenario(episode, CRUISE_SECONDS, self.cruise_command)

    def stopping(self, episode: int = 0) -> Scenario:
        """Each episode stops at another moment of the stride: a foot that is caught in the air may tip it over."""
        return Scenario(episode, REST_SECONDS, self.cruise_command, stop_at=WALK_BEFORE_REST - 0.14 * episode)

    def run(self, scenario: Scenario) -> Trial:
        return self.on_flat_ground.run_one(scenario)

    def has_rule(self, trial: Trial) -> bool:
        return ("success" in trial.scores and not self.interface.goals) or "fall_rate" in trial.scores

    def has_failed(self, trial: Trial) -> bool:
        """A drawn goal may be out of any robot's reach, so a skill is only asked not to fall."""
        if "success" in trial.scores and not self.interface.goals:
            return not trial.scores["success"]
        return has_crashed(trial)


def has_crashed(trial: Trial) -> bool:
    return bool(trial.fault or trial.scores.get("fall_rate"))


def _reach(model: mujoco.MjModel) -> float:
    """The longest way from the robot's first joint to a centre of mass, link by link."""
    root = robot_root(model)
    along = np.zeros(model.nbody)
    for body in range(root + 1, model.nbody):
        along[body] = along[model.body_parentid[body]] + np.linalg.norm(model.body_pos[body])
    lengths = (along + np.linalg.norm(model.body_ipos, axis=1))[model.body_rootid == root]
    return float(lengths.max()) or float(model.stat.extent)
