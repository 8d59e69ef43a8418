"""One contract for every task, and the rules of each."""

import math
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import stable_baselines3
import torch
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import AutoresetMode
from helpers import ARM, environment_of, fixed, hold, shipped

import simreal
from simreal import SimrealError
from simreal.control.mirror import find_reflection
from simreal.control.rotations import gravity_direction

TASKS = [name for name in simreal.catalog()["tasks"] if name != "gym"]
V5 = {"half_cheetah": "HalfCheetah-v5", "hopper": "Hopper-v5", "walker2d": "Walker2d-v5", "ant": "Ant-v5"}


@pytest.mark.filterwarnings("ignore:.*infinity")
@pytest.mark.parametrize("task", TASKS)
def test_a_task_passes_the_checker_and_trains_under_stable_baselines(task):
    environment = gym.make(f"simreal/{task}-v0")
    check_env(environment.unwrapped, skip_render_check=True)
    model = stable_baselines3.PPO("MlpPolicy", environment, n_steps=32, batch_size=32, n_epochs=1, seed=0)
    before = model.policy.parameters_to_vector()
    after = model.learn(64).policy.parameters_to_vector()
    assert np.isfinite(after).all() and (after != before).any()


@pytest.mark.parametrize("task", TASKS)
def test_a_vector_environment_is_batched_and_seeded(task):
    environments = gym.make_vec(f"simreal/{task}-v0", 3)
    assert not isinstance(environments, gym.vector.SyncVectorEnv)
    actions, runs = environments.action_space.sample(), []
    for seed in (1, 1, 2):
        environments.reset(seed=seed)
        runs.append([environments.step(actions)[0] for _ in range(3)])
    assert runs[0][0] in environments.observation_space
    assert np.array_equal(runs[0], runs[1]) and not np.array_equal(runs[0], runs[2])
    assert not np.array_equal(runs[0][0], runs[0][1])


@pytest.mark.parametrize("mode", AutoresetMode)
def test_each_auto_reset_mode_keeps_the_final_observation_apart(mode):
    environments = gym.make_vec("simreal/pendulum-v0", 2, autoreset_mode=mode, max_episode_steps=3)
    environments.reset(seed=0)
    push = np.ones((2, 1), np.float32)  # the last number of an observation is the last action: 0 only after a reset
    for step in range(3):
        observation, _, terminated, truncated, info = environments.step(push)
        assert truncated.tolist() == [step == 2] * 2 and not terminated.any()
    final = np.stack(info["final_obs"]) if mode is AutoresetMode.SAME_STEP else observation
    if mode is AutoresetMode.NEXT_STEP:
        observation, reward, _, truncated, _ = environments.step(push)
        assert not reward.any() and not truncated.any()
    elif mode is AutoresetMode.DISABLED:
        observation, _ = environments.reset(options={"reset_mask": truncated})
    assert final[:, -1].tolist() == [1, 1] and observation[:, -1].tolist() == [0, 0]
    assert [environments.step(push)[3].all() for _ in range(3)] == [False, False, True]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("task", V5)
def test_v5_tasks_equal_gymnasium_step_for_step(task, dtype):
    ours, theirs = gym.make(f"simreal/{task}-v0"), gym.make(V5[task])
    assert (ours.observation_space, ours.action_space) == (theirs.observation_space, theirs.action_space)
    assert ours.reset(seed=3)[0] == pytest.approx(theirs.reset(seed=3)[0], abs=1e-9)
    episodes = 0
    for action in np.random.default_rng(0).uniform(-1.1, 1.1, (1100, *ours.action_space.shape)).astype(dtype):
        got, expected = ours.step(action), theirs.step(action)
        assert np.abs(got[0] - expected[0]).max() < 1e-9 and abs(got[1] - expected[1]) < 1e-9
        assert got[2:4] == expected[2:4]
        if any(got[2:4]):
            episodes += 1
            assert np.abs(ours.reset()[0] - theirs.reset()[0]).max() < 1e-9
    assert episodes


def test_ant_s_contact_forces_follow_its_randomization():
    ours = gym.make("simreal/ant-v0", randomization={"g": fixed("gravity", 0.001)})
    theirs = gym.make("Ant-v5")
    theirs.unwrapped.model.opt.gravity *= 0.001
    for environment in (ours, theirs):
        environment.reset(seed=0)
    observations = np.array([[each.step(np.zeros(8))[0] for each in (ours, theirs)] for _ in range(200)])
    assert observations[:, 1, 27:].any()
    assert observations[:, 0] == pytest.approx(observations[:, 1], abs=1e-9)


@pytest.mark.parametrize(
    ("degrees", "arm", "steps", "success"),
    [(9, 114, 200, True), (11, 0, 200, False), (0, 116, 200, False), (0, 0, 199, False)],
)
def test_upright_means_ten_degrees_for_two_seconds_with_the_arm_inside(degrees, arm, steps, success):
    environment = shipped("furuta", 1)
    environment.reset_all()
    environment.worlds.qpos[0] = torch.tensor([math.radians(arm), math.radians(degrees - 540)])
    for _ in range(steps):
        environment.task.step(torch.zeros(1, 1), environment.memory)
    assert environment.judge()["success"].item() == success


def test_evaluation_starts_hanging():
    environment = shipped("furuta", 200)
    environment.reset_all()
    assert environment.worlds.qpos[:, 1].abs().max() < 0.06


def test_a_standing_go1_succeeds_only_when_told_to_stand():
    environment = shipped("go1_walk", 2, "none")
    environment.reset_all()
    environment.task.command[:] = torch.tensor([[0, 0, 0], [0.3, -0.4, 0.1]])
    hold(environment, 100)
    verdict = environment.judge()
    assert verdict["success"].tolist() == [True, False]
    assert verdict["velocity_error"].tolist() == pytest.approx([0, 0.5], abs=0.01)


def test_go1_s_actor_is_blind_to_base_velocity_and_its_critic_is_not():
    environment = shipped("go1_walk", 2, "none")
    environment.reset_all()
    environment.worlds.qpos[:] = environment.worlds.qpos[0].clone()
    environment.worlds.qpos[:, 2], environment.worlds.qvel[1, 0], environment.task.command[:] = 2, 1, 0
    for _ in range(environment.config.history):
        view = environment.step(torch.zeros(2, 12)).view
    assert torch.allclose(view["observation"][0], view["observation"][1], atol=1e-5)
    assert view["privileged"][:, 0].tolist() == pytest.approx([0, 1], abs=0.01)


def test_an_actor_that_needs_what_cannot_be_measured_is_refused(tmp_path):
    with pytest.raises(SimrealError, match="cannot measure"):
        simreal.train({"name": "go1_walk", "observation": ["gyro", "base_velocity"]})
    assert not list(tmp_path.iterdir())
    with pytest.raises(SimrealError, match="only a simulator has"):
        environment_of(ARM, sensors=["tip_velocity"])
    declared = environment_of(ARM, external=["tip_velocity"], observation=["tip_velocity"])
    assert declared.interface.inputs["tip_velocity"].role == "external"


def test_gravity_is_read_in_the_base_frame():
    from scipy.spatial.transform import Rotation

    turn = Rotation.from_euler("xyz", [30, 10, 170], degrees=True)
    down = gravity_direction(torch.tensor(turn.as_quat(scalar_first=True))[None])
    assert down[0].numpy() == pytest.approx(turn.inv().apply([0, 0, -1]))


def test_reward_weights_scale_their_terms():
    outcomes = []
    for weight in (1, 3):
        environment = shipped({"name": "furuta", "reward": {"effort": weight}}, 1)
        environment.reset_all()
        outcomes.append(environment.step(torch.full((1, 1), 0.5)))
    assert [outcome.reward_terms["effort"].item() for outcome in outcomes] == [0.25, 0.75]
    assert (outcomes[1].reward - outcomes[0].reward).item() == pytest.approx(0.5)


def test_go1_s_mirror_image_observes_the_mirrored_observation():
    environment = shipped({"name": "go1_walk", "history": 2, "clock_hz": 2.5}, 2, "none")
    reflection = find_reflection(environment.observer)
    environment.reset_all()
    worlds, flip = environment.worlds, torch.tensor([1, -1, 1])
    worlds.parameter("body_ipos")[:, 4], worlds.parameter("body_iquat")[:, 4:8] = 0, [1, 0, 0, 0]  # a centred trunk
    worlds.batch.set_const()
    worlds.qpos[1, 7:] = worlds.qpos[0, 7:] @ reflection.action.double()
    environment.task.command[:] = torch.tensor([[0.3, 0.2, 0.5], [0.3, -0.2, -0.5]])
    environment.memory["phase"][1] = 0.5
    for action in 0.3 * torch.randn(6, 12, generator=torch.Generator().manual_seed(0)):
        observation = environment.step(torch.stack([action, action @ reflection.action])).view["observation"]
    assert worlds.qpos[0, 1].abs() > 1e-3 and torch.allclose(worlds.qpos[0, :3] * flip, worlds.qpos[1, :3], atol=1e-3)
    assert torch.allclose(observation[0] @ reflection.observation, observation[1], atol=0.1)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"mirror": None}, "declares no symmetry"),
        ({"mirror": {"negate": []}}, "home pose"),
        ({"mirror": {"swap": {"FR": "XX"}}}, "not there"),
        ({"observation": ["joint_pos.FR_hip_joint"]}, "not symmetric"),
    ],
)
def test_a_false_symmetry_is_refused(change, message):
    with pytest.raises(SimrealError, match=message):
        find_reflection(shipped({"name": "go1_walk", **change}, 1).observer)


@pytest.mark.slow
def test_the_manual_s_example_task_passes_its_check_and_learns():
    example = Path(__file__).parents[2] / "docs" / "example"
    assert not simreal.check(example).problems
    assert simreal.evaluate(simreal.train(example, quiet=True))["success_rate"] > 0.9
