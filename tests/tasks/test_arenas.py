"""The benchmark's geometry and rules."""

import mujoco
import numpy as np
import pytest
import torch
from helpers import shipped

import simreal
from simreal import SimrealError
from simreal.sim.terrain.arenas import ARENAS

STILL = torch.zeros(1, 6)


def standing_in(arena):
    environment = shipped(f"walker_{arena}", 1)
    environment.reset_all()
    return environment


def step_at(environment, x, height=1.35, pitch=0.0):
    """One step from a straight pose."""
    environment.worlds.qpos[0, :9] = torch.tensor([x, height, pitch, *[0] * 6])
    environment.worlds.qvel[0, :9] = 0
    return environment.step(STILL)


def surface(environment, x, start=5.0, direction=-1.0):
    """Where a vertical ray beside the robot meets what the engine has."""
    model = environment.worlds.shape_like(0, environment.worlds.spec.compile())
    data = mujoco.MjData(model)
    mujoco.mj_setConst(model, data)
    mujoco.mj_forward(model, data)
    return start + direction * mujoco.mj_ray(model, data, [x, 0.5, start], [0, 0, direction], None, 1, -1, None)


def test_the_walker_has_the_published_mass_and_reach():
    environment = shipped("walker_goals", 1, "none")
    assert environment.worlds.model.body_mass.sum() == pytest.approx(28.54, abs=0.01)
    environment.worlds.qpos[0, 3:6] = torch.tensor([90, 0, -45]).deg2rad()
    environment.worlds.batch.forward()
    assert environment.sensors.read(environment.task.supply())["right_foot"][0, 0] == pytest.approx(0.99, abs=0.005)


def test_hurdles_and_bars_are_where_the_benchmark_has_them():
    x, z, half_length, half_height = ARENAS["hurdles_limbo"].draw(np.random.default_rng(0), 200).transpose(2, 0, 1)

    def span(values):
        return pytest.approx((values.min(), values.max()), abs=0.01)

    assert span(np.diff(x, prepend=1)) == (3, 6)
    assert span((z + half_height)[:, ::2]) == (0.16, 0.46) and span(2 * half_length[:, ::2]) == (0.1, 0.1)
    assert span((z - half_height)[:, 1::2]) == (1.2, 1.5)

    environment = standing_in("hurdles_limbo")
    hurdle, bar = environment.task.pieces[0, :2].tolist()
    assert surface(environment, hurdle[0]) == pytest.approx(1.5 * hurdle[3] + 0.01)
    assert surface(environment, bar[0], 0.5, 1) == pytest.approx(bar[1] - 0.1)
    assert environment.readings["arena"][0, 1:].tolist() == pytest.approx([2 * hurdle[3], 1, 0])
    step_at(environment, hurdle[0] + 1)
    assert environment.readings["arena"][0, 1:].tolist() == pytest.approx([bar[1] + 0.1, 1, 1])


def test_each_world_s_own_hurdle_holds_the_robot_up():
    environment = shipped("walker_hurdles", 6)
    environment.reset_all()
    x, z, _, half_height = environment.task.pieces[:, 30].T
    environment.worlds.qpos[:], environment.worlds.qvel[:] = 0, 0
    environment.worlds.qpos[:, 0], environment.worlds.qpos[:, 1] = x - 0.06, 1.3 + z + half_height
    for _ in range(4):  # a free fall would be 5 cm
        environment.step(torch.zeros(6, 6))
    assert environment.worlds.qpos[:, 1] == pytest.approx(1.3 + z + half_height, abs=0.01)


def test_a_marker_pays_once_and_a_fall_costs_one():
    environment = standing_in("hurdles")
    first, second = environment.task.pieces[0, :2, 0].tolist()
    rewards, unpaid = [], []
    for x in (first - 1, first + 1, first - 1, first + 1):
        rewards.append(step_at(environment, x).reward.item())
        unpaid.append(environment.readings["arena"][0, 2].item())
    assert (rewards, unpaid) == ([0, 1, 0, 0], [1, 1, 0, 1])
    outcome = step_at(environment, second + 1, pitch=1.5)
    assert (outcome.reward.item(), outcome.terminated.item(), environment.judge()["points"].item()) == (-1, True, 1)


def test_stairs_pay_twenty_and_height_is_above_the_tread():
    environment = standing_in("stairs")
    pieces = environment.task.pieces[0]
    assert [surface(environment, x) for x in (2.99, 3.01, pieces[10, 0])] == pytest.approx([0, 0.2, 2])
    for x, z, _, half_height in pieces.tolist():
        assert not step_at(environment, x + 0.05, 1.6 + z + half_height).terminated
        assert environment.readings["height"].item() == pytest.approx(1.6, abs=0.01)
    assert environment.judge()["points"].item() == 20
    assert step_at(environment, pieces[10, 0], 2.5).terminated


def test_touching_a_gap_s_floor_ends_the_episode():
    environment = standing_in("gaps")
    assert environment.readings["arena"][0, 0] + environment.worlds.qpos[0, 0] == pytest.approx(4)
    assert [surface(environment, x) for x in (3.99, 4.01)] == pytest.approx([0, -0.05])
    assert not step_at(environment, 3, 1.3).terminated
    x, _, half_length, _ = environment.task.pieces[0].T
    widest = ((x - half_length)[1:] - (x + half_length)[:-1]).argmax()
    outcome = step_at(environment, (x + half_length)[widest] + 0.25, 1.245)
    assert (outcome.reward.item(), outcome.terminated.item()) == (-1, True)


@pytest.mark.parametrize(("ball_height", "x", "reward"), [(1.3, 3.9, 1), (1.5, 3.9, 0), (0.5, 3.9, 0), (1.0, 4.1, 0)])
@pytest.mark.parametrize("ball_x", [6.2, 6.34])
def test_a_ball_scores_on_the_mark_from_behind_the_line_however_soon_it_bounces(ball_x, ball_height, x, reward):
    environment = standing_in("goal_wall")
    environment.worlds.qpos[0, -3:-1] = torch.tensor([ball_x, ball_height])
    environment.worlds.qvel[0, -3] = 10
    outcome = step_at(environment, x)
    assert (outcome.reward.item(), outcome.terminated.item()) == (reward, True)
    environment.reset_all()
    assert not environment.step(STILL).terminated and environment.episode_steps == 250


@pytest.mark.parametrize(("pole", "pitch", "reward"), [(0.6, 0, 1), (0.4, 0.3, 0), (0.7, -0.7, 1)])
def test_the_pole_s_tilt_is_from_the_vertical(pole, pitch, reward):
    environment = standing_in("pole_balance")
    environment.worlds.qpos[0, -1] = pole
    outcome = step_at(environment, 0, 1.6, pitch)
    assert (outcome.reward.item(), outcome.terminated.item()) == (reward, not reward)
    assert environment.readings["arena"][0, 1] == pytest.approx(environment.worlds.qvel[0, -1].item())


@pytest.mark.parametrize("arena", ["stairs", "goal_wall"])
def test_the_walker_s_randomization_is_on_offer(arena):
    assert not simreal.check(f"walker_{arena}", randomization="walker").problems


def test_an_arena_refuses_a_robot_that_is_not_planar():
    with pytest.raises(SimrealError, match="planar robot"):
        shipped({"name": "walker_hurdles", "model": "simreal:go1.xml"}, 1)


def test_no_start_on_the_gaps_is_a_fall():
    """The start's noise puts some feet through the first platform."""
    environment = shipped("walker_gaps", 50)
    environment.reset_all()
    assert not environment.step(torch.zeros(50, 6)).terminated.any()
