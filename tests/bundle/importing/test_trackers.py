"""Trackers of mjlab and Unitree, against an observation that is written out here by hand."""

import warnings

import numpy as np
import onnx
import pytest
import torch
from clips import G1_TO_ISAAC, exercise, g1, mjlab_arrays, unitree_rows, write_csv
from foreign import mlp, run, write_unitree
from scipy.spatial.transform import Rotation
from torch import nn

import simreal
from simreal import Controller, SimrealError

CLIP = exercise(slice(150, 190))
UNEASED = {"name": "g1_track", "ease": False}


class WithClip(nn.Module):
    def __init__(self, policy, arrays):
        super().__init__()
        self.policy = policy
        self.tables = [torch.tensor(arrays[name]).float() for name in ("joint_pos", "body_pos_w", "body_quat_w")]

    def forward(self, observation, time_step):
        frame = time_step.long().squeeze(-1).clamp(max=CLIP.frames - 1)
        return self.policy(observation), *(table[frame] for table in self.tables)


def write_mjlab(network):
    ports = {"input_names": ["obs", "time_step"], "output_names": ["actions", "joint_pos", "body_pos_w", "body_quat_w"]}
    with warnings.catch_warnings(action="ignore"):
        examples = torch.zeros(1, 160), torch.zeros(1, 1)
        torch.onnx.export(WithClip(network, mjlab_arrays(CLIP)), examples, "policy.onnx", dynamo=False, **ports)
    lists = {"joint_names": g1().joints, "default_joint_pos": g1().home, "action_scale": [0.25]}
    lists |= {"joint_stiffness": [40] * 29, "joint_damping": [2] * 29, "anchor_body_name": ["torso_link"]}
    terms = "command motion_anchor_pos_b motion_anchor_ori_b base_lin_vel base_ang_vel joint_pos joint_vel actions"
    lists["observation_names"] = terms.split()
    model = onnx.load("policy.onnx")
    onnx.helper.set_model_props(model, {key: ",".join(map(str, values)) for key, values in lists.items()})
    onnx.save(model, "policy.onnx")
    return "policy.onnx"


def write_mimic(network):
    terms = ("motion_command", "motion_anchor_ori_b", "base_ang_vel", "joint_pos_rel", "joint_vel_rel", "last_action")
    pose = g1().home[G1_TO_ISAAC].tolist()
    settings = {"joint_ids_map": G1_TO_ISAAC, "step_dt": 0.02, "stiffness": [40.0] * 29, "damping": [2.0] * 29}
    settings |= {"default_joint_pos": pose, "observations": {term: {"params": {}} for term in terms}}
    settings["actions"] = {"JointPositionAction": {"scale": [0.25] * 29, "offset": list(pose)}}
    return write_unitree(network, 154, settings)


def drive(bundle, network, order, has_estimator):
    """The robot starts turned by a radian, in the clip's first pose. Then its waist and its pelvis are bent."""
    controller, rng, action = Controller.load(bundle), np.random.default_rng(0), np.zeros(29)
    turn = Rotation.from_euler("z", 1.0)
    frames = np.array([0, *range(CLIP.frames)])  # the first is shown twice
    speeds = 50 * np.gradient(CLIP.angles[frames], axis=0)
    for step, frame in enumerate(frames[:12]):
        pelvis = turn * CLIP.rotation[frame] * Rotation.from_rotvec(0.2 * rng.normal(size=3) * bool(step))
        angles = CLIP.angles[frame] + 0.2 * rng.normal(size=29) * bool(step)
        r = {"joint_pos": angles, "joint_vel": rng.normal(size=29), "orientation": pelvis.as_quat(scalar_first=True)}
        r |= {name: rng.normal(size=3) for name in ("gyro", "base_velocity")}
        g1().pose(CLIP.position[frame], CLIP.rotation[frame], CLIP.angles[frame])
        offset = np.array([0.1, -0.2, 0.05]) * bool(step)
        r["anchor_position"] = turn.apply(g1().data.body("torso_link").xpos) + np.array([3, 4, 0]) + offset
        torso = pelvis * Rotation.from_euler("ZXY", angles[12:15])
        wanted = turn * CLIP.rotation[frame] * Rotation.from_euler("ZXY", CLIP.angles[frame, 12:15])
        action = run(
            network,
            CLIP.angles[frame, order],
            speeds[step, order],
            *[torso.inv().apply(-offset)] * has_estimator,
            (torso.inv() * wanted).as_matrix()[:, :2].ravel(),
            *[r["base_velocity"]] * has_estimator,
            r["gyro"],
            (angles - g1().home)[order],
            r["joint_vel"][order],
            action,
        )
        assert controller.step(r)[order] == pytest.approx(g1().home[order] + 0.25 * action, abs=3e-4)


def test_mjlab_s_tracker_brings_its_clip():
    network = mlp(160, 29)
    drive(simreal.import_policy(write_mjlab(network), UNEASED), network, np.arange(29), has_estimator=True)


def test_unitree_s_tracker_follows_the_clip_beside_it_and_never_the_task_s():
    folder = write_mimic(network := mlp(154, 29))
    with pytest.raises(SimrealError, match="No clip lies in or beside"):
        simreal.import_policy(folder, "g1_track")
    with pytest.raises(SimrealError, match="is a motion tracker, unlike task=g1_walk"):
        simreal.import_policy(folder, "g1_walk")
    write_csv(unitree_rows(CLIP), folder / "params/dance.csv")
    drive(simreal.import_policy(folder, UNEASED | {"clip_hz": 50}), network, G1_TO_ISAAC, has_estimator=False)
