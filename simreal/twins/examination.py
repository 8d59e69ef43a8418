"""A controller's ordinary episodes and their measures. `export` goes by these alone, and `assess` begins with them."""

from typing import NamedTuple

from simreal.twins.bench import Bench, has_crashed
from simreal.twins.measures import Measure, Measures, crash_rate, measure_cruise, measure_rest, measure_task
from simreal.twins.trials import Trial

_STOPS = 3


class Examination(NamedTuple):
    in_task: list[Trial]
    at_rest: list[Trial]
    """Those that end at rest: a walker's stops, or the successes of a tracker or a fixed robot."""
    cruising: Trial | None
    stopping: Trial | None
    """A stop that failed, or else the first."""
    measures: Measures


def examine(bench: Bench, in_task: list[Trial]) -> Examination:
    measures = measure_task(bench, in_task)
    cruising = stopping = None
    if bench.gait:
        cruising = bench.run(bench.cruising())
        stops = [bench.run(bench.stopping(episode)) for episode in range(_STOPS)]
        stopping = max(stops, key=has_crashed)
        measures |= measure_cruise(bench, cruising)
        measures["crash_rate"] = crash_rate([*in_task, cruising])
        at_rest = [trial for trial in stops if not has_crashed(trial)]
        measures["stops"] = Measure(len(at_rest) / _STOPS)
    else:
        is_fixed = not (bench.is_floating or bench.interface.goals)
        ends_at_rest = bench.tracker or (is_fixed and "success" in in_task[0].scores)
        at_rest = [trial for trial in in_task if ends_at_rest and not bench.has_failed(trial)]
    return Examination(in_task, at_rest, cruising, stopping, measures | measure_rest(bench, at_rest))
