"""Fitting the reachability critic by temporal differences, on steps that the mean action took.

    R(s) = reached within n steps, or else R'(s after n steps); 0 once the goal has ended any other way

It is undiscounted, and a probability, so the loss is the cross-entropy with that target.
"""

from collections.abc import Iterator
from copy import deepcopy

import torch
from pydantic import Field, PositiveFloat
from torch import nn

from simreal._util.settings import Settings
from simreal.control.observer import Tensors
from simreal.learning.experience.replay import Replay, rollout_windows
from simreal.learning.experience.step_sequence import StepSequence
from simreal.learning.learner import Layers
from simreal.learning.networks.network import Network
from simreal.learning.networks.twin_critic import polyak_update
from simreal.learning.optimization.adam import Adam


class ReachabilityConfig(Settings):
    probe_share: float = Field(default=0.25, gt=0, le=1)
    """The share of worlds that act as a deployed skill does, without exploration."""
    calibration_share: float = Field(default=0.08, ge=0, le=1)
    """Over this last share of training, the actor stays as it is, and every world is a probe."""
    hidden: Layers = Field(default=[128, 128, 128])
    n_step: int = Field(default=12, ge=1, le=64)
    lr: PositiveFloat = 1e-3
    tau: float = Field(default=0.05, gt=0, le=1)
    replay_size: int = Field(default=400_000, ge=1, le=10_000_000)
    """Older steps are those of an older policy."""
    steps_per_update: PositiveFloat = 160
    batch_size: int = Field(default=256, ge=1, le=65_536)


class Reachability:
    def __init__(self, config: ReachabilityConfig, critic: Network, device: torch.device) -> None:
        self.config = config
        self.critic = critic
        self.target = deepcopy(critic.layers).requires_grad_(False)
        size = critic.normalizer.size
        columns = {"observation": size, "reached": 1, "going_on": 1, "next_observation": size}
        self.replay = Replay(config.replay_size, columns, device)

    def observe(self, steps: StepSequence) -> None:
        """A window stops short of a shove, since those of training say nothing of a goal."""
        shoved = steps.fields.get("surprised", torch.zeros_like(steps.terminated))
        ended = (steps.goal_ended | steps.terminated) & ~shoved
        reward = (steps.goal_reached & ~shoved).float()
        reached, going_on, last = rollout_windows(reward, ended, steps.done | shoved, 1.0, self.config.n_step)
        following = steps.observation.where(shoved[..., None], steps.next_observation).take_along_dim(
            last[..., None], 0
        )
        self.critic.normalizer.update(steps.observation)
        outcome = {"reached": reached[..., None], "going_on": going_on[..., None], "next_observation": following}
        self.replay.add({"observation": steps.observation} | outcome)

    def batches(self, steps: int, generator: torch.Generator) -> Iterator[Tensors]:
        """The batches to learn from after so many new steps."""
        for _ in range(max(1, round(steps / self.config.steps_per_update))):
            yield self.replay.sample(self.config.batch_size, generator)

    def gradient_step(self, batch: Tensors, optimizer: Adam) -> Tensors:
        normalize = self.critic.normalizer
        with torch.no_grad():
            later = self.target(normalize(batch["next_observation"])).sigmoid()
        log_odds = self.critic.layers(normalize(batch["observation"]))
        loss = nn.functional.binary_cross_entropy_with_logits(log_odds, batch["reached"] + batch["going_on"] * later)
        optimizer.minimize(loss)
        polyak_update(self.target, self.critic.layers, self.config.tau)
        return {"loss/reachability": loss.detach()}
