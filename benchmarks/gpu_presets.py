"""Each GPU preset's time to its target, beside the CPU's: python benchmarks/gpu_presets.py [--rehearse] [TASK ...]

A policy is scored in the native engine, under its task's randomization. The CPU is stopped at three times the GPU's
time. A rehearsal runs on Warp's CPU device, at toy sizes, and its figures mean nothing.
"""

import sys
from contextlib import closing
from functools import partial
from importlib.util import find_spec

from common import cell
from stopwatch import ours, time_until

from simreal.analysis.evaluation.reachability import attempt_goals, summarize_attempts
from simreal.runs.episodes import EVALUATION_SEED, run_many, summarize
from simreal.runs.setup import resolve

REHEARSAL = "--rehearse" in sys.argv
EPISODES = 4 if REHEARSAL else 100
PATIENCE = 3
ALGOS = {"go1_walk": None, "g1_walk": None, "g1_track": None, "walker_goals": "skills_gpu"}


def succeeds(setup, policy):
    success = summarize(run_many(setup.environment, policy, EPISODES, EVALUATION_SEED))["success_rate"]
    return {"reached": success >= 0.9, "success": success}


def reaches_goals(setup, skills):
    with closing(setup.environment(EPISODES, EVALUATION_SEED)) as environment:
        share = summarize_attempts(attempt_goals(environment, skills), skills)["reached_in_single_groups"] or 0
    return {"reached": share >= 0.8, "success": share}


def race(task):
    on_cpu = resolve(task)
    where = {"device": "cpu", "worlds": 8} if REHEARSAL else {"device": "cuda"}
    on_gpu = resolve(task, ALGOS[task], sim="warp", **where)
    judge = partial(reaches_goals if ALGOS[task] else succeeds, on_cpu)
    gpu = time_until(judge, partial(ours, on_gpu), limit=1 if REHEARSAL else 1200)
    cpu = time_until(judge, partial(ours, on_cpu), limit=PATIENCE * gpu["seconds"])
    return gpu | {f"cpu {name}": value for name, value in cpu.items()} | {"ratio": cpu["seconds"] / gpu["seconds"]}


if __name__ == "__main__":
    if not find_spec("mujoco_warp"):
        print("MuJoCo Warp is not installed, so the GPU presets are not timed.")
        raise SystemExit
    for name in [each for each in sys.argv[1:] if each in ALGOS] or ALGOS:
        if REHEARSAL:
            print(name, race(name), flush=True)
        else:
            cell(f"gpu_preset_{name}", partial(race, name))
