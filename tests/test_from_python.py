"""What only a Python caller can do."""

import json
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from gymnasium.utils.env_checker import check_env
from helpers import TINY, write_task_folder

import simreal
from simreal import SimrealError
from simreal.cli.verbs import VERBS
from simreal.learning.training.metrics import read_metrics
from simreal.runs.run import Run
from simreal.sim.worlds import Worlds
from simreal.tasks.swing_up import SwingUp

SCRIPT = """
import sys
import simreal
from pathlib import Path

with open("ran", "a") as marks:
    marks.write("x")
GAIN = float(sys.argv[1])

def distance(qpos):
    return GAIN * qpos.norm(dim=1)

class HoldConfig(simreal.TaskConfig):
    model: Path = "simreal:pendulum.xml"
    dt: float = 0.02
    seconds: float = 1.0
    observation: list[str] = ["joint_pos"]
    reward: dict[str, float] = {"distance": -1}

class HoldStill(simreal.Task):
    Config = HoldConfig

    def reset(self, ids):
        self.worlds.qpos[ids] = 0.5

    def step(self, action, memory):
        run = distance(self.worlds.qpos)
        return {"distance": run}

run = simreal.train(HoldStill, steps=64, worlds=4, algo={"horizon": 8, "hidden": [8]}, out="run", quiet=True)
"""


def test_a_script_s_class_trains_and_its_run_opens_without_the_script():
    Path("script.py").write_text(SCRIPT)
    subprocess.run([sys.executable, "script.py", "2"], check=True)
    Path("script.py").unlink()
    assert simreal.evaluate("run", episodes=2, trust_code=True).return_mean < -10
    assert Run(Path("run")).setup.task.name == "hold_still"
    assert Path("ran").read_text() == "x"


def test_a_class_takes_a_shipped_task_s_settings():
    bonus = 3.0

    class Paid(SwingUp):
        def step(self, action, memory):
            return super().step(action, memory) | {"bonus": torch.full((self.worlds.count,), bonus)}

    run = simreal.train({"class": Paid, "name": "pendulum", "reward": {"bonus": 2}}, **TINY)
    assert read_metrics(run)[-1]["reward/bonus"] == 6


def test_a_class_that_a_run_could_not_keep_is_refused(tmp_path):
    for gain in (1, 2):
        total = torch.tensor(gain)

    class Looped(SwingUp):
        def step(self, action, memory):
            return {"height": total * self.angle}

    with pytest.raises(SimrealError, match="uses gain, which line"):
        simreal.train({"class": Looped, "name": "pendulum"}, **TINY)
    with pytest.raises(SimrealError, match="needs settings"):
        simreal.train(Looped, **TINY)
    with pytest.raises(SimrealError, match=r"not a subclass of simreal\.Task"):
        simreal.train({"class": dict, "name": "pendulum"}, **TINY)
    assert not list(tmp_path.iterdir())


def test_a_result_has_attributes_and_is_still_a_dict(monkeypatch):
    run, threads = simreal.train("pendulum", **TINY), []
    monkeypatch.setattr(
        Worlds, "_bind_state", lambda own, bind=Worlds._bind_state: (threads.append(own.batch.nthread), bind(own))
    )
    result = simreal.evaluate(run, episodes=4, threads=3)
    assert max(threads) == 3
    assert isinstance(result, simreal.Evaluation)
    assert (result.episodes, result.upright_seconds) == (4, result["upright_seconds"])
    assert json.loads(json.dumps(result)) == result == pickle.loads(pickle.dumps(result))
    assert simreal.Deployment(out=run).video is None
    with pytest.raises(AttributeError, match="It has: return_mean"):
        _ = result.sucess_rate


def test_every_verb_that_computes_takes_threads():
    assert {name for name, verb in VERBS.items() if "threads" not in verb.parameters()} == {
        "list",
        "calibrate",
        "emulate",
        "replay",
    }


def test_a_controller_takes_joints_by_name():
    controller = simreal.Controller.load(simreal.export(simreal.train("furuta", **TINY)))
    first, second = controller.inputs["joint_pos"]
    in_order = controller.step({"joint_pos": [0.1, 2], "joint_vel": [3, -1]})
    controller.reset()
    by_name = {"joint_pos": {second: 2, "spare": 9, first: 0.1}, "joint_vel": [3, -1]}
    assert controller.step(by_name) == in_order
    with pytest.raises(SimrealError, match=f"lacks '{second}'"):
        controller.step(by_name | {"joint_vel": {first: 0}})


@pytest.mark.filterwarnings("ignore:.*infinity")
def test_a_task_folder_is_a_gymnasium_environment():
    folder = write_task_folder(Path("hold"))
    check_env(simreal.make_env(folder).unwrapped, skip_render_check=True)
    many = simreal.make_env(folder, 3, seconds=0.04)
    many.reset(seed=0)
    ends = [many.step(np.zeros(many.action_space.shape))[3].tolist() for _ in range(2)]
    assert ends == [[False] * 3, [True] * 3]


def test_help_names_all_that_a_task_is_given():
    task = simreal.make_env("pendulum").unwrapped._batched.environment.task
    given = simreal.Task.__init__.__code__.co_names
    names = [name for name in given if hasattr(task, name) and not name.startswith("_")]
    assert len(names) > 6
    assert not [name for name in names if f"self.{name}" not in simreal.Task.__doc__]
