"""Every learner, small, with every option that changes its update; and rollouts to feed it."""

import pytest

import simreal
from simreal._util import presets
from simreal._util.settings import read_yaml
from simreal.learning.experience.collector import Collector
from simreal.runs.setup import learner_class, resolve

_SMALL = {"hidden": [8], "horizon": 8}
_FALLING = {"minibatches": 2, "lr_schedule": "linear", **_SMALL}
_REPLAYING = {"warmup_steps": 0, "steps_per_update": 32, "batch_size": 16, "final_share": 0.1, **_SMALL}
_REACHABILITY = {"hidden": [8], "steps_per_update": 64}
_CURRICULUM = {"score_steps": 1, "by_progress": True, "grow_at": 0.5}
_SKILLS = {"critic_hidden": [8], "curriculum": _CURRICULUM, "reachability": _REACHABILITY, **_REPLAYING}
_SETTINGS = {
    "ppo": {"epochs": 1, "clip": 0.01, "clip_schedule": "linear", "epopt": 0.5, "epopt_warmup": 0.7, **_FALLING},
    "ppo joint": {"form": "joint", "epochs": 1, **_FALLING},
    "ppo gru": {**_FALLING, "recurrent": "gru", "symmetric": True, "lr_schedule": "adaptive", "epochs": 1},
    "ppo estimates": {"epochs": 1, "estimates": 2, "imitation": 1, "advantage_clip": 1, **_FALLING},
    "a2c": _FALLING,
    "svpg": {"particles": 4, **_FALLING},
    "distill": {"epochs": 1, **_FALLING},
    **dict.fromkeys(("sac", "td3", "remern", "c51", "bc"), _REPLAYING),
    "remert": {"tper": "adaptive", **_REPLAYING},
    "dqn": {"priority": 0.6, **_REPLAYING},
    "cql": {"cloning_updates": 9, "gap_target": 1.0, "actor_every": 1, **_REPLAYING},
    "r2d1": _REPLAYING,
    "skills": {"temperature_per_space": True, **_SKILLS},
    "skills gait": _SKILLS,
    "hierarchy": {"critic_hidden": [8], "n_step": 2, **_REPLAYING},
    "option_critic": {"epochs": 1, **_FALLING},
    "curious": {"epochs": 1, "recurrent": "gru", "exploring_share": 1, **_FALLING},
    "sac blocks": {"action_blocks": 2, **_REPLAYING},
    "model_ddpg": {"imagined_steps": 2, **_REPLAYING},
    "dreamer": {**_REPLAYING, "warmup_steps": 1, "sequence": 3, "imagined_steps": 2, "imagined_starts": 8},
    "ppo camera": {"epochs": 1, "vision": {"inverse_weight": 1, "reconstruction_weight": 1}, **_FALLING},
}
_TASKS = {
    "skills": "walker_goals",
    "skills gait": "go2_goals",
    "hierarchy": "walker_hurdles",
    "sac blocks": "half_cheetah",
    "ppo camera": "camera_reach",
    "ppo estimates": "go1_walk",
}
_VARIANTS = {"model_ddpg gp": {"dynamics": "gp"}}
CASES = {case: (_TASKS.get(case, "pendulum"), {"name": case.split()[0]} | algo) for case, algo in _SETTINGS.items()}
EVERY_LEARNER = [pytest.param(*case, id=name) for name, case in CASES.items()]


def small(case):
    """Arguments of `train` for four quick updates. It writes what the learner needs to the working folder."""
    name = case.split()[0]
    preset = read_yaml(presets.shipped("algo", name))
    task, algo = CASES.get(case) or CASES.get(name) or CASES.get(preset.get("preset_of"), ("pendulum", _SMALL))
    task = {"name": "arm_reach" if case == "sac blocks" else task, "seconds": 0.3}
    task |= {"goals": {"steps": 8}} if task["name"] == "walker_goals" else {}
    algo = algo | {"name": name} | _VARIANTS.get(case, {})
    common = {"task": task, "worlds": 8, "steps": 256, "device": "cpu", "quiet": True}
    if "replay_size" in learner_class(name).Config.model_fields:
        algo["replay_size"] = 1000
    if "reachability" in algo:
        algo |= {"critic_hidden": [8], "reachability": algo["reachability"] | {"replay_size": 1000}}
    if name == "pretrained":
        algo["skills"] = simreal.train(**small("skills"))
    if name == "distill":
        algo["teacher"] = simreal.train(**common, algo={"name": "teacher", **_FALLING})
    if name in ("bc", "cql"):
        algo["data"] = [simreal.collect(simreal.train(**common, algo=_FALLING), episodes=4)["out"]]
    return common | {"algo": algo}


class Practice:
    def __init__(self, task, algo, worlds=8):
        self.setup = resolve(task, algo)
        self.environment = self.setup.environment(worlds, seed=0, training=True)
        self.actor = self.setup.learner(self.environment)
        self.collector = Collector(self.environment, 0, self.actor.memory_size)

    def rollout(self):
        return self.collector.collect(self.actor.act, self.setup.algo.horizon)[0]

    def learner(self, device="cpu"):
        learner = self.setup.learner(self.environment, device)
        if learner.config.name == "distill":
            learner.learn_from(self.setup.learner(self.environment).policy)
        return learner

    def show(self, *learners):
        steps = self.rollout()
        for learner in learners:
            if getattr(learner, "needs_data", False) and not learner.recorded:
                learner.learn_from(steps[:, 0], 1.0)
            learner.observe(steps.to(learner.device))
