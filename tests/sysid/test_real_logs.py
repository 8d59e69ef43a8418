"""Logs with the flaws that real ones have. Each is of a simulated hinge, with damping 0.1 and a delay of 10 ms."""

import json
from pathlib import Path

import numpy as np
import pytest
from helpers import environment_of, hold

import simreal
from simreal import SimrealError
from simreal._util.presets import model_path
from simreal.sim.actuators import load_friction
from simreal.sim.model import load_spec
from simreal.sysid.recordings.columns import Columns, Units
from simreal.sysid.recordings.formats import read_sheet
from simreal.sysid.recordings.recording import RecordingReader

CASES = Path(__file__).parents[1] / "cases"
LEROBOT = CASES / "lerobot-units"
BY_TOPIC = {"command": "/commands"}


@pytest.mark.parametrize(
    ("case", "log", "columns"),
    [
        ("bag-in-simulated-time", "bag", BY_TOPIC),
        ("bag-with-a-service-event", "bag", BY_TOPIC),
        ("trajectory-controller-bag", "bag", {}),
        ("two-publishers-of-joint-states", "bag", BY_TOPIC),
        ("two-publishers-of-joint-states", "bag_positions_only", BY_TOPIC | {"joint_vel": []}),
        ("lerobot-names-in-a-nested-list", "dataset", {}),
    ],
)
def test_the_hidden_values_are_found(case, log, columns):
    result = simreal.identify(
        CASES / case / "model.xml", logs=[CASES / case / log], columns=columns, fit=["damping", "action_delay"]
    )
    assert result["held_out"]["rms"] < 1e-3
    assert load_spec(result["out"] / "model.xml").compile().dof_damping[0] == pytest.approx(0.1, rel=0.03)
    assert any("not measured" in each for each in result["warnings"]) == ("lerobot" in case)


def test_a_topic_that_is_skipped_is_named_where_a_column_is_missed():
    case = CASES / "bag-with-a-service-event"
    with pytest.raises(SimrealError, match=r"not read: .*_service_event"):
        simreal.identify(case / "model.xml", logs=[case / "bag"])


def read_so101(dataset, calibration=None, unit=None):
    model = load_spec(model_path("simreal:so101.xml", Path())).compile()
    reader = RecordingReader(read_sheet(LEROBOT / dataset), Columns(), Units(joint_pos=unit), model, calibration)
    return np.vstack([each.position for each in reader.recordings()])


@pytest.mark.parametrize(
    ("dataset", "unit", "wrong"), [("degrees", "deg", "signed_percent"), ("percent", "signed_percent", "deg")]
)
def test_lerobot_s_units_are_found_and_agree_with_the_servos_ticks(dataset, unit, wrong):
    servos = json.loads((LEROBOT / "calibration.json").read_text()).values()
    low, high = np.transpose([(servo["range_min"], servo["range_max"]) for servo in servos])
    angles = (np.load(LEROBOT / f"{dataset}_ticks.npy") - [*((low + high) / 2)[:5], low[5]]) * np.pi / 2048
    angles[:, 5] -= 0.1745
    for given in ({"calibration": LEROBOT / "calibration.json"}, {}, {"unit": unit}):
        found = read_so101(dataset, **given)  # the ticks were read a moment later
        assert np.abs(np.median(found - angles, axis=0)).max() < 0.002
        assert found[60:].std(0) == pytest.approx(angles[60:].std(0), rel=0.01)
    with pytest.raises(SimrealError, match=f"is in {unit}, not {wrong}"):
        read_so101(dataset, unit=wrong)


def test_another_arm_s_calibration_is_refused():
    servos = json.loads((LEROBOT / "calibration.json").read_text())
    servos["elbow_flex"]["range_max"] += 200
    Path("other.json").write_text(json.dumps(servos))
    with pytest.raises(SimrealError, match="elbow_flex were made with another range"):
        read_so101("percent", Path("other.json"))


def test_friction_that_grows_with_the_load_is_found_and_reaches_training():
    plain = (CASES / "bag-in-simulated-time/model.xml").read_text().replace('mass="0.2"', 'mass="2"')
    geared = plain.replace("<actuator>", '<custom><numeric name="load_friction" data="0.3"/></custom><actuator>')
    robot = environment_of(geared, dt=0.005)
    time = np.arange(1200) * 0.005
    commands = 0.8 * np.sin(2 * time) + 0.3 * np.sin(time**2)
    angles = [0, *(hold(robot, 1, command / 1.5).item() for command in commands[:-1])]
    np.savetxt("log.csv", np.transpose([time, angles, commands]), delimiter=",", header="time,q,u", comments="")
    Path("plain.xml").write_text(plain)
    result = simreal.identify("plain.xml", logs=["log.csv"], columns={"joint_pos": "q", "command": "u"})
    assert result["parameters"]["load_friction_elbow"]["value"] == pytest.approx(0.3, abs=0.05)
    assert "grows with the load" in result["warnings"][0]
    assert load_friction(load_spec(result["out"] / "model.xml").compile()) == pytest.approx(0.3, abs=0.05)
    assert "load_friction_elbow" in (result["out"] / "randomization.yaml").read_text()
