"""External inputs beside a robot's bus: what reaches the controller, and how soon a bad source stops the robot."""

import json
import re
import socket
import subprocess
import threading
import time
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

import mujoco
import numpy as np
import pytest
from buses import CHECKOUT, Swaying, emulated, interface_of, python_for
from hand_eye import find_camera
from PIL import Image

import simreal
from simreal import SimrealError
from simreal.runs.setup import resolve_task
from simreal.runtime import attitude
from simreal.runtime.commands import CommandSource
from simreal.runtime.deployment import Options, run_deployment
from simreal.runtime.drivers.base import State
from simreal.runtime.faults import Fault
from simreal.runtime.guard import Guard
from simreal.runtime.monitors import InputMonitor
from simreal.runtime.sources.catalog import source_configs
from simreal.runtime.sources.marker import Marker, MarkerConfig
from simreal.runtime.sources.marker_cube import cells_of
from simreal.runtime.sources.watch import watching
from simreal.runtime.wiring import load_wiring
from simreal.spec.interface import UNBOUNDED, CameraSpec, Input
from simreal.tasks.description import furnished_spec
from simreal.twins.emulators.webcam import film_markers, webcam_pose

POSE = {"object_pos": [0.2, 0, 0.015], "object_orientation": [1, 0, 0, 0]}
INPUTS = {"object_pos": Input(list("xyz"), "external"), "object_orientation": Input(list("wxyz"), "external")}
PATIENT = {"guard": {"stale_periods": 100, "ramp_seconds": 0.1}}
SLOW_BUS = "robot.driver.timeout=0.5"  # other tests hold the cores
FUNCTION = """
import os, time

def find():
    if os.path.exists({broken!r}):
        {then}
    return {pose}
"""


def tracking(interface, inputs=INPUTS):
    return replace(interface, inputs=interface.inputs | inputs)


@contextmanager
def watched(needed=INPUTS, **settings):
    with watching(source_configs({"tracker": settings}), tracking(interface_of(["a"]), needed)) as (watch,):
        yield watch


@contextmanager
def tracker():
    """It keeps sending the last of its messages, unless that is None."""
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    messages, is_done = [json.dumps(POSE)], threading.Event()

    def send():
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as sender:
            sender.bind(("127.0.0.1", 0))
            while not is_done.wait(0.01):
                if (message := messages[-1]) is not None:
                    sender.sendto(message.encode(), ("127.0.0.1", port))

    (thread := threading.Thread(target=send)).start()
    try:
        yield port, messages
    finally:
        is_done.set()
        thread.join()


def read_until_a_fault(watch):
    for _ in range(500):
        watch.read()
        time.sleep(0.01)


@pytest.mark.parametrize(
    ("message", "words"),
    [
        (None, "no object_pos for over 0.5 s"),
        ('{"object_pos": [0.2, 0, 0.015]}', "no object_orientation for over"),
        ("x=0.2", "not JSON"),
        ("[" * 50_000, "not JSON"),
        ("[0.2, 0, 0]", "other than a mapping"),
        ('{"object_pos": [0.2, NaN, 0]}', "not 3 finite numbers"),
        ('{"object_pos": [0.2, 0]}', "not 3 finite numbers"),
        ('{"object_pos": ["0.2", 0, [0]]}', "not 3 finite numbers"),
        ('{"object_pos": [200, 0, 15]}', "has jumped"),
        ('{"object_orientation": [0, 0, 0, 0]}', "not a unit quaternion"),
    ],
    ids=range(10),
)
def test_datagrams_are_read_until_they_stop_or_make_no_sense(message, words):
    with tracker() as (port, messages), watched(name="udp", port=port) as watch:
        assert {name: values.tolist() for name, values in watch.read().items()} == POSE
        messages.append(message)
        with pytest.raises(Fault, match=words):
            read_until_a_fault(watch)


@pytest.mark.parametrize(("then", "words"), [("time.sleep(2)", "has not returned it"), ("1 / 0", "ZeroDivisionError")])
def test_a_function_that_hangs_or_raises_is_a_fault(then, words):
    Path("mine.py").write_text(FUNCTION.format(broken=str(Path("broken").absolute()), then=then, pose=POSE))
    with watched(name=f"{Path('mine.py').absolute()}:find", max_age=0.3) as watch:
        assert watch.read()["object_pos"].tolist() == POSE["object_pos"]
        Path("broken").touch()
        with pytest.raises(Fault, match=words):
            read_until_a_fault(watch)


def test_a_camera_gives_the_middle_of_its_frame_in_red_green_and_blue():
    frame = np.zeros((48, 64, 3), np.uint8)
    frame[:24, 8:32, 0] = frame[:, :8] = 255
    Image.fromarray(frame).save("frame.png")
    with watched(
        CameraSpec(name="any", size=16).inputs, name="camera", device="frame.png", resolution=[64, 48], max_age=5
    ) as watch:
        picture = watch.read()["image"].reshape(16, 16, 3)
    assert (picture[:8, :8] == [255, 0, 0]).all()
    assert picture.sum() == 64 * 255


@pytest.mark.parametrize(
    ("sources", "words"),
    [
        ({"a": {"name": "upd"}}, "udp"),
        ({"a": {"name": "udp", "host": "example"}}, "sources.a.host"),
        ({"a": {"name": "udp"}, "b": {"name": "marker"}}, "two sources"),
        ({"a": {"name": "udp", "inputs": ["joint_pos"]}}, "besides the robot"),
    ],
)
def test_a_wiring_with_bad_sources_is_refused(sources, words):
    with pytest.raises(SimrealError, match=words):
        load_wiring({"name": "so101", "sources": sources})


def test_an_object_far_from_where_training_had_it_is_a_fault():
    monitor = InputMonitor(tracking(interface_of(["a"])), {"object_pos.x": (0.15, 0.29)})
    monitor.check(State(np.zeros(1), np.zeros(1), external={"object_pos": np.array([0.3, 0, 0])}))
    with pytest.raises(Fault, match="out of reach"):
        monitor.check(State(np.zeros(1), np.zeros(1), external={"object_pos": np.array([0.0, 0, 0])}))


def test_a_hold_after_a_fault_keeps_the_grip_and_nothing_else():
    wiring = load_wiring("so101")[0]
    interface = interface_of(wiring.driven, kp=9)
    guard = Guard(wiring, replace(interface, outputs=replace(interface.outputs, max_lead=[UNBOUNDED] * 5 + [0.03])))
    state = State(np.full(6, 0.2), np.zeros(6))
    guard.at_rest(state)
    guard.limit(np.full(6, 0.1), state)
    assert guard.stopping(state).position == pytest.approx([0.2] * 5 + [0.17])


@pytest.mark.parametrize("message", [None, "nonsense"])
def test_a_bad_source_stops_a_feetech_arm_holding_within_its_age_and_two_periods(message):
    with emulated(Path("arm"), "robot=so101", SLOW_BUS) as arm, tracker() as (port, messages):
        wiring, path = load_wiring(
            {"name": "arm", "sources": {"t": {"name": "udp", "port": port, "max_age": 0.4}}} | PATIENT
        )
        law = Swaying(wiring, 0.04, lambda step: messages.append(message) if step == 3 else None)
        law.interface = tracking(law.interface)
        with pytest.raises(Fault, match=r"the source t has (.|\n)* hold, confirmed"):
            run_deployment(law, wiring, path, CommandSource(), Options(seconds=5, start=True), Path("log"))
        assert law.steps - 3 <= (0 if message else 10) + 2
        assert all(arm.say()["on"])


def test_the_printed_sheet_has_each_marker_where_it_folds_to_its_face():
    sheet = (CHECKOUT / "hardware/marker_cube.svg").read_text()
    from_the_top = [(0, 0), (1, 0), (-1, 0), (0, -1), (0, 1), (2, 0)]
    for marker, outline in re.findall(r'id="marker(\d)" d="([^"]*)"', sheet):
        corners = np.array(re.findall(r"M(\d+) (\d+)", outline), dtype=int)
        cells = (corners - [48, 53] - 30 * np.array(from_the_top[int(marker)])) / 4
        assert cells[:, ::-1].tolist() == np.argwhere(cells_of(int(marker))).tolist()
    assert sheet.count('id="marker') == 6


def test_a_cube_is_found_in_rendered_frames_on_any_face_and_not_when_it_is_away():
    setup = resolve_task("arm_lift")
    spec, config = furnished_spec(setup.definition.cls, setup.task), MarkerConfig(name="marker", device="frame.bmp")
    config = config.model_copy(update={"pose": webcam_pose(spec, config.resolution)})
    source, qpos, rng = Marker(config, {}), spec.compile().key("home").qpos.copy(), np.random.default_rng(0)
    source.open()
    with closing(film_markers(spec, config, config.pose)) as camera:

        def found():
            Image.frombytes("RGB", config.resolution, camera.shoot(qpos[None], []).tobytes()).save("frame.bmp")
            return source.receive()

        for roll, pitch in [(0, 0), (90, 0), (180, 0), (270, 0), (0, 90), (0, 270)]:
            qpos[-7:-5] = rng.uniform([0.16, -0.1], [0.28, 0.1])
            mujoco.mju_euler2Quat(qpos[-4:], np.radians([roll, pitch, rng.uniform(0, 360)]), "XYZ")
            pose = found()
            assert pose["object_pos"] == pytest.approx(qpos[-7:-4], abs=0.003)
            assert attitude.to_matrix(pose["object_orientation"]) == pytest.approx(
                attitude.to_matrix(qpos[-4:]), abs=0.06
            )
        assert source.receive() is None
        qpos[-6] = 1
        assert found() is None
        assert "does not see" in source.silence


def test_a_marker_source_needs_its_camera_found_first():
    with watched(name="marker") as watch, pytest.raises(Fault, match="only=camera"):
        watch.read()
    with pytest.raises(SimrealError, match="no marker source"):
        simreal.calibrate("so101", only="camera")


@pytest.mark.slow
def test_calibrate_finds_an_emulator_s_webcam_and_the_cube_then_shows_where_it_is():
    with emulated(Path("arm"), "robot=so101_webcam", "task=arm_lift", SLOW_BUS) as arm:
        wrong = {"position": [1, 1, 1], "orientation": [1, 0, 0, 0], "focal_length": 500}
        found = load_wiring(find_camera(arm, "found", sources={"tracker": {"pose": wrong}}, **PATIENT))[0].sources[
            "tracker"
        ]
        truth = arm.say("reset")["inputs"]["object_pos"]
        time.sleep(1)
        with watched(**found | {"max_age": 3}) as watch:
            assert watch.read()["object_pos"] == pytest.approx(truth, abs=0.006)
            arm.say("source silence")
            with pytest.raises(Fault, match="no new frame"):
                read_until_a_fault(watch)


@pytest.mark.slow
def test_an_emulator_gives_a_source_to_each_input_that_lacks_one():
    with emulated(Path("arm"), "robot=so101", "task=arm_lift") as arm:
        (settings,) = load_wiring("arm")[0].sources.values()
        with watched(**settings | {"max_age": 3}) as watch:
            assert watch.read()["object_pos"] == pytest.approx(arm.say()["inputs"]["object_pos"])
            arm.say("source nonsense")
            with pytest.raises(Fault, match="has failed"):
                read_until_a_fault(watch)


@pytest.mark.slow
def test_a_ros_topic_gives_poses_and_arrays():
    if not (python := python_for("ros2")):
        pytest.skip("needs `make ros`")
    results = json.loads(subprocess.check_output([*python, CHECKOUT / "tests/support/ros_source.py"]))
    pose = {"object_pos": [0.2, 0.1, 0.015], "object_orientation": [0, 0.6, 0, 0.8]}
    assert results["PoseStamped"] == results["Float64MultiArray"] == pose
    assert "not in 'table'" in results["other frame"]
