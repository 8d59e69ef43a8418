"""Made-up motion: standing on given footholds, stepping between them, and coming to a stand from any pose."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.ndimage import convolve1d
from scipy.spatial.transform import Rotation

from simreal.tasks.tracking.clip import Clip, about_z, joined, smoothstep, yaw_of
from simreal.tasks.tracking.skeleton import Skeleton

# Times are multiples of `Skeleton.fall_seconds`, which is 0.28 s for a G1. Lengths are shares of the robot's height.
_SWING, _BOTH_FEET, _WEIGHT_SHIFT = 1.25, 0.2, 1.4
_COAST, _LANDING, _SETTLING = 0.5, 1.3, 4.0
_LIFT = 0.07
_IK_STEPS = 8
_NEAR, _NEAR_YAW = 0.04, 0.15  # a foot that is no further from its place need not step


class Stance(NamedTuple):
    """Each foot's place on the ground, [feet, 2], and its yaw, [feet]."""

    places: np.ndarray
    yaws: np.ndarray

    @classmethod
    def at_home(cls, skeleton: Skeleton, base: np.ndarray, yaw: float) -> "Stance":
        places = base[:2] + about_z(yaw).apply(skeleton.feet_at_home)[:, :2]
        return cls(places, np.full(len(places), yaw))

    def with_feet(self, other: "Stance", which: np.ndarray) -> "Stance":
        return Stance(np.where(which[:, None], other.places, self.places), np.where(which, other.yaws, self.yaws))

    def feet(self, skeleton: Skeleton) -> tuple[np.ndarray, np.ndarray]:
        positions = np.column_stack([self.places, skeleton.feet_at_home[:, 2]])
        return positions, about_z(self.yaws).as_matrix() @ skeleton.foot_rotations_at_home

    def base(self, skeleton: Skeleton) -> tuple[np.ndarray, float]:
        """Its position and its yaw. Over feet that are astride, it is lower."""
        yaw = float(self.yaws.mean())
        shifts = self.places - about_z(yaw).apply(skeleton.feet_at_home)[:, :2]
        sag = np.square(shifts - shifts.mean(0)).sum(1).max() / (2 * skeleton.height)
        return np.append(shifts.mean(0), skeleton.height - sag), yaw


def pendulum_response(skeleton: Skeleton, pressure: np.ndarray, hz: float) -> np.ndarray:
    """The one path of a linear inverted pendulum that never falls, over that path of its centre of pressure."""
    frames = skeleton.fall_seconds * hz
    response = np.exp(-np.abs(np.arange(-round(4 * frames), round(4 * frames) + 1)) / frames)
    return convolve1d(pressure, response / response.sum(), axis=0, mode="nearest")


def step_through(skeleton: Skeleton, stances: list[Stance], hz: float) -> Clip:
    """From rest to rest. The base sways as a linear inverted pendulum must, to follow the feet that stand."""

    def frames(duration: float) -> int:
        return max(1, round(duration * skeleton.fall_seconds * hz))

    level = np.zeros(len(skeleton.feet))
    moments = [(stances[0], level)] * frames(_WEIGHT_SHIFT)
    for before, after in pairwise(stances):
        is_moving = (before.places != after.places).any(1) | (before.yaws != after.yaws)
        for share in np.linspace(0, 1, frames(_SWING) + 2)[1:-1]:
            between = Stance(*(old + smoothstep(share) * (new - old) for old, new in zip(before, after, strict=True)))
            moments.append((between, is_moving * _LIFT * skeleton.height * np.sin(np.pi * share) ** 2))
        moments += [(after, level)] * frames(_BOTH_FEET)
    moments += [(stances[-1], level)] * frames(_WEIGHT_SHIFT)

    bases, yaws = map(np.array, zip(*(stance.base(skeleton) for stance, _ in moments), strict=True))
    off_centre = [each.places[(lift == 0) | lift.all()].mean(0) - each.places.mean(0) for each, lift in moments]
    swaying = pendulum_response(skeleton, bases[:, :2] + off_centre, hz)
    first, last = (swaying - bases[:, :2])[[0, -1]]
    bases[:, :2] = swaying - np.linspace(first, last, len(bases))

    angles = []
    for (stance, lift), base, yaw in zip(moments, bases, yaws, strict=True):
        skeleton.pose(base, about_z(yaw), skeleton.home)
        positions, rotations = stance.feet(skeleton)
        angles.append(skeleton.place_feet(positions + np.outer(lift, [0, 0, 1]), rotations, _IK_STEPS))
    return Clip(bases, about_z(yaws), np.array(angles), hz)


def come_to_a_stand(skeleton: Skeleton, clip: Clip) -> Clip:
    """What follows a clip's last frame: it slows, puts its feet down, straightens up, and steps to its home pose."""
    settling, planted = _settle(skeleton, clip.part(slice(-2, None)))
    home = Stance.at_home(skeleton, *planted.base(skeleton))
    is_off = np.linalg.norm(planted.places - home.places, axis=1) > _NEAR * skeleton.height
    if not (is_off | (np.abs(planted.yaws - home.yaws) > _NEAR_YAW)).any():
        return _settle(skeleton, clip.part(slice(-2, None)), home)[0]
    stances = [planted]
    for group in skeleton.groups:
        stances.append(stances[-1].with_feet(home, group))
    return joined(settling, step_through(skeleton, stances, clip.hz))


def _settle(skeleton: Skeleton, last_two: Clip, stance: Stance | None = None) -> tuple[Clip, Stance]:
    """By default, the feet come down where their motion carries them."""
    hz, unit = last_two.hz, skeleton.fall_seconds
    velocity, spin, joint_vel = (rows[-1] for rows in last_two.velocities())
    position, rotation, angles = last_two.position[-1], last_two.rotation[-1], last_two.angles[-1]
    feet_before, feet = (skeleton.foot_positions() for _ in skeleton.through(last_two))
    foot_rotations = Rotation.from_matrix(skeleton.foot_rotations())
    if stance is None:
        twists = yaw_of(foot_rotations * Rotation.from_matrix(skeleton.foot_rotations_at_home).inv()) - yaw_of(rotation)
        twists = (twists + np.pi) % (2 * np.pi) - np.pi
        places = feet + (feet - feet_before) * hz * _COAST * unit
        stance = Stance(places[:, :2], yaw_of(rotation) + twists * skeleton.can_level)
    base, yaw = stance.base(skeleton)
    planted, flat = stance.feet(skeleton)
    # Coasting must not carry it higher than its legs reach, nor straighten them on the way.
    headroom = max(0, skeleton.height - position[2]) / (2 * _COAST * unit)
    velocity[2] = min(velocity[2], headroom)
    joint_vel[skeleton.is_leg] = 0

    frames = []
    for time in np.arange(1, round(_SETTLING * unit * hz) + 1) / (hz * unit):
        coasted = _COAST * unit * (1 - np.exp(-time / _COAST))
        risen, landed = smoothstep(time / _SETTLING), smoothstep(time / _LANDING)
        at = _towards(position + coasted * velocity, base, risen)
        turned = _turned_towards(rotation * Rotation.from_rotvec(coasted * spin), about_z(yaw), risen)
        bent = (angles + coasted * joint_vel).clip(skeleton.low, skeleton.high)
        skeleton.pose(at, turned, _towards(bent, skeleton.home, risen))
        places = _towards(feet + coasted * hz * (feet - feet_before), planted, landed)
        tilts = _turned_towards(foot_rotations, Rotation.from_matrix(flat), landed).as_matrix()
        frames.append((at, turned, skeleton.place_feet(places, tilts, _IK_STEPS)))
    positions, rotations, all_angles = zip(*frames, strict=True)
    return Clip(np.array(positions), Rotation.concatenate(rotations), np.array(all_angles), hz), stance


def _towards(start: np.ndarray, end: np.ndarray, share: np.ndarray) -> np.ndarray:
    return start + share * (end - start)


def _turned_towards(start: Rotation, end: Rotation, share: np.ndarray) -> Rotation:
    return Rotation.from_rotvec(share * (end * start.inv()).as_rotvec()) * start
