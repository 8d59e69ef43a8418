"""The high level over frozen skills, and the shipped skills."""

import math
import shutil
from pathlib import Path

import pytest
import torch
from helpers import iterate, learner_on, shipped, write_slider

import simreal
from simreal import SimrealError
from simreal._util.data import ENVS
from simreal.analysis.evaluation.reachability import attempt_goals, summarize_attempts
from simreal.learning.experience.replay import n_step_windows
from simreal.learning.parts.skill_file import load_skills

SMALL = {"hidden": [16], "batch_size": 32, "warmup_steps": 0}
SHIPPED = ENVS / "walker_skills.pt"
ERRAND = """
from simreal import Task


class Errand(Task):
    '''Pays only for being far along with the lift up, which takes a goal in both groups.'''

    def reset(self, ids):
        pass

    def step(self, action, memory):
        along, lift = self.worlds.qpos.T
        return {"there": ((along > 0.5) & (lift > 0.35)).float()}
"""


def hierarchy(task="walker_hurdles", **settings):
    return learner_on(task, name="hierarchy", **SMALL | settings)


@pytest.mark.parametrize(("shortest", "target"), [(1, 12.67309), (6, sum(0.99**k for k in range(8)) + 10 * 0.99**8)])
def test_a_backup_runs_to_a_decision(shortest, target):
    age = (2 + torch.arange(shortest + 4))[:, None] % 5
    window = n_step_windows(torch.ones(len(age), 1), age < 0, age < 0, age == 4, 0.99, shortest, shortest + 4)
    assert (window.reward + 10 * window.discount).item() == pytest.approx(target)


def test_a_decision_holds_for_five_steps_each_of_which_is_stored_with_its_age():
    learner, collector = hierarchy(persistence=0, n_step=1, gamma=0.99, interval=5)
    steps, _ = collector.collect(learner.act, 8)
    choices, ages = steps.decision[..., :-1], steps.decision[..., -1]
    assert ages[:, 0].tolist() == [0, 1, 2, 3, 4, 0, 1, 2]
    assert (choices[:5] == choices[0]).all()
    assert (choices[5] != choices[4]).any(1).all()
    assert not (choices[..., 7:] * (1 - choices[..., :7])).any()
    learner.observe(steps)
    batch = learner.replay.sample(200, torch.Generator())
    assert batch["discount"].flatten() == pytest.approx(0.99 ** (5 - 5 * batch["action"][:, -1]))
    assert len(learner.replay) == 4 * 8


@pytest.mark.parametrize("draws", [1, 4, 31])
def test_with_uniform_spaces_and_a_constant_critic_the_value_is_that_constant(draws):
    learner, collector = hierarchy(min_reachability=0)
    learner.policy.space_logits[-1].weight.data.zero_()
    learner.goal_temperature.log.data.fill_(-math.inf)
    learner.critic.minimum = lambda state, *_: torch.full((len(state), 1), 7.0)
    value, _ = learner.soft_value(collector.view["observation"], draws, torch.Generator(), target=False)
    assert value.flatten().tolist() == pytest.approx([7] * 8, abs=1e-5)


def test_drawn_spaces_give_the_gradient_of_the_exact_sum():
    learner, collector = hierarchy(spaces=["x", "pitch", "x+pitch", "height"], min_reachability=0)
    logits, state = learner.policy.space_logits[-1].bias, collector.view["observation"][:1].expand(20_000, -1)
    logits.data += torch.tensor([0.0, 1, -1, 0.5])
    learner.critic.minimum = lambda _, decision, target: 3 * decision[:, 1:2] - decision[:, 2:3]
    exact, drawn = (
        torch.autograd.grad(learner.soft_value(state, draws, torch.Generator(), target=False)[0].mean(), logits)[0]
        for draws in (4, 2)
    )
    assert exact.abs().max() > 0.3
    assert drawn == pytest.approx(exact, abs=0.02)


@pytest.mark.parametrize(("entropy", "sign"), [(1.70, -1), (1.73, 1)])
def test_the_space_temperature_aims_at_half_the_greatest_entropy(entropy, sign):
    learner, collector = hierarchy(min_reachability=0)
    honest = learner.soft_value
    learner.soft_value = lambda *more, **named: (
        (result := honest(*more, **named))[0],
        result[1]._replace(space_entropy=torch.tensor([[entropy]])),
    )
    loss, _ = learner.actor_loss({"state": collector.view["observation"]}, torch.Generator())
    assert torch.autograd.grad(loss, learner.space_temperature.log)[0].sign() == sign


def test_later_worlds_hold_their_decisions_longer_until_that_fades():
    learner, collector = hierarchy(interval=1, persistence=0.8, persistence_steps=1000)

    def share_held():
        choices = collector.collect(learner.act, 150)[0].decision
        return (choices[1:] == choices[:-1]).all(2).float().mean(0)

    assert share_held()[[0, -1]].tolist() == pytest.approx([0, 0.78], abs=0.1)
    learner.steps_seen = 1000
    assert not share_held().any()


def test_penalties_grow_and_the_bonus_for_novelty_fades():
    learner, collector = hierarchy(bold_steps=1000, novelty={"arena.height": 0.1})
    steps = collector.collect(learner.act, 1)[0]
    steps.reward[0] = torch.tensor([1.0, -1, 0, 0, 0, 0, 0, 0])
    steps.next_observation[0, :, collector.environment.observer.labels.index("arena.height")] = 3 * torch.eye(8)[2]
    for seen, rewards in ((500, [1, -0.25, 0.75 * 0.1 * (9 - 4), 0]), (1000, [1, -1, 0, 0])):
        learner.steps_seen = seen
        assert learner.transitions(steps)["reward"][0, :4].tolist() == pytest.approx(rewards)


def test_a_mirrored_decision_goes_and_turns_to_the_other_side():
    learner, collector = hierarchy("go2_course", skills="simreal:go2_skills.pt", mirror=True)
    batch = learner.mirror({"state": torch.ones(2, learner.state_size), "action": torch.ones(2, 13)})
    assert batch["action"][1].tolist() == [*[1] * 6, 1, 1, -1, 1, -1, -1, 1]
    assert batch["state"][1, collector.environment.observer.labels.index("to_goal.left")] == -1


def test_skills_stay_frozen_and_hopeless_spaces_are_hidden():
    learner, collector = hierarchy(min_reachability=0.3)
    skills = learner.policy.skills
    before = {name: values.clone() for name, values in skills.state_dict().items()}
    assert "loss/policy" in iterate(learner, collector)
    assert all(torch.equal(before[name], values) for name, values in skills.state_dict().items())
    kept = [name for name, score in zip(skills.goals.spaces, skills.scores, strict=True) if score >= 0.3]
    assert learner.space_names == kept
    assert 5 <= len(kept) < 31


def test_the_hierarchy_learns_a_sparse_task_and_its_run_needs_no_other(slider_skills):
    folder = write_slider(Path("errand"))
    (folder / "errand.py").write_text(ERRAND)
    (folder / "task.yaml").write_text(
        "class: errand.py:Errand\n"
        "task: {model: slider.xml, dt: 0.05, seconds: 1, sensors: [joint_vel], external: [along, lift],"
        " observation: [along, lift, joint_vel], reward: {there: 1}}\n"
    )
    shutil.copytree(slider_skills, "skills")
    algo = {"name": "hierarchy", "skills": "skills", "hidden": [32, 32], "batch_size": 128, "warmup_steps": 1000}
    algo |= {"gamma": 0.9, "lr": 3e-3, "tau": 0.05, "steps_per_update": 32, "space_draws": 2}
    run = simreal.train(folder, algo=algo, worlds=32, steps=16_000, quiet=True)
    shutil.rmtree("skills")
    assert simreal.evaluate(run, episodes=2)["return_mean"] >= 10


def test_the_shipped_skills_are_small_and_reach_their_goals():
    environment = shipped({"name": "walker_goals", "seconds": 8}, 150, "none")
    skills = load_skills(SHIPPED, environment.observer)
    summary = summarize_attempts(attempt_goals(environment, skills), skills)
    assert SHIPPED.stat().st_size < 2_000_000
    assert summary["reached_in_single_groups"] > 0.75
    assert summary["falls_per_goal"] < 0.05
    assert summary["brier"] < 0.75 * summary["base_rate_brier"]


@pytest.mark.parametrize("arena", ["stairs", "goal_wall"])
def test_a_hierarchy_exports_as_one_bundle_and_runs_on_the_twin(arena):
    run = simreal.train(f"walker_{arena}", algo=SMALL, worlds=8, steps=300, quiet=True)
    bundle = simreal.export(run)
    controller = simreal.Controller.load(bundle)
    assert controller.manifest["state"]["memory"] == 15
    assert ("x" in controller.inputs) == (arena == "goal_wall")  # which has a line to stay behind
    result = simreal.deploy(bundle, robot="twin", episodes=2, seconds=1)
    assert {"points", "fall_rate"} <= result.keys()
    assert (result["out"] / "twin.png").exists()


@pytest.mark.parametrize(
    ("change", "message"), [({"robot": 3}, "does not hold skills"), ({"weights": {}}, "do not fit its networks")]
)
def test_a_file_that_is_not_whole_skills_is_refused(change, message):
    torch.save(torch.load(SHIPPED) | change, "odd.pt")
    with pytest.raises(SimrealError, match=message):
        hierarchy(skills="odd.pt")


def longer_thigh():
    Path("tall.xml").write_text(
        (ENVS / "walker.xml").read_text().replace('"left_shin" pos="0 0 -0.45"', '"left_shin" pos="0 0 -0.5"')
    )
    return {"model": "tall.xml"}


@pytest.mark.parametrize(
    ("task", "algo", "message"),
    [
        (longer_thigh, {}, r"place of left_knee as \[0.0, 0.0, -0.45\], and here it is \[0.0, 0.0, -0.5\]"),
        (lambda: {"dt": 0.05}, {}, "task.dt as 0.025, and here it is 0.05"),
        (lambda: {"name": "walker2d", "dt": 0.008}, {}, "do not fit this robot"),
        (lambda: {"observation": ["joint_pos", "arena"]}, {}, "see joint_vel.right_hip"),
        (dict, {"spaces": ["x+hight"]}, "Unknown goal space"),
        (dict, {"novelty": {"arena.hight": 1}, "bold_steps": 9}, "Did you mean 'arena.height'"),
        (dict, {"novelty": {"arena.height": 1}}, "bold_steps"),
        (dict, {"min_reachability": 1}, "hides every goal space"),
        (dict, {"skills": "."}, "has no skills.pt"),
        (dict, {"skills": "nowhere"}, "does not exist"),
    ],
)
def test_skills_that_do_not_fit_are_refused_by_name(task, algo, message):
    with pytest.raises(SimrealError, match=message):
        simreal.train({"name": "walker_hurdles"} | task(), algo={"name": "hierarchy"} | algo, out="run")
    assert not Path("run").exists()
