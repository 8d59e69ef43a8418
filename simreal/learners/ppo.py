"""Proximal policy optimization (Schulman et al., 2017), with a critic that may see more than the actor."""

import math
from typing import Annotated, Any, Literal

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.distributions import kl_divergence

from simreal.experience.returns import gae
from simreal.experience.step_sequence import StepSequence
from simreal.interface.mirror import find_reflection
from simreal.interface.observer import Observer, Tensors
from simreal.learners.base import LearnerConfig
from simreal.learners.schedules import adapt_to_kl, linear
from simreal.networks.action_statistics import ActionStatistics, compute_action_statistics
from simreal.networks.exploration import CategoricalExploration, GaussianExploration
from simreal.networks.mlp import Activation, Critic, Policy
from simreal.networks.normalizer import RewardNormalizer
from simreal.settings import Fraction

Layers = Annotated[list[Annotated[int, Field(ge=1, le=4096)]], Field(max_length=16)]


class PPOConfig(LearnerConfig):
    epochs: PositiveInt = 4
    minibatches: PositiveInt = 8
    gamma: Fraction = 0.99
    lam: Fraction = 0.95
    lr: PositiveFloat = 1e-3
    lr_schedule: Literal["constant", "linear", "adaptive"] = "linear"
    target_kl: PositiveFloat = 0.02
    clip: PositiveFloat = 0.2
    clip_schedule: Literal["constant", "linear"] = "constant"
    final_share: Fraction = 0.05
    """Where a linear schedule ends, as a share of its start."""
    value_weight: NonNegativeFloat = 0.5
    entropy_weight: NonNegativeFloat = 0.0
    max_grad_norm: PositiveFloat = 1.0
    hidden: Layers = Field(default=[64, 64])
    critic_hidden: Layers | None = None
    activation: Activation = "relu"
    initial_std: PositiveFloat = 0.5
    state_dependent_std: bool = False
    symmetric: bool = False
    """Make the actor obey the task's left-right symmetry."""
    critic_sees: list[Literal["observation", "privileged", "domain"]] = Field(
        default=["observation", "privileged"], min_length=1
    )
    normalize_observations: bool = True
    normalize_rewards: bool = True


def clipped_surrogate(ratio: Tensor, advantage: Tensor, clip: float) -> Tensor:
    """-mean(min(ρ A, clip(ρ, 1 - ε, 1 + ε) A))."""
    return -torch.minimum(ratio * advantage, ratio.clamp(1 - clip, 1 + clip) * advantage).mean()


class PPO:
    Config = PPOConfig

    def __init__(self, config: PPOConfig, view: Tensors, observer: Observer, seed: int) -> None:
        self.config = config
        self.generator = torch.Generator().manual_seed(seed)
        (worlds, inputs), outputs = view["observation"].shape, observer.interface.outputs
        exploration = (
            CategoricalExploration(outputs.choices)
            if outputs.choices
            else GaussianExploration(len(outputs.names), config.initial_std, config.state_dependent_std)
        )
        reflection = find_reflection(observer) if config.symmetric else None
        self.policy = Policy(inputs, config.hidden, config.activation, exploration, self.generator, reflection)
        critic_inputs = sum(view[name].shape[1] for name in config.critic_sees)
        self.critic = Critic(critic_inputs, config.critic_hidden or config.hidden, config.activation, self.generator)
        self.reward_normalizer = RewardNormalizer(worlds, config.gamma)
        self.modules = nn.ModuleDict({"policy": self.policy, "critic": self.critic, "reward": self.reward_normalizer})
        self.lr = torch.tensor(config.lr)
        self.parameters = {name: list(self.modules[name].parameters()) for name in ("policy", "critic")}
        self.optimizer = torch.optim.Adam(self.modules.parameters(), lr=self.lr, eps=1e-5, fused=True)

    def act(self, view: Tensors) -> Tensors:
        return {"action": self.policy.sample(view["observation"], self.generator)}

    @torch.no_grad()
    def observe(self, steps: StepSequence) -> None:
        config = self.config
        state = torch.cat([steps[name] for name in config.critic_sees], -1)
        next_state = torch.cat([steps[name if name == "domain" else f"next_{name}"] for name in config.critic_sees], -1)
        if config.normalize_observations:
            self.critic.normalizer.update(state)
        reward = self.reward_normalizer(steps.reward, steps.done) if config.normalize_rewards else steps.reward
        value, next_value = self.critic(state), self.critic(next_state)
        advantage = gae(reward, value, next_value, steps.terminated, steps.truncated, config.gamma, config.lam)

        self.behaviour, self.value = compute_action_statistics(steps, self.policy), value
        self.steps = steps.select().with_fields(
            state=state,
            old_log_prob=self.behaviour.log_prob,
            value_target=value + advantage,
            advantage=(advantage - advantage.mean()) / (advantage.std(correction=0) + 1e-8),
        )

    def update(self, progress: float) -> dict[str, Tensor]:
        config, steps = self.config, self.steps
        clip = linear(config.clip, config.final_share, progress) if config.clip_schedule == "linear" else config.clip
        if config.lr_schedule == "linear":
            self.lr.fill_(linear(config.lr, config.final_share, progress))

        norms: dict[str, list[Tensor]] = {name: [] for name in self.parameters}
        for _ in range(config.epochs):
            for batch in steps.batches(math.ceil(steps.reward.numel() / config.minibatches), self.generator):
                statistics = compute_action_statistics(batch, self.policy)
                loss, _, _ = self._loss(batch, statistics, self.critic(batch.state), clip)
                self.optimizer.zero_grad()
                loss.backward()
                # Clipped apart, or a surprised critic would shrink the actor's step.
                for name, parameters in self.parameters.items():
                    norms[name].append(nn.utils.clip_grad_norm_(parameters, config.max_grad_norm, foreach=True))
                self.optimizer.step()

        metrics = self._report(clip) | {f"grad_norm/{name}": torch.stack(each).mean() for name, each in norms.items()}
        if config.lr_schedule == "adaptive":
            self.lr.copy_(adapt_to_kl(self.lr, metrics["policy/kl"], config.target_kl))
        # Only now: with other statistics than it acted on, the ratio would not have started at 1.
        if config.normalize_observations:
            self.policy.normalizer.update(steps.observation)
        return metrics

    def _loss(
        self, steps: StepSequence, statistics: ActionStatistics, value: Tensor, clip: float
    ) -> tuple[Tensor, Tensor, Tensor]:
        policy_loss = clipped_surrogate((statistics.log_prob - steps.old_log_prob).exp(), steps.advantage, clip)
        value_loss = nn.functional.mse_loss(value, steps.value_target)
        loss = policy_loss + self.config.value_weight * value_loss
        if self.config.entropy_weight:
            loss = loss - self.config.entropy_weight * statistics.entropy.mean()
        return loss, policy_loss, value_loss

    @torch.no_grad()
    def _report(self, clip: float) -> dict[str, Tensor]:
        """Losses before and after are on the same steps and the same advantages."""
        steps, after = self.steps, compute_action_statistics(self.steps, self.policy)
        loss_after, policy_loss, value_loss = self._loss(steps, after, self.critic(steps.state), clip)
        unexplained = (steps.value_target - self.value).var(correction=0)
        metrics = {
            "loss/before": self._loss(steps, self.behaviour, self.value, clip)[0],
            "loss/after": loss_after,
            "loss/policy": policy_loss,
            "loss/value": value_loss,
            "policy/kl": kl_divergence(self.behaviour.distribution, after.distribution).mean(),
            "policy/entropy": after.entropy.mean(),
            "policy/clipped_share": (((after.log_prob - steps.old_log_prob).exp() - 1).abs() > clip).float().mean(),
            "critic/explained_variance": 1 - unexplained / (steps.value_target.var(correction=0) + 1e-8),
            "schedule/lr": self.lr.clone(),
            "schedule/clip": torch.tensor(clip),
        }
        if isinstance(self.policy.exploration, GaussianExploration):
            metrics["policy/std"] = after.distribution.stddev.mean()
        return metrics

    def state_dict(self) -> dict[str, Any]:
        return {
            "weights": self.modules.state_dict(),
            "optimizer": self.optimizer.state_dict(),
            "running_return": self.reward_normalizer.running_return,
            "rng": self.generator.get_state(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.load_weights(state["weights"])
        self.optimizer.load_state_dict(state["optimizer"])
        self.lr = self.optimizer.param_groups[0]["lr"]
        self.reward_normalizer.running_return = state["running_return"]
        self.generator.set_state(state["rng"])

    def load_weights(self, weights: dict[str, Tensor]) -> None:
        self.modules.load_state_dict(weights)
