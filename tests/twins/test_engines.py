"""Drake agrees with MuJoCo on what both can model, and names the rest."""

import gc
import json
import subprocess
import sys
import weakref
from importlib.util import find_spec

import mujoco
import numpy as np
import pytest
from helpers import Idle, idle_config

import simreal
from simreal import SimrealError
from simreal._util.data import ENVS
from simreal.twins.config import TwinConfig
from simreal.twins.drake.pairs import colliding_pairs
from simreal.twins.engines import ENGINES, approximations, make_plant
from simreal.twins.task_on_plant import TaskOnPlant
from simreal.twins.variation import build_variant

needs_drake = pytest.mark.skipif(not find_spec("pydrake"), reason="needs drake")
FLOOR = '<geom name="floor" type="plane" size="0 0 1"/>'
ROD = '<geom type="capsule" size=".02" fromto="0 0 0 .2 0 0" contype="0" conaffinity="0"/>'
CHAIN = f"""
<body name="a" pos="0 0 1" euler="10 20 30"><joint name="a" axis="0 1 0" armature=".02" damping=".01" ref="20"/>{ROD}
  <body name="b" pos=".2 0 0"><joint name="b" axis="1 1 0" pos="0 .03 0" armature=".005"/>{ROD}
    <site name="tip" pos=".2 0 0"/></body>
</body>"""


def mjcf(bodies, more=""):
    return f'<mujoco><option timestep=".001" integrator="implicitfast"/><worldbody>{bodies}</worldbody>{more}</mujoco>'


def hinge(joint="", actuator=""):
    body = f'<body><joint name="j" {joint}/><inertial pos="0 0 0" mass="1" diaginertia="1e-4 1e-4 1e-4"/></body>'
    return mjcf(body, f"<actuator>{actuator}</actuator>")


def variant(xml, **settings):
    spec = mujoco.MjSpec.from_string(xml) if "<" in xml else mujoco.MjSpec.from_file(str(ENVS / xml))
    return build_variant(spec, TwinConfig(**settings), np.random.default_rng(0))


def start(engine, xml, **state):
    plant = make_plant(engine, variant(xml))
    mujoco.mj_resetDataKeyframe(plant.model, plant.data, 0 if plant.model.nkey else -1)
    for field, values in state.items():
        setattr(plant.data, field, values)
    return plant


def record(plant, steps, field="qpos"):
    return np.array([plant.step() or getattr(plant.data, field).copy() for _ in range(steps)])


def in_both(xml, steps, field="qpos", **state):
    return [record(start(engine, xml, **state), steps, field) for engine in ENGINES]


def force_on(plant, geom):
    points = plant.contacts()
    return ((points.geoms == plant.model.geom(geom).id) @ [-1, 1]) @ points.force


MECHANISMS = {
    "a chain with armature": (mjcf(CHAIN), 0.003),
    "three joints in one body": (
        mjcf(
            f"""<body euler="0 20 0"><joint type="slide" axis="1 0 1" stiffness="50" springref=".1" armature=".1"/>
            <joint axis="0 0 1" pos=".05 0 0"/><joint axis="0 1 0" pos="0 0 .1"/>{ROD}</body>"""
        ),
        0.003,
    ),
    "a ball joint that turns over": (
        mjcf(f'<body euler="0 -80 0"><joint type="ball" pos="0 .01 0" damping="1e-3"/>{ROD}</body>'),
        0.01,
    ),
    "a spring on a tendon": (
        mjcf(
            CHAIN + '<site name="hook" pos="0 0 1.3"/>',
            '<tendon><spatial stiffness="20" damping="1"><site site="hook"/><site site="tip"/></spatial></tendon>',
        ),
        0.01,
    ),
    "coupled joints": (
        mjcf(CHAIN, '<equality><joint joint1="b" joint2="a" polycoef="0 -.5 0 0 0" solref=".003 1"/></equality>'),
        0.01,
    ),
    "a connect": (
        mjcf(
            f'{CHAIN}<body name="c" pos=".4 0 1"><freejoint/><geom size=".03" pos="0 .05 0"/></body>',
            '<equality><connect body1="c" body2="b" anchor="-.02 0 0" solref=".003 1"/></equality>',
        ),
        0.05,
    ),
    "a weld": (
        mjcf(
            f'{CHAIN}<body name="c" pos=".4 0 1" euler="30 0 40"><freejoint/><geom size=".03"/></body>',
            '<equality><weld body1="c" body2="b" anchor=".1 0 0" solref=".003 1"/></equality>',
        ),
        0.05,
    ),
}


@needs_drake
@pytest.mark.parametrize("name", MECHANISMS)
def test_mechanisms_swing_alike(name):
    xml, tolerance = MECHANISMS[name]
    expected, found = in_both(xml, 600)
    assert np.ptp(expected, axis=0).max() > 0.5
    np.testing.assert_allclose(found, expected, atol=tolerance)


@needs_drake
def test_a_thrown_body_tumbles_alike_under_applied_forces():
    xml = mjcf('<body euler="20 30 40"><freejoint/><geom type="box" size=".1 .2 .05" pos=".05 0 0"/></body>')
    pushes = {"qfrc_applied": [1, 0, 70, 0.1, 0.2, 0], "xfrc_applied": [[0] * 6, [0, 5, 0, 0, 0, 0.3]]}
    expected, found = in_both(xml, 400, qvel=[1, 0, 0, 3, -2, 1], **pushes)
    np.testing.assert_allclose(found, expected, atol=0.005)


DRIVES = {
    "a servo at its limit": hinge(
        'armature=".01" frictionloss=".2"', '<position joint="j" kp="30" kv=".5" forcerange="-1 2"/>'
    ),
    "a joint's own limit": hinge('armature=".02" actuatorfrcrange="-2 1"', '<position joint="j" kp="9" kv=".2"/>'),
    "a stiff wrist": hinge('armature=".004"', '<position joint="j" kp="40" kv="10" forcerange="-5 5"/>'),
    "a geared motor": hinge("", '<motor joint="j" gear="-3" forcerange="-.2 .1" armature=".002" damping=".01"/>'),
    "a late, filtered servo": hinge(
        'armature=".01"', '<position joint="j" kp="5" kv=".2" timeconst=".03" delay=".02" nsample="12"/>'
    ),
    "a DC motor": hinge('armature="1e-4"', '<dcmotor joint="j" resistance="8.4" motorconst=".042"/>'),
    "a stop": hinge('armature=".01" damping=".1" range="-20 20" solreflimit=".003 1"', '<motor joint="j" gear=".3"/>'),
}


@needs_drake
@pytest.mark.parametrize("name", DRIVES)
def test_step_responses_agree(name):
    expected, found = in_both(DRIVES[name], 400, ctrl=1)
    assert np.abs(expected).max() > 0.3
    # MuJoCo's dry friction is soft, and turns round a moment before the joint does.
    np.testing.assert_allclose(found, expected, atol=0.04 if "frictionloss" in DRIVES[name] else 0.01)


@needs_drake
@pytest.mark.parametrize("name", DRIVES)
def test_the_torque_reported_is_the_torque_that_moved_the_joint(name):
    plant = start("drake", DRIVES[name].replace('frictionloss=".2"', ""), ctrl=1)
    model, data = plant.model, plant.data
    record(plant, 30)
    before = data.qvel[0]
    plant.step()
    geared = model.actuator_gear[0, 0] ** 2
    inertia = model.body_inertia[1, 2] + model.dof_armature[0] + geared * model.actuator_armature[0]
    drag = (model.dof_damping[0] + geared * model.actuator_damping[0]) * data.qvel[0]
    assert data.qfrc_actuator[0] == pytest.approx(inertia * (data.qvel[0] - before) / 0.001 + drag, rel=1e-3, abs=1e-5)
    assert data.qfrc_actuator[0] == pytest.approx(data.actuator_force[0] * model.actuator_gear[0, 0])
    assert data.time == pytest.approx(0.031)


@needs_drake
def test_dry_friction_holds_a_smaller_torque():
    xml = hinge('armature=".01" frictionloss="1"', '<motor joint="j"/>')
    assert abs(record(start("drake", xml, ctrl=0.5), 200)[-1, 0]) < 0.01
    assert record(start("drake", xml, ctrl=1.5), 200)[-1, 0] > 0.5


@needs_drake
@pytest.mark.parametrize(("file", "target"), [("so101.xml", -0.8), ("furuta.xml", 1), ("cartpole.xml", 2)])
def test_shipped_robots_follow_alike(file, target):
    expected, found = in_both(file, 400, ctrl=target)
    np.testing.assert_allclose(found, expected, atol=0.01)


@needs_drake
def test_actuator_models_act_between_steps():
    def spin_up(engine, actuators, load_friction):
        gearbox = f'<custom><numeric name="load_friction" data="{load_friction}"/></custom>'
        xml = hinge('armature=".01"', '<motor joint="j" ctrlrange="-3 3"/>').replace(
            "<actuator>", gearbox + "<actuator>"
        )
        config = idle_config(xml, actuators=actuators)
        task = TaskOnPlant(Idle, config, lambda spec: make_plant(engine, build_variant(spec, TwinConfig(), rng)), rng)
        task.start()
        task.plant.data.ctrl = 2
        for _ in range(20):
            task.environment.actuators.step(5)
        return task.plant.data.qvel[0]

    motor = [{"model": "torque_speed", "stall_torque": 3, "no_load_speed": 10}]
    speeds = []
    for case in [("mujoco", motor, 0.3), ("drake", motor, 0.3), ("drake", motor, 0), ("drake", [], 0)]:
        rng = np.random.default_rng(0)
        speeds.append(spin_up(*case))
    assert speeds[1] == pytest.approx(speeds[0], rel=0.02)
    assert speeds[1] < 0.95 * speeds[2] < 0.7 * speeds[3]


BOX = '<body pos="0 0 .02"><freejoint/><geom name="box" type="box" size=".1 .1 .02" {}/></body>'


@needs_drake
@pytest.mark.parametrize(
    ("box", "more", "friction"),
    [
        ('friction=".3"', "", 1),
        ('friction=".3" priority="1"', "", 0.3),
        ('condim="1" priority="1"', "", 0),
        ("", '<contact><pair geom1="floor" geom2="box" friction=".5 .5"/></contact>', 0.5),
    ],
)
def test_a_box_slides_with_the_friction_of_its_pair(box, more, friction):
    plant = start("drake", mjcf(FLOOR + BOX.format(box), more), qvel=[3, 0, 0, 0, 0, 0])
    speed = record(plant, 200, "qvel")[:, 0]
    grip = plant.model.geom_friction[0, 0]  # the twin's own factor
    assert (speed[99] - speed[199]) / 0.1 == pytest.approx(9.81 * friction * grip, rel=0.03, abs=1e-6)


SHAPES = {
    "sphere": 'size=".05"',
    "capsule": 'size=".05 .1" euler="90 0 0"',
    "ellipsoid": 'size=".1 .08 .05"',
    "cylinder": 'size=".08 .05"',
    "box": 'size=".1 .08 .05"',
    "mesh": 'mesh="wedge"',
}
GROUNDS = {
    "plane": 'size="0 0 1"',
    "box": 'size="20 20 .01" pos="3 0 -.01"',  # as wide and thin as a terrain's step
    "hfield": 'hfield="field" pos="0 0 -.1"',
}
ASSETS = """<asset><mesh name="wedge" vertex="-.1 -.1 -.05  .1 -.1 -.05  0 .1 -.05  0 0 .05"/>
<hfield name="field" nrow="3" ncol="4" size="1 1 .1 .1" elevation="0 1 1 1  1 1 1 1  1 1 1 1"/></asset>"""


@needs_drake
@pytest.mark.parametrize("ground", GROUNDS)
@pytest.mark.parametrize("shape", SHAPES)
def test_every_shape_comes_to_rest_on_every_ground(shape, ground):
    body = f'<body pos="0 0 .06"><freejoint/><geom name="it" type="{shape}" {SHAPES[shape]}/></body>'
    plant = start("drake", mjcf(f'<geom type="{ground}" {GROUNDS[ground]}/>{body}', ASSETS))
    assert record(plant, 600)[-1, 2] == pytest.approx(0.05, abs=0.004)
    may_roll = shape in ("sphere", "capsule", "ellipsoid")
    assert np.abs(plant.data.qvel[2] if may_roll else plant.data.qvel).max() < 0.01
    assert force_on(plant, "it")[2] == pytest.approx(9.81 * plant.model.body_mass.sum(), rel=0.03)


@needs_drake
def test_a_scene_may_have_several_planes_among_many_boxes():
    boxes = "".join(f'<geom type="box" size="1 9 .1" pos="{3 + x} 0 0"/>' for x in range(40))
    planes = "".join(f'<geom type="plane" size="0 0 1" pos="0 0 {-z}"/>' for z in range(3))
    plant = start("drake", mjcf(f"{boxes}<body>{planes}</body>{BOX.format('')}"))
    assert record(plant, 100)[-1, 2] == pytest.approx(0.02, abs=0.001)


@needs_drake
def test_a_height_field_has_its_hills_in_the_same_places():
    field = '<asset><hfield name="f" nrow="2" ncol="3" size="1 .5 .1 .1" elevation="0 1 .3  .6 .2 .9"/></asset>'
    probes = [(-0.7, 0.3), (-0.3, -0.3), (0.2, 0.3), (0.8, -0.2)]
    bodies = "".join(f'<body pos="{x} {y} .13"><joint type="slide"/><geom size=".02"/></body>' for x, y in probes)
    expected, found = in_both(mjcf(f'<geom type="hfield" hfield="f"/>{bodies}', field), 500)
    np.testing.assert_allclose(found[-1], expected[-1], atol=0.003)


@needs_drake
def test_a_large_height_field_is_there_wherever_a_body_goes():
    field = '<asset><hfield name="f" nrow="300" ncol="300" size="50 50 1 1"/></asset>'
    xml = mjcf('<geom type="hfield" hfield="f" euler="0 0 30"/>' + BOX.format('condim="1" priority="1"'), field)
    plant = start("drake", xml, qvel=[20, 0, 0, 0, 0, 0])
    np.testing.assert_allclose(record(plant, 400)[-1, :3], [8, 0, 0.02], atol=0.002)


@needs_drake
@pytest.mark.parametrize("robot", ["go1", "g1"])
def test_a_standing_robot_s_feet_carry_its_weight(robot):
    expected, plant = (start(engine, f"{robot}.xml") for engine in ENGINES)
    steps = 1500 if robot == "go1" else 400  # without a policy, the G1 soon topples
    assert record(plant, steps)[-1, 2] == pytest.approx(record(expected, steps)[-1, 2], abs=0.01)
    weight = 9.81 * plant.model.body_mass.sum()
    assert -force_on(plant, "floor")[2] == pytest.approx(weight, rel=0.02 if robot == "go1" else 0.15)


@needs_drake
def test_a_pinched_cube_is_lifted_and_sensors_read_drake_s_forces():
    pad = """<body pos="0 {} 0"><joint name="{}" type="slide" axis="0 {} 0" damping="20" armature=".1"/>
        <geom name="{}" type="box" size=".012 .003 .008" solref=".01 1"/></body>"""
    xml = mjcf(
        f"""{FLOOR}<body pos="0 0 .015"><joint name="up" type="slide" damping="20"/>
          <inertial pos="0 0 0" mass=".1" diaginertia="1e-4 1e-4 1e-4"/>
          {pad.format(0.019, "left", -1, "left")}{pad.format(-0.019, "right", 1, "right")}</body>
        <body pos="0 0 .014"><freejoint/><site name="cube"/>
          <geom name="cube" type="box" size=".014 .014 .014" mass=".02" solref=".01 1"/></body>""",
        """<actuator><position joint="left" kp="200"/><position joint="right" kp="200"/>
        <position joint="up" kp="300"/></actuator>
        <sensor><contact geom1="left" geom2="cube" data="force" reduce="netforce"/>
        <accelerometer site="cube"/></sensor>""",
    )
    plant = start("drake", xml, ctrl=[0.015, 0.015, 0.004])
    record(plant, 200)
    plant.data.ctrl[2] = 0.08
    record(plant, 600)
    plant.forward()
    assert plant.data.qpos[5] == pytest.approx(plant.data.qpos[0] + 0.014, abs=0.003)
    assert plant.data.qpos[5] > 0.08
    np.testing.assert_allclose(plant.data.sensordata[:3], -force_on(plant, "left"), atol=1e-9)
    assert plant.data.sensordata[1] < -1.5
    assert plant.data.sensordata[5] == pytest.approx(9.81, rel=0.02)


@needs_drake
def test_late_sensors_are_as_late():
    late = 'delay=".03" nsample="40"'
    xml = mjcf(CHAIN, f'<sensor><framepos objtype="site" objname="tip" {late}/><gyro site="tip" {late}/></sensor>')
    plants = [start(engine, xml) for engine in ENGINES]
    for plant in plants:
        record(plant, 100)
        plant.forward()
    np.testing.assert_allclose(plants[1].data.sensordata, plants[0].data.sensordata, atol=1e-3)


@needs_drake
def test_a_scene_may_be_moved_after_the_plant_is_made():
    shelves = '<body mocap="true" pos="5 0 0"><geom type="box" size=".2 .2 .1"/></body><geom size=".2" pos="9 0 0"/>'
    balls = "".join(f'<body pos="{x} 0 .3"><joint type="slide"/><geom size=".05"/></body>' for x in (0, 1))
    plant = start("drake", mjcf(shelves + balls))
    plant.step()
    plant.data.mocap_pos[0] = 0
    plant.model.geom_pos[0] = [1, 0, 0]
    np.testing.assert_allclose(record(plant, 600)[-1], [-0.15, -0.05], atol=0.002)


@needs_drake
def test_a_push_or_a_command_within_a_stride_takes_effect_at_once():
    plant = start("drake", "go1.xml")
    plant.step()
    plant.data.qvel[0] = 1
    plant.step()
    assert plant.data.qpos[0] == pytest.approx(0.001, rel=0.02)
    plant.data.ctrl[0] += 0.2
    plant.step()
    assert plant.data.actuator_force[0] > 4


def test_the_same_geoms_may_touch_as_in_mujoco():
    ball = '<geom name="{}" size="1" {}/>'.format
    xml = mjcf(
        f"""{ball("fixed", "")}<body mocap="true">{ball("mocap", "")}</body>
        <body name="a"><joint/>{ball("a", "")}<body>{ball("welded", 'contype="2" conaffinity="0"')}
          <body><joint/>{ball("child", 'conaffinity="3"')}<body name="c"><joint/>{ball("c", 'conaffinity="2"')}</body>
          </body></body></body><body><joint/>{ball("ghost", 'contype="0" conaffinity="0"')}</body>""",
        '<contact><exclude body1="c" body2="a"/><pair geom1="ghost" geom2="c"/></contact>',
    )
    plant = start("mujoco", xml)
    plant.forward()
    expected = {tuple(sorted(pair)) for pair in plant.data.contact.geom.tolist()}
    assert {tuple(sorted(pair)) for pair in colliding_pairs(plant.model).geoms.tolist()} == expected


@needs_drake
@pytest.mark.parametrize("speed", [1e200, np.nan])
def test_divergence_is_reported_as_in_mujoco(speed):
    plant = start("drake", "go1.xml", qvel=speed)
    record(plant, 5)
    plant.forward()
    assert plant.data.warning.number[mujoco.mjtWarning.mjWARN_BADQACC]
    assert np.isfinite(plant.data.qpos).all()


@needs_drake
@pytest.mark.parametrize(
    ("xml", "named"),
    [
        (hinge('type="ball" range="0 30"'), r"limits on ball joints \(j\)"),
        (hinge('type="ball" armature=".1"'), r"armature or dry friction on ball and free joints \(j\)"),
        (
            mjcf(CHAIN, '<tendon><fixed name="t" range="0 1"><joint joint="a" coef="1"/></fixed></tendon>'),
            r"tendons \(t\)",
        ),
        (
            mjcf(CHAIN, '<equality><joint name="cam" joint1="a" joint2="b" polycoef="0 1 1 0 0"/></equality>'),
            r"equalities .* \(cam\)",
        ),
        (mjcf(CHAIN, '<actuator><adhesion name="cup" body="b" ctrlrange="0 1"/></actuator>'), r"actuators \(cup\)"),
        (mjcf('<flexcomp name="rope" type="grid" dim="1" count="3 1 1"><edge equality="true"/></flexcomp>'), "flexes"),
    ],
    ids=range(6),
)
def test_what_would_be_wrong_is_refused_by_name(xml, named):
    with pytest.raises(SimrealError, match=named):
        make_plant("drake", variant(xml))


def test_what_is_approximated_is_listed():
    model = variant(mjcf(FLOOR + BOX.format('condim="6"')))
    assert "Drake has no torsional or rolling friction (box)." in approximations("drake", model)
    assert approximations("mujoco", model) == approximations("drake", variant(mjcf(CHAIN))) == []


def test_an_unknown_or_missing_engine_is_named(monkeypatch):
    with pytest.raises(SimrealError, match="Did you mean 'drake'"):
        simreal._util.settings.parse(TwinConfig, {"engine": "Drake"}, "twin")
    monkeypatch.setattr(simreal._util.errors, "find_spec", lambda _: None)
    with pytest.raises(SimrealError, match="pip install drake"):
        make_plant("drake", variant(hinge()))


@needs_drake
def test_a_plant_is_freed():
    plant = start("drake", "go1.xml")
    plant.forward()
    remains = weakref.ref(plant.dynamics.plant)
    del plant
    gc.collect()
    assert remains() is None


@needs_drake
def test_drake_prints_nothing():
    script = f"""import mujoco, simreal.twins.engines as e
e.make_plant("drake", mujoco.MjModel.from_xml_path({str(ENVS / "go1.xml")!r})).forward()"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert done.stdout == done.stderr == ""


@needs_drake
def test_deploy_runs_in_drake(furuta_bundle, tmp_path):
    logs = []
    for engine in ENGINES:
        simreal.deploy(furuta_bundle, robot="twin", twin={"engine": engine, "seconds": 0.5}, episodes=1, out=engine)
        assert json.loads((tmp_path / engine / "deploy.json").read_text())["twin"]["engine"] == engine
        logs.append(np.genfromtxt(tmp_path / engine / "log.csv", delimiter=",", names=True)["true_pospendulum"])
    assert 0 < np.abs(logs[0] - logs[1]).max() < 0.02


def test_a_fine_mesh_keeps_its_size_and_loses_its_slivers():
    from simreal.twins.drake.surfaces import _coarse_hull

    angles = np.linspace(0, 2 * np.pi, 2000)
    rod = np.vstack([np.c_[0.01 * np.cos(angles), 0.01 * np.sin(angles), np.full(2000, z)] for z in (0, 0.3)])
    hull = _coarse_hull(rod)
    assert np.ptp(hull, axis=0) == pytest.approx([0.02, 0.02, 0.3], rel=0.01)
    assert (np.linalg.norm(hull[:, None] - hull, axis=2) + np.eye(len(hull))).min() > 5e-5
