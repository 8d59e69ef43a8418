"""Proximal policy optimization (Schulman et al., 2017), with a critic that may see more than the actor."""

import math
from functools import partial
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
from simreal.learners.descent import descend
from simreal.learners.schedules import adapt_to_kl, linear
from simreal.networks.action_statistics import ActionStatistics, compute_action_statistics
from simreal.networks.exploration import CategoricalExploration, GaussianExploration
from simreal.networks.mlp import Activation, Critic, Policy
from simreal.networks.normalizer import RewardNormalizer
from simreal.settings import Fraction
from simreal.threads import side_by_side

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


def value_loss(value: Tensor, target: Tensor) -> Tensor:
    return 0.5 * nn.functional.mse_loss(value, target)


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
        self.optimizers = {
            name: torch.optim.Adam(self.modules[name].parameters(), lr=self.lr, eps=1e-5, fused=True)
            for name in ("policy", "critic")
        }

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

        def policy_loss(batch: StepSequence) -> Tensor:
            return self._policy_loss(batch, compute_action_statistics(batch, self.policy), clip)

        def critic_loss(batch: StepSequence) -> Tensor:
            return value_loss(self.critic(batch.state), batch.value_target)

        # Actor and critic share no weights, so each descends its own loss, at the same time.
        norms = []
        for _ in range(config.epochs):
            batches = list(steps.batches(math.ceil(steps.reward.numel() / config.minibatches), self.generator))
            norms.append(
                side_by_side(
                    partial(descend, policy_loss, batches, self.optimizers["policy"], config.max_grad_norm),
                    partial(descend, critic_loss, batches, self.optimizers["critic"], config.max_grad_norm),
                )
            )

        metrics = self._report(clip)
        for name, per_epoch in zip(self.optimizers, zip(*norms, strict=True), strict=True):
            metrics[f"grad_norm/{name}"] = torch.stack(per_epoch).mean()
        if config.lr_schedule == "adaptive":
            self.lr.copy_(adapt_to_kl(self.lr, metrics["policy/kl"], config.target_kl))
        # Only now: with other statistics than it acted on, the ratio would not have started at 1.
        if config.normalize_observations:
            self.policy.normalizer.update(steps.observation)
        return metrics

    def _policy_loss(self, steps: StepSequence, statistics: ActionStatistics, clip: float) -> Tensor:
        loss = clipped_surrogate((statistics.log_prob - steps.old_log_prob).exp(), steps.advantage, clip)
        return loss - self.config.entropy_weight * statistics.entropy.mean() if self.config.entropy_weight else loss

    @torch.no_grad()
    def _report(self, clip: float) -> dict[str, Tensor]:
        """Losses before and after are on the same steps and the same advantages."""
        steps, after = self.steps, compute_action_statistics(self.steps, self.policy)
        policy_loss = self._policy_loss(steps, after, clip)
        critic_loss = value_loss(self.critic(steps.state), steps.value_target)
        unexplained = (steps.value_target - self.value).var(correction=0)
        metrics = {
            "loss/before": self._policy_loss(steps, self.behaviour, clip) + value_loss(self.value, steps.value_target),
            "loss/after": policy_loss + critic_loss,
            "loss/policy": policy_loss,
            "loss/value": critic_loss,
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
            "optimizers": {name: optimizer.state_dict() for name, optimizer in self.optimizers.items()},
            "lr": self.lr,
            "running_return": self.reward_normalizer.running_return,
            "rng": self.generator.get_state(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.load_weights(state["weights"])
        self.lr.copy_(state["lr"])
        for name, optimizer in self.optimizers.items():
            optimizer.load_state_dict(state["optimizers"][name])
            optimizer.param_groups[0]["lr"] = self.lr
        self.reward_normalizer.running_return = state["running_return"]
        self.generator.set_state(state["rng"])

    def load_weights(self, weights: dict[str, Tensor]) -> None:
        self.modules.load_state_dict(weights)
