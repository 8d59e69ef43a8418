"""What only an NVIDIA GPU can show. `make gpu` runs these, with `test_warp.py` and the benchmarks."""

import subprocess
import sys
from contextlib import contextmanager

import pytest
import torch
from learners import CASES, EVERY_LEARNER, Practice
from two_ranks import started

import simreal
from simreal.learning.training.checkpoints import load_checkpoint, saved_ranks
from simreal.learning.training.metrics import read_metrics
from simreal.runs.collecting import build_collector
from simreal.runs.setup import resolve
from simreal.runs.supervision import training_learner

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")]
GPU = "cuda"


@contextmanager
def never_waiting_for_the_gpu():
    torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode("default")


@pytest.mark.parametrize(("task", "algo"), EVERY_LEARNER)
def test_an_update_never_waits_for_the_gpu(task, algo):
    practice = Practice(task, algo)
    learner = practice.learner(GPU)
    practice.show(learner)
    learner.update(0.0)  # which may set its optimizers up
    practice.show(learner)
    with never_waiting_for_the_gpu():
        metrics = learner.update(0.5)
    assert metrics
    assert all(each.device.type == GPU and each.isfinite().all() for each in metrics.values())


@pytest.mark.parametrize(("task", "algo"), EVERY_LEARNER)
def test_graphs_learn_what_plain_steps_do(task, algo):
    practice = Practice(task, algo)
    plain, captured = practice.learner(GPU), practice.learner(GPU)
    captured.capture_steps()
    for progress in torch.linspace(0, 1, 6).tolist():
        practice.show(plain, captured)
        torch.testing.assert_close(captured.update(progress), plain.update(progress), atol=1e-3, rtol=1e-3)
    assert captured.graphs.captured
    torch.testing.assert_close(captured.modules.state_dict(), plain.modules.state_dict(), atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("case", ["ppo", "sac", "skills"])
def test_a_run_moves_between_devices(case):
    task, algo = CASES[case]
    run = simreal.train(task, algo=algo, worlds=8, steps=512, device=GPU, quiet=True)
    for steps, device in ((768, "cpu"), (1280, GPU)):
        simreal.train(resume=run, steps=steps, device=device, quiet=True)
    assert read_metrics(run)[-1]["steps"] == 1280
    without_a_gpu = ["env", "CUDA_VISIBLE_DEVICES=", sys.executable, "-m", "simreal"]
    subprocess.run([*without_a_gpu, "eval", f"run={run}", "episodes=2"], check=True)


@pytest.mark.parametrize("task", ["furuta", "go1_walk", "walker_goals", "camera_reach"])
def test_a_captured_step_never_waits_for_the_gpu_and_is_the_plain_one(task):
    pytest.importorskip("mujoco_warp")
    rows = []
    for cuda_graphs in (False, True):
        setup = resolve(task, sim="warp", worlds=64, cuda_graphs=cuda_graphs)
        environment = setup.environment(64, 0, training=True)
        learner = training_learner(setup, environment, GPU)
        collector = build_collector(setup, environment, learner)
        collector.collect(learner.act, 5)
        with never_waiting_for_the_gpu():
            rows.append(collector.take_step(learner.act))
    assert (rows[0]["reward"] - rows[1]["reward"]).abs().median() < 1e-3  # Warp's sums have no fixed order


@pytest.mark.parametrize(("algo", "sim"), [("ppo", "native"), ("ppo", "warp"), ("sac", "native")])
def test_a_pendulum_learns_to_swing_up(algo, sim):
    if sim == "warp":
        pytest.importorskip("mujoco_warp")
    run = simreal.train("pendulum", algo=algo, sim=sim, device=GPU, threads=4, quiet=True)
    assert simreal.evaluate(run, episodes=100)["success_rate"] >= 0.9


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
def test_two_ranks_train_on_a_gpu_each(tmp_path):
    with started("-m", "simreal", "train", "task=pendulum", "steps=50000", f"device={GPU}", "out=run") as processes:
        said = [process.communicate(timeout=120)[0] for process in processes]
        assert not any(process.returncode for process in processes), "\n".join(said)
    assert len(saved_ranks(load_checkpoint(tmp_path / "run"))) == 2
