"""A URDF in other units or axes than metres, radians, x forward and z up: noticing that, and converting it."""

from typing import Literal, NamedTuple
from xml.etree.ElementTree import Element, SubElement

import numpy as np
from scipy.spatial.transform import Rotation

from simreal._util.errors import SimrealError, listed

Axis = Literal["x", "y", "z", "-x", "-y", "-z"]
LengthUnit = Literal["m", "cm", "mm"]
AngleUnit = Literal["rad", "deg"]
METRES = {"m": 1.0, "cm": 0.01, "mm": 0.001}
_LONGEST_LINK = 5.0  # m
_MOST_RADIANS, _MOST_DEGREES = 13.0, 720.0
_LENGTHS = {
    "origin": ["xyz"],
    "box": ["size"],
    "cylinder": ["radius", "length"],
    "sphere": ["radius"],
    "capsule": ["radius", "length"],
}


class Conventions(NamedTuple):
    """What is None must be the usual one, or is found."""

    length_unit: LengthUnit | None = None
    angle_unit: AngleUnit | None = None
    up: Axis | None = None
    forward: Axis | None = None

    @property
    def turn(self) -> np.ndarray:
        """From the file's axes to the task's."""
        up = direction(self.up or "z")
        forward = direction(self.forward or ("z" if up[0] else "x"))
        if up @ forward:
            raise SimrealError("up and forward must be two different axes, as in up=y forward=x.")
        return np.array([forward, np.cross(up, forward), up])


def direction(axis: Axis) -> np.ndarray:
    return np.eye(3)["xyz".index(axis[-1])] * (-1 if axis[0] == "-" else 1)


def convert(root: Element, conventions: Conventions, label: object, notes: list[str]) -> None:
    longest = max(
        (np.abs(_numbers(origin, "xyz")).max(initial=0) for origin in root.findall("joint/origin")), default=0
    )
    if longest > _LONGEST_LINK and not conventions.length_unit:
        raise SimrealError(
            f"{label} has joints {longest:g} m apart, so it seems to be in millimetres.\n"
            "Add length_unit=mm, or cm; or length_unit=m if it is that large."
        )
    if (metres := METRES[conventions.length_unit or "m"]) != 1:
        _scale_lengths(root, metres, longest)
        notes.append(f"Converted its lengths from {conventions.length_unit}.")
    _convert_angles(root, conventions.angle_unit, label, notes)
    if not np.array_equal(conventions.turn, np.eye(3)):
        _turn_base(root, conventions.turn)


def _numbers(element: Element, key: str, default: str = "") -> np.ndarray:
    return np.array(element.get(key, default).split(), dtype=float)


def _scale(element: Element, keys: list[str], factor: float, default: str = "") -> None:
    for key in (key for key in keys if default or key in element.attrib):
        element.set(key, " ".join(f"{value:.9g}" for value in factor * _numbers(element, key, default)))


def _scale_lengths(root: Element, metres: float, longest: float) -> None:
    for element in root.iter():
        _scale(element, _LENGTHS.get(element.tag, []), metres)
    for mesh in root.iter("mesh"):
        _scale(mesh, ["scale"], metres, "1 1 1")
    for joint in (joint for joint in root.findall("joint") if joint.get("type") == "prismatic"):
        for limit in joint.findall("limit"):
            _scale(limit, ["lower", "upper", "velocity"], metres)
    # Some exporters leave the inertias in SI units. Their radius of gyration shows which.
    inertias = root.findall("link/inertial/inertia")
    mass = sum(_numbers(each, "value").sum() for each in root.findall("link/inertial/mass"))
    if sum(_numbers(each, "ixx").sum() for each in inertias) > mass * (metres * longest) ** 2:
        for inertia in inertias:
            _scale(inertia, list(inertia.attrib), metres**2)


def _convert_angles(root: Element, unit: AngleUnit | None, label: object, notes: list[str]) -> None:
    """A limit of thousands is a stand-in for none."""
    hinges = [joint for joint in root.findall("joint") if joint.get("type") == "revolute"]
    limits = {joint.get("name", ""): limit for joint in hinges for limit in joint.findall("limit")}
    widest = {
        name: np.abs([*_numbers(limit, "lower"), *_numbers(limit, "upper")]).max(initial=0)
        for name, limit in limits.items()
    }
    wide = [name for name, end in widest.items() if _MOST_RADIANS < end <= _MOST_DEGREES]
    if not unit and 2 * len(wide) > sum(end > 0 for end in widest.values()):
        raise SimrealError(
            f"In {label}, the limits of {listed(wide)} seem to be in degrees.\n"
            "Add angle_unit=deg; or angle_unit=rad if those joints make many turns."
        )
    if unit == "deg":
        for limit in limits.values():
            _scale(
                limit,
                ["lower", "upper", *["velocity"] * bool((_numbers(limit, "velocity") > 2 * _MOST_RADIANS).any())],
                np.pi / 180,
            )
        notes.append("Converted its joints' limits from degrees.")


def _turn_base(root: Element, turn: np.ndarray) -> None:
    """Under a new first link, which is then the base's frame."""
    names = [link.get("name", "") for link in root.findall("link")]
    children = {child.get("link") for child in root.findall("joint/child")}
    first, base = (
        next((name for name in names if name not in children), ""),
        "upright_base" + "_" * names.count("upright_base"),
    )
    if first == "world":  # MuJoCo's own, which cannot be turned
        first = "world_link"
        for element in (*root.findall("link"), *root.findall("joint/parent")):
            element.attrib.update({key: first for key, value in element.attrib.items() if value == "world"})
    SubElement(root, "link", name=base)
    joint = SubElement(root, "joint", name=base, type="fixed")
    SubElement(joint, "parent", link=base)
    SubElement(joint, "child", link=first)
    SubElement(
        joint, "origin", rpy=" ".join(map(str, Rotation.from_matrix(turn).as_euler("xyz", suppress_warnings=True)))
    )
