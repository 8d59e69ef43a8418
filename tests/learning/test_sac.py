"""SAC, and the replay that it shares with the skills and the hierarchy."""

import math
from pathlib import Path

import pytest
import torch
from coupled import learned_actions
from helpers import iterate, learned_state, learner_on, same, shipped, view_of
from hypothesis import given
from hypothesis import strategies as st
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from toys import toy

import simreal
from simreal import SimrealError
from simreal.control.mirror import find_reflection
from simreal.learning.experience.replay import Replay, n_step_windows
from simreal.learning.networks.exploration import SquashedExploration
from simreal.learning.networks.twin_critic import polyak_update

SMALL = {"hidden": [32, 32], "batch_size": 64, "warmup_steps": 64, "horizon": 8}


def trained(task, rounds, **settings):
    learner, collector = learner_on(task, name="sac", **SMALL | settings)
    return learner, [iterate(learner, collector) for _ in range(rounds)][-1]


def windows(terminated, cut, n=3, gamma=0.5):
    terminated, cut = (torch.tensor(each, dtype=torch.bool)[:, None] for each in (terminated, cut))
    return n_step_windows(torch.ones(len(cut), 1), terminated, cut, torch.ones_like(cut), gamma, n, n)


@pytest.mark.parametrize(
    ("terminated", "cut", "target", "last"),
    [([0, 0, 0], [0, 0, 0], 2.75, 2), ([0, 1, 0], [0, 0, 0], 1.5, 1), ([0, 0, 0], [0, 1, 0], 3.5, 1)],
)
def test_a_three_step_target_stops_at_an_end_and_bootstraps_at_a_time_limit(terminated, cut, target, last):
    window = windows(terminated, cut)
    assert ((window.reward + 8 * window.discount).item(), window.last.item()) == (target, last)


@given(st.integers(1, 5), st.integers(1, 12), st.sampled_from([5, 33, 999]))
def test_replay_holds_each_step_once_and_none_spans_two_episodes(n_step, horizon, size):
    settings = {"hidden": [], "n_step": n_step, "gamma": 1, "warmup_steps": 999, "replay_size": size, "batch_size": 1}
    learner, collector = learner_on(toy("Counting"), 2, "sac", **settings)
    for _ in range(12):
        learner.observe(collector.collect(learner.act, horizon)[0])
    assert len(learner.replay) == min(size, 2 * (12 * horizon - n_step + 1))
    rows = learner.replay.take(torch.arange(len(learner.replay)))
    episode, time, _, reward, discount, next_episode, next_time = torch.cat(list(rows.values()), 1).T
    truly_ends = episode % 2 == 0
    assert torch.equal(episode, next_episode)
    assert torch.equal(reward, next_time - time)
    assert torch.equal(next_time, (time + n_step).minimum(torch.where(truly_ends, 3, 5)))
    assert torch.equal(discount == 0, truly_ends & (next_time == 3))


@pytest.mark.parametrize("n_step", [1, 3])
def test_no_row_links_across_a_reset_of_all_worlds(n_step):
    learner, collector = learner_on(toy("Counting"), 2, "sac", hidden=[], n_step=n_step, warmup_steps=999)
    for _ in range(3):
        learner.observe(collector.collect(learner.act, 7)[0])
        collector.load_state_dict(collector.state_dict())
        learner.forget_episodes()
    rows = learner.replay.take(torch.arange(len(learner.replay)))
    assert torch.equal(rows["state"][:, 0], rows["next_state"][:, 0])


def test_a_full_replay_keeps_the_newest_rows_in_the_same_table():
    replay = Replay(5, {"x": 1}, torch.device("cpu"))
    replay.add({"x": torch.arange(3.0).view(3, 1, 1)})
    table = replay.table.data_ptr()
    assert set(replay.sample(99, torch.Generator())["x"].flatten().tolist()) == {0, 1, 2}
    replay.add({"x": torch.arange(3.0, 11).view(8, 1, 1)})
    assert set(replay.sample(99, torch.Generator())["x"].flatten().tolist()) == {6, 7, 8, 9, 10}
    assert replay.table.data_ptr() == table


def test_the_squashed_density_is_torch_s_and_stays_finite_at_the_limits():
    exploration, output = SquashedExploration(3), 0.5 * torch.randn(50, 6, generator=torch.Generator()).double()
    action, log_density = exploration.rsample(output, torch.Generator())
    assert log_density.sum(1) == pytest.approx(exploration.distribution(output).log_prob(action), abs=1e-3)
    assert exploration.rsample(torch.full((1, 6), 50.0), torch.Generator())[1].isfinite().all()


def test_each_target_network_follows_its_own_critic():
    critic = learner_on("pendulum", name="sac", **SMALL)[0].critic
    weight, before = critic.online.weights[0], critic.target.weights[0].clone()
    assert not torch.equal(*weight)
    weight.data += torch.tensor([1.0, 3.0]).view(2, 1, 1)
    polyak_update(critic.target, critic.online, 0.25)
    assert (critic.target.weights[0] - before).mean((1, 2)).tolist() == pytest.approx([0.25, 0.75])


@pytest.mark.parametrize(("scale", "value"), [(1, 10), (0.5, 5)])
def test_q_bootstraps_through_a_time_limit(scale, value):
    settings = {"gamma": 0.9, "tau": 0.2, "lr": 1e-2, "temperature": 1e-6, "temperature_lr": 0, "reward_scale": scale}
    _, metrics = trained(toy("Counting", blank=True), 40, **settings)
    assert metrics["critic/q"] == pytest.approx(value, rel=0.03)
    assert metrics["temperature/action"] == pytest.approx(1e-6)


def test_a_categorical_critic_learns_values_between_its_atoms_and_its_actor_learns_from_it():
    settings = {"atoms": 21, "value_range": (-2, 14), "gamma": 0.9, "tau": 0.2, "lr": 1e-2}
    _, metrics = trained(toy("Counting", blank=True), 40, temperature=1e-6, temperature_lr=0, **settings)
    assert metrics["critic/q"] == pytest.approx(10, rel=0.03)
    algo = {"name": "sac", **SMALL, **settings, "lr": 5e-3, "steps_per_update": 4, "value_range": (-12, 12)}
    run = simreal.train(toy("Matching", actions="box"), algo=algo | {"atoms": 51}, worlds=8, steps=3000, quiet=True)
    assert simreal.evaluate(run, episodes=60)["success_rate"] > 0.9


def test_entropy_is_part_of_the_value():
    """Every action pays alike, so the policy nears the uniform one, whose entropy is ln 2."""
    settings = {"gamma": 0.5, "n_step": 1, "tau": 0.2, "lr": 1e-2, "temperature": 1, "temperature_lr": 0}
    _, metrics = trained(toy("Counting", blank=True), 30, **settings)
    assert metrics["critic/q"] == pytest.approx(2 + math.log(2), abs=0.06)


@pytest.mark.parametrize("target", [-1.5, 0.0])
def test_the_temperature_brings_the_entropy_to_its_target(target):
    _, metrics = trained(toy("Matching", actions="box"), 60, target_entropy=target, temperature_lr=0.03, lr=5e-3)
    assert metrics["policy/entropy"] == pytest.approx(target, abs=0.25)


def test_a_gaussian_prior_draws_actions_toward_zero():
    def spread(prior):
        learner, _ = trained(
            toy("Counting", blank=True), 20, action_prior=prior, temperature=1, temperature_lr=0, lr=1e-2
        )
        return learner.act(view_of(torch.zeros(4000, 2)) | {"privileged": torch.zeros(4000, 0)})["action"].std()

    assert spread("gaussian") < spread("uniform") - 0.02


def test_sac_learns_and_its_bundle_acts_alike():
    algo = {"name": "sac", **SMALL, "lr": 5e-3, "steps_per_update": 4}
    run = simreal.train(toy("Matching", actions="box"), algo=algo, worlds=8, steps=3000, quiet=True)
    assert simreal.evaluate(run, episodes=60)["success_rate"] > 0.9
    assert simreal.Controller.load(simreal.export(run)).manifest["difference_from_trainer"] < 1e-5
    events = EventAccumulator(str(run), {"histograms": 0}).Reload()
    assert set(events.Tags()["histograms"]) == {"histogram/q", "histogram/action_0"}
    assert events.Histograms("histogram/action_0")[0].histogram_value.num == 64


def test_a_core_each_for_actor_and_critics_changes_nothing():
    for threads in (1, 2):
        algo = SMALL | {"name": "sac", "steps_per_update": 8}
        simreal.train("pendulum", algo=algo, worlds=8, steps=400, threads=threads, out=str(threads), quiet=True)
    assert same(learned_state("1"), learned_state("2"))


def test_a_histogram_is_of_one_column_of_the_actions():
    learner, collector = learner_on("hopper", name="sac", **SMALL)
    steps, _ = collector.collect(learner.act, 8)
    learner.observe(steps)
    assert torch.equal(learner.update(0)["histogram/action_2"], steps.action[..., 2].flatten())


def test_a_symmetric_actor_obeys_the_mirror():
    learner, _ = trained("pendulum", 3, symmetric=True)
    reflection = find_reflection(shipped("pendulum", 1).observer)
    observation = torch.randn(5, len(reflection.observation), generator=torch.Generator())
    own, mirrored = (learner.policy(view_of(each))[0] for each in (observation, observation @ reflection.observation))
    assert own.abs().min() > 0
    assert torch.allclose(own @ reflection.action, mirrored, atol=1e-6)


@pytest.mark.parametrize(
    ("task", "algo"),
    [
        ("pendulum", {"name": "sac"}),
        ("walker_goals", {"reachability": {"hidden": [8]}, "curriculum": {"goals": "edge", "score_steps": 64}}),
        ("walker_gaps", {}),
    ],
)
def test_resuming_is_exact_with_a_replay_that_has_wrapped(task, algo):
    algo = SMALL | {"replay_size": 200, "steps_per_update": 16, "final_share": 1, "horizon": 8} | algo
    settings = {"algo": algo, "worlds": 8, "quiet": True}
    simreal.train(task, steps=640, out="whole", **settings)
    simreal.train(task, steps=320, out="halves", **settings)
    simreal.train(resume="halves", steps=640, quiet=True)
    assert same(learned_state("whole"), learned_state("halves"))


@pytest.mark.parametrize(
    ("task", "algo", "message"),
    [
        (toy("Bandit"), {}, "needs continuous actions"),
        ("pendulum", {"replay_size": 10**12}, "Lower algo.replay_size"),
        ("pendulum", {"replay_size": 3}, "less than one batch"),
    ],
)
def test_what_sac_cannot_do_is_refused_before_it_starts(task, algo, message):
    with pytest.raises(SimrealError, match=message):
        simreal.train(task, algo={"name": "sac"} | algo, out="run")
    assert not Path("run").exists()


def test_blocks_learn_two_correlated_peaks_where_a_diagonal_head_takes_one():
    diagonal, chained = (learned_actions(blocks, seed=0) for blocks in (1, 2))
    assert diagonal["lesser peak"] < 0.01
    assert abs(diagonal["correlation"]) < 0.05
    assert chained["lesser peak"] > 0.2
    assert chained["correlation"] > 0.9
