"""Options, curiosity, blocks, learned models and cameras each resume, export and deploy."""

import pytest
from exports import differences
from helpers import learned_state, same
from learners import CASES

import simreal
from simreal.training.loop import Trainer

LEARNERS = {case: CASES[case] for case in ("option_critic", "curious", "sac blocks", "dreamer", "ppo camera")}
LEARNERS["model_ddpg gp"] = "pendulum", CASES["model_ddpg"][1] | {"dynamics": "gp"}


@pytest.mark.parametrize("case", LEARNERS)
def test_a_run_that_broke_off_resumes_exactly_and_each_export_follows_it(case, monkeypatch, tmp_path):
    (task, algo), iterate = LEARNERS[case], Trainer.iterate
    settings = {"algo": algo, "worlds": 8, "steps": 256, "checkpoint_seconds": 1e-9, "quiet": True}
    run = simreal.train(task, **settings, out="whole")
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Trainer, "iterate", lambda own, progress: iterate(own, progress) if progress < 0.5 else 1 / 0)
        simreal.train(task, **settings, out="halves")
    assert learned_state("halves")["steps"] == 128
    simreal.train(resume="halves", quiet=True)
    assert same(learned_state("whole"), learned_state("halves"))

    bundle = simreal.export(run)
    assert max(differences(run, bundle, tmp_path, steps=60, episode_steps=20)[0].values()) < 1e-4
    if case == "ppo camera":
        assert simreal.sweep(bundle=bundle, vary=["colour"], episodes=1)["steps"] > 0
    if task != "half_cheetah":
        assert simreal.deploy(bundle, robot="twin", episodes=1, seconds=0.2)["episodes"] == 1
