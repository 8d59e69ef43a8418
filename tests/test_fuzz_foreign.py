"""Damaged clips, policies and pictures from elsewhere. Each is read, or refused in our own words."""

import io
from contextlib import closing, suppress
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from clips import exercise, g1, holosoma_arrays, mjlab_arrays, unitree_rows, write_csv
from damage import EDITS, JUNK, edited, in_one_folder, spoil_one_value
from foreign import Recurrent, deploy_yaml, mlp, write_onnx, write_yaml
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from torch import nn

from simreal import SimrealError
from simreal._util.data import ENVS
from simreal.bundle.importing.readers import describe_policy
from simreal.bundle.importing.robot import Robot
from simreal.bundle.importing.source import OnnxSource
from simreal.runs.setup import resolve_task
from simreal.runtime.attitude import to_matrix
from simreal.runtime.sources.marker import Marker, MarkerConfig
from simreal.tasks.description import furnished_spec
from simreal.tasks.tracking.files import read_clip
from simreal.twins.emulators.webcam import film_markers, webcam_pose

FEW = slice(40, 44)


def read_if_possible(name, content):
    Path(name).write_bytes(content)
    with suppress(SimrealError):
        assert np.isfinite(read_clip(Path(name), 50, g1()).poses()).all()


@cache
def few_frames():
    return exercise(FEW)


def packed(arrays, save=np.savez):
    save(content := io.BytesIO(), **arrays)
    return content.getvalue()


@in_one_folder
@given(EDITS, st.sampled_from(["csv", np.savez, np.savez_compressed]))
def test_a_damaged_clip(edits, kind):
    if kind == "csv":
        read_if_possible("clip.csv", edited(write_csv(unitree_rows(few_frames())).read_bytes(), edits))
    else:
        read_if_possible("clip.npz", edited(packed(mjlab_arrays(few_frames()), kind), edits))


@in_one_folder
@given(st.sampled_from([mjlab_arrays, holosoma_arrays]), st.data())
def test_a_clip_with_a_wrong_array(arrays_of, data):
    arrays = arrays_of(few_frames())
    name = data.draw(st.sampled_from(sorted(arrays)))
    own = np.asarray(arrays[name])
    wrong = [
        *JUNK[1:9],
        np.nan,
        own[:1],
        own[:0],
        own[None],
        own.T,
        own[..., :1],
        own[..., :0],
        np.full(own.shape, np.nan),
    ]
    read_if_possible("clip.npz", packed(arrays | {name: data.draw(st.sampled_from(wrong))}))


@pytest.fixture(scope="module")
def networks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("networks")
    return [write_onnx(folder / "policy.onnx", each, 45).read_bytes() for each in (mlp(45), Recurrent(nn.GRU, 45, 1))]


@cache
def go2():
    return Robot(ENVS / "go2.xml")


def import_if_possible(network, settings):
    Path("policy.onnx").write_bytes(network)
    write_yaml("deploy.yaml", settings)
    with suppress(SimrealError):
        source = OnnxSource(Path("policy.onnx"))
        source.network()
        return describe_policy(source, None, go2())


@in_one_folder
@given(
    st.integers(0, 1), st.lists(st.tuples(st.integers(-400, 900), st.integers(0, 255)), max_size=2), st.none() | EDITS
)
def test_a_damaged_network(networks, which, changes, edits):
    """The graph's structure lies at both ends of its file, around the weights."""
    content = bytearray(networks[which])
    for place, byte in changes:
        content[place] = byte
    described = import_if_possible(edited(bytes(content), edits or []), deploy_yaml())
    assert described or changes or edits


@in_one_folder
@given(st.data())
def test_a_policy_s_settings_with_a_wrong_or_missing_value(networks, data):
    spoil_one_value(settings := deploy_yaml(), data)
    import_if_possible(networks[0], settings)


@pytest.fixture(scope="module")
def webcam():
    """Its settings, its picture of the cube, and where that is."""
    setup = resolve_task("arm_lift")
    spec, config = furnished_spec(setup.definition.cls, setup.task), MarkerConfig(name="marker", device="frame.png")
    config = config.model_copy(update={"pose": webcam_pose(spec, config.resolution)})
    qpos = spec.compile().key("home").qpos
    with closing(film_markers(spec, config, config.pose)) as camera:
        picture = Image.frombytes("RGB", config.resolution, camera.shoot(qpos[None], []).tobytes())
    return config, np.array(picture), qpos[-7:-4]


def seen(config, content):
    Path("frame.png").write_bytes(content)
    source = Marker(config, {})
    source.open()
    return source.receive()


def as_png(pixels):
    Image.fromarray(pixels).save(content := io.BytesIO(), "png", compress_level=1)
    return content.getvalue()


@in_one_folder
@given(st.integers(0, 2**16), st.sampled_from(["covered", "torn", "noisy", "mirrored", "file"]))
def test_a_damaged_picture_shows_the_cube_where_it_is_or_not_at_all(webcam, seed, harm):
    config, picture, truth = webcam
    rng, pixels = np.random.default_rng(seed), picture.copy()
    in_camera = (truth - config.pose.position) @ to_matrix(np.array(config.pose.orientation))
    column, row = (config.pose.focal_length * in_camera[:2] / in_camera[2] + np.divide(config.resolution, 2)).astype(
        int
    )
    top, left = row + rng.integers(-50, 40), column + rng.integers(-50, 40)
    if harm == "covered":
        pixels[top : top + rng.integers(3, 40), left : left + rng.integers(3, 40)] = rng.integers(256)
    if harm == "torn":  # half of one frame, and half of the next
        pixels[top:] = np.roll(pixels[top:], rng.integers(-4, 5), 1)
    if harm == "noisy":
        near = pixels[row - 80 : row + 80, column - 80 : column + 80]
        near[:] = (near + rng.normal(0, rng.uniform(0, 60), near.shape)).clip(0, 255)
    content = as_png(pixels[:, ::-1] if harm == "mirrored" else pixels)
    found = seen(config, content[: rng.integers(len(content))] if harm == "file" else content)
    assert found is None or found["object_pos"] == pytest.approx(truth, abs=0.015)


def test_an_undamaged_picture_shows_the_cube(webcam):
    config, picture, truth = webcam
    assert seen(config, as_png(picture))["object_pos"] == pytest.approx(truth, abs=0.006)
