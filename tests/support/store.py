"""Write a tiny example of every stored format: python store.py NAME makes stored/NAME.tar.xz.

Add an archive whenever a format or a learner's state changes. Never replace one: users have files like those in it.
"""

import json
import os
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

import recorded
from buses import emulated
from helpers import write_task_folder
from learners import small

import simreal
from simreal.runs.setup import learner_class

STORED = Path(__file__).resolve().parents[1] / "stored"
VARIANTS = ["sac blocks", "model_ddpg gp", "ppo gru", "ppo camera", "skills gait"]
SMALLER = {"recurrent_size": 4, "latent_size": 2, "model_width": 8, "weights_hidden": [4]}
PATIENT = {"guard": {"stale_periods": 100, "range_margin": 1}}
READINGS = {"joint_pos": [0.3], "joint_vel": [-1.0]}


def train_learners():
    for case in sorted([*simreal.catalog()["learners"], *VARIANTS], key="hierarchy".__eq__):
        settings = small(case)
        if case == "ppo camera":
            settings["task"]["camera"] = {"size": 16}
            settings["algo"]["vision"] = {"latent": 4, "inverse_weight": 1}
        if case == "hierarchy":
            settings["algo"]["skills"] = "learners/skills"
        if case == "skills gait":
            settings["task"] |= {"goals": {"steps": 8, "hold": 4}, "settle_seconds": 0.1}
        known = learner_class(settings["algo"]["name"]).Config.model_fields
        settings["algo"] |= {key: value for key, value in SMALLER.items() if key in known}
        simreal.train(**settings | {"steps": 128}, out=f"learners/{case}")
    for sampler in ("automatic", "doraemon", "active"):
        simreal.train(**small("a2c") | {"steps": 128}, sampler=sampler, out=f"learners/sampler {sampler}")


def write_the_rest():
    tiny = small("a2c") | {"steps": 128}
    run = simreal.train(**tiny, out="run")
    simreal.train(**tiny | {"task": write_task_folder(Path("hold"))}, out="learners/own task")
    simreal.train(**tiny, spota={"gap": 1e6, "rounds": 1, "references": 1, "episodes": 1}, out="spota")
    bundle = simreal.export(run, out="bundle")
    simreal.deploy(bundle, robot="twin", episodes=2, seconds=0.2, out="twin_log")
    simreal.sweep(bundle=bundle, vary={"mass": [1, 2]}, points=2, episodes=1, out="sweep")
    simreal.collect(run, episodes=2, out="dataset")
    simreal.collect(run, episodes=2, format="minari", out="minari")
    simreal.compare([run], episodes=2, out="comparison")
    with emulated("emulated", "robot=pendulum_can") as device:
        terms = {"robot": {"name": "emulated"} | PATIENT, "start": True, "accept_no_watchdog": True}
        simreal.deploy(bundle, seconds=0.2, accept_unfit=True, out="robot_log", **terms)
        simreal.excite(seconds=2.5, out="motions", **terms)
        shutil.copy(device.folder / "wiring.yaml", ".")
    logs = [recorded.write_csv(recorded.rows(3))]
    simreal.identify(
        recorded.guess(), logs=logs, columns=recorded.COLUMNS, fit="damping", residual="ensemble", out="fit"
    )
    Path(logs[0]).unlink()


def main(name):
    with tempfile.TemporaryDirectory() as scratch, tarfile.open(STORED / f"{name}.tar.xz", "x:xz") as archive:
        os.chdir(scratch)
        train_learners()
        write_the_rest()
        for leftover in ("runs", "hold", "emulated"):
            shutil.rmtree(leftover)
        returns = {str(run): simreal.evaluate(run, episodes=2)["return_mean"] for run in Path("learners").iterdir()}
        output = simreal.Controller.load("bundle").step(READINGS).tolist()
        Path("expected.json").write_text(json.dumps({"returns": returns, "output": output}))
        for path in sorted(Path().rglob("*")):
            is_older = path.parent.name == "checkpoints" and path != max(path.parent.iterdir())
            if path.is_file() and not is_older and not path.match("*.png") and not path.match("report.html"):
                archive.add(path, filter=lambda entry: entry.replace(uname="", gname="", mtime=0, deep=False))


if __name__ == "__main__":
    main(sys.argv[1])
