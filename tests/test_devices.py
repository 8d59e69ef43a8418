"""torch's `meta` device has no data, so a stray CPU tensor or a read of a value fails on it, as it would slow a GPU."""

import pytest
import torch
import torch.fx.experimental._config
from helpers import TINY

import simreal
from simreal import SimrealError
from simreal.devices import find_device
from simreal.experience.collector import Collector
from simreal.workflows.setup import resolve

REPLAYING = {"warmup_steps": 0, "hidden": [8], "steps_per_update": 32}
CURRICULUM = {"score_steps": 1, "by_progress": True, "grow_at": 0.5}


@pytest.mark.parametrize(
    ("task", "algo"),
    [
        ("pendulum", {"name": "ppo", "recurrent": "gru", "symmetric": True, "lr_schedule": "adaptive", "epochs": 1}),
        ("pendulum", {"name": "ppo", "form": "joint", "epochs": 1}),
        ("pendulum", {"name": "a2c"}),
        ("pendulum", {"name": "svpg", "particles": 4}),
        ("pendulum", {"name": "distill", "epochs": 1}),
        ("pendulum", {"name": "sac", **REPLAYING}),
        *[("pendulum", {"name": name, **REPLAYING}) for name in ("td3", "remern", "dqn", "c51", "cql", "bc")],
        ("pendulum", {"name": "dqn", "priority": 0.6, **REPLAYING}),
        ("pendulum", {"name": "r2d1", "warmup_steps": 0}),
        ("walker_goals", {"temperature_per_space": True, "curriculum": CURRICULUM, **REPLAYING}),
        ("walker_hurdles", REPLAYING),
    ],
)
def test_a_learner_stays_on_its_device_and_reads_no_value(task, algo, monkeypatch):
    monkeypatch.setattr("simreal.learners.adam.Adam.quick_step", lambda _: None)  # the fused kernel has no meta form
    setup = resolve(task, algo)
    environment = setup.environment(8, seed=0, training=True)
    at_home, learner = setup.learner(environment), setup.learner(environment, "meta")
    if algo.get("name") == "distill":
        learner.learn_from(setup.learner(environment).policy)
    collector = Collector(environment, 0, learner.policy.memory_size)
    assert learner.act({name: rows.to("meta") for name, rows in collector.view.items()})["action"].is_meta
    # A replay counts the episodes that ended in each collection. That one read is outside the update.
    with torch.fx.experimental._config.patch(meta_nonzero_assume_all_nonzero=True):
        steps = collector.collect(at_home.act, 24)[0]
        if algo.get("name") in ("cql", "bc"):
            learner.learn_from(steps[:, 0], 1.0)
        learner.observe(steps.to("meta"))
    metrics = learner.update(0.5)
    assert metrics and all(value.is_meta for name, value in metrics.items() if name != "schedule/clip")
    assert all(tensor.is_meta for tensor in (*learner.modules.parameters(), *learner.modules.buffers()))


@pytest.mark.parametrize(("cuda", "mps", "chosen"), [(True, True, "cuda"), (False, True, "mps"), (False, False, "cpu")])
def test_auto_takes_a_gpu_if_there_is_one(monkeypatch, cuda, mps, chosen):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: cuda)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mps)
    assert find_device("auto").type == chosen


@pytest.mark.parametrize("device", ["cuda", "mps"])
def test_a_gpu_trains_a_run_that_the_cpu_continues_or_is_refused_by_name(device):
    if not {"cuda": torch.cuda, "mps": torch.backends.mps}[device].is_available():
        with pytest.raises(SimrealError, match=f"device={device} is not available"):
            simreal.train("pendulum", **TINY, device=device)
        return
    run = simreal.train("pendulum", **TINY, device=device)
    simreal.train(resume=run, steps=512, device="cpu", quiet=True)
    assert simreal.evaluate(run, episodes=2)["episodes"] == 2
