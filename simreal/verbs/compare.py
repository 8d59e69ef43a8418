import logging
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from simreal._util.cores import Threads, on_its_threads
from simreal._util.errors import SimrealError, one_line
from simreal._util.outputs import all_at_once, check_out, output_folder
from simreal._util.result import Result
from simreal._util.settings import Choice, Seed, checked
from simreal._util.storage import write_json
from simreal.analysis.evaluation import comparison, yardstick
from simreal.analysis.reports.page import REPORT_FILE
from simreal.control.observer import Tensors
from simreal.runs.episodes import EVALUATION_SEED
from simreal.runs.run import Run
from simreal.sim.randomization.table import dump_table, resolve_table

FORMAT = 1
RESULT_FILE = "compare.json"

log = logging.getLogger(__name__)


class Comparison(Result):
    verdict: str
    warnings: list[str]
    groups: list[dict[str, Any]]
    out: Path


@checked
@on_its_threads
def compare(
    runs: str | Path | list[str | Path],
    *,
    randomization: Choice | None = None,
    reference: str | Path | None = None,
    episodes: Annotated[int, Field(ge=2, le=10_000)] = 500,
    trust_code: bool = False,
    seed: Seed = EVALUATION_SEED,
    threads: Threads = None,
    out: str | Path | None = None,
) -> Comparison:
    """Score runs on one common task and set of domains, and write report.html and compare.json. "groups" is ranked.

    runs: runs, folders of runs or patterns, as runs=sweep or runs=[a,b].
    randomization: where the common domains come from. By default, the table that most of the runs trained with.
    reference: the run whose model, task code, reward and rule of success score all. By default, the commonest.
    episodes: for each run.
    trust_code: import the runs' task code, though it was not trained here. Read it first.
    seed: the seed of the domains and the starts.
    threads: how many cores to use. By default, all.
    out: the report's folder. By default, a fresh one under runs/.
    """
    check_out(out, "a report", (REPORT_FILE, RESULT_FILE))
    found = [Run(path, trust_code) for path in comparison.find_runs(runs if isinstance(runs, list) else [runs])]
    setups = [run.setup for run in found]
    named = [] if reference is None else [Run(reference, trust_code)]
    tasks = sorted({run.setup.task_id for run in found + named})
    if len(tasks) > 1:
        raise SimrealError(f"These runs are of different tasks: {', '.join(tasks)}. Compare one task at a time.")
    table = resolve_table(randomization, dump_table(comparison.commonest_table(setups)))

    settings, warnings = _distinct(found)
    if not settings:
        raise SimrealError(warnings[-1])
    judge = named[0] if named else yardstick.commonest_task(settings)
    common = replace(judge.setup, randomization=table)
    scores: dict[Run, Tensors] = {}
    for run in settings:
        log.info("Scoring %s, by the task of %s", run, judge)
        try:
            scores[run] = yardstick.score(run, common, episodes, seed)
        except SimrealError as error:
            warnings.append(f"{run} is left out: {one_line(error)}.")
    if not scores:
        raise SimrealError(warnings[-1])
    for warning in warnings:
        log.warning("%s", warning)

    summaries = comparison.rank(comparison.group_by_settings(scores, settings))
    result = {"verdict": comparison.verdict(summaries), "warnings": warnings, "groups": summaries}
    conditions = {"task": tasks[0], "episodes": episodes, "seed": seed, "randomization": dump_table(table)}
    conditions["reference"] = str(judge)
    folder = output_folder(out, f"{tasks[0]}-compare")
    with all_at_once(folder, last=RESULT_FILE) as draft:
        comparison.write_comparison_report(draft, result | conditions, comparison.preset_name(table))
        write_json(draft / RESULT_FILE, {"format": FORMAT} | result | conditions)
    return Comparison(result | {"out": folder})


def _distinct(runs: list[Run]) -> tuple[dict[Run, dict[str, Any]], list[str]]:
    """The settings of each run that can be read and repeats no other, and a warning for each of the rest."""
    kept: dict[Run, dict[str, Any]] = {}
    marks: dict[Run, set[Any]] = {}
    warnings = []
    for run in runs:
        try:
            settings = yardstick.settings_of(run)
            marks[run] = set(comparison.marks_of_seed(run))
        except SimrealError as error:
            warnings.append(f"{run} is left out: {one_line(error)}.")
            continue
        checkpoint, budget = run.checkpoint(), run.setup.training
        if checkpoint["steps"] < (budget.steps or np.inf) and checkpoint["seconds"] < 60 * (budget.minutes or np.inf):
            settings["unfinished"] = checkpoint["steps"]  # as a seed of finished runs, it would drag them down
            warnings.append(f"{run} has not finished: it is scored apart, at {checkpoint['steps']:,} steps.")
        if first := next((other for other in kept if marks[other] & marks[run] and kept[other] == settings), None):
            warnings.append(f"{run} is left out: it repeats {first}, and is no new seed.")
        else:
            kept[run] = settings
    return kept, warnings
