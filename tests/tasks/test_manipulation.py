"""Grasping: the hand as the model has it, a grip that holds and spares its servo, and the rules of success."""

import json
import re
from pathlib import Path

import imageio.v2 as imageio
import numpy as np
import pytest
import torch
from grippers import write_arm
from helpers import TINY, learned_state, same, shipped

import simreal
from simreal import SimrealError
from simreal._util.presets import model_path
from simreal.runs.setup import resolve
from simreal.sim.model import load_spec
from simreal.sysid.recordings.lerobot import read_lerobot
from simreal.tasks.manipulation.grip_trial import try_grip
from simreal.tasks.manipulation.hand import Hand

SO101 = model_path("simreal:so101.xml", Path())
STALL = 4.85 * 1.21 / 2.68


def scripted(environment, steps, change=lambda action: action):
    for _ in range(steps):
        targets = environment.task.suggest(environment.memory)
        environment.step(change(environment.observer.actions.towards(targets, environment.memory)))
    return environment.judge()


def started(task, worlds=8, randomization=None):
    environment = shipped(task, worlds, randomization)
    environment.reset_all()
    return environment


def test_the_gap_between_the_fingers_is_the_published_model_s():
    hand = Hand.any_of(load_spec(SO101).compile())
    assert np.interp([0, 0.12, 0.5], hand.positions, hand.gaps) == pytest.approx([0.016, 0.025, 0.054], abs=0.003)
    assert np.abs(hand.axes[:, :2].T) == pytest.approx(np.array([[1, 0, 0], [0, 0, 1]]))


@pytest.mark.parametrize("name", ["go1", "reacher", "furuta", "g1"])
def test_a_robot_without_a_gripper_has_no_hand(name):
    assert Hand.any_of(load_spec(model_path(f"simreal:{name}.xml", Path())).compile()) is None


def test_the_controller_knows_where_the_hand_is_and_sees_a_cube_alike_on_any_face():
    environment = started("arm_lift", randomization="none")
    task, terms = environment.task, environment.observer.hand_terms
    task.robot.joint_pos[:, [0, 2, 4, 6, 8, 9]] += task.uniform(-0.4, 0.4, 8, 6)
    environment.worlds.forward(np.arange(8))
    readings = environment.sensors.read({})
    task.judge()
    assert torch.allclose(terms.measure(readings)["hand_pose"][:, :3], task.hand_position, atol=1e-5)
    yaws = [
        terms.measure(readings | {"object_orientation": torch.tensor([quaternion] * 8)})["object_yaw"]
        for quaternion in ([1.0, 0, 0, 0], [0.5, 0.5, 0.5, 0.5], [0.0, -1, 0, 0], [0.924, 0, 0, 0.383])
    ]
    assert torch.allclose(yaws[0], yaws[1], atol=1e-5)
    assert torch.allclose(yaws[0], yaws[2], atol=1e-5)
    assert not torch.allclose(yaws[0], yaws[3], atol=0.5)


def test_objects_differ_in_shape_and_size_and_lie_still():
    environment = started("arm_lift", 32)
    task = environment.task
    cubes, cylinders = task.sizes[:, task.shapes, 0].T
    assert 8 < (cubes > cylinders).sum() < 24
    assert np.ptp(np.maximum(cubes, cylinders)) > 0.006
    start = task.object.position.clone()
    for _ in range(10):
        environment.step(torch.zeros(32, 6))
    assert (task.object.position - start).abs().max() < 5e-4
    assert not environment.judge()["success"].any()


def test_a_lift_grips_gently_however_hard_it_is_asked_to_and_a_drop_counts():
    environment = started("arm_lift", randomization="none")
    torque = environment.worlds.derived("actuator_force")[:, 5]
    assert scripted(environment, 125)["success"].all()
    assert (torque.abs() / STALL).numpy() == pytest.approx(np.full(8, 0.13), abs=0.015)
    assert not environment.judge()["drop_rate"].any()
    scores = scripted(environment, 12, lambda action: action.index_fill(1, torch.tensor(5), 1))
    assert scores["drop_rate"].all()
    assert not scores["success"].any()


def test_placing_succeeds_only_at_the_commanded_point_and_once_let_go():
    environment = started("arm_place", randomization="none")
    assert (environment.judge()["distance_error"] > 0.04).all()

    def clinging(action):
        action[:4, 5] = action[:4, 5].where(~environment.task.is_held[:4], -1)
        return action

    scores = scripted(environment, 170, clinging)
    assert (scores["distance_error"] < 0.015).all()
    assert scores["success"].tolist() == [False] * 4 + [True] * 4


def test_a_tracker_drops_out_for_its_share_of_the_time():
    rows = {"tracker_dropouts": {"range": [0.3, 0.3]}, "tracker_noise": {"range": [0.002, 0.002]}}
    environment = started("arm_lift", 64, rows)
    seen = [environment.sensors.read({}) for _ in range(300)]
    positions, orientations = (
        torch.stack([each[name] for each in seen]) for name in ("object_pos", "object_orientation")
    )
    is_stale = (positions.diff(dim=0) == 0).all(2)
    assert is_stale.float().mean() == pytest.approx(0.3, abs=0.04)
    assert (orientations.diff(dim=0)[is_stale] == 0).all()
    assert torch.allclose(orientations.norm(dim=2), torch.tensor(1.0), atol=1e-5)


def test_check_fails_a_solver_that_lets_the_object_slip():
    environment = resolve("arm_lift").environment(1, 0, training=True)
    grip = try_grip(environment.worlds.model, environment.interface.outputs, environment.binding.parameters)
    assert grip.problem is None
    assert grip.mass > 0.05
    Path("pgs.xml").write_text(re.sub(r'solver="Newton"[^>]*', 'solver="PGS" iterations="10"', SO101.read_text()))
    (problem,) = simreal.check({"name": "arm_lift", "model": "pgs.xml"}, randomization="none").problems
    assert "The grip does not hold" in problem


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"gripper": "elbow_flex"}, "opens no gap"),
        ({"object": {"width": 0.07}}, "too little for task.object.width"),
        ({"area": [[0.3, 0.2], [0, 0.1]]}, "area must be"),
        ({"home": {"elbow": 1}}, "elbow_flex"),
        ({"action_mode": "absolute"}, "action_mode: delta"),
        ({"sensors": ["joint_vel"]}, "needs joint_pos of every output"),
    ],
)
def test_bad_settings_are_named(changes, words):
    with pytest.raises(SimrealError, match=words):
        shipped({"name": "arm_lift"} | changes, 1)


@pytest.mark.parametrize("mesh", [False, True])
def test_new_makes_a_task_in_which_mimic_fingers_lift(mesh):
    notes = " ".join(simreal.new(write_arm(mesh=mesh), template="lift", out="task")["notes"])
    assert "Took left for the gripper. It opens to 0.070 m" in notes
    assert ("Boxes collide in place of" in notes) == mesh
    environment = started("task", 4)
    assert environment.interface.outputs.names == ["pan", "shoulder", "elbow", "wrist", "roll", "left"]
    assert scripted(environment, 125)["success"].all()


def test_new_refuses_to_lift_without_a_gripper():
    with pytest.raises(SimrealError, match="Found no gripper"):
        simreal.new(write_arm(fingers=False), template="lift", out="task")
    assert not Path("task").exists()


def test_a_student_with_other_observations_is_taught_by_the_teacher_s_own_and_resumes_exactly():
    teacher = simreal.train("arm_lift", **TINY)
    blind = {"name": "arm_lift_camera", "camera": None}
    settings = TINY | {"algo": TINY["algo"] | {"teacher": teacher, "lr_schedule": "constant"}}
    whole, part = (simreal.train(blind, **settings | {"steps": steps}) for steps in (256, 128))
    assert same(learned_state(simreal.train(resume=part, steps=256)), learned_state(whole))
    with pytest.raises(SimrealError, match="No episode succeeded"):
        simreal.collect(teacher, episodes=1, format="lerobot", out="nothing")
    assert not Path("nothing").exists()


@pytest.fixture(scope="module")
def lifter(tmp_path_factory):
    return simreal.train("arm_lift", steps=150_000, out=tmp_path_factory.mktemp("lift") / "run", quiet=True)


@pytest.mark.slow
def test_it_learns_to_lift_and_its_bundle_is_fit(lifter):
    assert simreal.evaluate(lifter, episodes=50)["success_rate"] >= 0.8
    manifest = json.loads((simreal.export(lifter, out="bundle") / "manifest.json").read_text())
    assert manifest["inputs"]["object_orientation"] == list("wxyz")
    assert manifest["twin_trial"]["fit"]
    assert 0.1 < manifest["twin_trial"]["measures"]["grip_share"] < 0.2


@pytest.mark.slow
def test_it_learns_to_lift_when_the_reward_outweighs_the_script():
    """At the default weight, imitation alone would hide a wrong policy gradient."""
    run = simreal.train("arm_lift", algo={"name": "ppo", "imitation": 4}, steps=150_000, quiet=True)
    assert simreal.evaluate(run, episodes=50)["success_rate"] >= 0.7


@pytest.mark.slow
def test_a_student_learns_to_lift_from_pictures(lifter):
    task = {"name": "arm_lift_camera", "camera": {"size": 32}}
    student = simreal.train(task, algo={"teacher": lifter}, steps=40_000, quiet=True)
    assert simreal.evaluate(student, episodes=30)["success_rate"] >= 0.5


@pytest.mark.slow
def test_demonstrations_are_written_in_lerobot_s_format_and_units(lifter):
    result = simreal.collect(lifter, episodes=3, noise=0, format="lerobot", size=(96, 64), out="data")
    info = json.loads(Path("data/meta/info.json").read_text())
    assert info["total_episodes"] == round(3 * result["success_rate"])
    sheet = read_lerobot(Path("data"))
    assert sheet.read("observation.state.wrist_roll.pos")[0] == pytest.approx(-90, abs=1)
    assert sheet.read("observation.state.gripper.pos")[0] == pytest.approx(100 * (0.65 + 0.1745) / 2.2145, abs=1)
    assert sheet.read("observation.environment_state.object_pos.z")[174] > 0.05
    video = info["video_path"].format(video_key="observation.images.wrist", chunk_index=0, file_index=0)
    frames = np.array(imageio.mimread(Path("data", video)), dtype=int)
    assert frames.shape == (info["total_frames"], 64, 96, 3)
    is_object = frames[..., 0] > 2 * frames[..., 1]
    assert is_object[174].sum() > 2 * is_object[0].sum()
