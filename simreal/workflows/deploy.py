"""`simreal deploy`."""

import logging
from collections.abc import Mapping
from importlib.util import find_spec
from numbers import Real
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from simreal.errors import SimrealError, unknown
from simreal.runtime.controller import Controller
from simreal.runtime.log import LOG_FILE
from simreal.settings import Fraction, Seed, checked, merge, parse
from simreal.storage import output_folder, refuse_taken, write_json
from simreal.twins.config import TwinConfig

FORMAT = 1
RESULT_FILE = "deploy.json"
ROBOTS = {"twin": "A simulated robot that training never saw: off nominal, with encoder ticks and latency"}
_EPISODES_PLOTTED = 100

log = logging.getLogger(__name__)


@checked
def deploy(
    bundle: str | Path,
    *,
    robot: str,
    episodes: Annotated[int, Field(ge=1, le=10_000)] = 20,
    seconds: float | None = None,
    command: tuple[float, float, float] | None = None,
    goal: Mapping[str, Any] | None = None,
    min_reachability: Fraction = 0.0,
    twin: Mapping[str, Any] | None = None,
    seed: Seed = 0,
    video: str | Path | None = None,
    out: str | Path | None = None,
) -> dict[str, Any]:
    """Run a bundle on a robot, log every step, and return the scores. "out" among them is the log's folder.

    bundle: a folder that `export` wrote.
    robot: twin, a simulated robot.
    episodes: how many episodes to run, each on a newly varied twin.
    seconds: an episode's length. By default, the task's choice.
    command: forward m/s, left m/s and yaw rad/s. By default, drawn for each episode.
    goal: for a skill, targets in SI units, such as goal.x=1.5. By default, drawn for each episode.
    min_reachability: refuse a goal that the skill is less likely than this to reach.
    twin: changes to the twin, such as twin.latency=0.02.
    seed: the seed of the twins and the commands.
    video: a .mp4 or .gif file for the first episode.
    out: the log's folder. By default, a fresh one under runs/.
    """
    if robot not in ROBOTS:
        raise unknown("robot", robot, ROBOTS)
    folder = None if out is None else Path(out)
    refuse_taken(folder, "a deployment", (LOG_FILE, RESULT_FILE, "twin.png"))
    controller = Controller.load(bundle)
    stored = controller.manifest.get("twin")
    if not stored:
        raise SimrealError(f"{bundle} has no twin, because its task has no `twin` section. Run it with Controller.")
    if not find_spec("mujoco") or not find_spec("matplotlib"):
        raise SimrealError("robot=twin needs MuJoCo and Matplotlib. Run: pip install mujoco matplotlib")
    # Imported late: a robot's computer has neither.
    from simreal.evaluation.video import check_video_path, write_video
    from simreal.sim.model import load_spec, silence_warnings
    from simreal.twins.plot import plot_episodes
    from simreal.twins.scoring import score
    from simreal.twins.trials import Request, Trial, Trials

    if video is not None:
        check_video_path(Path(video))
    changes = dict(twin or {}) | ({} if seconds is None else {"seconds": seconds})
    config, model = parse(TwinConfig, merge(stored["config"], changes), "twin"), Path(bundle, stored["model"])
    silence_warnings()
    request = Request(None if command is None else np.array(command), _features(goal or {}), min_reachability)
    trials = Trials(controller, load_spec(model), config, request, seed)

    task = str(controller.manifest.get("task"))
    folder, scores = output_folder(folder, f"{task}-twin"), []
    kept: list[Trial] = []
    for trial in trials.run(episodes, folder):
        scored = {} if trial.refusal else score(trial.log, config.goal, controller.dt, trial.ground)
        scores.append(scored | ({"refused_rate": bool(trial.refusal)} if min_reachability else {}))
        if len(kept) < _EPISODES_PLOTTED:
            kept.append(trial)
    result = _summarize(scores)
    if goal and result.get("refused_rate") == 1:
        raise SimrealError(f"The goal was refused, and no command was sent: {kept[0].refusal}. Choose a nearer goal.")
    conditions = {"robot": robot, "task": task, "seed": seed, "twin": config.model_dump(mode="json")}
    per_episode = [{name: float(value) for name, value in each.items()} for each in scores]
    write_json(folder / RESULT_FILE, {"format": FORMAT} | result | conditions | {"per_episode": per_episode})
    verdict = "" if result["success_rate"] is None else f": {result['success_rate']:.0%} success"
    title = f"{task} on {episodes} twin{'s' * (episodes > 1)}{verdict}"
    plot_episodes(folder, [trial.log for trial in kept], config.goal, controller.manifest["output_kind"], title)
    if video is not None:
        try:
            write_video(Path(video), [(trials.twin(0).model, kept[0].poses)], controller.dt)
            result["video"] = Path(video)
        except SimrealError as error:  # the scores stand without it
            log.warning("%s", error)
    return result | {"out": folder}


def _features(goal: Mapping[str, Any], prefix: str = "") -> dict[str, float]:
    """The command line turns `goal.left_foot.x=0.3` into nested mappings."""
    flat: dict[str, float] = {}
    for name, value in goal.items():
        if isinstance(value, Mapping):
            flat |= _features(value, f"{prefix}{name}.")
        elif isinstance(value, Real):
            flat[prefix + name] = float(value)
        else:
            raise SimrealError(f"goal.{prefix}{name}={value} is not a number. Give a target in SI units.")
    return flat


def _summarize(scores: list[dict[str, float]]) -> dict[str, Any]:
    names = dict.fromkeys(name for each in scores for name in each)
    columns = {name: np.array([each[name] for each in scores if name in each], dtype=float) for name in names}
    success = columns.pop("success", None)
    return {
        "success_rate": None if success is None else float(success.mean()),
        "episodes": len(scores),
        **{name: float(values.mean()) for name, values in columns.items()},
        **{f"worst_{name}": float(values.max()) for name, values in columns.items() if name.endswith("_error")},
    }
