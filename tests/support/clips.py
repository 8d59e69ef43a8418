"""The shipped clip, and writing a clip as other toolkits do."""

from functools import cache
from pathlib import Path

import numpy as np

from simreal._util.data import ENVS
from simreal.sim.model import load_spec
from simreal.tasks.tracking.files import read_clip
from simreal.tasks.tracking.skeleton import Skeleton

G1_TO_ISAAC = [0, 6, 12, 1, 7, 13, 2, 8, 14, 3, 9, 15, 22, 4, 10, 16, 23, 5, 11, 17, 24, 18, 25, 19, 26, 20, 27, 21, 28]


@cache
def g1():
    return Skeleton(load_spec(ENVS / "g1.xml").compile(), {"left_foot": 0, "right_foot": 0.5})


def exercise(frames=slice(None)):
    return read_clip(ENVS / "g1_exercise.csv", None, g1()).part(frames)


def unitree_rows(clip):
    return np.hstack([clip.position, clip.rotation.as_quat(), clip.angles])


def write_csv(rows, path="clip.csv"):
    np.savetxt(path, rows, "%.6f", ",")
    return Path(path)


def mjlab_arrays(clip, order=slice(None)):
    data = g1().data
    positions, orientations = zip(
        *((data.xpos[1:].copy(), data.xquat[1:].copy()) for _ in g1().through(clip)), strict=True
    )
    bodies = {"body_pos_w": np.array(positions), "body_quat_w": np.array(orientations)}
    return {"fps": np.array([clip.hz]), "joint_pos": clip.angles[:, order]} | bodies


def holosoma_arrays(clip):
    """With its joints in reverse, and the world as its first body."""
    arrays = mjlab_arrays(clip)
    bodies = {name: np.pad(arrays[name], ((0, 0), (1, 0), (0, 0))) for name in ("body_pos_w", "body_quat_w")}
    poses = np.hstack([clip.poses()[:, :7], clip.angles[:, ::-1]])
    return arrays | bodies | {"joint_pos": poses, "joint_names": g1().joints[::-1]}


def write_npz(arrays, path="clip.npz"):
    np.savez(path, **arrays)
    return Path(path)
