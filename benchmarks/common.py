"""What the benchmarks share: results that are kept cell by cell, timing against a peer, and whole runs."""

import json
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

import simreal

RESULTS = Path(__file__).parent / "results"
# A process inherits its parent's peak memory, so a small one starts it.
_PRINT_PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def cell(name, compute):
    """Compute a result once. Delete its file under results/ to measure it again."""
    path = RESULTS / f"{name}.json"
    if not path.exists():
        RESULTS.mkdir(exist_ok=True)
        path.write_text(json.dumps(compute(), indent=2, default=float))
    result = json.loads(path.read_text())
    print(f"{name}: {', '.join(f'{key} {_shown(value)}' for key, value in result.items())}", flush=True)
    return result


def _shown(value):
    return value if isinstance(value, str) else f"{value:,.0f}" if value >= 1000 else f"{value:.3g}"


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


def trainer_for(setup, device="cpu", run=Path()):
    """In this process. It writes to `run` only if it is told to train or to save."""
    from simreal.learning.training.loop import Trainer
    from simreal.runs.collecting import build_collector

    environment = setup.environment(setup.training.worlds, setup.training.seed, training=True)
    learner = setup.learner(environment, device)
    if hasattr(learner, "curriculum"):
        environment.take_goals_from(learner.curriculum.choose)
    return Trainer(run, build_collector(setup, environment, learner), learner, setup.algo.horizon)


def timed_command(arguments):
    """The whole command, as a user waits for it: imports and plots included."""
    command = [sys.executable, "-m", "simreal", *arguments]
    started = time.perf_counter()
    finished = subprocess.run([sys.executable, "-c", _PRINT_PEAK, *command], capture_output=True)
    seconds = time.perf_counter() - started
    if finished.returncode:
        raise SystemExit(f"Failed: {' '.join(command)}")
    return {"seconds": seconds, "peak GB": int(finished.stdout) * (1 if sys.platform == "darwin" else 1024) / 1e9}


def timed_training(run, arguments):
    from simreal.learning.training.metrics import read_metrics

    shutil.rmtree(run, ignore_errors=True)
    cost = timed_command(["train", *arguments, f"out={run}", "quiet=true"])
    last = read_metrics(run)[-1]
    return cost | {"seconds in the loop": last["seconds"], "steps": last["steps"]}


def trained(case, arguments=None):
    """The run of seed 0 that learning.py leaves, or a new one."""
    run = RESULTS / f"{case}-0"
    if not run.exists():
        timed_training(run, arguments or [f"task={case}"])
    return run


def numbers(result, prefix=""):
    return {prefix + name: value for name, value in result.items() if isinstance(value, float)}


def on_twins(run, episodes):
    """Leaves the run's bundle in its folder."""
    for stale in (run / "bundle", *run.glob("twin*")):  # of a cell that was interrupted
        shutil.rmtree(stale, ignore_errors=True)
    bundle = simreal.export(run, out=run / "bundle")
    return numbers(simreal.deploy(bundle, robot="twin", episodes=episodes, out=run / "twin"), "twin ")
