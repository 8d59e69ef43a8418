"""What makes a default policy one to put on a robot: its motors, its clock, its ramp and its costs."""

from dataclasses import replace

import mujoco
import numpy as np
import pytest
import torch
from helpers import hold, shipped

from simreal.runs.setup import resolve


def walker(training=False, randomization="none", **task):
    environment = resolve({"name": "go1_walk"} | task, randomization=randomization).environment(2, 0, training)
    environment.reset_all()
    return environment


@pytest.mark.parametrize(("task", "torque", "top_speed"), [("go1_walk", 35.55, 20.06), ("go2_walk", 45.43, 15.7)])
def test_a_knee_has_its_whole_torque_when_slow_and_none_at_its_speed_limit(task, torque, top_speed):
    model = mujoco.MjModel.from_xml_path(str(resolve(task).task.model))
    data = mujoco.MjData(model)
    data.joint("FR_calf_joint").qpos = -2.7
    data.actuator("FR_calf_joint").ctrl = -0.9
    given = []
    for speed in (0.4 * top_speed, 0.725 * top_speed, top_speed):
        data.joint("FR_calf_joint").qvel = speed
        mujoco.mj_forward(model, data)
        given.append(data.actuator("FR_calf_joint").force[0])
    assert given == pytest.approx([torque, torque / 2, 0], abs=0.2)


def test_the_gains_of_a_dc_servo_can_be_randomized():
    environment = walker(randomization={"name": "none", "kd": {"quantity": "kd", "range": [2, 2]}})
    gains = environment.worlds.parameters["actuator_gainprm"][0].reshape(12, -1)
    assert gains[:, 6] == pytest.approx(1.2)
    assert gains[:, 4] == pytest.approx(35)


def test_the_gait_clock_stops_at_a_zero_command():
    environment = walker(observation=["gait_clock"], history=1)
    environment.task.command[:] = torch.tensor([[0.04, 0, 0], [0, 0, -0.3]])
    clock = environment.step(torch.zeros(2, 12)).view["observation"][:, -2:]
    assert clock.norm(dim=1).tolist() == pytest.approx([0, 1])


def test_the_fading_clock_runs_on_for_a_cycle_after_a_stop_and_fades_over_the_next():
    environment = walker(observation=["fading_clock"], history=1)
    environment.task.command[:] = torch.tensor([0.5, 0, 0])
    hold(environment, 1)
    environment.task.command[0] = 0
    sizes = torch.stack([environment.step(torch.zeros(2, 12)).view["observation"].norm(dim=1) for _ in range(45)])
    assert sizes[[0, 19, 29, 39, 44], 0].tolist() == pytest.approx([1, 1, 0.5, 0, 0], abs=1e-4)
    assert sizes[:, 1].tolist() == pytest.approx([1] * 45)


def test_training_alone_takes_longer_physics_steps_and_they_fill_a_control_step():
    assert walker().substeps == 4
    assert [walker(True, training_timestep=longest).substeps for longest in (0.01, 0.009, 1)] == [2, 3, 1]


def test_commands_change_in_mid_stride_in_training_alone():
    for is_training in (True, False):
        environment = walker(is_training, command_change_seconds=0.02, standing_share=0)
        before = environment.task.command.clone()
        hold(environment, 1)
        assert torch.equal(environment.task.command, before) != is_training


def test_shoves_grow_while_they_are_caught_and_shrink_after_falls():
    task = walker(True).task
    both = torch.arange(2)
    for _ in range(200):
        task.adapt(both)
    assert task.shove_share.tolist() == [1, 1]
    speeds = []
    for _ in range(5000):
        task.robot.velocity[:] = 0
        task._shove(torch.ones(2))
        speeds.append(task.robot.velocity.norm(dim=1))
    speeds = torch.cat(speeds)
    assert 25 < (speeds > 0).sum() < 55  # every five seconds
    assert 0.8 < speeds.max() / task.config.shove_speed <= 1

    task.fallen[:] = True
    task.adapt(both)
    assert task.shove_share[0] < 1
    assert not walker().task.has_shoves


def test_shoves_can_favour_the_robot_s_own_sides():
    task = resolve({"name": "go1_walk", "shove_sideways": 0.7}, randomization="none").environment(64, 0, True).task
    task.shove_share += 1
    task.robot.orientation[:] = torch.tensor([0.5**0.5, 0, 0, 0.5**0.5])  # facing along y
    shoves = []
    for _ in range(1000):
        task.robot.velocity[:] = 0
        is_shoved = task._shove(torch.ones(64))
        shoves.append(task.robot.velocity[is_shoved].abs())
    sideways, forward, _ = torch.cat(shoves).T
    assert 0.65 < (sideways > forward).float().mean() < 0.9


def test_a_joint_pays_for_the_last_part_of_its_range():
    task = walker().task
    near_stop = task.home.clone()
    near_stop[2] = task.model.joint("FR_calf_joint").range[1] - 0.1
    margin = 0.12 * float(np.ptp(task.model.joint("FR_calf_joint").range))
    assert task.soft_limits.excess(torch.stack([task.home, near_stop])).tolist() == pytest.approx(
        [0, margin - 0.1], abs=1e-5
    )


@pytest.mark.parametrize("command", [(0.5, 0, 0), (-0.5, 0, 0), (0, 0.3, 0), (0, 0, 0.8)])
def test_the_suggested_stride_alone_carries_a_go1_the_commanded_way(command):
    environment = walker(True, ramp_seconds=1000, shove_speed=0, command_change_seconds=None)
    environment.task.command[:] = command = torch.tensor(command)
    action, velocities = torch.zeros(2, 12), []
    for _ in range(150):
        action = environment._suggestion()["suggested_action"]
        assert not environment.step(action).terminated.any()
        velocities.append(environment.task.base[:, [0, 1, 5]])
    share = torch.stack(velocities[50:]).mean(0) @ command / command.square().sum()
    assert ((share > 0.4) & (share < 1.3)).all()


def test_pushes_and_ramped_costs_grow_in_training_alone_and_a_checkpoint_keeps_their_place():
    pushes = {"name": "none", "push": {"quantity": "push", "elements": "base", "range": [2, 2], "every": 1e-9}}
    training, evaluation = (walker(is_training, pushes, ramp_seconds=0.2) for is_training in (True, False))
    for environment, speed in ((training, 0.2), (evaluation, 2)):
        hold(environment, 1)
        assert environment.task.robot.velocity[0, :2].norm() == pytest.approx(speed, rel=0.15)
    hold(training, 4)
    ones = dict.fromkeys(training.config.reward, 1.0)
    assert training.weigh(ones)["power"] == pytest.approx(0.25 * evaluation.weigh(ones)["power"])
    assert training.weigh(ones)["tilt"] == evaluation.weigh(ones)["tilt"]

    resumed = walker(True, pushes, ramp_seconds=0.2)
    resumed.load_state_dict(training.state_dict())
    assert resumed.ramp == 0.5


def test_fidgeting_costs_only_at_a_zero_command_and_crossed_feet_cost_too():
    environment = walker(standing_share=1)
    environment.task.command[:] = torch.tensor([[0.0, 0, 0], [0.5, 0, 0]])
    hold(environment, 1)
    environment.task.robot.joint_pos[1, [0, 3]] = torch.tensor([0.35, -0.35]).double()
    terms = environment.step(torch.zeros(2, 12)).reward_terms
    assert (terms["fidget"] < 0).tolist() == [True, False]
    assert (terms["crowding"] < 0).tolist() == [False, True]
    assert (terms["power"] < 0).all()


def test_a_reaching_arm_pays_for_touching_the_table_and_holds_its_gripper():
    environment = shipped("arm_reach", 2, "none")
    environment.reset_all()
    assert environment.interface.outputs.held == ["gripper"]
    down = torch.tensor([[0.0, 0, 0, 0, 0], [0, 1, 0.5, 0, 0]])
    hold(environment, 40, down)
    assert environment.step(down).reward_terms["collision"].tolist() == [0, -2]
    assert environment.task.tool[1, 2] > -0.01


def test_going_on_from_an_older_run_keeps_its_reward_terms():
    older = resolve("go1_walk")
    older = replace(older, task=older.task.model_copy(update={"reward": {"velocity": 1.0}, "ramped": []}))
    assert resolve(None, base=older).task.reward == {"velocity": 1.0}
