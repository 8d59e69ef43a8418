"""How soon a policy is good enough, against a peer: python benchmarks/time_to_target.py [TASK[:SEED] ...]

The clock starts after the imports, and stands still while a policy is scored.
"""

import sys
from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import NamedTuple

import gymnasium as gym
import numpy as np
import rsl_peer
import torch
from common import cell
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize
from stopwatch import ours, time_until

from simreal.analysis.assessment.engine_trial import Outcome
from simreal.analysis.assessment.margins import ALL_CRITERIA, find_margins
from simreal.bundle.bundle import build_bundle
from simreal.control.actor import remembering_nothing
from simreal.runs.setup import resolve
from simreal.runtime.controller import Controller
from simreal.sim.model import silence_warnings
from simreal.spec.manifest import POLICY_FILE
from simreal.twins.bench import Bench
from simreal.twins.criteria import unmet
from simreal.twins.engines import ENGINES
from simreal.twins.examination import examine
from simreal.twins.trials import Request, Trials
from simreal.twins.verdict import try_briefly

SEEDS = (0, 1, 2)
TWINS, EPISODES = 10, 20
SBX_PATIENCE = 3
VELOCITY_ERROR = 0.08  # m/s


def is_fit(setup, policy):
    """By all that `assess` asks, in both engines, and by the velocity error. A trial ends at its first failure."""
    with closing(setup.environment(1, seed=0)) as environment:
        bundle = build_bundle(environment, policy)
    controller = Controller(bundle.manifest, bundle.files[POLICY_FILE])
    trial = try_briefly(controller, setup.definition.cls, setup.task, setup.twin)
    if not trial.fit:
        return unfit(trial.reason)
    controller = Controller(bundle.manifest.model_copy(update={"twin_trial": trial}), bundle.files[POLICY_FILE])
    for engine in ENGINES:
        twin = setup.twin.model_copy(update={"engine": engine})
        bench = Bench(Trials(controller, setup.definition.cls, setup.task, twin, Request(), seed=0))
        in_task = [bench.in_task(episode) for episode in range(TWINS)]
        if (error := np.mean([each.scores["velocity_error"] for each in in_task])) > VELOCITY_ERROR:
            return unfit(f"its velocity is off by {error:.3f} m/s in {engine}")
        examination = examine(bench, in_task)
        success = next(episode for episode, each in enumerate(in_task) if not bench.has_failed(each))
        if names := unmet(bench, Outcome(examination, find_margins(bench, success)).measures, ALL_CRITERIA):
            return unfit(f"{', '.join(names)} in {engine}")
    return {"reached": True}


def unfit(reason):
    print("   ", reason, file=sys.stderr)
    return {"reached": False}


def on_gymnasium(target, act):
    """The mean return of `act`, without exploration, on Gymnasium's own HalfCheetah."""
    with closing(gym.make_vec("HalfCheetah-v5", EPISODES, "sync")) as environments:
        observation, total = environments.reset(seed=1_000_000)[0], 0.0
        for _ in range(1000):
            observation, reward, *_ = environments.step(act(observation).clip(-1, 1))
            total += reward.mean()
    return {"reached": bool(total >= target), "return": float(total)}


def zoo_ppo(seed, look):
    """RL Baselines3 Zoo's settings for HalfCheetah."""
    worlds = VecNormalize(make_vec_env("HalfCheetah-v5", 1, seed), gamma=0.98)
    rollouts = {"n_steps": 512, "batch_size": 64, "n_epochs": 20, "gamma": 0.98, "gae_lambda": 0.92}
    losses = {"clip_range": 0.1, "ent_coef": 0.000401762, "vf_coef": 0.58096, "max_grad_norm": 0.8}
    networks = {"log_std_init": -2, "ortho_init": False, "activation_fn": torch.nn.ReLU, "net_arch": [256, 256]}
    model = PPO("MlpPolicy", worlds, 2.0633e-5, **rollouts, **losses, policy_kwargs=networks, seed=seed, device="cpu")

    def act(observation):
        return model.predict(worlds.normalize_obs(observation), deterministic=True)[0]

    def on_step(*_):
        look(model.num_timesteps, lambda: act)
        return True

    model.learn(2_000_000, on_step)


def sbx_sac(seed, look):
    """SBX's defaults, with the warm-up of RL Baselines3 Zoo."""
    import sbx

    model = sbx.SAC("MlpPolicy", "HalfCheetah-v5", learning_starts=10_000, seed=seed, device="cpu")

    def on_step(*_):
        look(model.num_timesteps, lambda: lambda observation: model.predict(observation, deterministic=True)[0])
        return True

    model.learn(1_000_000, on_step)


class Race(NamedTuple):
    judge: Callable
    ours: Callable
    peers: dict[str, Callable]
    patience: float
    """The multiple of our time at which a peer is stopped."""


def our_time(name, race):
    own = cell(f"time_to_target_{name}", partial(time_until, race.judge, race.ours))
    if not own["reached"]:
        raise SystemExit(f"simreal did not reach the target: {own}")
    return own["seconds"]


def against(name, race, peer):
    seconds = our_time(name, race)

    def compute():
        theirs = time_until(race.judge, race.peers[peer], race.patience * seconds)
        return theirs | {"ratio" if theirs["reached"] else "ratio, at least": theirs["seconds"] / seconds}

    cell(f"time_to_target_{name}-{peer}", compute)


def go1_walk(seed):
    setup = resolve("go1_walk", seed=seed)
    settings = {"rsl_rl": rsl_peer.USUAL, "rsl_rl_like_ours": rsl_peer.like_ours(setup)}
    peers = {name: partial(rsl_peer.train, setup, each, seed) for name, each in settings.items()}
    return Race(partial(is_fit, setup), partial(ours, setup), peers, patience=10)


def as_function(policy):
    return lambda rows: policy(remembering_nothing({"observation": torch.from_numpy(rows)}, 0))[0].numpy()


def ours_on_cheetah(algo, seed, look):
    ours(resolve("half_cheetah", algo, seed=seed), lambda steps, policy: look(steps, lambda: as_function(policy())))


def half_cheetah(seed):
    peers = {"stable-baselines3": partial(zoo_ppo, seed)}
    return Race(partial(on_gymnasium, 5000), partial(ours_on_cheetah, "ppo", seed), peers, patience=33)


def half_cheetah_sac(seed):
    peers = {"sbx": partial(sbx_sac, seed)}
    return Race(partial(on_gymnasium, 8000), partial(ours_on_cheetah, "sac", seed), peers, patience=SBX_PATIENCE)


if __name__ == "__main__":
    silence_warnings()
    races = {each.__name__: each for each in (go1_walk, half_cheetah, half_cheetah_sac)}
    for argument in sys.argv[1:] or races:
        task, _, only_seed = argument.partition(":")
        for seed in [int(only_seed)] if only_seed else SEEDS:
            race = races[task](seed)
            for peer in race.peers:
                against(f"{task}-{seed}", race, peer)
