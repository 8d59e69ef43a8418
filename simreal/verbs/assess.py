import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from simreal._util.cores import Threads, on_its_threads
from simreal._util.errors import SimrealError
from simreal._util.outputs import all_at_once, check_out, output_folder
from simreal._util.result import Result
from simreal._util.settings import Seed, checked
from simreal._util.storage import write_atomically, write_json
from simreal.analysis.assessment.engine_trial import EngineTrial
from simreal.analysis.assessment.report import write_page
from simreal.analysis.assessment.study import study
from simreal.analysis.reports.page import REPORT_FILE
from simreal.verbs.export import export

FORMAT = 1
RESULT_FILE, VIDEO_FILE = "assess.json", "video.mp4"


class Assessment(Result):
    fit: bool
    verdict: str
    concerns: list[str]
    measures: dict[str, dict[str, float]]
    """By engine."""
    thresholds: dict[str, float]
    against: dict[str, Any] | None
    out: Path


@checked
@on_its_threads
def assess(
    bundle: str | Path | None = None,
    *,
    run: str | Path | None = None,
    against: str | Path | None = None,
    robot: str | Path | None = None,
    command: tuple[float, float, float] | None = None,
    episodes: Annotated[int, Field(ge=1, le=200)] = 10,
    twin: Mapping[str, Any] | None = None,
    task: Mapping[str, Any] | None = None,
    video: bool = True,
    trust_code: bool = False,
    seed: Seed = 0,
    threads: Threads = None,
    out: str | Path | None = None,
) -> Assessment:
    """Judge whether a controller is fit for a robot, on twins in both engines, and return what assess.json holds.

    bundle: a folder that `export` or `import` wrote.
    run: in place of a bundle, a folder that `train` wrote.
    against: another bundle, to show beside it. The verdict is of the first.
    robot: the wiring whose limits to go by. By default, the task's own, or a shipped one of that robot.
    command: of a walker, the forward m/s, left m/s and yaw rad/s at which its gait and margins are measured.
    episodes: of the task, in each engine.
    twin: changes to the twins, such as twin.model=other.xml.
    task: changes to the task's settings, such as task.max_command=[0.5,0.2,0.5].
    video: whether to film it.
    trust_code: run the task code of a bundle or run from elsewhere. Read it first.
    seed: the seed of the twins and their commands.
    threads: how many cores to use. By default, all.
    out: the report's folder. By default, a fresh one under runs/.
    """
    if (bundle is None) == (run is None):
        raise SimrealError("Name one thing to assess: bundle=DIR or run=RUN.")
    if "engine" in (twin or {}):
        raise SimrealError("An assessment runs in every engine that is installed. Leave twin.engine out.")
    check_out(out, "an assessment", (RESULT_FILE, REPORT_FILE, VIDEO_FILE))
    changes = dict(twin or {}) | ({} if robot is None else {"wiring": str(robot)})
    with tempfile.TemporaryDirectory() as scratch:
        bundles = {str(bundle or run): bundle or export(str(run), trust_code=trust_code, out=scratch)}
        if against is not None:
            bundles[str(against) + " (again)" * (str(against) in bundles)] = against
        trials = {
            name: EngineTrial(Path(path), changes, dict(task or {}), episodes, seed, trust_code, command)
            for name, path in bundles.items()
        }
        subject, *rivals = assessed = study(trials, video, side_by_side=threads != 1)

    result = {"format": FORMAT} | subject.as_json() | {"episodes": episodes, "seed": seed}
    if rivals:
        result["against"] = rivals[0].as_json()
    folder = output_folder(out, f"{subject.bench.task.name}-assessment")
    with all_at_once(folder, last=RESULT_FILE) as draft:
        write_page(draft, assessed)
        if subject.video:
            write_atomically(draft / VIDEO_FILE, subject.video)
        write_json(draft / RESULT_FILE, result)
    return Assessment(result | {"out": folder})
