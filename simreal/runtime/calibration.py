"""Calibrating a wiring: an operator moves the robot by hand, with torque off, to confirm ids, signs and zeros."""

import logging
from collections.abc import Callable
from typing import Any

import numpy as np

from simreal._util.errors import SimrealError
from simreal.runtime import attitude
from simreal.runtime.drivers.base import State
from simreal.runtime.robot import WiredRobot
from simreal.runtime.wiring import Wiring

Pose = Callable[[str], State]
"""Asks for a pose, waits for it, and reads the device."""

_ATTEMPTS = 3
_MIN_MOVE, _MAX_MOVE = 0.15, 3.0
_MIN_TILT = np.sin(np.radians(12))
_MAX_DRIFT = np.sin(np.radians(10))
_MIN_ORTHOGONALITY = np.cos(np.radians(25))
_IMU_POSES = (
    "Hold the base level.",
    "Raise its front by about 30°.",
    "Level it, then raise its left side by about 30°.",
    "Level it, then turn it a quarter turn to its left.",
)

log = logging.getLogger(__name__)


def make_limp(robot: WiredRobot, ask: Callable[[str], Any]) -> None:
    if "release" not in robot.driver.stops:
        ask("Support the robot, and switch its torque off by its own means: this driver cannot.")
        return
    ask("Support the robot: its torque will now be switched off.")
    succeeded, outcome = robot.stop(None)
    if not succeeded:
        raise SimrealError(f"Switching torque off was {outcome}. Check the bus.")


def calibrate_wiring(robot: WiredRobot, ask: Callable[[str], Any]) -> Wiring:
    def pose(request: str) -> State:
        ask(request)
        robot.resume()
        robot.read_raw()  # which may have waited in a queue
        state = robot.read_raw()
        if state.faults or not np.isfinite(state.position).all():
            raise SimrealError(f"The robot reports: {'; '.join(state.faults) or 'a position that is not finite'}.")
        return state

    make_limp(robot, ask)
    changes: dict[str, Any] = {"joints": _find_joints(robot, pose), "stored_zeros": robot.driver.stored_zeros}
    if robot.wiring.imu:
        changes["imu"] = _find_imu(robot.wiring, pose)
    return robot.wiring.changed(changes)


def _find_joints(robot: WiredRobot, pose: Pose) -> dict[str, Any]:
    joints = robot.wiring.joints
    found = {}
    taken: list[int] = []
    angles = ", ".join(f"{name} {np.degrees(joint.reference):.0f}°" for name, joint in joints.items())
    zeros = before = pose(f"Put the robot in its reference pose: {angles}.").position
    for name, joint in joints.items():
        way = f", so that it {joint.positive}" if joint.positive else ", the model's positive way"
        for _ in range(_ATTEMPTS):
            after = pose(f"Turn only {name}, by 15° to 60°{way}, and hold it there.").position
            moves = np.where(np.isin(range(len(after)), taken), 0, after - before)  # those are let go of, and fall back
            place = int(np.abs(moves).argmax())
            sizes = np.sort(np.abs([0, *moves]))
            before = after
            if _MIN_MOVE < sizes[-1] < _MAX_MOVE and sizes[-1] > 2 * sizes[-2]:
                break
            log.warning("The two largest moves were %.0f° and %.0f°. Turn it further.", *np.degrees(sizes[:-3:-1]))
        else:
            raise SimrealError(f"No single joint moved when {name} should have. Check that its sensor gives radians.")
        taken.append(place)
        sign = int(np.sign(moves[place]))
        id_ = robot.driver.ids[place]
        offset = round(float(zeros[place] - sign * joint.reference), 5)
        is_as_wired = (id_, sign) == (robot.driver.ids[robot.joints.index(name)], joint.sign)
        if is_as_wired and abs(offset - joint.offset) <= joint.zero_tolerance:
            log.info("%s is as the wiring says.", name)
            continue
        log.warning("%s was corrected: id %s, sign %+d, offset %.3f.", name, id_, sign, offset)
        found[name] = {"id": id_, "sign": sign, "offset": offset}
    return found


def _find_imu(wiring: Wiring, pose: Pose) -> dict[str, Any]:
    """Two tilts give the base's axes. The turn tells the orders apart: only in the right one does gravity stay put."""
    assert wiring.imu
    for _ in range(_ATTEMPTS):
        quaternions = [pose(request).orientation for request in _IMU_POSES]
        if any(each is None or not abs(np.linalg.norm(each) - 1) < 0.05 for each in quaternions):
            raise SimrealError("The wiring has an IMU, and the driver gives no unit quaternion of one.")
        for order in ("wxyz", "xyzw"):
            mounting = _mounting([attitude.reorder(np.asarray(each), order) for each in quaternions])
            if mounting is None:
                continue
            if order == wiring.imu.order and abs(mounting @ wiring.imu.mounting) > np.cos(np.radians(15 / 2)):
                log.info("The IMU is as the wiring says.")
                return {}
            log.warning("The IMU was corrected: order %s, mounting %s.", order, mounting.round(3).tolist())
            return {"order": order, "mounting": mounting.round(5).tolist()}
        log.warning("Those four poses do not fit together. Once more.")
    raise SimrealError("The IMU's readings fit no mounting. Its quaternion must turn its own frame into the world's.")


def _mounting(quaternions: list[np.ndarray]) -> np.ndarray | None:
    level, nose_up, left_up, turned = (-attitude.gravity_direction(each / np.linalg.norm(each)) for each in quaternions)
    forward, left = (up - (up @ level) * level for up in (nose_up, left_up))
    if min(map(np.linalg.norm, (forward, left))) < _MIN_TILT or np.linalg.norm(turned - level) > _MAX_DRIFT:
        return None
    forward, left = forward / np.linalg.norm(forward), left / np.linalg.norm(left)
    turn = attitude.to_matrix(attitude.multiply(quaternions[3], quaternions[0] * attitude.CONJUGATE))
    if np.cross(forward, left) @ level < _MIN_ORTHOGONALITY or turn[1, 0] < 0.5:
        return None
    return attitude.from_matrix(np.array([forward, left, level]))
