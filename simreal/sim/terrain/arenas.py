"""The seven arenas of the bipedal-skills benchmark (Gehring et al., 2021): what surrounds a planar robot, what the
robot is told of it, and what earns a point.

The robot's first three joints are x, height and pitch. An arena's own joints come last. Tensors have a row per world.
"""

from typing import ClassVar, NamedTuple

import mujoco
import numpy as np
import torch
from torch import Tensor

from simreal.sim.terrain.layout import ArenaName

ROOT_JOINTS = ["x", "height", "pitch"]
LOWEST, STEEPEST = 0.9, 1.4  # past these, the torso has fallen
_HALF_WIDTH = 0.8
_FAR = 10.0  # stands in for the distance to what is not there
_Geom, _Joint = mujoco.mjtGeom, mujoco.mjtJoint


class State(NamedTuple):
    pieces: Tensor
    """[world, piece, 4]: each fixed geom's centre in x and z, and its half length and half height."""
    qpos: Tensor
    qvel: Tensor
    points: Tensor
    """Earned so far."""


class Verdict(NamedTuple):
    point: Tensor
    failed: Tensor
    over: Tensor


class Arena:
    senses: ClassVar[list[str]]
    shapes: ClassVar[list[mujoco.mjtGeom]] = []
    """Of the pieces, which are drawn anew for each episode."""
    tripwire: ClassVar[str | None] = None
    """A geom that ends the episode when anything touches it, however briefly."""

    def build(self, spec: mujoco.MjSpec) -> None:
        for index, shape in enumerate(self.shapes):
            shade = 0.1 * (index % 2)
            piece = _add_fixed(spec, f"piece_{index}", shape, rgba=[0.35 + shade, 0.55 + shade, 0.4 + shade, 1])
            piece.size, piece.pos = [0.1, _HALF_WIDTH, 0.1], [5 + index, 0, 0]
            if shape == _Geom.mjGEOM_CAPSULE:
                piece.quat = [1, 1, 0, 0]

    def draw(self, rng: np.random.Generator, worlds: int) -> np.ndarray:
        return np.zeros((worlds, 0, 4))

    def ground(self, state: State) -> Tensor:
        """The level from which the torso's height is measured."""
        return torch.zeros_like(state.qpos[:, 0])

    def sense(self, state: State) -> list[Tensor]:
        raise NotImplementedError

    def referee(self, state: State, tripped: Tensor) -> Verdict:
        """After a step. A failure forfeits that step's point."""
        fallen = (state.qpos[:, 1] - self.ground(state) < LOWEST) | (state.qpos[:, 2].abs() > STEEPEST)
        point, failed, over = self.rule(state, tripped)
        return Verdict(point & ~(failed | fallen), failed | fallen, over | failed | fallen)

    def rule(self, state: State, tripped: Tensor) -> Verdict:
        raise NotImplementedError


class Track(Arena):
    """A point for each marker, when the torso first passes it."""

    def markers(self, pieces: Tensor) -> Tensor:
        return pieces[..., 0]

    def rule(self, state: State, tripped: Tensor) -> Verdict:
        return Verdict(_passed(self.markers(state.pieces), state) > state.points, tripped, tripped)

    def is_unpaid(self, state: State) -> Tensor:
        """Whether the next marker still has its point."""
        return _passed(self.markers(state.pieces), state) >= state.points


class Hurdles(Track):
    senses: ClassVar[list[str]] = ["distance", "height", "unpaid"]
    shapes: ClassVar[list[mujoco.mjtGeom]] = [_Geom.mjGEOM_BOX] * 40

    def draw(self, rng: np.random.Generator, worlds: int) -> np.ndarray:
        shape, is_bar = (worlds, len(self.shapes)), np.array(self.shapes) == _Geom.mjGEOM_CAPSULE
        x, size = 1 + rng.uniform(3, 6, shape).cumsum(1), rng.uniform(0, 1, shape)
        # As in the benchmark, a hurdle's half height is what it calls its height, and a quarter of it is buried.
        hurdle = np.stack(np.broadcast_arrays(x, 0.06 + 0.1 * size, 0.05, 0.1 + 0.2 * size), -1)
        bar = np.stack(np.broadcast_arrays(x, 1.3 + 0.3 * size, 0.1, 0.1), -1)
        return np.where(is_bar[:, None], bar, hurdle)

    def sense(self, state: State) -> list[Tensor]:
        x, z, _, half_height = state.pieces.unbind(2)
        ahead, top = _passed(x, state), torch.where(z > 1, z + half_height, 2 * half_height)
        return [_distance(x, ahead, state), _pick(top, ahead), self.is_unpaid(state)]


class Limbo(Hurdles):
    shapes: ClassVar[list[mujoco.mjtGeom]] = [_Geom.mjGEOM_CAPSULE] * 40


class HurdlesLimbo(Hurdles):
    senses: ClassVar[list[str]] = [*Hurdles.senses, "is_bar"]
    shapes: ClassVar[list[mujoco.mjtGeom]] = [_Geom.mjGEOM_BOX, _Geom.mjGEOM_CAPSULE] * 20

    def sense(self, state: State) -> list[Tensor]:
        return [*super().sense(state), _passed(state.pieces[..., 0], state) % 2]


class Stairs(Track):
    """Ten treads up, a landing that pays nothing, and ten down."""

    senses: ClassVar[list[str]] = ["distance", "second_distance", "unpaid"]
    shapes: ClassVar[list[mujoco.mjtGeom]] = [_Geom.mjGEOM_BOX] * 21

    def draw(self, rng: np.random.Generator, worlds: int) -> np.ndarray:
        lengths = np.insert(rng.uniform(0.5, 1, (worlds, 20)), 10, 6.0, axis=1)
        half_heights = 0.1 * np.array([*range(1, 11), 10, *range(10, 0, -1)])
        x = 3 + lengths.cumsum(1) - lengths / 2
        return np.stack(np.broadcast_arrays(x, half_heights, lengths / 2, half_heights), -1)

    def markers(self, pieces: Tensor) -> Tensor:
        return torch.cat([pieces[:, :10, 0], pieces[:, 11:, 0]], 1)

    def ground(self, state: State) -> Tensor:
        x, z, half_length, half_height = state.pieces.unbind(2)
        return ((z + half_height) * ((x - state.qpos[:, :1]).abs() <= half_length)).amax(1)

    def sense(self, state: State) -> list[Tensor]:
        markers = self.markers(state.pieces)
        ahead = _passed(markers, state)
        return [_distance(markers, ahead, state), _distance(markers, ahead + 1, state), self.is_unpaid(state)]


class Gaps(Track):
    """Platforms 5 cm above a floor that must not be touched. The first is where the robot starts."""

    senses: ClassVar[list[str]] = ["gap", "platform", "unpaid"]
    shapes: ClassVar[list[mujoco.mjtGeom]] = [_Geom.mjGEOM_BOX] * 65
    tripwire = "floor"

    def build(self, spec: mujoco.MjSpec) -> None:
        super().build(spec)
        floor = spec.geom("floor")
        floor.pos, floor.rgba = [0, 0, -0.05], [0.9, 0.35, 0.25, 1]

    def draw(self, rng: np.random.Generator, worlds: int) -> np.ndarray:
        shape = (worlds, len(self.shapes))
        gaps, lengths = rng.uniform(0.2, 0.7, shape), rng.uniform(0.5, 2.5, shape)
        gaps[:, 0], lengths[:, 0] = -8, 12
        return np.stack(np.broadcast_arrays((gaps + lengths).cumsum(1) - lengths / 2, -0.1, lengths / 2, 0.1), -1)

    def markers(self, pieces: Tensor) -> Tensor:
        return (pieces[..., 0] - pieces[..., 2])[:, 1:]

    def rule(self, state: State, tripped: Tensor) -> Verdict:
        """A start's noise can put a foot through the first platform, onto floor that is no gap's."""
        return super().rule(state, tripped & (state.qpos[:, 0].abs() > 1))

    def sense(self, state: State) -> list[Tensor]:
        edges = (state.pieces[..., 0] + state.pieces[..., 2], self.markers(state.pieces))
        return [*(_distance(each, _passed(each, state), state) for each in edges), self.is_unpaid(state)]


class GoalWall(Arena):
    """Kick a ball at a mark 1 m up a wall, from behind a line."""

    senses: ClassVar[list[str]] = ["x", "z", "angle", "x_rate", "z_rate", "spin"]
    tripwire = "wall"
    BALL_X, LINE, WALL, MARK, MARK_RADIUS = 2.5, 4.0, 6.5, 1.0, 0.4

    def build(self, spec: mujoco.MjSpec) -> None:
        ball = spec.worldbody.add_body(name="ball", pos=[self.BALL_X, 0, 0.25])
        ball.add_joint(name="ball_x", type=_Joint.mjJNT_SLIDE, axis=[1, 0, 0], ref=self.BALL_X)
        ball.add_joint(name="ball_z", type=_Joint.mjJNT_SLIDE, axis=[0, 0, 1], ref=0.25)
        ball.add_joint(name="ball_angle", axis=[0, 1, 0])
        bouncy = {"condim": 6, "friction": [0.7, 0.005, 0.005], "solref": [-10_000, -30], "priority": 2}
        ball.add_geom(name="ball", size=[0.15, 0, 0], mass=0.1, contype=3, rgba=[0.95, 0.75, 0.15, 1], **bouncy)
        # Only the ball meets the wall: a robot that gets there has long forfeited its point.
        _add_fixed(
            spec, "wall", _Geom.mjGEOM_PLANE, conaffinity=2, pos=[self.WALL, 0, 1], size=[1, 1, 1], quat=[1, 0, -1, 0]
        )
        marks = {(self.WALL, self.MARK): (0.03, self.MARK_RADIUS), (self.LINE, 0): (0.03, 0.005)}
        for (x, z), (half_length, half_height) in marks.items():
            size = [half_length, _HALF_WIDTH / 2, half_height]
            spec.worldbody.add_site(type=_Geom.mjGEOM_BOX, pos=[x, 0, z], size=size, rgba=[0.85, 0.2, 0.15, 1])

    def sense(self, state: State) -> list[Tensor]:
        x, z, angle = state.qpos[:, -3:].T
        return [x - state.qpos[:, 0], z, (angle + np.pi) % (2 * np.pi) - np.pi, *state.qvel[:, -3:].T]

    def rule(self, state: State, tripped: Tensor) -> Verdict:
        on_the_mark = (state.qpos[:, -2] - self.MARK).abs() <= self.MARK_RADIUS
        return Verdict(tripped & on_the_mark & (state.qpos[:, 0] <= self.LINE), torch.zeros_like(tripped), tripped)


class PoleBalance(Arena):
    """A point for each step with a pole upright on top of the torso."""

    senses: ClassVar[list[str]] = ["angle", "rate"]

    def build(self, spec: mujoco.MjSpec) -> None:
        pole = spec.joint(ROOT_JOINTS[0]).parent.add_body(name="pole", pos=[0, 0, 0.3])
        pole.add_joint(name="pole", axis=[0, 1, 0], damping=0.1, armature=0.01)
        shape = {"type": _Geom.mjGEOM_CAPSULE, "size": [0.05, 0, 0], "fromto": [0, 0, 0, 0, 0, 0.5]}
        pole.add_geom(name="pole", mass=0.5, contype=0, conaffinity=0, rgba=[0.95, 0.75, 0.15, 1], **shape)

    def sense(self, state: State) -> list[Tensor]:
        return [state.qpos[:, -1], state.qvel[:, -1]]

    def rule(self, state: State, tripped: Tensor) -> Verdict:
        upright = (state.qpos[:, 2] + state.qpos[:, -1]).cos() >= 0.8
        return Verdict(upright, tripped, ~upright)


ARENAS: dict[ArenaName, Arena] = {
    "hurdles": Hurdles(),
    "limbo": Limbo(),
    "hurdles_limbo": HurdlesLimbo(),
    "stairs": Stairs(),
    "gaps": Gaps(),
    "goal_wall": GoalWall(),
    "pole_balance": PoleBalance(),
}


def placed(pieces: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The pieces' `pos` and `size`, as MuJoCo has them."""
    x, z, half_length, half_height = np.moveaxis(pieces, -1, 0)
    return np.stack([x, 0 * x, z], -1), np.stack([half_length, 0 * x + _HALF_WIDTH, half_height], -1)


def _add_fixed(spec: mujoco.MjSpec, name: str, shape: mujoco.mjtGeom, **more: object) -> mujoco.MjsGeom:
    return spec.worldbody.add_geom(name=name, type=shape, contype=0, **more)


def _passed(markers: Tensor, state: State) -> Tensor:
    return (markers < state.qpos[:, :1]).sum(1)


def _pick(values: Tensor, index: Tensor) -> Tensor:
    return values.gather(1, index.clamp(max=values.shape[1] - 1)[:, None])[:, 0]


def _distance(markers: Tensor, index: Tensor, state: State) -> Tensor:
    return torch.where(index < markers.shape[1], _pick(markers, index) - state.qpos[:, 0], _FAR)
