"""Models that use what the shipped ones do not, in training and on the twin."""

from contextlib import closing

import gymnasium as gym
import mujoco
import numpy as np
import pytest
import torch
from helpers import environment_of, fixed, hold, shipped
from plants import drive, twin_of
from toys import Drift, toy

from simreal.runtime.wiring import load_wiring
from simreal.sim.rendering.marker import Marker
from simreal.twins.emulators.rig import Rig, build_plant

ON_JOINT, SERVO = 'joint="pendulum" ctrlrange="-2 2"', 'ctrlrange="-2 2" kp="20" kv="1"'
TENDON = '<tendon><fixed name="grip" {}><joint joint="pendulum" coef="1"/></fixed></tendon>'


def model(actuators, sections="", joint="", world="", home='qpos="1"'):
    return f"""
    <mujoco>
      <compiler angle="radian"/><option timestep="0.005" gravity="0 0 0" integrator="implicitfast"/>
      <worldbody>
        <body><joint name="pendulum" damping="0.1" armature="0.01" {joint}/><geom size="0.05"/><site name="s"/></body>
        {world}
      </worldbody>
      <actuator>{actuators}</actuator>{sections}<keyframe><key name="home" {home}/></keyframe>
    </mujoco>"""


@pytest.mark.parametrize(
    "xml",
    [
        model(f'<position joint="pendulum" {SERVO} timeconst="0.1"/>'),
        model(f'<pid joint="pendulum" input="pos" {SERVO} slewmax="2"/>'),
        model(f'<position jointinparent="pendulum" {SERVO}/>', '<option><flag sleep="enable"/></option>'),
        model(f'<position name="grip" tendon="grip" {SERVO}/>', TENDON.format("")),
    ],
    ids=["filtered", "slewed", "in the parent's frame", "on a tendon"],
)
def test_a_servo_starts_at_rest_at_home_with_its_gain(xml):
    environment, twin = environment_of(xml), twin_of(xml)
    outputs = environment.interface.outputs
    assert (outputs.kind, outputs.home, outputs.kp) == ("position", [1], [20])
    assert (hold(environment, 40) - 1).abs().max() < 1e-6
    for _ in range(10):
        drive(twin, 1)
        assert twin.plant.data.qpos[0] == pytest.approx(1, abs=0.025)


@pytest.mark.parametrize(
    "actuator",
    [
        '<general joint="pendulum" ctrlrange="0 255" gainprm="0.157" biastype="affine" biasprm="0 -20 -1"/>',
        f'<dcmotor {ON_JOINT} input="ff" resistance="1" motorconst="0.5"/>',
        f'<dcmotor {ON_JOINT} input="vel" resistance="1" motorconst="0.5" controller="0 0 1"/>',
        '<pid joint="pendulum" input="vel" velrange="-2 2" kv="1"/>',
    ],
)
def test_a_control_in_another_unit_is_called_neither_a_position_nor_a_voltage(actuator):
    assert environment_of(model(actuator)).interface.outputs.kind == "control"


def test_two_servos_on_one_joint_keep_their_gains_on_the_twin():
    servos = f'<position name="pendulum" {ON_JOINT} kp="20"/><position name="other" {ON_JOINT} kp="2"/>'
    built = twin_of(model(servos, joint='actuatorfrcrange="-1 1"')).plant.model
    assert [*built.actuator_gainprm[:, 0], built.jnt_actfrcrange[0, 1]] == pytest.approx([20, 2, 1], rel=0.151)


def test_a_twin_of_a_scaled_model_has_about_its_mass():
    xml = model(f"<motor {ON_JOINT}/>", world='<frame scale="2"><body><geom size="0.1"/></body></frame>')
    assert twin_of(xml).plant.model.body_mass == pytest.approx(mujoco.MjModel.from_xml_string(xml).body_mass, rel=0.151)


def test_a_twin_s_delayed_sensor_starts_with_a_true_reading():
    sensor = '<sensor><jointpos name="late" joint="pendulum" delay="0.03" nsample="15"/></sensor>'
    twin = twin_of(model(f"<motor {ON_JOINT}/>", sensor), task={"sensors": ["late"]})
    assert twin.read().external["late"] == pytest.approx([1], abs=0.02)


def test_a_loose_object_is_not_taken_for_the_base():
    cube = '<body pos="1 0 0"><freejoint/><geom size="0.02"/></body>'
    xml = model(f"<motor {ON_JOINT}/>", '<sensor><gyro name="gyro" site="s"/></sensor>', world=cube, home="")
    hold(environment := environment_of(xml, sensors=["gyro"]), 10, 1.0)
    drive(twin := twin_of(xml, task={"sensors": ["gyro"]}), 1)
    assert environment.readings["gyro"][0, 2] > 1
    assert twin.read().external["gyro"][2] > 0.5


def test_a_weaker_motor_has_a_lower_limit_on_its_tendon():
    xml = model('<motor tendon="grip" ctrlrange="-9 9"/>', TENDON.format('actuatorfrcrange="-1 1"'))
    full, half = (
        hold(environment_of(xml, {"m": fixed("motor_strength", share)}), 9, 1.0)[-1] - 1 for share in (1, 0.5)
    )
    assert half.item() == pytest.approx(full.item() / 2)


@pytest.mark.parametrize(
    "xml",
    [
        model(f'<motor {ON_JOINT} gear="10" forcerange="-0.5 0.5"/>'),
        model(f"<motor {ON_JOINT}/>", joint='actuatorfrcrange="-5 5"'),
        model(f'<motor {ON_JOINT} forcerange="-5 5"/><motor tendon="grip" forcerange="-1 1"/>', TENDON.format("")),
    ],
    ids=["geared", "at the joint", "beside a tendon"],
)
def test_an_emulated_joint_has_the_model_s_torque_limit(xml):
    wiring, rng = load_wiring("pendulum_can")[0], np.random.default_rng(0)
    rig = Rig(build_plant(mujoco.MjSpec.from_string(xml), wiring, rng), wiring, rng)
    assert rig.most_torque == pytest.approx([5], rel=0.151)


def test_a_marker_s_slide_may_have_a_reference():
    body = '<body name="m" pos="0.3 0 0"><joint type="slide" axis="1 0 0" ref="0.3"/><geom size="0.1"/></body>'
    data = mujoco.MjData(built := mujoco.MjModel.from_xml_string(model("", world=body, home="")))
    Marker(built, "m").place(torch.from_numpy(data.qpos[None]), torch.tensor([0]), torch.tensor([[0.5, 0, 0]]))
    mujoco.mj_kinematics(built, data)
    assert data.body("m").xpos == pytest.approx([0.5, 0, 0])


def test_a_camera_sees_a_mocap_body_and_a_geom_where_they_are():
    world = """<light pos="0 0 2"/><camera name="c" pos="0 0 1"/>
        <body mocap="true" pos="0.2 0.2 0"><geom size="0.1"/></body>
        <body pos="0 -0.2 0"><geom name="o" size="0.1"/></body>"""
    shift = {"quantity": "geom_pos", "elements": "o", "operation": "add", "axes": [0], "range": [0, 0.2]}
    xml = model(f"<motor {ON_JOINT}/>", world=world)
    with closing(environment_of(xml, {"shift": shift}, 2, camera={"name": "c"})) as environment:
        before = environment.step(torch.zeros(2, 1)).view["image"]
        environment.worlds.array("mocap_pos")[1] = -0.2, 0.2, 0
        after = environment.step(torch.zeros(2, 1)).view["image"]
    assert not before[0].equal(before[1]) and after[0].equal(before[0]) and not after[1].equal(before[1])


class Chatty(Drift):
    def step(self, action):
        *outcome, info = super().step(action)
        return *outcome, info | {"contacts": np.zeros(self.np_random.integers(1, 9))}


def test_a_gymnasium_environment_s_other_info_may_be_anything():
    gym.register("Chatty-v0", Chatty)
    (environment := shipped(toy("Chatty"), 8)).reset_all()
    environment.step(torch.zeros(8, 1))
    assert environment.judge()["success"].tolist() == [False] * 8
