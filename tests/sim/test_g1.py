"""The G1 against its maker's figures, and as a twin has it."""

import mujoco
import numpy as np
import pytest
import torch
from helpers import shipped

from simreal._util.data import ENVS
from simreal.control.mirror import find_reflection
from simreal.twins.config import TwinConfig
from simreal.twins.variation import build_variant

LEG = ["hip_pitch", "hip_roll", "hip_yaw", "knee", "ankle_pitch", "ankle_roll"]
ARM = ["shoulder_pitch", "shoulder_roll", "shoulder_yaw", "elbow", "wrist_roll", "wrist_pitch", "wrist_yaw"]


@pytest.fixture(scope="module")
def twin():
    spec = mujoco.MjSpec.from_file(str(ENVS / "g1.xml"))
    return build_variant(spec, TwinConfig(collide_all=True), np.random.default_rng(0))


def test_it_has_the_maker_s_mass_and_the_order_of_the_bus():
    model = mujoco.MjModel.from_xml_path(str(ENVS / "g1.xml"))
    legs, arms = ([f"{side}_{part}" for side in ("left", "right") for part in limb] for limb in (LEG, ARM))
    joints = [f"{name}_joint" for name in (*legs, "waist_yaw", "waist_roll", "waist_pitch", *arms)]
    assert [model.joint(index).name for index in range(1, model.njnt)] == joints
    assert [model.actuator(index).name for index in range(model.nu)] == joints
    assert model.body_mass.sum() == pytest.approx(33.34, abs=0.005)
    assert model.actuator_gainprm[:15, 0].tolist() == [100, 100, 100, 150, 40, 40] * 2 + [300] * 3


@pytest.mark.parametrize("arm", [(0, 0, 0, 0), (0.2, 0.2, 0, 0.6), (0.35, 0.18, 0, 0.87), (0, 0.15, 0, 1.57)])
def test_no_parts_overlap_in_the_usual_poses(twin, arm):
    data = mujoco.MjData(twin)
    data.qpos[2] = 2
    data.qpos[22:26] = arm
    data.qpos[29:33] = np.multiply(arm, [1, -1, -1, 1])
    for legs in (np.zeros(12), twin.key("home").qpos[7:19]):
        data.qpos[7:19] = legs
        mujoco.mj_forward(twin, data)
        assert data.ncon == 0


def test_its_soles_are_flat_and_a_gait_measures_from_them():
    environment = shipped("g1_walk", 1, "none")
    environment.reset_all()
    environment.worlds.qpos[0] = torch.from_numpy(environment.worlds.model.key("home").qpos)
    for _ in range(10):
        environment.step(torch.zeros(1, 12))
    assert environment.task.foot_height.abs().max() < 0.002


def test_it_topples_without_a_policy_and_that_is_a_fall():
    environment = shipped("g1_walk", 1, "none")
    environment.reset_all()
    assert any(environment.step(torch.zeros(1, 12)).terminated.item() for _ in range(200))
    assert environment.judge()["fall_rate"].item()


def test_mirrored_actions_put_the_feet_in_mirrored_places():
    environment = shipped("g1_walk", 1, "none")
    model, mirror = environment.worlds.model, find_reflection(environment.observer).action.numpy()
    legs = np.random.default_rng(0).uniform(-0.5, 0.5, 12)
    one, other = mujoco.MjData(model), mujoco.MjData(model)
    for data, angles in ((one, legs), (other, legs @ mirror)):
        data.qpos[7:19] = angles
        mujoco.mj_kinematics(model, data)
    assert one.geom("left_foot").xpos * [1, -1, 1] == pytest.approx(other.geom("right_foot").xpos, abs=1e-6)
