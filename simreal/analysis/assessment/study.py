"""Running an assessment: the first engine and the video in this process, and the second engine beside them."""

import logging
import tempfile
from dataclasses import replace
from pathlib import Path

from simreal._util.errors import SimrealError
from simreal.analysis.assessment.engine_trial import EngineTrial, Outcome, in_background, in_turn
from simreal.analysis.assessment.findings import Findings
from simreal.sim.rendering.video import VideoOptions, write_video
from simreal.twins.deployment import footage_of
from simreal.twins.engines import ENGINES, approximations, make_plant

_VIDEO = VideoOptions(size=(480, 360))
_MOST_FILMED_SECONDS, _MOST_OF_A_CLIP = 6, 15

log = logging.getLogger(__name__)


def study(trials: dict[str, EngineTrial], with_video: bool, side_by_side: bool = True) -> list[Findings]:
    first, second = ENGINES
    assessed = [Findings(name, trial.open_bench()) for name, trial in trials.items()]
    # Gaits compare only at one speed.
    command = min((each.bench.cruise_command for each in assessed if each.bench.gait), default=None)
    in_first = [replace(trial, cruise_command=command) for trial in trials.values()]
    in_second = []
    for findings, trial in zip(assessed, in_first, strict=True):
        findings.bench.cruise_command = command or findings.bench.cruise_command
        if _can_carry(second, findings):
            in_second.append((findings, replace(trial, twin=trial.twin | {"engine": second})))

    # The second engine takes twice as long as the first, so its work is split.
    start = in_background if side_by_side else in_turn
    with (
        start([trial.examine for _, trial in in_second]) as examinations,
        start([trial.find_margins for _, trial in in_second]) as all_margins,
    ):
        for findings, trial in zip(assessed, in_first, strict=True):
            log.info("Trying %s on twins", findings.name)
            here = replace(trial, twin=trial.twin | {"engine": first})
            findings.outcomes[first] = Outcome(here.examine(), here.find_margins())
            findings.video = _film(findings) if with_video else None
        for (findings, _), examination, margins in zip(in_second, examinations, all_margins, strict=True):
            if isinstance(examination, SimrealError) or isinstance(margins, SimrealError):
                error = examination if isinstance(examination, SimrealError) else margins
                findings.breakdowns.append(f"Its twins in {second} broke down, so it is untried there. {error}")
            else:
                findings.outcomes[second] = Outcome(examination, margins)
    return assessed


def _can_carry(engine: str, findings: Findings) -> bool:
    model = findings.bench.trials.model
    try:
        make_plant(engine, model)
    except SimrealError as error:
        findings.gaps.append(f"It was not tried in a second engine. {error}")
        return False
    findings.approximations = approximations(engine, model)
    return True


def _film(findings: Findings) -> bytes | None:
    examination = next(iter(findings.outcomes.values())).examination
    trial = examination.stopping or examination.in_task[0]
    dt = findings.bench.interface.dt
    seconds = _MOST_OF_A_CLIP if findings.bench.tracker else _MOST_FILMED_SECONDS
    footage = footage_of(trial._replace(poses=trial.poses[: round(seconds / dt)]))
    with tempfile.TemporaryDirectory() as scratch:
        try:
            write_video(file := Path(scratch, "video.mp4"), [footage], dt, _VIDEO)
        except SimrealError as error:  # the verdict stands without it
            log.warning("%s", error)
            return None
        return file.read_bytes()
