"""Finding a robot's legs and feet, and a pose to stand in."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from simreal._util.errors import SimrealError, unknown
from simreal.tasks.scaffold.anatomy import Anatomy
from simreal.tasks.scaffold.symmetry import Symmetry

_STARTS = 8
_ON_TIPTOE = 0.82  # of a leg's length: a biped's standing height with round feet
_DIAGONALS = np.array([[-1, -1], [-1, 1], [1, -1], [1, 1]])
_BENT, _NEARLY_STRAIGHT = 0.67, 0.94  # of a leg's length: the standing heights with round feet and with flat ones


@dataclass
class Leg:
    end: int
    """Its last moving body, in whose frame the points below are."""
    joints: list[int]
    """Those that move no other limb."""
    foot: np.ndarray
    radius: float
    sole: np.ndarray | None
    """The corners of a flat foot."""
    length: float = 0.0
    """How far below its hip the foot can get."""
    wheel: int | None = None
    """Its last joint, if the foot is a tyre."""

    def bottom(self, anatomy: Anatomy) -> np.ndarray:
        return anatomy.to_world(self.end, self.foot) - [0, 0, self.radius]


def find_legs(anatomy: Anatomy, symmetry: Symmetry, feet: list[str] | None) -> list[Leg]:
    """Legs are the limbs that come in mirrored pairs, or are built like those, and reach lowest."""
    for name in feet or ():
        if name not in anatomy.bodies:
            raise unknown("link in feet", name, anatomy.bodies[1:])
        if not anatomy.chain(anatomy.bodies.index(name)):
            raise SimrealError(f"feet names '{name}', which no joint moves. Name the last link of each leg.")
    ends = sorted({anatomy.model.body_weldid[anatomy.bodies.index(name)] for name in feet or ()}) or anatomy.ends()
    chains = [anatomy.chain(end) for end in ends]
    limbs = [
        _describe(anatomy, end, own)
        for end, chain in zip(ends, chains, strict=True)
        if (own := [joint for joint in chain if sum(joint in other for other in chains) == 1])
    ]
    limbs = [limb for limb in limbs if set(limb.joints) & set(anatomy.driven)]
    if not feet:
        paired = [limb for limb in limbs if symmetry.joint[limb.joints[0]] not in (-1, limb.joints[0])]
        limbs = [limb for limb in limbs if any(_is_alike(anatomy, limb, other) for other in paired)] or limbs
    if not limbs:
        raise SimrealError("No limb of this robot has a driven joint of its own. Name its legs' ends with feet=[...].")
    limbs = [_on_wheel(anatomy, limb) or limb for limb in limbs]
    depths = [-_stretch(anatomy, limb) for limb in limbs]
    least = max(depths) - 0.25 * max(limb.length for limb in limbs)
    legs = [limb for limb, depth in zip(limbs, depths, strict=True) if feet or depth >= least]
    _require_mirrored_feet(anatomy, symmetry, legs)
    return legs


def _require_mirrored_feet(anatomy: Anatomy, symmetry: Symmetry, legs: list[Leg]) -> None:
    """Viewers disagree about a mesh's axes, so a file may be right only in the one that its author used."""
    anatomy.pose(anatomy.model.qpos0)
    for leg, other in combinations(legs, 2):
        is_image = symmetry.joint[leg.joints].tolist() == other.joints
        if is_image and np.linalg.norm(leg.bottom(anatomy) * [1, -1, 1] - other.bottom(anatomy)) > 0.1 * leg.length:
            raise SimrealError(
                f"The joints of '{anatomy.bodies[leg.end]}' and '{anatomy.bodies[other.end]}' are mirror images, and "
                "their shapes are not, so those seem misplaced.\nCheck the shapes' origins. A DAE mesh is not turned "
                "by its up_axis, as in RViz: if these say Y_UP, export them again with z up."
            )


def _is_alike(anatomy: Anatomy, limb: Leg, other: Leg) -> bool:
    anatomy.pose(anatomy.model.qpos0)
    lengths = [
        np.linalg.norm(
            np.diff([*anatomy.data.xanchor[each.joints], anatomy.to_world(each.end, each.foot)], axis=0), axis=1
        )
        for each in (limb, other)
    ]
    return len(limb.joints) == len(other.joints) and np.allclose(lengths[0], lengths[1], atol=0.03 * lengths[1].sum())


def _on_wheel(anatomy: Anatomy, leg: Leg) -> Leg | None:
    """A wheel is a last link that turns without end, and is as wide as it is high about its axle."""
    anatomy.pose(anatomy.model.qpos0)
    joint, points = leg.joints[-1], anatomy.outline(anatomy.welded_to(leg.end))
    axis, anchor = anatomy.data.xaxis[joint], anatomy.data.xanchor[joint]
    if not len(points) or anatomy.high[joint] - anatomy.low[joint] < 2 * np.pi - 0.01 or abs(axis[2]) > 0.3:
        return None
    along = (points - anchor) @ axis
    radial = points - anchor - np.outer(along, axis)
    if np.linalg.norm(radial.max(0) + radial.min(0)) > 0.1 * np.ptp(radial, axis=0).max():
        return None
    distances = np.linalg.norm(radial, axis=1)
    tread = along[distances > 0.95 * distances.max()]
    centre = anatomy.to_body(leg.end, anchor + axis * (tread.min() + tread.max()) / 2)
    return Leg(leg.end, leg.joints, centre, float(distances.max()), None, wheel=joint)


def _describe(anatomy: Anatomy, end: int, joints: list[int]) -> Leg:
    anatomy.pose(anatomy.model.qpos0)
    cluster = anatomy.welded_to(end)
    anchor = anatomy.data.xanchor[joints[-1]]
    tip = anatomy.tip(end)
    points = anatomy.outline(cluster)
    reach = float(np.linalg.norm(tip - anchor))
    below_the_knee = reach > 0.3 * np.linalg.norm(tip - anatomy.data.xanchor[joints[0]])
    if len(points) and (len(joints) > 3 + below_the_knee or _is_sole(anatomy, joints, points)):
        radius = 0.03 * np.ptp(points[:, 0])
        patch = points[points[:, 2] < points[:, 2].min() + 2 * radius, :2]
        corners = patch[((patch / (np.ptp(patch, axis=0) + 1e-9)) @ _DIAGONALS.T).argmax(0)]
        sole = np.array([anatomy.to_body(end, np.append(each, points[:, 2].min() + radius)) for each in corners])
        middle = np.append((patch.min(0) + patch.max(0)) / 2, points[:, 2].min() + radius)
        return Leg(end, joints, anatomy.to_body(end, middle), radius, sole)

    radius = max(0.08 * reach, 0.002)
    centre = tip - 0.5 * radius * (tip - anchor) / max(reach, 1e-9)
    body = min(cluster[1:], key=lambda body: np.linalg.norm(anatomy.data.xpos[body] - tip), default=None)
    if body is not None and np.linalg.norm(anatomy.data.xpos[body] - tip) < 0.25 * reach:  # a foot with its own link
        centre = anatomy.data.xpos[body]
        if len(own := anatomy.outline(np.array([body]))) and np.ptp(own, axis=0).max() < 0.4 * reach:
            centre = (own.min(0) + own.max(0)) / 2
            radius = np.ptp(own, axis=0).mean() / 2
    return Leg(end, joints, anatomy.to_body(end, centre), float(radius), None)


def _is_sole(anatomy: Anatomy, joints: list[int], points: np.ndarray) -> bool:
    """Long, wide and low, on a leg that hangs down."""
    (length, width, height), leg = (
        np.ptp(points, axis=0),
        anatomy.data.xanchor[joints[-1]] - anatomy.data.xanchor[joints[0]],
    )
    return len(joints) > 2 and -leg[2] > 0.7 * np.linalg.norm(leg) and length > 2 * height and width > height


def _stretch(anatomy: Anatomy, leg: Leg) -> float:
    """Sets the leg's length, and returns the lowest height of its foot."""
    lowest = np.inf
    for pose in (anatomy.zero, *anatomy.random_poses):
        anatomy.pose(np.where(np.isin(np.arange(len(pose)), leg.joints), pose, anatomy.zero))
        lowest = min(lowest, leg.bottom(anatomy)[2])
    anatomy.pose(anatomy.model.qpos0)  # straight, though the limits may not allow that
    lowest = min(lowest, leg.bottom(anatomy)[2])
    leg.length = max(anatomy.data.xanchor[leg.joints[0], 2] - lowest, 2 * leg.radius)
    return lowest


def find_stance(anatomy: Anatomy, legs: list[Leg], symmetry: Symmetry) -> np.ndarray:
    """Each foot under its hip, with the leg bent. A right leg mirrors its left one."""
    stance = anatomy.zero.copy()
    placed = set()
    for leg in legs:
        if leg.joints[0] in placed:
            continue
        stance[leg.joints] = _stand(anatomy, leg, len(legs) == 2)[leg.joints].round(2)
        if (symmetry.joint[leg.joints] >= 0).all() and leg.joints[0] != symmetry.joint[leg.joints[0]]:
            stance[symmetry.joint[leg.joints]] = (symmetry.sign * stance)[leg.joints]
            placed.add(symmetry.joint[leg.joints[0]])
    return anatomy.pose(stance.clip(anatomy.low, anatomy.high) + 0.0)


def _stand(anatomy: Anatomy, leg: Leg, is_biped: bool) -> np.ndarray:
    data = anatomy.data
    joints = [joint for joint in leg.joints if joint in anatomy.driven and joint != leg.wheel]
    if not joints:
        return anatomy.zero
    anatomy.pose(anatomy.model.qpos0)
    hip = data.xanchor[leg.joints[0]].copy()
    straight = leg.bottom(anatomy)
    level = data.xmat[leg.end].copy()
    is_flat = leg.sole is not None
    hangs = hip[2] - straight[2] > 0.8 * leg.length
    target = straight.copy() if hangs else (hip + straight) / 2  # a leg that points sideways stays sprawled
    target[2] = hip[2] - (_NEARLY_STRAIGHT if is_flat else _ON_TIPTOE if is_biped else _BENT) * leg.length
    shares = anatomy.model.body_mass / anatomy.model.body_mass.sum()
    centre = shares @ data.xipos[:, 0]
    if is_biped:
        target[0] = centre

    def errors(pose: np.ndarray) -> np.ndarray:
        if is_biped and leg.wheel is not None:  # it must be in balance, and its other leg will move as this one does
            target[0] = 2 * shares @ data.xipos[:, 0] - centre
        miss = (
            (leg.bottom(anatomy) - target) / leg.length * ([3, 3, 0.3] if anatomy.loops else [1, 1, 3])
        )  # a loop may not bend
        return np.concatenate([miss, is_flat * (data.xmat[leg.end] - level), 0.02 * (pose - anatomy.zero)[joints]])

    def cost(pose: np.ndarray, squares: float) -> float:
        """Where the limits leave it open, knees point backwards; or over flat feet, forwards."""
        anatomy.pose(pose)
        return squares + (-0.01 if is_flat else 0.01) * (data.xanchor[joints, 0].mean() - hip[0]) / leg.length

    bounds = anatomy.inside_limits(0.05)
    starts = np.tile(anatomy.zero, (_STARTS, 1))
    starts[:, joints] += np.random.default_rng(0).uniform(-1, 1, (_STARTS, len(joints)))
    return min((anatomy.solve(joints, errors, start, bounds) for start in starts), key=lambda found: cost(*found))[0]


def swing_phases(feet: np.ndarray) -> list[float]:
    """Neighbours along a side, and across the body, swing in turn: a walk, a trot or a tripod."""
    if len(feet) > 2 and (np.abs(feet[:, 1]) < 0.05 * np.ptp(feet[:, 1])).any():  # then by their order around the body
        return (np.arctan2(feet[:, 1], feet[:, 0]).argsort().argsort() % 2 / 2).tolist()
    is_left = feet[:, 1] > 0
    place = [(feet[is_left == side, 0] > x).sum() for x, side in zip(feet[:, 0], is_left, strict=True)]
    return ((np.array(place) + is_left) % 2 / 2).tolist()
