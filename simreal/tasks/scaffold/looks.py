"""A URDF's visual shapes, kept so that videos show the robot as it is."""

import copy
import re
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement

import mujoco

from simreal.sim.model import HIDDEN, SHOW_ONLY
from simreal.tasks.scaffold import meshes

_PREFIX = "look_"


class Looks:
    def __init__(self, root: Element, folder: Path, scratch: Path) -> None:
        self.root = root
        self.folder = folder
        self.scratch = scratch
        self.staged: dict[Path, list[tuple[Path, meshes.Colour]]] = {}
        self.colours = {
            material.get("name"): colour.get("rgba", "")
            for material in root.iter("material")
            if (colour := material.find("color")) is not None
        }

    def restage(self, link: Element) -> bool:
        """Gives a link one visual shape for each colour of each mesh. If one cannot be had, it gets none."""
        visuals = link.findall("visual")
        for visual in visuals:
            link.remove(visual)
        parts = [self._parts(visual) for visual in visuals]
        if all(parts):
            link.extend(part for each in parts for part in each)
        return all(parts)

    def _parts(self, visual: Element) -> list[Element]:
        if (mesh := visual.find("geometry/mesh")) is None:
            return [self._coloured(visual, None)] if visual.find("geometry/*") is not None else []
        if (file := meshes.locate(mesh.get("filename", ""), self.folder)) is None:
            return []
        if file not in self.staged:
            stem = re.sub(r"[^A-Za-z0-9_-]", "_", file.stem)
            self.staged[file] = meshes.stage_looks(file, self.scratch / f"{_PREFIX}{stem}_{len(self.staged)}")
        parts = []
        for part, colour in self.staged[file]:
            mesh.set("filename", str(part))
            parts.append(self._coloured(visual, colour))
        return parts

    def _coloured(self, visual: Element, own: meshes.Colour) -> Element:
        """As in RViz, a mesh's own colour wins."""
        named = visual.find("material")
        rgb = [*map(str, own)] if own else self.colours.get(None if named is None else named.get("name"), "").split()
        part = Element("visual")
        part.extend(copy.deepcopy(each) for each in visual if each.tag in ("origin", "geometry"))
        if len(rgb) >= 3 and all(re.fullmatch(r"[0-9]*\.?[0-9]+|[0-9]+\.", each) for each in rgb):
            material = SubElement(part, "material", name=_PREFIX + "_".join(rgb[:3]))
            SubElement(material, "color", rgba=" ".join([*rgb[:3], "1"]))
        return part


def show_in_place_of_solids(spec: mujoco.MjSpec) -> None:
    for mesh in spec.meshes:
        if mesh.name.startswith(_PREFIX):
            mesh.inertia = mujoco.mjtMeshInertia.mjMESH_INERTIA_SHELL  # it need not be closed
    for body in spec.bodies:
        if not all(geom.contype for geom in body.geoms):
            for geom in body.geoms:
                geom.group = HIDDEN if geom.contype else SHOW_ONLY


def retire(solid: mujoco.MjsGeom) -> None:
    """Another shape collides in its place. It is drawn only if it was."""
    solid.rgba[3] *= solid.group != HIDDEN
    solid.group, solid.contype, solid.conaffinity = SHOW_ONLY, 0, 0
