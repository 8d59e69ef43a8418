"""Each toolkit's files, against an observation that is written out here by hand."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from foreign import (
    BUS,
    ISAAC,
    POSE,
    TO_ISAAC,
    Imported,
    Recurrent,
    Remembering,
    deploy_yaml,
    mlp,
    random_readings,
    run,
    write_onnx,
    write_torchscript,
    write_unitree,
    write_yaml,
)
from torch import nn

from simreal import SimrealError


def close(actual, expected):
    np.testing.assert_allclose(actual, expected, atol=1e-5)


@pytest.mark.parametrize("flags", [{}, {"use_gym_history": True, "scale_first": True}])
def test_unitree_with_a_map_a_history_and_a_side_file(flags):
    settings, network = deploy_yaml(history=3), mlp(135)
    settings["observations"] |= flags
    imported = Imported(write_unitree(network, 135, settings, side_file="policy.onnx.data"))
    action, frames = np.zeros(12), []
    for r in random_readings():
        speeds = r["joint_vel"][TO_ISAAC]
        speeds = (0.05 * speeds).clip(-1, 1) if flags else 0.05 * speeds.clip(-1, 1)
        frame = [0.2 * r["gyro"], r["gravity"], r["command"], (r["joint_pos"] - POSE)[TO_ISAAC], speeds, action]
        frames = [*(frames or [frame] * 3)[1:], frame]
        action = run(network, *(np.hstack(each) for each in (frames if flags else zip(*frames, strict=True))))
        close(imported.step(r)[TO_ISAAC], POSE[TO_ISAAC] + 0.25 * action)
    assert imported.outputs.kp == [20 + place for place in range(12)]
    assert imported.outputs.home == pytest.approx(POSE)
    assert imported.task.command_range == ((-0.25, -0.3, -1), (1, 0.3, 1))


@pytest.mark.parametrize(("order", "blanks"), [(TO_ISAAC, False), ([3, 4, 5, 0, 1, 2, 9, 10, 11, 6, 7, 8], True)])
def test_unitree_s_clock_advances_first_and_only_mjlab_s_is_blank_at_rest(order, blanks):
    network, group = mlp(5), {"velocity_commands": {"params": {}}, "gait_phase": {"params": {"period": 0.06}}}
    imported = Imported(write_unitree(network, 5, deploy_yaml(order=order, observations={"obs": group})))
    for step, r in enumerate(random_readings()):
        angle, moves = 2 * np.pi * (step + 1) / 3, r["command"].any() or not blanks
        action = run(network, r["command"], moves * np.sin(angle), moves * np.cos(angle))
        close(imported.step(r)[order], POSE[order] + 0.25 * action)


def test_joints_that_the_policy_does_not_drive_are_seen_and_held():
    thighs, network = [4, 5, 6, 7], mlp(14, 4)
    action = {"scale": [-0.5, 0, 50, 1], "offset": [0.5] * 4, "joint_ids": thighs, "clip": [[-4, 1.0]] * 4}
    terms = {"joint_pos": {"params": {}}, "joint_vel_rel": {"params": {"asset_cfg": {"joint_ids": [11, 0]}}}}
    settings = deploy_yaml(actions={"JointPositionAction": action}, observations=terms)
    imported = Imported(write_unitree(network, 14, settings), {"name": "go2_walk", "held": ["*_thigh_joint"]})
    for r in random_readings():
        expected = POSE[TO_ISAAC]
        raw = run(network, r["joint_pos"][TO_ISAAC], r["joint_vel"][TO_ISAAC][[11, 0]])
        expected[thighs] = (0.5 + raw * action["scale"]).clip(-4, 1)
        close(imported.step(r)[TO_ISAAC], expected)
    assert imported.outputs.held == [name for name in BUS if "thigh" not in name]


def mjlab_metadata(**changes):
    return {
        "joint_names": ",".join(BUS),
        "joint_stiffness": ",".join(["15.895"] * 12),
        "joint_damping": ",".join(["1.012"] * 12),
        "default_joint_pos": ",".join(f"{angle:.3f}" for angle in POSE),
        "observation_names": "base_lin_vel,joint_pos,actions,command",
        "action_scale": "0.5",
    } | changes


def test_mjlab_s_older_metadata():
    network = mlp(30)
    imported, action = Imported(write_onnx("policy.onnx", network, 30, metadata=mjlab_metadata())), np.zeros(12)
    for r in random_readings():
        action = run(network, r["base_velocity"], r["joint_pos"] - POSE, action, r["command"])
        close(imported.step(r), POSE + 0.5 * action)
    assert imported.interface.inputs["base_velocity"].role == "external"
    close(imported.model.site("simreal/base_velocity").pos, imported.model.site("trunk_imu").pos)
    assert imported.outputs.kd == pytest.approx([1.012] * 12)


def test_mjlab_s_scales_clips_histories_and_settings():
    metadata = mjlab_metadata(
        observation_names="base_ang_vel,command",
        observation_terms_scale="0.250,2.000;2.000;0.500",
        observation_terms_clip="-0.500;inf,-inf;inf",
        observation_terms_history_length="2.000,0.000",
    )
    network, commands = mlp(9), {"twist": {"ranges": {"lin_vel_x": (0.2, 0.4)}}}
    write_yaml(
        "run/params/env.yaml",
        {"decimation": 2, "sim": {"mujoco": {"timestep": 0.005}}, "commands": commands, "func": run},
    )
    imported, before = Imported(write_onnx("run/run.onnx", network, 9, metadata=metadata, opset=18).parent), None
    for r in random_readings():
        gyro = 0.25 * r["gyro"].clip(-0.5)
        close(
            imported.step(r),
            POSE + 0.5 * run(network, gyro if before is None else before, gyro, r["command"] * [2, 2, 0.5]),
        )
        before = gyro
    assert imported.interface.dt == 0.01
    assert imported.task.standing_share == 0


def test_holosoma_s_clock_waits_at_rest_and_its_pose_comes_from_its_experiment():
    network, experiment = (
        mlp(49),
        {"robot": {"init_state": {"default_joint_angles": dict(zip(BUS, POSE, strict=True))}}},
    )
    stored = {"dof_names": BUS, "kp": [30] * 12, "kd": [1] * 12, "experiment_config": experiment}
    metadata = {key: json.dumps(value) for key, value in stored.items()}
    imported, action = Imported(write_onnx("policy.onnx", network, 49, metadata=metadata)), np.zeros(12)
    for step, r in zip([0, 1, 2, None, None, 0, 1, 2], random_readings(), strict=True):
        phases = np.pi * (np.ones(2) if step is None else 0.04 * step + np.arange(2))
        joints = r["joint_pos"] - POSE, 0.05 * r["joint_vel"]
        action = run(
            network,
            action,
            0.25 * r["gyro"],
            r["command"][[2, 0, 1]],
            np.cos(phases),
            *joints,
            r["gravity"],
            np.sin(phases),
        )
        close(imported.step(r), POSE + 0.25 * action)


def isaac_environment(**terms):
    def term(function, **more):
        return {"func": f"isaaclab.envs.mdp.observations:{function}", "params": {}, "scale": None} | more

    pose = {".*L_hip_joint": 0.1, ".*R_hip_joint": -0.1, "F[L,R]_thigh_joint": 0.8, "R[L,R]_thigh_joint": 1.0}
    legs = {"joint_names_expr": [".*"], "stiffness": {".*_hip_joint": 20.0, ".*(thigh|calf).*": 25.0}, "damping": 0.5}
    group = {"history_length": None, "speed": term("base_lin_vel", scale=(2.0, 2.0, 1.0)), "height_scan": None}
    action = {"class_type": "isaaclab.envs.mdp.actions.joint_actions:JointPositionAction", "joint_names": [".*"]}
    return {
        "sim": {"dt": 0.005},
        "decimation": 4,
        "scene": {"robot": {"init_state": {"joint_pos": pose | {".*_calf_joint": -1.5}}, "actuators": {"legs": legs}}},
        "observations": {
            "policy": group
            | {"joint_pos": term("joint_pos_rel"), "actions": term("last_action")}
            | {name: term(name) for name in terms}
        },
        "actions": {"joint_pos": action | {"scale": {".*_hip_joint": 0.125}, "use_default_offset": True}},
    }


def isaac_descriptors():
    pose, scale = POSE[TO_ISAAC].tolist(), [0.125] * 4 + [1.0] * 8
    terms = [{"name": "base_lin_vel", "overloads": {"scale": [2, 2, 1], "history_length": 0}}]
    terms += [{"name": "joint_pos_rel", "joint_names": ISAAC}, {"name": "last_action"}]
    return {
        "actions": [
            {"full_path": "joint_actions.JointPositionAction", "joint_names": ISAAC, "offset": pose, "scale": scale}
        ],
        "articulations": {
            "robot": {"joint_names": ISAAC, "default_joint_pos": pose, "default_joint_stiffness": [0.0] * 12}
        },
        "observations": {"policy": terms},
        "scene": {"dt": 0.02},
    }


@pytest.mark.parametrize(("kind", "has_descriptors"), [(nn.LSTM, True), (nn.GRU, False)])
def test_isaac_lab_with_a_recurrent_network(kind, has_descriptors):
    network = Recurrent(kind, 27)
    write_onnx("run/exported/policy.onnx", network, 27)
    write_yaml("run/params/env.yaml", isaac_environment())
    write_yaml("run/params/agent.yaml", {"clip_actions": 0.2})
    if has_descriptors:
        write_yaml("run/io_descriptors/IO_descriptors.yaml", isaac_descriptors())
    imported = Imported("run", description=None if has_descriptors else {"joints": ISAAC})
    action, state = torch.zeros(1, 12), network.fresh()
    for r in random_readings():
        observation = np.hstack([r["base_velocity"] * [2, 2, 1], (r["joint_pos"] - POSE)[TO_ISAAC], action[0].tolist()])
        action, *state = network(torch.tensor(observation[None]).float(), *state)
        action = action.detach().clamp(-0.2, 0.2)
        close(imported.step(r)[TO_ISAAC], POSE[TO_ISAAC] + action[0].numpy() * ([0.125] * 4 + [1] * 8))
    assert imported.outputs.kp == [20, 25, 25] * 4
    close(imported.model.site("simreal/base_velocity").pos, imported.model.body_ipos[1])


def test_isaac_lab_s_missing_order_gains_and_terms_are_named():
    write_onnx("policy.onnx", mlp(27), 27)
    environment = write_yaml("env.yaml", isaac_environment())
    with pytest.raises(SimrealError, match="joint order is missing"):
        Imported(".")
    write_yaml("env.yaml", isaac_environment(height_scan=True))
    with pytest.raises(SimrealError, match=r"Unknown observation term .* 'height_scan'"):
        Imported(".", description={"joints": ISAAC})
    environment.unlink()
    write_yaml("IO_descriptors.yaml", isaac_descriptors())
    with pytest.raises(SimrealError, match="kp is not known for FL_hip_joint"):
        Imported(".")
    assert Imported(".", description={"kp": 25, "kd": 0.5}).outputs.kp == [25] * 12


def test_rl_gym_s_torchscript_keeps_its_state_inside_and_drives_only_the_legs():
    network = Remembering(47)
    path = write_torchscript("motion.pt", network)
    with pytest.raises(SimrealError, match="trust_code=true"):
        Imported(path, "g1_walk", trust_code=False)
    imported, action, pose = Imported(path, "g1_walk"), np.zeros(12), np.array([-0.1, 0, 0, 0.3, -0.2, 0] * 2)
    for step, r in enumerate(random_readings(joints=29)):
        angle, legs = 2 * np.pi * (step + 1) * 0.02 / 0.8, (r["joint_pos"][:12] - pose, 0.05 * r["joint_vel"][:12])
        action = run(
            network,
            0.25 * r["gyro"],
            r["gravity"],
            r["command"] * [2, 2, 0.25],
            *legs,
            action,
            np.sin(angle),
            np.cos(angle),
        )
        close(imported.step(r), [*(pose + 0.25 * action), *[0] * 17])
    assert imported.outputs.kp[9:16] == [150, 40, 40, 300, 300, 300, 100]


def test_playground_s_g1_is_recognized_and_takes_over_the_held_joints():
    network = mlp(103, 29, nn.SiLU)
    imported = Imported(write_onnx("g1.onnx", network, 103, ("obs", "continuous_actions")), "g1_walk")
    legs, action = [-0.312, 0, 0, 0.669, -0.363, 0] * 2, np.zeros(29)
    pose = np.array([*legs, 0, 0, 0.073, 0.2, 0.2, 0, 0.6, 0, 0, 0, 0.2, -0.2, 0, 0.6, 0, 0, 0])
    for step, r in enumerate(random_readings(40, joints=29)):
        phases = 2 * np.pi * (0.03 * step + np.array([0, 0.5]))
        base = r["base_velocity"], r["gyro"], r["gravity"], r["command"]
        action = run(network, *base, r["joint_pos"] - pose, r["joint_vel"], action, np.cos(phases), np.sin(phases))
        close(imported.step(r), pose + 0.5 * action)
    assert imported.model.key("home").qpos[2] == pytest.approx(0.757, abs=0.01)


def test_a_description_with_whole_frames_newest_first():
    network = mlp(18)
    Path("himloco.yaml").write_text(
        f"{{dt: 0.02, joints: {ISAAC}, default_pose: {POSE[TO_ISAAC].tolist()}, kp: 40, kd: 1, action_scale: 0.25,"
        "observation: [{term: command, scale: [2, 2, 0.25]}, gravity],"
        "history: 3, history_layout: by_frame, newest_first: true, history_start: zeros}"
    )
    description = {"name": "himloco.yaml", "kp": {"*_calf_joint": 50}}
    imported, past = Imported(write_onnx("policy.onnx", network, 18), description=description), np.zeros(18)
    for r in random_readings():
        past = np.hstack([r["command"] * [2, 2, 0.25], r["gravity"], past[:12]])
        close(imported.step(r)[TO_ISAAC], POSE[TO_ISAAC] + 0.25 * run(network, past))
    assert imported.outputs.kp == [40, 40, 50] * 4


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"joint_ids_map": None}, "no joint_ids_map, so the policy's joint order is missing"),
        ({"joint_ids_map": [0] * 12}, "FR_hip_joint more than once"),
        ({"joint_ids_map": list(range(29))}, "joint_ids_map reaches 28"),
        ({"stiffness": [1.0] * 5}, "stiffness has 5 numbers"),
        ({"stiffness": [0.0] * 12}, "kp is not above zero"),
        ({"step_dt": "fast"}, "step_dt=fast is not valid"),
        ({"observations": {"base_ang_vel": {}}}, "width of 45, and its terms add up to 3: gyro 3"),
        ({"observations": {"base_ang_vel": {"scale": [1, 1]}}}, "gyro has 3 numbers, and its scale has 2"),
        ({"observations": {"foot_force": {}}}, "Unknown observation term .* 'foot_force'"),
        ({"observations": {"gait_phase": {}}}, "description.clock.hz"),
        ({"actions": {"JointVelocityAction": {}}}, "JointVelocityAction"),
    ],
)
def test_what_is_wrong_in_a_deploy_yaml_is_named(changes, message):
    with pytest.raises(SimrealError, match=message):
        Imported(write_unitree(mlp(45), 45, deploy_yaml(**changes)))


@pytest.mark.parametrize(
    ("metadata", "message"),
    [
        ({}, "Nothing says what .* observes"),
        (mjlab_metadata(observation_names="joint_pos,height_scan"), "'height_scan'"),
        (mjlab_metadata(joint_names=",".join(BUS).replace("FR", "LF")), "Unknown joint .* 'LF_hip_joint'"),
        ({"dof_names": json.dumps(BUS), "kp": "[1]", "kd": "[1]"}, "default_pose is missing"),
    ],
)
def test_what_is_wrong_in_metadata_is_named(metadata, message):
    with pytest.raises(SimrealError, match=message):
        Imported(write_onnx("policy.onnx", mlp(30), 30, metadata=metadata))


def test_tags_run_no_code():
    tag = "\nnote: !!python/object/apply:os.mkdir [ran]\n"
    deploy = write_unitree(mlp(27), 27, deploy_yaml()) / "params/deploy.yaml"
    deploy.write_text(deploy.read_text() + tag)
    with pytest.raises(SimrealError, match=r"os\.mkdir"):
        Imported("policy")
    deploy.unlink()
    environment = write_yaml("policy/params/env.yaml", isaac_environment())
    environment.write_text(environment.read_text() + tag)
    assert Imported("policy", description={"joints": ISAAC}).description.dt == 0.02
    assert not Path("ran").exists()
