"""MuJoCo Warp against the native engine: on a GPU if there is one, and else on Warp's CPU device."""

from unittest.mock import Mock

import numpy as np
import pytest
import torch
from helpers import ARM, TINY, environment_of, fixed
from learners import CASES

import simreal
from simreal import SimrealError
from simreal.learning.training.checkpoints import load_checkpoint
from simreal.learning.training.metrics import read_metrics
from simreal.runs.setup import resolve
from simreal.sim.model import load_spec
from simreal.sim.randomization.quantities import QUANTITIES

pytest.importorskip("warp")
pytestmark = pytest.mark.slow
TOLERANCE = 1e-3  # rad or m. docs/scaling.md states it
SLIDING = """
<mujoco><option timestep="0.005" integrator="implicitfast"/>
  <worldbody><geom name="floor" type="plane" size="9 9 1" friction="0.1"/>
    <body name="ball" pos="0 0 0.1"><joint name="x" type="slide" axis="1 0 0" damping="0.5" armature="0.5"/>
      <joint name="z" type="slide"/><geom name="ball" size="0.1" priority="1" friction="0.2"/>
      <body name="bob" pos="0 0 0.3"><joint name="bob" axis="0 1 0" damping="0.1" armature="0.01"/>
        <geom type="capsule" size="0.03" fromto="0 0 0 0.2 0 0" contype="0" conaffinity="0"/></body></body>
  </worldbody>
  <actuator><position joint="x" kp="200" kv="5" ctrlrange="-1 1"/></actuator>
</mujoco>
"""
LOOKS = ("colour", "light", "light_direction", "camera_position", "camera_angle")
DRAWS = {name: {"quantity": name, "range": [1.5, 3]} for name in QUANTITIES if name not in LOOKS} | {
    **{
        name: {"quantity": name, "range": [0.02, 0.05]} for name in QUANTITIES if name.startswith(("sensor", "encoder"))
    },
    **{name: {"quantity": name, "range": [0.02, 0.05]} for name in ("action_delay", "com")},
    "size": {"quantity": "size", "range": [0.6, 0.9]},
    "friction": {"quantity": "friction", "range": [0.3, 0.6]},
    "push": {"quantity": "push", "range": [0.5, 1], "every": 0.05},
    # These are zero in the model, and the floor never moves: Warp takes shortcuts for both.
    "dry_friction": {"quantity": "dry_friction", "operation": "set", "range": [0.2, 0.5]},
    "load_friction": {"quantity": "load_friction", "operation": "set", "range": [0.2, 0.4]},
    "sensor_dropout": {"quantity": "sensor_dropout", "range": [0.7, 0.8]},
    "viscosity": {"quantity": "opt.viscosity", "operation": "set", "range": [5, 9]},
    "floor": {"quantity": "geom_pos", "elements": "floor", "operation": "add", "range": [-0.1, -0.05]},
}


def play(environment, steps, spread=0.3):
    """Positions, observations and rewards under random actions, with half of the worlds reset on the way."""
    generator, rows = torch.Generator().manual_seed(0), []
    environment.reset_all()
    for step in range(steps):
        action = spread * torch.randn(environment.num_worlds, environment.worlds.model.nu, generator=generator)
        outcome = environment.step(action)
        rows.append((environment.worlds.qpos.clone(), outcome.view["observation"], outcome.reward))
        if step == steps // 2:
            environment.reset(torch.arange(0, environment.num_worlds, 2))
    return [torch.stack(each) for each in zip(*rows, strict=True)]


@pytest.mark.parametrize("task", ["furuta", "go1_walk", "walker_goals", "walker_hurdles", "camera_reach"])
def test_a_task_follows_the_native_engine_under_its_randomization(task, monkeypatch):
    from simreal.sim.warp_model import choose_solver

    def with_warps_solver(path):
        choose_solver(spec := load_spec(path))
        return spec

    monkeypatch.setattr("simreal.tasks.description.load_spec", with_warps_solver)
    native, warp = (play(resolve(task, sim=sim).environment(4, 0, training=True), 30) for sim in ("native", "warp"))
    for ours, theirs, tolerance in zip(warp, native, (TOLERANCE, 30 * TOLERANCE, TOLERANCE), strict=True):
        torch.testing.assert_close(ours, theirs, atol=tolerance, rtol=0)


@pytest.mark.parametrize("name", DRAWS)
def test_each_quantity_has_its_native_effect_in_each_world(name):
    def observed(rows, sim):
        return play(environment_of(SLIDING, rows, 3, sim, observation=["joint_pos"], dt=0.01), 16, spread=1)[1]

    native, warp = (observed({name: DRAWS[name]}, sim) for sim in ("native", "warp"))
    effect = (native - observed({}, "native")).abs().amax((0, 2))
    assert (effect > 1e-4).all() and ((warp - native).abs().amax((0, 2)) < 0.02 * effect).all()


def test_torch_holds_warps_own_memory():
    worlds = environment_of(SLIDING, {"mass": DRAWS["mass"]}, 3, "warp").worlds
    assert worlds.own["qpos"].data_ptr() == worlds.data.qpos.ptr
    assert worlds.warp.rows["body_mass"].data_ptr() == worlds.warp.model.body_mass.ptr


@pytest.mark.parametrize("poison", [np.nan, 1e12])
def test_a_diverged_world_ends_alone(poison):
    clean, poisoned = (environment_of(SLIDING, worlds=3, sim="warp") for _ in range(2))
    poisoned.worlds.qvel[1] = poison
    ended = [[each.step(torch.ones(3, 1)).diverged.tolist() for _ in range(2)] for each in (clean, poisoned)]
    assert ended[1] == [[False, True, False], [False] * 3]
    assert poisoned.worlds.qpos.isfinite().all() and poisoned.worlds.qpos[::2].allclose(clean.worlds.qpos[::2])


def test_running_out_of_room_is_named(monkeypatch):
    monkeypatch.setattr("simreal.sim.warp_worlds.log", log := Mock())
    environment = environment_of(SLIDING.replace("<option", '<size njmax="2"/><option'), worlds=2, sim="warp")
    assert any(environment.step(torch.zeros(2, 1)).diverged.all() for _ in range(5))
    assert "njmax" in str(log.warning.call_args)


@pytest.mark.parametrize(
    ("xml", "rows", "named"),
    [
        (ARM.replace("<option", '<option solver="PGS"'), {}, "the PGS solver"),
        (ARM.replace("<option", '<option noslip_iterations="2"').replace("implicitfast", "discrete"), {}, "noslip"),
        (ARM, {"soft": fixed("opt.impratio", 2)}, "per-world values of 'opt.impratio'"),
    ],
    ids=["solver", "option", "field"],
)
def test_what_warp_lacks_is_refused_by_name(xml, rows, named):
    with pytest.raises(SimrealError, match=named):
        environment_of(xml, rows, sim="warp")


@pytest.mark.parametrize("task", ["ant", {"name": "gym", "id": "Pendulum-v1"}], ids=["ant", "gym"])
def test_a_task_that_needs_another_engine_is_refused_before_it_has_a_folder(task, tmp_path):
    with pytest.raises(SimrealError, match=r"sim=(native|warp)"):
        simreal.train(task, sim="warp")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("task", "algo"), [("go1_walk", TINY["algo"]), CASES["skills"]], ids=["ppo", "skills"])
def test_a_run_learns_on_warp_and_goes_on_in_either_engine(task, algo):
    def weights():
        return torch.cat([each.flatten() for each in load_checkpoint(run)["learner"]["weights"].values()])

    run = simreal.train(task, algo=algo, sim="warp", worlds=8, steps=128, quiet=True)
    for steps, sim in ((256, "native"), (384, "warp")):
        before = weights()
        simreal.train(resume=run, steps=steps, sim=sim, quiet=True)
        assert weights().isfinite().all() and not weights().equal(before)
    assert not any(row["sim/diverged"] for row in read_metrics(run))
    assert simreal.evaluate(run, episodes=2)["episodes"] == 2


def test_a_resumed_world_moves_on_as_it_would_have():
    rows = {name: DRAWS[name] for name in ("mass", "action_delay", "floor")}
    first, second = (environment_of(SLIDING, rows, 3, "warp") for _ in range(2))
    play(first, 6)
    second.load_state_dict(first.state_dict())
    for environment in (first, second) * 9:
        environment.step(torch.ones(3, 1))
    torch.testing.assert_close(second.worlds.qpos, first.worlds.qpos, atol=1e-6, rtol=0)


def test_a_gpu_that_torch_cannot_use_is_not_passed_over(monkeypatch, tmp_path):
    monkeypatch.setattr("warp.is_cuda_available", lambda: True)
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    with pytest.raises(SimrealError, match=r"found an NVIDIA GPU, but torch .* cannot use it"):
        simreal.train("furuta", sim="warp", **TINY, out="run")
    assert not (tmp_path / "run").exists()
