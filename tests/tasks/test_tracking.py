"""The task of following a clip, and its controller from training to the guard."""

import shutil
from contextlib import nullcontext
from itertools import groupby
from pathlib import Path

import bench
import numpy as np
import pytest
import torch
from clips import exercise, g1, unitree_rows, write_csv
from exports import differences
from helpers import TINY
from wired import QUICK

import simreal
from simreal import Controller, SimrealError
from simreal._util.settings import to_yaml
from simreal.analysis.sweeps.graph_policy import GraphPolicy
from simreal.control.rotations import multiply
from simreal.learning.training.metrics import read_metrics
from simreal.runs.setup import resolve
from simreal.runtime.drivers.base import State
from simreal.runtime.faults import Fault
from simreal.runtime.guard import Guard
from simreal.runtime.log import RAMPING, RUNNING, WAITING, read_log
from simreal.runtime.wiring import load_wiring
from simreal.sim.rendering.video import Footage, VideoOptions, draw_frames
from simreal.spec.interface import Input, Interface, Outputs


def environment_of(worlds, training=False, randomization="none", **settings):
    return resolve({"name": "g1_track"} | settings, randomization=randomization).environment(worlds, 0, training)


@pytest.fixture(scope="module")
def tracker(tmp_path_factory):
    """Its run and its bundle, barely trained on a squat. The clip's own file is gone."""
    folder = tmp_path_factory.mktemp("tracker")
    clip = write_csv(unitree_rows(exercise(slice(40, 70))), folder / "squat.csv")
    run = simreal.train({"name": "g1_track", "clip": clip, "clip_hz": 50}, **TINY, out=folder / "run")
    clip.unlink()
    return run, simreal.export(run, out=folder / "bundle")


def finished_share(environment, corrections):
    view = environment.reset_all()
    has_fallen = torch.zeros(environment.num_worlds, dtype=torch.bool)
    for _ in range(environment.task.episode_steps):
        outcome = environment.step(environment.observer.actions.towards(corrections(view), environment.memory))
        view, has_fallen = outcome.view, has_fallen | outcome.terminated
        if has_fallen.all():
            return 0
    return (environment.judge()["success"] & ~has_fallen).float().mean()


def test_the_stabilizer_alone_finishes_the_shipped_clip_and_the_targets_alone_do_not():
    environment = environment_of(4)
    assert finished_share(environment, lambda view: view["observation"][:, 14:26] @ environment.task.to_outputs) >= 0.75
    assert environment.judge()["joint_error"].median() < 0.04
    assert finished_share(environment, lambda _: torch.zeros(4, 29)) == 0


def test_starts_gather_before_where_it_falls_and_the_controller_starts_there_too():
    environment = environment_of(200, training=True)
    task, everyone = environment.task, torch.arange(200)
    environment.reset_all()
    assert ((task.frame >= 220) & (task.frame <= 300)).float().mean() < 0.3
    task.frame[:], task.fallen[:], task.steps[:] = 300, True, 1
    environment.reset(everyone)
    assert 0.5 < ((task.frame >= 220) & (task.frame <= 300)).float().mean() < 0.75
    assert environment.memory["frame"][:, 0].tolist() == task.frame.tolist()
    assert task.robot.joint_pos.numpy() == pytest.approx(task.reference.plan.angles[task.frame], abs=0.031)


def test_training_shoves_a_tracker_and_holds_that_against_no_action():
    environment = environment_of(200, training=True)
    task, standing_still = environment.task, torch.zeros(200, 12)
    environment.reset_all()
    task.shove_share += 1
    speeds, surprises = [], []
    for _ in range(12):
        surprises.append(environment.step(standing_still).events["surprised"])
        speeds.append(environment.task.privileged()[:, :2] * task.speed_unit)
    jolts, is_surprised = torch.stack(speeds).diff(dim=0).norm(dim=2)[1:], torch.stack(surprises)[2:]
    assert is_surprised.sum() >= 5
    assert jolts[is_surprised].mean() > 0.15
    assert jolts[~is_surprised].mean() < 0.05
    assert jolts[~is_surprised].max() < 0.3
    assert not environment_of(1).task.has_shoves


def test_the_controller_does_not_mind_which_way_it_faces_at_the_start_or_after_the_end():
    environment = environment_of(1)
    environment.reset_all()
    observer, readings = environment.observer, environment.readings
    turned = readings | {"orientation": multiply(torch.tensor([[0.6, 0, 0, 0.8]]), readings["orientation"])}
    seen, memory = observer.observe(readings, observer.fresh_memory(1))
    assert observer.observe(turned, observer.fresh_memory(1))[0] == pytest.approx(seen, abs=1e-4)
    assert (observer.observe(turned, memory)[0] - seen).abs().max() > 0.5
    memory["frame"] += environment.task.last_frame
    assert observer.observe(turned, memory)[0] == pytest.approx(observer.observe(readings, memory)[0], abs=1e-4)


def test_a_bundle_holds_its_clip_in_every_form(tracker, tmp_path):
    run, bundle = tracker
    assert max(differences(run, bundle, tmp_path, steps=120, episode_steps=60)[0].values()) < 1e-4
    shutil.copytree(bundle, "alone", ignore=shutil.ignore_patterns("sim"))
    controller = Controller.load("alone")
    assert list(controller.inputs) == ["joint_pos", "joint_vel", "gyro", "orientation"]
    still = {"joint_pos": g1().home, "joint_vel": np.zeros(29), "gyro": np.zeros(3), "orientation": [1, 0, 0, 0]}
    shoulder = np.array([controller.step(still)[15] for _ in range(250)]) - g1().home[15]
    assert abs(shoulder[0]) < 0.05
    assert shoulder.min() < -0.8
    assert shoulder[-20:] == pytest.approx(shoulder[0], abs=0.01)


def test_a_sweep_runs_a_tracker_s_graph_in_a_batch(tracker):
    manifest = Controller.load(tracker[1]).stored
    assert GraphPolicy(manifest, (tracker[1] / "policy.onnx").read_bytes(), environment_of(3)).batched


def test_the_guard_measures_tilt_from_the_clip():
    wiring = load_wiring("g1")[0]
    outputs = Outputs(["position"] * 29, list(wiring.joints), *[[1.0] * 29] * 6)
    guard = Guard(wiring, Interface(0.02, {"gyro": Input([])}, outputs, clip_gravity=[(0, 0, -1), (0.94, 0, -0.34)]))
    upright, bowed = (
        State(g1().home, np.zeros(29), orientation=np.array(q)) for q in ([1, 0, 0, 0], [0.82, 0, 0.57, 0])
    )
    for frame, fine, fallen in ((0, upright, bowed), (1, bowed, upright), (9, bowed, upright)):
        guard.frame = frame
        guard.inspect(fine)
        with pytest.raises(Fault, match="tilted by 70° against its clip"):
            guard.inspect(fallen)


def test_a_deployment_hangs_then_finishes_its_clip_and_is_damped_only_when_hung_again(tracker, monkeypatch):
    joints = {name: {"id": at, "range": [-4, 4], "max_speed": 100} for at, name in enumerate(g1().joints)}
    wiring = {"driver": {"name": "bench:Bench"}, "accepts": "position", "stop": "damp", "hoist": True, "joints": joints}
    Path("wiring.yaml").write_text(
        to_yaml(wiring | {"imu": {"order": "wxyz"}, "guard": QUICK | {"hoist_seconds": 0.1}})
    )
    load_wiring(".")[0].write_confirmed(Path())
    options = {"robot": ".", "start": True, "accept_unfit": True}
    with pytest.raises(SimrealError, match="middle of the clip"):
        simreal.deploy(tracker[1], seconds=1, **options)

    device, leaning = bench.reset(), {"orientation": np.array([0.9914, 0, 0.1305, 0])}
    device.alter = lambda _: leaning if device.commands else {}
    with pytest.raises(SimrealError, match="leans by 15°"):
        simreal.deploy(tracker[1], out="leaning", **options)
    assert RUNNING not in read_log(Path("leaning/log.csv"))["loop.phase"]

    bench.reset()
    keys = iter([""] * 30 + ["x"])
    monkeypatch.setattr("simreal.runtime.real_time.keyboard", lambda: nullcontext(lambda: next(keys, "")))
    result = simreal.deploy(tracker[1], reset=True, **options)
    assert result["steps"] - len(Controller.load(tracker[1]).interface.clip_gravity) in range(1, 8)
    assert result["stop"].startswith("damp")
    phases = read_log(result["out"] / "log.csv")["loop.phase"]
    assert [phase for phase, _ in groupby(phases)] == [RAMPING, WAITING, RUNNING]


def test_a_video_shows_the_clip_as_a_ghost():
    environment = environment_of(1)
    environment.reset_all()
    environment.task.frame += 130
    poses, ghosts = environment.worlds.qpos.numpy(), environment.task.ghost().numpy()
    assert ghosts[0, 7:] == pytest.approx(environment.task.reference.clip.angles[130])

    def green_share(shown):
        [frame] = draw_frames(Footage(environment.worlds.model, poses, ghosts=shown), 0.02, VideoOptions(size=(96, 96)))
        return (frame[..., 1] > frame[..., [0, 2]].max(2) + 10.0).mean()

    assert green_share(None) == 0
    assert green_share(ghosts) > 0.005


@pytest.mark.slow
def test_a_g1_learns_to_follow_its_clip():
    run = simreal.train({"name": "g1_track", "ramp_seconds": 20}, steps=1_000_000, quiet=True)
    lengths = [row["episode/length"] for row in read_metrics(run) if row.get("episode/count")]
    assert np.mean(lengths[:5]) < 100
    scores = simreal.evaluate(run, episodes=20)
    assert scores["success_rate"] >= 0.6
