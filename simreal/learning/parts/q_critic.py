"""The parts of an off-policy actor-critic. A state is the actor's input, followed by what only the critic sees."""

from collections.abc import Callable, Hashable
from functools import partial

import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor

from simreal.control.actor import Input, join
from simreal.control.observer import Tensors
from simreal.learning import losses
from simreal.learning.learner import Inputs, Layers, QEstimate, widths
from simreal.learning.networks.network import Architecture, Widths
from simreal.learning.networks.twin_critic import TwinCritic
from simreal.learning.replaying import CategoricalConfig, ReplayConfig, Replaying

Loss = Callable[[Tensors, torch.Generator], tuple[Tensor, Tensors]]  # of a batch, with rows to report
Value = Callable[[Tensor, Tensor], Tensor]  # of a state and an action

_GRADIENT = "gradient "


class QCriticConfig(CategoricalConfig, ReplayConfig):
    critic_lr: PositiveFloat | None = None
    actor_every: PositiveInt = 1
    """The critic takes this many steps for each of the actor's."""
    critic_hidden: Layers | None = None
    critic_layer_norm: bool = True
    critic_sees: Inputs = Field(default=["observation", "privileged"])
    """Besides all that the actor sees."""

    @property
    def critic_lr_multiplier(self) -> float:
        return (self.critic_lr or self.lr) / self.lr

    def state_widths(self, view: Tensors, actor_sees: list[Input]) -> Widths:
        return widths(view, list(dict.fromkeys([*actor_sees, *self.critic_sees])), "critic_sees")

    def actor_is_due(self, updates: int) -> bool:
        return updates % self.actor_every == 0

    def phase(self, updates: int) -> Hashable:
        return self.actor_is_due(updates)


def add_critic(learner: Replaying, config: QCriticConfig, count: int = 2) -> TwinCritic:
    """Give a learner Q networks, their target networks and their optimizer."""
    layers = Architecture(config.hidden if config.critic_hidden is None else config.critic_hidden, config.activation)
    critic = TwinCritic(
        learner.state, learner.action_size, layers, config.critic_layer_norm, learner.generator, count, config.support
    )
    learner.mixed_networks.append(critic)
    learner.add_module("q", critic)
    learner.add_optimizer("critic", {critic.online: config.critic_lr_multiplier})
    learner.normalizers.append(critic.normalizer)
    learner.parallel_jobs = 2 if config.actor_every == 1 else 1
    return critic


def minimize_both(learner: Replaying, config: QCriticConfig, batch: Tensors, critic: Loss, actor: Loss) -> Tensors:
    """Step the critic, and the actor if it is due. Both gradients come first, so that each can have a core."""

    def differentiate(name: str, loss_of: Loss, generator: torch.Generator, batch: Tensors) -> Tensors:
        loss, rows = loss_of(batch, generator)
        gradients = learner.optimizers[name].gradients(loss)
        reported = {key: values.detach() for key, values in rows.items()}
        return reported | {f"{_GRADIENT}{index}": gradient for index, gradient in enumerate(gradients)}

    due = {"critic": (critic, learner.rng)}
    if config.actor_is_due(learner.updates):
        due["actor"] = actor, learner.actor_rng
    phase = config.phase(learner.updates)
    jobs = [partial(learner.run_traced, (name, phase), partial(differentiate, name, *due[name]), batch) for name in due]
    reported: Tensors = {}
    for name, results in zip(due, learner.run_jobs(jobs), strict=True):
        optimizer = learner.optimizers[name]
        optimizer.apply_gradients([results.pop(f"{_GRADIENT}{index}") for index in range(len(optimizer.parameters))])
        reported |= results
    return reported


def td_losses(critic: TwinCritic, batch: Tensors, next_value: Tensor) -> tuple[Tensor, Tensors]:
    """Each Q_k(s, a)'s loss against y = r + γ V(s'), as [critics, rows, 1]; and Q and its error, as [rows, critics]."""
    target = losses.td_target(batch["reward"], batch["discount"], next_value)
    q, row_losses = critic.fit(batch["state"], batch["action"], target)
    return row_losses, {"q": q[..., 0].T, "error": q[..., 0].T.detach() - target}


def q_estimate(
    learner: Replaying, critic: TwinCritic, view: Tensors, action: Tensor, bonus: Tensor | None = None
) -> QEstimate:
    scale = learner.config.reward_scale
    value = critic(join(view, learner.state), action).mean(0)[:, 0] / scale
    return QEstimate(action, value, torch.zeros_like(value) if bonus is None else bonus[:, 0] / scale, view["memory"])
