"""Deep Q-learning (Mnih et al., 2015), double and duelling. With atoms, it is C51 (Bellemare et al., 2017).

y = r + γ Q'(s', argmax over a of Q(s', a))
"""

from copy import deepcopy

import torch
from pydantic import Field, PositiveFloat
from torch import Tensor, nn

from simreal._util.errors import SimrealError
from simreal._util.settings import Fraction
from simreal.control.actor import join
from simreal.control.observer import Observer, Tensors
from simreal.learning import losses
from simreal.learning.learner import Inputs, Layers, Learner, QEstimate, widths
from simreal.learning.networks.network import Architecture
from simreal.learning.networks.q_network import QNetwork
from simreal.learning.networks.twin_critic import polyak_update
from simreal.learning.parts.replay_weights import WeightsConfig, build_sampler
from simreal.learning.replaying import CategoricalConfig, DataConfig, ReplayConfig, Replaying

MAX_VALUES = 100_000


class DiscreteConfig(ReplayConfig):
    """The settings of a Q network and of ε-greedy exploration, which R2D1 has too."""

    actor_sees: Inputs = Field(default=["observation"])
    levels: int = Field(default=3, ge=2, le=255)
    """The values that each continuous action takes, evenly from -1 to 1."""
    double: bool = True
    duelling: bool = True
    final_epsilon: Fraction = 0.02
    exploring_share: float = Field(default=0.3, gt=0, le=1)
    """The share of the budget over which ε falls from 1."""
    max_grad_norm: PositiveFloat = 10.0
    hidden: Layers = Field(default=[128, 128])

    def epsilon(self, progress: float) -> float:
        return max(self.final_epsilon, 1 - progress / self.exploring_share)

    def add_q_networks(
        self, learner: Learner, view: Tensors, observer: Observer, architecture: Architecture, support: Tensor | None
    ) -> tuple[QNetwork, QNetwork]:
        """Give a learner a Q network, a target network that shares its normalizer, and an optimizer."""
        outputs = observer.interface.outputs
        inputs = widths(view, self.actor_sees, "actor_sees")
        count = (outputs.choices or self.levels) * outputs.action_size * (1 if support is None else len(support))
        if count > MAX_VALUES:
            raise SimrealError(
                f"This needs {count:,} values in each state, and the limit is {MAX_VALUES:,}. Lower algo.levels."
            )
        online = QNetwork(inputs, outputs, self.levels, self.duelling, support, architecture, learner.generator)
        target = deepcopy(online).requires_grad_(False)
        target.network.normalizer = online.network.normalizer
        learner.add_optimizer("critic", {learner.add_module("q_policy", online): 1.0})
        return online, learner.add_module("q_target", target)


class DQNConfig(CategoricalConfig, DataConfig, WeightsConfig, DiscreteConfig):
    pass


class DQN(Replaying):
    Config = DQNConfig
    config: DQNConfig
    policy: QNetwork

    def __init__(self, config: DQNConfig, view: Tensors, observer: Observer, seed: int) -> None:
        state = widths(view, config.actor_sees, "actor_sees")
        super().__init__(config, view, seed, state, observer.interface.outputs.action_size)
        architecture = Architecture(config.hidden, config.activation)
        self.policy, self.target = config.add_q_networks(self, view, observer, architecture, config.support)
        self.normalizers.append(self.policy.network.normalizer)
        self.sampler = build_sampler(self, config, critics=1, encode_action=self.one_hot)

    def act(self, view: Tensors) -> Tensors:
        epsilon = self.config.epsilon(self.progress if self.starts_at_random and self.own_rows else 1)
        return self.policy.explore(view, 1 if self.acts_at_random else epsilon, self.rng)

    def one_hot(self, action: Tensor) -> Tensor:
        levels = torch.arange(self.policy.levels, device=self.device)
        return (self.policy.choices_of(action)[..., None] == levels).flatten(1).float()

    def gradient_step(self, batch: Tensors) -> Tensors:
        online = self.policy
        no_memory = batch["state"][:, :0]
        with torch.no_grad():
            later, _ = self.target.heads(batch["next_state"], no_memory)
            best = online.greedy(online.heads(batch["next_state"], no_memory)[0] if self.config.double else later)
            later = online.at(later, best)
        returns = losses.td_target(batch["reward"], batch["discount"], later if online.atoms == 1 else online.support)
        now = online.at(online.heads(batch["state"], no_memory)[0], online.choices_of(batch["action"]))
        reported = {"q": online.expected(now.detach())}
        if online.atoms == 1:
            row_losses = nn.functional.huber_loss(now, returns, reduction="none")
            reported["error"] = reported["q"] - returns
        else:
            target = losses.categorical_projection(later.softmax(1), returns, online.support)
            row_losses = -(target * now.log_softmax(1)).sum(1, keepdim=True)
            reported["error"] = reported["q"] - target @ online.support[:, None]
            reported["critic/at_the_ends"] = target[:, 0] + target[:, -1]
        loss = self.sampler.mean(row_losses, reported["error"][None], batch, lambda: online.action_of(best))
        self.optimizers["critic"].minimize_clipped(loss, self.config.max_grad_norm)
        polyak_update(self.target, online, self.config.tau)
        return reported

    def q_values(self, view: Tensors, generator: torch.Generator) -> QEstimate:
        heads, memory = self.policy.heads(join(view, self.state), view["memory"])
        best = self.policy.greedy(heads)
        value = self.policy.expected(self.policy.at(heads, best))[:, 0] / self.config.reward_scale
        return QEstimate(self.policy.action_of(best), value, torch.zeros_like(value), memory)
