"""What a GPU needs of the learners, checked without one. `test_gpu.py` checks it on one."""

import pytest
import torch
import torch.fx.experimental._config
from graphs import TapeRecorder, tensors_in
from helpers import TINY
from learners import CASES, EVERY_LEARNER, Practice
from torch.utils._python_dispatch import TorchDispatchMode

import simreal
from simreal import SimrealError
from simreal._util import ranks
from simreal._util.devices import find_device
from simreal.learning.optimization.graphs import Graphs
from simreal.runs.setup import resolve


class NothingFromTheHost(TorchDispatchMode):
    """A copy from the host waits for a GPU, as a read does. Single numbers travel with the kernel."""

    def __torch_dispatch__(self, operator, types, arguments=(), keywords=None):
        result = operator(*arguments, **keywords or {})
        assert not any(each.is_cpu and each.dim() for each in tensors_in(arguments, result)), operator
        return result


def plain_adam(optimizer):
    """The fused kernel has no meta form."""
    torch.optim.Adam([each for group in optimizer.param_groups for each in group["params"]]).step()


@pytest.mark.parametrize(("task", "algo"), EVERY_LEARNER)
def test_a_learner_stays_on_its_device_and_reads_no_value(task, algo, monkeypatch):
    """torch's `meta` device has no data, so a stray CPU tensor or a read of a value fails on it."""
    monkeypatch.setattr("simreal.learning.optimization.adam.Adam.fused_step", plain_adam)
    monkeypatch.setattr("simreal.learning.optimization.adam.Adam.step", plain_adam)
    draw = torch.Tensor.exponential_  # whose meta form takes no generator
    monkeypatch.setattr(torch.Tensor, "exponential_", lambda own, generator: draw(own))
    practice = Practice(task, algo)
    learner = practice.learner("meta")
    assert learner.act({name: rows.to("meta") for name, rows in practice.collector.view.items()})["action"].is_meta
    if learner.config.name == "remert":
        monkeypatch.setattr(learner.sampler, "add", lambda *_: None)
    # A replay looks for the episodes that ended in each collection. Those reads are outside the update.
    with torch.fx.experimental._config.patch(meta_nonzero_assume_all_nonzero=True):
        practice.show(learner)
    with NothingFromTheHost():
        metrics = learner.update(0.5)
    assert metrics
    assert all(value.is_meta for value in metrics.values())
    assert all(tensor.is_meta for tensor in (*learner.modules.parameters(), *learner.modules.buffers()))


@pytest.mark.parametrize(("task", "algo"), EVERY_LEARNER)
def test_captured_steps_learn_what_plain_ones_do(task, algo):
    """Schedules move on, so a number that was frozen into a graph, or a tensor that was replaced, would show."""
    practice = Practice(task, algo)
    plain, captured = practice.learner(), practice.learner()
    captured.graphs = Graphs(TapeRecorder())
    for progress in torch.linspace(0, 1, 6).tolist():
        practice.show(plain, captured)
        torch.testing.assert_close(captured.update(progress), plain.update(progress))
    assert captured.graphs.captured
    torch.testing.assert_close(captured.modules.state_dict(), plain.modules.state_dict())


def test_a_checkpoint_of_another_device_resumes():
    """With a generator apart from the CPU's, as on a GPU."""
    practice = Practice("pendulum", {"name": "ppo"})
    on_gpu, again, on_cpu, moved = (practice.learner() for _ in range(4))
    for learner in (on_gpu, again, moved):
        learner.rng = torch.Generator().manual_seed(1)
    practice.show(on_gpu)
    on_gpu.update(0.5)
    again.load_state_dict(on_gpu.state_dict())
    assert again.rng.get_state().equal(on_gpu.rng.get_state())

    on_cpu.load_state_dict(on_gpu.state_dict() | {"device_rng": {"cuda": torch.zeros(16, dtype=torch.uint8)}})
    moved.load_state_dict(on_cpu.state_dict())
    assert moved.rng.initial_seed() != 1  # or it would draw the start of the run again
    torch.testing.assert_close(moved.modules.state_dict(), on_gpu.modules.state_dict())


@pytest.mark.parametrize(("cuda", "mps", "chosen"), [(True, True, "cuda"), (False, True, "mps"), (False, False, "cpu")])
def test_auto_takes_a_gpu_if_there_is_one(monkeypatch, cuda, mps, chosen):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: cuda)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mps)
    assert find_device("auto").type == chosen


def test_each_rank_takes_its_own_gpu(monkeypatch):
    chosen = []
    answers = {"is_available": lambda: True, "device_count": lambda: 2, "current_device": lambda: chosen[-1]}
    for name, answer in (answers | {"set_device": chosen.append}).items():
        monkeypatch.setattr(torch.cuda, name, answer)
    monkeypatch.setattr(ranks, "count", lambda: 3)
    monkeypatch.setenv("LOCAL_RANK", "1")
    assert find_device("cuda") == torch.device("cuda", 1)
    monkeypatch.setenv("LOCAL_RANK", "2")
    with pytest.raises(SimrealError, match="nproc-per-node=2"):
        find_device("cuda")


@pytest.mark.parametrize("device", ["cuda", "mps"])
def test_a_device_that_is_not_there_is_refused_by_name(device, monkeypatch, tmp_path):
    monkeypatch.setattr({"cuda": torch.cuda, "mps": torch.backends.mps}[device], "is_available", lambda: False)
    with pytest.raises(SimrealError, match=f"device={device} is not available"):
        simreal.train("pendulum", **TINY, device=device)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("task", ["go1_walk", "g1_walk", "g1_track"])
def test_a_task_has_more_worlds_on_a_gpu_and_as_many_steps_in_each(task):
    cpu, gpu = (resolve(task, device="cuda", sim=sim).training for sim in ("native", "warp"))
    assert (gpu.worlds, gpu.steps) == (8 * cpu.worlds, 8 * cpu.steps)
    assert resolve(task, device="cuda", sim="warp", worlds=100).training.worlds == 100


@pytest.mark.parametrize(("has_gpu", "worlds"), [(True, 4096), (False, 512)])
def test_device_auto_takes_the_gpu_s_preset_where_there_is_one(has_gpu, worlds, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: has_gpu)
    assert resolve("go1_walk", device="auto", sim="warp").training.worlds == worlds


def test_the_preset_for_a_gpu_has_larger_networks_and_any_key_can_be_changed():
    setup = resolve("walker_goals", "skills_gpu")
    assert (setup.training.device, setup.training.steps, setup.algo.critic_hidden) == ("cuda", 15_000_000, [512] * 3)
    small = CASES["skills"][1] | {"name": "skills_gpu", "critic_hidden": [8], "replay_size": 1000}
    run = simreal.train("walker_goals", algo=small, device="cpu", worlds=8, steps=128, quiet=True)
    assert (run / "skills.pt").is_file()
