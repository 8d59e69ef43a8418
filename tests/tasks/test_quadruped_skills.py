"""Held goals on a gait, the shipped Go2 skills, and the course."""

import math

import numpy as np
import pytest
import torch
from helpers import iterate, learner_on, shipped

import simreal
from simreal import SimrealError
from simreal._util.data import ENVS
from simreal.analysis.evaluation.reachability import attempt_goals, summarize_attempts
from simreal.learning.parts.skill_file import load_skills
from simreal.runs.setup import resolve
from simreal.runtime.commands import OperatorGoals
from simreal.tasks import course

STAND = torch.zeros(1, 12)


def holding(goal):
    environment = shipped({"name": "go2_goals", "goals": {"steps": 30, "hold": 5}}, 1, "none")
    environment.goal_task.attempt_one(goal)
    environment.reset_all()
    return environment


@pytest.mark.parametrize(("height", "is_reached"), [(0.22, True), (0.3, False)])
def test_a_held_goal_lasts_for_all_its_steps_and_is_judged_at_its_end(height, is_reached):
    environment = holding({"height": height})
    events = [environment.step(STAND).events for _ in range(30)]
    assert [each["goal_ended"].item() for each in events] == [False] * 29 + [True]
    assert [each["goal_reached"].item() for each in events] == [False] * 29 + [is_reached]


def test_a_feature_without_a_goal_is_wanted_as_at_rest_and_the_suggestion_leans_towards_the_goal():
    environment = resolve("go2_goals", randomization="none").environment(1, 0, training=True)
    task = environment.task
    environment.reset_all()
    task.goal[:], task.mask[:] = torch.tensor([0.24, 0.15, -0.1, 1, 1, 1]), torch.tensor([1.0, 1, 1, 0, 0, 0])
    assert task.wanted[0].tolist() == pytest.approx([0, 0, 0, 0.15, -0.1, 0.24])
    task.has_shoves = False
    for _ in range(50):
        environment.step(environment.observer.actions.towards(task.suggest(environment.memory), environment.memory))
    up, height = task.base[0, 6:8], task.base[0, 9]
    assert (-up).tolist() == pytest.approx([0.15, -0.1], abs=0.07)
    assert height.item() == pytest.approx(0.24, abs=0.03)


def test_imitation_draws_the_skills_to_the_stride():
    def distance(weight):
        small = {"hidden": [32], "critic_hidden": [8], "reachability": {"hidden": [8]}, "batch_size": 64, "lr": 0.01}
        learner, collector = learner_on(
            "go2_goals", name="skills", training=True, imitation=weight, warmup_steps=0, steps_per_update=8, **small
        )
        for _ in range(8):
            iterate(learner, collector)
        steps = collector.collect(learner.act, 16)[0]
        return (
            (learner.policy.action(steps.observation.flatten(0, 1)) - steps.suggested_action.flatten(0, 1))
            .square()
            .mean()
        )

    assert distance(1) < 0.5 * distance(0)


def test_the_shipped_skills_reach_their_goals_and_keep_their_feet():
    environment = shipped({"name": "go2_goals", "seconds": 6}, 60, "none")
    skills = load_skills(ENVS / "go2_skills.pt", environment.observer)
    summary = summarize_attempts(attempt_goals(environment, skills), skills)
    assert summary["success_rate"] > 0.85
    assert summary["falls_per_goal"] == 0


def test_on_a_robot_a_held_goal_lasts_until_the_next_and_a_hopeless_one_is_refused(caplog):
    interface = shipped("go2_goals", 1, "none").interface
    source = OperatorGoals(interface.goals, interface.elements, 0.1)
    readings = {name: np.zeros(len(each)) for name, each in interface.elements.items()} | {"orientation": np.eye(4)[0]}
    source.give({"gyro.z": 0.0})
    inputs = [source.supply(0, readings) for _ in range(200)]
    assert all(each["goal_mask"].tolist() == [0, 0, 0, 0, 0, 1] for each in inputs)
    assert {each["goal_steps"][0] for each in inputs} == set(range(1, 76))
    source.give({"gyro.z": 1.5})
    source.supply(0, readings)
    assert not source.permits({"reachability": np.array([0.05])})
    assert not source.supply(0, readings)["goal_mask"].any()


@pytest.mark.parametrize(
    ("task", "algo", "message"),
    [
        ({"goals": {"hold": 0}}, {}, "goals.hold above 0"),
        ({"goals": {"hold": 99}}, {}, "more than goals.steps"),
        ({"goals": {"groups": {"roll": [{"feature": "gyro.x", "range": [-1, 1]}]}}}, {}, "goal feature of a gait"),
        ({"goals": {"groups": {"turn": [{"feature": "gyro.z", "range": [-1, 1]}]}}}, {"hindsight_share": 1}, "held"),
    ],
)
def test_what_a_gait_cannot_do_is_refused(task, algo, message):
    with pytest.raises(SimrealError, match=message):
        simreal.train({"name": "go2_goals"} | task, algo={"name": "skills"} | algo)


def place(environment, x, y=0.0, z=0.28, heading=0.0):
    """The score of one step from there."""
    robot = environment.task.robot
    robot.position[0] = torch.tensor([x, y, z])
    robot.face(torch.tensor([0]), torch.tensor([heading], dtype=torch.float64))
    return environment.step(STAND)


def on_the_course():
    environment = shipped("go2_course", 1, "none")
    environment.reset_all()
    return environment


def test_the_course_pays_once_for_each_stage_in_its_order():
    environment = on_the_course()
    side = environment.task.side.item()
    goal = course.GOAL_X, side * course.GOAL_Y, 0.3
    visits = [(0.5,), (1.5,), (1.6,), (2.7, 0, 0.35), (3.6,), goal, (goal[0], -goal[1], 0.3, -side * math.pi / 2)]
    assert [place(environment, *each).reward.item() for each in visits] == [0, 1, 0, 0, 1, 0, 0]
    assert not environment.judge()["success"]
    outcome = place(environment, *goal, side * math.pi / 2)
    assert outcome.reward.item() == pytest.approx(1.005)
    assert environment.judge()["success"]
    assert place(environment, goal[0], goal[1] + side * 0.5, 0.3, side * math.pi / 2).reward == 0
    assert not environment.judge()["success"]


@pytest.mark.parametrize(
    ("where", "ends"),
    [((1, 0, 0.28), True), ((0.68, 0, 0.28), True), ((1, 0, 0.6), True), ((1, 0, 0.23), False), ((0.5, 0.9), True)],
)
def test_the_bar_can_only_be_passed_by_ducking(where, ends):
    assert place(on_the_course(), *where).terminated.item() == ends


def test_odometry_gives_the_goal_in_the_robot_s_frame_and_the_height_above_the_step():
    environment = on_the_course()
    place(environment, 2.7, 0, 0.35, math.pi / 2)
    readings = environment.readings
    assert readings["to_goal"][0].tolist() == pytest.approx([1.2 * environment.task.side.item(), -1.3], abs=0.02)
    assert readings["height"].item() == pytest.approx(0.3, abs=0.01)
