"""A wheeled biped, from its file to the commands that reach its motors."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from buses import Swaying, emulated
from helpers import shipped

import simreal
from simreal import SimrealError, State
from simreal._util.settings import to_yaml
from simreal.runtime.commands import CommandSource
from simreal.runtime.deployment import Options, run_deployment
from simreal.runtime.guard import Guard
from simreal.runtime.preflight import check_names
from simreal.runtime.wiring import load_wiring

ROBOT = Path(__file__).parents[1] / "cases/wheels-taken-for-feet/wheeled.urdf"
WHEELS = [2, 5]
CAN = {
    "name": "can_mit",
    "maker": "damiao",
    "channel": "can0",
    "ranges": {"position": 3.2, "velocity": 65, "torque": 2},
}


@pytest.fixture(scope="module")
def task(tmp_path_factory):
    return simreal.new(ROBOT, template="walk", out=tmp_path_factory.mktemp("wheeled") / "task")["out"]


def test_its_tyres_collide_and_its_wheels_are_told_speeds(task):
    environment = shipped(task, 1, "none")
    outputs, model = environment.interface.outputs, environment.worlds.model
    assert outputs.wheels == load_wiring(task)[0].wheels == ["left_wheel", "right_wheel"]
    assert model.geom("left_tyre_contact").size[0] == 0.06
    assert not model.jnt_limited[model.joint("left_wheel").id]
    environment.reset_all()
    environment.worlds.qpos[:, 2] = 5
    for _ in range(20):
        environment.step(torch.tensor([[0, 0, 0.3, 0, 0, -0.3]]))
    speeds = environment.task.robot.joint_vel[0, WHEELS]
    assert speeds.tolist() == pytest.approx([0.3 * outputs.scale[2], -0.3 * outputs.scale[2]], rel=0.05)


def test_the_lag_adds_up_what_the_wheels_and_the_gyro_fall_short_by(task):
    observer = shipped(task, 1, "none").observer
    readings = {name: torch.zeros(1, len(each)) for name, each in observer.interface.elements.items()}
    readings["command"][0] = torch.tensor([1.0, 0, -0.5])
    readings["joint_vel"][0, WHEELS] = 10
    memory, lags = observer.fresh_memory(1), []
    for _ in range(100):
        _, memory = observer.observe(readings, memory)
        lags.append(memory["lag"][0].tolist())
    assert lags[9] == pytest.approx([0.2 * (1 - 10 * 0.06), 0.2 * -0.5], abs=1e-4)
    assert lags[-1] == pytest.approx([0.3, -0.3])


def test_the_guard_limits_a_wheel_s_speed_and_torque_and_brakes_it_at_a_stop(task):
    wiring, interface = load_wiring(task)[0], shipped(task, 1, "none").interface
    guard, kd = Guard(wiring, interface), interface.outputs.kd[2]
    state = State(np.array(interface.outputs.home), np.array([0, 0, 0, 0, 0, 59.0]))
    guard.at_rest(state)
    output = state.position + np.array([0, 0, -40, 0, 0, 500])
    assert guard.sent(guard.limit(output, state))[WHEELS] == pytest.approx([-2 / kd, 60])
    for stop in ("damp", "hold"):
        stopping = Guard(wiring.changed({"stop": stop}), interface).stopping(state)
        assert not stopping.effort.any()
        assert stopping.kd[WHEELS].tolist() == [kd, kd]


def test_a_wheel_is_never_taken_for_a_servo(task):
    wiring, interface = load_wiring(task)[0], shipped(task, 1, "none").interface
    with pytest.raises(SimrealError, match="'left_wheel' is a wheel in only one"):
        check_names(interface, wiring.changed({"joints": {"left_wheel": {"wheel": False, "range": [-3, 3]}}}))
    with pytest.raises(SimrealError, match="feetech cannot drive wheels"):
        wiring.changed({"driver": {"name": "feetech"}}).build_driver()
    with pytest.raises(SimrealError, match="does not move wheels"):
        simreal.excite("twin", task=task, stand=True)


@pytest.mark.parametrize("driver", [None, CAN], ids=["serial_link", "can_mit"])
def test_wheels_turn_at_their_speeds_through_a_bus_whose_angles_may_wrap(task, driver):
    wiring = load_wiring(task)[0].model_dump(mode="json", exclude_defaults=True)
    for number, joint in enumerate(wiring["joints"].values(), 1):
        joint |= {"id": number, "sign": (-1) ** number}
    wiring["guard"] |= {"ramp_seconds": 0.1, "hoist_seconds": 0, "stale_periods": 50, "stall_seconds": 5}
    wiring |= (
        {"driver": driver | {"watchdog": 2}, "imu": None} if driver else {"driver": wiring["driver"] | {"watchdog": 2}}
    )
    Path("wiring.yaml").write_text(to_yaml(wiring))
    interface = shipped(task, 1, "none").interface
    with emulated("robot", "robot=wiring.yaml") as robot:
        robot.say("hoist up")
        wired, path = load_wiring(robot.folder)
        seen = []

        def spin(step):
            if step > 40:
                seen.append(robot.say()["velocity"])
            return np.add(interface.outputs.home, [0, 0, 20, 0, 0, -30])

        law = Swaying(wired, on_step=spin)
        law.interface = replace(law.interface, outputs=interface.outputs)
        run_deployment(law, wired, path, CommandSource(), Options(1.2, start=True), Path("log"))
        assert np.median(seen, 0)[WHEELS] == pytest.approx([20, -30], rel=0.05)


@pytest.mark.slow
def test_it_learns_to_balance_and_drive(task):
    run = simreal.train(str(task), steps=500_000, out="run")
    scores = simreal.deploy(simreal.export(run, out="bundle"), robot="twin", episodes=6, out="twins")
    assert scores["fall_rate"] == 0
    assert scores["velocity_error"] < 0.1
