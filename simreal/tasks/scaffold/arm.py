"""The template `reach`: a tool, a pose to start from, servos, and a box of targets that the tool can get to."""

from itertools import product
from typing import NamedTuple

import mujoco
import numpy as np

from simreal._util.errors import SimrealError, listed, unknown
from simreal.sim.model import names
from simreal.tasks.manipulation.hand import Hand
from simreal.tasks.scaffold.anatomy import Anatomy
from simreal.tasks.scaffold.scene import Draft, add_floor, add_home, add_view, exclude_overlaps, touching_pairs
from simreal.tasks.scaffold.servos import Servos, effort_limits, fit_servos, solve_for_contact

ACTION_SCALE = 1.0
UNDER_BASE = 0.002  # m: a turning base must not rub on the floor
_STARTS = 16
_FINEST = 0.005  # m
_MOST_BY_CHANCE = 0.15  # of the targets that may lie within the tolerance of the start
_SAG = 0.05  # rad, under the worst load
_BANDWIDTH = 20.0  # rad/s


class Tool(NamedTuple):
    body: int
    point: np.ndarray
    """In that body's frame."""
    description: str

    def position(self, anatomy: Anatomy, pose: np.ndarray | None = None) -> np.ndarray:
        if pose is not None:
            anatomy.pose(pose)
        return anatomy.to_world(self.body, self.point)


def draft_arm(anatomy: Anatomy, tool_name: str | None, notes: list[str]) -> Draft:
    spec = anatomy.spec
    tool = _named_tool(anatomy, tool_name) if tool_name else _find_tool(anatomy)
    if not (joints := [joint for joint in anatomy.chain(tool.body) if joint in anatomy.driven]):
        raise SimrealError(f"No driven joint moves {tool.description}. Name a link or a site with tool=.")
    if {*anatomy.chain(tool.body)} & {*anatomy.loop_joints}:
        joints = list(dict.fromkeys([*joints, *(joint for joint in anatomy.loop_joints if joint in anatomy.driven)]))
    shoulder = anatomy.data.xanchor[joints[min(1, len(joints) - 1) if len(joints) > 3 else 0]].copy()
    distances = [np.linalg.norm(tool.position(anatomy, pose) - shoulder) for pose in anatomy.random_poses]
    reach = max(0.01, float(np.max(distances)))
    home = _find_home(anatomy, tool, joints, shoulder, reach) if anatomy.own_home is None else anatomy.own_home
    home = anatomy.closed(home)
    centre = tool.position(anatomy, home)
    tolerance = max(0.02, round(0.03 * reach, 2))
    floor = min(0, anatomy.outline(np.arange(1, anatomy.model.nbody))[:, 2].min(initial=0), centre[2] - 0.3 * reach)
    half = _reachable_box(anatomy, tool, joints, home, reach, tolerance)
    usual = tolerance
    while np.prod(tolerance / half[half > 0]) > _MOST_BY_CHANCE and tolerance > _FINEST:
        tolerance = round(tolerance / 2, 4)
        half = _reachable_box(anatomy, tool, joints, home, reach, tolerance)
    if tolerance < usual:
        notes.append(
            f"WARNING: the tool has little room. So that doing nothing fails, the tolerance is {tolerance:g} m."
        )
    notes.append(f"Took for the tool {tool.description}. It reaches {reach:.2f} m.")
    notes.append(f"It starts at {', '.join(f'{anatomy.joints[joint]} {home[joint]:.3g}' for joint in joints)}.")
    notes.append("Targets lie in a box of {:.2f} × {:.2f} × {:.2f} m around the tool there.".format(*2 * half))
    site = "tool" if not spec.site("tool") else "reach_tool"
    looks = {"size": [round(0.015 * reach, 4)] * 3, "rgba": [0.85, 0.2, 0.15, 1], "group": 0}
    spec.body(anatomy.bodies[tool.body]).add_site(name=site, pos=tool.point.round(4), **looks)
    servos = fit_servos(anatomy, guess_servos(anatomy, notes), home, notes)
    solve_for_contact(spec)
    add_floor(spec, round(floor - UNDER_BASE, 3))
    add_view(spec, (centre + shoulder) / 2, 1.3 * reach)
    add_home(spec, home)
    spec.option.disableflags |= mujoco.mjtDisableBit.mjDSBL_CONTACT
    exclude_overlaps(spec, home, len(home), notes)
    notes.append("Fixed its base over a floor. The policy learns to keep clear of that, and of the arm itself.")
    if held := [anatomy.joints[joint] for joint in anatomy.driven if joint not in joints]:
        notes.append(f"Held still the joints that do not carry the tool: {listed(held)}.")
    targets = np.transpose([centre - half, centre + half]).round(3)
    settings = {"tool": site, "targets": targets.tolist(), "tolerance": tolerance, "lowest": floor + tolerance}
    return Draft(home, servos, settings | {"action_scale": ACTION_SCALE, "held": held})


def _named_tool(anatomy: Anatomy, name: str) -> Tool:
    model = anatomy.model
    if name in names(model, "site"):
        return Tool(model.site(name).bodyid[0], model.site(name).pos.copy(), f"the site '{name}'")
    if name not in anatomy.bodies:
        raise unknown("link or site in tool", name, [*anatomy.bodies[1:], *names(model, "site")])
    return Tool(anatomy.bodies.index(name), np.zeros(3), f"the origin of '{name}'")


def _find_tool(anatomy: Anatomy) -> Tool:
    """At the end of the longest chain: a frame that the file has there; or between the fingers; or else the tip."""
    model, data = anatomy.model, anatomy.data
    gripper = Hand.any_of(model)
    anatomy.pose(anatomy.zero)
    tips = {end: anatomy.tip(end) for end in anatomy.ends()}

    def length(end: int) -> float:
        return np.linalg.norm(np.diff([*data.xanchor[anatomy.chain(end)], tips[end]], axis=0), axis=1).sum()

    end = max(tips, key=length)
    chain = anatomy.chain(end)
    alike = [other for other in tips if np.linalg.norm(tips[other] - tips[end]) < 0.25 * length(end)]
    shared = [joint for joint in chain if all(joint in anatomy.chain(other) for other in alike)] or chain
    hand = model.jnt_bodyid[shared[-1]]
    between = np.mean([tips[other] for other in alike], 0)
    if has_jaw := gripper is not None and gripper.gripper in shared:
        shared, hand = anatomy.chain(gripper.palm), gripper.palm
        between = anatomy.to_world(hand, gripper.middles[0])
    for carrier in model.jnt_bodyid[shared[:-3:-1]]:
        cluster = anatomy.welded_to(carrier)
        frames = [anatomy.bodies[body] for body in cluster[1:] if not model.body_geomnum[body]]
        frames += [name for name, body in zip(names(model, "site"), model.site_bodyid, strict=True) if body in cluster]
        found = [_named_tool(anatomy, name) for name in frames]
        apart = [np.linalg.norm(tool.position(anatomy) - between) for tool in found]
        if found and min(apart) < 0.08 * length(end):
            return found[int(np.argmin(apart))]
    description = "a point between the fingers of" if len(alike) > 1 or has_jaw else "the tip of"
    return Tool(hand, anatomy.to_body(hand, between), f"{description} '{anatomy.bodies[hand]}'")


def _find_home(anatomy: Anatomy, tool: Tool, joints: list[int], shoulder: np.ndarray, reach: float) -> np.ndarray:
    """The tool halfway out, the elbow up, no link inside another, and the joints near the middle of their ranges."""
    bounds = anatomy.inside_limits(0.15)
    middle = anatomy.zero.copy()
    middle[joints] = np.mean(bounds, 0)[joints]
    outward = (tool.position(anatomy, middle) - shoulder) * [1, 1, 0]
    outward = outward / np.linalg.norm(outward) if np.linalg.norm(outward) > 0.2 * reach else np.array([1.0, 0, 0])
    target = shoulder + reach * (0.6 * outward + [0, 0, 0.15])

    def errors(pose: np.ndarray) -> np.ndarray:
        return np.concatenate([(tool.position(anatomy) - target) / reach, 0.03 * (pose - middle)])

    starts = np.tile(middle, (_STARTS, 1))
    starts[1:, joints] += np.random.default_rng(0).uniform(-1.5, 1.5, (_STARTS - 1, len(joints)))
    poses, costs = zip(*(anatomy.solve(joints, errors, start, bounds) for start in starts), strict=True)
    always, *overlaps = touching_pairs(anatomy.spec, [anatomy.zero, *poses])

    def cost(index: int) -> float:
        anatomy.pose(poses[index])
        height = anatomy.data.xanchor[joints, 2].mean()
        return costs[index] + 0.1 * len(overlaps[index] - always) - 0.05 * height / reach

    return anatomy.pose(poses[min(range(_STARTS), key=cost)].round(2) + 0.0)


def _reachable_box(
    anatomy: Anatomy, tool: Tool, joints: list[int], home: np.ndarray, reach: float, tolerance: float
) -> np.ndarray:
    """Half the sides of a box about the tool, whose every corner is within the policy's span of the home pose."""
    centre = tool.position(anatomy, home)
    span = 0.8 * ACTION_SCALE
    bounds = np.maximum(anatomy.low, home - span), np.minimum(anatomy.high, home + span)

    def is_reachable(offset: np.ndarray) -> bool:
        _, squares = anatomy.solve(joints, lambda _: tool.position(anatomy) - centre - offset, home, bounds)
        return squares < (tolerance / 2) ** 2

    half = np.full(3, 0.2 * reach)
    for axis, direction in enumerate(np.eye(3)):
        while not (is_reachable(half * direction) and is_reachable(-half * direction)):
            half[axis] *= 0.7
    half[half < tolerance] = 0  # the tool cannot move that way
    while not all(is_reachable(half * corner) for corner in product((-1, 1), repeat=3)):
        half *= 0.85
    return half


def guess_servos(anatomy: Anatomy, notes: list[str]) -> Servos:
    inertia, load = np.max([anatomy.inertia_and_load(pose) for pose in anatomy.random_poses], 0)
    wanted = np.maximum(load / _SAG, inertia * _BANDWIDTH**2)
    effort = effort_limits(anatomy, np.maximum(0.2 * wanted, 0.02 * wanted.max()), notes)
    armature = np.where(anatomy.model.dof_armature > 0, anatomy.model.dof_armature, 1e-3 * effort)
    kp = np.minimum(wanted + armature * _BANDWIDTH**2, 10 * effort)
    return Servos(kp, 1.4 * np.sqrt(kp * (inertia + armature)), effort, armature)
