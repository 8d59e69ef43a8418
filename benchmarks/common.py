"""What the benchmarks share: results that are kept cell by cell, and timing against a peer."""

import json
import statistics
import time
from pathlib import Path

RESULTS = Path(__file__).parent / "results"


def cell(name, compute):
    """Compute a result once. Delete its file under results/ to measure it again."""
    path = RESULTS / f"{name}.json"
    if not path.exists():
        RESULTS.mkdir(exist_ok=True)
        path.write_text(json.dumps(compute(), indent=2))
    result = json.loads(path.read_text())
    shown = (f"{key} {value:,.0f}" if value >= 1000 else f"{key} {value:.3g}" for key, value in result.items())
    print(f"{name}: {', '.join(shown)}", flush=True)
    return result


def race(contenders, rounds):
    """Steps per second of each contender, a function that works for a while and returns its steps.

    They take turns, because a shared machine drifts. The first is held against each other, by the median of the
    ratios within a round.
    """
    rates = {name: [] for name in contenders}
    for warming_up in (True, *[False] * rounds):
        for name, work in contenders.items():
            started = time.perf_counter()
            steps = work()
            if not warming_up:
                rates[name].append(steps / (time.perf_counter() - started))
    ours, *peers = rates
    ratios = {f"ratio to {peer}": [a / b for a, b in zip(rates[ours], rates[peer], strict=True)] for peer in peers}
    return {name: statistics.median(values) for name, values in (rates | ratios).items()}
