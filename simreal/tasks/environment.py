"""Running a task in randomized MuJoCo worlds."""

import math
from collections.abc import Callable
from typing import Any

import mujoco
import numpy as np
import torch
from torch import Tensor

from simreal._util import ranks
from simreal._util.errors import SimrealError, listed, require_known
from simreal._util.tape import is_recording
from simreal.control.goals import GoalChooser, GoalReward
from simreal.control.observer import Observer, Tensors
from simreal.learning.environment import Environment, Outcome
from simreal.learning.experience.step_sequence import StepSequence
from simreal.learning.networks.residual import load_residual
from simreal.sim.actuator_models import Actuators
from simreal.sim.actuators import driven_joints, is_servo
from simreal.sim.model import names
from simreal.sim.randomization.binding import bind_table
from simreal.sim.randomization.domains import DomainSpace
from simreal.sim.randomization.randomizer import Randomizer
from simreal.sim.randomization.samplers.base import SamplerConfig, sampler_class
from simreal.sim.randomization.samplers.uniform import UniformConfig
from simreal.sim.randomization.table import RandomizationTable
from simreal.sim.rendering.onboard import MOCAP, OnboardCamera, visible
from simreal.sim.sensors import Sensor, Sensors, channel_spans
from simreal.sim.worlds import Worlds
from simreal.spec.goal_spaces import labels_of
from simreal.spec.interface import IMAGE
from simreal.tasks.base import Task, TaskConfig, per_world_attributes
from simreal.tasks.description import describe, furnished_spec
from simreal.tasks.goals import Goals
from simreal.tasks.teacher_view import TeacherView


class TaskEnvironment(Environment):
    def __init__(
        self,
        task_class: type[Task],
        config: TaskConfig,
        table: RandomizationTable,
        worlds: int,
        seed: int,
        training: bool,
        sampler: SamplerConfig | None = None,
        engine: Callable[[mujoco.MjSpec, int], Worlds] = Worlds,
    ) -> None:
        spec = furnished_spec(task_class, config)
        if training and config.training_timestep:
            count_substeps(config.dt, spec.option.timestep)  # so that evaluation can follow
            spec.option.timestep = config.dt / math.ceil(config.dt / config.training_timestep - 1e-9)
        if training and not config.training_dry_friction:
            for joint in spec.joints:
                joint.frictionloss = 0
        nominal = spec.compile()
        self.config = config
        self.camera: OnboardCamera | None = None
        self.shoot_on_device: Callable[[], Tensor] | None = None
        """It takes the camera's place in a recorded step."""
        self.teacher_view: TeacherView | None = None
        self.substeps = count_substeps(config.dt, nominal.opt.timestep)
        sensors, interface = describe(task_class, nominal, config)
        self.binding = bind_table(table, spec, sensors)
        self.worlds = engine(spec, worlds)
        observer = Observer(interface, task_class.dtype, task_class.observation_terms)
        super().__init__(worlds, observer, config.episode_steps(training))
        sampler, space = sampler or UniformConfig(), DomainSpace(self.binding.parameters)
        self.sampler = sampler_class(sampler.name)(sampler, space, self.observer, worlds, seed)
        self.randomizer = Randomizer(self.sampler, self.worlds, config.dt)
        self.sensors = Sensors(self.worlds, self.binding.sensors, task_class.dtype)
        self.actuators = Actuators(config.actuators, task_class.actuator_models, self.worlds)
        self.add_residual = _residual_push(config, self.worlds)
        self.to_control = _control_for_output(self.worlds, sensors)
        self.task = task_class(config, self.worlds, training)
        self.goal_task = self.task if isinstance(self.task, Goals) else None
        if self.goal_task:
            self.goal_task.measure_with(self.sensors, self.observer)
        self.seen = torch.tensor([[math.inf], [-math.inf]]).repeat(1, len(observer.raw_labels))
        """The least and the most of each number that the actor saw in training, before its offset and scale."""
        self.seen_inputs = {
            name: torch.tensor([[math.inf], [-math.inf]]).repeat(1, len(each.elements))
            for name, each in interface.inputs.items()
            if training and (observer.own_terms or interface.hand) and each.role == "external"
        }
        """The same of external inputs, which the task's own terms or a hand's may hide."""
        require_known("reward term in task.ramped", config.ramped, config.reward)
        self.ramp_steps = round(config.ramp_seconds / config.dt) * training
        self.steps_taken = 0
        self.suggestion_weight = self._weight_of_suggestions()
        """It changes only between rollouts, whose steps must all have the same fields."""
        self.schedule: Tensor | None = None
        """While a step is recorded: the ramp and that weight, which a device reads anew at each replay."""
        self.remembered = self.task._remembered = per_world_attributes(self.task)
        self.seed(np.random.default_rng(ranks.own_seed(seed)))  # the ranks' samplers start alike

    def seed(self, rng: np.random.Generator) -> None:
        """Starts, domains and noise have a stream each, so that changing one leaves the others as they were."""
        self.task.rng = rng
        domains, noise = (np.random.Generator(rng.bit_generator.jumped(jumps)) for jumps in (1, 2))  # type: ignore[attr-defined]
        self.randomizer.seed(domains)
        self.sensors.generator.manual_seed(int(noise.integers(2**63)))

    def reset(self, ids: Tensor, domains: np.ndarray | None = None) -> Tensors:
        self.start(ids, domains)
        observation = self._observe_afresh(self._read(ids), ids, self.task.first_memory(ids))
        view = self._view(observation, self.readings, ids) | self._no_feedback(len(ids))
        if self.teacher_view:
            view["teacher_observation"] = self.teacher_view.begin(self.readings, ids)
        return view

    def start(self, ids: Tensor, domains: np.ndarray | None = None) -> None:
        """Put worlds at the start of an episode. Without `domains`, the sampler chooses them."""
        task, indices = self.task, ids.numpy()
        if task.training and type(task).adapt is not Task.adapt:
            ended = (task.terminated() | (task.steps >= task.episode_steps)) & (task.steps > 0)
            task.adapt(ids[ended[ids]])
        if domains is None:
            self.randomizer.draw(indices)
        else:
            self.randomizer.place(indices, domains)
        self.worlds.reset(indices)
        self.actuators.reset(ids)
        for name, lasting in self.remembered.items():
            if not lasting:
                setattr(task, name, getattr(task, name).index_fill(0, ids, 0))
        self.worlds.ctrl[ids] = self.to_control(self.observer.actions.home)[ids].double()
        task.reset(ids)
        self.worlds.start(indices)
        if self.goal_task:
            self.goal_task.begin(ids)

    def step(self, action: Tensor) -> Outcome:
        task, memory = self.task, self.memory
        events = self._suggestion()
        output, self.memory = self.observer.act(action, memory)
        self.worlds.ctrl[:] = self.to_control(output)
        self.steps_taken += 1
        is_pushed = self.randomizer.push(self.ramp if self.schedule is None else self.schedule[0])
        self.add_residual()
        diverged = self.actuators.step(self.substeps)
        task.steps = task.steps + 1

        terms = self.weigh(task.step(action, memory))
        terminated = task.terminated() | diverged
        view = self._view(self._observe(readings := self._read(slice(None))), readings, slice(None))
        if self.teacher_view:
            view["teacher_observation"] = self.teacher_view.follow(action, readings)
        for name, ends in self.seen_inputs.items():
            ends.copy_(_widened(ends, readings[name]))
        if is_recording() or diverged.any():
            terms = {name: term.masked_fill(diverged, 0) for name, term in terms.items()}
            view = {name: rows.masked_fill(diverged[:, None], 0) for name, rows in view.items()}
        reward = torch.stack(list(terms.values())).sum(0, dtype=task.dtype)
        truncated = (task.steps >= task.episode_steps) & ~terminated
        if task.training and (is_surprised := task.surprised()) is not None:
            events["surprised"] = is_surprised | is_pushed
        events |= self.goal_task.events() if self.goal_task else {}
        return Outcome(view | self._feedback(action, reward), reward, terminated, truncated, diverged, terms, events)

    @property
    def ramp(self) -> float:
        """From 0 to 1."""
        return min(1.0, self.steps_taken / self.ramp_steps) if self.ramp_steps else 1.0

    def _weight_of_suggestions(self) -> float:
        """They fade over the first half of the ramp."""
        return max(0.0, 1 - 2 * self.ramp) ** 2

    def _suggestion(self) -> Tensors:
        lasting = self.task.trust_in_suggestion(self.memory)
        targets = self.task.suggest(self.memory) if self.suggestion_weight or lasting is not None else None
        if targets is None:
            return {}
        weight = torch.zeros(self.num_worlds) if lasting is None else lasting
        weight = weight.clamp(min=self.suggestion_weight if self.schedule is None else self.schedule[1])
        return {"suggested_action": self.observer.actions.towards(targets, self.memory), "suggestion_weight": weight}

    def retire(self, ids: Tensor) -> None:
        self.worlds.paused[ids.numpy()] = True

    def on_episode_end(self, ids: Tensor, scores: Tensors) -> None:
        success = scores["success"] if "success" in scores else scores["length"] >= self.task.episode_steps
        if (enough := self.sampler.config.success_return) is not None:
            success = scores["return"] >= enough
        self.sampler.on_episode_end(ids.numpy(), success.numpy())

    def on_rollout_end(self, steps: StepSequence) -> dict[str, float]:
        extremes = torch.stack(steps.observation.flatten(0, 1).aminmax(dim=0)).cpu()
        self.seen = _widened(self.seen, self.observer.unscaled(extremes))
        self.suggestion_weight = self._weight_of_suggestions()
        metrics = self.sampler.on_rollout_end(steps)
        for name, (low, high) in self.sampler.ranges().items():
            metrics |= {f"range_low/{name}": low, f"range_high/{name}": high}
        return metrics

    def take_goals_from(self, chooser: GoalChooser) -> None:
        assert self.goal_task
        self.goal_task.chooser = chooser

    @property
    def goal_reward(self) -> GoalReward:
        assert self.goal_task
        return self.goal_task.rule

    def blank_view(self) -> Tensors:
        observation = torch.zeros(self.num_worlds, self.observer.size)
        readings = {name: torch.zeros(self.num_worlds, len(each)) for name, each in self.interface.elements.items()}
        return self._view(observation, readings, slice(None)) | self._no_feedback(self.num_worlds)

    def judge(self) -> Tensors:
        verdict = self.task.judge()
        if "success" in verdict:
            verdict["success"] = verdict["success"] & ~self.worlds.diverged
        return verdict

    def weigh(self, terms: Tensors) -> Tensors:
        weights: dict[str, Any] = self.config.reward
        if terms.keys() != weights.keys():
            require_known("key", [f"task.reward.{name}" for name in weights], [f"task.reward.{name}" for name in terms])
            missing = next(name for name in terms if name not in weights)
            raise SimrealError(f"The reward term '{missing}' has no weight. Set task.reward.{missing}.")
        if self.ramp < 1 or self.schedule is not None:  # a cost that comes early teaches a robot to do nothing
            share = (self.ramp if self.schedule is None else self.schedule[0]) ** 2
            weights = weights | {name: share * weights[name] for name in self.config.ramped}
        return {name: term * weights[name] for name, term in terms.items()}

    def _read(self, ids: Tensor | slice) -> Tensors:
        readings = self.sensors.read(self.task.supply(), ids)
        return readings | {IMAGE: self.shoot(ids)} if self.config.camera else readings

    def shoot(self, ids: Tensor | slice) -> Tensor:
        if self.shoot_on_device and is_recording():
            return self.shoot_on_device()
        camera, worlds = self.config.camera, self.worlds
        assert camera
        self.camera = self.camera or self.open_camera(camera.name, camera.resolution, worlds.count)
        rows = ids.numpy() if isinstance(ids, Tensor) else ids
        looks = [values[rows] for values in self.looks().values()]
        return torch.from_numpy(self.camera.shoot(worlds.array("qpos")[rows], looks)).float()

    def looks(self) -> dict[str, np.ndarray]:
        """All but `qpos` that makes one world look unlike another."""
        worlds = self.worlds
        fields = {field: worlds.parameters[field] for field in visible(worlds.parameters)}
        return fields | {field: worlds.array(field).reshape(worlds.count, -1) for field in MOCAP if worlds.model.nmocap}

    def open_camera(self, name: str, resolution: tuple[int, int], at_once: int) -> OnboardCamera:
        worlds = self.worlds
        return OnboardCamera(worlds.model, name, resolution, list(self.looks()), at_once, worlds.batch.nthread)

    def close(self) -> None:
        if self.camera:
            self.camera.close()
            self.camera = None

    def _view(self, observation: Tensor, readings: Tensors, ids: Tensor | slice) -> Tensors:
        return {
            **self.observer.picture(readings),
            "observation": observation,
            "privileged": self.task.privileged()[ids].to(torch.float32, copy=True),
            "domain": self.randomizer.scaled_domains[ids],
        }

    def state_dict(self) -> dict[str, Any]:
        return {
            "worlds": self.worlds.state_dict(),
            "randomizer": self.randomizer.state_dict(),
            "actuators": self.actuators.state_dict(),
            "task": {name: getattr(self.task, name).clone() for name in self.remembered},
            "seen": {label: ends[:, index].tolist() for label, (ends, index) in self._seen_by_label().items()},
            "steps_taken": self.steps_taken,
            "task_rng": self.task.rng.bit_generator.state,
            "noise_rng": self.sensors.generator.get_state(),
            "dropouts": self.sensors.state_dict(),
            "teacher_memory": dict(self.teacher_view.memory) if self.teacher_view else {},
            "memory": {name: rows.clone() for name, rows in self.memory.items()},
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.worlds.load_state_dict(state["worlds"])
        self.randomizer.load_state_dict(state["randomizer"])
        if self.actuators.models or self.actuators.gearboxes:
            self.actuators.load_state_dict(state["actuators"])
        vars(self.task).update({name: state["task"][name] for name in self.remembered})
        self.task.rng.bit_generator.state = state["task_rng"]
        self.sensors.generator.set_state(state["noise_rng"])
        self.sensors.load_state_dict(state.get("dropouts", {}))
        self.memory = state["memory"]
        if self.teacher_view:
            self.teacher_view.memory = state["teacher_memory"]
        self.steps_taken = state.get("steps_taken", 0)
        self.suggestion_weight = self._weight_of_suggestions()
        for label, (ends, index) in self._seen_by_label().items():
            ends[:, index] = torch.tensor(state.get("seen", {}).get(label, [math.inf, -math.inf]))

    def _seen_by_label(self) -> dict[str, tuple[Tensor, int]]:
        groups = [(labels_of(name, self.interface.elements[name]), ends) for name, ends in self.seen_inputs.items()]
        groups.append((self.observer.raw_labels, self.seen))
        return {label: (ends, index) for labels, ends in groups for index, label in enumerate(labels)}


def _widened(ends: Tensor, rows: Tensor) -> Tensor:
    return torch.stack([ends[0].minimum(rows.amin(0)), ends[1].maximum(rows.amax(0))])


def count_substeps(dt: float, timestep: float) -> int:
    substeps = round(dt / timestep)
    if substeps < 1 or not math.isclose(substeps * timestep, dt):
        raise SimrealError(f"task.dt={dt:g} is not a whole number of the model's {timestep:g} s physics steps.")
    return substeps


def _residual_push(config: TaskConfig, worlds: Worlds) -> Callable[[], None]:
    """Once in each control step, it changes the joints' speeds."""
    if config.residual is None:
        return lambda: None
    residual, model = load_residual(config.residual), worlds.model
    if not {*residual.joints} <= {*names(model, "joint")} or residual.actuators != model.nu:
        raise SimrealError(f"task.residual={config.residual} is of another robot, with {listed(residual.joints)}.")
    joints = [names(model, "joint").index(name) for name in residual.joints]
    columns, dofs, qvel = model.jnt_qposadr[joints], model.jnt_dofadr[joints], worlds.array("qvel")

    def push() -> None:
        qvel[:, dofs] += config.dt * residual(worlds.array("qpos")[:, columns], qvel[:, dofs], worlds.array("ctrl"))

    return push


def _control_for_output(worlds: Worlds, sensors: list[Sensor]) -> Callable[[Tensor], Tensor]:
    """A servo closes its loop on its own encoder, so that encoder's offset also shifts where it goes."""
    if "encoder_offset" not in worlds.parameters:
        return lambda output: output.expand(worlds.count, -1)
    model: mujoco.MjModel = worlds.model
    offsets, spans = torch.from_numpy(worlds.parameters["encoder_offset"]), channel_spans(sensors)
    channel_of = {sensor.joint: spans[sensor.name].start for sensor in sensors if sensor.reading == "joint_pos"}
    driven = driven_joints(model).tolist()
    channels = torch.tensor([channel_of.get(joint, 0) for joint in driven])
    gear = torch.from_numpy(model.actuator_gear[:, 0] * is_servo(model) * [joint in channel_of for joint in driven])
    return lambda output: output - gear * offsets.index_select(1, channels)
