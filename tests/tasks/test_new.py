from pathlib import Path

import mujoco
import numpy as np
import pytest
import torch
import trimesh
from buses import CHECKOUT
from helpers import TINY, shipped

import simreal
from simreal import SimrealError
from simreal._util.settings import read_yaml
from simreal.runs.setup import resolve
from simreal.runtime.wiring import load_wiring
from simreal.sim.actuators import asked_gains
from simreal.sim.model import HIDDEN, SHOW_ONLY, names
from simreal.tasks.scaffold import macros

CUBE = [(x, y, z) for x in (-0.02, 0.02) for y in (-0.02, 0.02) for z in (-0.1, 0)]
TEXT_STL = trimesh.convex.convex_hull(CUBE).export(file_type="stl_ascii")
DAE = trimesh.convex.convex_hull(CUBE).export(file_type="dae").decode()
OBJ = "v 0 0 0\nv .1 0 0\nv 0 .1 0\nv 0 0 .1\nf 1 3 2\nf 1 2 4\nf 1 4 3\nf 2 3 4\n"


def link(name, mass=0.0, shape="", at="0 0 0", moments=None):
    tensor = 'ixx="{}" iyy="{}" izz="{}" ixy="0" ixz="0" iyz="0"'.format(*moments or [0.003 * mass] * 3)
    inertial = f'<inertial><origin xyz="{at}"/><mass value="{mass}"/><inertia {tensor}/></inertial>' * bool(mass)
    collision = f'<collision><origin xyz="{at}"/><geometry>{shape}</geometry></collision>' * bool(shape)
    return f'<link name="{name}">{inertial}{collision}</link>'


def joint(name, parent, child, at="0 0 0", axis=None, limits=(-2, 2), more=""):
    moving = f'<axis xyz="{axis}"/><limit lower="{limits[0]}" upper="{limits[1]}" effort="20" velocity="20"/>'
    ends = f'<parent link="{parent}"/><child link="{child}"/><origin xyz="{at}"/>'
    return f'<joint name="{name}" type="{"revolute" if axis else "fixed"}">{ends}{moving * bool(axis)}{more}</joint>'


def urdf(*parts, path="robot.urdf"):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(f'<?xml version="1.0"?><robot name="r">{"".join(parts)}</robot>', encoding="utf-8")
    return path


def legged(rows=(0.2, -0.2), trunk="k0"):
    """No name says what a part is, the right side's axes are reversed, and a mast with a joint stands on its back."""
    parts = [link(trunk, 6, '<box size="0.45 0.12 0.08"/>'), link("mast", 0.2, '<box size=".02 .02 .2"/>', "0 0 .1")]
    parts.append(joint("j", trunk, "mast", "0 0 0.05", "0 0 1"))
    for number, (x, side) in enumerate((x, side) for x in rows for side in (1, -1)):
        a, b, c, d = (f"k{number}{letter}" for letter in "abcd")
        rod, knee = '<box size="0.02 0.02 0.18"/>', sorted([-2.6 * side, -0.5 * side])
        parts += [link(a, 0.4), link(b, 0.6, rod, "0 0 -0.09"), link(c, 0.2, rod, "0 0 -0.09")]
        parts += [link(d, 0.03, '<sphere radius="0.02"/>'), joint(f"j{d}", c, d, "0 0 -0.2")]
        parts.append(joint(f"j{a}", trunk, a, f"{x} {0.06 * side} 0", "1 0 0", (-0.8, 0.8)))
        parts.append(joint(f"j{b}", a, b, f"0 {0.06 * side} 0", f"0 {side} 0"))
        parts.append(joint(f"j{c}", b, c, "0 0 -0.2", f"0 {side} 0", knee))
    return urdf(*parts)


def arm(shape="", moments=None, *more, path="robot.urdf"):
    upper = link("upper", 1, shape, "0 0 -0.1", moments)
    return urdf(link("base", 2), upper, joint("lift", "base", "upper", axis="0 1 0"), *more, path=path)


def make(robot, template, **more):
    made = simreal.new(robot, template=template, out="task", **more)
    model = mujoco.MjModel.from_xml_path("task/model.xml")
    data = mujoco.MjData(model)
    mujoco.mj_resetDataKeyframe(model, data, 0)
    return model, data, " ".join(made["notes"]), read_yaml(Path("task/task.yaml"))["task"]


def test_the_root_keeps_its_mass_and_fixed_links_their_names():
    fixed = [link("foot", 0, '<sphere radius="0.02"/>'), link("imu"), joint("f", "upper", "foot", "0 0 -0.3")]
    model, data, _, _ = make(arm("", None, *fixed, joint("i", "base", "imu")), "walk")
    assert model.body_mass.sum() == pytest.approx(3) and {"foot", "imu"} <= set(names(model, "body"))
    assert model.nu == 1 and model.nsensor == 2
    data.qpos[2] = 5
    mujoco.mj_step(model, data, round(0.5 / model.opt.timestep))
    assert data.qpos[2] == pytest.approx(5 - 9.81 / 8, abs=0.03)


def test_an_arm_s_controller_keeps_under_the_file_s_speed_limit():
    slow = arm()
    Path(slow).write_text(Path(slow).read_text().replace('velocity="20"', 'velocity="0.5"'))
    assert make(slow, "reach")[3]["seconds"] == 5
    environment = shipped("task", 1, "none")
    environment.reset_all()
    targets = [environment.worlds.ctrl.item()]
    for action in [1.0] * 10 + [-1.0] * 5:
        environment.step(torch.full((1, 1), action))
        targets.append(environment.worlds.ctrl.item())
    assert np.diff(targets) / 0.02 == pytest.approx([0.4] * 10 + [-0.4] * 5, abs=1e-4)


def test_a_mimic_joint_follows_its_leader():
    mimic = '<mimic joint="lift" multiplier="-1" offset="0.02"/>'
    follower = link("other", 1, "", "0 0 -0.1"), joint("follows", "base", "other", "0 .2 0", "0 1 0", more=mimic)
    model, data, notes, task = make(arm("", None, *follower), "reach")
    data.ctrl[:] = 0.6
    mujoco.mj_step(model, data, 400)
    assert model.nu == 1 and data.joint("lift").qpos[0] > 0.5
    assert data.joint("follows").qpos == pytest.approx(0.02 - data.joint("lift").qpos, abs=1e-3)
    assert "follows" in notes and task["encoders"] == ["lift"]


def test_an_impossible_inertia_is_repaired_by_name():
    model, _, notes, _ = make(arm(moments=(3, 1, 1)), "reach")
    assert "possible: upper" in notes
    assert np.sort(model.body("upper").inertia) == pytest.approx([1.5, 1.5, 3], rel=1e-3)


@pytest.mark.parametrize(
    ("files", "named", "repair", "kind"),
    [
        ({"a b.obj": OBJ}, "a%20b.obj", "package://", "MESH"),
        ({"a.dae": DAE}, "a.dae", "Converted a mesh", "MESH"),
        ({"a.dae": "<COLLADA/>"}, "a.dae", "Cannot read its .dae", "BOX"),
        ({"a.STL": TEXT_STL}, "a.STL", "Converted a mesh", "MESH"),
        ({"a.stl": "nonsense"}, "a.stl", "Cannot read its .stl", "BOX"),
    ],
)
def test_meshes_from_cad_get_a_named_repair(files, named, repair, kind):
    robot = arm(f'<mesh filename="package://its_ros_name/meshes/{named}"/>', path="unzipped/urdf/robot.urdf")
    Path("unzipped/meshes").mkdir()
    for name, content in files.items():
        Path("unzipped/meshes", name).write_text(content)
    _, _, notes, _ = make(robot, "reach")
    Path("unzipped").rename("gone")
    model = mujoco.MjModel.from_xml_path("task/model.xml")
    assert repair in notes and ": upper" in notes
    assert model.geom_type[model.body("upper").geomadr[0]] == getattr(mujoco.mjtGeom, f"mjGEOM_{kind}")


def test_visual_meshes_are_drawn_in_their_own_unit_and_colour_and_neither_collide_nor_weigh():
    mesh = trimesh.creation.icosphere(6, 100)
    mesh.visual = trimesh.visual.TextureVisuals(
        material=trimesh.visual.material.PBRMaterial(baseColorFactor=[255, 0, 0])
    )
    text = mesh.export(file_type="dae").decode().replace("<up_axis>", '<unit name="mm" meter="0.001"/><up_axis>')
    Path("shell.dae").write_text(text)
    robot = Path(arm('<box size=".02 .02 .2"/>'))
    looks = '<visual><geometry><mesh filename="{}.dae"/></geometry></visual>'
    text = robot.read_text().replace('"upper"><inertial>', f'"upper">{looks.format("shell")}<inertial>')
    robot.write_text(text.replace('"base"><inertial>', f'"base">{looks.format("lost")}<inertial>'))
    model, _, notes, _ = make(robot, "reach")
    box, shell = (model.geom(at) for at in np.flatnonzero(model.geom_bodyid == model.body("upper").id))
    assert shell.group == SHOW_ONLY and box.group == HIDDEN
    assert not shell.contype and box.contype
    assert shell.rgba.tolist() == [1, 0, 0, 1]
    assert shell.size == pytest.approx([0.1] * 3, rel=0.02)
    assert model.nmeshface < len(mesh.faces) / 2
    assert model.body("upper").mass == 1
    assert "so the collision shape is drawn: base" in notes


def with_macros(body):
    Path("download-main/urdf").mkdir(parents=True, exist_ok=True)
    Path("download-main/package.xml").write_text("<package><name>my_arm</name></package>")
    head = '<robot name="r" xmlns:xacro="http://www.ros.org/wiki/xacro">'
    parts = link("base", 2) + link("upper", 1, "", "0 0 -0.1").replace('value="1"', 'value="${2 * m}"')
    parts += joint("lift", "base", "upper", axis="0 1 0")
    Path("download-main/urdf/parts.xacro").write_text(
        f'{head}<xacro:macro name="arm" params="m">{parts}</xacro:macro></robot>'
    )
    Path("download-main/urdf/arm.urdf.xacro").write_text(f"{head}{body}</robot>")
    return "download-main/urdf/arm.urdf.xacro"


def test_a_xacro_file_is_expanded_with_its_package_and_arguments():
    robot = with_macros('<xacro:include filename="$(find my_arm)/urdf/parts.xacro"/><xacro:arm m="$(arg mass)"/>')
    with pytest.raises(SimrealError, match=r"(?s)mass.*xacro.NAME=VALUE"):
        make(robot, "reach")
    with pytest.raises(SimrealError, match="only defines macros"):
        make("download-main/urdf/parts.xacro", "reach")
    assert make(robot, "reach", xacro={"mass": 0.75})[0].body("upper").mass == 1.5


def test_macros_that_never_finish_are_ended(monkeypatch):
    monkeypatch.setattr(macros, "MAX_SECONDS", 1)
    with pytest.raises(SimrealError, match="did not finish"):
        make(with_macros('<link name="${python.sum(python.range(10**12))}"/><xacro:arg name="a" default=""/>'), "reach")


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda: arm('<mesh filename="package://p/none.stl"/>'), "link 'upper'.*none.stl, which was not found"),
        (lambda: arm(moments=("0,1", 1, 1)), "in 'upper', ixx"),
        (lambda: urdf(link("lonely", 1)), "0 hinges and slides"),
        (lambda: urdf("<xacro:include/>"), "xacro"),
        (lambda: urdf("<link>"), "not valid XML"),
        (lambda: arm("", None, joint("j", "base", "nowhere")), "cannot load"),
        (lambda: "unitree_go3", "Did you mean 'unitree_go"),
        (lambda: "none.urdf", "does not exist"),
    ],
)
def test_a_bad_file_is_refused_and_leaves_nothing(write, message):
    with pytest.raises(SimrealError, match=message):
        simreal.new(write(), template="reach", out="task")
    assert not Path("task").exists()


@pytest.mark.parametrize(("rows", "phases"), [((0.2, -0.2), [1, 0, 0, 1]), ((0.2, 0, -0.2), [1, 0, 0, 1, 1, 0])])
def test_legs_are_found_by_shape_and_the_robot_stands(rows, phases):
    model, data, notes, task = make(legged(rows), "walk")
    assert task["feet"] == {f"k{number}c_contact": phase / 2 for number, phase in enumerate(phases)}
    assert "falls over" not in notes
    mujoco.mj_step(model, data, 400)
    assert data.ncon == len(phases) and data.qpos[3] > 0.999
    assert data.qpos[2] == pytest.approx(task["body_height"], abs=0.03)
    assert 0.2 < data.qpos[2] < 0.33


@pytest.mark.draws
def test_a_walker_trains_and_deploys_whatever_its_names_hold():
    _, _, _, task = make(legged(trunk="Körper: #1 ${x} [*"), "walk")
    assert {"jk0b", "jk1b", "jk0a", "j"} <= set(task["mirror"]["negate"])
    bundle = simreal.export(simreal.train("task", **TINY))
    assert simreal.deploy(bundle, robot="twin", episodes=1, seconds=1.2)["fall_rate"] == 0
    wiring, manifest = load_wiring("task")[0], simreal.Controller.load(bundle).manifest
    assert wiring.driven == manifest["outputs"]
    assert manifest["held"] == ["j"]
    assert all(joint.kp is None and joint.kd is None for joint in wiring.joints.values())


def biped(sole='<box size="0.11 0.05 0.016"/>'):
    """Of 3.6 kg, on legs of 28 cm, with an arm on each side."""
    parts = [link("trunk", 1.6, '<box size="0.08 0.11 0.14"/>', "0 0 0.08", [0.005, 0.004, 0.003])]
    for side, y in (("l", 1), ("r", -1)):
        rod = '<box size="0.03 0.03 0.08"/>', "0 0 -0.055", [4e-4, 4e-4, 6e-5]
        parts += [link(f"{side}{at}", 0.08, moments=[3e-5] * 3) for at in (0, 1, 4)]
        parts += [link(f"{side}{at}", 0.2, *rod) for at in (2, 3, "arm")]
        parts.append(link(f"{side}5", 0.15, sole, "0.015 0 -0.025", [4e-5, 1.5e-4, 1.8e-4]))
        parts.append(joint(f"j{side}arm", "trunk", f"{side}arm", f"0 {0.1 * y} 0.14", "0 1 0"))
        places = [f"0 {0.05 * y} 0", "0 0 -0.025", "0 0 0", "0 0 -0.11", "0 0 -0.11", "0 0 0"]
        axes = ["0 0 1", "1 0 0", "0 1 0", "0 1 0", "0 1 0", "1 0 0"]
        for at, (place, axis) in enumerate(zip(places, axes, strict=True)):
            parent = f"{side}{at - 1}" if at else "trunk"
            parts.append(
                joint(f"j{side}{at}", parent, f"{side}{at}", place, axis, (0, 2.3) if at == 3 else (-1.3, 1.3))
            )
    return urdf(*parts)


def test_a_biped_keeps_its_soles_and_gets_gains_by_joint_a_quicker_clock_and_a_hoist():
    model, _, _, task = make(biped(), "walk")
    [sole] = [
        geom
        for geom in range(model.ngeom)
        if model.geom_contype[geom] and model.geom_bodyid[geom] == model.body("r5").id
    ]
    assert model.geom_size[sole] == pytest.approx([0.055, 0.025, 0.008])
    kp = dict(zip(names(model, "actuator"), asked_gains(model)[0], strict=True))
    assert kp["jl4"] == kp["jl5"] < kp["jl2"] < kp["jl3"]
    assert task["held"] == ["jlarm", "jrarm"]
    assert task["clock_hz"] == pytest.approx(1.8 * (0.69 / 0.278) ** 0.35, rel=0.02)
    assert load_wiring("task")[0].hoist


def test_feet_that_are_not_where_their_mirrored_legs_would_have_them_are_refused():
    trimesh.creation.box(bounds=[[-0.05, 0.02, 0], [0.05, 0.06, 0.02]]).export("foot.stl")
    with pytest.raises(SimrealError, match="their shapes are not"):
        make(biped('<mesh filename="foot.stl"/>'), "walk")


def test_a_shape_far_from_its_robot_is_left_out():
    trimesh.creation.box(bounds=[[0, 2, 0], [0.1, 2.1, 0.1]]).export("lost.stl")
    model, _, notes, _ = make(arm('<mesh filename="lost.stl"/>'), "reach")
    assert "far from the robot: upper" in notes
    assert not model.body("upper").geomnum


def test_a_sole_that_is_a_mesh_gets_spheres_at_the_corners_of_what_touches_the_ground():
    outline = [
        (x * size, y * size, z) for x in (-0.05, 0.05) for y in (-0.02, 0.02) for size, z in ((1, 0), (1.5, 0.03))
    ]
    trimesh.convex.convex_hull(outline).export("foot.stl", "stl_ascii")
    model, _, _, _ = make(biped('<mesh filename="foot.stl"/>'), "walk")
    corners = np.array([model.geom(f"l5_contact_{at}").pos for at in range(4)])
    assert np.ptp(corners, axis=0) == pytest.approx([0.1, 0.04, 0], abs=1e-3)


@pytest.mark.parametrize("robot", [biped, lambda: CHECKOUT / "envs/g1.xml"], ids=["small", "g1"])
def test_a_biped_s_first_guess_walks(robot):
    make(robot(), "walk")
    settings = {"name": "task", "shove_speed": 0, "command_change_seconds": None}
    environment = resolve(settings, randomization="none").environment(8, 0, training=True)
    environment.reset_all()
    task, has_fallen = environment.task, torch.zeros(8, dtype=torch.bool)
    for _ in range(150):
        task.command[:] = torch.tensor([0.3, 0, 0])
        has_fallen |= environment.step(
            environment.observer.actions.towards(task.suggest(environment.memory), environment.memory)
        ).terminated
    assert (~has_fallen & (task.robot.position[:, 0] > 0.4)).sum() >= 6


@pytest.mark.parametrize("robot", [biped, legged])
def test_any_legged_robot_gets_a_clip_that_it_can_follow(robot):
    make(robot(), "track")
    environment = shipped("task", 4, "none")
    environment.reset_all()
    task = environment.task
    for _ in range(task.episode_steps):
        targets = task.suggest(environment.memory)
        action = (
            torch.zeros(4, 12) if targets is None else environment.observer.actions.towards(targets, environment.memory)
        )
        environment.retire(environment.step(action).terminated.nonzero()[:, 0])
    assert environment.judge()["success"].sum() >= 3
    assert np.ptp(task.reference.clip.position, axis=0)[1:].min() > 0.03
    assert simreal.new("robot.urdf", template="track", clip="task/clip.csv", out="again")
    with pytest.raises(SimrealError, match="another robot"):
        simreal.new("robot.urdf", template="track", clip=CHECKOUT / "envs/g1_exercise.csv", out="other")


def test_slow_joints_get_a_lower_swing_and_slower_commands():
    robot = Path(legged())
    _, _, notes, quick = make(robot, "walk")
    assert "Lowered" not in notes
    Path("task").rename("quick")
    robot.write_text(robot.read_text().replace('velocity="20"', 'velocity="8"'))
    _, _, notes, slow = make(robot, "walk")
    assert "only 8 rad/s" in notes
    assert slow["swing_height"] == pytest.approx(quick["swing_height"] / 2, rel=0.05)
    assert slow["max_command"][0] == 0.5
    assert max(slow["max_speed"].values()) == 6.4


def test_an_mjcf_keeps_its_own_servos_and_pose():
    model, _, _, task = make(CHECKOUT / "envs/go1.xml", "walk")
    assert asked_gains(model)[0] == pytest.approx(35)
    assert model.key_qpos[0, 7:10] == pytest.approx([-0.1, 0.85, -1.75])
    assert task["max_command"] == [1, 0.5, 1] and len(task["mirror"]["swap"]) == 6


def test_a_menagerie_name_and_its_torque_motors(monkeypatch):
    Path("clone/unitree_go2").mkdir(parents=True)
    Path("clone/unitree_go2/go2.xml").write_text(
        (CHECKOUT / "envs/pendulum.xml").read_text().replace("0.85 0.85", "9 9")
    )
    monkeypatch.setenv("MENAGERIE_ROOT", "clone")
    model, _, notes, _ = make("unitree_go2", "reach")
    assert "Removed actuators" in notes and model.actuator_biasprm[0, 1] < 0 and model.actuator_forcerange[0, 1] == 9


def test_the_tool_is_the_file_s_own_frame_unless_another_is_named(cli):
    model, _, _, _ = make(CHECKOUT / "docs/tutorial/arm.urdf", "reach")
    assert model.site("tool").bodyid == model.body("flange").id
    status, _, errors = cli("new", f"robot={CHECKOUT}/docs/tutorial/arm.urdf", "template=reach", "tool=forarm")
    assert status == 1 and "Did you mean 'forearm'" in errors
    with pytest.raises(SimrealError, match="already holds a task"):
        make(CHECKOUT / "docs/tutorial/arm.urdf", "reach")
