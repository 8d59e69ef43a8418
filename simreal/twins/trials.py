"""Running a controller on one new twin after another."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import mujoco
import numpy as np

from simreal.errors import SimrealError
from simreal.runtime.controller import Controller
from simreal.runtime.log import LogWriter
from simreal.runtime.loop import Readings, run_controller
from simreal.terrain.landscape import Landscape
from simreal.terrain.layout import Course
from simreal.twins.config import TwinConfig, check_names
from simreal.twins.scoring import Episode, has_fallen
from simreal.twins.twin import Twin
from simreal.twins.variation import build_variant


class Trial(NamedTuple):
    log: Episode
    poses: np.ndarray
    """`qpos` at each step, for a video."""
    ground: str | None
    """The kind of terrain, if it was not flat."""


class Trials:
    def __init__(
        self, controller: Controller, spec: mujoco.MjSpec, config: TwinConfig, command: np.ndarray | None, seed: int
    ) -> None:
        self.controller, self.spec, self.config, self.command, self.seed = controller, spec, config, command, seed
        manifest = controller.manifest
        # As on a real robot, the servos get their gains from the bundle.
        gains = zip(controller.outputs, zip(manifest["kp"], manifest["kd"], strict=True), strict=True)
        self.gains = dict(gains) if manifest["output_kind"] == "position" else {}
        if command is not None and "command" not in controller.inputs:
            raise SimrealError("This controller takes no command. Leave command= out.")
        check_names(config, spec.compile())
        first = self.twin(0)
        run_controller(controller, first, 0, lambda *_: True)  # refuses a mismatch before there is a log
        self.groups = controller.inputs | {"output": controller.outputs} | first.truths

    def _course(self, episode: int) -> Course | None:
        courses = [Course(*each) for each in self.config.terrain.sizes.items()]
        return courses[episode % len(courses)] if courses else None

    def twin(self, episode: int) -> Twin:
        rng, goal, command = np.random.default_rng([self.seed, episode]), self.config.goal, self.command
        spec = self.spec.copy()
        if course := self._course(episode):
            Landscape([course], rng).add_to(spec)
        model = build_variant(spec, self.config, self.gains, rng)
        if command is None and goal.max_command:
            command = rng.uniform(-1, 1, 3) * goal.max_command
        if command is None and goal.crossing_speed:
            command = np.array([rng.uniform(min(goal.crossing_speed), max(goal.crossing_speed)), 0, 0])
        return Twin(model, self.config, self.controller.dt, command, rng)

    def run(self, episodes: int, folder: Path) -> Iterator[Trial]:
        with closing(LogWriter(folder, self.groups)) as log:
            for episode in range(episodes):
                yield self._run_one(episode, log)

    def _run_one(self, episode: int, log: LogWriter) -> Trial:
        twin, rows, poses = self.twin(episode), [], []

        def record(time: float, readings: Readings, output: np.ndarray) -> bool:
            values = readings | {"output": output} | twin.truth()
            log.write(episode, time, values)
            rows.append(np.concatenate([[time], *(values[group] for group in self.groups)]))
            poses.append(twin.data.qpos.copy())
            return not (self.config.goal.walks and has_fallen(*values["true_base"][-2:]))

        run_controller(self.controller, twin, max(1, round(self.config.seconds / self.controller.dt)), record)
        columns = ["time", *(f"{group}.{element}" for group, elements in self.groups.items() for element in elements)]
        course = self._course(episode)
        return Trial(dict(zip(columns, np.array(rows).T, strict=True)), np.array(poses), course and course.kind)
