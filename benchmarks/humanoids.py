"""Bipeds that walk and track, on twins and on the emulated G1: python benchmarks/humanoids.py FOLDER [CASE ...]

FOLDER holds unitree_rl_lab_g1/, as for imports.py; a G1's clip as captured.npz; and any robots' files for `new`.
A case is walk:SEED, exercise:SEED, captured:SEED, unitree, or a robot's file and :SEED. hoist:CASE runs that case's
bundle through the emulator, in real time, so it needs an idle machine.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from common import RESULTS, cell, timed_training
from fitness import SIDES, assessed

import simreal
from simreal.runs.twins import open_trials
from simreal.twins.bench import Bench, Scenario, has_crashed
from simreal.twins.trials import Request

sys.path.insert(0, str(Path(__file__).parents[1] / "tests/support"))
from buses import ISOLATED, emulated

CASES = ["unitree", *(f"{kind}:{seed}" for kind in ("walk", "exercise", "captured") for seed in range(2))]
EPISODES = {"walk": {"mujoco": 50, "drake": 10}, "track": {"mujoco": 20, "drake": 5}}
COMMANDS = {"max_command": [0.8, 0.4, 0.8], "min_command": [-0.8, -0.4, -0.8]}
TRACKER_PUSH = 0.41  # m/s
HOISTS, WALK_SECONDS = 5, 6


def task_of(kind, folder):
    if kind == "captured":
        return ["task=g1_track", f"task.clip={folder / 'captured.npz'}", "task.clip_seconds=[0,5]"]
    if kind == "exercise":
        return ["task=g1_track"]
    if kind == "walk":
        return ["task=g1_walk"]
    if not (made := RESULTS / f"humanoid-{kind}").exists():
        simreal.new(folder / kind, template="walk", out=made)
    return [f"task={made}"]


def bundle_of(case, folder):
    home = RESULTS / f"humanoid-{case.replace(':', '-')}"
    if (bundle := home / "bundle").exists():
        return bundle
    if case == "unitree":
        return simreal.import_policy(folder / "unitree_rl_lab_g1", "g1_walk", out=bundle)
    kind, seed = case.split(":")
    cell(f"{home.name}-training", partial(timed_training, home / "run", [*task_of(kind, folder), f"seed={seed}"]))
    return simreal.export(home / "run", out=bundle)


def on_twins(bundle, engine, changes):
    """Under the guard, and on other twins than those of `export` and `assess`."""
    bench = Bench(open_trials(bundle, Request(), {"engine": engine}, changes, seed=1, trust_code=False))
    trials = [bench.in_task(episode) for episode in range(EPISODES["walk" if bench.gait else "track"][engine])]
    result = {"episodes": len(trials), "falls or faults": sum(map(has_crashed, trials))}
    result["success"] = np.mean([trial.scores["success"] for trial in trials])
    for name in (name for name in trials[0].scores if name.endswith("_error")):
        result[name] = np.nanmean([trial.scores[name] for trial in trials])
    return result


def of_g1_gait(bundle, engine):
    """The legs' jitter at 0.8 m/s; and the largest push that it bears from four sides, in steps of 0.25 m/s."""
    bench = Bench(open_trials(bundle, Request(), {"engine": engine}, {}, seed=1, trust_code=False))
    cruising = replace(bench.cruising(), command=(0.8, 0, 0))
    log = bench.run(cruising).log
    legs = np.array([log[f"output.{name}"][50:] for name in bench.interface.outputs.names[:12]])

    def bears(speed):
        pushes = ({"push": (speed * x, speed * y), "push_at": 1 + 0.09 * at} for at, (x, y) in enumerate(SIDES))
        return not any(has_crashed(bench.run(replace(cruising, seconds=3, **push))) for push in pushes)

    push = 0.5
    while bears(push):
        push += 0.25
    return {"legs' jitter": np.sqrt(np.square(np.diff(legs, 2)).mean()), "push": (push - 0.25) * (push > 0.5)}


def pushed_in_the_clip(bundle):
    """How often the push that `assess` requires topples it, from four sides and every half second of five."""
    bench = Bench(open_trials(bundle, Request(), {}, {}, seed=1, trust_code=False))
    falls = [
        has_crashed(bench.run(Scenario(0, push=(TRACKER_PUSH * x, TRACKER_PUSH * y), push_at=at, seconds=at + 2.5)))
        for at in np.arange(1.5, 6.5, 0.5)
        for x, y in SIDES
    ]
    return {"pushes": len(falls), "falls or faults": sum(falls)}


def from_the_hoist(bundle, seed):
    """Whether it hung, stood free and upright, did its task, and hung again with no fault."""
    is_walker = "command" in simreal.Controller.load(bundle).inputs
    orders = {"command": (0.4, 0, 0), "seconds": WALK_SECONDS} if is_walker else {"seconds": 13}
    with tempfile.TemporaryDirectory() as scratch, emulated(Path(scratch, "g1"), "robot=g1", f"seed={seed}") as g1:
        arguments = [f"bundle={bundle}", f"robot={g1.folder}", "start=true", f"out={scratch}/log"]
        arguments += [f"{key}={json.dumps(value)}" for key, value in orders.items()]
        with ThreadPoolExecutor() as pool:
            deployment = pool.submit(subprocess.run, [sys.executable, "-m", "simreal", "deploy", *arguments])
            seen = []
            while not deployment.done():
                seen.append(g1.say())
                time.sleep(0.2)
        last = g1.say()
    free = np.array([each["base"] for each in seen if each["hoist"] == "slack"]).reshape(-1, 7)
    has_stood = len(free) > 20 and (free[:, 2].min() > 0.65 or not is_walker) and free[-1, 2] > 0.65
    has_walked = has_stood and (np.ptp(free[:, :2], axis=0).max() > 1.5 or not is_walker)
    return not deployment.result().returncode and has_walked and seen[0]["hoist"] == last["hoist"] == "up"


def main(folder, *cases):
    for case in cases or (*CASES, "hoist:unitree", "hoist:walk:0"):
        bundle = bundle_of(case.removeprefix("hoist:"), Path(folder).absolute())
        name, walks_a_g1 = bundle.parent.name, case.startswith(("walk", "unitree"))
        if case.startswith("hoist:") and not os.environ.get("SIMREAL_ISOLATED"):
            subprocess.run([*ISOLATED, "env", "SIMREAL_ISOLATED=1", sys.executable, __file__, folder, case], check=True)
        elif case.startswith("hoist:"):
            cell(f"{name}-hoist", lambda b=bundle: {"passed": sum(from_the_hoist(b, seed) for seed in range(HOISTS))})
        else:
            for engine in ("mujoco", "drake"):
                if case != "unitree":
                    cell(f"{name}-{engine}", partial(on_twins, bundle, engine, COMMANDS if walks_a_g1 else {}))
                if walks_a_g1:
                    cell(f"{name}-{engine}-gait", partial(of_g1_gait, bundle, engine))
            if case.startswith(("exercise:", "captured:")):
                cell(f"{name}-pushes", partial(pushed_in_the_clip, bundle))
            if case.startswith(("walk:", "exercise:", "captured:")):
                cell(f"{name}-assess", partial(assessed, bundle))


if __name__ == "__main__":
    main(*sys.argv[1:])
