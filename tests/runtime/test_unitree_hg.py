"""The G1's messages and wirings, and the emulator's hoist."""

import time

import numpy as np
import pytest

from simreal._util.data import ENVS
from simreal.runtime.attitude import tilt_degrees
from simreal.runtime.deployment import require_confirmed
from simreal.runtime.drivers.unitree_dds import checksum
from simreal.runtime.drivers.unitree_messages import HG_LOW_CMD, HG_LOW_STATE
from simreal.runtime.wiring import load_wiring
from simreal.sim.model import load_spec
from simreal.twins.emulators.rig import Rig, build_plant


def offsets(layout, *names):
    return [layout.fields[name][1] for name in names]


def test_the_messages_have_the_maker_s_sizes_and_offsets():
    assert (HG_LOW_CMD.itemsize, HG_LOW_STATE.itemsize) == (1004, 2092)
    assert offsets(HG_LOW_CMD, "mode_machine", "motor_cmd", "crc") == [1, 4, 1000]
    assert offsets(HG_LOW_STATE, "mode_machine", "imu_state", "motor_state", "wireless_remote") == [9, 16, 72, 2032]
    assert offsets(HG_LOW_STATE["motor_state"].base, "tau_est", "temperature", "vol", "motorstate") == [16, 20, 24, 36]


def test_checksums_are_those_of_the_maker_s_rule():
    command = np.zeros((), HG_LOW_CMD)
    assert (checksum(command), checksum(np.zeros((), HG_LOW_STATE))) == (0xFE172F9F, 0xD64BB04A)
    command["mode_machine"] = 5
    for name, value in {"mode": 1, "q": 0.5, "kp": 40, "kd": 2}.items():
        command["motor_cmd"][name][:29] = value
    assert checksum(command) == 0x065F5FD3


def test_the_build_with_23_joints_keeps_the_slots_of_the_one_with_29():
    whole, fewer = (load_wiring(name)[0] for name in ("g1", "g1_23"))
    assert [joint.id for joint in whole.joints.values()] == list(range(29))
    assert len(fewer.joints) == 23
    assert all(joint == whole.joints[name] for name, joint in fewer.joints.items())
    assert not set(whole.driver["machines"]) & set(fewer.driver["machines"])
    require_confirmed(*load_wiring("g1_sim"))


def test_the_hoist_hangs_a_g1_then_stands_it_up_and_then_lets_it_fall():
    wiring, rng = load_wiring("g1")[0], np.random.default_rng(0)
    rig = Rig(build_plant(load_spec(ENVS / "g1.xml"), wiring, rng), wiring, rng)
    rig.is_on[:], rig.kp[:], rig.kd[:] = True, 60, 2

    def after(position, seconds):
        rig.work_hoist(position)
        for _ in range(round(seconds / 0.02)):
            rig.time = time.monotonic() - 0.0205
            rig.advance()
        return rig.hoist.load, rig.base.qpos[2]

    load, hanging = after("up", 1)
    assert load == pytest.approx(1, abs=0.1)
    load, standing = after("down", 2.5)
    assert load < 0.5
    assert tilt_degrees(rig.base.qpos[3:]) < 3
    assert 0.03 < hanging - standing < 0.12
    assert after("slack", 4)[1] < 0.5 * standing
