"""A task set up for an imported policy; the check against its source; and the search for a mistake in it."""

import logging
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from simreal._util.errors import SimrealError, require_known
from simreal._util.settings import parse
from simreal.bundle.importing.actor import OWN_TERMS
from simreal.bundle.importing.description import BASE_VELOCITY, CLIP_TERMS, JOINT_TERMS, Description
from simreal.bundle.importing.mistakes import Mend, usual_mends
from simreal.bundle.importing.reference import Readings, Reference
from simreal.bundle.importing.robot import Robot
from simreal.bundle.importing.source import Source
from simreal.bundle.importing.trackers import ClipReader
from simreal.bundle.verification import TOLERANCE, rounding_unit
from simreal.learning.environment import Environment
from simreal.runs.setup import TaskSetup
from simreal.runtime.controller import Controller
from simreal.sim.model import save_model
from simreal.spec.interface import ANCHOR_POSITION
from simreal.tasks.description import supplied_inputs
from simreal.tasks.environment import TaskEnvironment
from simreal.tasks.gait import COMMANDS, GaitConfig
from simreal.tasks.tracking.track import TrackConfig
from simreal.twins.config import TwinConfig

# What the task's file says of its own controller gives way to the policy's.
_PLAIN: dict[str, Any] = {"encoders": None, "camera": None, "history": 1, "mirror": None, "output_limits": {}}
_PLAIN |= {"action_mode": "absolute", "action_clip": None, "action_filter_hz": None, "max_speed": None}
_CHECKED_STEPS, _CHECKED_EPISODE_STEPS = 200, 70
_EPISODES, _SECONDS = 4, 3.0  # in which a mend must show itself

log = logging.getLogger(__name__)


@contextmanager
def setup_for(description: Description, task: TaskSetup, robot: Robot) -> Iterator[TaskSetup]:
    """Its model lasts as long as the context. Its observer passes on plain readings, which the actor lays out."""
    config = task.mujoco_task
    terms = [each.term for each in description.observation if each.term not in OWN_TERMS]
    if description.clock and description.clock.standing_below:
        terms.append("command")
    needed = {"orientation" if term == "gravity" else term.partition(".")[0] for term in terms}
    sensors = [*config.sensors, *(name for name in (*JOINT_TERMS, "gyro", "orientation") if name in needed)]
    external = [*config.external, *[BASE_VELOCITY] * (BASE_VELOCITY in needed)]
    external += [ANCHOR_POSITION] * ("clip_position" in needed)
    readings = [*config.sensors, *config.external, *supplied_inputs(task.definition.cls, robot.model, config)]
    known = dict.fromkeys(
        [*JOINT_TERMS, "gyro", "gravity", "orientation", BASE_VELOCITY, *OWN_TERMS, *CLIP_TERMS, *readings]
    )
    require_known("observation term", (term.partition(".")[0] for term in terms), known)
    changes = _PLAIN | {
        "dt": description.dt,
        "sensors": list(dict.fromkeys(sensors)),
        "external": list(dict.fromkeys(external)),
        "observation": list(dict.fromkeys(terms)),
        "held": [name for name in robot.outputs.names if name not in description.joints],
        "action_scale": {name: abs(description.by_joint("action_scale")[name]) or 1 for name in description.joints},
    }
    if isinstance(config, GaitConfig):
        changes |= _commands_within(description, config) | {"wake_degrees": None}
    with tempfile.TemporaryDirectory() as folder:
        changes["model"] = save_model(robot.fitted_to(description), Path(folder))
        settings = parse(type(config), config.model_dump() | changes, "task")
        yield replace(task, task=settings, twin=task.twin or TwinConfig())


def _commands_within(description: Description, config: GaitConfig) -> dict[str, Any]:
    """Those of the task's commands that the policy was trained for."""
    trained = np.transpose([description.commands.get(name, (-np.inf, np.inf)) for name in COMMANDS])
    low, high = np.clip(config.command_range, *trained)
    may_stand = (low <= 0).all() and (high >= 0).all()
    return {
        "min_command": low.tolist(),
        "max_command": high.tolist(),
        "standing_share": config.standing_share * may_stand,
    }


def command_ranges(description: Description, setup: TaskSetup) -> dict[str, tuple[float, float]]:
    """What an operator may ask of the bundle: no more than its twins were asked."""
    ranges = dict(description.commands)
    if isinstance(setup.task, GaitConfig):
        ranges = dict(zip(COMMANDS, zip(*setup.task.command_range, strict=True), strict=True))
    return {f"command.{name}": span for name, span in ranges.items()}


def _readings(environment: Environment, world: int) -> Readings:
    return {name: rows[world].numpy() for name, rows in environment.readings.items()}


def _as_action(environment: Environment, targets: list[dict[str, float]]) -> torch.Tensor:
    """From each world's targets."""
    outputs = environment.interface.outputs
    places = environment.observer.actions.places
    rows = np.array([[each[name] for name in outputs.action_names] for each in targets])
    return torch.tensor((rows - np.take(outputs.home, places)) / np.take(outputs.scale, places)).float()


def check_against_source(
    controller: Controller, description: Description, source: Source, environment: TaskEnvironment
) -> float:
    """The largest difference in a target, in units of the action, while the source drives the task's one world."""
    outputs, worst, done = environment.interface.outputs, 0.0, True
    config, elements = environment.config, environment.interface.elements
    for index in range(_CHECKED_STEPS):
        if done or index % _CHECKED_EPISODE_STEPS == 0:
            environment.reset_all()
            controller.reset()
            clip = ClipReader(config.reference, elements["joint_pos"]) if isinstance(config, TrackConfig) else None
            reference = Reference(description, source, elements, clip)
        readings = _readings(environment, 0)
        targets = reference.step(readings)
        wanted = [targets.get(name, home) for name, home in zip(outputs.names, outputs.home, strict=True)]
        difference = np.abs(controller.step(readings) - np.clip(wanted, outputs.lower, outputs.upper))
        difference /= np.where(outputs.scale, outputs.scale, 1) * rounding_unit(reference.last_action)
        worst = max(worst, float(difference.max()))
        if not difference.max() <= TOLERANCE:
            raise SimrealError(
                f"The imported controller differs from {source.path} by {difference.max():.2g} at "
                f"{outputs.names[difference.argmax()]}, more than {TOLERANCE:g}, so no bundle was written.\n"
                "The network may be random, or keep a state that its file does not show. Export it as plain ONNX."
            )
        # Left alone, rounding could grow through the last action, with no robot between the two to damp it.
        reference.last_action = controller.state["memory"][: len(description.joints)].astype(float)
        outcome = environment.step(_as_action(environment, [targets]))
        done = bool(outcome.terminated | outcome.truncated)
    return worst


class _Walk(NamedTuple):
    """How a policy did in a few short episodes on the nominal model."""

    has_fallen: bool
    missed_share: float
    """Of the commanded speed."""

    @property
    def is_sound(self) -> bool:
        return not self.has_fallen and self.missed_share < 0.5


def find_mistake(description: Description, source: Source, task: TaskSetup, robot: Robot) -> Mend | None:
    """If the policy falls or does not follow as it is described: the one change with which it walks best."""
    if not isinstance(task.task, GaitConfig) or (before := _try_walking(description, source, task, robot)).is_sound:
        return None
    log.info("It %s on the nominal model too. Trying the usual mistakes.", "falls" if before.has_fallen else "lags")
    tried = [(_try_walking(mend.description, source, task, robot), mend) for mend in usual_mends(description, robot)]
    best, mend = min(tried, key=lambda each: each[0])
    if best.is_sound and best.missed_share < before.missed_share / 2:
        return mend
    log.warning(
        "None of %d changes of joint order, history layout or scales makes it walk. Check its description against "
        "its training: the order of its terms, its pose and gains, and that this is its robot.",
        len(tried),
    )
    return None


def _try_walking(description: Description, source: Source, task: TaskSetup, robot: Robot) -> _Walk:
    """It ends at the first fall."""
    with (
        setup_for(description, task, robot) as setup,
        closing(replace(setup, randomization={}).environment(_EPISODES, seed=0)) as environment,
    ):
        environment.reset_all()
        references = [Reference(description, source, environment.interface.elements) for _ in range(_EPISODES)]
        speed = environment.readings["command"][:, :2].norm(dim=1).sum()
        for _ in range(round(_SECONDS / description.dt)):
            targets = [each.step(_readings(environment, world)) for world, each in enumerate(references)]
            if environment.step(_as_action(environment, targets).nan_to_num()).terminated.any():
                return _Walk(True, 1.0)
        return _Walk(False, float(environment.judge()["velocity_error"].sum() / speed))
