"""With sim=warp, a step stays on the device. torch's `meta` device stands in for a GPU, and has no data to read."""

from collections import Counter
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from graphs import TapeRecorder, tensors_in
from helpers import TINY
from learners import CASES
from torch.utils._python_dispatch import TorchDispatchMode

import simreal
from simreal._util import presets
from simreal._util.tape import NeedsHost
from simreal.learning.experience.collector import Collector
from simreal.learning.parts.curriculum import Curriculum
from simreal.learning.training.metrics import read_metrics
from simreal.runs.collecting import build_collector
from simreal.runs.setup import resolve
from simreal.runs.supervision import training_learner
from simreal.tasks.environment import TaskEnvironment
from simreal.tasks.on_device.collector import DeviceCollector
from simreal.tasks.on_device.recording import record_step
from simreal.tasks.on_device.starts import Starts
from simreal.tasks.swing_up import SwingUp

pytest.importorskip("mujoco_warp")
pytestmark = [pytest.mark.slow, pytest.mark.skipif(torch.cuda.is_available(), reason="test_gpu.py checks the real one")]
NOT_FOR_WARP = {"ant", "gym"}
TASKS = sorted(set(presets.all_shipped("task")) - NOT_FOR_WARP)
QUIET = ("mass", "com", "friction", "kd", "motor_strength", "action_delay", "encoder_offset", "load_friction")


def collecting(task, worlds=4, device="cpu", **changes):
    setup = resolve(task, sim="warp", worlds=worlds, **changes)
    environment = setup.environment(worlds, 0, training=True)
    learner = training_learner(setup, environment, device)
    return build_collector(setup, environment, learner), learner


@pytest.fixture
def without_physics(monkeypatch):
    """Warp launches the same kernels whatever the task does, and would take a minute to compile each model's."""
    monkeypatch.setattr("simreal.sim.warp_worlds.WarpWorlds._launch", lambda *_: None)
    monkeypatch.setattr("simreal.tasks.on_device.recording._PICTURE_TOLERANCE", 255)  # nor does it draw


class Census(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.kernels, self.on_host = Counter(), []

    def __torch_dispatch__(self, kernel, types, arguments=(), keywords=None):
        result = kernel(*arguments, **keywords or {})
        self.kernels[kernel] += 1
        self.on_host += [kernel for each in tensors_in(arguments, result) if each.is_cpu and each.dim()]
        return result


def census_of_a_step(task, worlds, monkeypatch):
    draw = torch.Tensor.exponential_  # whose meta form takes no generator
    with monkeypatch.context() as patch:
        patch.setattr(torch.Tensor, "exponential_", lambda own, generator: draw(own))
        # The host cannot go on from a choice that has no data, so that is made only on the device.
        patch.setattr(Curriculum, "choose", on_meta_only())
        student = {}
        if task == "arm_lift_camera":
            student = {"algo": {"name": "distill", "teacher": simreal.train("arm_lift", **TINY)}}
        collector, learner = collecting(task, worlds, "meta", **student)
        assert isinstance(collector, DeviceCollector)
        learner.starts_at_random = False
        collector.take_step(learner.act)
        with Census() as census:
            row = collector.take_step(learner.act)
    assert all(each.is_meta for each in row.values())
    return census


def on_meta_only():
    choose = Curriculum.choose
    return lambda own, ids, body: (
        choose(own, ids, body) if body.is_meta else (torch.zeros_like(ids), torch.zeros(len(ids), own.features))
    )


@pytest.mark.usefixtures("without_physics")
@pytest.mark.parametrize("task", TASKS)
def test_a_step_has_no_transfer_and_no_wait(task, monkeypatch):
    """With the learner's action, the rewards, the sensors, the pushes, the resets and the scores."""
    assert not census_of_a_step(task, 4, monkeypatch).on_host


@pytest.mark.usefixtures("without_physics")
def test_the_host_s_work_does_not_grow_with_the_worlds(monkeypatch):
    monkeypatch.setattr("simreal.runs.collecting.MOST_STARTS", 4)
    few, many = (census_of_a_step("go1_walk", worlds, monkeypatch) for worlds in (8, 512))
    assert few.kernels == many.kernels
    assert collecting("go1_walk", 512)[0].makers.num_worlds == 4


def wiggling(environment):
    generator = torch.Generator().manual_seed(0)
    shape = environment.num_worlds, environment.interface.outputs.action_size
    return lambda _: {"action": 0.2 * torch.randn(shape, generator=generator)}


@pytest.mark.parametrize("task", ["furuta", "go1_walk", "walker_hurdles"])
def test_replayed_steps_are_the_task_s_own(task):
    """The ramp moves on meanwhile. Noise and pushes have other draws, and are left out."""
    table = resolve(task).as_dict()["randomization"]
    randomization = {"name": "none"} | {name: entry for name, entry in table.items() if entry["quantity"] in QUIET}
    changes = {"name": task, "ramp_seconds": 1} | ({"command_change_seconds": None} if task == "go1_walk" else {})
    replayed, learner = collecting(changes, randomization=randomization)
    environment = resolve(changes, sim="warp", randomization=randomization).environment(4, 0, training=True)
    plain = Collector(environment, 0, learner.memory_size)
    results = []
    for collector in (plain, replayed):
        collector.cut_at.fill_(1000)
        act = wiggling(collector.environment)
        results.append([collector.collect(act, 1) for _ in range(8)])
    for (ours, our_scores), (theirs, their_scores) in zip(*results, strict=True):
        torch.testing.assert_close(ours.fields, theirs.fields, atol=1e-4, rtol=1e-4)
        assert our_scores == pytest.approx(their_scores, abs=1e-4, rel=1e-4)


def test_an_ended_world_starts_afresh_in_a_new_domain(monkeypatch):
    monkeypatch.setattr("simreal.runs.collecting.MOST_STARTS", 3)
    collector, _ = collecting({"name": "furuta", "training_seconds": 0.04}, 8)
    act, masses = wiggling(collector.environment), set()
    for _ in range(3):
        stock = {name: rows.clone() for name, rows in collector.starts.stock.items()}
        steps, scores = collector.collect(act, 4)
        assert steps.truncated.tolist() == [[False] * 8] * 3 + [[True] * 8]
        assert (scores["episode/count"], scores["episode/length"]) == (8, 4)
        assert scores["episode/return"] == pytest.approx(steps.reward.sum(0).mean().item())
        mass = collector.engine.warp.rows["body_mass"]
        chosen = (mass[:, None] == stock["warp.body_mass"]).all(2).long().argmax(1)
        assert chosen[:3].tolist() == [0, 1, 2]
        torch.testing.assert_close(collector.starts.targets, {name: rows[chosen] for name, rows in stock.items()})
        masses |= set(mass[:, -1].tolist())
    assert len(masses) == 9


@pytest.mark.parametrize("task", ["camera_reach", "arm_lift_camera"])
def test_the_device_s_pictures_are_opengl_s_in_each_new_domain(task):
    """The camera turns by far more than usual, so that a picture with a stale turn would be another."""
    table = resolve(task, "ppo").as_dict()["randomization"]
    table["camera_angle"]["range"] = [-0.3, 0.3]
    collector, _ = collecting({"name": task, "training_seconds": 0.4}, algo="ppo", randomization=table)
    environment = collector.environment
    act = wiggling(environment)
    first, _ = collector.collect(act, environment.episode_steps)
    collector.collect(act, environment.episode_steps + 2)
    collector.state_dict()  # which fetches the device's worlds
    expected = environment.observer.picture({"image": environment.shoot(slice(None))})["image"]
    assert 255 * (collector.view["image"] - expected).square().mean().sqrt() < 7
    assert 255 * (first.image[2] - expected).square().mean().sqrt() > 20


def test_a_camera_s_training_resumes_on_the_device_and_closes_its_renderers(monkeypatch):
    collectors = []
    monkeypatch.setattr(
        "simreal.runs.training.build_collector",
        lambda *arguments: collectors.append(build_collector(*arguments)) or collectors[-1],
    )
    run = simreal.train("camera_reach", sim="warp", worlds=8, steps=64, quiet=True)
    simreal.train(resume=run, steps=128, quiet=True)
    assert [row["steps"] for row in read_metrics(run)] == [64, 128]
    assert [(each.makers.camera, each.environment.camera) for each in collectors] == [(None, None)] * 2


def test_a_scene_that_warp_draws_otherwise_stays_with_opengl(tmp_path):
    glass = '<geom type="box" size="0.3 0.3 0.001" pos="0.15 0 0.1" rgba="0 0 1 0.2"/><body name="upper"'
    model = tmp_path / "under_glass.xml"
    model.write_text(resolve("camera_reach").task.model.read_text().replace('<body name="upper"', glass))
    environment = resolve({"name": "camera_reach", "model": model}, sim="warp").environment(2, 0, training=True)
    environment.reset_all()
    with pytest.raises(NeedsHost, match="pictures differ from OpenGL's"):
        record_step(environment)


@pytest.mark.usefixtures("without_physics")
def test_a_curriculum_goes_by_the_device_s_episodes():
    collector, _ = collecting("g1_walk", 4)
    act, shares = wiggling(collector.environment), collector.starts.live["task.shove_share"]
    collector.cut_at.fill_(1000)
    collector.starts.live["task.steps"][:2] = collector.environment.episode_steps - 1
    collector.starts.live["field.qpos"][:, 2] = 10  # so that none has fallen
    collector.starts.live["field.xquat"][..., 0] = 1
    collector.collect(act, 1)
    assert shares.tolist() == pytest.approx([2 * 0.01 * collector.environment.config.shove_fall_rate] * 4)


def test_captured_steps_are_the_plain_ones(monkeypatch):
    """The skills' goals are chosen between two graphs, and the physics runs between two others."""
    task, algo = CASES["skills"]
    monkeypatch.setattr("simreal.tasks.on_device.collector.CudaRecorder", lambda _: TapeRecorder())
    results = []
    for cuda_graphs in (False, True):
        setup = resolve(task, algo, sim="warp")
        environment, makers = setup.environment(4, 0, training=True), resolve(task).environment(2, 0, training=True)
        learner = training_learner(setup, environment)
        collector = DeviceCollector(environment, makers, 0, 0, learner.device, cuda_graphs)
        results.append([collector.collect(learner.act, 8) for _ in range(4)])
    assert sum(scores["episode/count"] for _, scores in results[0])
    for (plain, plain_scores), (captured, captured_scores) in zip(*results, strict=True):
        torch.testing.assert_close(captured.fields, plain.fields)
        assert captured_scores == pytest.approx(plain_scores)


def test_a_checkpoint_holds_the_device_s_worlds():
    (first, _), (second, _) = collecting("furuta"), collecting("furuta", seed=1)
    first.collect(wiggling(first.environment), 20)
    second.load_state_dict(first.state_dict())
    for name in first.starts.targets.keys() - {"field.sensordata"}:  # which the next step derives
        torch.testing.assert_close(second.starts.targets[name], first.starts.targets[name], atol=1e-6, rtol=1e-6)


def test_a_diverged_world_ends_alone_on_the_device():
    collector, _ = collecting("furuta")
    collector.starts.live["field.qvel"][1] = np.nan
    steps, scores = collector.collect(wiggling(collector.environment), 3)
    assert steps.terminated.nonzero().tolist() == [[0, 1]]
    assert scores["sim/diverged"] == 1
    assert all(each.isfinite().all() for each in steps.fields.values())


@pytest.mark.long
def test_a_pendulum_learns_to_swing_up_on_the_device(monkeypatch):
    renewals = []
    monkeypatch.setattr(Starts, "renew", lambda own, renew=Starts.renew: renewals.append(renew(own)))
    run = simreal.train("pendulum", sim="warp", quiet=True)
    assert len(renewals) == len(read_metrics(run))
    assert simreal.evaluate(run, episodes=50)["success_rate"] >= 0.9


@pytest.mark.long
def test_an_arm_learns_from_warp_s_pictures_and_reaches_by_opengl_s(monkeypatch):
    monkeypatch.setattr("simreal.runs.collecting.log", log := Mock())
    run = simreal.train("camera_reach", sim="warp", quiet=True)
    assert not log.warning.called
    assert simreal.evaluate(run, episodes=100)["success_rate"] >= 0.9


def branching(task):
    if task.angle.max() > 100:
        task.rate[:] = 0


def in_numpy(task):
    task.rate += torch.from_numpy(np.sin(task.angle.numpy()))


def by_a_kept_view(task):
    task.rate += torch.tensor(task.kept.sum())


def writing_by_a_kept_view(task):
    task.kept[:, 0] = 0.3


def aiming(task):
    task.rate += task.aim


def counting(task):
    task.count += 1


def remembering(task):
    task.last = task.last + task.angle


def drawing(task):
    task.rate += torch.from_numpy(task.rng.normal(size=len(task.rate)))


def lasting(task):
    task.level += 1


@pytest.mark.parametrize(
    ("habit", "said"),
    [
        (branching, r"step\(\), at test_on_device.py:\d+, reads a tensor's value"),
        (in_numpy, "NumPy array"),
        (by_a_kept_view, "NumPy's view of the state"),
        (writing_by_a_kept_view, "writes to the state through a NumPy array"),
        (aiming, "its reset changes a tensor"),
        (counting, "self.count, which is a Python number"),
        (remembering, r"not from per_world\(\)"),
        (drawing, r"self.rng.normal\(\)"),
        (lasting, "self.level, which is lasting"),
    ],
)
def test_what_holds_a_task_back_is_named(habit, said):
    class Mine(SwingUp):
        def __init__(self, config, worlds, training):
            super().__init__(config, worlds, training)
            self.kept, self.count, self.last = worlds.array("qpos"), 0, torch.zeros(worlds.count)
            self.level = self.per_world(lasting=True)
            self.aim = torch.zeros(worlds.count)

        def reset(self, ids):
            super().reset(ids)
            self.aim[ids] = self.uniform(0, 1, len(ids)).float()

        def step(self, action, memory):
            habit(self)
            return super().step(action, memory)

    setup = resolve("furuta", sim="warp")
    engine = setup.environment(1, 0, training=True).worlds.__class__
    environment = TaskEnvironment(Mine, setup.task, {}, 3, 0, True, engine=engine)
    environment.reset_all()
    with pytest.raises(NeedsHost, match=said):
        record_step(environment)
    assert environment.step(torch.zeros(3, 1)).reward.isfinite().all()


def test_the_host_takes_over_when_a_curriculum_changes_a_python_number(monkeypatch):
    monkeypatch.setattr("simreal.tasks.on_device.collector.log", log := Mock())

    class Harder(SwingUp):
        def __init__(self, config, worlds, training):
            super().__init__(config, worlds, training)
            self.level = 0.0

        def adapt(self, ids):
            self.level += bool(len(ids))

        def step(self, action, memory):
            return super().step(action, memory) | {"level": torch.full((self.worlds.count,), self.level)}

    task = {"class": Harder, "name": "furuta", "training_seconds": 0.08, "reward": {"level": 1}}
    run = simreal.train(task, sim="warp", worlds=4, steps=128, algo={"horizon": 8, "hidden": [8]}, quiet=True)
    assert [row["reward/level"] for row in read_metrics(run)] == [0, 0, 1, 2]
    assert "level" in log.warning.call_args.args


def test_a_task_that_is_held_back_trains_on_the_host_and_says_why(monkeypatch):
    monkeypatch.setattr("simreal.runs.collecting.log", log := Mock())
    run = simreal.train("furuta", sampler="automatic", sim="warp", **TINY)
    assert read_metrics(run)
    assert "sampler=automatic follows each episode" in str(log.warning.call_args)
