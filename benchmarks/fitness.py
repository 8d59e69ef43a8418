"""What `assess` says of default trainings and of published policies: python benchmarks/fitness.py FOLDER [CASE ...]

FOLDER is as for imports.py. A case is one of its policies, or TASK:SEED, for the run that learning.py leaves.
"""

import shutil
import sys
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

from common import RESULTS, cell, timed_training

import simreal
from simreal.runs.twins import open_trials
from simreal.twins.bench import Bench, has_crashed
from simreal.twins.trials import Request

PUBLISHED = {"playground_go1": "go1_walk", "unitree_rl_lab_g1": "g1_walk"}
TASKS = ("go1_walk", "go2_walk", "go1_rough", "furuta", "pendulum", "cartpole", "arm_reach")
SIDES = ((0, 1), (-1, 0), (0, -1), (1, 0))


def bundle_of(case, folder):
    name = case.replace(":", "-")
    bundle = RESULTS / f"fitness-{name}" / "bundle"
    if (bundle / "manifest.json").exists():
        return bundle
    if case in PUBLISHED:
        return simreal.import_policy(Path(folder, case), PUBLISHED[case], out=bundle)
    task, seed = case.split(":")
    if not (RESULTS / name).exists():
        cell(f"{name}-training", partial(timed_training, RESULTS / name, [f"task={task}", f"seed={seed}"]))
    return simreal.export(RESULTS / name, out=bundle)


def assessed(bundle):
    shutil.rmtree(report := bundle.with_name("report"), ignore_errors=True)
    started = time.perf_counter()
    result = simreal.assess(bundle, out=report)
    print(*result["concerns"], sep="\n", file=sys.stderr)
    measures = {
        f"{engine} {name}": value for engine, each in result["measures"].items() for name, value in each.items()
    }
    return {"fit": result["fit"], "seconds": time.perf_counter() - started} | measures


def largest_push(bundle, engine):
    """In steps of 0.5 m/s up to the first that is not tolerated from all four sides. An assessment only bisects."""
    bench = Bench(open_trials(bundle, Request(), {"engine": engine}, {}, 0, False))
    speed = 0.0
    while True:
        speed += 0.5
        for turn, (x, y) in enumerate(SIDES):
            pushed = replace(bench.cruising(), seconds=3.0, push=(speed * x, speed * y), push_at=1 + 0.09 * turn)
            if has_crashed(trial := bench.run(pushed)):
                print(f"At {speed} m/s in {engine}: {trial.fault or 'a fall'}", file=sys.stderr)
                return speed - 0.5


def pushes(bundle):
    return {engine: largest_push(bundle, engine) for engine in ("mujoco", "drake")}


def main(folder, *cases):
    for case in cases or (*PUBLISHED, *(f"{task}:{seed}" for task in TASKS for seed in range(3))):
        bundle = bundle_of(case, folder)
        cell(bundle.parent.name, partial(assessed, bundle))
        if case.startswith(("go1_walk", "playground_go1")):
            cell(f"{bundle.parent.name}-push", partial(pushes, bundle))


if __name__ == "__main__":
    main(*sys.argv[1:])
