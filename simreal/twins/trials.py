"""Running a controller in its task, on one new twin after another."""

from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import mujoco
import numpy as np
import torch

from simreal._util.errors import SimrealError
from simreal._util.threads import torch_threads
from simreal.runtime.commands import NO_GOAL, NO_REACHABILITY, CommandSource, Readings, why_refused
from simreal.runtime.controller import Controller
from simreal.runtime.faults import Fault
from simreal.runtime.log import LogWriter
from simreal.runtime.loop import ControlLoop
from simreal.runtime.wiring import Wiring, load_wiring
from simreal.sim.rendering.onboard import OnboardCamera
from simreal.tasks.base import Task, TaskConfig
from simreal.twins.config import TwinConfig
from simreal.twins.engines import make_plant
from simreal.twins.plant import Plant
from simreal.twins.scenario import Scenario
from simreal.twins.task_on_plant import TaskOnPlant
from simreal.twins.truth import Motion, Truth
from simreal.twins.twin import Twin
from simreal.twins.variation import LOOKS, build_variant


class Request(NamedTuple):
    """What the user asks of the controller. What is left open, the task draws."""

    command: tuple[float, ...] | None = None
    goal: dict[str, float] | None = None
    min_reachability: float = 0.0


class Trial(NamedTuple):
    log: dict[str, np.ndarray]
    scores: dict[str, float]
    model: mujoco.MjModel
    poses: np.ndarray
    """`qpos` at each step, for a video."""
    refusal: str | None
    """Why its goal was refused, if it was."""
    fault: str | None
    """Why the guard stopped it, if it did."""
    tracking_errors: dict[str, float]
    motion: Motion
    ghosts: np.ndarray | None = None
    """For each of `poses`, the one that the task wants."""

    @property
    def contacts(self) -> list[np.ndarray]:
        """For each of `poses`, the position and the force of each contact."""
        after_steps = [np.hstack([each.position, each.force]) for each in self.motion.contacts]
        return [np.zeros((0, 6)), *after_steps][: len(self.poses)]


class _TaskCommands(CommandSource):
    def __init__(self, task: TaskOnPlant, min_reachability: float) -> None:
        super().__init__()
        self.task = task
        self.min_reachability = min_reachability
        self.reachability: float | None = None
        self.refusal: str | None = None

    def supply(self, seconds: float, readings: Readings) -> Readings:
        return self.task.inputs()

    def permits(self, extras: Readings) -> bool:
        if self.reachability is None and "reachability" in extras:
            self.reachability = chance = float(extras["reachability"][0])
            if not chance >= self.min_reachability:
                self.refusal = why_refused(chance, self.min_reachability)
        return not self.refusal


@dataclass
class Trials:
    controller: Controller
    task_class: type[Task]
    task_config: TaskConfig
    config: TwinConfig
    request: Request
    seed: int
    is_scored: bool = True
    """Whether an episode is long enough for the task's rule of success."""
    wiring: Wiring | None = None
    """Whose limits the guard enforces. By default, the one that `config` names, if any."""

    def __post_init__(self) -> None:
        """Refuses a request or a twin that does not fit the controller, before there is a log."""
        controller, request = self.controller, self.request
        interface = controller.interface
        if request.goal:
            if not interface.goals:
                raise SimrealError(NO_GOAL)
            interface.goals.check_goal(request.goal)
        if request.min_reachability and "reachability" not in controller.extra_names:
            raise SimrealError(NO_REACHABILITY)

        self.camera: OnboardCamera | None = None
        if self.wiring is None and self.config.wiring:
            self.wiring = load_wiring(self.config.wiring)[0]
        first, _, truth = self._begin(Scenario())
        self.model = first.plant.model
        """That of the first twin."""
        described = first.environment.interface
        for key in ("dt", "terms", "history", "clock_hz"):
            if key in controller.manifest and getattr(described, key) != getattr(interface, key):
                raise SimrealError(f"The controller was exported with other {key} than the twin's task has.")
        offered = described.elements
        for name, elements in interface.elements.items():
            if name not in ("joint_pos", "joint_vel") and offered.get(name) != elements:
                raise SimrealError(f"The controller needs '{name}', and the twin's task has no source for it.")
        self.groups = interface.elements | {"output": interface.outputs.names}
        self.groups |= {"sent": interface.outputs.names} if self.wiring else {}
        self.groups |= truth.groups | {"true_scene": list(first.judge()), "extra": controller.extra_names}
        if interface.camera:
            nominal = first.environment.worlds.spec.compile()
            self.camera = OnboardCamera(nominal, interface.camera.name, interface.camera.resolution, LOOKS, 1, 1)

    def _begin(self, scenario: Scenario) -> tuple[TaskOnPlant, Twin, Truth]:
        of_twin = np.random.default_rng([self.seed, scenario.episode])
        of_task = np.random.default_rng([self.seed, scenario.episode, 1])
        individual = of_twin if self.config.individual is None else np.random.default_rng(self.config.individual)
        interface = self.controller.interface
        config = self.config.model_copy(update={"latency": self.config.latency + scenario.delay})

        def build_plant(spec: mujoco.MjSpec) -> Plant:
            model = build_variant(spec, config, individual, interface)
            scenario.alter(model)
            return make_plant(config.engine, model)

        settings = self.task_config.model_copy(update={"seconds": scenario.seconds or self.task_config.seconds})
        task = TaskOnPlant(self.task_class, settings, build_plant, of_task, scenario.command or self.request.command)
        if task.environment.goal_task:
            task.environment.goal_task.attempt_one(self.request.goal)
        task.start()
        truth = Truth(task.plant, task.environment.actuators.step)
        return task, Twin(task.plant, interface, config, of_twin, truth.step_physics, self.camera, self.wiring), truth

    def run(self, episodes: int, folder: Path) -> Generator[Trial, None, None]:
        with closing(LogWriter(folder, self.groups)) as log:
            for episode in range(episodes):
                yield self.run_one(Scenario(episode), log)

    @torch_threads(1)
    @torch.inference_mode()
    def run_one(self, scenario: Scenario, log: LogWriter | None = None) -> Trial:
        task, twin, truth = self._begin(scenario)
        controller, data = self.controller, task.plant.data
        commands = _TaskCommands(task, self.request.min_reachability)
        loop = ControlLoop(controller, twin, commands, twin.read(), manifest=controller.stored)
        blank_row = {group: np.full(len(elements), np.nan) for group, elements in self.groups.items()}
        rows: list[np.ndarray] = []
        poses, ghosts = [], []
        fault = None
        controller.reset()
        while not rows or not (task.is_over or commands.refusal or fault):
            time = len(rows) * controller.dt
            if time >= scenario.stop_at:
                task.hold_command(np.zeros(len(scenario.command or ())))
            if len(rows) * controller.dt >= scenario.push_at > (len(rows) - 1) * controller.dt:
                data.qvel += scenario.velocity_change(task.plant.model, data.qpos)
            row = blank_row | truth.before_step()
            poses.append(data.qpos.copy())
            if (ghost := task.task.ghost()) is not None:
                ghosts.append(ghost[0].numpy())
            memory = controller.state
            try:
                loop.follow_law(row, time)
                task.step(controller.state["last_action"], memory)
            except Fault as error:
                fault = str(error)
            scores = task.judge()
            row = loop.in_law_order(row) | truth.after_step()
            row["true_scene"] = np.array([scores[name] for name in self.groups["true_scene"]])
            if log:
                log.write(scenario.episode, time, row)
            rows.append(np.concatenate([[time], *(row[group] for group in self.groups)]))

        if fault and "success" in scores:
            scores["success"] = 0
        if not self.is_scored:
            scores.pop("success", None)
        scores |= {"guard_fault_rate": float(bool(fault))} if fault or self.wiring else {}
        scores |= {} if commands.reachability is None else {"reachability": commands.reachability}
        scores = {} if commands.refusal else scores
        scores |= {"refused_rate": float(bool(commands.refusal))} if self.request.min_reachability else {}
        columns = ["time", *(f"{group}.{element}" for group, elements in self.groups.items() for element in elements)]
        logged = dict(zip(columns, np.array(rows).T, strict=True))
        errors = dict(zip(loop.tracking.joints, loop.tracking.largest.round(4).tolist(), strict=True))
        trial = Trial(
            logged, scores, task.plant.model, np.array(poses), commands.refusal, fault, errors, truth.motion()
        )
        return trial._replace(ghosts=np.array(ghosts)) if ghosts else trial
