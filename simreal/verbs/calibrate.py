from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Literal

from simreal._util.errors import SimrealError, require_extra
from simreal._util.outputs import check_out, output_folder
from simreal._util.settings import Choice, checked
from simreal._util.storage import as_path
from simreal.runtime.calibration import calibrate_wiring, make_limp
from simreal.runtime.deployment import connect, exclusive, require_confirmed
from simreal.runtime.faults import Fault
from simreal.runtime.robot import WiredRobot
from simreal.runtime.sources.camera import opencv
from simreal.runtime.sources.catalog import source_configs
from simreal.runtime.sources.marker import MarkerConfig
from simreal.runtime.wiring import WIRING_FILE, Wiring, load_wiring, name_of

_PATIENCE = 1.0


@checked
def calibrate(robot: Choice, *, only: Literal["joints", "camera"] | None = None, out: str | Path | None = None) -> Path:
    """Ask for each joint, and the IMU, to be moved by hand. Write the wiring as it was found, and return its file.

    robot: a name from `simreal list`, or a wiring file, with changes such as robot.driver.port=/dev/ttyUSB1.
    only: joints, or camera. By default, the joints and then the camera of any marker source.
    out: the folder for wiring.yaml. By default, a fresh one under runs/.
    """
    check_out(as_path(out), "a wiring", [WIRING_FILE])
    wiring, path = load_wiring(robot)
    sources = {} if only == "joints" else source_configs(wiring.sources)
    if cameras := {label: config for label, config in sources.items() if isinstance(config, MarkerConfig)}:
        require_extra("mujoco", "mujoco", "Finding a camera")
        opencv()
    if only == "camera":
        if not cameras:
            raise SimrealError(f"{path} has no marker source, and so no camera to find. See docs/sources.md.")
        require_confirmed(wiring, path)
    folder = None
    if only != "camera":
        with _connected(wiring, path) as wired:
            wiring = calibrate_wiring(wired, _ask)
        folder = output_folder(as_path(out), f"{name_of(path)}-wiring")
        wiring.write_confirmed(folder)  # now, so that it outlasts a failure of the next step
    for label, config in cameras.items():
        from simreal.sysid.camera_pose import locate_camera  # it needs MuJoCo

        with _connected(wiring, path) as wired:
            if only == "camera":
                make_limp(wired, _ask)
            pose = locate_camera(wired, config, _ask)
        wiring = wiring.changed({"sources": {label: {"pose": pose.model_dump(mode="json")}}})
    return wiring.write_confirmed(folder or output_folder(as_path(out), f"{name_of(path)}-wiring"))


def _ask(request: str) -> str:
    return input(f"{request} Then press Enter.\n")


@contextmanager
def _connected(wiring: Wiring, path: Path) -> Iterator[WiredRobot]:
    wired = WiredRobot(wiring, _PATIENCE)
    with exclusive(wiring, path), closing(wired.driver):
        connect(wired)
        try:
            yield wired
        except EOFError:
            raise SimrealError("The input ended before the calibration did. Run it in a terminal.") from None
        except Fault as fault:
            raise SimrealError(f"The robot stopped answering: {fault}. Check its cables, and start again.") from None
