"""`simreal play sweep=DIR`: one episode of a sweep, exactly as it went."""

import logging
from copy import copy
from pathlib import Path

import numpy as np

from simreal.errors import SimrealError
from simreal.evaluation.video import write_video
from simreal.evaluation.viewer import check_screen, live_view
from simreal.settings import parse
from simreal.storage import read_json
from simreal.sweeps.records import FORMAT, JSON_FILE
from simreal.workflows.subject import Conditions, open_subject

log = logging.getLogger(__name__)


def replay_cell(sweep: Path, number: int | None, video: Path | None) -> Path | None:
    stored = read_json(sweep / JSON_FILE, FORMAT, "Name a folder that `simreal sweep` wrote.")
    try:
        cells, source, conditions = stored["cells"], stored["source"], parse(Conditions, stored["conditions"])
        if number is not None and number >= len(cells):
            raise SimrealError(f"cell={number} is not in {sweep}, which has cells 0 to {len(cells) - 1}.")
        cell, path = stored["worst"] if number is None else cells[number], (sweep / source["path"]).resolve()
        episode = cell["values"], cell["worst_episode"], cell["others_drawn"]
        run, bundle = (path if source["kind"] == kind else None for kind in ("run", "bundle"))
        version, particle = source["version"], source["particle"]
    except (KeyError, TypeError) as error:
        raise SimrealError(f"{sweep / JSON_FILE} is damaged at {error}. Sweep again.") from None
    check_screen(video)
    subject = open_subject(run, bundle, "best" if particle is None else particle)
    if subject.identity["version"] != version:
        log.warning("%s has changed since the sweep, so this episode may go otherwise.", path)
    study, _ = subject.study(conditions)
    worlds, dt = study.bench.environment.worlds, study.bench.environment.config.dt
    if video is None:
        with live_view(worlds, dt) as show:
            while True:
                study.replay(*episode, show)
        return None
    poses: list[np.ndarray] = []
    scores = study.replay(*episode, lambda: poses.append(worlds.batch.qpos[0].copy()))
    ending = {0: "fails", 1: "succeeds"}.get(int(scores.get("success", -1)), "ends")
    log.info("The episode %s after %.3g s, with a return of %.6g", ending, (len(poses) - 1) * dt, scores["return"])
    write_video(video, [(worlds.shape_like(0, copy(worlds.model)), np.array(poses))], dt)
    return video
