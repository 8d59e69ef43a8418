"""Hand-eye calibration: where a fixed webcam stands, from a marked cube that the arm's hand shows it in many poses."""

import logging
import math
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation

from simreal._util.data import HARDWARE
from simreal._util.errors import SimrealError
from simreal._util.presets import model_path
from simreal.runtime.robot import WiredRobot
from simreal.runtime.sources.camera import Camera
from simreal.runtime.sources.marker import CameraPose, MarkerConfig
from simreal.runtime.sources.marker_cube import MarkerCube, Sighting
from simreal.sim.model import load_spec
from simreal.tasks.manipulation.hand import Hand

PLACES = [
    f"{height}, at the {place}"
    for height in ("just over the table", "a hand's width up")
    for place in ("near left", "far left", "middle", "far right", "near right")
]
_SHEET = HARDWARE / "marker_cube.svg"
_ATTEMPTS, _OUTLIERS = 5, 2
_FLUSH_SECONDS, _LOOK_SECONDS = 0.3, 2.0
_STILL = 0.02  # rad
# In widths of the cube:
_LEAST_SPREAD, _USUAL_ERROR, _WORST_ERROR = 0.5, 0.07, 0.25
_TRUST_IN_GRIP = 0.15  # that the cube is right between the fingers' tips, against one pose

log = logging.getLogger(__name__)


def locate_camera(robot: WiredRobot, config: MarkerConfig, ask: Callable[[str], object]) -> CameraPose:
    """The robot is open and limp, and its joints are calibrated."""
    if not robot.wiring.model:
        raise SimrealError("Finding the camera takes the arm's model. Name it in the wiring, as `model`.")
    model = load_spec(model_path(robot.wiring.model, Path())).compile()
    if (hand := Hand.any_of(model)) is None:
        raise SimrealError(f"{robot.wiring.model} has no gripper to hold a marker in.")
    chain, cube = hand.chain(model, robot.joints, config.width), MarkerCube(config.width)
    columns = [robot.joints.index(joint) for joint in chain.joints]
    hands, sightings = [], []
    with closing(Camera(config, {})) as camera:
        camera.open()
        ask(f"Fold {_SHEET} around a {1000 * config.width:g} mm cube, and tie the gripper shut on it.")
        for place in PLACES:
            for _ in range(_ATTEMPTS):
                ask(f"Hold the hand pointing down, {place} of the work area, and keep still.")
                before, sighting, after = _angles(robot), _look(camera, cube), _angles(robot)
                if sighting and np.abs(after - before).max() < _STILL:
                    break
                log.warning("The arm moved." if sighting else "The camera sees no marker. Turn the wrist a little.")
            else:
                raise SimrealError(
                    "The camera never saw the cube at rest there. Check its aim, its focus and the light."
                )
            hands.append(chain.pose(after[columns]))
            sightings.append(sighting)
    return fit_camera(np.array(hands), sightings, cube, config)


def _angles(robot: WiredRobot) -> np.ndarray:
    robot.resume()
    robot.read()  # which may have waited in a queue
    return robot.read().position


def _look(camera: Camera, cube: MarkerCube) -> Sighting | None:
    started = time.monotonic()
    while (elapsed := time.monotonic() - started) < _LOOK_SECONDS:
        frame = camera.frame()
        if frame is not None and elapsed > _FLUSH_SECONDS and (sighting := cube.find(frame)):
            return sighting
    return None


def fit_camera(hands: np.ndarray, sightings: list[Sighting], cube: MarkerCube, config: MarkerConfig) -> CameraPose:
    """It also fits the focal length, and where the cube sits in the hand. `hands` are homogeneous transforms."""
    points, axes, width = hands[:, :3, 3], hands[:, :3, :3], config.width
    if np.linalg.svd(points - points.mean(0), compute_uv=False)[-1] < _LEAST_SPREAD * width * len(points) ** 0.5:
        raise SimrealError("Those poses lie too near one plane to find the camera by. Spread them out, upwards too.")

    def errors(guess: np.ndarray) -> np.ndarray:
        """`guess` is the focal length in picture widths, and the cube's offset in its own."""
        return np.append(align(guess)[2], _TRUST_IN_GRIP * guess[1:])

    def align(guess: np.ndarray) -> tuple[np.ndarray, Rotation, np.ndarray]:
        """Where a sighting fits two ways, the one that agrees with the others counts."""
        ways = [
            [pose.position for pose in cube.poses(each, guess[0] * config.resolution[0], np.inf)] for each in sightings
        ]
        seen, held = np.array([each[0] for each in ways]), points + axes @ (width * guess[1:])
        weights = np.ones(len(held))
        for _ in range(5):
            at_hand, at_camera = (np.average(each, 0, weights) for each in (held, seen))
            turn = Rotation.align_vectors(held - at_hand, seen - at_camera, weights)[0]
            position = at_hand - turn.apply(at_camera)
            expected = turn.inv().apply(held - position)
            seen = np.array([min(each, key=partial(math.dist, at)) for each, at in zip(ways, expected, strict=True)])
            weights = 1 / (
                1 + np.square((seen - expected) / (_USUAL_ERROR * width)).sum(1)
            )  # a finger may hide a corner
        return position, turn, (seen - expected) / width

    bounds = [0.2, -2, -2, -2], [5, 2, 2, 2]
    best = least_squares(errors, [0.8, 0, 0, 0], bounds=bounds, diff_step=1e-3, loss="cauchy", f_scale=_USUAL_ERROR).x
    position, turn, left = align(best)
    error = width * np.sqrt(np.sort(np.square(left).sum(1))[:-_OUTLIERS].mean())
    if error > _WORST_ERROR * width:
        raise SimrealError(
            f"The camera and the encoders disagree by {1000 * error:.0f} mm. Check the cube's `width`, the joints' "
            "calibration, and that neither the cube nor the camera has slipped."
        )
    log.info("The camera is at %s m, and agrees with the encoders to %.1f mm.", position.round(3), 1000 * error)
    orientation = turn.as_quat(scalar_first=True).round(6).tolist()
    return CameraPose(
        position=position.round(5).tolist(),
        orientation=orientation,
        focal_length=round(best[0] * config.resolution[0], 2),
    )
