import shutil
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Literal

from pydantic import PositiveFloat

from simreal._util.cores import Threads, on_its_threads
from simreal._util.errors import SimrealError, listed, one_line
from simreal._util.outputs import all_at_once, check_out, output_folder
from simreal._util.result import Result
from simreal._util.settings import Choice, checked
from simreal._util.storage import as_path
from simreal.sim.model import silence_warnings
from simreal.tasks.definition import TASK_FILE
from simreal.tasks.scaffold.anatomy import Anatomy
from simreal.tasks.scaffold.arm import draft_arm
from simreal.tasks.scaffold.axes import axes_of_walker, up_of_arm
from simreal.tasks.scaffold.conventions import AngleUnit, Axis, Conventions, LengthUnit
from simreal.tasks.scaffold.folder import CONTENTS, write_folder
from simreal.tasks.scaffold.lifter import draft_lifter
from simreal.tasks.scaffold.servo_presets import ServoPreset
from simreal.tasks.scaffold.source import Source, open_robot
from simreal.tasks.scaffold.tracker import write_clip
from simreal.tasks.scaffold.walker import draft_walker


class NewTask(Result):
    notes: list[str]
    """What was repaired or guessed."""
    out: Path


@checked
@on_its_threads
def new(
    robot: str | Path,
    *,
    template: Literal["walk", "track", "reach", "lift"],
    feet: list[str] | None = None,
    tool: str | None = None,
    gripper: str | None = None,
    clip: str | Path | None = None,
    clip_hz: PositiveFloat | None = None,
    servo: Choice | None = None,
    xacro: dict[str, str | float | int | bool] | None = None,
    length_unit: LengthUnit | None = None,
    angle_unit: AngleUnit | None = None,
    up: Axis | None = None,
    forward: Axis | None = None,
    threads: Threads = None,
    out: str | Path | None = None,
) -> NewTask:
    """Write a task and a wiring for a robot. Returns their folder as "out", and each repair and guess in "notes".

    robot: a URDF, xacro or MJCF file, or a name in MuJoCo Menagerie.
    template: walk, or roll, at a commanded velocity; track, a motion clip; reach, to bring a tool to a point; or lift.
    feet: for walk and track, the last link of each leg. By default, they are found.
    tool: for reach, a link or a site. By default, it is found.
    gripper: for lift, the joint that opens the hand. By default, it is found.
    clip: for track, a CSV or npz file. By default, a clip is made up.
    clip_hz: the rate of a clip that stores none.
    servo: the one in every joint, sts3215 or xl330, with changes such as servo.volts=5. By default, gains are guessed.
    xacro: the arguments of a xacro file, as in xacro.ur_type=ur5e.
    length_unit: a URDF's, if not m: cm or mm.
    angle_unit: deg, for a URDF whose joints' limits are in degrees.
    up: the URDF's axis that points up, such as y or -z. By default, it is found.
    forward: the same, for the way ahead.
    threads: how many cores to use. By default, all.
    out: the task's folder. By default, a fresh one under runs/.
    """
    check_out(out, "a task", CONTENTS)
    if (tool and template != "reach") or (feet and template not in ("walk", "track")):
        raise SimrealError("feet is for template=walk or track, and tool is for template=reach. Leave the other out.")
    if gripper and template != "lift":
        raise SimrealError("gripper is for template=lift. Leave it out.")
    if (clip and template != "track") or (clip_hz and not clip):
        raise SimrealError("clip is for template=track, and clip_hz is for a clip. Leave out what is not needed.")
    silence_warnings()
    notes: list[str] = []
    with tempfile.TemporaryDirectory() as meshes, tempfile.TemporaryDirectory() as whole:
        try:
            conventions = Conventions(length_unit, angle_unit, up, forward)
            opened = partial(open_robot, str(robot), Path(meshes), notes, xacro=xacro or {})
            source, anatomy = _open_upright(opened, conventions, template in ("walk", "track"), notes)
            if servo:
                anatomy.servo = ServoPreset.named(servo)
                source.max_speeds.update(dict.fromkeys(anatomy.joints, round(anatomy.servo.top_speed, 2)))
            if template == "reach":
                draft = draft_arm(anatomy, tool, notes)
            elif template == "lift":
                draft = draft_lifter(anatomy, gripper, source.max_speeds, notes)
            else:
                draft = draft_walker(anatomy, feet, source.max_speeds, notes)
            if unlimited := listed(anatomy.joints[joint] for joint in anatomy.guesses["range"]):
                notes.append(
                    f"Guessed half a turn each way from home, where the limits are absent or zero: {unlimited}."
                )
            if template == "track" and anatomy.wheels:
                raise SimrealError("This robot has wheels, and template=track is for feet. Use template=walk.")
            if template == "track":
                feet_found = draft.settings["feet"]
                draft.settings.update(write_clip(Path(whole), anatomy, feet_found, as_path(clip), clip_hz, notes))
            write_folder(Path(whole), template, source, anatomy, draft)
        except ValueError as error:
            if isinstance(error, SimrealError):
                raise
            raise SimrealError(f"Cannot make a task of {robot}: {one_line(error)}.") from None
        folder = output_folder(out, source.name)
        with all_at_once(folder, last=TASK_FILE) as files:
            shutil.copytree(whole, files, dirs_exist_ok=True)
    return NewTask({"out": folder, "notes": notes})


def _open_upright(
    opened: Callable[[Conventions], Source], conventions: Conventions, is_legged: bool, notes: list[str]
) -> tuple[Source, Anatomy]:
    source = opened(conventions)
    anatomy = Anatomy(source.spec, notes)
    if conventions.up or conventions.forward or not source.is_urdf:
        return source, anatomy
    up, forward = axes_of_walker(anatomy) if is_legged else (up_of_arm(anatomy), "x")
    if (up, forward) == ("z", "x"):
        return source, anatomy
    notes[:] = [
        f"Turned it upright: the file seems to have {up} up and {forward} forward. If not, give up= and forward=."
    ]
    return _open_upright(opened, conventions._replace(up=up, forward=forward), is_legged, notes)
