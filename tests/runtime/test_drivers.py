"""Drivers and emulators against the manuals' packets and the makers' SDKs, so that they cannot share a mistake."""

import ctypes
import errno
import json
import os
import struct
import subprocess
import threading
import time
import tty
from contextlib import closing, contextmanager
from pathlib import Path

import can
import dynamixel_sdk
import numpy as np
import pytest
import scservo_sdk
import serial
from exports import STRICT
from hypothesis import given
from hypothesis import strategies as st

from simreal import BusError, Command, SimrealError
from simreal._util.data import HARDWARE
from simreal._util.presets import import_class, model_path
from simreal.runtime.drivers import can_mit, feetech, serial_link
from simreal.runtime.drivers import unitree_dds as dds
from simreal.runtime.drivers import unitree_messages as unitree
from simreal.runtime.drivers.base import WrappingClock
from simreal.runtime.preflight import check_robot
from simreal.runtime.robot import WiredRobot
from simreal.runtime.wiring import load_wiring, shipped_wirings
from simreal.sim.model import load_spec, weld
from simreal.twins.emulators.rig import Rig, build_plant
from simreal.twins.emulators.serial_link import Device as EmulatedBoard

PATIENT = {"timeout": 1.0}


def rig_of(wiring):
    rng = np.random.default_rng(0)
    return Rig(build_plant(load_spec(model_path(wiring.model, Path())), wiring, rng), wiring, rng)


@contextmanager
def served(name, **driver):
    """An emulator in a thread, and the wiring that leads to it."""
    wiring, _ = load_wiring({"name": name, "driver": PATIENT | driver})
    emulator = import_class(f"simreal.twins.emulators.{wiring.driver['name']}:Device")
    device = emulator(rig_of(wiring), wiring.build_driver().config)
    done = threading.Event()
    thread = threading.Thread(target=lambda: [device.tick() for _ in iter(done.is_set, True)])
    thread.start()
    try:
        yield device, wiring.changed({"driver": device.address})
    finally:
        done.set()
        thread.join()
        device.close()


@contextmanager
def opened(wiring):
    with closing(wiring.build_driver()) as driver:
        driver.open()
        yield driver


def assert_refused(wiring, message, error=SimrealError):
    with pytest.raises(error, match=message), opened(wiring):
        pass


def sdk_port(sdk, device):
    port = sdk.PortHandler(device.address["port"])
    port.openPort()
    deadline = time.monotonic() + 20
    port.isPacketTimeout = lambda: time.monotonic() > deadline
    return port


def answers(port, request, expected):
    port.write(bytes.fromhex(request))
    return port.read(len(bytes.fromhex(expected))) == bytes.fromhex(expected)


def command(position=0.0, kp=0.0, kd=0.0, effort=0.0, joints=6):
    return Command(*(np.zeros(joints) + each for each in (position, kp, kd, effort)))


@pytest.mark.parametrize("name", shipped_wirings())
def test_shipped_wirings_fit_their_models_and_only_a_simulator_s_is_confirmed(name):
    wiring, _ = load_wiring(name)
    weld(spec := load_spec(model_path(wiring.model, Path())), wiring.welded)
    model = spec.compile()
    is_simulator = (wiring.emulated, wiring.driver.get("interface")) == (True, "lo")
    assert (wiring.confirmed is not None) == is_simulator
    assert len(wiring.driven) == model.nu
    for joint, wired in wiring.joints.items():
        low, high = model.joint(joint).range
        assert wired.positive or is_simulator
        assert low == high or low <= wired.range[0] <= wired.reference <= wired.range[1] <= high


def test_feetech_frames_are_the_manual_s():
    assert feetech.encode(1, 2, bytes([56, 2])).hex(" ") == "ff ff 01 04 02 38 02 be"
    sync_write = bytes.fromhex("2a 02 01 00 08 02 00 04")
    assert feetech.encode(0xFE, 0x83, sync_write).hex(" ") == "ff ff fe 0a 83 2a 02 01 00 08 02 00 04 39"
    with served("so101") as (device, _), serial.Serial(device.address["port"], timeout=2) as port:
        assert answers(port, "ff ff 01 02 01 fb", "ff ff 01 02 00 fc")


def test_feetech_s_sdk_and_our_driver_see_the_same_servos():
    with served("so101") as (device, wiring):
        device.rig.move("shoulder_lift", -0.5)
        device.rig.data.qvel[device.rig.dofs[1]] = -50 * 2 * np.pi / 4096
        port = sdk_port(scservo_sdk, device)
        sdk = scservo_sdk.sms_sts(port)
        assert sdk.ping(2) == (777, 0, 0)
        assert sdk.ReadPosSpeed(2) == (2048 - 326, -50, 0, 0)
        with opened(wiring) as driver:
            state = driver.read()
            assert (state.position[1], state.velocity[1]) == pytest.approx((-0.5, -0.0767), abs=1e-3)
            assert not state.enabled.any()
            assert state.voltage[0] == 5
            driver.enable(command(position=0.25, kp=8.87))
        assert [sdk.read1ByteTxRx(3, at)[0] for at in (7, 22, 23, 41, 85)] == [0, 32, 0, 254, 254]  # as LeRobot sets
        assert [sdk.read2ByteTxRx(6, at)[0] for at in (16, 48, 28)] == [500, 500, 250]
        assert [sdk.read1ByteTxRx(6, 36)[0], sdk.read2ByteTxRx(5, 16)[0], sdk.read2ByteTxRx(5, 48)[0]] == [
            25,
            1000,
            1000,
        ]
        assert [sdk.read2ByteTxRx(3, 42)[0], sdk.read1ByteTxRx(3, 21)[0], sdk.read1ByteTxRx(3, 40)[0]] == [2211, 24, 1]
        port.closePort()


def test_lerobot_s_calibration_moves_the_zero_and_its_offset_is_not_applied_twice():
    names = list(load_wiring("so101")[0].joints)
    entries = {
        name: {"id": at, "drive_mode": 0, "homing_offset": -900 + 300 * at, "range_min": 700, "range_max": 3100}
        for at, name in enumerate(names, start=1)
    }
    Path("arm.json").write_text(json.dumps(entries))
    with served("so101", calibration="arm.json") as (device, wiring):
        with opened(wiring) as driver:
            assert driver.read().position[0] == 0
            assert device.tables[0].get(56, "H") == 1900
            driver.write(command(position=3, kp=8.87))
            driver.read()  # a write gets no reply, so only this shows that it has arrived
            assert device.tables[0].get(42, "H") == 3100
            confirmed = wiring.checksum(driver)
        entries["elbow_flex"]["homing_offset"] = 5
        Path("arm.json").write_text(json.dumps(entries))
        assert wiring.checksum(wiring.build_driver()) != confirmed
        assert_refused(wiring, "elbow_flex holds the homing offset 0")


@pytest.mark.parametrize("name", ["so101", "dynamixel_arm"])
def test_a_servo_that_is_missing_or_of_another_model_is_refused(name):
    with served(name) as (_, wiring):
        assert_refused(wiring.changed({"driver": {"models": [1]}}), "model")
        moved = wiring.changed({"joints": {"gripper": {"id": 9}}, "driver": {"timeout": 0.2}})
        assert_refused(moved, r"from gripper \(id 9\)", BusError)


@pytest.mark.parametrize("name", ["so101", "furuta_serial"])
def test_a_late_reply_is_not_taken_for_the_next(name):
    with served(name, timeout=0.35) as (device, wiring), opened(wiring) as driver:
        device.inject("late")  # each now comes while the one after it is awaited
        for _ in range(2):
            with pytest.raises(BusError):
                driver.read()


def test_the_dynamixel_emulator_gives_the_manual_s_replies_and_stuffs():
    head = "ff ff fd 00 "
    position = head + "01 08 00 55 00 a6 00 00 00 8c c0"
    with served("dynamixel_arm", models=[1030]) as (device, wiring):
        with serial.Serial(device.address["port"], timeout=2) as port:
            device.rig.move("shoulder_pan", (166 - 2048) * np.pi / 2048)
            assert answers(port, head + "01 03 00 01 19 4e", head + "01 07 00 55 00 06 04 26 65 5d")
            assert answers(port, head + "01 07 00 02 84 00 04 00 1d 15", position)
            assert answers(port, head + "01 09 00 03 74 00 00 02 00 00 ca 89", head + "01 04 00 55 00 a1 0c")
            port.write(bytes.fromhex(head + "fe 11 00 83 74 00 04 00 01 96 00 00 00 02 aa 00 00 00 82 87"))
            assert answers(port, head + "fe 09 00 82 84 00 04 00 01 02 ce fa", position)
            assert [table.get(116, "i") for table in device.tables[:2]] == [150, 170]

        # A current of -1 followed by a velocity of -3 spells the header.
        device.rig.torque[0] = -0.005
        device.rig.data.qvel[0] = -3 * 0.229 * np.pi / 30
        port = sdk_port(dynamixel_sdk, device)
        data, result, _ = dynamixel_sdk.PacketHandler(2.0).readTxRx(port, 1, 126, 10)
        port.closePort()
        assert (result, struct.unpack("<hii", bytes(data))) == (0, (-1, -3, 166))
        with opened(wiring) as driver:
            state = driver.read()
            assert (state.load[0], state.velocity[0]) == pytest.approx((-1, -0.0719), abs=1e-4)


def test_a_dynamixel_takes_torque_as_current():
    with served("dynamixel_arm", torque_per_unit=0.005, watchdog=2) as (device, wiring):
        limits = {name: {"max_effort": 1} for name in wiring.joints}
        with opened(wiring.changed({"accepts": "torque", "stop": "release", "joints": limits})) as driver:
            driver.enable(command(effort=-0.2))
            assert (device.tables[0][11], device.tables[0].get(102, "h"), device.rig.effort[0]) == (0, -40, -0.2)
            assert driver.stop(None) == []
            assert not device.rig.is_on.any()


def test_a_dynamixel_s_p_makes_up_for_its_supply():
    with served("dynamixel_arm", emulated_volts=10, watchdog=2) as (device, wiring), opened(wiring) as driver:
        driver.enable(command(kp=8.87))
        assert (device.tables[0].get(84, "H"), device.rig.kp[0]) == pytest.approx((451, 8.87), abs=0.01)


def test_mit_frames_are_those_of_an_independent_driver():
    dm4310 = can_mit.Ranges(position=12.5, velocity=30, torque=10)
    assert can_mit.encode(dm4310, 0, 0, 0, 0, 0).hex(" ") == "7f ff 7f f0 00 00 07 ff"
    assert can_mit.encode(dm4310, 1, -2, 10, 0.5, 1.5).hex(" ") == "8a 3c 77 70 51 19 99 32"
    assert can_mit.decode(dm4310, bytes.fromhex("11 8a 3c 77 79 32")) == pytest.approx((1, -2, 1.5), abs=0.015)
    assert not can_mit.encode(dm4310, *[1e9] * 5).startswith(b"\xff" * 7)
    with served("pendulum_can", ranges=dm4310.model_dump()) as (device, _):
        with serial.Serial(device.address["channel"], timeout=2) as port:
            port.write(b"t00188A3C777051199932\r")
            assert port.read(22).startswith(b"t0008017FFF7FF7FF")
        assert device.rig.law[:, 0] == pytest.approx([1, 10, 0.5, 1.5 + 0.5 * -2], rel=0.015)  # torque + kd × speed


def test_a_damiao_motor_with_other_ranges_is_refused():
    with served("pendulum_can", maker="damiao") as (_, wiring):
        assert_refused(wiring.changed({"driver": {"ranges": {"torque": 10}}}), "torque range is 12")


def test_a_damiao_motor_must_be_in_mit_mode_and_on_to_confirm_a_stop():
    with served("pendulum_can", maker="damiao", watchdog=5) as (device, wiring):
        with opened(wiring) as driver:
            damping = command(kd=1, joints=1)
            assert driver.stop(damping) == ["pendulum"]
            driver.enable(damping)
            assert driver.stop(damping) == []
        device.control_mode = 3
        assert_refused(wiring, "control mode 3")


def test_a_full_can_queue_is_waited_for(monkeypatch):
    with served("pendulum_can") as (_, wiring), opened(wiring) as driver:
        send = driver.bus.send
        full = [can.CanOperationError("full", errno.ENOBUFS)] * 3

        def send_when_there_is_room(*arguments):
            if full:
                raise full.pop()
            send(*arguments)

        monkeypatch.setattr(driver.bus, "send", send_when_there_is_room)
        assert driver.read().temperature.tolist() == [32]
        assert not full


@pytest.mark.parametrize(
    ("name", "register", "message"),
    [
        ("so101", (18, "B", 0x1C), "whole turns"),
        ("so101", (18, "B", 0x08), "50 times too low"),
        ("dynamixel_arm", (20, "i", -2000), "homing offset -2000"),
    ],
)
def test_a_servo_whose_readings_and_goals_would_differ_is_refused(name, register, message):
    with served(name) as (device, wiring):
        device.tables[1].put(*register)
        assert_refused(wiring, message)


@pytest.mark.parametrize(("name", "limit", "torque"), [("so101", (9, "H"), 40), ("dynamixel_arm", (52, "I"), 64)])
def test_a_servo_outside_its_own_limits_is_a_fault_and_a_limp_one_confirms_no_hold(name, limit, torque):
    with served(name) as (device, wiring):
        device.tables[0].put(*limit, 2200)
        with opened(wiring) as driver:
            assert driver.read().faults == ["shoulder_pan is at tick 2048, outside the servo's 2200 to 4095"]
            driver.enable(holding := command(kp=8.87))
            assert driver.stop(holding) == []
            device.store = lambda *_: 0
            device.tables[2][torque] = 0
            assert driver.stop(holding) == ["elbow_flex"]


@pytest.mark.parametrize(("name", "offset"), [("so101", (31, "H")), ("dynamixel_arm", (20, "i"))])
def test_zeros_that_were_rewritten_in_the_servos_need_a_new_calibration(name, offset):
    with served(name) as (device, wiring):
        with opened(wiring) as driver:
            robot = WiredRobot(wiring.changed({"stored_zeros": driver.stored_zeros}), 1)
        device.tables[3].put(*offset, 300)
        with closing(robot.driver), pytest.raises(SimrealError, match="zeros stored in the robot"):
            robot.driver.open()
            check_robot(None, robot)


def test_an_emulated_board_takes_no_speed_from_being_put_somewhere():
    wiring, _ = load_wiring("furuta_serial")
    plant = rig_of(wiring)
    with closing(EmulatedBoard(plant, wiring.build_driver().config)) as board:
        board.listen(0)
        plant.move("arm", 1)
        board.listen(0)
    assert board.motion[0].tolist() == pytest.approx([1, 0], abs=0.01)


def test_the_link_s_c_side_serves_the_driver_and_stops_by_itself():
    link = HARDWARE / "link"
    board_end, host_end = os.openpty()
    sources = [link / "simreal_link.c", Path(__file__).parents[1] / "support" / "link_board.c"]
    subprocess.run(["cc", *STRICT, "-fsanitize=undefined", "-fno-sanitize-recover", f"-I{link}", *sources], check=True)
    tty.setraw(host_end)
    settings = PATIENT | {"port": os.ttyname(host_end), "watchdog": 0.5}
    wiring, _ = load_wiring({"name": "furuta_serial", "driver": settings})
    with subprocess.Popen("./a.out", stdin=board_end, stdout=board_end) as board:
        try:
            with opened(wiring) as driver:
                driver.write(command(effort=1, joints=2))
                state = driver.read()
                assert (state.velocity[0], state.position[1], state.gyro[2], state.enabled[0]) == (0, 1.25, 0.5, False)
                driver.enable(command(effort=-2, joints=2))
                corrupt = serial_link.encode(serial_link.RELEASE, 0, b"")[:-1] + b"\0"
                os.write(host_end, b"\xa5\xa5\x5a\x01\x00\xff\xff" + corrupt)
                assert driver.read().velocity[0] == -2
                driver.write(command(effort=4.5, joints=2))
                assert driver.read().faults == ["the board: error bit 1"]
                while (state := driver.read()).enabled[0]:  # reads do not feed the watchdog
                    time.sleep(0.02)
                assert (state.velocity[0], state.faults) == (0, ["the board: its watchdog ran out"])
                assert driver.stop(command(effort=1, joints=2)) == ["arm", "pendulum"]
                driver.enable(command(effort=1, joints=2))
                driver.write(command(effort=np.nan, joints=2))
                assert not driver.read().enabled[0]
            assert_refused(wiring.changed({"accepts": "torque"}), "another kind")
        finally:
            board.kill()
            os.close(board_end)
            os.close(host_end)


@given(st.binary(min_size=812, max_size=812))
def test_unitree_s_checksum_is_the_bitwise_one(content):
    crc = 0xFFFFFFFF
    for word in struct.unpack("<202I", content[:808]):
        crc ^= word
        for _ in range(32):
            crc = ctypes.c_uint32(crc << 1).value ^ (0x04C11DB7 if crc >> 31 else 0)
    assert dds.checksum(np.frombuffer(content, unitree.LOW_CMD).reshape(())) == crc


def test_unitree_s_messages_have_the_maker_s_sizes_and_survive_the_wire():
    assert (unitree.LOW_CMD.itemsize, unitree.LOW_STATE.itemsize) == (812, 1180)
    record = np.zeros((), unitree.LOW_CMD)
    record["motor_cmd"]["kp"][1] = 35
    record["led"][3] = 7
    assert struct.unpack_from("<f", record.data, 24 + 36 + 16) == (35,)
    kind = dds.dds_type(unitree.LOW_CMD)
    back = dds.to_record(kind.deserialize(dds.to_message(record).serialize()), unitree.LOW_CMD)
    assert bytes(back.data) == bytes(record.data)
    assert kind.__idl_typename__ == "unitree_go.msg.dds_.LowCmd_"


def test_a_wrapping_clock_goes_on_and_can_step_back():
    clock = WrappingClock(2**15, 1)
    assert [clock(count) for count in (32760, 32767, 4, 2, 20000)] == [0, 7, 12, 10, 20008]
