"""A robot's kinematics with its base fixed: chains, end points and inverse kinematics. No name is interpreted."""

from collections.abc import Callable

import mujoco
import numpy as np
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation

from simreal._util.errors import SimrealError, listed
from simreal.sim import geometry
from simreal.sim.actuators import driven_joints, is_servo
from simreal.sim.model import HIDDEN, SHOW_ONLY, names
from simreal.tasks.scaffold.servo_presets import ServoPreset

MAX_JOINTS = 128
_ENDLESS = 13.0  # rad: a limit beyond two turns is a stand-in for none
_LOOPS = [int(mujoco.mjtEq.mjEQ_CONNECT), int(mujoco.mjtEq.mjEQ_WELD)]
_LOOP_WEIGHT, _WIDEST_GAP = 100.0, 0.001  # per metre; m
Errors = Callable[[np.ndarray], np.ndarray]


class Anatomy:
    """Every joint is a hinge or a slide, so a joint's id is also its place in a pose."""

    def __init__(self, spec: mujoco.MjSpec, notes: list[str]) -> None:
        self.servo: ServoPreset | None = None
        """The one that all its joints have, if that is known."""
        self.wheels: list[int] = []
        """The joints that are driven by speed."""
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
        self._find_ranges(notes)
        self.loops = np.flatnonzero(np.isin(model.eq_type, _LOOPS) & model.eq_active0).tolist()
        in_loops = {joint for loop in self.loops for joint in self._joints_of_loop(loop)}
        self.loop_joints = sorted(in_loops - {*followers})
        self.zero = self.pose(model.qpos0.clip(self.low, self.high))
        self.random_poses = np.random.default_rng(0).uniform(*self.inside_limits(0), (300, model.njnt))

    def _find_ranges(self, notes: list[str]) -> None:
        """A joint with no limits gets half a turn each way from its home."""
        model = self.model
        middle = model.qpos0 if self.own_home is None else self.own_home
        is_limited = model.jnt_limited.astype(bool) & (np.abs(model.jnt_range).max(1) < _ENDLESS)
        stated = model.jnt_range.clip(middle[:, None] - 2 * np.pi, middle[:, None] + 2 * np.pi)
        for actuator, joint in enumerate(driven_joints(model)):
            if (
                joint >= 0
                and not is_limited[joint]
                and is_servo(model)[actuator]
                and model.actuator_ctrllimited[actuator]
            ):
                is_limited[joint], stated[joint] = True, model.actuator_ctrlrange[actuator]
        self.low, self.high = np.where(is_limited[:, None], stated, middle[:, None] + [-np.pi, np.pi]).T
        self.guesses: dict[str, list[int]] = {"range": [joint for joint in self.driven if not is_limited[joint]]}
        """For each key of a wiring's joint: the joints whose file says nothing of it."""
        if self.own_home is not None and (is_outside := np.abs(middle.clip(self.low, self.high) - middle) > 1e-3).any():
            self.own_home = middle.clip(self.low, self.high)
            notes.append(
                f"Brought the keyframe 'home' inside the limits of {listed(np.array(self.joints)[is_outside])}."
            )

    def _joints_of_loop(self, loop: int) -> set[int]:
        model, ends = self.model, [self.model.eq_obj1id[loop], self.model.eq_obj2id[loop]]
        first, second = model.site_bodyid[ends] if model.eq_objtype[loop] == mujoco.mjtObj.mjOBJ_SITE else ends
        return {*self.chain(first)} ^ {*self.chain(second)}

    def loop_gaps(self) -> np.ndarray:
        """[loops, 3]: how far apart the two ends of each are, as it is posed."""
        model, data, gaps = self.model, self.data, []
        for loop in self.loops:
            first, second, anchors = model.eq_obj1id[loop], model.eq_obj2id[loop], model.eq_data[loop, :6].reshape(2, 3)
            if model.eq_objtype[loop] == mujoco.mjtObj.mjOBJ_SITE:
                gaps.append(data.site_xpos[first] - data.site_xpos[second])
            else:
                on_first, on_second = anchors[::-1] if model.eq_type[loop] == mujoco.mjtEq.mjEQ_WELD else anchors
                gaps.append(self.to_world(first, on_first) - self.to_world(second, on_second))
        return np.reshape(gaps, (-1, 3))

    def closed(self, pose: np.ndarray) -> np.ndarray:
        """With its loops closed, by the least change of the driven joints."""
        if not self.loops:
            return self.pose(pose)
        driven = np.isin(range(len(pose)), self.driven)
        pose, _ = self.solve(
            [], lambda moved: (moved - pose) * np.where(driven, 0.02, 0.001), pose, (self.low, self.high)
        )
        if (gaps := np.linalg.norm(self.loop_gaps(), axis=1)).max() > _WIDEST_GAP:
            name = names(self.model, "equality")[self.loops[gaps.argmax()]]
            raise SimrealError(
                f"Found no pose that closes the loop of the constraint '{name}'. Give the file a keyframe named home."
            )
        return pose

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
        ends = [body for body in moving if body not in carriers]
        rods = [body for body in ends if self.chain(body)[-1] in {*self.loop_joints} - {*self.driven}]
        return [body for body in ends if body not in rods] or ends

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
        """Inverse kinematics: the pose that minimizes `errors` by moving only `joints`, and its sum of squares.

        The joints of any loop move too, so that it stays closed.
        """
        joints = list(dict.fromkeys([*joints, *self.loop_joints]))

        def placed(angles: np.ndarray) -> np.ndarray:
            pose = start.copy()
            pose[joints] = angles
            return self.pose(pose)

        low, high = bounds[0][joints], bounds[1][joints] + 1e-9
        guess = start[joints].clip(low, high)
        found = least_squares(
            lambda angles: np.append(errors(placed(angles)), _LOOP_WEIGHT * self.loop_gaps()),
            guess,
            bounds=(low, high),
            max_nfev=40,
        )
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


def _as_hinges(spec: mujoco.MjSpec, model: mujoco.MjModel, ball: int, notes: list[str]) -> list[str]:
    """A passive ball joint. Three hinges move alike, unless it swings by a quarter turn."""
    name = model.joint(ball).name
    if ball in driven_joints(model):
        raise SimrealError(f"'{name}' is a ball joint that an actuator drives. Write it as three hinges.")
    joint, dof = spec.joint(name), model.jnt_dofadr[ball]
    hinges = [f"{name}_{axis}" for axis in "xyz"]
    for hinge, axis in zip(hinges, np.eye(3), strict=True):
        added = joint.parent.add_joint(
            name=hinge, type=mujoco.mjtJoint.mjJNT_HINGE, pos=joint.pos, axis=axis, limited=False
        )
        added.damping[0], added.armature = model.dof_damping[dof], model.dof_armature[dof]
    spec.delete(joint)
    notes.append(f"Wrote the passive ball joint '{name}' as three hinges.")
    return hinges


def _drop_stray_shapes(spec: mujoco.MjSpec, model: mujoco.MjModel, notes: list[str]) -> None:
    """A mesh that was saved in an assembly's frame would pass for a long limb."""
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    size = np.linalg.norm(np.ptp(np.vstack([data.xpos[1:], data.xipos[1:]]), axis=0))
    gaps = np.linalg.norm(model.geom_pos - model.body_ipos[model.geom_bodyid], axis=1) - model.geom_rbound
    is_moving = model.body_weldid[model.geom_bodyid] > 0
    if strays := [geom for geom in spec.geoms if is_moving[geom.id] and gaps[geom.id] > size > 0]:
        notes.append(f"Left out shapes that lie far from the robot: {listed(geom.parent.name for geom in strays)}.")
    for geom in strays:
        spec.delete(geom)


def _strip_to_the_robot(spec: mujoco.MjSpec, notes: list[str]) -> dict[str, float]:
    """Fix its base, drop loose objects and name what has no name. Returns the pose of its own keyframe "home"."""
    for kind, elements in (("joint", spec.joints), ("body", spec.bodies)):
        for index, element in enumerate(elements):
            element.name = element.name or f"{kind}_{index}"
    model = spec.compile()
    one_axis = np.flatnonzero(model.jnt_type != mujoco.mjtJoint.mjJNT_FREE)
    if not 0 < len(one_axis) <= MAX_JOINTS:
        raise SimrealError(f"The robot has {len(one_axis)} hinges and slides, and needs from 1 to {MAX_JOINTS}.")
    pose = model.key("home").qpos if "home" in names(model, "key") else None
    home = {model.joint(each).name: pose[model.jnt_qposadr[each]] for each in one_axis if pose is not None}
    _drop_stray_shapes(spec, model, notes)
    for element in (*spec.keys, *spec.pairs):
        spec.delete(element)
    if model.npair:
        notes.append("Dropped the file's contact pairs, since the task chooses what collides.")
    for ball in np.flatnonzero(model.jnt_type == mujoco.mjtJoint.mjJNT_BALL):
        hinges = _as_hinges(spec, model, int(ball), notes)
        if pose is not None:
            turn = Rotation.from_quat(pose[model.jnt_qposadr[ball] :][:4], scalar_first=True)
            home |= dict(zip(hinges, turn.as_euler("XYZ"), strict=True))
    for free in [joint for joint in spec.joints if joint.type == mujoco.mjtJoint.mjJNT_FREE]:
        if len(free.parent.find_all("joint")) == 1:
            notes.append(f"Left out '{free.parent.name}', a loose object.")
            spec.delete(free.parent)
        else:
            spec.delete(free)
    for geom in spec.geoms:
        if geom.group == SHOW_ONLY and (geom.contype or geom.conaffinity):
            geom.group = 0
    if any(geom.contype or geom.conaffinity for geom in spec.geoms if geom.group == HIDDEN):
        for geom in spec.geoms:
            if not (geom.contype or geom.conaffinity):
                geom.group = SHOW_ONLY
    spec.compiler.fusestatic = spec.compiler.discardvisual = False
    return home
