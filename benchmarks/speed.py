"""Speed, each figure against a peer in the same run: python benchmarks/speed.py [CELL ...]"""

import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import gymnasium as gym
import mujoco
import numpy as np
import torch
from common import cell, race, trainer_for
from mujoco.batch import Batch

from simreal._util.threads import torch_threads
from simreal.learning.experience.collector import Collector
from simreal.runs.setup import resolve


def go1_stepping(worlds, steps=32):
    """All of collection but the policy, against the plain model's physics, with the same controls and timestep."""
    setup = resolve("go1_walk")
    collector = Collector(setup.environment(worlds, seed=0, training=True), seed=0)
    actions = 0.1 * torch.randn(steps, worlds, 12, generator=torch.Generator().manual_seed(0))
    observer = collector.environment.observer
    controls = (observer.actions.home + observer.actions.scale * actions).double().numpy()
    model = mujoco.MjModel.from_xml_path(str(setup.task.model))
    model.opt.timestep = setup.task.dt / collector.environment.substeps
    batch = Batch(model, worlds, torch.get_num_threads())
    batch.reset(keyframe=0)

    def ours():
        remaining = iter(actions)
        with torch_threads(1):
            collector.collect(lambda _: {"action": next(remaining)}, steps)
        return steps * worlds

    def bare():
        for control in controls:
            batch.ctrl[:] = control
            batch.step(nstep=collector.environment.substeps)
        return steps * worlds

    return race({"simreal": ours, "mujoco.batch": bare}, rounds=9)


def cheetah_stepping(worlds, steps=20_000):
    """Through each library's vector interface. Async runs a process per world, so it gets its best counts."""
    import envpool

    def stepping(environments, count, share=1.0):
        actions = np.random.default_rng(0).uniform(-1, 1, (int(steps * share) // count, count, 6)).astype(np.float32)
        environments.reset()

        def work():
            for action in actions:
                environments.step(action)
            return len(actions) * count

        return work

    contenders = {
        "simreal": stepping(gym.make_vec("simreal/half_cheetah-v0", worlds), worlds, 2),
        "gymnasium sync": stepping(gym.make_vec("HalfCheetah-v5", worlds, "sync"), worlds, 0.5),
        "gymnasium sync of 8": stepping(gym.make_vec("HalfCheetah-v5", 8, "sync"), 8, 0.5),
        "gymnasium async of 8": stepping(gym.make_vec("HalfCheetah-v5", 8, "async"), 8, 0.2),
        "envpool": stepping(envpool.make_gymnasium("HalfCheetah-v5", num_envs=worlds), worlds),
    }
    return race(contenders, rounds=7)


def ppo(updates=3):
    """Our tuned HalfCheetah settings on both sides, with normalization, and each on its own environments."""
    from stable_baselines3 import PPO
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.vec_env import VecNormalize

    setup = resolve("half_cheetah")
    config, worlds = setup.algo, setup.training.worlds
    steps = updates * worlds * config.horizon
    trainer = trainer_for(setup)
    peer = PPO(
        "MlpPolicy",
        VecNormalize(make_vec_env("HalfCheetah-v5", worlds), gamma=config.gamma),
        learning_rate=config.lr,
        n_steps=config.horizon,
        batch_size=worlds * config.horizon // config.minibatches,
        n_epochs=config.epochs,
        gamma=config.gamma,
        gae_lambda=config.lam,
        policy_kwargs={
            "net_arch": config.hidden,
            "activation_fn": type(trainer.learner.policy.network.layers[1]),
            "log_std_init": np.log(config.initial_std),
        },
        device="cpu",
    )

    def ours():
        for _ in range(updates):
            trainer.iterate(0.0)
        return steps

    def theirs():
        peer.learn(steps, reset_num_timesteps=False)
        return steps

    return race({"simreal": ours, "stable-baselines3": theirs}, rounds=5)


def sac(updates=100):
    """Updates per second on HalfCheetah's shapes, at 256-256 and batch 256, with an actor step for each critic step."""
    import sbx
    import stable_baselines3
    from stable_baselines3.common.logger import Logger

    settings = {"hidden": [256, 256], "critic_hidden": [256, 256], "batch_size": 256, "actor_every": 1}
    settings |= {"atoms": 1, "critic_layer_norm": False, "warmup_steps": 0, "horizon": updates, "steps_per_update": 32}
    setup = resolve("half_cheetah", {"name": "sac"} | settings)
    collector = Collector(setup.environment(32, seed=0, training=True), seed=0)
    learner = setup.learner(collector.environment)
    learner.observe(collector.collect(learner.act, updates)[0])

    def ours():
        learner.update(0.0)
        return updates

    def peer(library):
        model = library.SAC("MlpPolicy", "HalfCheetah-v5", learning_starts=3200, device="cpu").learn(3200)
        model.set_logger(Logger(None, []))

        def work():
            model.train(gradient_steps=updates, batch_size=256)
            return updates

        return work

    return race({"simreal": ours, "stable-baselines3": peer(stable_baselines3), "sbx": peer(sbx)}, rounds=21)


def svpg(task, worlds, recurrent="none", updates=20):
    """16 particles against one A2C, in as many worlds, with equal networks and rollouts. Collection is included."""

    def training(algo):
        settings = {"horizon": 8, "minibatches": 1, "hidden": [64, 64], "symmetric": False, "recurrent": recurrent}
        trainer = trainer_for(resolve(task, algo | settings, worlds=worlds))
        return lambda: len([trainer.iterate(0.0) for _ in range(updates)]) * worlds * trainer.horizon

    return race({"a2c": training({"name": "a2c"}), "svpg": training({"name": "svpg", "particles": 16})}, rounds=7)


def start_up():
    def seconds(*command):
        times = []
        for _ in range(9):
            started = time.perf_counter()
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
            times.append(time.perf_counter() - started)
        return float(np.median(times))

    ours = seconds(Path(sys.executable).with_name("simreal"), "--help")
    peer = seconds(sys.executable, "-c", "import hydra")
    return {"simreal --help, seconds": ours, "import hydra, seconds": peer, "ratio": ours / peer}


if __name__ == "__main__":
    cells = {
        **{f"go1_stepping_{worlds}": partial(go1_stepping, worlds) for worlds in (256, 512, 2048)},
        **{f"cheetah_stepping_{worlds}": partial(cheetah_stepping, worlds) for worlds in (256, 1024)},
        "svpg_pendulum": partial(svpg, "pendulum", 384),
        "svpg_pendulum_gru": partial(svpg, "pendulum", 384, "gru"),
        "svpg_cheetah": partial(svpg, "half_cheetah", 256),
        **{each.__name__: each for each in (ppo, sac, start_up)},
    }
    for name in sys.argv[1:] or cells:
        cell(name, cells[name])
