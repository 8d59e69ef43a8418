"""Reading clips, and what is made of them before any training."""

import os
import pickle
from pathlib import Path

import numpy as np
import pytest
from clips import G1_TO_ISAAC, exercise, g1, holosoma_arrays, mjlab_arrays, unitree_rows, write_csv, write_npz
from scipy.spatial.transform import Rotation

from simreal import SimrealError
from simreal._util.data import ENVS
from simreal.runs.setup import resolve_task
from simreal.tasks.tracking import exercise as making
from simreal.tasks.tracking.clip import about_z
from simreal.tasks.tracking.files import as_csv, read_clip

SOME = slice(40, 200, 8)


def reference(clip, **settings):
    return resolve_task({"name": "g1_track", "clip": clip} | settings).task.reference


def test_the_shipped_clip_is_the_one_that_new_makes_up():
    Path("made.csv").write_text(as_csv(making.exercise(g1()), g1().joints))
    assert read_clip(Path("made.csv"), None, g1()).poses() == pytest.approx(exercise().poses(), abs=1e-3)


@pytest.mark.parametrize(
    "write",
    [
        lambda clip: write_csv(unitree_rows(clip)),
        lambda clip: write_npz(mjlab_arrays(clip)),
        lambda clip: write_npz(mjlab_arrays(clip, G1_TO_ISAAC)),
        lambda clip: write_npz(holosoma_arrays(clip)),
    ],
    ids=["unitree", "mjlab", "isaac", "holosoma"],
)
def test_each_format_gives_the_same_clip(write):
    clip = exercise(SOME)
    assert read_clip(write(clip), 50, g1()).poses() == pytest.approx(clip.poses(), abs=1e-5)


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text.replace(",", ";").replace(".", ","),
        lambda text: text.replace(",", "\t").replace("\n", "\r\n\r\n"),
        lambda text: "\ufeffMy dance, take 2\n\n" + text.replace("\n", ",\n"),
        lambda text: ",".join(["X", "Y", "Z", "QX", "QY", "QZ", "QW", *map(str.upper, g1().joints)]) + "\n" + text,
    ],
)
def test_a_csv_as_a_spreadsheet_saves_it(resave):
    path = write_csv(unitree_rows(clip := exercise(SOME)))
    path.write_text(resave(path.read_text()), "utf-8")
    assert read_clip(path, 50, g1()).poses() == pytest.approx(clip.poses(), abs=1e-5)


def test_named_columns_may_come_in_any_order_and_among_others():
    clip = exercise(SOME)
    rows = [line.split(",") for line in as_csv(clip, g1().joints).splitlines()]
    Path("clip.csv").write_text("\n".join(",".join([*row[::-1], "note"]) for row in rows))
    assert read_clip(Path("clip.csv"), None, g1()).poses() == pytest.approx(clip.poses(), abs=1e-3)


def test_a_first_row_with_a_spreadsheet_s_error_is_no_title():
    path = write_csv(unitree_rows(exercise(SOME)))
    path.write_text("#REF!," + path.read_text().partition(",")[2])
    with pytest.raises(SimrealError, match="line 1: column 1 is '#REF!'"):
        read_clip(path, 50, g1())


def with_value(frame, column, value):
    rows = unitree_rows(exercise(SOME))
    rows[frame, column] = value
    return write_csv(rows)


def with_longer_legs():
    arrays = mjlab_arrays(exercise(SOME))
    arrays["body_pos_w"][:, 4:7, 2] -= 0.15
    return write_npz(arrays)


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda: with_value(3, 10, np.nan), "frame 3, left_knee_joint is blank or not finite"),
        (lambda: with_value(0, 2, np.inf), "frame 0, the base's z is blank or not finite"),
        (lambda: with_value(5, 10, -0.5), "frame 5, left_knee_joint is at -0.5, past its limits"),
        (lambda: with_value(7, slice(3, 7), 0), "frame 7, the base's quaternion has length 0"),
        (lambda: write_csv(unitree_rows(exercise(SOME))[:, :30]), "another robot. Frame 0 has 23 joints"),
        (lambda: write_csv(exercise(SOME).poses()), "above the ground.*quaternions are x, y, z, w"),
        (lambda: write_csv(unitree_rows(exercise(slice(1)))), "fewer than two frames"),
        (with_longer_legs, "another robot. In frame .*, a link is"),
        (
            lambda: write_npz(holosoma_arrays(exercise(SOME)) | {"joint_names": list("abcdefghijklmnopqrstuvwxyzABC")}),
            "another robot",
        ),
        (lambda: write_npz(mjlab_arrays(exercise(SOME)) | {"fps": 30}), "stores a rate of 30 Hz"),
        (lambda: write_npz({"poses": np.zeros(3)}), "lacks body_pos_w"),
        (lambda: "none.npz", "does not exist"),
    ],
)
def test_what_is_wrong_with_a_clip_is_named(write, message):
    with pytest.raises(SimrealError, match=message):
        reference(write(), clip_hz=50)


def test_a_rate_is_never_guessed():
    with pytest.raises(SimrealError, match=r"stores no rate\. Add task\.clip_hz"):
        reference(write_csv(unitree_rows(exercise(SOME))))


class MakesAFolder:
    def __reduce__(self):
        return os.mkdir, ("unpickled",)


def test_nothing_is_unpickled():
    for name in ("clip.pkl", "renamed.npz"):
        Path(name).write_bytes(pickle.dumps(MakesAFolder()))
    write_npz(mjlab_arrays(exercise(SOME)) | {"joint_names": np.array([MakesAFolder()])})
    for name, message in {"clip.pkl": "can run code", "renamed.npz": "not a clip", "clip.npz": "can run code"}.items():
        with pytest.raises(SimrealError, match=message):
            reference(name)
    assert not Path("unpickled").exists()


def test_a_clip_at_another_rate_and_place_gives_the_same_reference():
    clip, turn = exercise().resampled(30), about_z(2.0)
    moved = clip._replace(position=turn.apply(clip.position) + np.array([5, -3, 0.02]), rotation=turn * clip.rotation)
    ours, theirs = reference(ENVS / "g1_exercise.csv"), reference(write_csv(unitree_rows(moved)), clip_hz=30)
    assert abs(ours.clip.frames - theirs.clip.frames) <= 1
    assert np.abs(theirs.clip.poses()[:300] - ours.clip.poses()[:300]).max() < 0.04


@pytest.mark.parametrize("part", [(1.0, 2.0), (3.2, 3.65)], ids=["in a squat", "with a foot in the air"])
def test_a_clip_is_eased_into_from_home_and_back_without_sliding(part):
    made = reference(ENVS / "g1_exercise.csv", clip_seconds=part)
    own = exercise(slice(round(50 * part[0]), round(50 * part[1]) + 1))
    assert made.clip.angles[made.own_frames] == pytest.approx(own.angles, abs=1e-6)
    for end in (0, -1):
        assert made.plan.angles[end] == pytest.approx(g1().home, abs=0.03)
        assert made.gravity[end] == pytest.approx([0, 0, -1], abs=1e-3)
    assert np.abs(made.joint_vel).max() < 7
    assert made.lowest == pytest.approx(0, abs=0.005)
    standing = made.stands[1:] & made.stands[:-1]
    assert (np.linalg.norm(np.diff(made.feet[..., :2], axis=0), axis=2) * standing).sum(0).max() < 0.06


def test_a_clip_that_leans_past_its_toes_is_balanced_and_still_judged_as_it_was():
    clip = exercise(np.zeros(100, int))
    lean = Rotation.from_rotvec([0, 0.2, 0])
    toes = np.array([0.12, 0, 0])
    leaning = clip._replace(position=lean.apply(clip.position - toes) + toes, rotation=lean * clip.rotation)
    made = reference(write_csv(unitree_rows(leaning)), clip_hz=50)
    middle = made.own_frames[50]
    assert abs(made.centre[middle, 0] - made.feet[middle, :, 0].mean()) < 0.035
    assert made.clip.position[middle, 0] - made.plan.position[middle, 0] > 0.08
    assert made.clip.angles[middle] == pytest.approx(g1().home, abs=1e-3)
