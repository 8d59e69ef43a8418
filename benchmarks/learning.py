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
ANGLE_ONLY = ["task=pendulum", "task.observation=[angle.pendulum]"]
CASES = {
    "furuta": ["task=furuta"],
    "furuta_unrandomized": ["task=furuta", "randomization=none"],
    "pendulum": ["task=pendulum"],
    "cartpole": ["task=cartpole"],
    "go1_walk": ["task=go1_walk"],
    "go1_walk_short": ["task=go1_walk", "steps=800000"],
    "go1_walk_unrandomized": ["task=go1_walk", "randomization=none"],
    "half_cheetah": ["task=half_cheetah", "minutes=2"],
    "pendulum_a2c": ["task=pendulum", "algo=a2c"],
    "pendulum_svpg": ["task=pendulum", "algo=svpg"],
    "half_cheetah_a2c": ["task=half_cheetah", "algo=a2c"],
    "angle_only": ANGLE_ONLY,
    "angle_only_gru": [*ANGLE_ONLY, "algo.recurrent=gru"],
    "angle_only_lstm": [*ANGLE_ONLY, "algo.recurrent=lstm"],
    "angle_only_teacher": [*ANGLE_ONLY, "algo=teacher"],
    "angle_only_student": [*ANGLE_ONLY, "algo=distill"],
    "go1_walk_teacher": ["task=go1_walk", "algo=teacher"],
    "go1_walk_student": ["task=go1_walk", "algo=distill"],
    "go1_rough": ["task=go1_rough"],
}
TWINS = 100


def run_folder(case, seed):
    return RESULTS / f"{case}-{seed}"


def train(case, seed):
    """The whole command, as a user waits for it: imports and plots included."""
    run = run_folder(case, seed)
    shutil.rmtree(run, ignore_errors=True)
    command = [sys.executable, "-m", "simreal", "train", *CASES[case], f"seed={seed}", f"out={run}", "quiet=true"]
    if case.endswith("_student"):
        command.append(f"algo.teacher={run_folder(case.replace('_student', '_teacher'), seed)}")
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
    result = simreal.evaluate(run, episodes=200 if "svpg" in case else 500, randomization=task.partition("_")[0])
    scores = {"randomized success": result["success_rate"]}
    scores |= {name: value for name, value in result.items() if name.startswith("crossed_")}
    if "particles" in result:
        scores["particles at 90 %"] = sum(each["success_rate"] >= 0.9 for each in result["particles"])
    if case.endswith("_teacher"):
        return scores
    for stale in (run / "bundle", *run.glob("twin*")):  # of a cell that was interrupted
        shutil.rmtree(stale, ignore_errors=True)
    bundle = simreal.export(run, out=run / "bundle")
    twin = simreal.deploy(bundle, robot="twin", episodes=TWINS, out=run / "twin")
    scores |= {f"twin {name}": value for name, value in twin.items() if isinstance(value, float)}
    if task == "go1_walk" and "student" not in case:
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
