"""A robot's kinematics with its base fixed: chains, end points and inverse kinematics. No name is interpreted."""

from collections.abc import Callable

import mujoco
import numpy as np
from scipy.optimize import least_squares

from simreal._util.errors import SimrealError, listed
from simreal.sim import geometry
from simreal.sim.actuators import driven_joints
from simreal.sim.model import SHOW_ONLY, names

MAX_JOINTS = 128
Errors = Callable[[np.ndarray], np.ndarray]


class Anatomy:
    """Every joint is a hinge or a slide, so a joint's id is also its place in a pose."""

    def __init__(self, spec: mujoco.MjSpec, notes: list[str]) -> None:
        own_home = _strip_to_the_robot(spec, notes)
        self.spec = spec
        self.model = model = spec.compile()
        self.data = mujoco.MjData(model)
        self.joints, self.bodies = names(model, "joint"), names(model, "body")
        self.own_home = np.array([own_home[name] for name in self.joints]) if own_home else None
        self.mimics = geometry.mimics(model)
        followers = [follower for follower, _, _ in self.mimics]
        if followers:
            notes.append(f"Kept as followers of other joints: {listed(self.joints[each] for each in followers)}.")
        actuated = sorted(set(driven_joints(model).tolist()) - {-1})
        self.driven = actuated or [joint for joint in range(model.njnt) if joint not in followers]
        is_limited = model.jnt_limited.astype(bool)[:, None]
        self.low, self.high = np.where(is_limited, model.jnt_range.clip(-2 * np.pi, 2 * np.pi), [-np.pi, np.pi]).T
        self.zero = self.pose(model.qpos0.clip(self.low, self.high))
        self.random_poses = np.random.default_rng(0).uniform(*self.inside_limits(0), (300, model.njnt))

    def pose(self, angles: np.ndarray) -> np.ndarray:
        """Runs forward kinematics, and returns the pose with its mimic joints filled in."""
        self.data.qpos = angles
        geometry.pose(self.model, self.data, self.mimics)
        return self.data.qpos.copy()

    def chain(self, body: int) -> list[int]:
        return geometry.chain(self.model, body)

    def ends(self) -> list[int]:
        """The moving bodies that carry no further joint."""
        moving = sorted(set(self.model.jnt_bodyid.tolist()))
        carriers = self.model.body_weldid[self.model.body_parentid[moving]]
        return [body for body in moving if body not in carriers]

    def welded_to(self, body: int) -> np.ndarray:
        return np.flatnonzero(self.model.body_weldid == self.model.body_weldid[body])

    def shapes_of(self, bodies: np.ndarray) -> np.ndarray:
        return geometry.solid_shapes(self.model, bodies)

    def points_of(self, geom: int) -> np.ndarray:
        return geometry.points_of(self.model, self.data, geom)

    def outline(self, bodies: np.ndarray) -> np.ndarray:
        return np.concatenate([np.empty((0, 3)), *map(self.points_of, self.shapes_of(bodies))])

    def tip(self, end: int) -> np.ndarray:
        """The middle of an end's far extreme, in the world."""
        cluster = self.welded_to(end)
        anchor = self.data.xanchor[self.chain(end)[-1]]
        points = self.outline(cluster)
        if not len(points):
            points = np.vstack([self.data.xpos[cluster], 2 * self.data.xipos[end] - anchor])
        distance = np.linalg.norm(points - anchor, axis=1)
        far = points[distance >= 0.9 * distance.max()]
        return (far.min(0) + far.max(0)) / 2

    def to_body(self, body: int, point: np.ndarray) -> np.ndarray:
        return (point - self.data.xpos[body]) @ self.data.xmat[body].reshape(3, 3)

    def to_world(self, body: int, point: np.ndarray) -> np.ndarray:
        return self.data.xpos[body] + self.data.xmat[body].reshape(3, 3) @ point

    def solve(
        self, joints: list[int], errors: Errors, start: np.ndarray, bounds: tuple[np.ndarray, np.ndarray]
    ) -> tuple[np.ndarray, float]:
        """Inverse kinematics: the pose that minimizes `errors` by moving only `joints`, and its sum of squares."""

        def placed(angles: np.ndarray) -> np.ndarray:
            pose = start.copy()
            pose[joints] = angles
            return self.pose(pose)

        low, high = bounds[0][joints], bounds[1][joints] + 1e-9
        guess = start[joints].clip(low, high)
        found = least_squares(lambda angles: errors(placed(angles)), guess, bounds=(low, high), max_nfev=40)
        return placed(found.x), 2 * found.cost

    def inside_limits(self, share: float) -> tuple[np.ndarray, np.ndarray]:
        """Joint limits of at most half a turn either way, narrowed at each end by `share` of the range."""
        low, high = np.maximum(self.low, self.zero - np.pi), np.minimum(self.high, self.zero + np.pi)
        margin = share * np.minimum(high - low, np.pi)
        return low + margin, high - margin

    def inertia_and_load(self, pose: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each joint, the inertia that it moves, and the size of gravity's torque on it."""
        self.pose(pose)
        mujoco.mj_comPos(self.model, self.data)
        mujoco.mj_makeM(self.model, self.data)
        mujoco.mj_comVel(self.model, self.data)
        load = np.empty(self.model.nv)
        mujoco.mj_rne(self.model, self.data, 0, load)
        return self.data.M[self.model.M_rowadr + self.model.M_rownnz - 1].copy(), np.abs(load)


def _strip_to_the_robot(spec: mujoco.MjSpec, notes: list[str]) -> dict[str, float]:
    """Fix its base, drop loose objects and name what has no name. Returns the pose of its own keyframe "home"."""
    for kind, elements in (("joint", spec.joints), ("body", spec.bodies)):
        for index, element in enumerate(elements):
            element.name = element.name or f"{kind}_{index}"
    model = spec.compile()
    if len(balls := np.flatnonzero(model.jnt_type == mujoco.mjtJoint.mjJNT_BALL)):
        raise SimrealError(f"'{model.joint(balls[0]).name}' is a ball joint. Write it as three hinges.")
    one_axis = np.flatnonzero(model.jnt_type != mujoco.mjtJoint.mjJNT_FREE)
    if not 0 < len(one_axis) <= MAX_JOINTS:
        raise SimrealError(f"The robot has {len(one_axis)} hinges and slides, and needs from 1 to {MAX_JOINTS}.")
    pose = model.key("home").qpos if "home" in names(model, "key") else None
    home = {model.joint(each).name: pose[model.jnt_qposadr[each]] for each in one_axis if pose is not None}
    for key in spec.keys:
        spec.delete(key)
    for free in [joint for joint in spec.joints if joint.type == mujoco.mjtJoint.mjJNT_FREE]:
        if len(free.parent.find_all("joint")) == 1:
            notes.append(f"Left out '{free.parent.name}', a loose object.")
            spec.delete(free.parent)
        else:
            spec.delete(free)
    for geom in spec.geoms:
        if geom.group == SHOW_ONLY and (geom.contype or geom.conaffinity):
            geom.group = 0
    if any(geom.contype or geom.conaffinity for geom in spec.geoms if geom.group == 3):
        for geom in spec.geoms:
            if not (geom.contype or geom.conaffinity):
                geom.group = SHOW_ONLY
    spec.compiler.fusestatic = spec.compiler.discardvisual = False
    return home
