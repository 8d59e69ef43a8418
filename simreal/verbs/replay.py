from pathlib import Path
from typing import Any

import numpy as np

from simreal._util.errors import SimrealError
from simreal._util.result import Result
from simreal._util.settings import checked
from simreal._util.storage import read_json
from simreal.runtime.attitude import gravity_direction
from simreal.runtime.controller import Controller
from simreal.runtime.log import FORMAT, LOG_FILE, RESULT_FILE, RUNNING, read_log
from simreal.spec.goal_spaces import labels_of

Columns = dict[str, np.ndarray]
TOLERANCE = 1e-3  # of an output's scale; another computer rounds differently


class LogCheck(Result):
    verdict: str
    steps: int
    largest_difference: float
    first_difference: dict[str, Any] | None
    unfamiliar: list[dict[str, Any]]


@checked
def replay(bundle: str | Path, log: str | Path) -> LogCheck:
    """Run a bundle over a log's readings. Say if it gives the logged outputs, and which readings were new to it.

    bundle: a folder that `export` wrote.
    log: a folder that `deploy` wrote, or its log.csv.
    """
    controller, path = Controller.load(bundle), Path(log, LOG_FILE) if Path(log).is_dir() else Path(log)
    if (record := path.with_name(RESULT_FILE)).exists():
        read_json(record, FORMAT, "Remove it to replay the log alone.")
    columns = read_log(path)
    if "loop.phase" in columns:
        columns = {name: values[columns["loop.phase"] == RUNNING] for name, values in columns.items()}
    if not len(columns["time"]):
        raise SimrealError(f"{path} ends before the policy was started, so there is nothing to replay.")

    def group(name: str, elements: list[str]) -> np.ndarray:
        titles = [f"{name}.{element}" for element in elements]
        if missing := [title for title in titles if title not in columns]:
            raise SimrealError(f"{path} has no column {missing[0]}, so it is not a log of {bundle}.")
        return np.transpose([columns[title] for title in titles])

    readings = {name: group(name, elements) for name, elements in controller.inputs.items()}
    differences = _differences(controller, readings, group("output", controller.outputs), columns["episode"])
    unfamiliar = _unfamiliar(controller, readings, columns)
    differing = np.flatnonzero(differences > TOLERANCE)
    result = {
        "steps": len(differences),
        "largest_difference": float(differences.max()),
        "first_difference": _moment(columns, differing[0]) if len(differing) else None,
        "unfamiliar": unfamiliar,
    }
    has_ranges = any(
        not label.startswith("command") for label in controller.stored.seen_in_training
    )  # an import has not
    return LogCheck(result | {"verdict": _verdict(result, has_ranges, any(columns["episode"]))})


def _differences(controller: Controller, readings: Columns, outputs: np.ndarray, episodes: np.ndarray) -> np.ndarray:
    scale, differences = np.array(controller.interface.outputs.span), np.zeros(len(outputs))
    for row in np.flatnonzero(np.isfinite(np.hstack([outputs, *readings.values()])).all(1)):  # a fault's row has none
        if row == 0 or episodes[row] != episodes[row - 1]:
            controller.reset()
        output = controller.step({name: rows[row] for name, rows in readings.items()})
        differences[row] = np.abs((output - outputs[row].astype(np.float32)) / scale).max()
    return differences


def _unfamiliar(controller: Controller, readings: Columns, columns: Columns) -> list[dict[str, Any]]:
    """Each number that left the range seen in training, the earliest first."""
    seen = controller.stored.seen_in_training
    numbers: Columns = {}
    for name, rows in readings.items():
        numbers |= zip(labels_of(name, controller.inputs[name]), rows.T, strict=True)
    if "orientation" in readings:
        numbers |= zip(labels_of("gravity", range(3)), gravity_direction(readings["orientation"].T), strict=True)
    found = []
    for label, values in numbers.items():
        low, high = seen.get(label, (-np.inf, np.inf))
        if len(rows := np.flatnonzero((values < low - 1e-6) | (values > high + 1e-6))):
            facts = {"reading": label, "value": float(values[rows[0]]), "range": [low, high], "steps": len(rows)}
            found.append(facts | _moment(columns, rows[0]))
    return sorted(found, key=lambda each: (each["episode"], each["time"]))


def _moment(columns: Columns, row: int) -> dict[str, Any]:
    return {"episode": int(columns["episode"][row]), "time": float(columns["time"][row])}


def _verdict(result: dict[str, Any], has_ranges: bool, has_episodes: bool) -> str:
    def when(moment: dict[str, Any]) -> str:
        return f"{moment['time']:.2f} s" + f" of episode {moment['episode']}" * has_episodes

    lines = [f"The bundle gives the logged outputs in all {result['steps']:,} steps."]
    if moment := result["first_difference"]:
        lines = [f"From {when(moment)} on, the bundle's outputs are not the logged ones. Was it another bundle?"]
    if not result["unfamiliar"]:
        stayed = "Every reading stayed in the range seen in training."
        return "\n".join([*lines, stayed if has_ranges else "This bundle does not know the ranges seen in training."])
    first, *others = result["unfamiliar"]
    lines.append(
        f"The first reading to leave the range seen in training was {first['reading']}, at {when(first)}: "
        "{value:.4g}, against {range[0]:.4g} to {range[1]:.4g}. It was outside in {steps:,} steps.".format(**first)
    )
    if others:
        lines.append(f"Then: {', '.join(each['reading'] + ' at ' + when(each) for each in others[:5])}.")
    return "\n".join(lines)
