"""Showing episodes, in a window or as a video."""

from collections.abc import Callable
from contextlib import closing
from copy import copy
from itertools import count
from pathlib import Path
from typing import Any, cast

import gymnasium
import mujoco
import numpy as np

from simreal._util.errors import SimrealError, one_line
from simreal.control.actor import Actor
from simreal.runs.episodes import Watch, run_episodes
from simreal.runs.setup import TaskSetup
from simreal.sim.randomization.quantities import MODEL_FIELDS
from simreal.sim.rendering.video import Footage, VideoOptions, write_frames, write_video
from simreal.sim.rendering.viewer import live_view
from simreal.sim.worlds import Worlds
from simreal.tasks.environment import TaskEnvironment
from simreal.tasks.foreign import GymConfig, GymEnvironment
from simreal.twins.plant import MujocoPlant


def show_world(
    environment: TaskEnvironment,
    play: Callable[[Watch], Any],
    video: Path | None,
    options: VideoOptions,
    episodes: int | None = None,
) -> None:
    """`play` runs one episode in world 0. By default a video has one, and a window goes on until it is closed."""
    worlds, dt = environment.worlds, environment.config.dt
    if video is not None:
        options.check_camera(worlds.model)
        write_video(video, [record_world(environment, play) for _ in range(episodes or 1)], dt, options)
        return
    with live_view(worlds, dt) as show:
        for _ in range(episodes) if episodes else count():
            play(show)


def record_world(environment: TaskEnvironment, play: Callable[[Watch], Any]) -> Footage:
    """A batch keeps no contacts, so they are computed again from each state."""
    worlds, elements = environment.worlds, environment.interface.elements.get("command", [])
    states, commands, ghosts = [], [], []

    def watch() -> None:
        states.append(worlds.batch.state[0].copy())
        commands.append(environment.readings["command"][0].tolist() if elements else [])
        if (ghost := environment.task.ghost()) is not None:
            ghosts.append(ghost[0].numpy())

    play(watch)
    plant = MujocoPlant(_model_of_first_world(worlds))
    poses, contacts = [], []
    for state in states:
        mujoco.mj_setState(plant.model, plant.data, state, mujoco.mjtState.mjSTATE_INTEGRATION)
        plant.forward()
        points = plant.contacts()
        poses.append(plant.data.qpos.copy())
        contacts.append(np.hstack([points.position, points.force]))
    by_element = dict(zip(elements, np.transpose(commands), strict=True))
    return Footage(plant.model, np.array(poses), by_element, contacts, np.array(ghosts) if ghosts else None)


def _model_of_first_world(worlds: Worlds) -> mujoco.MjModel:
    model = copy(worlds.model)
    for field in worlds.parameters.keys() & MODEL_FIELDS:
        owner, name = (model.opt, field.removeprefix("opt.")) if field.startswith("opt.") else (model, field)
        setattr(owner, name, worlds.parameters[field][0].reshape(np.shape(getattr(owner, name))))
    mujoco.mj_setConst(model, mujoco.MjData(model))
    return model


def show_gym(setup: TaskSetup, policy: Actor, seed: int, video: Path | None, episodes: int) -> None:
    """A Gymnasium environment draws itself."""
    frames: list[Any] = []

    def record() -> None:
        if video is not None:
            frames.append(environment.envs.envs[0].render())

    mode = "rgb_array" if video else "human"
    with closing(GymEnvironment(cast(GymConfig, setup.task), setup.randomization, 1, seed, mode)) as environment:
        try:
            for _ in range(episodes):
                run_episodes(environment, policy, record)
        except (gymnasium.error.Error, NotImplementedError) as error:
            raise SimrealError(f"The environment cannot draw itself: {one_line(error)}.") from None
    if video is not None:
        write_frames(video, frames, 1 / environment.interface.dt)
