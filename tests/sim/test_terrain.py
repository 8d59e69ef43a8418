"""Rough ground, and the curricula that lead up to it."""

import math

import mujoco
import numpy as np
import pytest
import torch
from helpers import TINY, hold

import simreal
from simreal import SimrealError
from simreal.runs.setup import resolve
from simreal.runtime.log import read_log
from simreal.sim.terrain.landscape import Landscape
from simreal.sim.terrain.layout import FAR, FINISH, NEAR, RUN, Course
from simreal.tasks.walk import LEVELS

COURSES = [Course("bumps", 0.05), Course("slope", 15), Course("steps", 0.1)]


def build(task, worlds, training):
    environment = resolve(task, randomization="none").environment(worlds, 0, training)
    environment.reset_all()
    return environment, environment.task


def end_episodes(environment, fallen):
    environment.task.steps[:] = environment.episode_steps
    environment.task.fallen[:] = torch.tensor(fallen)
    environment.reset_all()


def test_the_ground_is_where_the_geoms_are_and_has_the_stated_sizes():
    rng = np.random.default_rng(0)
    spec = mujoco.MjSpec.from_string('<mujoco><worldbody><geom type="plane" size="0 0 1"/></worldbody></mujoco>')
    landscape = Landscape(COURSES, rng)
    landscape.add_to(spec)
    model = spec.compile()
    data = mujoco.MjData(model)
    mujoco.mj_forward(model, data)

    def measured(x, y):
        return 5 - mujoco.mj_ray(model, data, [x, y, 5], [0, 0, -1], None, 1, -1, np.zeros(1, np.int32))

    points = landscape.origins[:, None] + rng.uniform(-1, 1, (3, 300, 2)) * [6, 10]
    heights = landscape.height(torch.arange(3), torch.from_numpy(points)).numpy()
    assert heights == pytest.approx(np.array([[measured(*point) for point in each] for each in points]), abs=1e-6)
    assert heights.max(1) == pytest.approx([0.05, RUN * math.tan(math.radians(15)), 0.5])
    assert np.unique(heights[2].round(6)) == pytest.approx([0, 0.1, 0.2, 0.3, 0.4, 0.5])
    assert not heights[np.abs(points[..., 0] - landscape.origins[:, :1]) < NEAR].any()


def test_evaluation_starts_before_a_full_sized_course_of_each_kind_and_must_cross_it():
    environment, task = build("go1_rough", 12, training=False)
    assert {task.landscape.courses[index] for index in task._course()} == set(COURSES)
    assert (task.command[:, 0] >= 0.5).all() and not task.command[:, 1:].any()
    hold(environment, 10)
    assert not environment.judge()["success"].any() and not task.fallen.any()

    environment.worlds.qpos[:2, 0] = task.origins[task._course()[:2], 0] + torch.tensor([FINISH + 0.1, FINISH - 0.1])
    hold(environment, 1)
    verdict = environment.judge()
    assert verdict["success"].tolist() == [True] + [False] * 11
    by_kind = torch.stack([verdict[f"crossed_{kind}"] for kind in task.kinds])
    assert (by_kind.isfinite().sum(0) == 1).all() and by_kind[task.kind[0], 0] == 1


def test_a_robot_stands_on_the_terrain_wherever_training_starts_it():
    environment, task = build("go1_rough", 48, training=True)
    task.level[:] = LEVELS.index(1.0)
    environment.reset_all()
    hold(environment, 1)
    assert task.foot_height.min() > -0.02 and environment.worlds.qpos[:, 2].max() > 0.6
    hold(environment, 20)
    assert task.foot_height.amin(1).median() == pytest.approx(0, abs=0.015)


def test_terrain_grows_with_success_and_shrinks_with_failure():
    environment, task = build("go1_rough", 6, training=True)
    task.level[:] = torch.tensor([2, 2, 2, 2, 0, 2])
    task.progress[:] = torch.tensor([[90.0, 100], [50, 100], [10, 100], [90, 100], [0, 100], [0, 0]])
    end_episodes(environment, [False, False, False, True, True, False])
    assert task.level.tolist() == [3, 2, 1, 1, 0, 2]
    assert ((environment.worlds.qpos[:, :2] - task.origins[task._course()]).abs() <= FAR).all()
    hold(environment, 3)
    environment.reset_all()  # cut short, which is no verdict
    assert task.level.tolist() == [3, 2, 1, 1, 0, 2]


def test_commands_grow_in_the_worlds_that_follow_them_and_are_full_in_evaluation():
    walk = {"name": "go1_walk", "first_command_share": 0.2, "command_growth": 0.3, "standing_share": 0}
    environment, task = build(walk, 3, training=True)
    assert (task.command.abs() <= 0.2).all()
    shares = []
    for last_falls in (False, False, True, False, False):
        task.error_steps[:], task.error_sum[1] = 10, 100
        end_episodes(environment, [False, False, last_falls])
        shares.append(environment.judge()["command_share"].tolist())
    assert np.transpose(shares) == pytest.approx(np.array([[0.5, 0.8, 1, 1, 1], [0.2] * 5, [0.5, 0.8, 0.5, 0.8, 1]]))
    assert task.command[1].abs().max() <= 0.2
    assert build(walk, 64, training=False)[1].command.abs().max() > 0.9


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"terrain": {"slope": 80}}, "task.terrain.slope=80"),
        ({"terrain": {"step": 0.1}}, "Did you mean 'task.terrain.steps'"),
        ({"crossing_speed": [0.1, 0.2]}, "enough for 4.5 m"),
    ],
)
def test_impossible_terrain_is_refused(changes, message):
    with pytest.raises(SimrealError, match=message):
        resolve({"name": "go1_rough"} | changes)


def test_twins_meet_each_kind_of_the_task_s_terrain_and_are_scored_on_crossing_it():
    task = {"name": "go1_walk", "terrain": {"bumps": 0.05, "slope": 5}, "crossing_speed": [0.6, 0.7]}
    result = simreal.deploy(simreal.export(simreal.train(task, **TINY)), robot="twin", episodes=12, seconds=0.04)
    crossed = {name: share for name, share in result.items() if name.startswith("crossed_")}
    assert crossed == {"crossed_bumps": 0, "crossed_slope": 0}
    assert read_log(result["out"] / "log.csv")["command.forward"] == pytest.approx(0.65, abs=0.05)


def test_a_flat_task_s_twins_can_be_put_on_terrain(go1_bundle):
    result = simreal.deploy(go1_bundle, robot="twin", episodes=1, seconds=0.1, twin={"terrain": {"steps": 0.05}})
    assert read_log(result["out"] / "log.csv")["true_base.x"][0] > 10  # at the course of the full size
    assert "crossed_steps" not in result
