"""What speeds PPO up on a walker: a state estimator, suggested actions, clipped advantages and bfloat16."""

import pytest
import torch
from helpers import iterate, learner_on

from simreal import SimrealError
from simreal.learning.networks.layers import mixed_precision
from simreal.learning.parts.supervised import imitation_loss
from simreal.runs.setup import resolve

SMALL = {"hidden": [32], "horizon": 16, "lr": 3e-3, "lr_schedule": "constant", "initial_std": 0.15}


def test_the_estimator_learns_the_velocity_of_a_base_that_the_actor_cannot_see():
    learner, collector = learner_on("go1_walk", 128, training=True, estimates=3, imitation=2, **SMALL)
    errors = []
    for _ in range(30):
        learner.observe(collector.collect(learner.act, 16)[0])
        errors.append(learner.state_estimation.loss(learner.steps).item())
        learner.update(0.0)
    assert "privileged" not in learner.policy.sees
    assert errors[0] > 0.8
    assert sum(errors[-3:]) / 3 < 0.5


def test_the_actor_reads_the_estimate_and_its_own_loss_leaves_the_estimator_alone():
    learner, collector = learner_on("go1_walk", estimates=3, **SMALL)
    steps = collector.collect(learner.act, 4)[0]
    estimator = learner.policy.network.estimator
    before = learner.policy(steps.fields)[0]
    before.sum().backward()
    assert all(each.grad is None for each in estimator.parameters())
    estimator[-1].bias.data += 1
    assert not torch.allclose(learner.policy(steps.fields)[0], before)


def test_more_estimates_than_the_task_has_numbers_are_refused():
    with pytest.raises(SimrealError, match="privileged state has"):
        learner_on("pendulum", estimates=100)


def test_imitation_brings_the_actions_to_those_suggested_until_the_suggestions_end():
    distances = {}
    for weight in (1e-9, 5):
        learner, collector = learner_on(
            {"name": "go1_walk", "ramp_seconds": 8}, 16, training=True, imitation=weight, **SMALL
        )
        for _ in range(6):
            iterate(learner, collector)
        steps = collector.collect(learner.act, 16)[0]
        distances[weight] = imitation_loss(learner.policy(steps.fields)[0], steps).item()
    assert distances[5] < 0.4 * distances[1e-9]

    for _ in range(7):
        iterate(learner, collector)
    assert "suggested_action" not in learner.steps.fields


def test_a_clipped_advantage_keeps_one_step_from_drowning_the_rest():
    largest = {}
    for clip in (None, 2):
        learner, collector = learner_on("pendulum", 32, advantage_clip=clip, lam=0, **SMALL)
        steps = collector.collect(learner.act, 16)[0]
        steps.reward[3, 0] -= 15 * steps.reward.std()
        learner.observe(steps)
        largest[clip] = learner.steps.advantage.abs().max()
        assert learner.steps.advantage.std() == pytest.approx(1, abs=0.01)
    assert largest[2] < 0.6 * largest[None]


def test_mixed_precision_is_near_full_precision_and_ends_with_its_block():
    learner, collector = learner_on("half_cheetah", hidden=[64, 64])
    steps = collector.collect(learner.act, 4)[0]

    def actions_and_gradient():
        actions = learner.policy(steps.fields)[0]
        return actions, *torch.autograd.grad(actions.square().sum(), learner.policy.network.layers[0].weight)

    exact = actions_and_gradient()
    with mixed_precision([learner.policy]):
        mixed = actions_and_gradient()
    for rough, fine in zip(mixed, exact, strict=True):
        assert rough.dtype == torch.float32
        assert 0 < (rough - fine).norm() < 0.03 * fine.norm()
    assert torch.equal(actions_and_gradient()[0], exact[0])


def test_a_shove_is_held_against_no_action_and_the_critic_still_learns_its_cost():
    fields = {}
    for cost in (0, 100):
        learner, collector = learner_on("go1_walk", 4, training=True, normalize_rewards=False, **SMALL)
        steps = collector.collect(learner.act, 8)[0]
        steps.surprised[:] = False
        steps.surprised[5, 0] = True
        steps.reward[5, 0] -= cost
        learner.observe(steps)
        fields[cost] = learner.steps
    assert torch.allclose(fields[100].advantage, fields[0].advantage, atol=1e-3)
    assert (fields[0].value_target - fields[100].value_target)[:6, 0].min() > 50


def test_a_walker_is_surprised_by_just_its_shoves_and_new_commands():
    task = {"name": "go1_walk", "command_change_seconds": 0.5}
    environment = resolve(task, randomization="none").environment(256, 0, training=True)
    environment.reset_all()
    environment.task.shove_share += 1
    causes = torch.zeros(2)
    for _ in range(5):
        command, before = environment.task.command.clone(), environment.task.robot.velocity[:, :2].clone()
        surprised = environment.step(torch.zeros(256, 12)).events["surprised"]
        is_shoved = (environment.task.robot.velocity[:, :2] - before).norm(dim=1) > 0.7
        has_changed = (environment.task.command != command).any(1)
        assert surprised[is_shoved | has_changed].all()
        assert surprised.sum() <= (is_shoved | has_changed).sum() + 2  # a slight shove, or standing twice
        causes += torch.stack([is_shoved.sum(), has_changed.sum()])
    assert causes.min() > 2
