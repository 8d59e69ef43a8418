"""Writing a task's folder: its model, settings, code and wiring."""

import json
from pathlib import Path
from typing import Any

import jinja2
import mujoco
import numpy as np

from simreal._util.storage import write_atomically
from simreal.sim.model import ASSET_FOLDER, MODEL_FILE, save_model
from simreal.tasks.scaffold.anatomy import Anatomy
from simreal.tasks.scaffold.arm import ACTION_SCALE
from simreal.tasks.scaffold.scene import Draft
from simreal.tasks.scaffold.servos import SPEED_SHARE
from simreal.tasks.scaffold.source import Source
from simreal.tasks.scaffold.tracker import CLIP_FILES

CONTENTS = ("task.yaml", "task.py", "wiring.yaml", MODEL_FILE, ASSET_FOLDER, *CLIP_FILES)
_DEFAULT_SPEEDS = {"walk": 20.0, "track": 20.0, "reach": 3.0, "lift": 3.0}  # rad/s
_DIRECTIONS = [("forward", "backward"), ("to the left", "to the right"), ("up", "down")]


def write_folder(folder: Path, template: str, source: Source, anatomy: Anatomy, draft: Draft) -> None:
    save_model(anatomy.spec, folder)
    loader = jinja2.FileSystemLoader(Path(__file__).parent / "templates")
    files = jinja2.Environment(loader=loader, undefined=jinja2.StrictUndefined, trim_blocks=True, finalize=_as_yaml)
    files.keep_trailing_newline = True
    joints = {anatomy.joints[joint]: _joint_wiring(template, source, anatomy, draft, joint) for joint in anatomy.driven}
    values = draft.settings | {"robot": source.name, "joints": joints, "template": template}
    values["servo"] = anatomy.servo
    servos = {name: joint for name, joint in joints.items() if not joint["wheel"]}
    speeds = {name: float(f"{SPEED_SHARE * joint['max_speed']:.3g}") for name, joint in servos.items()}
    values |= {"max_speed": speeds, "seconds": _seconds_to_reach(anatomy, speeds)}
    values["encoders"] = list(joints) if len(joints) < len(anatomy.joints) else None
    kind = "wheeled" if anatomy.wheels else "biped" if template == "walk" and values["is_biped"] else template
    for name, own in {"wiring.yaml": "wiring.yaml", "task.py": "task.py", "task.yaml": f"{kind}.yaml"}.items():
        write_atomically(folder / name, files.get_template(f"{own}.j2").render(values))


def _seconds_to_reach(anatomy: Anatomy, speeds: dict[str, float]) -> int:
    """Time for the slowest hinge to cross its span of actions."""
    is_hinge = dict(zip(anatomy.joints, anatomy.model.jnt_type == mujoco.mjtJoint.mjJNT_HINGE, strict=True))
    slowest = min((speed for name, speed in speeds.items() if is_hinge[name]), default=np.inf)
    return int(np.clip(np.ceil(2 * ACTION_SCALE / slowest), 2, 20))


def _as_yaml(value: Any) -> str:
    """As JSON, so that a name stays text whatever is in it. A computed number needs only three digits."""
    return json.dumps(float(f"{value:.3g}") if isinstance(value, float) else value, ensure_ascii=False)


def _joint_wiring(template: str, source: Source, anatomy: Anatomy, draft: Draft, joint: int) -> dict[str, Any]:
    guessed = [key for key, joints in anatomy.guesses.items() if joint in joints]
    guessed += ["max_speed"] * (anatomy.joints[joint] not in source.max_speeds)
    return {
        "guessed": guessed,
        "wheel": joint in anatomy.wheels,
        "range": [round(float(end[joint]), 4) for end in (anatomy.low, anatomy.high)],
        "max_speed": source.max_speeds.get(anatomy.joints[joint], _DEFAULT_SPEEDS[template]),
        "max_effort": float(draft.servos.effort[joint]),
        "reference": float(draft.home[joint]),
        "positive": _positive_direction(anatomy, draft.home, joint),
    }


def _positive_direction(anatomy: Anatomy, home: np.ndarray, joint: int) -> str:
    """Describes in words which way the joint moves, for whoever calibrates the robot."""
    model, data = anatomy.model, anatomy.data
    body = model.jnt_bodyid[joint]
    anatomy.pose(home)
    mujoco.mj_comPos(model, data)
    axis = data.xaxis[joint]
    if joint in anatomy.wheels:
        return f"would roll the robot {_DIRECTIONS[0][int(axis[1] < 0)]}"
    lever = data.subtree_com[body] - data.xanchor[joint]
    motion = np.cross(axis, lever) if model.jnt_type[joint] == mujoco.mjtJoint.mjJNT_HINGE else axis

    def way(direction: np.ndarray) -> str:
        return _DIRECTIONS[np.abs(direction).argmax()][int(direction[np.abs(direction).argmax()] < 0)]

    if np.linalg.norm(motion) > 0.5 * np.linalg.norm(lever):
        return f"moves {anatomy.bodies[body]} {way(motion)}"
    return f"turns {anatomy.bodies[body]} clockwise, looking {way(axis)}"
