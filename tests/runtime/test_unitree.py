"""The Go2's wirings, and its driver against rivals for the motors, the remote, dead motors and the simulator."""

import json
import struct
import subprocess
from pathlib import Path

import mujoco
import numpy as np
import pytest
from buses import python_for

from simreal._util.data import ENVS
from simreal.runtime.deployment import require_confirmed
from simreal.runtime.drivers import unitree_motion as motion
from simreal.runtime.wiring import load_wiring

CAUSES = {
    "service": "motion service, 'normal', is active",
    "switcher": "does not answer CheckMode",
    "sender": "something else sends on rt/lowcmd",
    "remote": "the remote is silent",
    "chord": "L2+B was pressed",
    "select": "Select was pressed",
    "motor": "FR_calf_joint has stopped by itself",
}


@pytest.mark.parametrize("name", ["go2", "go2_sim"])
def test_the_wirings_have_the_go2_s_own_limits_and_lengths(name):
    wiring, _ = load_wiring(name)
    model = mujoco.MjModel.from_xml_path(str(ENVS / "go2.xml"))
    assert wiring.model == "simreal:go2.xml"
    for place, (key, joint) in enumerate(wiring.joints.items()):
        assert joint.id == place == model.actuator(key).id
        assert joint.range == pytest.approx(model.joint(key).range)
        assert joint.max_effort == model.actuator(key).forcerange[1]
        assert joint.max_speed == (15.7 if "calf" in key else 30.1)
        length = np.linalg.norm(model.body_pos[model.joint(key).bodyid])
        assert joint.link_length == (None if "hip" in key else pytest.approx(length))


def test_a_go2_that_was_confirmed_stays_so():
    wiring, _ = load_wiring("go2")
    assert wiring.checksum(wiring.build_driver()) == "0d3f36f9258efe8e"


def test_the_simulator_s_wiring_is_confirmed_for_its_own_address_only():
    wiring, path = load_wiring("go2_sim")
    require_confirmed(wiring, path)
    assert wiring.guard.voltage is None
    with pytest.raises(ValueError, match="has changed since it was confirmed"):
        require_confirmed(wiring.changed({"driver": {"interface": "eth0"}}), path)


def test_check_mode_is_laid_out_as_the_maker_s_requests_and_responses():
    identity = motion.Identity(7, motion.CHECK_MODE)
    request = motion.Request(motion.RequestHeader(identity, motion.Lease(0), motion.RequestPolicy(0, False)), "{}", [])
    assert request.serialize()[4:] == struct.pack("<3qi?3xI3sxI", 7, 1001, 0, 0, False, 3, b"{}\0", 0)
    response = motion.Response.deserialize(b"\0\1\0\0" + struct.pack("<2qiI3sxI", 7, 1001, 3104, 3, b"{}\0", 0))
    assert (response.header.identity, response.header.status.code, response.data) == (identity, 3104, "{}")
    assert motion.Request.__idl_typename__ == "unitree_api.msg.dds_.Request_"


@pytest.mark.slow
def test_a_go2_is_driven_only_while_it_is_free_whole_and_can_be_stopped(tmp_path):
    if not (python := python_for("unitree")):
        pytest.skip("needs a network namespace")
    script = Path(__file__).parents[1] / "support" / "unitree_drills.py"
    results = json.loads(subprocess.check_output([*python, script, tmp_path]))
    for case in ("healthy", "no remote", "no switcher", "simulator"):
        assert results[case]["message"] is None and is_damped(results[case]), case
    check_refusals(results)
    check_faults(results)
    check_fresh_stops(results)
    check_simulator(results)


def is_damped(status):
    return max(status["kp"]) == 0 < min(status["kd"])


def check_refusals(results):
    for fault in ("service", "switcher", "sender", "remote", "chord"):
        result = results[f"before {fault}"]
        assert CAUSES[fault] in result["message"]
        assert "No torque was switched on" in result["message"]
        assert result["commands"] == 0, fault
    for fault, cause in {"machine": "a locked waist", "linkage": "mode_pr"}.items():
        assert cause in results[f"g1 {fault}"]["message"]
        assert results[f"g1 {fault}"]["commands"] == 0


def check_faults(results):
    for fault in ("service", "sender", "remote", "chord", "select", "motor"):
        result = results[f"during {fault}"]
        assert CAUSES[fault] in result["message"].splitlines()[0]
        assert is_damped(result), fault
        assert ("CUT THE POWER" in result["message"]) == (fault in ("service", "sender"))
    assert "FR_calf_joint" in results["dead motor"]["message"]
    assert is_damped(results["dead motor"])


def check_fresh_stops(results):
    """A process that has sent nothing stops the robot of one that was killed, and drops none that a rival holds."""
    assert min(results["killed"]["kp"]) == 35
    rescued = results["rescued"]
    assert (rescued["faults"], rescued["is_sound"]) == ([], True)
    assert all(rescued["on"]) and is_damped(rescued)
    refused = results["released in service"]
    assert not refused["is_sound"] and CAUSES["service"] in refused["message"]
    assert refused["obeyed"] == rescued["obeyed"]


def check_simulator(results):
    assert results["simulator"]["commands"] > 1.5 * results["healthy"]["commands"]
    assert CAUSES["chord"] in results["simulator chord"]["message"]
    for case, advice in (("robot as simulator", "go2."), ("simulator as robot", "go2_sim")):
        assert f"the wiring {advice}" in results[case]["message"]
        assert results[case]["commands"] == 0
