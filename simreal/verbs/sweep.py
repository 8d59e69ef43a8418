import logging
import os
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from simreal._util.cores import Threads, on_its_threads
from simreal._util.errors import SimrealError
from simreal._util.outputs import all_at_once, check_out, output_folder
from simreal._util.result import Result
from simreal._util.settings import Choice, Seed, checked
from simreal._util.storage import write_json
from simreal.analysis.reports.page import REPORT_FILE
from simreal.analysis.sweeps import records
from simreal.analysis.sweeps.axes import read_spans
from simreal.analysis.sweeps.findings import Method, Plan, run_sweep
from simreal.analysis.sweeps.report import write_sweep_report
from simreal.analysis.sweeps.source import open_bundle, open_run
from simreal.analysis.sweeps.study import Conditions, Study
from simreal.runs.episodes import EVALUATION_SEED
from simreal.runs.run import Particle
from simreal.sim.randomization.table import dump_table, resolve_table

log = logging.getLogger(__name__)


class Sweep(Result):
    verdict: str
    unmet: list[str]
    parameters: dict[str, Any]
    worst: dict[str, Any]
    replay: str
    """The command that films the worst case."""
    out: Path


@checked
@on_its_threads
def sweep(
    run: str | Path | None = None,
    *,
    bundle: str | Path | None = None,
    vary: str | list[str] | Mapping[str, Any] | None = None,
    method: Method = "curves",
    require: Mapping[str, Any] | None = None,
    threshold: Annotated[float, Field(gt=0, le=1)] = 0.8,
    episodes: Annotated[int, Field(ge=1, le=100_000)] = 20,
    points: Annotated[int, Field(ge=2)] = 9,
    samples: Annotated[int, Field(ge=8)] = 256,
    others: Literal["typical", "drawn"] = "drawn",
    success_return: float | None = None,
    randomization: Choice | None = None,
    particle: Particle = "best",
    trust_code: bool = False,
    seed: Seed = EVALUATION_SEED,
    threads: Threads = None,
    out: str | Path | None = None,
) -> Sweep:
    """Find where a policy fails, and write sweep.csv, sweep.json and report.html. "out" in the result is their folder.

    run: a folder that `train` wrote.
    bundle: or one that `export` wrote.
    vary: parameters, as vary=[mass,latency] or with ranges, as vary.mass=[0.5,2]. By default, all.
    method: curves, grid (pairs), sobol (what matters most), nearest (the nearest failing combination), or all.
    require: ranges that must hold, as require.mass=[0.7,1.4]. The command fails if the result has any "unmet".
    threshold: the share of successes with which a cell holds.
    episodes: in each cell at first. One that is in doubt gets more, up to about the square of this.
    points: along a range that you give, and along each side of a grid.
    samples: of method=sobol, a power of two.
    others: whether the parameters that are not being varied are drawn from their ranges, or typical.
    success_return: count an episode with this return as a success. By default, the task judges.
    randomization: the table of parameters. By default, the one trained with.
    particle: of an SVPG run, a number; or best, as `eval` ranks them.
    trust_code: import the task code of the run or bundle, though it was not trained here. Read it first.
    seed: the seed of the episodes.
    threads: how many cores to use. By default, all.
    out: the report's folder. By default, a fresh one under runs/.
    """
    if samples & (samples - 1):
        raise SimrealError(f"samples={samples} is not a power of two, as Sobol needs. Use {1 << samples.bit_length()}.")
    check_out(out, "a sweep", (records.CSV_FILE, records.JSON_FILE, REPORT_FILE))
    varied = read_spans("vary", vary)
    required = read_spans("require", require)
    if (run is None) == (bundle is None):
        raise SimrealError("Name one thing to sweep: run=RUN or bundle=DIR.")
    path = Path(run or bundle or "")
    source = open_run(path, particle, trust_code) if bundle is None else open_bundle(path, trust_code)
    conditions = Conditions(
        # What is required is swept, and alone it is swept no further than that.
        vary=varied | {name: span for name, span in required.items() if name not in varied},
        require=required,
        randomization=resolve_table(randomization, dump_table(source.trained)),
        threshold=threshold,
        episodes=episodes,
        others=others,
        success_return=success_return,
        seed=seed,
    )
    study = Study(source, conditions)
    plan = Plan(method, points, samples, bool(conditions.vary))
    plan.check_size(len(study.axes), episodes)

    log.info("Sweeping %s", ", ".join(study.axes))
    findings = run_sweep(study, plan)
    folder = output_folder(out, f"{source.setup.task.name}-sweep")

    def replay(cell: int) -> str:
        video = folder / f"cell-{cell}.mp4"
        return shlex.join(["simreal", "play", f"sweep={folder}", f"cell={cell}", f"video={video}"])

    result = records.summarize(findings) | {"replay": replay(findings.worst.number)}
    origin = source.origin.model_dump() | {"path": os.path.relpath(path.resolve(), folder.resolve())}
    stored = {
        "task": source.setup.task.name,
        "source": origin,
        "conditions": conditions.model_dump(mode="json"),
        "cells": [records.as_record(cell) for cell in study.cells],
    }
    with all_at_once(folder, last=records.JSON_FILE) as draft:
        records.write_cells(draft, findings)
        write_json(draft / records.JSON_FILE, {"format": records.FORMAT} | result | stored)
        write_sweep_report(draft, findings, {"task": source.setup.task.name, "source": path, "replay": replay})
    return Sweep(result | {"out": folder})
