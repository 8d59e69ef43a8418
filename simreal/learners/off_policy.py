"""What learners share that fit twin critics to replayed steps, and improve a stochastic policy against them."""

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any, Self

import torch
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator
from torch import Tensor, nn

from simreal.errors import SimrealError
from simreal.experience.replay import Replay, n_step_windows
from simreal.experience.step_sequence import StepSequence
from simreal.interface.actor import Input, join, join_next
from simreal.interface.observer import Observer, Tensors
from simreal.learners.base import Inputs, Layers, Learner, LearnerConfig, widths
from simreal.learners.descent import gradients_of, step_with
from simreal.learners.schedules import linear
from simreal.networks.layers import Activation
from simreal.networks.normalizer import Normalizer
from simreal.networks.twin_critic import TwinCritic, trail
from simreal.settings import Fraction
from simreal.threads import Crew, crew

_BATCHES_REPORTED = 16


class OffPolicyConfig(LearnerConfig):
    horizon: PositiveInt = 16
    steps_per_update: PositiveFloat = 8
    """Steps collected, over all worlds, for each step of descent."""
    batch_size: int = Field(default=256, ge=1, le=65_536)
    replay_size: PositiveInt = 500_000
    warmup_steps: NonNegativeInt = 5_000
    """So many steps are taken at random, before any update."""
    gamma: Fraction = 0.99
    n_step: int = Field(default=3, ge=1, le=64)
    reward_scale: PositiveFloat = 1.0
    lr: PositiveFloat = 1e-3
    critic_lr: PositiveFloat | None = None
    final_share: Fraction = 1.0
    """Where the rates end, as a share of their start. They fall linearly."""
    tau: float = Field(default=0.01, gt=0, le=1)
    actor_every: PositiveInt = 1
    """The critic takes this many steps for each of the actor's."""
    temperature: PositiveFloat = 0.1
    temperature_lr: float = Field(default=3e-3, ge=0)
    """0 keeps the temperature fixed."""
    hidden: Layers = Field(default=[256, 256])
    activation: Activation = "relu"
    critic_hidden: Layers | None = None
    critic_layer_norm: bool = True
    critic_sees: Inputs = Field(default=["observation", "privileged"])
    """Besides all that the actor sees."""
    normalize_observations: bool = True

    @model_validator(mode="after")
    def _check_replay(self) -> Self:
        if self.replay_size < self.batch_size:
            raise SimrealError("replay_size is less than one batch. Raise it, or lower batch_size.")
        return self


class OffPolicy(Learner):
    """A state is the actor's input, followed by what only the critic sees. A batch's fields are [rows, width].

    A learner keeps its policy and temperatures, gives them to `optimize`, and adds the abstract methods.
    """

    config: OffPolicyConfig
    actor_normalizer: Normalizer

    def __init__(
        self, config: OffPolicyConfig, view: Tensors, observer: Observer, seed: int, sees: list[Input], action: int
    ) -> None:
        if observer.interface.outputs.choices:
            raise SimrealError(f"algo={config.name} needs continuous actions, and this task's are discrete. Use ppo.")
        super().__init__(view, seed, config.lr)
        self.config = config
        self.state = widths(view, list(dict.fromkeys([*sees, *config.critic_sees])), "critic_sees")
        hidden = config.hidden if config.critic_hidden is None else config.critic_hidden
        self.critic = self.keep(
            "q", TwinCritic(self.state, action, hidden, config.activation, config.critic_layer_norm, self.generator)
        )
        self.adam("critic", [(self.critic.online, (config.critic_lr or config.lr) / config.lr)])
        size = sum(self.state.values())
        columns = {"state": size, "action": action, "reward": 1, "discount": 1, "next_state": size}
        self.replay = Replay(config.replay_size, columns, self.device)
        self.reserved_bytes = self.replay.nbytes
        self.longest_window = config.n_step
        self.tail: Tensors = {}
        """The latest steps, whose windows are not yet complete."""
        self.steps_seen = self.updates = 0

    def optimize(self, actor: nn.Module, *temperatures: nn.Module) -> None:
        pace = self.config.temperature_lr / self.config.lr
        self.adam("actor", [(actor, 1.0), *((each, pace) for each in temperatures)])

    @property
    def warming_up(self) -> bool:
        return self.steps_seen < self.config.warmup_steps

    def at_random(self, *shape: int) -> Tensor:
        return (2 * torch.rand(shape, generator=self.generator) - 1).to(self.device)

    @abstractmethod
    def next_value(self, state: Tensor, generator: torch.Generator) -> Tensor:
        """The soft value under the target critics."""

    @abstractmethod
    def actor_loss(self, state: Tensor, generator: torch.Generator) -> tuple[Tensor, Tensors]:
        """With the temperatures' losses added; and what to report."""

    def describe(self, steps: StepSequence) -> Tensors:
        """The "action" as the critic takes it, where windows are "cut" and where they "may_end", and any changes."""
        return {"action": steps.action, "cut": steps.truncated, "may_end": torch.ones_like(steps.truncated)}

    @torch.no_grad()
    def observe(self, steps: StepSequence) -> None:
        config = self.config
        fresh = {"state": join(steps.fields, self.state), "next_state": join_next(steps.fields, self.state)}
        fresh |= {"reward": config.reward_scale * steps.reward, "terminated": steps.terminated} | self.describe(steps)
        self.steps_seen += steps.reward.numel()
        self.latest = fresh
        if config.normalize_observations:
            self.critic.normalizer.update(fresh["state"])
            self.actor_normalizer.update(fresh["state"][..., : len(self.actor_normalizer.shift)])

        run = {name: torch.cat([self.tail[name], rows]) for name, rows in fresh.items()} if self.tail else fresh
        complete = max(0, len(run["reward"]) - self.longest_window + 1)
        self.tail = {name: rows[complete:].clone() for name, rows in run.items()}
        if complete:
            reward, discount, last = n_step_windows(
                run["reward"],
                run["terminated"],
                run["cut"],
                run["may_end"],
                config.gamma,
                config.n_step,
                self.longest_window,
            )
            rows = {name: run[name][:complete] for name in ("state", "action")}
            rows["next_state"] = run["next_state"].take_along_dim(last[..., None], 0)
            self.replay.add(rows | {"reward": reward[..., None], "discount": discount[..., None]})

    def forget_episodes(self) -> None:
        if self.tail:
            self.tail["cut"][-1:] = True

    def update(self, progress: float) -> Tensors:
        config = self.config
        if self.warming_up or not len(self.replay):
            return {}
        self.lr.fill_(linear(config.lr, config.final_share, progress))
        self.apply_rate()
        reports: dict[str, list[Tensor]] = defaultdict(list)
        actors_generator = torch.Generator().manual_seed(int(torch.randint(2**62, (), generator=self.generator)))
        with crew(2 if config.actor_every == 1 and self.device.type == "cpu" else 1) as run:
            for _ in range(max(1, round(self.latest["reward"].numel() / config.steps_per_update))):
                for name, rows in self.descend(self.sample(), actors_generator, run).items():
                    reports[name] = [*reports[name][1 - _BATCHES_REPORTED :], rows]
        return self.report({name: torch.cat(parts) for name, parts in reports.items()})

    def sample(self) -> Tensors:
        return self.replay.sample(self.config.batch_size, self.generator)

    def descend(self, batch: Tensors, actors_generator: torch.Generator, run: Crew) -> Tensors:
        """One step for the critics, and perhaps for the actor. Both gradients come first, so each can have a core."""
        jobs = [partial(self._gradients, "critic", self.critic_loss, batch, self.generator)]
        if self.updates % self.config.actor_every == 0:
            jobs.append(partial(self._gradients, "actor", self.actor_loss, batch["state"], actors_generator))
        results = {"state": batch["state"]}
        for optimizer, gradients, metrics in run(jobs):
            step_with(gradients, optimizer)
            results |= metrics
        trail(self.critic.target, self.critic.online, self.config.tau)
        self.updates += 1
        return results

    def _gradients(
        self, name: str, loss_of: Callable[..., tuple[Tensor, Tensors]], *arguments: Any
    ) -> tuple[torch.optim.Optimizer, list[Tensor], Tensors]:
        optimizer, (loss, metrics) = self.optimizers[name], loss_of(*arguments)
        return optimizer, gradients_of(loss, optimizer), {name: rows.detach() for name, rows in metrics.items()}

    def critic_loss(self, batch: Tensors, generator: torch.Generator) -> tuple[Tensor, Tensors]:
        with torch.no_grad():
            target = batch["reward"].addcmul(batch["discount"], self.next_value(batch["next_state"], generator))
        values = self.critic(batch["state"], batch["action"])
        error = values - target
        return error.square().mean(), {"q": values[..., 0].T, "error": error[..., 0].T}

    def report(self, batches: Tensors) -> Tensors:
        """From the rows of the last few batches. Names with a slash are the actor's."""
        return {name: values.mean() for name, values in batches.items() if "/" in name} | {
            "loss/critic": batches["error"].square().mean(),
            "critic/td_error": batches["error"].abs().mean(),
            "critic/q": batches["q"].mean(),
            "schedule/lr": self.lr.clone(),
            "histogram/q": batches["q"].amin(1),
            **{f"histogram/action_{index}": each for index, each in enumerate(self.latest["action"].flatten(0, 1).T)},
        }

    def state_dict(self) -> dict[str, Any]:
        counts = {"steps_seen": self.steps_seen, "updates": self.updates}
        return super().state_dict() | counts | {"replay": self.replay.state_dict(), "tail": self.tail}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.steps_seen, self.updates = state["steps_seen"], state["updates"]
        self.replay.load_state_dict(state["replay"])
        self.tail = {name: rows.to(self.device) for name, rows in state["tail"].items()}
