"""What a biped needs to learn: a clock that a push wakes, legs that collide, and rewards that forgive its sway."""

import numpy as np
import pytest
import torch

import simreal
from simreal import SimrealError
from simreal.learning.training.metrics import read_metrics
from simreal.runs.setup import resolve


def g1(training=False, **task):
    environment = resolve({"name": "g1_walk"} | task, randomization="none").environment(2, 0, training)
    environment.reset_all()
    return environment


def follow_suggestions(environment, steps):
    for _ in range(steps):
        outcome = environment.step(
            environment.observer.actions.towards(environment.task.suggest(environment.memory), environment.memory)
        )
    return outcome


def test_the_actor_sees_only_its_legs_and_the_bundle_reads_and_commands_every_joint():
    environment = g1()
    seen = [label for label in environment.observer.raw_labels if label.startswith("joint_pos")]
    assert seen == [f"joint_pos.{name}" for name in environment.interface.outputs.action_names]
    assert len(seen) == 12
    assert len(environment.interface.elements["joint_pos"]) == len(environment.interface.outputs.names) == 29
    with pytest.raises(SimrealError, match=r"Unknown element of the observation term 'joint_pos': '\*_tail'"):
        g1(observation=[{"term": "joint_pos", "elements": ["*_tail"]}])


def test_a_push_wakes_the_clock_of_one_that_stands_and_ends_the_trust_in_its_ankles():
    environment = g1(training=True, standing_share=1, shove_speed=0)
    environment.task.robot.joint_pos[:] = environment.task.home.double()
    follow_suggestions(environment, 75)
    environment.suggestion_weight = 0
    assert not environment.memory["cycles_left"].any()
    environment.task.robot.velocity[1, 0] = 0.6
    outcome = follow_suggestions(environment, 12)
    assert (environment.memory["cycles_left"][:, 0] > 0).tolist() == [False, True]
    assert (outcome.events["suggestion_weight"] > 0).tolist() == [True, False]


@pytest.mark.parametrize("collide", [True, False])
def test_a_leg_that_swings_inwards_meets_the_other(collide):
    environment = g1(training=True, legs_collide=collide, shove_speed=0)
    task = environment.task
    task.robot.joint_pos[:] = task.home.double()
    task.robot.position[:, 2] = 5
    action = torch.zeros(2, 12)
    action[:, [1, 7]] = torch.tensor([-0.5, 0.5])
    for _ in range(20):
        environment.step(action)
    left, right = task.feet.position[0, :, 1]
    assert (left > right) == collide


def test_a_steady_error_costs_and_a_quick_twist_hardly_does():
    def yaw_reward(rates):
        environment = g1(standing_share=1)
        for rate in rates:
            environment.task.robot.angular_velocity[:, 2] = rate
            terms = environment.task.step(torch.zeros(2, 12), environment.memory)
        return terms["yaw_rate"][0]

    assert yaw_reward([1.0] * 50) < 0.06
    assert yaw_reward([1.0, -1.0] * 10) > 0.9


def test_a_small_forward_error_costs_the_same_share_however_much_it_sways():
    def share_kept(sideways):
        environment = g1(standing_share=1)
        environment.task.robot.velocity[:, :2] = torch.tensor([[0, sideways], [0.1, sideways]]).double()
        for _ in range(50):
            exact, off = environment.task.step(torch.zeros(2, 12), environment.memory)["velocity"]
        return float(off / exact)

    assert share_kept(0.3) == pytest.approx(share_kept(0), abs=0.01)
    assert share_kept(0) < 0.8


@pytest.mark.parametrize("training", [True, False])
def test_training_counts_an_ankle_pressed_past_its_stop_as_a_fall(training):
    environment = g1(training)
    task, ankle = environment.task, "left_ankle_pitch_joint"
    stop = task.model.joint(ankle).range[0]
    task.robot.joint_pos[:, task.robot.joint_names.index(ankle)] = stop - torch.tensor([0.02, 0.08]).double()
    task.step(torch.zeros(2, 12), environment.memory)
    assert task.terminated().tolist() == [False, training]


def test_only_training_leaves_dry_friction_out():
    assert not g1(training=True).worlds.model.dof_frictionloss.any()
    assert g1().worlds.model.dof_frictionloss[6:].all()


@pytest.mark.slow
def test_a_g1_learns_to_stay_up_for_longer_than_its_first_guess_does():
    """That guess falls within five seconds in four episodes of ten, even with no noise."""
    run = simreal.train({"name": "g1_walk", "ramp_seconds": 40}, steps=600_000, quiet=True)
    lengths = [row["episode/length"] for row in read_metrics(run) if row.get("episode/count")]
    assert np.mean(lengths[:5]) < 100
    assert simreal.evaluate(run, episodes=50)["fall_rate"] < 0.25
