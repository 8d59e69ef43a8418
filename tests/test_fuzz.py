"""Damaged packets, logs and stored files. Each is read rightly, or refused in our own words."""

import json
import shutil
import struct
import subprocess
import tarfile
from contextlib import suppress
from functools import partial
from pathlib import Path
from unittest.mock import Mock

import can
import mujoco
import numpy as np
import pytest
import recorded
import yaml
from damage import EDITS, edited, in_one_folder, spoil_one_value
from exports import STRICT
from hypothesis import given
from hypothesis import strategies as st
from store import STORED

import simreal
from simreal import BusError, SimrealError
from simreal._util.data import ENVS, HARDWARE
from simreal.datasets.deployments import read_deployment
from simreal.datasets.native import read_dataset
from simreal.learning.training.metrics import read_metrics
from simreal.runs.run import Run
from simreal.runtime.drivers import feetech, serial_link
from simreal.runtime.drivers.serial_port import SerialPort
from simreal.runtime.wiring import load_wiring
from simreal.sysid.recordings.columns import Columns, Units
from simreal.sysid.recordings.formats import read_sheet
from simreal.sysid.recordings.recording import RecordingReader
from simreal.twins.emulators.dynamixel import _crc


class Wire(SerialPort):
    """A port on which these bytes arrive, and then no more."""

    def __init__(self, content):
        self.content = content

    def send(self, frame):
        pass

    @property
    def is_overdue(self):
        return not self.content

    def receive(self, most=None):
        most = 7 if most is None else most
        part = self.content[:most]
        self.content = self.content[most:]
        return part


def dynamixel_status(id_, data):
    frame = b"\xff\xff\xfd\x00" + struct.pack("<BHBB", id_, len(data) + 4, 0x55, 0) + data
    return frame + _crc(frame)


@pytest.mark.parametrize(
    ("robot", "frame"), [("so101", lambda id_, data: feetech.encode(id_, 0, data)), ("dynamixel_arm", dynamixel_status)]
)
@given(EDITS)
def test_a_servo_s_reply_is_the_one_sent_or_none(robot, frame, edits):
    driver = load_wiring(robot)[0].build_driver()
    sent = {at: bytes([at, 7, 255, 3 * at]) for at in (1, 2, 3)}
    whole = b"".join(frame(*each) for each in sent.items())
    for content in (whole, edited(whole, edits)):
        driver.port = Wire(content)
        replies = {at: reply.data for at, reply in driver._sync_read(0, 4, list(sent)).items()}
        # One byte of checksum lets one in 256 of larger edits through.
        is_checkable = robot != "so101" or (len(edits), edits[0][1], len(edits[0][2])) == (1, 1, 1)
        assert replies == sent if content is whole else replies.items() <= sent.items() or not is_checkable


@given(EDITS)
def test_a_board_s_reply_is_the_one_sent_or_a_bus_error(edits):
    driver = load_wiring("furuta_serial")[0].build_driver()
    reply = serial_link.encode(serial_link.READ | serial_link.REPLY, 1, struct.pack("<IBH4f", 5, 1, 0, 0.5, 1, 2, 3))
    driver.count = 2
    driver.has_imu = False
    driver.port = Wire(edited(reply, edits))
    with suppress(BusError):
        assert driver.read().position.tolist() == [0.5, 2]


@pytest.mark.parametrize("maker", ["cubemars", "damiao"])
@given(
    st.lists(
        st.binary(max_size=8).map(lambda data: b"\x01"[: len(data)] + data[1:]) | st.binary(max_size=8), max_size=3
    )
)
def test_any_can_frames_give_a_state_in_range_or_a_bus_error(maker, frames):
    driver = load_wiring({"name": "pendulum_can", "driver": {"maker": maker, "timeout": 0.001}})[0].build_driver()
    arriving = iter([None, *(can.Message(data=data, is_extended_id=False) for data in frames)])
    driver.bus = Mock(recv=lambda _: next(arriving, None))
    with suppress(BusError):
        assert abs(driver.read().position[0]) <= driver.ranges[0].position


def test_the_board_s_own_parser_survives_noise_and_answers_afterwards():
    link = HARDWARE / "link"
    rng = np.random.default_rng(0)
    sources = [link / "simreal_link.c", Path(__file__).with_name("support") / "link_board.c"]
    subprocess.run(
        ["cc", *STRICT, "-fsanitize=address,undefined", "-fno-sanitize-recover", f"-I{link}", *sources], check=True
    )
    frames = (
        serial_link.encode(rng.integers(8), 0, rng.bytes(rng.choice([0, 1, 32, 34, 514, 515, 600])))
        for _ in range(3000)
    )
    noise = b"".join(
        edited(each, [(rng.integers(1000), rng.integers(2), rng.bytes(rng.integers(2)))]) for each in frames
    )
    hello = bytes(600) + serial_link.encode(serial_link.HELLO, 77, b"")
    answers = subprocess.run("./a.out", input=noise + hello, capture_output=True, check=True, timeout=60).stdout
    assert answers.endswith(serial_link.encode(serial_link.HELLO | serial_link.REPLY, 77, bytes([1, 2, 2, 1])))


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    with tarfile.open(max(STORED.glob("*.tar.xz"))) as archive:
        archive.extractall(folder, [each for each in archive if not each.name.startswith("learners")], filter="data")
    recorded.write_csv(table := recorded.rows(3)[:12], folder / "theirs.csv")
    (folder / "theirs.json").write_text(
        json.dumps([dict(zip(recorded.NAMES, row, strict=True)) for row in table.tolist()])
    )
    return folder


@pytest.fixture
def readers(originals, monkeypatch):
    """For each file, the ways in which it is used."""
    shutil.copytree(originals, ".", dirs_exist_ok=True)
    monkeypatch.setattr("simreal.analysis.evaluation.playback.write_video", Mock())
    monkeypatch.setattr("simreal.twins.deployment.plot_trials", Mock())
    monkeypatch.setattr("simreal.analysis.sweeps.bench.WORLDS", 2)
    environment = Run(Path("run")).setup.environment(1, seed=0)
    arm = mujoco.MjModel.from_xml_string(recorded.ARM.format(**recorded.GUESS))
    pendulum = mujoco.MjModel.from_xml_path(str(ENVS / "pendulum.xml"))

    def fit(path, model=pendulum, **columns):
        return lambda: RecordingReader(read_sheet(Path(path)), Columns(**columns), Units(), model).recordings()

    def of_log(log):
        return [
            partial(simreal.replay, "bundle", log),
            fit(log),
            partial(read_deployment, Path(log), environment, None),
        ]

    return {
        **{name: [fit(name, arm, **recorded.COLUMNS)] for name in ("theirs.csv", "theirs.json")},
        **{f"{log}/{name}": of_log(log) for log in ("twin_log", "robot_log") for name in ("log.csv", "deploy.json")},
        "bundle/manifest.json": [
            partial(simreal.replay, "bundle", "twin_log"),
            partial(simreal.deploy, "bundle", robot="twin", episodes=1, seconds=0.04),
        ],
        "run/config.yaml": [lambda: Run(Path("run")).setup],
        "run/metrics.csv": [partial(read_metrics, Path("run"))],
        "dataset/dataset.json": [partial(read_dataset, Path("dataset"), environment, "pendulum", True)],
        "sweep/sweep.json": [partial(simreal.play, sweep="sweep", video="worst.mp4")],
        "wiring.yaml": [lambda: load_wiring("wiring.yaml")[0].build_driver()],
    }


def read_each_way(readers, name, content):
    Path(name).write_bytes(content)
    for read in readers[name]:
        with suppress(SimrealError):
            read()


@pytest.mark.parametrize(
    "name", ["theirs.csv", "theirs.json", "twin_log/log.csv", "robot_log/log.csv", "run/metrics.csv"]
)
@in_one_folder
@given(EDITS)
def test_a_damaged_log_is_read_or_refused(name, originals, readers, edits):
    read_each_way(readers, name, edited((originals / name).read_bytes(), edits))


@pytest.mark.parametrize(
    "name",
    [
        *("bundle/manifest.json", "run/config.yaml", "dataset/dataset.json", "sweep/sweep.json", "wiring.yaml"),
        *("twin_log/deploy.json", "robot_log/deploy.json"),
    ],
)
@in_one_folder
@given(st.data())
def test_a_stored_file_with_a_wrong_or_missing_value_is_read_or_refused(name, originals, readers, data):
    text = (originals / name).read_text()
    tree = json.loads(text) if name.endswith(".json") else yaml.safe_load(text)
    spoil_one_value(tree, data)
    read_each_way(readers, name, json.dumps(tree).encode())
