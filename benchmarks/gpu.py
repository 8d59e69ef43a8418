"""Every GPU check and benchmark, in under ten minutes: python benchmarks/gpu.py [--rehearse] [learners | warp]

Each part is a process with a deadline, so one that fails or hangs leaves the others their time. Without MuJoCo Warp,
its parts are left out. A rehearsal runs the benchmarks on the CPU, at toy sizes: it checks this script, and its
figures mean nothing.
"""

import os
import sys
import time
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import psutil
import torch
from common import cell, race, trainer_for

from simreal._util.threads import torch_threads
from simreal.runs.setup import learner_class, resolve

REHEARSAL = "--rehearse" in sys.argv
GPU = "cpu" if REHEARSAL else "cuda"
LIMIT = 580  # seconds, in all
CPU_THREADS = 4
TASKS = {
    **dict.fromkeys(("ppo", "distill"), "go1_walk"),
    **dict.fromkeys(("a2c", "sac", "td3", "cql", "bc", "discor"), "half_cheetah"),
    **dict.fromkeys(("svpg", "dqn", "r2d1", "option_critic", "curious", "model_ddpg", "dreamer"), "pendulum"),
    "skills": "walker_goals",
    "hierarchy": "walker_hurdles",
}


def updates(name, rollouts=2):
    """Steps learned from per second, with the learner's defaults on its task, and with no collection."""
    fields = learner_class(name).Config.model_fields
    algo = {"name": name} | ({"warmup_steps": 1} if "warmup_steps" in fields else {})
    setup = resolve(TASKS[name], algo, worlds=16 if REHEARSAL else None)

    def updating(device, graphs):
        trainer = trainer_for(setup, device)
        learner = trainer.learner
        if graphs and not REHEARSAL:
            learner.capture_steps()
        if name == "distill":
            learner.learn_from(setup.learner(trainer.collector.environment).policy)
        for _ in range(rollouts):
            with torch_threads(1):
                steps = trainer.collector.collect(trainer.act, setup.algo.horizon)[0].to(device)
            if getattr(learner, "needs_data", False) and not learner.recorded:
                learner.learn_from(steps[:, 0], 1.0)
            learner.observe(steps)

        def work():
            started, count = time.monotonic(), 0
            while time.monotonic() - started < 0.15:
                learner.observe(steps)
                next(iter(learner.update(0.5).values())).cpu()  # waits for the GPU
                count += steps.reward.numel()
            return count

        for _ in range(4 * graphs):  # until all are captured
            work()
        return work

    contenders = {"graphs": updating(GPU, True), "no graphs": updating(GPU, False), "cpu": updating("cpu", False)}
    return race(contenders, rounds=3)


def physics(worlds, steps=16):
    """Steps of `go1_walk` per second, with its randomization, rewards and resets."""

    def collecting(sim):
        trainer = trainer_for(resolve("go1_walk", sim=sim, worlds=8 if REHEARSAL else worlds), GPU)

        def work():
            with torch_threads(1):
                return trainer.collector.collect(trainer.act, steps)[0].reward.numel()

        return work

    return race({"warp": collecting("warp"), "native": collecting("native")}, rounds=3)


def measure(name, benchmark):
    if REHEARSAL:
        print(name, benchmark(), flush=True)
    else:
        cell(f"gpu_{name}", benchmark)


def time_learners():
    with torch_threads(min(CPU_THREADS, os.cpu_count())):
        for name in TASKS:
            measure(name, partial(updates, name))


def time_warp():
    for worlds in (1024, 8192):
        measure(f"warp_{worlds}", partial(physics, worlds))


def passes(command, seconds):
    process = psutil.Popen([sys.executable, *command], cwd=Path(__file__).parents[1])
    try:
        return process.wait(max(0, seconds)) == 0
    except psutil.TimeoutExpired:
        for each in (*process.children(recursive=True), process):
            with suppress(psutil.NoSuchProcess):
                each.kill()
        print(f"Stopped after {seconds:.0f} s.")
        return False


def main():
    if not REHEARSAL and not torch.cuda.is_available():
        raise SystemExit(f"torch {torch.__version__} finds no CUDA device. Install its CUDA build, or add --rehearse.")
    workers = f"--numprocesses={min(8, os.cpu_count())}"
    checks = ["tests/learning/test_gpu.py", "tests/sim/test_warp.py"]
    parts = {"checks": (["-m", "pytest", workers, "-m", "not long", *checks], 360)}
    parts["learners"] = [__file__, *sys.argv[1:], "learners"], 240
    if find_spec("mujoco_warp"):
        parts["warp"] = [__file__, *sys.argv[1:], "warp"], 180
    else:
        print("MuJoCo Warp is not installed, so all runs over the native physics.")
    end = time.monotonic() + LIMIT
    failed = [name for name, (command, most) in parts.items() if not passes(command, min(most, end - time.monotonic()))]
    if failed:
        raise SystemExit(f"Failed: {', '.join(failed)}")
    print("The rehearsal passed." if REHEARSAL else f"All passed on {torch.cuda.get_device_name()}.")


if __name__ == "__main__":
    {"learners": time_learners, "warp": time_warp}.get(sys.argv[-1], main)()
