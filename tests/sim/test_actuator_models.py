"""Actuator models act at every physics step, in training and on twins."""

import pytest
import torch
from helpers import Idle, environment_of, fixed, hold
from plants import drive, twin_of

from simreal import ActuatorModel, SimrealError

WHEEL = """
<mujoco>
  <option timestep="0.001" gravity="0 0 0"/>
  <worldbody><body><joint name="axle" armature="0.1"/><geom size="0.01" mass="1e-6"/></body></worldbody>
  <actuator><motor joint="axle" ctrlrange="-2 2"/></actuator>
</mujoco>
"""
MOTOR = {"model": "torque_speed", "stall_torque": 1, "no_load_speed": 2}


def speed_after(steps, rows=None, **settings):
    environment = environment_of(WHEEL, rows, dt=0.1, **settings)
    hold(environment, steps, 1.0)
    return environment.worlds.qvel.item()


def test_torque_falls_with_speed_within_a_control_step():
    assert speed_after(2) == pytest.approx(4, rel=1e-3)
    assert speed_after(2, actuators=[MOTOR]) == pytest.approx(2 * (1 - 1 / torch.e), rel=5e-3)


def test_friction_grows_with_the_load_on_top_of_what_was_drawn():
    rows = {"dry": fixed("dry_friction", 0.5, operation="set"), "gears": fixed("load_friction", 0.25, operation="set")}
    environment = environment_of(WHEEL, rows, dt=0.002)
    hold(environment, 250, 1.0)
    assert environment.worlds.qvel.item() == pytest.approx(5, rel=0.01)


def test_a_twin_has_the_load_friction_that_its_model_states():
    geared = WHEEL.replace("<actuator>", '<custom><numeric name="load_friction" data="0.5"/></custom><actuator>')
    speeds = []
    for twin in map(twin_of, (geared, WHEEL)):
        for _ in range(20):
            drive(twin, 2)
        speeds.append(twin.plant.data.qvel[0])
    assert speeds[0] / speeds[1] == pytest.approx(0.5, abs=0.08)


def test_a_twin_has_the_task_s_actuator_models():
    twin = twin_of(WHEEL, task={"actuators": [MOTOR]})
    for _ in range(100):
        drive(twin, 2)
    assert twin.plant.data.qvel[0] == pytest.approx(2, rel=0.01)


def test_a_user_s_model_keeps_a_memory_that_resets_clear_and_checkpoints_save(monkeypatch):
    class Heating(ActuatorModel):
        memory_size = 1

        def compute(self, state):
            self.memory = self.memory + state.torque[..., None].square()
            return {"torque": -state.command * (self.memory[..., 0] > 398)}

    monkeypatch.setattr(Idle, "actuator_models", {"heating": Heating})
    first, second = (environment_of(WHEEL, dt=0.05, actuators=[{"model": "heating"}]) for _ in range(2))
    hold(first, 1, 1.0)
    second.load_state_dict(first.state_dict())
    assert torch.equal(hold(first, 5, 1.0), hold(second, 5, 1.0))
    assert first.worlds.qvel.item() == pytest.approx(2, rel=1e-3)
    first.reset_all()
    assert not first.actuators.models[0].memory.any()


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"model": "torque_sped"}, "Did you mean 'torque_speed'"),
        ({"model": "torque_speed"}, "task.actuators.0.stall_torque is missing"),
        (MOTOR | {"joints": "knee"}, "driven joint in task.actuators.0 'knee'"),
    ],
)
def test_a_bad_entry_is_refused(entry, message):
    with pytest.raises(SimrealError, match=message):
        environment_of(WHEEL, actuators=[entry])
