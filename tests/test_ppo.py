"""PPO's parts against known values, and PPO itself against tasks that it must learn."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from helpers import shipped
from hypothesis import given
from hypothesis import strategies as st

import simreal
from simreal import Controller, compute_action_statistics
from simreal.experience.collector import Collector
from simreal.interface.mirror import find_reflection
from simreal.learners.ppo import PPO, PPOConfig, clipped_surrogate
from simreal.learners.schedules import adapt_to_kl
from simreal.networks.normalizer import Normalizer, RewardNormalizer
from simreal.training.metrics import read_metrics


def learner_on(task, worlds=8, **settings):
    environment = shipped(task, worlds)
    collector = Collector(environment, seed=0)
    return PPO(PPOConfig(name="ppo", **settings), collector.view, environment.observer, seed=0), collector


def iterate(learner, collector, progress=0.0):
    learner.observe(collector.collect(learner.act, learner.config.horizon)[0])
    return {name: value.item() for name, value in learner.update(progress).items()}


def test_action_statistics_are_summed_over_dimensions_and_carry_gradients():
    learner, collector = learner_on("half_cheetah", initial_std=1)
    steps, _ = collector.collect(learner.act, 4)
    statistics = compute_action_statistics(steps, learner.policy)
    expected = (-0.5 * (steps.action - learner.policy(steps.observation)) ** 2 - 0.918939).sum(2)
    assert torch.allclose(statistics.log_prob, expected, atol=1e-4) and statistics.log_prob.requires_grad
    assert torch.allclose(statistics.entropy, torch.full((4, 8), 6 * 1.418939))
    assert steps.action.abs().max() > 1  # stored as sampled, not as clipped


def test_categorical_samples_follow_their_probabilities():
    learner, _ = learner_on({"name": "gym", "id": "MountainCar-v0"}, 1)
    logits = torch.tensor([0.7, 0.2, 0.1]).log().expand(20_000, 3)
    actions = learner.policy.exploration.sample(logits, learner.generator)
    assert (actions.flatten().bincount() / 20_000).tolist() == pytest.approx([0.7, 0.2, 0.1], abs=0.01)


@pytest.mark.parametrize(
    ("ratio", "advantage", "loss"), [(1.5, 1, -1.2), (0.5, 1, -0.5), (1.5, -1, 1.5), (0.5, -1, 0.8)]
)
def test_the_surrogate_clips_gains_only(ratio, advantage, loss):
    assert clipped_surrogate(torch.tensor(ratio), torch.tensor(advantage), 0.2).item() == pytest.approx(loss)


@given(st.lists(st.integers(1, 50), min_size=1, max_size=5))
def test_the_normalizer_has_the_moments_of_all_that_it_saw(sizes):
    values = 100 + torch.randn(sum(sizes), 3, generator=torch.Generator().manual_seed(0), dtype=torch.float64)
    normalizer = Normalizer(3)
    for batch in values.split(sizes):
        normalizer.update(batch)
    assert torch.allclose(normalizer.mean, values.mean(0)) and torch.allclose(
        normalizer.variance, values.var(0, correction=0)
    )


def test_normalized_rewards_do_not_depend_on_their_unit():
    reward, done = torch.randn(50, 4, generator=torch.Generator().manual_seed(0)), torch.zeros(50, 4, dtype=torch.bool)
    assert torch.allclose(
        RewardNormalizer(4, 0.9)(reward, done), RewardNormalizer(4, 0.9)(1000 * reward, done), atol=1e-5
    )


def test_the_value_of_endless_reward_ignores_the_time_limit():
    blank = {"name": "gym", "id": "Counting-v0", "kwargs": {"blank": True}}
    learner, collector = learner_on(blank, 2, gamma=0.9, horizon=10, lr=0.02, minibatches=2, normalize_rewards=False)
    for index in range(80):
        iterate(learner, collector, index / 80)
    assert learner.critic(torch.zeros(1, 2)).item() == pytest.approx(10, abs=0.1)


def test_the_ratio_starts_at_one_and_an_update_lowers_the_loss():
    learner, collector = learner_on("furuta", 32)
    iterate(learner, collector)
    steps, _ = collector.collect(learner.act, 32)
    acted_with = learner.policy(steps.observation)
    learner.observe(steps)
    assert torch.equal(learner.behaviour.distribution.mean, acted_with)
    metrics = learner.update(0)
    assert metrics["loss/after"] < metrics["loss/before"] and metrics["policy/kl"] > 0


def test_schedules():
    metrics = iterate(*learner_on("pendulum", clip_schedule="linear", final_share=0), progress=0.75)
    assert (metrics["schedule/lr"], metrics["schedule/clip"]) == pytest.approx((2.5e-4, 0.05))
    rates = [adapt_to_kl(torch.tensor(3e-3), torch.tensor(kl), 0.01).item() for kl in (0.03, 0.01, 0.004)]
    assert rates == pytest.approx([2e-3, 3e-3, 4.5e-3])
    learner, collector = learner_on("pendulum", lr_schedule="adaptive", target_kl=1e-9)
    iterate(learner, collector)
    assert learner.optimizers["policy"].param_groups[0]["lr"].item() == pytest.approx(1e-3 / 1.5)


def test_gradients_are_clipped_with_the_exploration_scale_among_them():
    learner, collector = learner_on("pendulum", max_grad_norm=1e-3, entropy_weight=1)
    assert iterate(learner, collector)["grad_norm/policy"] > 0.5
    assert torch.cat([each.grad.flatten() for each in learner.policy.parameters()]).norm() == pytest.approx(
        1e-3, rel=1e-3
    )
    assert learner.policy.exploration.log_std.exp() > 0.5


def test_only_the_critic_widens_with_what_it_may_see():
    widths = {}
    for sees in (("observation",), ("observation", "privileged"), ("observation", "privileged", "domain")):
        learner, collector = learner_on("pendulum", critic_sees=sees)
        iterate(learner, collector)
        widths[len(sees)] = learner.policy.network[0].in_features, learner.critic.network[0].in_features
    assert widths == {1: (4, 4), 2: (4, 8), 3: (4, 16)}


class Matching(gym.Env):
    """One step, paid for answering what it shows. Observations are a Dict, far from standard in scale."""

    observation_space = gym.spaces.Dict(
        {"level": gym.spaces.Box(0, 200, (1,)), "sign": gym.spaces.Discrete(2, start=4)}
    )

    def __init__(self, actions):
        box = gym.spaces.Box(-3, 5, (1,))
        self.action_space = {
            "box": box,
            "dict": gym.spaces.Dict({"x": box}),
            "discrete": gym.spaces.Discrete(3, start=-1),
        }[actions]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        level, sign = self.np_random.choice([-1, 0, 1]), self.np_random.integers(2)
        self.answer = level * (2 * sign - 1)
        self.shown = {"level": np.array([100 + 0.01 * level], np.float32), "sign": 4 + sign}
        return self.shown, {}

    def step(self, action):
        assert action in self.action_space
        error = abs(np.ravel(action["x"] if isinstance(action, dict) else action)[0] - self.answer)
        return (
            dict(self.shown, level=self.shown["level"].copy()),
            -float(error),
            True,
            False,
            {"is_success": error < 0.3},
        )


gym.register("Matching-v0", Matching)


@pytest.mark.parametrize(("actions", "algo"), [("box", {}), ("dict", {"state_dependent_std": True}), ("discrete", {})])
def test_ppo_learns_in_each_kind_of_space_and_its_bundle_knows_the_answers(actions, algo):
    task = {"name": "gym", "id": "Matching-v0", "kwargs": {"actions": actions}}
    run = simreal.train(
        task, algo=algo | {"horizon": 32, "epochs": 4, "minibatches": 4, "lr": 3e-3}, steps=12_000, quiet=True
    )
    assert simreal.evaluate(run, episodes=50)["success_rate"] == 1
    controller = Controller.load(simreal.export(run))
    answers = [controller.step({"level": [100.01], "sign": [sign]})[0] for sign in (4, 5)]
    assert answers == pytest.approx([-1, 1], abs=0.3)


def test_the_demo_swings_the_furuta_pendulum_up_on_its_twins(cli, tmp_path):
    status, output, _ = cli("demo", "out=demo")
    assert status == 0 and "On twins" in output
    assert simreal.evaluate("demo")["success_rate"] >= 0.9
    assert simreal.deploy("demo/bundle", robot="twin")["success_rate"] >= 0.9
    assert (tmp_path / "demo" / "twin" / "twin.png").stat().st_size > 10_000
    assert read_metrics(tmp_path / "demo")[-1]["critic/explained_variance"] > 0.5


def test_a_symmetric_policy_answers_a_mirror_image_with_a_mirror_image():
    learner, collector = learner_on("go1_walk", symmetric=True, state_dependent_std=True)
    iterate(learner, collector)
    observation, reflection = collector.view["observation"], find_reflection(collector.environment.observer)
    action = learner.policy(observation)
    assert action.abs().max() > 0.01
    assert torch.allclose(learner.policy(observation @ reflection.observation), action @ reflection.action, atol=1e-6)
