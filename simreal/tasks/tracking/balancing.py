"""Making a clip one that a biped can balance in. A capture is of a person, with other feet and other masses."""

import numpy as np
from scipy.ndimage import gaussian_filter1d, label, maximum_filter1d, minimum_filter1d
from scipy.spatial.transform import Rotation

from simreal.sim.model import GRAVITY
from simreal.tasks.tracking.clip import Clip, about_z, yaw_of
from simreal.tasks.tracking.skeleton import Skeleton
from simreal.tasks.tracking.stepping import pendulum_response

# Lengths are shares of the robot's height.
_STILL = 0.1  # of the height in one `Skeleton.fall_seconds`: a foot that is slower, and low, stands
_LOW, _FLYING = 0.025, 0.08
_CLEARANCE = 0.055
_FLAT_ENOUGH = 0.45  # rad: a standing foot that is tilted by more is meant to be
_PRESSURE_RADIUS = 0.025  # how far from the middle of the soles the centre of pressure may be
_BLEND_SECONDS = 0.05
_DEEPEST_CROUCH = 0.1
_STRAIGHTEST = 0.975  # of a leg's length with all its joints at zero
_LEAST_GAP, _PASSING_GAP = 0.7, 0.75  # of the feet's distance at home: as they stand, and as one swings past
_CROSSED = -0.5  # of that distance: feet that are further across each other are meant to be
_SWING_FLATTENING = 0.5  # toes that point down would catch on the ground


def find_contacts(skeleton: Skeleton, clip: Clip) -> np.ndarray:
    """[frames, feet]: which stand. Unless all are in the air, one does."""
    measured = [(skeleton.foot_positions(), skeleton.sole_heights()) for _ in skeleton.through(clip)]
    feet, heights = (np.array(each) / skeleton.height for each in zip(*measured, strict=True))
    speeds = np.linalg.norm(gaussian_filter1d(feet, 1, axis=0, order=1, mode="nearest"), axis=2) * clip.hz
    unrest = np.maximum(speeds * skeleton.fall_seconds / _STILL, heights / _LOW)
    return (unrest <= np.maximum(1, unrest.min(1, keepdims=True))) & (heights < _FLYING)


def balanced(skeleton: Skeleton, clip: Clip, stands: np.ndarray) -> Clip:
    """Standing feet lie flat and apart, swinging ones clear the ground, and the knees stay bent.

    The hips shift to keep the pressure under the feet, which is the dynamics filter of Kajita et al. (2003).
    """
    feet, rotations = _plant_feet(skeleton, clip, stands)
    feet[..., :2] += _widening(skeleton, clip, feet, stands)
    feet = gaussian_filter1d(feet, 0.6 * _BLEND_SECONDS * clip.hz, axis=0, mode="nearest")
    clip = clip._replace(position=clip.position - np.outer(_crouch(skeleton, clip, feet), [0, 0, 1]))
    for _ in range(2):
        centre = np.array([skeleton.centre_of_mass() for _ in skeleton.through(clip)])
        shift = _shift_of_centre(skeleton, centre, feet, stands, clip.hz)
        clip = clip._replace(position=clip.position + np.pad(shift, ((0, 0), (0, 1))))
        angles = [skeleton.place_feet(feet[frame], rotations[frame]) for frame in skeleton.through(clip)]
        clip = clip._replace(angles=np.array(angles))
    return clip


def _plant_feet(skeleton: Skeleton, clip: Clip, stands: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Their positions and rotation matrices, as [frames, feet, ...]."""
    poses = [(skeleton.foot_positions(), skeleton.foot_rotations()) for _ in skeleton.through(clip)]
    feet, rotations = map(np.array, zip(*poses, strict=True))
    blend = _BLEND_SECONDS * clip.hz
    standing = gaussian_filter1d(stands.astype(float), blend, axis=0, mode="nearest")
    in_mid_swing = minimum_filter1d(~stands, 2 * round(blend) + 1, axis=0)
    least = _CLEARANCE * skeleton.height * gaussian_filter1d(in_mid_swing.astype(float), blend, axis=0, mode="nearest")
    for foot, level in enumerate(skeleton.foot_rotations_at_home):
        turn = Rotation.from_matrix(rotations[:, foot] @ level.T)
        tilt = (about_z(yaw_of(turn)) * turn.inv()).as_rotvec()
        share = standing[:, foot] * (2 - np.linalg.norm(tilt, axis=1) / _FLAT_ENOUGH).clip(0, 1)
        share = np.maximum(share, _SWING_FLATTENING)
        rotations[:, foot] = Rotation.from_rotvec(share[:, None] * tilt).as_matrix() @ rotations[:, foot]
        lowest = skeleton.sole_height(foot, feet[:, foot], rotations[:, foot])
        feet[:, foot, 2] += np.maximum(lowest * (1 - standing[:, foot]), least[:, foot]) - lowest
    return feet, rotations


def _widening(skeleton: Skeleton, clip: Clip, feet: np.ndarray, stands: np.ndarray) -> np.ndarray:
    """[frames, feet, 2]: a person walks on a line, and a robot's legs are too thick for that."""
    at_home = skeleton.feet_at_home[0, 1] - skeleton.feet_at_home[1, 1]
    across = np.sign(at_home) * about_z(yaw_of(clip.rotation)).apply([0, 1, 0])[:, :2]
    gap = ((feet[:, 0, :2] - feet[:, 1, :2]) * across).sum(1) / abs(at_home)
    needed = abs(at_home) * (_LEAST_GAP - gap.clip(min=0)).clip(min=0) / 2 * (gap > _CROSSED)
    shifts = np.zeros((clip.frames, 2, 2))
    for foot, side in enumerate((1, -1)):
        stances, count = label(stands[:, foot])
        for stance in range(2, count):  # the first and the last are at home
            during = stances == stance
            shifts[during, foot] = side * (needed[during, None] * across[during]).mean(0)
        if len(down := np.flatnonzero(stances)):
            shifts[:, foot] = np.transpose([np.interp(range(clip.frames), down, each) for each in shifts[down, foot].T])

    gap += ((shifts[:, 0] - shifts[:, 1]) * across).sum(1) / abs(at_home)
    apart = np.linalg.norm(feet[:, 0, :2] - feet[:, 1, :2], axis=1) / abs(at_home)
    around = abs(at_home) * (_PASSING_GAP - gap).clip(min=0) * (gap > _CROSSED) * (apart < 1.5)
    in_the_air = minimum_filter1d(~stands, 2 * round(1.5 * _BLEND_SECONDS * clip.hz) + 1, axis=0)
    around = gaussian_filter1d(around[:, None] * in_the_air * [1, -1], _BLEND_SECONDS * clip.hz, axis=0, mode="nearest")
    return shifts + around[..., None] * across[:, None]


def _crouch(skeleton: Skeleton, clip: Clip, feet: np.ndarray) -> np.ndarray:
    """[frames]: how far to lower the hips. A straight leg could not correct a step."""

    def leg_lengths(angles: np.ndarray) -> np.ndarray:
        skeleton.pose(np.zeros(3), Rotation.identity(), angles)
        return np.linalg.norm(skeleton.hips() - skeleton.foot_positions(), axis=1)

    longest = np.maximum(leg_lengths(skeleton.home), _STRAIGHTEST * leg_lengths(0 * skeleton.home))
    legs = np.array([skeleton.hips() for _ in skeleton.through(clip)]) - feet
    highest = np.sqrt((np.square(longest) - np.square(legs[..., :2]).sum(2)).clip(min=0))
    excess = (legs[..., 2] - highest).max(1).clip(0, _DEEPEST_CROUCH * skeleton.height)
    blend = 2 * _BLEND_SECONDS * clip.hz
    return gaussian_filter1d(maximum_filter1d(excess, 2 * round(blend) + 1), blend, mode="nearest")


def _shift_of_centre(
    skeleton: Skeleton, centre: np.ndarray, feet: np.ndarray, stands: np.ndarray, hz: float
) -> np.ndarray:
    """[frames, 2]"""
    smooth = gaussian_filter1d(centre, _BLEND_SECONDS * hz, axis=0, mode="nearest")
    acceleration = hz**2 * np.gradient(np.gradient(smooth, axis=0), axis=0)
    pressure = smooth[:, :2] - acceleration[:, :2] * smooth[:, 2:] / (GRAVITY + acceleration[:, 2:]).clip(
        min=GRAVITY / 2
    )
    first, second = feet[:, 0, :2], feet[:, 1, :2]
    along = ((pressure - first) * (second - first)).sum(1) / (np.square(second - first).sum(1) + 1e-9)
    along = np.where(stands.all(1), along.clip(0, 1), stands[:, 1])
    inwards = first + along[:, None] * (second - first) - pressure
    outside = (1 - _PRESSURE_RADIUS * skeleton.height / (np.linalg.norm(inwards, axis=1) + 1e-9)).clip(min=0)
    return pendulum_response(skeleton, inwards * (outside * stands.any(1))[:, None], hz)
