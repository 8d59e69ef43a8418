"""The template `lift`: a gripper, an object to suit it, an area to point down on, and a pose over that."""

from itertools import product

import mujoco
import numpy as np

from simreal._util.errors import SimrealError, listed
from simreal.sim.model import SHOW_ONLY
from simreal.tasks.manipulation.hand import Hand
from simreal.tasks.scaffold.anatomy import Anatomy
from simreal.tasks.scaffold.arm import UNDER_BASE, guess_servos
from simreal.tasks.scaffold.fingers import box_the_fingers, grip_and_stiffness
from simreal.tasks.scaffold.scene import Draft, add_floor, add_home, add_view, exclude_overlaps, touching_pairs
from simreal.tasks.scaffold.servos import fit_servos, solve_for_contact

_WIDEST_OBJECT, _DENSITY = 0.05, 740  # m, and kg/m³
# In widths of the object:
_HALF_AREA = np.array([2, 10 / 3])
_HOME_HEIGHT, _OPENING = 3.8, 2.15
_STEP = 0.4  # the most that one joint moves the hand in a step
_STARTS = 12
_ROUGH_SHAPES = 0.03  # m by which a collision shape may stick out
_GRIPPER_LAG = 0.05  # s


def draft_lifter(anatomy: Anatomy, gripper: str | None, max_speeds: dict[str, float], notes: list[str]) -> Draft:
    spec, hand = anatomy.spec, _find_hand(anatomy, gripper)
    name, width = anatomy.joints[hand.gripper], min(_WIDEST_OBJECT, round(0.42 * hand.gaps[-1], 3))
    mass = float(f"{_DENSITY * width**3:.2g}")
    notes.append(f"Took {name} for the gripper. It opens to {hand.gaps[-1]:.3f} m, so the object is {width:g} m wide.")
    anatomy.driven = sorted({*anatomy.driven, hand.gripper})
    arm = [joint for joint in anatomy.chain(hand.palm) if joint in anatomy.driven]
    table = _table_height(anatomy, arm)
    box_the_fingers(anatomy, hand, width, notes)
    hand = Hand.of(spec.compile(), name)
    home, centre = _Reacher(anatomy, hand, arm, width, table).home_and_centre()
    area = np.transpose([centre - width * _HALF_AREA, centre + width * _HALF_AREA]).round(3)
    notes.append("Objects lie from x = {:g} to {:g} m, and from y = {:g} to {:g} m.".format(*area.ravel()))
    notes.append(f"It starts at {', '.join(f'{anatomy.joints[joint]} {home[joint]:g}' for joint in arm)}.")

    servos = guess_servos(anatomy, notes)
    grip, kp = grip_and_stiffness(anatomy, hand, width, mass, servos.effort[hand.gripper])
    for joint in (hand.gripper, *(follower for follower, leader, _ in anatomy.mimics if leader == hand.gripper)):
        servos.kp[joint], servos.kd[joint] = kp, kp * _GRIPPER_LAG
        servos.armature[joint] = anatomy.model.dof_armature[joint] or kp * _GRIPPER_LAG**2 / 8
    servos = fit_servos(anatomy, servos, home, notes, replaced=[hand.gripper])
    notes.append(
        f"The controller limits the grip to {grip:.3g}, of the {servos.effort[hand.gripper]:.3g} that {name} has."
    )
    solve_for_contact(spec)
    add_floor(spec, table)
    add_view(spec, np.append(0.6 * centre, table + 3 * width), 1.5 * float(np.linalg.norm(centre)) + 4 * width)
    add_home(spec, home)
    spec.option.disableflags &= ~int(mujoco.mjtDisableBit.mjDSBL_CONTACT)
    for geom in spec.geoms:
        geom.contype = geom.conaffinity = int(geom.group != SHOW_ONLY)
    exclude_overlaps(spec, home, len(home), notes)
    if held := [anatomy.joints[joint] for joint in anatomy.driven if joint not in (*arm, hand.gripper)]:
        notes.append(f"Held still the joints that do not carry the hand: {listed(held)}.")

    steps = {anatomy.joints[joint]: _step(anatomy, hand, home, joint, width, max_speeds) for joint in arm}
    span = [round(float(each), 4) for each in sorted((hand.position_at(0.1 * width), home[hand.gripper]))]
    steps[name] = min(0.1 * (span[1] - span[0]), 0.03 * max_speeds.get(name, np.inf))
    settings = {"gripper": name, "grip": grip, "gripper_span": span, "gripper_tick": (span[1] - span[0]) / 500}
    settings |= {"action_scale": {joint: float(f"{step:.2g}") for joint, step in steps.items()}, "held": held}
    settings |= {"arm": [anatomy.joints[joint] for joint in arm], "width": width, "mass": mass, "area": area.tolist()}
    settings["training_timestep"] = min(0.01, 2 * spec.option.timestep)
    return Draft(home, servos, settings)


def _find_hand(anatomy: Anatomy, gripper: str | None) -> Hand:
    if hand := Hand.of(anatomy.model, gripper) if gripper else Hand.any_of(anatomy.model):
        return hand
    raise SimrealError(
        "Found no gripper: a joint with a range that closes a finger against the hand, or against a finger that mimics "
        "it. Name its joint with gripper=, or use template=reach."
    )


def _table_height(anatomy: Anatomy, arm: list[int]) -> float:
    """Zero, unless the base reaches well below that, or its first link would rub."""
    anatomy.pose(anatomy.zero)
    base, first = (
        anatomy.outline(anatomy.welded_to(body))[:, 2].min(initial=1) for body in (0, anatomy.model.jnt_bodyid[arm[0]])
    )
    return round(float(min(base if base < -_ROUGH_SHAPES else 0, first - UNDER_BASE)), 3)


def _step(anatomy: Anatomy, hand: Hand, home: np.ndarray, joint: int, width: float, speeds: dict[str, float]) -> float:
    anatomy.pose(home)
    lever = np.cross(
        anatomy.data.xaxis[joint], anatomy.to_world(hand.palm, hand.middles[0]) - anatomy.data.xanchor[joint]
    )
    is_hinge = anatomy.model.jnt_type[joint] == mujoco.mjtJoint.mjJNT_HINGE
    moved = float(np.linalg.norm(lever)) + 1e-9 if is_hinge else 1
    return min(0.05, _STEP * width / moved, 0.025 * speeds.get(anatomy.joints[joint], np.inf))


class _Reacher:
    """Inverse kinematics of an open hand that points down, and closes across the way out from the base."""

    def __init__(self, anatomy: Anatomy, hand: Hand, arm: list[int], width: float, table: float) -> None:
        self.anatomy, self.hand, self.arm, self.width, self.table = anatomy, hand, arm, width, table
        self.bounds = anatomy.inside_limits(0.02)
        self.middle = anatomy.zero.copy()
        self.middle[arm] = np.mean(self.bounds, 0)[arm]
        self.middle[hand.gripper] = hand.position_at(min(_OPENING * width, 0.97 * hand.gaps[-1]))
        point, slope = hand.grasp_point(width)
        self.point = point + slope * self.middle[hand.gripper]

    def position(self, pose: np.ndarray) -> np.ndarray:
        self.anatomy.pose(pose)
        return self.anatomy.to_world(self.hand.palm, self.point)

    def solve(self, at: np.ndarray, height: float, outward: np.ndarray, start: np.ndarray) -> tuple[np.ndarray, float]:
        anatomy, target = self.anatomy, np.append(at, self.table + height * self.width)

        def errors(pose: np.ndarray) -> np.ndarray:
            pointing, closing, _ = (anatomy.data.xmat[self.hand.palm].reshape(3, 3) @ self.hand.axes).T
            miss = (anatomy.to_world(self.hand.palm, self.point) - target) / self.width
            return np.concatenate([miss, pointing + np.eye(3)[2], [closing[:2] @ outward], 0.1 * (pose - self.middle)])

        return anatomy.solve(self.arm, errors, start, self.bounds)

    def home_and_centre(self) -> tuple[np.ndarray, np.ndarray]:
        """Of the distances out that are tried, the one whose worst corner is reached best."""
        anatomy, base = self.anatomy, self.anatomy.data.xanchor[self.arm[0], :2].copy()
        reach = max(np.linalg.norm(self.position(pose)[:2] - base) for pose in anatomy.random_poses)
        ahead = self.position(self.middle)[:2] - base
        axis = int(abs(ahead[1]) > max(abs(ahead[0]), 0.1 * reach))
        outward = np.eye(2)[axis] * (-1 if ahead[axis] < -0.1 * reach else 1)
        starts = np.tile(self.middle, (_STARTS, 1))
        starts[1:, self.arm] += np.random.default_rng(0).uniform(-1.5, 1.5, (_STARTS - 1, len(self.arm)))
        poses, costs = zip(
            *(self.solve(base + 0.5 * reach * outward, _HOME_HEIGHT, outward, each) for each in starts), strict=True
        )
        always, *overlaps = touching_pairs(anatomy.spec, [anatomy.zero, *poses])

        def badness(index: int) -> float:
            anatomy.pose(poses[index])
            return costs[index] + len(overlaps[index] - always) - 0.3 * anatomy.data.xanchor[self.arm, 2].mean() / reach

        start, options = poses[min(range(_STARTS), key=badness)], []
        for share in (0.35, 0.42, 0.5, 0.58, 0.65):
            centre = base + share * reach * outward
            home, cost = self.solve(centre, _HOME_HEIGHT, outward, start)
            corners = [centre + self.width * _HALF_AREA * signs for signs in product((-1, 1), repeat=2)]
            reached = [self.solve(corner, 0.5, outward, home) for corner in corners]
            misses = [
                np.linalg.norm(self.position(pose)[:2] - at) for (pose, _), at in zip(reached, corners, strict=True)
            ]
            worst = max(cost for _, cost in reached) + cost / 2 + 0.3 * abs(share - 0.5)
            options.append((worst, max(misses), home, centre))
        _, miss, home, centre = min(options, key=lambda option: option[0])
        if miss > 0.5 * self.width:
            raise SimrealError(
                "This hand cannot point down at a table under its base, over an area that is worth picking from."
            )
        home[self.arm] = home[self.arm].round(2)
        return anatomy.pose(home.round(4) + 0.0), centre
