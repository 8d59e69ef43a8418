"""`simreal deploy robot=twin`: trials, their scores, a plot and a video."""

import logging
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from simreal._util.errors import SimrealError
from simreal._util.outputs import check_out, output_folder
from simreal._util.settings import merge, parse
from simreal._util.storage import write_json
from simreal.runtime.log import FORMAT, LOG_FILE, RESULT_FILE
from simreal.sim.rendering.video import Footage, VideoOptions, check_video_path, write_video
from simreal.tasks.base import TaskConfig
from simreal.tasks.walk import WalkConfig
from simreal.twins.config import TwinConfig
from simreal.twins.engines import approximations
from simreal.twins.plot import PLOT_FILE, plot_trials
from simreal.twins.trials import Trial, Trials

_EPISODES_PLOTTED = 100

log = logging.getLogger(__name__)


def task_on_twins(task: TaskConfig, changes: Mapping[str, Any], twin: TwinConfig) -> TaskConfig:
    """The task's settings, under the user's changes and those that `twin` makes."""
    if twin.terrain is not None:
        if not isinstance(task, WalkConfig):
            raise SimrealError(f"twin.terrain is for walking tasks, and {task.name} is not one. Leave it out.")
        roaming = {} if task.terrain.sizes else {"crossing_speed": None}
        changes = merge(roaming | {"terrain": twin.terrain.model_dump(exclude_unset=True)}, changes)
    return parse(type(task), merge(task.model_dump(), changes) | {"model": twin.model or task.model}, "task")


def footage_of(trial: Trial) -> Footage:
    prefix = "command."
    commands = {name.removeprefix(prefix): values for name, values in trial.log.items() if name.startswith(prefix)}
    return Footage(trial.model, trial.poses, commands, trial.contacts, trial.ghosts)


def try_on_twins(
    trials: Trials, episodes: int, video: Path | None, options: VideoOptions, out: Path | None
) -> dict[str, Any]:
    check_out(out, "a deployment", (LOG_FILE, RESULT_FILE, PLOT_FILE))
    if video is not None:
        check_video_path(video)
        options.check_camera(trials.model)
    task = trials.task_config
    for sentence in approximations(trials.config.engine, trials.model):
        log.info("%s", sentence)
    folder = output_folder(out, f"{task.name}-twin")
    scores = []
    kept: list[Trial] = []
    for trial in trials.run(episodes, folder):
        scores.append({name: value for name, value in trial.scores.items() if math.isfinite(value)})
        if trial.fault:
            log.warning("The guard stopped episode %d: %s.", len(scores) - 1, trial.fault)
        if len(kept) < _EPISODES_PLOTTED:
            # A model and a motion are large, and only the first episode's are shown.
            kept.append(trial._replace(model=kept[0].model, motion=kept[0].motion) if kept else trial)
    result = summarize(scores)
    if trials.request.goal and result.get("refused_rate") == 1:
        raise SimrealError(f"The goal was refused, and no command was sent: {kept[0].refusal}. Choose a nearer goal.")
    twin = trials.config.model_dump(mode="json") | {"seconds": task.seconds}
    conditions = {"robot": "twin", "task": task.name, "seed": trials.seed, "twin": twin}
    write_json(folder / RESULT_FILE, {"format": FORMAT} | result | conditions | {"per_episode": scores})
    verdict = "" if result["success_rate"] is None else f": {result['success_rate']:.0%} success"
    title = f"{task.name} on {episodes} twin{'s' * (episodes > 1)}{verdict}"
    plot_trials(folder, kept, trials.controller.interface.outputs.kind, title)
    if video is not None:
        try:
            write_video(video, [footage_of(kept[0])], task.dt, options)
            result["video"] = video
        except SimrealError as error:  # the scores stand without it
            log.warning("%s", error)
    return result | {"out": folder}


def summarize(scores: list[dict[str, float]]) -> dict[str, Any]:
    names = dict.fromkeys(name for each in scores for name in each)
    columns = {name: np.array([each[name] for each in scores if name in each], dtype=float) for name in names}
    success = columns.pop("success", None)
    return {
        "success_rate": None if success is None else float(success.mean()),
        "episodes": len(scores),
        **{name: float(values.mean()) for name, values in columns.items()},
        **{f"worst_{name}": float(values.max()) for name, values in columns.items() if name.endswith("_error")},
    }
