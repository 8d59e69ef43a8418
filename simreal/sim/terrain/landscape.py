"""Courses as geoms of a model, and the height of their ground at any point."""

import math
from itertools import product
from typing import get_args

import mujoco
import numpy as np
import torch
from torch import Tensor

from simreal.sim.terrain.layout import CELL, FAR, HALF_WIDTH, NEAR, RUN, TREAD, Course, Kind
from simreal.spec.patterns import matching

SPACING = 30.0  # between courses
EDGES = 1 << 8
"""A geom with this bit in its contype collides with steps."""
_SUNK = 0.005  # the bumps' hollows lie under the floor, or a foot there would touch both
_COLOUR = [0.78, 0.68, 0.52, 1.0]


def let_catch_on_edges(spec: mujoco.MjSpec, shins: list[str]) -> None:
    for name in matching(shins, [geom.name for geom in spec.geoms if geom.name], "geom in task.shins"):
        spec.geom(name).contype |= EDGES


class Landscape:
    """Courses side by side on a model's floor, which is at z = 0."""

    def __init__(self, courses: list[Course], rng: np.random.Generator) -> None:
        self.courses = courses
        across = math.ceil(math.sqrt(len(courses)))
        self.origins = SPACING * np.stack(np.divmod(np.arange(len(courses)), across), 1)
        x = CELL * np.arange(-round(FAR / CELL), round(FAR / CELL) + 1)
        self.peaks = rng.integers(2, size=(2 * round(HALF_WIDTH / CELL) + 1, len(x))).astype(float)
        self.peaks[:, (np.abs(x) < NEAR + CELL / 2) | (np.abs(x) > FAR - CELL / 2)] = 0
        sizes = {kind: np.array([size * (each == kind) for each, size in courses]) for kind in get_args(Kind)}
        gradient = np.tan(np.radians(sizes["slope"]))
        self._table = torch.from_numpy(np.stack([*self.origins.T, sizes["bumps"], gradient, sizes["steps"]]))
        self._peaks = torch.from_numpy(self.peaks)

    def add_to(self, spec: mujoco.MjSpec) -> None:
        for index, (course, origin) in enumerate(zip(self.courses, self.origins, strict=True)):
            if course.kind == "bumps":
                self._add_bumps(spec, f"simreal/bumps{index}", course.size, origin)
                continue
            boxes = _slabs(course.size) if course.kind == "slope" else _stairs(course.size)
            for side, (x, z, half_length, half_height, pitch) in product((-1, 1), boxes):
                spec.worldbody.add_geom(
                    type=mujoco.mjtGeom.mjGEOM_BOX,
                    pos=[origin[0] + side * x, origin[1], z],
                    size=[half_length, HALF_WIDTH, half_height],
                    quat=[math.cos(pitch / 2), 0, side * math.sin(pitch / 2), 0],
                    conaffinity=1 | EDGES * (course.kind == "steps"),
                    rgba=_COLOUR,
                )

    def _add_bumps(self, spec: mujoco.MjSpec, name: str, height: float, origin: np.ndarray) -> None:
        rows, columns = self.peaks.shape
        size = [FAR, HALF_WIDTH, height + _SUNK, 0.1]
        spec.add_hfield(name=name, nrow=rows, ncol=columns, size=size, userdata=self.peaks.ravel())
        spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_HFIELD, hfieldname=name, pos=[*origin, -_SUNK], rgba=_COLOUR)

    def height(self, course: Tensor, points: Tensor) -> Tensor:
        """[worlds] and [worlds, n, 2] -> [worlds, n]: the ground at points in and around each world's course."""
        origin_x, origin_y, bump, gradient, rise = self._table.index_select(1, course)[..., None]
        x, y = points[..., 0] - origin_x, points[..., 1] - origin_y
        climbed = ((FAR - NEAR) / 2 - (x.abs() - (FAR + NEAR) / 2).abs()).clamp(0, RUN)
        ridge = gradient * climbed + rise * (climbed / TREAD - 1e-9).ceil()
        bumps = self._peak_share(x, y) * (bump + _SUNK) - _SUNK
        return ridge.maximum(bumps) * (y.abs() < HALF_WIDTH)

    def _peak_share(self, x: Tensor, y: Tensor) -> Tensor:
        """MuJoCo splits each cell of a height field into two triangles, along its rising diagonal."""
        rows, columns = self.peaks.shape
        column, row = ((x + FAR) / CELL).clamp(0, columns - 1.001), ((y + HALF_WIDTH) / CELL).clamp(0, rows - 1.001)
        u, v = column.frac(), row.frac()
        first = row.long() * columns + column.long()
        low, high, side = (self._peaks.take(first + step) for step in (0, columns + 1, torch.where(u > v, 1, columns)))
        return low + u.maximum(v) * (side - low) + u.minimum(v) * (high - side)


Box = tuple[float, float, float, float, float]  # x, z, half length, half height, pitch


def _stairs(rise: float) -> list[Box]:
    middle, half = (FAR + NEAR) / 2, (FAR - NEAR) / 2
    return [(middle, (step + 0.5) * rise, half - step * TREAD, rise / 2, 0) for step in range(round(RUN / TREAD))]


def _slabs(degrees: float) -> list[Box]:
    """Up, along and down. Each is thick, so that a foot cannot be driven through it."""
    angle, half_thickness = math.radians(degrees), 0.1
    top, half_length = RUN * math.tan(angle), RUN / math.cos(angle) / 2
    inward, z = RUN / 2 + half_thickness * math.sin(angle), top / 2 - half_thickness * math.cos(angle)
    return [
        (NEAR + inward, z, half_length, half_thickness, -angle),
        ((FAR + NEAR) / 2, top - half_thickness, (FAR - NEAR) / 2 - RUN, half_thickness, 0),
        (FAR - inward, z, half_length, half_thickness, angle),
    ]
