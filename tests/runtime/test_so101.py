"""The SO-101 as its kit comes: the supply, LeRobot's calibration, and the arm's real travel."""

import json
from pathlib import Path

import numpy as np
import pytest
from buses import CHECKOUT, interface_of
from test_drivers import command, opened, served

from simreal import SimrealError
from simreal._util.presets import model_path
from simreal.runs.setup import resolve_task
from simreal.runtime.guard import Guard
from simreal.runtime.robot import WiredRobot
from simreal.runtime.wiring import load_wiring
from simreal.sim.model import load_spec

KP = 8.87
TRAVEL = [(760, 3340), (800, 3290), (930, 3130), (880, 3210), (0, 4095), (2020, 3460)]


def model_of(name):
    return load_spec(model_path(load_wiring(name)[0].model, Path())).compile()


def write_calibration():
    entries = {
        name: {"id": at + 1, "drive_mode": 0, "homing_offset": 0, "range_min": low, "range_max": high}
        for at, (name, (low, high)) in enumerate(zip(load_wiring("so101")[0].joints, TRAVEL, strict=True))
    }
    Path("arm.json").write_text(json.dumps(entries))
    return "arm.json"


@pytest.mark.parametrize(("volts", "p"), [(5, 24), (7.4, 16)])
def test_the_stiffness_is_the_bundle_s_on_any_supply(volts, p):
    with served("so101", emulated_volts=volts) as (device, wiring), opened(wiring) as driver:
        assert not device.rig.is_on.any()
        promised, _ = driver.gains(*command(kp=KP)[1:3])
        driver.enable(command(kp=KP))
        assert [table[21] for table in device.tables] == [p] * 6
        assert device.rig.kp == pytest.approx(promised, rel=1e-3)
        assert device.rig.kp == pytest.approx(np.full(6, KP), rel=0.02)
        assert device.rig.most_torque[4:] == pytest.approx(np.array([0.97, 0.5]) * volts * 1.21 / 2.68)


def test_servos_that_the_model_does_not_describe_are_refused_until_the_wiring_says_so():
    gains = command(kp=KP)[1:3]
    with served("so101", emulated_volts=12) as (device, wiring):
        with opened(wiring) as driver, pytest.raises(SimrealError, match="At 12 V"):
            driver.gains(*gains)
        device.tables[1].put(48, "H", 300)
        wiring = wiring.changed({"driver": {"kp_per_p": 1.1}})
        with opened(wiring) as driver, pytest.raises(SimrealError, match=r"shoulder_lift is limited to 0\.3"):
            driver.gains(*gains)
        with opened(wiring.changed({"driver": {"torque_limits": {"shoulder_lift": 0.3}}})) as driver:
            assert driver.gains(*gains)[0] == pytest.approx(np.full(6, 8.8))


def test_an_arm_folded_on_its_stops_is_in_range_and_its_closed_jaw_is_the_model_s():
    with served("so101", calibration=write_calibration()) as (device, wiring), opened(wiring) as driver:
        for joint, angle in {"shoulder_lift": -3, "elbow_flex": 3, "wrist_flex": 3, "gripper": -1}.items():
            device.rig.move(joint, angle)
        state = WiredRobot(wiring, 1).in_model_terms(driver.read())
    assert state.position[[1, 2, 3, 5]] == pytest.approx([-1.91, 1.687, 1.787, -0.1745], abs=2e-3)
    Guard(wiring, interface_of(wiring.driven)).inspect(state)


def test_a_wiring_without_low_stops_keeps_its_zeros_and_its_checksum():
    driver = {"name": "feetech", "port": "", "calibration": write_calibration()}
    wiring = load_wiring("so101")[0].model_copy(update={"driver": driver})
    assert wiring.build_driver().centre.tolist() == np.mean(TRAVEL, 1).tolist()
    assert wiring.checksum(wiring.build_driver()) == "2cc9c4384745a37e"


def test_every_servo_of_the_model_can_be_sent_over_its_whole_range():
    model = model_of("so101")
    ranges = model.jnt_range[model.actuator_trnid[:, 0]]
    assert model.actuator_ctrlrange.tolist() == ranges.tolist() == load_wiring("so101")[0].each("range").tolist()


def test_arm_reach_asks_for_no_more_speed_than_the_kit_s_supply_gives():
    task = resolve_task("arm_reach").task
    assert 0 < task.max_speed < 0.6 * 0.97 * 5 / 1.21
    assert "last_action" not in str(task.observation)  # through it, a target can swing to and fro at that limit


@pytest.mark.parametrize(("name", "count"), [("so101", 2), ("go1_ros2", 8), ("go2", 8)])
def test_link_lengths_are_the_model_s(name, count):
    model, joints = model_of(name), load_wiring(name)[0].joints
    lengths = {joint: wired.link_length for joint, wired in joints.items() if wired.link_length is not None}
    assert len(lengths) == count
    for joint, length in lengths.items():
        assert length == pytest.approx(np.linalg.norm(model.body_pos[model.joint(joint).bodyid]), abs=1e-4)


@pytest.mark.parametrize(("servo", "p"), [(["servo=sts3215", "servo.volts=5"], 32), (["servo=xl330"], 400)])
def test_an_arm_with_a_named_servo_has_gains_that_its_driver_can_set(cli, servo, p):
    urdf = CHECKOUT / "tests/cases/tool-on-the-moving-jaw/arm.urdf"
    status, output, errors = cli("new", f"robot={urdf}", "template=reach", *servo, "out=arm")
    assert status == 0, errors
    assert f"at P = {p} and 5 V" in output
    environment = resolve_task("arm").environment(1, 0)
    assert bool(environment.actuators.gearboxes) == (p == 400)
    outputs = environment.interface.outputs
    with served("arm") as (_, wiring), opened(wiring) as driver:
        assert driver.gains(np.array(outputs.kp), np.array(outputs.kd))[0] == pytest.approx(outputs.kp, rel=0.01)
    assert wiring.each("kd") == pytest.approx(outputs.kd, rel=0.01)
    assert not any(joint.guessed for joint in wiring.joints.values())
