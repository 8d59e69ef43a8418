"""The quick forms of torch's own operations give what those do."""

from copy import deepcopy

import pytest
import torch
from learners import EVERY_LEARNER, Practice

from simreal._util.threads import torch_threads
from simreal.learning.networks import products
from simreal.learning.networks.fused_mlp import fused_mlp
from simreal.learning.networks.twin_critic import MLPEnsemble
from simreal.learning.optimization.adam import Adam
from simreal.learning.optimization.traces import Traces


@pytest.fixture(autouse=True)
def _whoever_made_the_cpu(monkeypatch):
    monkeypatch.setattr(products, "_USES_ONEDNN", products._HAS_ONEDNN)


@pytest.mark.parametrize("is_transposed", [False, True])
def test_a_large_product_has_torch_s_values_and_gradients(is_transposed):
    torch.manual_seed(0)
    rows, weight, bias = (torch.randn(shape, requires_grad=True) for shape in ((130, 140), (150, 140), (150,)))
    laid_out, slope = weight.T.contiguous().T if is_transposed else weight, torch.randn(130, 150)
    ours, theirs = (each(rows, laid_out, bias) for each in (products.linear, torch.nn.functional.linear))
    found, wanted = ((each, *torch.autograd.grad(each, [rows, weight, bias], slope)) for each in (ours, theirs))
    torch.testing.assert_close(found, wanted, atol=1e-4, rtol=1e-4)


def test_critics_agree_on_any_threads_and_when_frozen():
    torch.manual_seed(0)
    pair, rows = MLPEnsemble([5, 128, 128, 1], "relu", torch.Generator(), normalized=[0]), torch.randn(128, 5)
    rows.requires_grad_()
    results = []
    for threads in (1, 2):
        with torch_threads(threads):
            results.append((values := pair(rows), *torch.autograd.grad(values.sum(), [rows, *pair.parameters()])))
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(first := pair(rows, frozen=slice(1)), values[:1])
    first.sum().backward()
    assert rows.grad.any()
    assert all(each.grad is None for each in pair.parameters())


@pytest.mark.parametrize("outputs", [1, 7])
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.bfloat16, 0.15)])
def test_the_fused_networks_have_autograd_s_values_and_gradients(outputs, dtype, tolerance):
    if dtype == torch.bfloat16 and not products.HAS_BFLOAT16:
        pytest.skip("needs a CPU with bfloat16")
    torch.manual_seed(0)
    pair = MLPEnsemble([5, 128, 130, 128, outputs], "relu", torch.Generator(), normalized=[0, 2])
    rows, slope = torch.randn(2, 140, 5, requires_grad=True), torch.randn(2, 140, outputs)
    weights, biases = list(pair.weights), list(pair.biases)
    fused, plain = fused_mlp(rows, weights, biases, [0, 2], dtype), pair._batched(rows, weights, biases)
    found, wanted = ((each, *torch.autograd.grad(each, [rows, *weights, *biases], slope)) for each in (fused, plain))
    for ours, theirs in zip(found, wanted, strict=True):
        assert (ours - theirs).norm() < tolerance * theirs.norm()


_LARGE = {"name": "sac", "hidden": [128, 128], "atoms": 11, "warmup_steps": 0, "actor_every": 1}


@pytest.mark.parametrize(
    ("task", "algo"),
    [*(each for each in EVERY_LEARNER if "warmup_steps" in each.values[1]), pytest.param("half_cheetah", _LARGE)],
)
def test_traced_steps_learn_exactly_what_plain_ones_do(task, algo):
    practice = Practice(task, algo)
    plain, traced = practice.learner(), practice.learner()
    plain.traces = None
    with torch_threads(2):
        for progress in torch.linspace(0, 0.9, 6).tolist():
            practice.show(plain, traced)
            torch.testing.assert_close(traced.update(progress), plain.update(progress), atol=0, rtol=0)
    assert bool(traced.traces.replays) == hasattr(traced, "actor_loss")


def test_a_trace_follows_weights_that_were_equal_when_it_was_recorded():
    first, second, traces = torch.zeros(2), torch.zeros(2), Traces()
    for value in [0.0] * 6 + [1.0, 2.0, 3.0]:
        second.fill_(value)
        results = traces.run("step", lambda batch: {"y": batch["x"] + first + second.double()[1]}, {"x": torch.ones(2)})
        assert results["y"].tolist() == [1 + value] * 2


def test_a_step_that_reads_a_value_is_not_traced_in_silence():
    traces = Traces()
    with pytest.raises(RuntimeError, match="hands a value to Python"):
        for _ in range(5):
            traces.run("step", lambda batch: {"y": batch["x"] * batch["x"].sum().item()}, {"x": torch.ones(2)})


def test_adam_s_step_reads_no_value():
    """On a GPU, that would wait for it, and break the capture of a graph."""
    layer = torch.nn.Linear(3, 2)
    optimizer = Adam(layer.parameters(), torch.tensor(0.1), fused=True)
    optimizer.minimize(layer(torch.ones(3)).sum())
    with torch.profiler.profile() as profile:
        optimizer.fused_step()
    assert "aten::item" not in [each.name for each in profile.events() if each.cpu_parent is None]


def test_adam_takes_torch_s_steps():
    torch.manual_seed(0)
    ours, rows = torch.nn.Linear(3, 2), torch.randn(8, 3)
    theirs, settings = deepcopy(ours), {"lr": torch.tensor(0.1), "betas": (0.5, 0.9), "eps": 1e-3, "fused": True}
    quick, plain = Adam(ours.parameters(), **settings), torch.optim.Adam(theirs.parameters(), **settings)
    for _ in range(5):
        quick.minimize(ours(rows).square().mean())
        plain.zero_grad()
        theirs(rows).square().mean().backward()
        plain.step()
    assert torch.equal(ours.weight, theirs.weight)
