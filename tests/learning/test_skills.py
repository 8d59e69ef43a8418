"""Goals, skills, reachability and the curriculum; and a skill on its twin."""

import csv
import json
import math
from copy import deepcopy
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import SLIDER_SKILLS, learner_on, shipped, write_slider

import simreal
from simreal import SimrealError, StepSequence
from simreal._util.data import ENVS
from simreal.analysis.evaluation.reachability import Attempts, attempt_goals, summarize_attempts
from simreal.learning.networks.network import Architecture, Network
from simreal.learning.optimization.adam import Adam
from simreal.learning.parts.curriculum import Curriculum, CurriculumConfig
from simreal.learning.parts.reachability import Reachability, ReachabilityConfig
from simreal.learning.parts.relabelling import in_hindsight
from simreal.learning.training.metrics import read_metrics
from simreal.runs.setup import resolve
from simreal.runs.supervision import training_learner
from simreal.tasks.goals import Goals

SMALL = {"hidden": [8], "reachability": {"hidden": [8]}}


def aimed(space, point, **changes):
    """One walker, whose every goal is this one."""
    environment = shipped({"name": "walker_goals"} | changes, 1, "none")
    index = environment.interface.goals.spaces.index(space)
    environment.take_goals_from(lambda ids, _: (torch.tensor([index]), torch.full((1, 7), point)))
    return environment, environment.reset_all()["observation"]


def skills_and_curriculum(**settings):
    skills = learner_on("walker_goals", name="skills", **SMALL)[0].policy
    return skills, Curriculum(CurriculumConfig(**settings), skills, 100, torch.Generator().manual_seed(0))


def test_five_groups_make_31_spaces_over_7_features():
    goals = resolve("walker_goals").task.goals
    assert goals.masks.shape == (31, 7)
    assert len(np.unique(goals.masks, axis=0)) == 31
    assert goals.masks[goals.spaces.index("x+right_foot")].tolist() == [0, 1, 0, 0, 0, 1, 1]


def test_an_x_goal_is_relative_and_its_rewards_add_up_to_the_distance_closed():
    environment, _ = aimed("x", 0.5)
    start = environment.worlds.qpos[0, 0].item()
    assert environment.readings["goal"][0, 1].item() - start == pytest.approx(1.5, abs=1e-5)
    environment.worlds.qvel[0, 0] = 2
    outcomes = [environment.step(torch.zeros(1, 6)) for _ in range(5)]
    closed = (environment.worlds.qpos[0, 0].item() - start) / 3
    weight = environment.config.progress_weights["x"]
    assert closed > 0.03
    assert sum(each.reward.item() for each in outcomes) == pytest.approx(weight * closed, abs=1e-5)
    assert outcomes[-1].view["observation"][0, -14].item() == pytest.approx(0.5 - closed, abs=1e-5)


def test_a_goal_that_ends_is_replaced_on_the_spot_and_a_fall_replaces_the_reward():
    environment, _ = aimed("x", 0.5, goals={"steps": 3})
    outcomes = [environment.step(torch.zeros(1, 6)) for _ in range(3)]
    assert [each.events["goal_ended"].item() for each in outcomes] == [False, False, True]
    assert not outcomes[-1].events["goal_reached"]
    assert not outcomes[-1].terminated
    assert outcomes[-1].view["observation"][0, [-14, -1]].tolist() == pytest.approx([0.5, 1])

    environment.worlds.qpos[0, 0] += 1.3
    outcome = environment.step(torch.zeros(1, 6))
    assert outcome.events["goal_reached"]
    assert not outcome.terminated
    environment.worlds.qpos[0, 0] += 1.5
    environment.worlds.qpos[0, 2] = 1.6
    outcome = environment.step(torch.ones(1, 6))
    assert outcome.terminated
    assert not outcome.events["goal_reached"]
    assert outcome.reward.item() == pytest.approx(environment.config.reward["fall"])


def test_a_goal_set_by_a_learner_looks_as_the_robot_would_see_it():
    _, observation = aimed("height+x+left_foot", -0.3)
    setter = skills_and_curriculum()[0].setter
    space = setter.space_of(observation)
    rebuilt = setter(observation[:, : setter.body_size], setter.masks[space], torch.full((1, 7), -0.3))
    assert space.item() == 16
    assert torch.allclose(rebuilt, observation, atol=1e-5)


def test_reachability_is_the_chance_of_surviving_a_chain():
    """Four steps, each survived with 0.8. What follows a goal's end is another goal, and must not leak in."""
    generator, worlds = torch.Generator().manual_seed(0), 400
    place, rows = torch.zeros(worlds, dtype=torch.long), []
    for _ in range(40):
        fell = torch.rand(worlds, generator=generator) > 0.8
        reached = (place == 3) & ~fell
        before, place = place, torch.where(fell | reached, 0, place + 1)
        seen = {"observation": torch.eye(4)[before], "next_observation": torch.eye(4)[place]}
        ends = {"terminated": fell, "truncated": fell & False, "goal_ended": fell | reached, "goal_reached": reached}
        rows.append(seen | ends | {"action": torch.zeros(worlds, 1), "reward": torch.zeros(worlds)})
    critic = Network({"observation": 4}, 1, Architecture([], "relu"), 0.01, generator)
    reachability = Reachability(ReachabilityConfig(n_step=2, steps_per_update=1, tau=0.2), critic, torch.device("cpu"))
    reachability.observe(StepSequence(**{name: torch.stack([row[name] for row in rows]) for name in rows[0]}))
    optimizer = Adam(critic.parameters(), 0.005, fused=True)
    for batch in reachability.batches(500, generator):
        reachability.gradient_step(batch, optimizer)
    assert critic(torch.eye(4), torch.zeros(4, 0))[0].sigmoid()[:, 0].tolist() == pytest.approx(
        [0.8**4, 0.8**3, 0.8**2, 0.8], abs=0.03
    )


def test_only_probes_act_without_exploring_and_only_they_teach_reachability():
    learner, collector = learner_on("walker_goals", name="skills", warmup_steps=0, **SMALL)
    steps, _ = collector.collect(learner.act, 3)
    deployed = learner.policy.action(steps.observation[0])
    assert torch.isclose(deployed, steps.action[0], atol=1e-6).all(1).tolist() == [True] * 2 + [False] * 6
    learner.observe(steps)
    assert len(learner.reachability.replay) == 3 * 2


def test_each_space_has_its_own_temperature_and_a_target_uses_that_of_the_next_state():
    learner, collector = learner_on("walker_goals", name="skills", temperature_per_space=True, **SMALL)
    state = torch.cat([collector.view["observation"], collector.view["privileged"]], 1)
    spaces = learner.policy.setter.space_of(state)
    loss, _ = learner.actor_loss({"state": state}, torch.Generator())
    (gradient,) = torch.autograd.grad(loss, learner.actor.temperature.log)
    assert set(gradient.nonzero()[:, 0].tolist()) == set(spaces.tolist())
    before = learner.actor.sample(state, torch.Generator())[1]
    learner.actor.temperature.log.data[spaces[0]] += 1
    assert torch.equal((learner.actor.sample(state, torch.Generator())[1] != before)[:, 0], spaces == spaces[0])


@pytest.mark.parametrize("share", [0, 0.25])
def test_a_goal_leads_to_rest_which_pays_only_for_a_fall(share):
    task = {"name": "walker_goals", "goals": {"steps": 4}}
    learner, collector = learner_on(task, name="skills", rest_share=share, n_step=1, batch_size=2000, **SMALL)
    learner.observe(collector.collect(learner.act, 60)[0])
    batch, resting = next(learner.batches(1)), int(2000 * share)
    now, later = (learner.policy.setter.space_of(batch[name]) == 31 for name in ("state", "next_state"))
    assert now.tolist() == [True] * resting + [False] * (2000 - resting)
    assert later[now].all()
    assert not batch["state"][now, -16:].any()
    assert batch["state"][now, :-16].any(1).all()

    fell, fall = batch["discount"][:, 0] == 0, collector.environment.config.reward["fall"]
    assert fell.any()
    assert batch["reward"][now, 0].tolist() == pytest.approx((fall * fell[now]).tolist())
    last_step = ~now & (batch["state"][:, -2] == 0.25)
    assert last_step.any()
    assert later[last_step].all() if share else not later.any()


def test_progress_adds_up_the_groups_by_their_weights_or_is_euclidean():
    remaining = torch.tensor([0.1, 0.2, 0, 0.3, 0.4, 0, 0])
    assert aimed("x", 0)[0].goal_reward.distance(remaining).item() == pytest.approx(0.1 + 4 * 0.2 + 0.5)
    assert aimed("x", 0, progress_weights=None)[0].goal_reward.distance(remaining).item() == pytest.approx(0.3**0.5)


def test_hindsight_refuses_a_privileged_state_that_it_would_overwrite(monkeypatch):
    def learner(**algo):
        setup = resolve("walker_goals", {"name": "skills", "mirror": False} | SMALL | algo)
        return training_learner(setup, setup.environment(4, 0, training=True))

    monkeypatch.setattr(Goals, "privileged", lambda task: task.worlds.qvel.float())
    with pytest.raises(SimrealError, match="first number of the task's privileged"):
        learner(hindsight_share=0.25)
    assert learner(hindsight_share=0).state["privileged"] > 1
    monkeypatch.setattr(Goals, "privileged", lambda task: torch.cat([task.distance[:, None], task.goal], 1))
    assert learner(hindsight_share=0.25).relabelled == 1


def test_in_hindsight_each_stretch_reaches_its_goal_and_is_paid_as_the_task_would():
    task = {"name": "walker_goals", "reward": {"effort": 0, "action_change": 0}}
    learner, collector = learner_on(task, name="skills", hindsight_share=0.25, **SMALL)
    learner.goal_reward = rule = collector.environment.goal_reward
    steps, setter = collector.collect(learner.act, 60)[0], learner.policy.setter
    copies = StepSequence.unchecked(in_hindsight(steps, setter, rule, torch.Generator().manual_seed(0)))
    kept = steps.goal_ended | steps.terminated
    before, after = (each[..., setter.remaining] for each in (copies.observation, copies.next_observation))
    assert kept.any()
    assert torch.equal(copies.reward[kept], steps.reward[kept])
    assert torch.equal(copies.observation[kept], steps.observation[kept])
    torch.testing.assert_close(copies.reward[~kept], rule(before, after)[~kept], atol=1e-5, rtol=0)
    torch.testing.assert_close(copies.privileged[..., 0], rule.distance(before))
    assert torch.equal(setter.space_of(copies.observation), setter.space_of(steps.observation))
    goes_on = ~(copies.goal_ended | copies.done)
    assert goes_on.float().mean() > 0.5
    assert not goes_on[-1].any()
    torch.testing.assert_close(copies.observation[1:][goes_on[:-1]], copies.next_observation[:-1][goes_on[:-1]])

    learner.observe(steps)
    assert len(learner.replay) == (60 - 2) * (8 + 2)


def test_a_mirrored_walker_trades_its_legs_and_their_goals():
    learner, collector = learner_on("walker_goals", name="skills", mirror=True, **SMALL)
    labels = collector.environment.observer.labels
    rows = torch.arange(learner.state_size).float().repeat(2, 1)
    batch = learner.mirror({"state": rows.clone(), "action": torch.arange(6.0).repeat(2, 1)})
    assert torch.equal(batch["state"][0], rows[0])
    assert batch["action"][1].tolist() == [3, 4, 5, 0, 1, 2]
    images = [labels[int(index)] for index in batch["state"][1, : len(labels)]]
    for label, image in (
        ("left_foot.z", "right_foot.z"),
        ("joint_vel.left_hip", "joint_vel.right_hip"),
        ("pitch",) * 2,
    ):
        assert images[labels.index(label)] == image
    of_goal = (batch["state"][1, len(labels) :] - len(labels)).tolist()
    assert of_goal == [0, 1, 2, 5, 6, 3, 4, 7, 8, 9, 12, 13, 10, 11, 14, 15]


def test_at_the_end_every_world_is_a_probe_and_the_actor_stays_as_it_is():
    learner, collector = learner_on("walker_goals", name="skills", warmup_steps=0, steps_per_update=8, **SMALL)
    learner.observe(collector.collect(learner.act, 8)[0])
    learner.update(0.5)
    assert (learner.updates, learner.probes) == (8, 2)
    before = deepcopy(learner.policy.actor.state_dict())
    learner.update(0.95)
    torch.testing.assert_close(learner.policy.actor.state_dict(), before, atol=0, rtol=0)
    assert (learner.updates, learner.probes) == (9, 8)
    steps = collector.collect(learner.act, 1)[0]
    torch.testing.assert_close(steps.action[0], learner.policy.action(steps.observation[0]))
    assert learner.curriculum.probes == 8


def test_larger_spaces_are_practised_less():
    weights = skills_and_curriculum(grow_at=0, weight_per_group=0.5)[1].weights
    assert (weights[[5, 30]] / weights[0]).tolist() == pytest.approx([0.5, 0.5**4])


def test_pretrained_skills_stay_as_they_are_and_only_fit_their_own_goals():
    run = simreal.train("walker_goals", algo="pretrained", worlds=8, steps=256, quiet=True)
    ours, theirs = (torch.load(path)["weights"] for path in (run / "skills.pt", ENVS / "walker_skills.pt"))
    torch.testing.assert_close(ours, theirs, atol=0, rtol=0)
    with pytest.raises(SimrealError, match="other goals"):
        simreal.train({"name": "walker_goals", "goals": {"tolerance": 0.3}}, algo="pretrained")


def test_a_space_opens_when_all_its_smaller_ones_are_mastered():
    skills, curriculum = skills_and_curriculum(grow_at=0.5)
    names = np.array(skills.goals.spaces)
    scores = torch.tensor([0.9 * ("foot" not in name) for name in names])
    curriculum.adapt(scores, scores)
    assert names[curriculum.open][5:].tolist() == ["height+x", "height+pitch", "x+pitch"]
    curriculum.adapt(scores, scores)
    assert names[curriculum.open][8:].tolist() == ["height+x+pitch"]
    spaces, _ = curriculum.choose(torch.arange(600), torch.zeros(600, skills.setter.body_size))
    assert set(spaces[100:].tolist()) == set(curriculum.open.nonzero()[:, 0].tolist())
    assert len(set(spaces[:100].tolist())) > 20


def test_practice_follows_progress_in_either_direction():
    _, curriculum = skills_and_curriculum(by_progress=True, grow_at=0)
    curriculum.adapt(torch.tensor([0.6, 0.2, *[0.5] * 29]), torch.full((31,), 0.5))
    assert curriculum.weights[:3].tolist() == pytest.approx([0.1 / 31 + each for each in (0.225, 0.675, 0)], abs=1e-3)


@pytest.mark.parametrize(("goals", "favoured"), [("edge", (0.25, 0.75)), ("hard", (0, 0.5))])
def test_goals_are_chosen_by_their_reachability_but_not_for_probes(goals, favoured):
    skills, curriculum = skills_and_curriculum(goals=goals)
    curriculum.reachability = lambda body, space, points: (points[..., 0] + 1) / 2
    curriculum.probes = 2000
    _, points = curriculum.choose(torch.arange(4000), torch.zeros(4000, skills.setter.body_size))
    chance = (points[:, 0] + 1) / 2
    of_probes, of_others = ((chance > favoured[0]) & (chance < favoured[1])).view(2, -1).float().mean(1)
    assert of_probes == pytest.approx(0.5, abs=0.04)
    assert of_others > 0.58


def test_calibration_and_brier_scores_by_hand():
    reached, fell = np.array([[1.0, 1, 0, 0, 0, 0], [0, 0, 1, 0, 0, 0]])
    attempts = Attempts(np.array([0, 0, 0, 0, 7, 7]), np.repeat([0.9, 0.2], 3), reached, fell, np.zeros((6, 7)))
    summary = summarize_attempts(attempts, skills_and_curriculum()[0])
    assert summary["calibration_error"] == pytest.approx((0.9 - 2 / 3 + 0.2) / 2)
    assert (summary["brier"], summary["base_rate_brier"]) == pytest.approx(((0.02 + 0.81 + 0.12) / 6, 1 / 6))
    assert summary["reached_in_single_groups"] == 0.5
    assert summary["falls_per_goal"] == pytest.approx(1 / 6)


def test_goals_too_late_to_get_their_time_are_not_counted():
    task = {"name": "walker_goals", "seconds": 0.25, "goals": {"steps": 4, "tolerance": 1e-9}}
    assert len(attempt_goals(shipped(task, 3), learner_on(task, name="skills", **SMALL)[0].policy).reached) == 3 * 2


def test_skills_learn_on_a_robot_that_is_only_yaml_and_know_their_limits(slider_skills):
    """Its lift has a stop at 0.5, half way up the range of goals."""
    result = simreal.evaluate(slider_skills, episodes=60, out="scores")
    spaces = result["spaces"]
    assert spaces["along"]["reached"] > 0.9
    assert 0.4 < spaces["lift"]["reached"] < 0.7
    assert result["calibration_error"] < 0.12
    assert result["brier"] < 0.6 * result["base_rate_brier"]
    assert json.loads(Path("scores/eval.json").read_text())["spaces"] == spaces
    assert Path("scores/reachability.png").stat().st_size > 10_000
    last = read_metrics(slider_skills)[-1]
    assert sum(last[f"samples/{space}"] for space in spaces) == last["steps"]
    assert all(last[f"{name}/{space}"] > 0 for name in ("td_error", "reached", "reachability") for space in spaces)


def test_a_skill_s_bundle_runs_on_the_twin_and_refuses_a_hopeless_goal(slider_skills, cli):
    bundle = simreal.export(slider_skills)
    controller = simreal.Controller.load(bundle)
    assert controller.inputs["goal"] == ["along", "lift"]
    assert "along" in controller.manifest["external"]

    near = simreal.deploy(bundle, robot="twin", episodes=5, goal={"lift": 0.3}, min_reachability=0.5)
    assert (near["success_rate"], near["refused_rate"]) == (1, 0)
    assert near["reachability"] > 0.5
    status, _, errors = cli("deploy", f"bundle={bundle}", "robot=twin", "goal.lift=0.9", "out=far")
    assert status
    assert "refused" in errors
    assert "min_reachability=0.1" in errors
    assert {float(row["time"]) for row in csv.DictReader(Path("far/log.csv").read_text().splitlines())} == {0}

    assert simreal.deploy(bundle, robot="twin", episodes=2, goal={"lift": 0.9}, min_reachability=0)["success_rate"] == 0

    any_goal, likely = (
        simreal.deploy(bundle, robot="twin", episodes=30, min_reachability=each) for each in (None, 0.5)
    )
    assert 0.1 < likely["refused_rate"] < 0.6
    assert likely["success_rate"] > any_goal["success_rate"] + 0.1

    for goal, message in (
        ({"lif": 0.1}, "Did you mean 'lift'"),
        ({"lift": 2}, "from 0 to 1"),
        ({"lift": "up"}, "number"),
    ):
        with pytest.raises(SimrealError, match=message):
            simreal.deploy(bundle, robot="twin", goal=goal)
    with pytest.raises(SimrealError, match="outside"):
        simreal.deploy(bundle, robot="twin", goal={"lift": math.nan})


@pytest.mark.parametrize(
    ("more", "message"), [({"goal": {"x": 1}}, "no goal"), ({"min_reachability": 0.5}, "no reach")]
)
def test_other_bundles_take_no_goal(furuta_bundle, more, message):
    with pytest.raises(SimrealError, match=message):
        simreal.deploy(furuta_bundle, robot="twin", **more)


def test_the_features_of_a_group_are_set_together():
    with pytest.raises(SimrealError, match=r"goal\.left_foot\.z is missing"):
        resolve("walker_goals").task.goals.check_goal({"left_foot.x": 0.1})


@pytest.mark.parametrize(
    ("task", "message"),
    [
        ({"name": "pendulum"}, "needs a task with goal spaces"),
        ({"goals": {"groups": {"x": [{"feature": "hight", "range": [0, 1]}]}}}, "Did you mean 'height'"),
        ({"goals": {"groups": {"x": [{"feature": "height", "range": [0, 1]}]}}}, "'height' is listed twice"),
        ({"goals": {"groups": {"x": [{"feature": "x", "range": [0, 1]}]}}}, "'x' is not in task.observation"),
        ({"goals": {"groups": {"x": [{"feature": "x", "range": [1, 1]}]}}}, "low below high"),
        ({"history": 2}, "history=1"),
    ],
)
def test_bad_goal_spaces_are_refused(task, message):
    with pytest.raises(SimrealError, match=message):
        simreal.train({"name": "walker_goals"} | task, algo="skills")


def test_skills_of_other_goal_spaces_cannot_be_trained_on(slider_skills):
    task = {"name": write_slider(Path("slider")), "goals": {"groups": {"lift": [{"feature": "lift", "range": [0, 2]}]}}}
    with pytest.raises(SimrealError, match=r"task\.goals\.groups\.lift"):
        simreal.train(task, **SLIDER_SKILLS, init=slider_skills)
