"""Writing demonstrations as a LeRobot dataset, version 3."""

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import imageio.v2 as imageio
import mujoco
import numpy as np

from simreal._util.errors import SimrealError, require_extra, require_known
from simreal.learning.environment import Environment
from simreal.sim.model import names, one_axis_joints
from simreal.sim.rendering.onboard import OnboardCamera
from simreal.spec.interface import IMAGE
from simreal.tasks.environment import TaskEnvironment

FOLDERS = ("meta", "data", "videos")
_FILE = "chunk-000/file-000"
_PATH = "chunk-{chunk_index:03d}/file-{file_index:03d}"
_PICTURES_AT_ONCE = 64
_QUANTILES = (1, 10, 50, 90, 99)
Columns = dict[str, np.ndarray]


class Demonstration(NamedTuple):
    columns: Columns
    qpos: np.ndarray
    looks: list[np.ndarray]
    """Each has a row for each step."""


def require_lerobot(environment: Environment, cameras: list[str] | None) -> TaskEnvironment:
    require_extra("pyarrow", "pyarrow", "format=lerobot")
    if not isinstance(environment, TaskEnvironment) or "joint_pos" not in environment.interface.inputs:
        raise SimrealError("format=lerobot is for a task with a MuJoCo model and encoders. Use format=minari.")
    if abs(1 / environment.interface.dt - round(1 / environment.interface.dt)) > 1e-6:
        raise SimrealError("LeRobot needs a whole number of frames a second. Train with another task.dt.")
    require_known("camera", cameras or (), names(environment.worlds.model, "camera"))
    return environment


class Demonstrator:
    """Keeps what LeRobot's learners see and do, in LeRobot's units, and what it takes to draw the pictures later."""

    def __init__(self, environment: TaskEnvironment) -> None:
        self.environment = environment
        interface = environment.interface
        self.others = [
            name for name in interface.inputs if name != "joint_pos" and not (name == IMAGE and interface.camera)
        ]
        is_position = interface.outputs.kind == "position"
        self.elements = {
            "observation.state": [f"{name}.pos" for name in interface.elements["joint_pos"]],
            "action": [
                f"{name}.{'pos' if is_position else interface.outputs.kind}" for name in interface.outputs.names
            ],
        }
        if self.others:
            self.elements["observation.environment_state"] = [
                f"{name}.{each}" for name in self.others for each in interface.elements[name]
            ]
        self.state_units = _units(environment.worlds.model, interface.elements["joint_pos"])
        self.action_units = _units(
            environment.worlds.model, interface.outputs.names if is_position else [""] * len(interface.outputs.names)
        )
        self.rows: list[Columns] = []
        self.scenes: list[list[np.ndarray]] = []

    def before_step(self, action: Any) -> None:
        environment = self.environment
        readings, output = environment.readings, environment.observer.act(action, environment.memory)[0]
        row = {
            "observation.state": self.state_units(readings["joint_pos"].numpy()),
            "action": self.action_units(output.numpy()),
        }
        if self.others:
            row["observation.environment_state"] = np.hstack([readings[name] for name in self.others])
        self.rows.append(row)
        self.scenes.append(
            [each.astype(np.float32) for each in (environment.worlds.array("qpos"), *environment.looks().values())]
        )

    def episode(self, world: int, length: int) -> Demonstration:
        columns = {
            name: np.array([row[name][world] for row in self.rows[:length]], np.float32) for name in self.elements
        }
        qpos, *looks = (np.array([rows[world] for rows in field]) for field in zip(*self.scenes[:length], strict=True))
        return Demonstration(columns, qpos, looks)


def _units(model: mujoco.MjModel, joints: list[str]) -> Callable[[np.ndarray], np.ndarray]:
    """Degrees; but a joint named gripper goes from 0 to 100 over its range."""
    ids, zero, scale = one_axis_joints(model), np.zeros(len(joints)), np.ones(len(joints))
    for place, name in enumerate(joints):
        if name == "gripper" and name in ids and model.jnt_limited[ids[name]]:
            zero[place], scale[place] = model.jnt_range[ids[name], 0], 100 / np.ptp(model.jnt_range[ids[name]])
        elif name in ids and model.jnt_type[ids[name]] == mujoco.mjtJoint.mjJNT_HINGE:
            scale[place] = np.degrees(1)
    return lambda values: (values - zero) * scale


def write_lerobot(
    folder: Path,
    episodes: list[Demonstration],
    environment: TaskEnvironment,
    cameras: list[str] | None,
    size: tuple[int, int],
    task: str,
) -> None:
    model, fps = environment.worlds.model, round(1 / environment.interface.dt)
    lengths = np.array([len(each.qpos) for each in episodes])
    ends, zeros = lengths.cumsum(), np.zeros(len(episodes), np.int64)
    frames, elements = np.concatenate([np.arange(length) for length in lengths]), Demonstrator(environment).elements
    data = {name: np.concatenate([each.columns[name] for each in episodes]) for name in elements}
    data |= {
        "timestamp": (frames / fps).astype(np.float32),
        "frame_index": frames,
        "episode_index": np.repeat(np.arange(len(lengths)), lengths),
    }
    data |= {"index": np.arange(ends[-1]), "task_index": np.zeros_like(frames)}
    features: dict[str, Any] = {
        name: {"dtype": str(rows.dtype), "shape": list(rows.shape[1:]) or [1], "names": elements.get(name)}
        for name, rows in data.items()
    }
    statistics = {name: _statistics(rows.reshape(len(rows), -1)) for name, rows in data.items()}
    index: dict[str, Any] = {
        "episode_index": np.arange(len(lengths)),
        "tasks": [[task]] * len(lengths),
        "length": lengths,
    }
    index |= {"dataset_from_index": ends - lengths, "dataset_to_index": ends}
    parts = ["data", "meta/episodes"]
    for number, camera in enumerate(
        [name for name in names(model, "camera") if name[0] != "#"] if cameras is None else cameras
    ):
        key = f"observation.images.{camera if camera.isidentifier() else number}"
        with closing(environment.open_camera(camera, size, _PICTURES_AT_ONCE)) as onboard:
            sample = _write_video(folder / "videos" / key / f"{_FILE}.mp4", _pictures(onboard, episodes), fps)
        of_video = {
            "height": size[1],
            "width": size[0],
            "codec": "h264",
            "pix_fmt": "yuv420p",
            "is_depth_map": False,
            "fps": fps,
            "channels": 3,
        }
        info = {f"video.{name}": value for name, value in of_video.items()} | {"has_audio": False}
        features[key] = {
            "dtype": "video",
            "shape": [size[1], size[0], 3],
            "names": ["height", "width", "channels"],
            "info": info,
        }
        statistics[key] = _statistics(sample[..., None, None] / 255) | {"count": [len(frames)]}
        index |= {f"videos/{key}/from_timestamp": (ends - lengths) / fps, f"videos/{key}/to_timestamp": ends / fps}
        parts.append(f"videos/{key}")
    index |= {f"{part}/{kind}_index": zeros for part in parts for kind in ("chunk", "file")}
    _write_table(folder / "data" / f"{_FILE}.parquet", data)
    _write_table(folder / "meta/episodes" / f"{_FILE}.parquet", index)
    _write_table(folder / "meta/tasks.parquet", {"task_index": [0], "task": [task]}, index_column="task")
    totals = {
        "total_episodes": len(lengths),
        "total_frames": len(frames),
        "total_tasks": 1,
        "splits": {"train": f"0:{len(lengths)}"},
    }
    layout = {
        "chunks_size": 1000,
        "data_files_size_in_mb": 100,
        "video_files_size_in_mb": 200,
        "data_path": f"data/{_PATH}.parquet",
    }
    layout["video_path"] = f"videos/{{video_key}}/{_PATH}.mp4"
    facts = {
        "codebase_version": "v3.0",
        "robot_type": environment.worlds.spec.modelname,
        "fps": fps,
        "features": features,
    }
    (folder / "meta/stats.json").write_text(json.dumps(statistics))
    (folder / "meta/info.json").write_text(json.dumps(facts | totals | layout, indent=2))


def _pictures(camera: OnboardCamera, episodes: list[Demonstration]) -> Iterator[np.ndarray]:
    for episode in episodes:
        for first in range(0, len(episode.qpos), _PICTURES_AT_ONCE):
            qpos, *looks = (rows[first : first + _PICTURES_AT_ONCE] for rows in (episode.qpos, *episode.looks))
            yield from camera.shoot(qpos, looks).reshape(-1, *camera.resolution[::-1], 3)


def _write_video(path: Path, pictures: Iterable[np.ndarray], fps: int) -> np.ndarray:
    """Returns a sample of its pixels. Every second frame is a key frame, since learners read them at random."""
    path.parent.mkdir(parents=True)
    rng, sample = np.random.default_rng(0), []
    options: dict[str, Any] = {
        "quality": None,
        "macro_block_size": 2,
        "output_params": ["-g", "2", "-crf", "18", "-preset", "veryfast"],
    }
    with imageio.get_writer(path, fps=fps, **options) as writer:
        for picture in pictures:
            writer.append_data(picture)
            sample.append(rng.choice(picture.reshape(-1, 3), 16))
    return np.concatenate(sample)


def _statistics(rows: np.ndarray) -> dict[str, Any]:
    found = {name: getattr(np, name)(rows.astype(float), axis=0) for name in ("min", "max", "mean", "std")}
    found |= {f"q{percent:02d}": np.percentile(rows, percent, axis=0) for percent in _QUANTILES}
    return {name: values.tolist() for name, values in found.items()} | {"count": [len(rows)]}


def _write_table(path: Path, columns: dict[str, Any], index_column: str | None = None) -> None:
    import pyarrow
    from pyarrow import parquet

    def column(rows: Any) -> Any:
        if not isinstance(rows, np.ndarray) or rows.ndim == 1:
            return rows
        return pyarrow.FixedSizeListArray.from_arrays(rows.ravel(), rows.shape[1]) if rows.shape[1] > 1 else rows[:, 0]

    table = pyarrow.table({name: column(rows) for name, rows in columns.items()})
    if index_column:  # LeRobot reads it with pandas, and looks tasks up by its index
        described = [
            {"name": name, "field_name": name, "pandas_type": "object", "numpy_type": "object", "metadata": None}
            for name in columns
        ]
        table = table.replace_schema_metadata(
            {"pandas": json.dumps({"index_columns": [index_column], "columns": described})}
        )
    path.parent.mkdir(parents=True, exist_ok=True)
    parquet.write_table(table, path)
