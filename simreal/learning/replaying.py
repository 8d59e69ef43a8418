"""The base of off-policy learners, which learn from a replay buffer: of their own steps, recorded ones, or a mix."""

from abc import abstractmethod
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterator
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from typing import Annotated, Self, cast

import torch
from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator
from torch import Tensor

from simreal._util.errors import SimrealError
from simreal._util.settings import Fraction, KeptAs, Settings
from simreal._util.threads import RunJobs, job_pool, run_in_turn, torch_threads
from simreal.control.actor import join, join_next
from simreal.control.observer import Tensors
from simreal.learning.experience.replay import Windows, n_step_windows
from simreal.learning.experience.step_sequence import StepSequence
from simreal.learning.experience.transitions import Transitions
from simreal.learning.learner import Layers, Learner, LearnerConfig, linear
from simreal.learning.networks.layers import Activation, mixed_precision, tensor_float_32
from simreal.learning.networks.network import Widths
from simreal.learning.networks.normalizer import Normalizer
from simreal.learning.networks.policy import Policy
from simreal.learning.networks.products import HAS_BFLOAT16

_BATCHES_REPORTED = 16
_LEAST_MIXED_WORK = 256 * 128**2  # rows × width²: below this, casting costs more than bfloat16 saves


class ReplayConfig(LearnerConfig):
    horizon: PositiveInt = 16
    steps_per_update: PositiveFloat = 8
    """Steps collected, over all worlds, for each gradient step."""
    batch_size: int = Field(default=256, ge=1, le=65_536)
    replay_size: PositiveInt = 500_000
    warmup_steps: NonNegativeInt = 5_000
    """So many steps are taken before any update: at random, unless the policy came from `init`."""
    gamma: Fraction = 0.99
    n_step: int = Field(default=3, ge=1, le=64)
    reward_scale: PositiveFloat = 1.0
    lr: PositiveFloat = 1e-3
    final_share: Fraction = 1.0
    """Where the learning rates end, as a share of their start. They fall linearly."""
    tau: float = Field(default=0.01, gt=0, le=1)
    hidden: Layers = Field(default=[256, 256])
    activation: Activation = "relu"
    normalize_observations: bool = True
    mixed_precision: bool = True
    """Update large hidden layers in bfloat16, on a CPU that has it; and in TF32 on CUDA."""

    @model_validator(mode="after")
    def _check_replay(self) -> Self:
        if self.replay_size < self.batch_size:
            raise SimrealError("replay_size is less than one batch. Raise it, or lower batch_size.")
        return self

    @property
    def longest_window(self) -> int:
        """The most steps that a backup sums."""
        return self.n_step

    def phase(self, updates: int) -> Hashable:
        """The Python values that steer a gradient step, after so many."""
        return None


class CategoricalConfig(Settings):
    atoms: int = Field(default=1, ge=1, le=1001)
    """With more than one, the critic is categorical."""
    value_range: tuple[float, float] = (-100.0, 100.0)
    """The range of the atoms. It must hold the scaled, discounted returns."""

    @model_validator(mode="after")
    def _check_range(self) -> Self:
        if not self.value_range[0] < self.value_range[1]:
            raise SimrealError("value_range must be [low, high], with low below high.")
        return self

    @property
    def support(self) -> Tensor | None:
        return torch.linspace(*self.value_range, self.atoms) if self.atoms > 1 else None


class DataConfig(Settings):
    data: Annotated[
        list[Path], BeforeValidator(lambda each: [each] if isinstance(each, str | Path) else each), KeptAs("data")
    ] = Field(default=[], max_length=1000)
    """Datasets and deployment logs."""
    data_share: float = Field(default=0.25, gt=0, le=1)
    """The data's share of each batch. At 1, the learner's own steps only show how it is doing."""


class UniformSampler:
    """Samples a learner's replay buffer evenly, and weights every row alike. `replay_weights.py` has the others."""

    needs_own_steps = False

    def __init__(self, learner: "Replaying") -> None:
        self.learner = learner
        self.metrics: Tensors = {}
        self.state = torch.nn.Module()
        """What a checkpoint holds."""

    def add(self, terminated: Tensor, cut: Tensor) -> None:
        """Those steps, [time, world], are about to enter the replay buffer."""

    def batches(self, count: int) -> Iterator[Tensors]:
        return self.learner.replay.batches(count, self.learner.own_rows, self.learner.rng)

    def extra_fields(self) -> Tensors:
        """What `mean` needs in a batch, besides its rows."""
        return {}

    def mean(self, losses: Tensor, error: Tensor, batch: Tensors, next_action: Callable[[], Tensor]) -> Tensor:
        """A critic's loss, from the losses and the TD errors of the rows, [critics, rows, 1]."""
        return losses.mean()


class Replaying(Learner):
    """It fills the replay buffer, and passes batches to the learner's `gradient_step`.

    A state is the parts of a view side by side. A batch's fields are [rows, width], with recorded rows last.
    """

    config: ReplayConfig
    needs_data = False
    needs_rewards = True

    def __init__(
        self, config: ReplayConfig, view: Tensors, seed: int, state: Widths, action: int, copies: int = 0
    ) -> None:
        """`transitions` adds so many `copies` to the worlds."""
        super().__init__(view, seed, config.lr)
        self.config = config
        self.state = state
        self.state_size = sum(state.values())
        self.action_size = action
        self.stored_worlds = self.worlds + copies
        ahead = config.longest_window * self.stored_worlds
        self.replay = Transitions(config.replay_size, self.state_size, action, ahead, self.device)
        self.reserved_bytes = self.replay.nbytes
        self.sampler = UniformSampler(self)
        self.normalizers: list[Normalizer] = []
        """Each reads the start of a state. The first reads all of it."""
        self.tail: Tensors = {}
        """The latest steps, whose n-step windows are not yet complete."""
        self.recorded: Transitions | None = None
        self.own_rows = config.batch_size
        self.steps_seen = self.updates = 0
        self.parallel_jobs = 1
        self.mixed_networks: list[torch.nn.Module] = []
        self.run_jobs: RunJobs = run_in_turn
        self.checkpointed += ["steps_seen", "updates", "progress", "starts_at_random", "replay", "tail", "weighing"]

    def learn_from(self, steps: StepSequence, share: float) -> None:
        """Take that share of each batch from recorded episodes, which lie end to end in one world."""
        n_step = self.config.n_step
        self.own_rows = int((1 - share) * self.config.batch_size)
        if self.sampler.needs_own_steps and not self.own_rows:
            raise SimrealError(
                "Replay weights are for a learner's own steps. Lower algo.data_share, or leave them out."
            )
        fields = self.transitions(steps.to(self.device))
        self._update_normalizers(fields["state"])
        padded = {name: torch.cat([rows, *[rows[-1:]] * (n_step - 1)]) for name, rows in fields.items()}
        self.recorded = Transitions(len(steps), self.state_size, self.action_size, n_step, self.device)
        self.recorded.add(padded, self._windows(padded))
        self.reserved_bytes = self.replay.nbytes * bool(self.own_rows)

    @property
    def weighing(self) -> torch.nn.Module:
        return self.sampler.state

    @property
    def warming_up(self) -> bool:
        return self.own_rows > 0 and self.steps_seen < self.config.warmup_steps

    @property
    def acts_at_random(self) -> bool:
        return self.warming_up and self.starts_at_random

    def uniform(self, *shape: int) -> Tensor:
        return 2 * torch.rand(shape, generator=self.rng, device=self.device) - 1

    def act(self, view: Tensors) -> Tensors:
        """A learner whose policy is not a `Policy` overrides this."""
        if self.acts_at_random:
            return {"action": self.uniform(len(view["observation"]), self.action_size)}
        policy = cast(Policy, self.policy)
        return {"action": policy.exploration.sample(policy.output(join(view, policy.sees)), self.rng)}

    def transitions(self, steps: StepSequence) -> Tensors:
        """What the replay buffer keeps. An n-step window must end where it is "cut", and can where it "may_end"."""
        fields = {"state": join(steps.fields, self.state), "next_state": join_next(steps.fields, self.state)}
        fields |= {"reward": self.config.reward_scale * steps.reward, "terminated": steps.terminated}
        return fields | {"action": steps.action, "cut": steps.truncated, "may_end": torch.ones_like(steps.truncated)}

    def _update_normalizers(self, states: Tensor) -> None:
        if self.config.normalize_observations:
            for normalizer in self.normalizers:
                normalizer.update(states[..., : normalizer.size])

    def _windows(self, run: Tensors) -> Windows:
        flags = run["terminated"], run["cut"], run["may_end"]
        return n_step_windows(run["reward"], *flags, self.config.gamma, self.config.n_step, self.config.longest_window)

    @torch.no_grad()
    def observe(self, steps: StepSequence) -> None:
        self.latest = fresh = self.transitions(steps)
        self.steps_seen += steps.reward.numel()
        if not self.own_rows:
            return
        self._update_normalizers(fresh["state"])
        run = {name: torch.cat([self.tail[name], rows]) for name, rows in fresh.items()} if self.tail else fresh
        complete = max(0, len(run["reward"]) - self.config.longest_window + 1)
        self.tail = {name: rows[complete:].clone() for name, rows in run.items()}
        if complete:
            self.sampler.add(run["terminated"][:complete], run["cut"][:complete])
            self.replay.add(run, self._windows(run))

    def forget_episodes(self) -> None:
        if self.tail:
            self.tail["cut"][-1:] = True
            self.replay.break_off(self.stored_worlds)

    def batches(self, count: int) -> Iterator[Tensors]:
        for batch in self.sampler.batches(count) if self.own_rows else ({} for _ in range(count)):
            if self.recorded:
                recorded = self.recorded.sample(self.config.batch_size - self.own_rows, self.rng)
                batch |= {name: torch.cat([batch[name], rows]) if batch else rows for name, rows in recorded.items()}
            yield batch | self.sampler.extra_fields()

    def update(self, progress: float) -> Tensors:
        config = self.config
        self.progress = progress
        if self.warming_up or (self.own_rows and not len(self.replay)):
            return {}
        self.lr.fill_(linear(config.lr, config.final_share, progress))
        self.apply_lr()
        self.seed_from_generator(self.actor_rng)
        reports: dict[str, deque[Tensor]] = defaultdict(partial(deque, maxlen=_BATCHES_REPORTED))
        # A small layer's product takes less time than sharing it between threads does.
        is_small = config.batch_size * max(config.hidden, default=0) ** 2 <= 2**20
        threads = 1 if is_small and self.parallel_jobs == 1 else None
        jobs = self.parallel_jobs if self.can_use_threads else 1
        with torch_threads(threads), self.precision(), job_pool(jobs) as self.run_jobs:
            for batch in self.batches(self.updates_due()):
                for name, rows in self.run_step(config.phase(self.updates), self.gradient_step, batch).items():
                    reports[name].append(rows)
                self.updates += 1
        return self.report({name: torch.cat(list(parts)) for name, parts in reports.items()})

    @property
    def fresh_steps(self) -> int:
        return len(self.latest["reward"]) * self.worlds

    def updates_due(self) -> int:
        return max(1, round(self.fresh_steps / self.config.steps_per_update))

    def precision(self) -> AbstractContextManager[None]:
        config = self.config
        if config.mixed_precision and self.device.type == "cuda":
            return tensor_float_32()
        pays = HAS_BFLOAT16 and config.batch_size * max(config.hidden, default=0) ** 2 >= _LEAST_MIXED_WORK
        is_mixed = config.mixed_precision and pays and self.device.type == "cpu"
        return mixed_precision(self.mixed_networks if is_mixed else [], fused=True)

    @abstractmethod
    def gradient_step(self, batch: Tensors) -> Tensors:
        """Returns rows to report."""

    def report(self, rows: Tensors) -> Tensors:
        """Metrics from the rows of the last few batches. Those whose names have a slash are simply averaged."""
        metrics = {name: values.mean() for name, values in rows.items() if "/" in name}
        if "q" in rows:
            metrics |= {"loss/critic": rows["error"].square().mean(), "critic/td_error": rows["error"].abs().mean()}
            metrics |= {"critic/q": rows["q"].mean(), "histogram/q": rows["q"].amin(1)}
        metrics |= {name: value.nan_to_num() for name, value in self.sampler.metrics.items()}
        metrics["schedule/lr"] = self.lr.clone()
        actions = self.latest["action"].flatten(0, 1).T.float()
        return metrics | {f"histogram/action_{index}": column for index, column in enumerate(actions)}
