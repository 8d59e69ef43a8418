"""Skills for many goal spaces, learned with no task: the lower level of HSD-3 (Gehring et al., 2021)."""

import math
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Annotated

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor

from simreal._util import ranks
from simreal._util.errors import SimrealError
from simreal._util.settings import Fraction, KeptAs
from simreal.control.goals import GoalReward
from simreal.control.observer import Observer, Tensors
from simreal.learning.algorithms.sac import SoftActor, SoftActorConfig
from simreal.learning.experience.step_sequence import StepSequence
from simreal.learning.learner import Layers, continuous_action_size
from simreal.learning.networks.network import Architecture
from simreal.learning.networks.skill import SkillPolicy
from simreal.learning.parts.curriculum import Curriculum, CurriculumConfig
from simreal.learning.parts.q_critic import QCriticConfig, add_critic, minimize_both, td_losses
from simreal.learning.parts.reachability import Reachability, ReachabilityConfig
from simreal.learning.parts.relabelling import Mirroring, in_hindsight
from simreal.learning.parts.skill_file import SKILLS_FILE, describe_robot, load_skills, save_skills
from simreal.learning.parts.supervised import imitation_loss
from simreal.learning.replaying import Replaying

_OF_SUGGESTIONS = ("observation", "suggested_action", "suggestion_weight")
_SCORED_STARTS = 512
_GOALS_REMEMBERED = 100  # by the running share of reached goals, in each space


class SkillsConfig(SoftActorConfig, QCriticConfig):
    skills: Annotated[Path | None, KeptAs("first/skills.pt")] = None
    """Skills to start from, with their networks' sizes: a run of `algo=skills`, or its skills.pt."""
    horizon: PositiveInt = 24
    steps_per_update: PositiveFloat = 32
    gamma: Fraction = 0.97
    final_share: Fraction = 0.1
    tau: float = Field(default=0.02, gt=0, le=1)
    actor_every: PositiveInt = 2
    temperature: PositiveFloat = 0.005
    temperature_lr: float = Field(default=1e-3, ge=0)
    hidden: Layers = Field(default=[256, 128])
    critic_hidden: Layers | None = Field(default=[160, 128, 128])
    temperature_per_space: bool = False
    rest_share: float = Field(default=0.125, ge=0, lt=1)
    """The share of each batch that is relabelled with no goal. At 0, Q bootstraps from the next goal instead."""
    hindsight_share: Fraction = 0.0
    """The steps of this share of the worlds are stored a second time, with goals that they went on to reach."""
    mirror: bool = False
    """Replay half of each batch as its mirror image."""
    imitation: NonNegativeFloat = 0.0
    """The weight of the distance from the actions that the task suggests, at the start of training."""
    reachability: ReachabilityConfig = ReachabilityConfig()
    curriculum: CurriculumConfig = CurriculumConfig()


class Skills(Replaying):
    """SAC on goals. Q bootstraps past the end of a goal, so that a skill avoids falling. Reachability does not.

    It bootstraps from the value of resting: of having no goal, and paying only for a fall. The next goal's value would
    do as well on average, but its variance drowns the little that one action changes.
    """

    Config = SkillsConfig
    config: SkillsConfig
    policy: SkillPolicy

    def __init__(self, config: SkillsConfig, view: Tensors, observer: Observer, seed: int) -> None:
        if (goals := observer.interface.goals) is None:
            raise SimrealError("algo=skills needs a task with goal spaces, such as task=walker_goals.")
        size = continuous_action_size(config, observer)
        if config.hindsight_share and goals.hold:
            raise SimrealError("A goal that must be held cannot be relabelled. Set algo.hindsight_share=0.")
        self.relabelled = round(config.hindsight_share * len(view["observation"]))
        super().__init__(config, view, seed, config.state_widths(view, ["observation"]), size, self.relabelled)
        self.goal_reward: GoalReward | None = None
        self.critic = add_critic(self, config)
        self.spaces = goals.spaces
        self.robot = describe_robot(observer)
        layers = [Architecture(each, config.activation) for each in (config.hidden, config.reachability.hidden)]
        policy = SkillPolicy(goals, observer.labels, size, layers, self.generator)
        if config.skills:
            policy = load_skills(config.skills, observer).requires_grad_()
            if (policy.goals, policy.labels) != (goals, observer.labels):
                raise SimrealError(
                    f"The skills {config.skills} have other goals or another observation than this task."
                )
            self.starts_at_random = False
        self.policy = self.add_module("skills", policy)
        self.actor = SoftActor(self, config, policy.actor, len(self.spaces) + 1 if config.temperature_per_space else 1)
        if config.temperature_per_space:
            self.actor.temperature_index = lambda state: policy.setter.space_of(state)[:, None]
        body = torch.arange(self.state["observation"]) < policy.setter.body_size
        kept = [
            body if name == "observation" else torch.full((n,), name != "privileged") for name, n in self.state.items()
        ]
        self.without_goal = torch.cat(kept).float().to(self.device)
        self.suggestions: Tensors = {}
        """Of the latest rollout."""
        self.mirror = Mirroring(observer, self.state, self.device) if config.mirror else None

        self.reachability = Reachability(config.reachability, policy.critic, self.device)
        self.add_module("reachability_target", self.reachability.target)
        self.add_optimizer("reachability", {policy.critic: config.reachability.lr / config.lr})
        self.probed = self.reachability.replay
        self.reserved_bytes += self.probed.nbytes
        self.curriculum = self.add_module("curriculum", Curriculum(config.curriculum, policy, self.probes, self.rng))
        # By space: steps taken; and, fading as more come, the probes' goals that ended and that were reached.
        self.tally = torch.zeros(3, len(self.spaces), device=self.device)
        self.checkpointed += ["probed", "tally"]

    @property
    def is_calibrating(self) -> bool:
        """A critic of skills that keep improving predicts too little."""
        return self.progress >= 1 - self.config.reachability.calibration_share

    @property
    def probes(self) -> int:
        return self.worlds if self.is_calibrating else math.ceil(self.config.reachability.probe_share * self.worlds)

    def updates_due(self) -> int:
        return 1 if self.is_calibrating else super().updates_due()

    def apply_lr(self) -> None:
        super().apply_lr()
        for group in self.optimizers["actor"].param_groups if self.is_calibrating else ():
            group["lr"].zero_()

    def act(self, view: Tensors) -> Tensors:
        self.curriculum.probes = self.probes
        if self.acts_at_random:
            return super().act(view)
        output = self.policy.actor.output(view["observation"])
        exploring = self.actor.exploration.sample(output[self.probes :], self.rng)
        return {"action": torch.cat([self.actor.exploration.mode(output[: self.probes]), exploring])}

    def transitions(self, steps: StepSequence) -> Tensors:
        if self.relabelled:
            assert self.goal_reward
            copies = in_hindsight(steps[:, -self.relabelled :], self.policy.setter, self.goal_reward, self.rng)
            steps = StepSequence.unchecked({name: torch.cat([steps[name], copies[name]], 1) for name in copies})
        fields = super().transitions(steps) | {"cut": steps.truncated | steps.goal_ended}
        if self.config.rest_share:
            resting = fields["next_state"] * self.without_goal
            fields["next_state"] = resting.where(steps.goal_ended[..., None], fields["next_state"])
        return fields

    def batches(self, count: int) -> Iterator[Tensors]:
        resting = slice(int(self.config.rest_share * self.config.batch_size))
        for batch in super().batches(count):
            batch["state"][resting] *= self.without_goal
            batch["next_state"][resting] *= self.without_goal
            batch["reward"][resting] = batch["reward"][resting].clamp(max=0) * (batch["discount"][resting] == 0)
            if self.suggestions:
                size = (math.ceil(self.config.batch_size / 2),)
                drawn = torch.randint(
                    len(self.suggestions["suggested_action"]), size, generator=self.rng, device=self.device
                )
                batch |= {name: rows[drawn] for name, rows in self.suggestions.items()}
            yield self.mirror(batch) if self.mirror else batch

    @torch.no_grad()
    def observe(self, steps: StepSequence) -> None:
        if not self.warming_up:
            self.reachability.observe(steps[:, : self.probes])
        super().observe(steps)
        is_taught = self.config.imitation and self.starts_at_random and "suggested_action" in steps.fields
        self.suggestions = {name: steps[name].flatten(0, 1) for name in _OF_SUGGESTIONS if is_taught}
        space = self.policy.setter.space_of(steps.observation)
        probed = slice(self.probes)
        self.tally[0] += self._by_space(space, torch.ones_like(steps.reward))
        lately = [self._by_space(space[:, probed], each[:, probed]) for each in (steps.goal_ended, steps.goal_reached)]
        self.tally[1:] = self.tally[1:] * (1 - 1 / _GOALS_REMEMBERED) ** lately[0] + torch.stack(lately)

        period = self.config.curriculum.score_steps
        if len(self.probed) and self.steps_seen % period < steps.reward.numel():
            bodies = self.probed.sample(_SCORED_STARTS, self.rng)["observation"]
            scores = ranks.mean(self.curriculum.score(bodies[:, : self.policy.setter.body_size]))
            self.curriculum.adapt(scores, self.policy.scores)
            self.policy.scores.copy_(scores)

    def _by_space(self, space: Tensor, values: Tensor) -> Tensor:
        return self.tally.new_zeros(len(self.spaces) + 1).index_add(0, space.flatten(), values.flatten().float())[:-1]

    def critic_loss(self, batch: Tensors, generator: torch.Generator) -> tuple[Tensor, Tensors]:
        with torch.no_grad():
            action, bonus = self.actor.sample(batch["next_state"], generator)
            next_value = self.critic.minimum(batch["next_state"], action, target=True) + bonus
        row_losses, reported = td_losses(self.critic, batch, next_value)
        return row_losses.mean(), reported | {"state": batch["state"]}

    def actor_loss(self, batch: Tensors, generator: torch.Generator) -> tuple[Tensor, Tensors]:
        state = batch["state"]
        loss, reported = self.actor.loss(state, self.policy.actor.output(state), self.critic.minimum, generator)
        if "suggested_action" in batch:
            action = self.policy.action(batch["observation"])
            loss = loss + self.config.imitation * imitation_loss(action, StepSequence.unchecked(batch))
        return loss, reported

    def gradient_step(self, batch: Tensors) -> Tensors:
        return minimize_both(self, self.config, batch, self.critic_loss, self.actor_loss, polyak=self.critic)

    def update(self, progress: float) -> Tensors:
        metrics = super().update(progress)
        if not len(self.probed):
            return metrics
        step = partial(self.reachability.gradient_step, optimizer=self.optimizers["reachability"])
        step = partial(self.run_traced, "reachability", step)
        steps = self.fresh_steps
        if self.is_calibrating:  # so that a probe's step is still learned from as often
            steps = round(steps / self.config.reachability.probe_share)
        for batch in self.reachability.batches(steps, self.rng):
            metrics |= self.run_step("reachability", step, self.mirror(batch) if self.mirror else batch)
        return metrics

    def report(self, rows: Tensors) -> Tensors:
        space = self.policy.setter.space_of(rows["state"])
        error = rows["error"].abs().mean(1)
        samples, ended, reached = self.tally
        by_space = {
            "reached": reached / ended.clamp(min=1),
            "reachability": self.policy.scores,
            "samples": samples,
            "td_error": self._by_space(space, error) / self._by_space(space, torch.ones_like(error)).clamp(min=1),
        }
        metrics = super().report(rows)
        metrics["goals/reached_in_single_groups"] = by_space["reached"][: len(self.policy.goals.groups)].mean()
        metrics["goals/reached_in_all_spaces"] = by_space["reached"].mean()
        metrics["goals/open_share"] = self.curriculum.open.float().mean()
        for name, values in by_space.items():
            metrics |= {f"{name}/{space}": value for space, value in zip(self.spaces, values, strict=True)}
        return metrics

    def publish(self, run: Path) -> None:
        save_skills(run / SKILLS_FILE, self.policy, self.robot)
