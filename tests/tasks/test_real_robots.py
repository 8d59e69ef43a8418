"""Robots' files with the flaws that real ones have: `new` gets each right, or says what to add."""

import re
from pathlib import Path

import mujoco
import numpy as np
import pytest
from buses import sway
from helpers import shipped

import simreal
from simreal import SimrealError
from simreal.analysis.evaluation.idling import problems_at_rest
from simreal.runs.setup import resolve_task
from simreal.runtime.wiring import load_wiring
from simreal.sim.model import load_spec

CASES = Path(__file__).parents[1] / "cases"


class Made:
    def __init__(self, file, template, **keys):
        result = simreal.new(CASES / file, template=template, **keys)
        self.folder, self.notes = result["out"], " ".join(result["notes"])
        self.task = resolve_task(self.folder).task
        self.model = load_spec(self.folder / "model.xml").compile()
        self.data = mujoco.MjData(self.model)
        mujoco.mj_resetDataKeyframe(self.model, self.data, 0)
        mujoco.mj_forward(self.model, self.data)
        self.wiring = load_wiring(self.folder)[0]

    def problems(self):
        return problems_at_rest(shipped(self.folder, 16))


@pytest.mark.parametrize(
    ("file", "keys", "words"),
    [
        ("cad-axes/dog_y_forward.urdf", {}, "z up and y forward"),
        ("cad-axes/dog_y_up.urdf", {}, "y up and x forward"),
        ("cad-axes/dog_y_up.urdf", {"up": "y"}, ""),
        ("millimetres/dog_mm.urdf", {"length_unit": "mm"}, "from mm"),
    ],
)
def test_a_dog_in_other_axes_or_units_is_the_same_dog(file, keys, words):
    dog = Made(file, "walk", **keys)
    assert words in dog.notes
    assert list(dog.task.feet.values()) == [0.5, 0, 0, 0.5]
    assert dog.data.geom("fl_shin_contact").xpos[:2] == pytest.approx([0.13, 0.08], abs=0.02)
    assert dog.task.body_height == pytest.approx(0.15, abs=0.01)
    assert dog.model.body_inertia.max() < 0.1
    assert not dog.problems()


@pytest.mark.parametrize(
    ("file", "keys"), [("cad-axes/arm_y_up.urdf", {}), ("millimetres/arm_mm.urdf", {"length_unit": "mm"})]
)
def test_an_arm_in_other_axes_or_units_stands_upright(file, keys):
    arm = Made(file, "reach", **keys)
    assert arm.data.joint("pan").xaxis == pytest.approx([0, 0, 1], abs=1e-6)
    assert "It reaches 0.37 m" in arm.notes


@pytest.mark.parametrize(
    ("file", "template", "keys", "words"),
    [
        ("millimetres/dog_mm.urdf", "walk", {}, "Add length_unit=mm"),
        ("limits-in-degrees/arm.urdf", "reach", {}, "Add angle_unit=deg"),
        ("wheels-taken-for-feet/wheeled.urdf", "track", {}, "has wheels, and template=track is for feet"),
        ("cad-axes/arm_y_up.urdf", "reach", {"up": "y", "forward": "-y"}, "two different axes"),
        ("closed-chain/five_bar.xml", "reach", {"up": "y"}, "up is for a URDF"),
    ],
)
def test_a_refusal_names_the_cause(file, template, keys, words):
    with pytest.raises(SimrealError, match=words):
        Made(file, template, **keys)


def test_limits_in_degrees_are_converted():
    arm = Made("limits-in-degrees/arm.urdf", "reach", angle_unit="deg")
    assert arm.wiring.joints["shoulder"].range == pytest.approx(np.radians([-80, 80]), abs=1e-3)
    assert arm.wiring.joints["shoulder"].max_speed == 6
    assert not arm.wiring.joints["shoulder"].guessed


def test_guessed_limits_keep_torque_off():
    arm = Made("limits-left-at-zero/arm.urdf", "reach")
    assert "absent or zero: pan, lift, elbow" in arm.notes
    assert "range" in arm.wiring.joints["pan"].guessed
    Path("robot").mkdir()
    arm.wiring.changed({"driver": {"port": "none"}}).write_confirmed(Path("robot"))
    with pytest.raises(SimrealError, match=r"only a guess at the .*range of pan, lift, elbow"):
        sway("robot", {}, 0.1)


def test_an_endless_joint_s_range_lies_about_its_home():
    arm = Made("endless-joint-at-half-a-turn/arm.xml", "reach")
    assert arm.wiring.joints["pan"].range == pytest.approx((0, 2 * np.pi), abs=1e-3)
    assert np.ptp(arm.task.targets, axis=1).min() > 0.1


@pytest.mark.parametrize(
    "file", ["ball-jointed-rod/dog.xml", "explicit-contact-pairs/dog.xml", "legs-on-the-centre-line/cross.urdf"]
)
def test_a_quadruped_stands_on_four_feet(file):
    dog = Made(file, "walk")
    assert sorted(dog.task.feet.values()) == [0, 0, 0.5, 0.5]
    assert not dog.problems()
    mujoco.mj_step(dog.model, dog.data, 200)
    assert {*dog.data.contact.geom.ravel()} == {dog.model.geom(name).id for name in (*dog.task.feet, "floor")}


def test_short_legs_keep_their_soles_level():
    biped = Made("flat-feet-on-short-legs/biped.urdf", "walk")
    assert "no soles" not in biped.notes
    assert biped.data.body("left_foot").xmat == pytest.approx(np.eye(3).ravel(), abs=0.02)
    assert biped.model.geom("left_foot_contact_0").size[0] == pytest.approx(0.055)


def test_an_imu_beyond_a_joint_is_a_warning():
    assert "IMU is on 'chest', beyond waist" in Made("imu-beyond-a-joint/dog.xml", "walk").notes


def test_a_loop_is_posed_closed_by_both_motors_and_check_finds_one_that_is_torn():
    linkage = Made("closed-chain/five_bar.xml", "reach")
    assert linkage.data.site("end_a").xpos == pytest.approx(linkage.data.site("end_b").xpos, abs=1e-3)
    assert not linkage.task.held
    assert not linkage.problems()
    model = linkage.folder / "model.xml"
    model.write_text(re.sub(r'(name="home" qpos=")\S+', r"\g<1>-1", model.read_text()))
    assert "tears the constraint" in linkage.problems()[0]


def test_doing_nothing_fails_and_check_finds_a_task_where_it_does_not():
    arm = Made("targets-inside-the-tolerance/arm.urdf", "reach")
    assert "little room" in arm.notes
    assert not arm.problems()
    assert (
        "Doing nothing succeeds"
        in simreal.check({"name": arm.folder, "tolerance": 0.1}, randomization="none").problems[0]
    )


def test_check_finds_a_quadruped_that_cannot_stand():
    weak = {"motor": {"range": [0.01, 0.01]}}
    assert "falls over" in problems_at_rest(shipped("go1_walk", 4, weak))[0]


def test_the_tool_is_on_the_hand_and_the_jaw_is_held():
    arm = Made("tool-on-the-moving-jaw/arm.urdf", "reach")
    assert arm.model.body(arm.model.site("tool").bodyid[0]).name == "hand"
    assert arm.task.held == ["grip"]


def test_visual_shapes_serve_where_there_are_no_others():
    arm = Made("visual-shapes-only/arm.urdf", "reach")
    assert "the visual ones serve" in arm.notes
    assert arm.model.body_geomnum[1:].all()
