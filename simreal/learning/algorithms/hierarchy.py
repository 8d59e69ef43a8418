"""The high level of HSD-3 (Gehring et al., 2021): SAC over a goal space F and a goal g, carried out by frozen skills.

    V(s) = Σ_F π(F | s) [min_k Q_k(s, F, g_F, 0) - β_F L_F] + α (H(π) - ln N),  L_F = the mean log density of g_F

The critic also sees how many steps ago the decision was made, so it learns from every step.
"""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, NamedTuple, Self

import torch
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator
from torch import Tensor, nn

from simreal._util.errors import SimrealError, require_known, unknown
from simreal._util.settings import Fraction, KeptAs
from simreal.control.observer import Observer, Tensors
from simreal.learning.experience.step_sequence import StepSequence
from simreal.learning.learner import Layers
from simreal.learning.networks.exploration import choose
from simreal.learning.networks.network import Architecture
from simreal.learning.networks.skill import HierarchyPolicy, SkillPolicy
from simreal.learning.networks.temperature import Temperature
from simreal.learning.parts.q_critic import QCriticConfig, add_critic, minimize_both, td_losses
from simreal.learning.parts.relabelling import Mirroring
from simreal.learning.parts.skill_file import load_skills
from simreal.learning.replaying import Replaying


class HierarchyConfig(QCriticConfig):
    skills: Annotated[Path, KeptAs("skills.pt")] = Path("simreal:walker_skills.pt")
    """A run of `algo=skills`, or its skills.pt."""
    spaces: list[str] | None = Field(default=None, min_length=1)
    """The goal spaces on offer. By default, all that the skills have."""
    min_reachability: Fraction = 0.08
    """Spaces in which the skills reach a smaller share of their goals are hidden."""
    interval: int = Field(default=5, ge=1, le=64)
    """Steps between decisions."""
    n_step: int = Field(default=1, ge=1, le=64)
    """A backup runs to the first decision that is at least this many steps away."""
    space_draws: int = Field(default=4, ge=2)
    """The actors estimate the sum over spaces from this many draws. With no more spaces than that, it is exact."""
    target_entropy: float = -0.5
    """The target for a goal's entropy, per feature."""
    space_entropy: Fraction = 0.5
    """The target for the choice of a space, as a share of the most that it can have."""
    persistence: float = Field(default=0.95, ge=0, lt=1)
    """To explore, a world may repeat its last decision: the first world never, and the last with this chance."""
    persistence_steps: PositiveInt = 400_000
    """That chance fades to nothing over so many steps."""
    bold_steps: NonNegativeInt = 0
    """Penalties grow from nothing over so many steps. Met from the start, they teach a robot to stand still."""
    novelty: dict[str, NonNegativeFloat] = Field(default={})
    """Numbers of the observation, each with the weight of a bonus for its rare values. It fades over `bold_steps`."""
    mirror: bool = False
    """Replay half of each batch as its mirror image. The skills must have learned that way too."""
    horizon: PositiveInt = 10
    steps_per_update: PositiveFloat = 48
    warmup_steps: NonNegativeInt = 30_000
    gamma: Fraction = 0.995
    lr: PositiveFloat = 2e-3
    final_share: Fraction = 0.05
    tau: float = Field(default=0.06, gt=0, le=1)
    actor_every: PositiveInt = 2
    temperature: PositiveFloat = 0.01
    temperature_lr: float = Field(default=1e-3, ge=0)
    hidden: Layers = Field(default=[128, 128])

    @model_validator(mode="after")
    def _check_novelty(self) -> Self:
        if self.novelty and not self.bold_steps:
            raise SimrealError("novelty fades over bold_steps. Set that above 0.")
        return self

    @property
    def longest_window(self) -> int:
        return self.n_step + self.interval - 1


class _Terms(NamedTuple):
    space: Tensor
    weight: Tensor
    goal_entropy: Tensor
    space_entropy: Tensor
    probability: Tensor


def offered_spaces(config: HierarchyConfig, skills: SkillPolicy) -> list[int]:
    names = skills.goals.spaces
    for name in config.spaces or ():
        if name not in names:
            raise unknown("goal space of these skills in algo.spaces:", name, names)
    wanted = [index for index, name in enumerate(names) if name in (config.spaces or names)]
    if not (offered := [index for index in wanted if skills.scores[index] >= config.min_reachability]):
        raise SimrealError(
            f"algo.min_reachability={config.min_reachability:g} hides every goal space: the best has "
            f"{skills.scores[wanted].max():.2f}. Lower it."
        )
    return offered


class Hierarchy(Replaying):
    Config = HierarchyConfig
    config: HierarchyConfig
    policy: HierarchyPolicy

    def __init__(self, config: HierarchyConfig, view: Tensors, observer: Observer, seed: int) -> None:
        skills = load_skills(config.skills, observer)
        decision_size = 2 * len(skills.goals.features) + 1
        super().__init__(config, view, seed, config.state_widths(view, ["observation"]), decision_size)
        self.critic = add_critic(self, config)
        spaces = offered_spaces(config, skills)
        newest_frame = observer.size - observer.frame_size
        self.space_names = [skills.goals.spaces[index] for index in spaces]
        body = torch.eye(observer.size)[:, [newest_frame + observer.labels.index(label) for label in skills.labels]]
        layers = Architecture(config.hidden, config.activation)
        policy = HierarchyPolicy(skills, spaces, body, config.interval, layers, self.generator)
        self.policy = self.add_module("hierarchy", policy)
        self.space_temperature = self.add_module("space_temperature", Temperature(config.temperature))
        self.goal_temperature = self.add_module("goal_temperature", Temperature(config.temperature, len(spaces)))
        actors = nn.ModuleList([policy.space_logits, policy.goal_output])
        factor = config.temperature_lr / config.lr
        self.add_optimizer("actor", {actors: 1.0, self.space_temperature: factor, self.goal_temperature: factor})
        self.mixed_networks.append(actors)
        self.normalizers.append(policy.normalizer)
        self.mirror = Mirroring(observer, self.state, self.device, skills.goals) if config.mirror else None
        require_known("number of the observation in algo.novelty", config.novelty, observer.labels)
        self.novelty = torch.tensor([config.novelty.get(label, 0.0) for label in observer.labels], device=self.device)

    def act(self, view: Tensors) -> Tensors:
        policy = self.policy
        inputs = policy.normalizer(view["observation"])
        logits = policy.space_logits(inputs)
        mask = policy.masks[choose(logits * (not self.acts_at_random), self.rng)]
        goal = self.uniform(*mask.shape) if self.acts_at_random else self._sample_goal(inputs, mask, self.rng)[0]
        decision = policy.in_force(view["memory"], mask, goal)
        decision = view["memory"].where(self._persists(view["memory"]), decision)
        action, memory = policy.pursue(view, decision)
        return {"action": action, "next_memory": memory, "decision": decision}

    def _persists(self, memory: Tensor) -> Tensor:
        """Fresh decisions cancel out, and leave a robot where it stands. A held one takes it somewhere."""
        most = self.config.persistence * max(0, 1 - self.steps_seen / self.config.persistence_steps)
        chance = 1 - (1 - most) ** torch.linspace(0, 1, len(memory), device=self.device)[:, None]
        return (torch.rand(chance.shape, generator=self.rng, device=self.device) < chance) & memory.any(1, True)

    def _sample_goal(self, inputs: Tensor, mask: Tensor, generator: torch.Generator) -> tuple[Tensor, Tensor]:
        """With its mean log density over the features that count."""
        output = self.policy.goal_output(torch.cat([inputs, mask], 1))
        goal, log_density = self.policy.exploration.rsample(output, generator)
        return goal * mask, (log_density * mask).sum(1) / mask.sum(1)

    def transitions(self, steps: StepSequence) -> Tensors:
        age = steps.decision[..., -1:]
        action = torch.cat([steps.decision[..., :-1], age / self.config.interval], -1)
        fields = super().transitions(steps) | {"action": action, "may_end": age[..., 0] == self.config.interval - 1}
        if self.steps_seen < self.config.bold_steps:
            share = (self.steps_seen / self.config.bold_steps) ** 2
            bonus = (1 - share) * self._novelty(steps.next_observation)
            fields["reward"] = fields["reward"].maximum(share * fields["reward"]) + bonus
        return fields

    def _novelty(self, observation: Tensor) -> Tensor:
        """Σ w max(z² - 4, 0), over standard scores z. It shrinks as such values become common."""
        excess = (self.policy.normalizer(observation).square() - 4).relu()
        return excess[..., -len(self.novelty) :] @ self.novelty * (self.steps_seen > 0)

    def batches(self, count: int) -> Iterator[Tensors]:
        batches = super().batches(count)
        return map(self.mirror, batches) if self.mirror else batches

    def soft_value(self, state: Tensor, draws: int, generator: torch.Generator, target: bool) -> tuple[Tensor, _Terms]:
        """V, and what the temperatures need. Where spaces are drawn, its gradient is still that of the whole sum."""
        policy = self.policy
        count = len(self.space_names)
        inputs = policy.normalizer(state[:, : len(policy.to_body)])
        log_prob = policy.space_logits(inputs).log_softmax(1)
        if exact := count <= draws:
            space = torch.arange(count, device=self.device).expand(len(state), -1)
            weight = log_prob.exp()
        else:
            space = choose(log_prob[:, None].expand(-1, draws, -1), generator)
            weight = torch.full_like(space, 1 / draws, dtype=state.dtype)
        mask = policy.masks[space.flatten()]
        copies = space.shape[1]
        goal, log_density = self._sample_goal(inputs.repeat_interleave(copies, 0), mask, generator)
        decision = torch.cat([mask, goal, torch.zeros_like(mask[:, :1])], 1)
        q = self.critic.minimum(state.repeat_interleave(copies, 0), decision, target).view_as(space)
        log_density = log_density.view_as(space)
        values = q - self.goal_temperature(space) * log_density
        entropy = -(log_prob.exp() * log_prob).sum(1, keepdim=True)
        value = (weight * values).sum(1, keepdim=True) + self.space_temperature() * (entropy - math.log(count))
        if not exact and draws > 1:
            # Worth zero, with the gradient of the score function. Each draw's baseline is the mean of the others.
            advantage = (values - values.mean(1, keepdim=True)).detach()
            score = log_prob.gather(1, space)
            value = value + (advantage * (score - score.detach())).sum(1, keepdim=True) / (draws - 1)
        return value, _Terms(space, weight.detach(), -log_density, entropy, log_prob.exp())

    def critic_loss(self, batch: Tensors, generator: torch.Generator) -> tuple[Tensor, Tensors]:
        with torch.no_grad():
            next_value, _ = self.soft_value(batch["next_state"], 1, generator, target=True)
        row_losses, reported = td_losses(self.critic, batch, next_value)
        return row_losses.mean(), reported

    def actor_loss(self, batch: Tensors, generator: torch.Generator) -> tuple[Tensor, Tensors]:
        config = self.config
        count = len(self.space_names)
        # So few states that the critic is evaluated as often as in its own loss.
        state = batch["state"][: math.ceil(len(batch["state"]) / min(count, config.space_draws))]
        value, parts = self.soft_value(state, config.space_draws, generator, target=False)
        space, weight, goal_entropy, space_entropy, probability = parts
        loss = self.space_temperature.loss(space_entropy - config.space_entropy * math.log(count))
        loss = loss + self.goal_temperature.loss(weight * (goal_entropy - config.target_entropy), space)
        return loss - value.mean(), {
            "loss/policy": -value,
            "policy/entropy": (weight * goal_entropy).sum(1),
            "policy/space_entropy": space_entropy,
            "temperature/space": self.space_temperature(),
            "temperature/goal": (weight * self.goal_temperature(space)).sum(1),
            "probability": probability,
        }

    def gradient_step(self, batch: Tensors) -> Tensors:
        return minimize_both(self, self.config, batch, self.critic_loss, self.actor_loss, polyak=self.critic)

    def report(self, rows: Tensors) -> Tensors:
        chosen = zip(self.space_names, rows["probability"].mean(0), strict=True) if "probability" in rows else ()
        return super().report(rows) | {f"chosen/{name}": probability for name, probability in chosen}
