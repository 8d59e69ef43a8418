"""Reach one goal after another, with no task: `walker_goals` and `go1_goals`. Another robot needs only YAML."""

from collections.abc import Mapping
from typing import ClassVar, Self

import mujoco
import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator
from torch import Tensor

from simreal._util.errors import SimrealError, require_known
from simreal._util.tape import unrecorded
from simreal.control.goals import Features, GoalChooser, GoalReward
from simreal.control.observer import Observer, Tensors
from simreal.sim.model import one_axis_joints
from simreal.sim.sensors import Sensors
from simreal.sim.worlds import Worlds
from simreal.spec.goal_spaces import GoalSpaces
from simreal.spec.interface import Input
from simreal.tasks.base import Task, TaskConfig


class GoalsConfig(TaskConfig):
    goals: GoalSpaces
    standing: dict[str, tuple[float, float]] = Field(default={})
    """Features, each with the range outside which the robot has fallen."""
    progress_weights: dict[str, PositiveFloat] | None = None
    """If given, progress goes by the sum of the groups' distances, each times its weight here, or else 1."""
    start_noise: NonNegativeFloat = 0.1
    """Of each hinge and slide: uniform in position, and normal in speed."""

    @model_validator(mode="after")
    def _check_goals(self) -> Self:
        require_known("group in task.progress_weights", self.progress_weights or (), self.goals.groups)
        if self.history > 1:
            raise SimrealError("goals are set on one frame. Set task.history=1.")
        if self.goals.steps > self.episode_steps(training=False):
            raise SimrealError("an episode would end before its first goal does. Lengthen task.seconds.")
        return self

    def seconds_to_judge(self) -> float:
        return self.goals.steps * self.dt


class Goals(Task):
    """A goal ends when its time is up, with a fall, or, unless it must be held, when it is reached.

    The next is issued on the spot.
    """

    Config: ClassVar[type[GoalsConfig]] = GoalsConfig
    config: GoalsConfig

    def __init__(self, config: GoalsConfig, worlds: Worlds, training: bool) -> None:
        super().__init__(config, worlds, training)
        goals, model = config.goals, self.model
        self.masks, self.centre, self.half_range, self.relative = (
            torch.tensor(each).float() for each in (goals.masks, goals.centre, goals.half_range, goals.relative)
        )
        joints = list(one_axis_joints(model).values())
        self.positions = torch.tensor(model.jnt_qposadr[joints])
        self.speeds = torch.tensor(model.jnt_dofadr[joints])
        self.rule = GoalReward(goals, config.progress_weights, config.reward)
        self.chooser: GoalChooser | None = None
        """By default, goals are uniform."""
        self.has_one_goal = False
        self.miss = torch.zeros(worlds.count)
        """The Euclidean distance by which the last step was judged."""

        self.goal = self.per_world(len(self.centre))
        self.mask = self.per_world(len(self.centre))
        self.steps_left = self.per_world(1)
        self.distance = self.per_world()
        if "fallen" not in vars(self):  # a gait has its own
            self.fallen = self.per_world(dtype=torch.bool)
        self.reached = self.per_world(dtype=torch.bool)
        self.ended = self.per_world(dtype=torch.bool)
        self.goals_reached = self.per_world()
        if goals.hold:
            self.held_error = self.per_world(len(self.centre))

    @classmethod
    def supplies(cls, model: mujoco.MjModel, config: GoalsConfig) -> Mapping[str, Input | list[str]]:
        return config.goals.inputs

    def measure_with(self, sensors: Sensors, observer: Observer) -> None:
        """Goals are judged by the sensors' readings, before noise, bias and ticks."""
        self.sensors, self.observer = sensors, observer
        self.features = Features([*self.config.goals.names, *self.config.standing], observer.interface.elements)
        self.lowest, self.highest = torch.tensor(list(self.config.standing.values())).view(-1, 2).T

    def attempt_one(self, goal: Mapping[str, float] | None) -> None:
        """Let an episode end with its first goal, and succeed if that is reached. By default, the goal is drawn."""
        self.has_one_goal = True
        if goal:
            names = self.config.goals.names
            space = (self.masks == torch.tensor([name in goal for name in names])).all(1).nonzero()[0]
            point = (torch.tensor([goal.get(name, 0.0) for name in names]) - self.centre) / self.half_range
            self.chooser = lambda ids, _: (space.expand(len(ids)), point.expand(len(ids), -1))

    def reset(self, ids: Tensor) -> None:
        noise, shape = self.config.start_noise, (len(ids), len(self.speeds))
        self.worlds.qpos[ids[:, None], self.positions] += self.uniform(-noise, noise, *shape)
        self.worlds.qvel[ids[:, None], self.speeds] = torch.from_numpy(self.rng.normal(0, noise, shape))

    def begin(self, ids: Tensor) -> None:
        """Called once the sensors show the start state."""
        self._issue(ids, self.sensors.read(self.supply(), ids, exact=True), self.observer.fresh_memory(len(ids)))

    def step(self, action: Tensor, memory: Tensors) -> Tensors:
        progress = self._follow_goal(action, memory, torch.zeros_like(self.fallen))
        upright = ~self.fallen
        terms = {
            "progress": progress * upright,
            "reached": self.reached.float(),
            "effort": action.square().sum(1) * upright,
            "fall": self.fallen.float(),
        }
        if "action_change" in self.config.reward:
            terms["action_change"] = (action - memory["last_action"]).square().sum(1) * upright
        return terms

    def _follow_goal(self, action: Tensor, memory: Tensors, fallen: Tensor) -> Tensor:
        """Judge the step, replace the goals that it ended, and return its progress. `fallen` is by any other rule."""
        goals, readings = self.config.goals, self.sensors.read(self.supply(), exact=True)
        features, posture = self.features(readings).split([len(self.centre), len(self.lowest)], 1)
        error = (self.goal - features) / self.half_range * self.mask
        before, self.distance = self.distance, self.rule.distance(error)
        progress = before - self.distance
        self.fallen = fallen | ((posture < self.lowest) | (posture > self.highest)).any(1)
        self.steps_left = self.steps_left - 1
        is_due = self.steps_left[:, 0] <= 0
        if goals.hold:
            self.held_error = (self.held_error + error / goals.hold) * (self.steps_left < goals.hold)
            error = self.held_error.where(is_due[:, None], error)
        self.miss = error.norm(dim=1)
        is_near = (self.miss < goals.tolerance) & (is_due | (not goals.hold))
        self.reached = is_near & ~self.fallen & ~self.worlds.diverged
        self.ended = self.reached | self.fallen | is_due
        self.goals_reached = self.goals_reached + self.reached

        def issue_next(ids: Tensor) -> None:
            later = self.observer.act(action, memory)[1]
            self._issue(ids, *({name: rows[ids] for name, rows in each.items()} for each in (readings, later)))

        if not self.has_one_goal:
            self.for_worlds(self.ended & ~self.fallen, issue_next)
        return progress

    def _issue(self, ids: Tensor, readings: Tensors, memory: Tensors) -> None:
        features = self.features(readings)[:, : len(self.centre)]
        body = self.observer.observe(readings, memory)[0][:, : len(self.observer.labels)]
        space, point = unrecorded(self.chooser, ids, body) if self.chooser else self._choose_uniformly(len(ids))
        goal, mask = self.centre + self.half_range * point + self.relative * features, self.masks[space]
        self.goal[ids], self.mask[ids], self.steps_left[ids] = goal, mask, self.config.goals.steps
        self.distance[ids] = self.rule.distance((goal - features) / self.half_range * mask)

    def _choose_uniformly(self, count: int) -> tuple[Tensor, Tensor]:
        space = torch.as_tensor(self.rng.integers(len(self.masks), size=count))
        return space, self.uniform(-1, 1, count, len(self.centre)).float()

    def events(self) -> Tensors:
        return {"goal_reached": self.reached, "goal_ended": self.ended}

    def terminated(self) -> Tensor:
        return self.ended if self.has_one_goal else self.fallen

    def judge(self) -> Tensors:
        if self.has_one_goal:
            return {"success": self.reached, "distance": self.miss, "fall_rate": self.fallen}
        return {"goals_reached": self.goals_reached, "fall_rate": self.fallen}

    def supply(self) -> Tensors:
        return {"goal": self.goal, "goal_mask": self.mask, "goal_steps": self.steps_left}

    def privileged(self) -> Tensor:
        """The rewards of a goal add up to a difference of this, which a network would be slow to work out."""
        return self.distance[:, None]

    def shows_distance_first(self) -> bool:
        """Whether `privileged` still begins with it. A subclass may have changed that."""
        real, self.distance = self.distance, torch.arange(1.0, self.worlds.count + 1)
        is_first = self.privileged()[:, :1].flatten().tolist() == self.distance.tolist()
        self.distance = real
        return is_first
