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
from simreal.learning.networks.twin_critic import TwinCritic, polyak_update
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


def minimize_both(
    learner: Replaying,
    config: QCriticConfig,
    batch: Tensors,
    critic: Loss,
    actor: Loss,
    polyak: TwinCritic | None = None,
) -> Tensors:
    """Step the critic, and the actor if it is due. The target networks of `polyak` then follow.

    Both gradients come before either step, so that each network can have a core.
    """

    def differentiate(name: str, batch: Tensors) -> Tensors:
        loss_of, generator = due[name]
        loss, rows = loss_of(batch, generator)
        gradients = learner.optimizers[name].gradients(loss)
        reported = {key: values.detach() for key, values in rows.items()}
        return reported | {f"{_GRADIENT}{index}": gradient for index, gradient in enumerate(gradients)}

    def descend(name: str, gradients: Tensors) -> Tensors:
        learner.optimizers[name].apply_gradients(gradients.values())
        if polyak is not None and name == "critic":
            polyak_update(polyak.target, polyak.online, config.tau)
        return {}

    def side_by_side(stage: Callable[[str, Tensors], Tensors], inputs: list[Tensors]) -> list[Tensors]:
        steps = {(stage.__name__, name, config.phase(learner.updates)): partial(stage, name) for name in due}
        jobs = zip(steps.items(), inputs, strict=True)
        return learner.run_jobs([partial(learner.run_traced, key, step, rows) for (key, step), rows in jobs])

    due = {"critic": (critic, learner.rng)}
    if config.actor_is_due(learner.updates):
        due["actor"] = actor, learner.actor_rng
    results = side_by_side(differentiate, [batch] * len(due))
    side_by_side(descend, [{key: each.pop(key) for key in list(each) if _GRADIENT in key} for each in results])
    return {key: rows for each in results for key, rows in each.items()}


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
