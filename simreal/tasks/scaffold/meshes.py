"""Finding the meshes that a URDF names, in a form that MuJoCo can read."""

import shutil
from collections import defaultdict
from pathlib import Path
from urllib.parse import unquote

import mujoco
import numpy as np
import trimesh

from simreal._util.errors import SimrealError
from simreal.tasks.scaffold.packages import search_path

MAX_BYTES = 100_000_000
_NATIVE = (".stl", ".obj")
_CELLS = 100  # along a mesh's diagonal

Colour = tuple[float, ...] | None


def locate(reference: str, folder: Path) -> Path | None:
    """A package is looked for in and above `folder`, under any name, and where ROS says that packages are."""
    reference = unquote(reference).replace("\\", "/").removeprefix("file://")
    if not reference.startswith(("package://", "model://")) and (folder / reference).is_file():
        return folder / reference
    roots = search_path(folder)
    parts = reference.rpartition("://")[2].strip("/").split("/")
    candidates = (root.joinpath(*parts[skipped:]) for skipped in range(len(parts)) for root in roots)
    return next((candidate for candidate in candidates if candidate.is_file()), None)


def stage_solid(file: Path, target: Path) -> tuple[Path | None, str]:
    """Returns a copy that MuJoCo can collide with, named after `target`, and a note of any repair that it needed."""
    _require_small(file)
    copy = target.with_name(target.name + file.suffix.lower())
    if copy.suffix in _NATIVE and _loads(shutil.copyfile(file, copy)):
        return copy, ""
    if not (parts := _read(file)):
        return None, f"Cannot read its {file.suffix} mesh"
    whole = trimesh.util.concatenate([mesh for mesh, _ in parts])
    if _loads(copy := _write(whole, target, whole.scale / _CELLS)):
        return copy, "Converted a mesh that MuJoCo cannot read"
    return None, "MuJoCo cannot make a solid of the mesh"


def stage_looks(file: Path, target: Path) -> list[tuple[Path, Colour]]:
    """A light copy for each colour of the mesh, or none if it cannot be read."""
    _require_small(file)
    by_colour: dict[Colour, list[trimesh.Trimesh]] = defaultdict(list)
    for mesh, colour in (parts := _read(file)):
        by_colour[colour].append(mesh)
    cell = max((mesh.scale for mesh, _ in parts), default=0) / _CELLS
    copies = [
        (_write(trimesh.util.concatenate(group), target.with_name(f"{target.name}_{index}"), cell), colour)
        for index, (colour, group) in enumerate(by_colour.items())
    ]
    return [(copy, colour) for copy, colour in copies if _loads(copy, is_shell=True)]


def _require_small(file: Path) -> None:
    if file.stat().st_size > MAX_BYTES:
        raise SimrealError(f"{file} is larger than the {MAX_BYTES // 10**6} MB that a mesh may be. Simplify it.")


def _read(file: Path) -> list[tuple[trimesh.Trimesh, Colour]]:
    """In metres, where the file states its unit. As in RViz, the axis that it calls up is ignored."""
    try:
        parts = [part for part in trimesh.load_scene(file).dump() if isinstance(part, trimesh.Trimesh)]
    except Exception:  # each format's reader has errors of its own
        return []
    return [(part.convert_units("meters") if part.units else part, _colour(part)) for part in parts if len(part.faces)]


def _colour(mesh: trimesh.Trimesh) -> Colour:
    material = getattr(mesh.visual, "material", None)
    return None if material is None else tuple((material.main_color[:3] / 255).round(2).tolist())


def _write(mesh: trimesh.Trimesh, target: Path, cell: float) -> Path:
    """Vertices that share a cell become one: every run, bundle and twin carries the mesh."""
    _, cells = np.unique(np.round(mesh.vertices / (cell or 1)), axis=0, return_inverse=True)
    vertices = np.transpose([np.bincount(cells, axis) for axis in mesh.vertices.T]) / np.bincount(cells)[:, None]
    light = trimesh.Trimesh(vertices, cells[mesh.faces], process=False)
    light.update_faces(light.nondegenerate_faces(0) & (np.diff(np.sort(light.faces)) > 0).all(1))
    light.export(copy := target.with_name(f"{target.name}.stl"))
    return copy


def _loads(file: Path, is_shell: bool = False) -> bool:
    spec = mujoco.MjSpec()
    mesh = spec.add_mesh(name="mesh", file=str(file))
    geom = spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_MESH, meshname="mesh")
    if is_shell:
        mesh.inertia, geom.contype, geom.conaffinity = mujoco.mjtMeshInertia.mjMESH_INERTIA_SHELL, 0, 0
    try:
        spec.compile()
    except ValueError:
        return False
    return True
