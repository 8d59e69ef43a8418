"""A small arm's URDF, with two sliding fingers of which one mimics the other."""

from pathlib import Path

LINKS = [("pan", "0 0 1", 0.05, 0.05), ("shoulder", "0 1 0", 0.05, 0.25), ("elbow", "0 1 0", 0.25, 0.25)]
LINKS += [("wrist", "0 1 0", 0.25, 0.05), ("roll", "0 0 1", 0.05, 0.04)]


def _link(name, shape, height, mass):
    origin = f'<origin xyz="0 0 {height / 2}"/>'
    inertia = f'<inertia ixx="{mass / 400}" iyy="{mass / 400}" izz="{mass / 400}" ixy="0" ixz="0" iyz="0"/>'
    inertial = f'<inertial>{origin}<mass value="{mass}"/>{inertia}</inertial>'
    return f'<link name="{name}">{inertial}<collision>{origin}<geometry>{shape}</geometry></collision></link>'


def _joint(name, kind, parent, origin, axis, limits, more=""):
    ends = f'<parent link="{parent}"/><child link="{name}_link"/><origin xyz="{origin}"/><axis xyz="{axis}"/>'
    return f'<joint name="{name}" type="{kind}">{ends}<limit {limits}/>{more}</joint>'


def write_arm(fingers=True, mesh=False):
    parts, parent = [_link("base", '<box size="0.08 0.08 0.04"/>', 0.04, 1)], "base"
    for name, axis, below, length in LINKS:
        parts.append(_link(f"{name}_link", f'<box size="0.03 0.03 {length}"/>', length, 0.2))
        limits = 'lower="-2.6" upper="2.6" effort="8" velocity="3"'
        parts.append(_joint(name, "revolute", parent, f"0 0 {below}", axis, limits))
        parent = f"{name}_link"
    corners = [(x, y, z) for x in (-0.008, 0.008) for y in (-0.003, 0.003) for z in (-0.03, 0.03)]
    faces = ["1 2 4", "1 4 3", "5 7 8", "5 8 6", "1 5 6", "1 6 2", "3 4 8", "3 8 7", "1 3 7", "1 7 5", "2 6 8", "2 8 4"]
    Path("finger.obj").write_text(
        "\n".join([*("v {} {} {}".format(*each) for each in corners), *(f"f {each}" for each in faces), ""])
    )
    shape = '<mesh filename="finger.obj"/>' if mesh else '<box size="0.016 0.006 0.06"/>'
    for name, side, more in [("left", 1, ""), ("right", -1, '<mimic joint="left"/>')] * fingers:
        parts.append(_link(f"{name}_link", shape, 0.06, 0.02))
        limits = 'lower="0" upper="0.035" effort="40" velocity="0.2"'
        parts.append(_joint(name, "prismatic", parent, f"0 {0.003 * side} 0.041", f"0 {side} 0", limits, more))
    Path("arm.urdf").write_text(f'<robot name="arm">{"".join(parts)}</robot>')
    return "arm.urdf"
