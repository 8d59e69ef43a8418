"""`excite` keeps a robot off its floor and off itself, by rehearsing on the model."""

from importlib import import_module
from pathlib import Path

import mujoco
import numpy as np
import pytest

import simreal
from simreal import SimrealError
from simreal._util.presets import model_path
from simreal._util.settings import to_yaml
from simreal.runtime.log import read_log
from simreal.runtime.wiring import load_wiring

VERB = import_module("simreal.verbs.excite")
# Two fingers that turn about z, 12 cm apart, and a third that can lean down. No shape collides.
FINGERS = """<mujoco><compiler angle="radian"/>
  <default>
    <geom type="capsule" size="0.01" contype="0" conaffinity="0"/><joint armature="0.01" damping="0.1"/>
  </default>
  <worldbody><body name="palm" pos="0 0 {height}">
    <body name="left" pos="0 0.06 0"><joint name="left"/><geom fromto="0 0 0 0.3 0 0"/></body>
    <body name="right" pos="0 -0.06 0"><joint name="right"/><geom fromto="0 0 0 0.3 0 0"/></body>
    <body name="thumb" pos="-0.5 0 0"><joint name="thumb" axis="0 1 0"/><geom fromto="0 0 0 -0.3 0 0"/></body>
  </body></worldbody></mujoco>"""


@pytest.fixture
def planned(monkeypatch):
    """The law that `excite` would send to a wired robot."""
    monkeypatch.setattr(VERB, "run_deployment", lambda law, *_: {"law": law})
    return lambda *arguments, **keys: simreal.excite(*arguments, **keys)["law"]


def targets_of(law):
    """As for servos that follow at once."""
    targets = [law.envelope.home]
    for _ in law.signal:
        targets.append(law.step({"joint_pos": targets[-1], "joint_vel": 0 * targets[-1]}))
    return np.array(targets)


def lowest_tool(joints, poses):
    model = mujoco.MjModel.from_xml_path(str(model_path("simreal:so101.xml", Path())))
    data, heights = mujoco.MjData(model), []
    for pose in poses:
        data.qpos[[model.joint(joint).qposadr[0] for joint in joints]] = pose
        mujoco.mj_kinematics(model, data)
        heights.append(data.site("tool").xpos[2])
    return min(heights)


def fingers(height, **changes):
    Path("fingers.xml").write_text(FINGERS.format(height=height))
    wiring = {
        "model": "fingers.xml",
        "driver": {"name": "serial_link", "port": ""},
        "accepts": "position",
        "stop": "hold",
        "every_joint": {"range": [-1.5, 1.5], "max_speed": 10, "max_effort": 1, "kp": 20, "kd": 1},
        "joints": {name: {"id": at} for at, name in enumerate(("left", "right", "thumb"))},
    }
    Path("fingers.yaml").write_text(to_yaml(wiring | changes))
    return "fingers.yaml"


@pytest.mark.parametrize(("seed", "amplitude"), [(0, 0.25), (1, 0.25), (2, 0.25), (3, 1.0)])
def test_an_so101_s_tool_stays_over_its_table_and_every_joint_still_moves(planned, seed, amplitude):
    law = planned("so101", seed=seed, amplitude=amplitude)
    targets = targets_of(law)
    assert lowest_tool(law.sensed, targets) > 0.015
    assert np.ptp(targets, axis=0).min() > 0.2


def test_a_twin_s_tool_stays_over_its_table():
    joints = list(load_wiring("so101")[0].joints)
    log = read_log(simreal.excite("twin", task="arm_reach", out="log")["out"] / "log.csv")
    assert lowest_tool(joints, np.transpose([log[f"joint_pos.{joint}"] for joint in joints])) > 0.01


def test_links_stay_apart_and_a_joint_with_room_keeps_its_whole_motion(planned):
    left, right, thumb = targets_of(planned(fingers(1), seconds=8)).T
    assert (0.12 + 0.3 * (np.sin(left) - np.sin(right))).min() > 0.02
    assert np.abs(thumb).max() > 0.3


def test_a_model_with_no_floor_is_taken_to_stand_on_one(planned):
    assert 0.08 + 0.3 * np.sin(targets_of(planned(fingers(0.08), seconds=8))[:, 2]).min() > 0.01


def test_a_robot_that_would_fall_on_its_floor_is_refused(planned):
    with pytest.raises(SimrealError, match="thumb too near the floor"):
        planned(fingers(0.08, accepts="torque", stop="release"), seconds=4)


@pytest.mark.parametrize("name", ["furuta_serial", "pendulum_can"])
def test_a_robot_that_is_built_to_swing_freely_is_not_held_back(planned, name):
    assert planned(name, seconds=10).scale.tolist() == [1]


def test_a_motion_that_cannot_be_checked_needs_consent(planned, monkeypatch):
    with pytest.raises(SimrealError, match="names no `model`"):
        planned(fingers(1, model=None))
    assert planned("fingers.yaml", accept_unchecked=True)
    monkeypatch.setattr(VERB, "find_spec", lambda _: None)
    with pytest.raises(SimrealError, match="MuJoCo is missing"):
        planned(fingers(1))
