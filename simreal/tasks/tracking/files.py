"""Reading a clip from Unitree's CSV, or from the npz of mjlab or holosoma, and refusing one that does not fit."""

import csv
import io
import zipfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation

from simreal._util.errors import SimrealError, listed, one_line
from simreal._util.tables import read_table
from simreal.spec.interface import QUATERNION_TOLERANCE
from simreal.tasks.tracking.clip import Clip
from simreal.tasks.tracking.skeleton import Skeleton

MAX_BYTES = 500_000_000  # of an npz, unpacked
SLOWEST_HZ, FASTEST_HZ = 5, 1000
_BASE = ["x", "y", "z", "qx", "qy", "qz", "qw"]
_W_LAST = [0, 1, 2, 4, 5, 6, 3]  # from MuJoCo's order to that
_PAST_LIMITS = 0.05  # rad: a simulator's stops are soft
_MISPLACED = 0.08  # of the robot's height: revisions of one robot differ by less
_COMPARED_FRAMES = 20


class _Stored(NamedTuple):
    base: np.ndarray
    """[frames, 7], as `_BASE` names them."""
    angles: np.ndarray
    hz: float | None
    joints: list[str] | None = None
    bodies: np.ndarray | None = None
    """[frames, bodies, 3], in any order."""


def read_clip(path: Path, hz: float | None, skeleton: Skeleton) -> Clip:
    """`hz` is for a file that stores no rate."""
    if path.suffix.lower() in (".pkl", ".pickle", ".pt", ".npy"):
        raise SimrealError(f"{path} is not read, since loading such a file can run code. Convert it to CSV or npz.")
    stored = _read_npz(path) if path.suffix.lower() == ".npz" else _read_csv(path, skeleton.joints)
    try:
        return _checked(stored, _rate(stored.hz, hz), skeleton)
    except SimrealError as error:
        raise SimrealError(f"{path}: {error}") from None


def as_csv(clip: Clip, joints: list[str]) -> str:
    """Unitree's columns, with their names and with the time."""
    rows = np.column_stack([np.arange(clip.frames) / clip.hz, clip.position, clip.rotation.as_quat(), clip.angles])
    csv.writer(text := io.StringIO(), lineterminator="\n").writerow(["time", *_BASE, *joints])
    np.savetxt(text, rows.round(4) + 0.0, "%g", ",")
    return text.getvalue()


def _read_csv(path: Path, joints: list[str]) -> _Stored:
    table = read_table(path, unnamed_from=len(_BASE) + 1)
    names = {name.casefold(): name for name in table.names}
    hz = _steady_rate(path, table.numbers(names.pop("time"))) if "time" in names else None
    base = _BASE if names.keys() >= {*_BASE} else list(names)[: len(_BASE)]
    if len(base) == len(_BASE) and base[3].endswith("w"):
        base = [base[at] for at in _W_LAST]
    rest = [name for name in names if name not in base]
    spellings = {name.casefold(): name for name in joints}
    if is_named := not spellings.keys().isdisjoint(rest):
        rest = [name for name in rest if name in spellings or "joint" in name]  # another robot's must not pass
    rows = np.transpose([table.numbers(names[name]) for name in (*base, *rest)])
    named = [spellings.get(name, name) for name in rest] if is_named else None
    return _Stored(rows[:, : len(_BASE)], rows[:, len(_BASE) :], hz, named)


def _steady_rate(path: Path, times: np.ndarray) -> float:
    if not np.isfinite(times).all():
        raise SimrealError(f"{path}: the time of frame {np.isfinite(times).argmin()} is blank or not finite.")
    if len(steps := np.diff(times)) == 0:
        raise SimrealError(f"{path}: it has fewer than two frames.")
    if not (is_steady := np.abs(steps - np.median(steps)) < 0.5 * np.median(steps)).all():
        raise SimrealError(f"{path}: the time of frame {is_steady.argmin() + 1} is out of step. A clip needs one rate.")
    return float(1 / steps.mean())


def _read_npz(path: Path) -> _Stored:
    if not path.is_file():
        raise SimrealError(f"{path} does not exist. Check the path.")
    try:
        with zipfile.ZipFile(path) as archive:
            size = sum(entry.file_size for entry in archive.infolist())
        if size > MAX_BYTES:
            raise ValueError(f"it is larger than the {MAX_BYTES // 10**6} MB that a clip may be")
        with np.load(path, allow_pickle=False) as arrays:
            if missing := sorted({"joint_pos", "body_pos_w", "body_quat_w"} - {*arrays}):
                raise ValueError(f"it lacks {listed(missing)}")
            angles, bodies = arrays["joint_pos"].astype(float), arrays["body_pos_w"].astype(float)
            hz = float(arrays["fps"].item()) if "fps" in arrays else None
            joints = [str(name) for name in arrays["joint_names"]] if "joint_names" in arrays else None
            base = np.hstack([bodies[:, 0], arrays["body_quat_w"][:, 0].astype(float)])
        if angles.ndim != 2 or base.shape != (len(angles), len(_BASE)):
            raise ValueError("its arrays differ in their frames or their shapes")
    except Exception as error:  # zipfile, zlib and NumPy have a dozen kinds for a damaged file
        cause = "it holds pickled objects, which can run code" if "pickle" in str(error) else one_line(error)
        raise SimrealError(f"{path} is not a clip of mjlab or holosoma: {cause}.") from None
    if joints and angles.shape[1] == len(_BASE) + len(joints):  # holosoma's, whose first body is the world
        base, angles = np.split(angles, [len(_BASE)], axis=1)
    return _Stored(base[:, _W_LAST], angles, hz, joints, bodies)


def _rate(stored: float | None, given: float | None) -> float:
    if stored is None and given is None:
        raise SimrealError(
            "it stores no rate. Add task.clip_hz=RATE: Unitree's LAFAN1 clips have 30, and some have 60."
        )
    if stored is not None and given is not None and not np.isclose(stored, given, rtol=0.01):
        raise SimrealError(f"it stores a rate of {stored:g} Hz, and task.clip_hz is {given:g}. Leave that out.")
    if not SLOWEST_HZ <= (hz := stored or given or 0) <= FASTEST_HZ:
        raise SimrealError(f"its rate is {hz:g} Hz, and must be from {SLOWEST_HZ} to {FASTEST_HZ}. Is it in seconds?")
    return hz


def _checked(stored: _Stored, hz: float, skeleton: Skeleton) -> Clip:
    joints = skeleton.joints
    if stored.joints is not None and sorted(stored.joints) != sorted(joints):
        odd = listed(sorted({*stored.joints} ^ {*joints}) or stored.joints)
        raise SimrealError(f"it is for another robot. Only one of the two has {odd}.")
    if (count := stored.angles.shape[1]) != len(joints):
        raise SimrealError(f"it is for another robot. Frame 0 has {count} joints, and this robot has {len(joints)}.")
    if len(stored.base) < 2:
        raise SimrealError("it has fewer than two frames.")
    labels = [*(f"the base's {name}" for name in _BASE), *(stored.joints or joints)]
    if len(gaps := np.argwhere(~np.isfinite(np.hstack([stored.base, stored.angles])))):
        frame, column = gaps[0]
        raise SimrealError(f"in frame {frame}, {labels[column]} is blank or not finite.")
    lengths = np.linalg.norm(stored.base[:, 3:], axis=1)
    if (is_off := np.abs(lengths - 1) > QUATERNION_TOLERANCE).any():
        raise SimrealError(
            f"in frame {is_off.argmax()}, the base's quaternion has length {lengths[is_off.argmax()]:.3g}. "
            f"A row must begin with {', '.join(_BASE)}."
        )

    clip = _in_model_order(
        Clip(stored.base[:, :3], Rotation.from_quat(stored.base[:, 3:]), stored.angles, hz), stored, skeleton
    )
    is_past = np.abs(clip.angles - clip.angles.clip(skeleton.low, skeleton.high)) > _PAST_LIMITS
    if is_past.any():
        frame, joint = np.argwhere(is_past)[0]
        raise SimrealError(
            f"in frame {frame}, {joints[joint]} is at {clip.angles[frame, joint]:.3g}, past its limits of "
            f"{skeleton.low[joint]:.3g} to {skeleton.high[joint]:.3g}. Is it in radians, and for this robot?"
        )
    return clip._replace(angles=clip.angles.clip(skeleton.low, skeleton.high))


def _in_model_order(clip: Clip, stored: _Stored, skeleton: Skeleton) -> Clip:
    """Without names, the joints are in MuJoCo's order or in Isaac Lab's. The places of the bodies tell which."""
    if stored.joints:
        orders = [np.array([stored.joints.index(name) for name in skeleton.joints])]
    else:
        orders = [np.arange(len(skeleton.joints)), skeleton.depths().argsort(kind="stable").argsort()]
    candidates = [clip._replace(angles=clip.angles[:, order]) for order in orders]
    if stored.bodies is None:
        return candidates[0]
    frames = np.linspace(0, clip.frames - 1, _COMPARED_FRAMES).astype(int)
    misses = [_misses(each.part(frames), stored.bodies[frames], skeleton) for each in candidates]
    best = int(np.argmin(np.mean(misses, axis=1)))
    if not misses[best].max() <= _MISPLACED * skeleton.height:
        raise SimrealError(
            f"it is for another robot. In frame {frames[misses[best].argmax()]}, a link is {misses[best].max():.2f} m "
            "from where this robot's would be."
        )
    return candidates[best]


def _misses(clip: Clip, bodies: np.ndarray, skeleton: Skeleton) -> np.ndarray:
    """For each frame, the furthest that a link of the side with fewer is from any of the other side's."""
    own = np.unique([skeleton.root, *skeleton.model.jnt_bodyid[skeleton.joint_ids]])
    side = int(len(own) <= bodies.shape[1])
    return np.array([cdist(skeleton.data.xpos[own], bodies[at]).min(side).max() for at in skeleton.through(clip)])
