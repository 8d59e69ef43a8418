"""What default training reaches, and how soon: python benchmarks/learning.py [CASE[:SEED] ...]"""

import os
import shutil
import subprocess
import sys
import time
from functools import partial
from itertools import product

from common import RESULTS, cell

import simreal
from simreal.training.metrics import read_metrics

SEEDS = (0, 1, 2)
CASES = {
    "furuta": ["task=furuta"],
    "furuta_unrandomized": ["task=furuta", "randomization=none"],
    "pendulum": ["task=pendulum"],
    "cartpole": ["task=cartpole"],
    "go1_walk": ["task=go1_walk"],
    "go1_walk_short": ["task=go1_walk", "steps=800000"],
    "go1_walk_unrandomized": ["task=go1_walk", "randomization=none"],
    "half_cheetah": ["task=half_cheetah", "minutes=2"],
}
TWINS = 100


def run_folder(case, seed):
    return RESULTS / f"{case}-{seed}"


def train(case, seed):
    """The whole command, as a user waits for it: imports and plots included."""
    run = run_folder(case, seed)
    shutil.rmtree(run, ignore_errors=True)
    command = [sys.executable, "-m", "simreal", "train", *CASES[case], f"seed={seed}", f"out={run}", "quiet=true"]
    started = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - started
    if status:
        raise SystemExit(f"Failed: {' '.join(command)}")
    last = read_metrics(run)[-1]
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return {"seconds": seconds, "seconds in the loop": last["seconds"], "steps": last["steps"], "peak GB": peak / 1e9}


def score(case, seed):
    """Every policy meets its task's default randomization, whatever it trained with."""
    run, task = run_folder(case, seed), CASES[case][0].removeprefix("task=")
    if task == "half_cheetah":
        return {"return": simreal.evaluate(run, episodes=50)["return_mean"]}
    scores = {
        "randomized success": simreal.evaluate(run, episodes=500, randomization=task.removesuffix("_walk"))[
            "success_rate"
        ]
    }
    for stale in run.glob("[bt]*"):  # the bundle and twin folders of a cell that was interrupted
        shutil.rmtree(stale)
    bundle = simreal.export(run, out=run / "bundle")
    twin = simreal.deploy(bundle, robot="twin", episodes=TWINS, out=run / "twin")
    scores |= {f"twin {name}": value for name, value in twin.items() if isinstance(value, float)}
    if task == "go1_walk":
        corners = [
            simreal.deploy(
                bundle, robot="twin", episodes=1, command=command, seed=index, out=run / f"twin-corner-{index}"
            )
            for index, command in enumerate(product((-1, 1), (-0.5, 0.5), (-1, 1)))
        ]
        scores |= {
            f"worst corner {name}": max(each[name] for each in corners)
            for name in ("velocity_error", "yaw_rate_error", "fall_rate")
        }
    return scores


if __name__ == "__main__":
    jobs = []
    for argument in sys.argv[1:] or CASES:
        case, _, only_seed = argument.partition(":")
        jobs += [(case, seed) for seed in ([int(only_seed)] if only_seed else SEEDS)]
    # All training comes first: a child's peak memory starts from its parent's, which scoring raises.
    for stage, measure in (("training", train), ("scores", score)):
        for case, seed in jobs:
            cell(f"{case}-{seed}-{stage}", partial(measure, case, seed))
