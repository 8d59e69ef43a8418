"""Which replayed steps a critic should trust: weights that multiply, and are then brought to a mean of one.

    DisCor (Kumar et al., 2020)   steps whose targets are accurate:  exp(-γ Δ(s', a') / T)
    LFIW (Sinha et al., 2022)     steps like the newest ones:        a power of the ratio of their densities
    TPER (Liu et al., 2021)       steps near a true end

ReMERN is the first two, and ReMERT the last two.
"""

import math
from collections.abc import Callable, Iterator
from copy import deepcopy
from typing import Any, Literal

import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor, nn

from simreal._util.settings import Fraction, Settings
from simreal.control.observer import Tensors
from simreal.learning.experience.replay import Priorities
from simreal.learning.learner import Layers
from simreal.learning.networks.twin_critic import MLPEnsemble, polyak_update
from simreal.learning.replaying import Replaying, UniformSampler

Encode = Callable[[Tensor], Tensor]
EndingRule = Literal["none", "linear", "adaptive", "hard", "exponential"]
_TAU = 0.005
_MIN_TEMPERATURE = 1e-3


class WeightsConfig(Settings):
    discor: bool = False
    discor_temperature: PositiveFloat = 10.0
    """The initial temperature. It then follows the mean of the errors."""
    lfiw: Literal["none", "sigmoid", "ratio"] = "none"
    lfiw_temperature: PositiveFloat = 7.5
    fast_size: PositiveInt = 20_000
    """So many of the newest steps are the fast buffer."""
    tper: EndingRule = "none"
    priority: Fraction = 0.0
    """A step is sampled in proportion to this power of its TD error. 0 samples uniformly."""
    priority_correction: Fraction = 0.4
    """The initial exponent of the importance weights. It rises to 1."""
    weights_hidden: Layers = Field(default=[64, 64])


def discor_weights(inherited_error: Tensor, temperature: Tensor) -> Tensor:
    """[critics, rows, 1], from γ Δ(s', a')."""
    return (-inherited_error / temperature.clamp(min=_MIN_TEMPERATURE)).softmax(1) * inherited_error.shape[1]


def ending_weights(steps_left: Tensor, rule: EndingRule, progress: Any) -> Tensor:
    """An episode that is unfinished, or met a time limit, has infinitely many steps left."""
    if rule == "exponential":
        return (0.996**steps_left).exp()
    if rule == "hard":
        return torch.where(steps_left < steps_left.median(), 0.6, 0.4)
    nearness = 1 - steps_left / steps_left.nan_to_num(posinf=0).max().clamp(min=1)
    low, high = (0.6, 1.5) if rule == "linear" else (0.4 + 0.4 * progress, 1.6 - 0.4 * progress)
    return (3 * nearness - 0.3).clamp(low, high)


class ReplayWeights(nn.Module):
    """Its networks read what a critic does: a normalized state, then an action."""

    def __init__(
        self, config: WeightsConfig, inputs: int, critics: int, capacity: int, worlds: int, generator: torch.Generator
    ) -> None:
        super().__init__()
        self.config = config
        self.capacity = capacity
        sizes = [inputs, *config.weights_hidden, 1]
        self.learned = nn.ModuleDict()
        if config.discor:
            self.learned["errors"] = MLPEnsemble(sizes, "relu", generator, critics)
            self.target_errors = deepcopy(self.learned["errors"]).requires_grad_(False)
        if config.lfiw != "none":
            self.learned["recency"] = MLPEnsemble(sizes, "relu", generator, 1)
        self.priorities = Priorities(capacity, config.priority) if config.priority else None
        self.temperature = nn.Buffer(torch.full((critics, 1, 1), config.discor_temperature))
        self.steps_left = nn.Buffer(torch.zeros(capacity * (config.tper != "none")))
        self.episode_began = nn.Buffer(torch.arange(worlds))

    def add(self, first: int, terminated: Tensor, cut: Tensor) -> None:
        """Those steps, [time, world], have become the rows from number `first` on."""
        worlds = terminated.shape[1]
        end = first + terminated.numel()
        slots = torch.arange(first, end, device=cut.device) % self.capacity
        if self.priorities:
            self.priorities.add(slots)
        if self.config.tper == "none":
            return
        self.steps_left[slots] = math.inf
        for time, world in (terminated | cut).nonzero().tolist():
            last = first + time * worlds + world
            if terminated[time, world]:
                rows = torch.arange(int(self.episode_began[world]), last + 1, worlds, device=cut.device)
                rows = rows[rows >= end - self.capacity]
                self.steps_left[rows % self.capacity] = ((last - rows) // worlds).float()
            self.episode_began[world] = last + worlds

    def forward(self, rows: Tensors, error: Tensor, progress: Tensor) -> tuple[Tensor, Tensor]:
        """The weights, and the loss of this module's own networks. `error` is |Q - y|, [critics, rows, 1].

        `rows` has the batch's "slot", "importance" and "discount", and any "inputs", "next_inputs" and "fast_inputs".
        """
        config = self.config
        weights = rows["importance"].expand_as(error)
        loss = error.new_zeros(())
        if self.priorities:
            self.priorities.update(rows["slot"], error.mean(0)[:, 0])
        if config.discor:
            polyak_update(self.target_errors, self.learned["errors"], _TAU)
            inherited = rows["discount"] * self.target_errors(rows["next_inputs"])
            predicted = self.learned["errors"](rows["inputs"])
            loss = loss + (predicted - error - inherited).square().mean()
            weights = weights * discor_weights(inherited, self.temperature)
            self.temperature.lerp_(predicted.detach().mean(1, keepdim=True), _TAU)
        if config.lfiw != "none":
            # The best logit is the log of the ratio of the fast buffer's density to the slow one's.
            slow, fast = self.learned["recency"](torch.cat([rows["inputs"], rows["fast_inputs"]])).chunk(2, 1)
            loss = loss + (nn.functional.softplus(slow) + nn.functional.softplus(-fast)).mean()
            tempered = slow.detach() / config.lfiw_temperature
            weights = weights * (tempered.sigmoid() if config.lfiw == "sigmoid" else tempered.softmax(1))
        if config.tper != "none":
            weights = weights * ending_weights(self.steps_left[rows["slot"]], config.tper, progress)[:, None]
        return weights / weights.mean(1, keepdim=True), loss


class WeightedSampler(UniformSampler):
    needs_own_steps = True
    state: ReplayWeights

    def __init__(self, learner: Replaying, config: WeightsConfig, critics: int, encode_action: Encode) -> None:
        super().__init__(learner)
        self.config = config
        self.encode_action = encode_action
        inputs = learner.state_size + encode_action(torch.zeros(1, learner.action_size, device=learner.device)).shape[1]
        weights = ReplayWeights(config, inputs, critics, learner.replay.capacity, learner.worlds, learner.generator)
        self.state = weights.to(learner.device)
        self.metrics["critic/weights_spread"] = torch.zeros((), device=learner.device)
        if weights.learned:
            learner.add_optimizer("weights", {weights.learned: 1.0})

    def add(self, terminated: Tensor, cut: Tensor) -> None:
        self.state.add(self.learner.replay.added, terminated, cut)

    def batches(self, count: int) -> Iterator[Tensors]:
        if not self.state.priorities:
            yield from super().batches(count)
            return
        correction = 1 - (1 - self.config.priority_correction) * (1 - self.learner.progress)
        for _ in range(count):  # each after the update that the last one led to
            slots, importance = self.state.priorities.sample(self.learner.own_rows, correction, self.learner.rng)
            yield self.learner.replay.take(slots) | {"slot": slots, "importance": importance[:, None]}

    def extra_fields(self) -> Tensors:
        learner = self.learner
        fields = {"progress": torch.full((), learner.progress, device=learner.device)}
        if self.config.lfiw != "none":
            fast = learner.replay.take(learner.replay.newest(self.config.fast_size, learner.own_rows, learner.rng))
            fields |= {"fast_state": fast["state"], "fast_action": fast["action"]}
        return fields

    def mean(self, losses: Tensor, error: Tensor, batch: Tensors, next_action: Callable[[], Tensor]) -> Tensor:
        """Recorded rows have a weight of one. The weights' own networks take their step here."""
        own = self.learner.own_rows

        def inputs(state: Tensor, action: Tensor) -> Tensor:
            return torch.cat([self.learner.normalizers[0](state[:own]), self.encode_action(action[:own])], 1)

        with torch.no_grad():
            rows = {"importance": losses.new_ones(())} | batch | {"discount": batch["discount"][:own]}
            rows["inputs"] = inputs(batch["state"], batch["action"])
            if self.config.discor:
                rows["next_inputs"] = inputs(batch["next_state"], next_action())
            if self.config.lfiw != "none":
                rows["fast_inputs"] = inputs(batch["fast_state"], batch["fast_action"])
        weights, loss = self.state(rows, error[:, :own].detach().abs(), batch["progress"])
        if self.state.learned:
            self.learner.optimizers["weights"].minimize(loss)
        self.metrics["critic/weights_spread"].copy_(weights.std(1).mean())
        return (losses * nn.functional.pad(weights, (0, 0, 0, losses.shape[-2] - own), value=1)).mean()


def build_sampler(
    learner: Replaying, config: WeightsConfig, critics: int, encode_action: Encode = lambda action: action
) -> UniformSampler:
    is_weighted = config.discor or config.priority > 0 or config.lfiw != "none" or config.tper != "none"
    return WeightedSampler(learner, config, critics, encode_action) if is_weighted else UniformSampler(learner)
