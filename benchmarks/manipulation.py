"""Lifting and placing, on twins and on the emulated arm: python benchmarks/manipulation.py [CASE ...]

A case is lift:SEED or place:SEED; student; pictures; a robot's file, for `new`; twin:FILE, another model of the SO-101;
or bus, which runs in real time, and so needs an idle machine.
"""

import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import torch
from common import RESULTS, cell, race, timed_training
from fitness import assessed

import simreal
from simreal.runs.setup import resolve
from simreal.runs.twins import open_trials
from simreal.twins.bench import Bench
from simreal.twins.measures import measure_task
from simreal.twins.trials import Request

sys.path.insert(0, str(Path(__file__).parents[1] / "tests/support"))
from buses import emulated
from hand_eye import find_camera

CASES = [*(f"{task}:{seed}" for task in ("lift", "place") for seed in range(3)), "student", "pictures", "bus"]
EPISODES = {"mujoco": 50, "drake": 6}
PLACES = 20
SHOWN = ("success_rate", "drop_rate", "grip_share", "ground_contact_share", "distance_error")


def bundle_of(case):
    home = RESULTS / f"manipulation-{Path(case).name.replace(':', '-')}"
    if (bundle := home / "bundle").exists():
        return bundle
    kind, _, seed = case.partition(":")
    if seed:
        arguments = [f"task=arm_{kind}", f"seed={seed}"]
    elif case == "student":
        arguments = ["task=arm_lift_camera", f"algo.teacher={bundle_of('lift:0').with_name('run')}"]
    else:
        arguments = [f"task={home / 'task'}"]
        if not (home / "task").exists():
            simreal.new(case, template="lift", out=home / "task")
    cell(f"{home.name}-training", partial(timed_training, home / "run", arguments))
    return simreal.export(home / "run", out=bundle)


def on_twins(bundle, engine, **twin):
    """Under the guard, and on other twins than those of `export` and `assess`."""
    bench = Bench(open_trials(bundle, Request(), {"engine": engine} | twin, {}, seed=1, trust_code=False))
    measures = measure_task(bench, [bench.in_task(episode) for episode in range(EPISODES[engine])])
    return {"episodes": EPISODES[engine]} | {name: measures[name].value for name in SHOWN if name in measures}


def through_the_bus(bundle):
    """With the camera where `calibrate` finds it, and the cube where its markers show."""
    with (
        tempfile.TemporaryDirectory() as scratch,
        emulated(Path(scratch, "arm"), "robot=so101_webcam", "task=arm_place") as arm,
    ):
        wiring, results = find_camera(arm, Path(scratch, "found")), []
        for place in range(PLACES):
            command = arm.say("reset")["inputs"]["command"]
            time.sleep(0.5)
            arguments = [f"bundle={bundle}", f"robot={wiring}", f"command={command}", f"out={scratch}/{place}"]
            status = subprocess.call(
                [sys.executable, "-m", "simreal", "deploy", *arguments, "start=true", "reset=true", "seconds=8"]
            )
            scores = arm.say()["task"]
            results.append([scores["success"] * (not status), bool(status), scores["distance_error"]])
    return dict(zip(("success", "faults", "distance_error"), np.mean(results, 0), strict=True))


def cost_of_pictures():
    def stepping(**task):
        environment = resolve({"name": "arm_lift_camera"} | task, randomization="none").environment(
            64, 0, training=True
        )
        environment.reset_all()
        return lambda: sum(len(environment.step(torch.zeros(64, 6)).reward) for _ in range(20))

    return race({"blind": stepping(camera=None), "seeing": stepping()}, 5)


def main(*cases):
    for case in cases or CASES:
        if case == "pictures":
            cell("manipulation-pictures", cost_of_pictures)
        elif case == "bus":
            cell("manipulation-bus", partial(through_the_bus, bundle_of("place:0")))
        elif case.startswith("twin:"):
            model = Path(case.removeprefix("twin:"))
            for task in ("lift", "place"):
                cell(
                    f"manipulation-{task}-on-{model.stem}",
                    partial(on_twins, bundle_of(f"{task}:0"), "mujoco", model=model),
                )
        else:
            name = (bundle := bundle_of(case)).parent.name
            for engine in EPISODES if ":" in case else ["mujoco"]:
                cell(f"{name}-{engine}", partial(on_twins, bundle, engine))
            if case.endswith(":0"):
                cell(f"{name}-assess", partial(assessed, bundle))


if __name__ == "__main__":
    main(*sys.argv[1:])
