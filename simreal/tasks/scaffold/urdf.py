"""Repairing a URDF as CAD programs write it, and naming each repair."""

import math
import re
from collections import defaultdict
from contextlib import suppress
from copy import deepcopy
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

import mujoco
import numpy as np

from simreal._util.errors import SimrealError, listed, one_line
from simreal.tasks.scaffold import meshes
from simreal.tasks.scaffold.conventions import Conventions, convert
from simreal.tasks.scaffold.looks import Looks, show_in_place_of_solids

_TENSOR = [["ixx", "ixy", "ixz"], ["ixy", "iyy", "iyz"], ["ixz", "iyz", "izz"]]
_TOKEN_MASS = 1e-3  # kg
_MIN_THICKNESS = 1e-3  # m
_MAX_PLAUSIBLE_SPEED = 100.0  # rad/s


class Urdf:
    def __init__(self, path: Path, text: str, scratch: Path, notes: list[str], conventions: Conventions) -> None:
        self.path = path
        self.scratch = scratch
        self.notes = notes
        if "<!ENTITY" in text:
            raise SimrealError(f"{path} defines XML entities, which a URDF has no use for. Remove them.")
        # Simulator plugins often use prefixes that the file never declares.
        text = re.sub(r"(</?\w+):(?=\w)", r"\1_", text.strip())
        try:
            self.root = ElementTree.fromstring(text)
        except ElementTree.ParseError as error:
            raise SimrealError(f"{path} is not valid XML: {one_line(error)}.") from None
        for element in self.root.iter():
            element.tag = element.tag.rpartition("}")[2]
        try:
            convert(self.root, conventions, path, notes)
        except ValueError as error:
            raise (
                error
                if isinstance(error, SimrealError)
                else SimrealError(f"{path} has a length or a limit that is not a number: {one_line(error)}.")
            ) from None
        self.links = {link.get("name", ""): link for link in self.root.findall("link")}
        self.repairs: dict[str, list[str]] = defaultdict(list)
        self.staged: dict[Path, tuple[Path | None, str]] = {}

    def repaired_spec(self) -> mujoco.MjSpec:
        if self.root.find("link/collision") is None:
            visuals = [(link, visual) for link in self.links.values() for visual in link.findall("visual")]
            for link, visual in visuals:
                link.append(collision := Element("collision"))
                collision.extend(deepcopy(part) for part in visual if part.tag != "material")
            if visuals:
                self.notes.append("No link has a collision shape, so the visual ones serve.")
            else:
                for name, link in self.links.items():
                    self._add_equivalent_box(name, link)
                self.notes.append("No link has a shape, so boxes of the links' inertias stand in.")
        looks = Looks(self.root, self.path.parent, self.scratch)
        for name, link in self.links.items():
            if not looks.restage(link):
                self.repairs["Cannot find or read the visual mesh, so the collision shape is drawn"].append(name)
            self._repair_inertia(name, link)
            self._repair_shapes(name, link)
        self._weigh_moving_links()
        for own in self.root.findall("mujoco"):
            self.root.remove(own)
        # Fusing would lose the names of fixed links, and with the root, its mass.
        options = dict.fromkeys(("fusestatic", "strippath", "discardvisual"), "false")
        SubElement(SubElement(self.root, "mujoco"), "compiler", options)
        try:
            spec = mujoco.MjSpec.from_string(ElementTree.tostring(self.root, encoding="unicode"))
            show_in_place_of_solids(spec)
            spec.compile()
        except ValueError as error:
            raise SimrealError(f"MuJoCo cannot load {self.path}: {one_line(error)}.") from None
        self.notes += [f"{repair}: {listed(links)}." for repair, links in self.repairs.items()]
        return spec

    def max_speeds(self) -> dict[str, float]:
        limits = {joint.get("name", ""): joint.find("limit") for joint in self.root.findall("joint")}
        speeds = {name: self._number(name, limit, "velocity") for name, limit in limits.items()}
        return {name: speed for name, speed in speeds.items() if 0 < speed < _MAX_PLAUSIBLE_SPEED}

    def _number(self, owner: str, element: Element | None, key: str) -> float:
        written = "0" if element is None else element.get(key, "0")
        with suppress(ValueError):
            if math.isfinite(value := float(written)):
                return value
        raise SimrealError(f"{self.path}: in '{owner}', {key}=\"{written[:40]}\" is not a number. Fix it.")

    def _mass(self, name: str) -> float:
        return self._number(name, self.links[name].find("inertial/mass"), "value")

    def _inertia(self, name: str) -> np.ndarray:
        element = self.links[name].find("inertial/inertia")
        return np.array([[self._number(name, element, key) for key in row] for row in _TENSOR])

    def _repair_inertia(self, name: str, link: Element) -> None:
        """A real body's second moments, tr(I) / 2 - I, are positive. That is the triangle inequality."""
        if (inertial := link.find("inertial")) is None:
            return
        if (mass := self._mass(name)) < 0:
            raise SimrealError(f"{self.path}: the link '{name}' has a negative mass. Fix it.")
        inertia = self._inertia(name) * (mass > 0)
        moments, axes = np.linalg.eigh(np.trace(inertia) / 2 * np.eye(3) - inertia)
        if mass > 0 and moments[0] <= 1e-6 * moments[2] + 1e-14:
            spread = axes * moments.clip(max(1e-4 * moments[2], mass * _MIN_THICKNESS**2, 1e-13)) @ axes.T
            inertia = np.trace(spread) * np.eye(3) - spread
            if moments[0] < -1e-6 * moments[2] or moments[2] <= 0:  # a flat plate is possible, and only on the edge
                self.repairs["Raised an inertia that no body can have, until it is possible"].append(name)
        _write_inertial(inertial, mass, inertia)

    def _weigh_moving_links(self) -> None:
        fixed_to: dict[str, list[str]] = defaultdict(list)
        moving = set(self.links) - {"world"}
        for joint in self.root.findall("joint"):
            ends = [end.get("link", "") for tag in ("parent", "child") if (end := joint.find(tag)) is not None]
            if joint.get("type") == "fixed" and len(ends) == 2 and ends[1] in moving:
                fixed_to[ends[0]].append(ends[1])
                moving.remove(ends[1])
        for name in sorted(moving):
            cluster = [name]
            for member in cluster:
                cluster += fixed_to[member]
            if any(self._mass(member) for member in cluster):
                # MuJoCo would weigh a link that has no inertial by its shape. In a URDF it weighs nothing.
                for link in (self.links[member] for member in cluster if self.links[member].find("inertial") is None):
                    _write_inertial(SubElement(link, "inertial"), 0.0, np.zeros((3, 3)))
                continue
            link = self.links[name]
            for empty in link.findall("inertial"):
                link.remove(empty)
            if link.find("collision") is not None:
                self.repairs["Took the mass from the shape, at the density of water"].append(name)
            else:
                _write_inertial(SubElement(link, "inertial"), _TOKEN_MASS, _TOKEN_MASS * 1e-4 * np.eye(3))
                self.repairs["Gave 1 g to a link that had no mass"].append(name)

    def _repair_shapes(self, name: str, link: Element) -> None:
        obstacle = ""
        for collision in link.findall("collision"):
            collision.attrib.pop("name", None)
            if (mesh := collision.find("geometry/mesh")) is not None:
                copy, remark = self._stage(name, mesh.get("filename", ""))
                if copy is None:
                    link.remove(collision)
                    obstacle = remark
                    continue
                mesh.set("filename", str(copy))
                if remark:
                    self.repairs[remark].append(name)
        if obstacle:
            self._add_equivalent_box(name, link)
            self.repairs[f"{obstacle}, so a box of the link's inertia stands in"].append(name)

    def _stage(self, link: str, reference: str) -> tuple[Path | None, str]:
        if (file := meshes.locate(reference, self.path.parent)) is None:
            raise SimrealError(
                f"The link '{link}' of {self.path} names the mesh {reference}, which was not found.\n"
                "Keep the file in its package's folder, or add the folder that holds the package to ROS_PACKAGE_PATH."
            )
        if file not in self.staged:
            stem = re.sub(r"[^A-Za-z0-9_-]", "_", file.stem)
            self.staged[file] = meshes.stage_solid(file, self.scratch / f"{stem}_{len(self.staged)}")
        if reference.startswith("package://") and self.staged[file][0]:
            self.repairs["Found the package:// meshes, and copied them"].append(link)
        return self.staged[file]

    def _add_equivalent_box(self, name: str, link: Element) -> None:
        if (mass := self._mass(name)) > 0:
            inertia = self._inertia(name).diagonal()
            sides = np.sqrt(12 * (inertia.sum() / 2 - inertia).clip(min=0) / mass).clip(min=_MIN_THICKNESS)
            collision = SubElement(link, "collision")
            collision.extend(link.findall("inertial/origin"))
            SubElement(SubElement(collision, "geometry"), "box", size=" ".join(f"{side:.4g}" for side in sides))


def _write_inertial(inertial: Element, mass: float, inertia: np.ndarray) -> None:
    inertial[:] = inertial.findall("origin")
    SubElement(inertial, "mass", value=repr(mass))
    SubElement(inertial, "inertia", dict(zip(np.ravel(_TENSOR), map(repr, inertia.ravel().tolist()), strict=True)))
