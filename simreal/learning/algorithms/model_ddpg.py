"""DDPG through learned dynamics f, which predict the change of state, the reward, and whether the episode goes on.

The critic learns from replayed steps, and from as many imagined ones with other actions (Sutton, 1991). The actor
maximizes, through a step of the model (Heess et al., 2015):

    r(s, μ(s)) + γ Q(s', μ(s')),  s' = s + f(s, μ(s))
"""

from typing import Literal

import torch
from pydantic import PositiveInt
from torch import Tensor

from simreal._util.errors import SimrealError
from simreal.control.actor import join
from simreal.control.observer import Observer, Tensors
from simreal.learning.algorithms.td3 import DeterministicActor, DeterministicActorConfig
from simreal.learning.experience.step_sequence import StepSequence
from simreal.learning.learner import QEstimate, continuous_action_size
from simreal.learning.networks.dynamics import DynamicsKind, build_dynamics
from simreal.learning.networks.policy import Policy
from simreal.learning.networks.twin_critic import polyak_update
from simreal.learning.parts.q_critic import QCriticConfig, add_critic, minimize_both, q_estimate, td_losses
from simreal.learning.replaying import DataConfig, Replaying


class ModelDDPGConfig(DataConfig, DeterministicActorConfig, QCriticConfig):
    dynamics: DynamicsKind = "ensemble"
    imagined_steps: PositiveInt = 5
    """How many a backup sums, of which the first takes an exploring action."""
    n_step: Literal[1] = 1
    target_noise: float = 0.0


class ModelDDPG(Replaying):
    Config = ModelDDPGConfig
    config: ModelDDPGConfig
    policy: Policy

    def __init__(self, config: ModelDDPGConfig, view: Tensors, observer: Observer, seed: int) -> None:
        size = continuous_action_size(config, observer)
        super().__init__(config, view, seed, config.state_widths(view, config.actor_sees), size)
        if config.dynamics == "gp" and self.device.type != "cpu":
            raise SimrealError("algo.dynamics=gp runs on the CPU. Use device=cpu, or algo.dynamics=ensemble.")
        self.critic = add_critic(self, config, 1 + config.twin)
        self.actor = DeterministicActor(self, config, view, observer)
        self.policy = self.actor.policy
        dynamics = build_dynamics(config.dynamics, self.state_size + size, self.state_size + 2, self.generator)
        self.dynamics = self.add_module("dynamics", dynamics)
        self.add_optimizer("dynamics", {dynamics: dynamics.lr / config.lr})
        self.parallel_jobs = 1
        if config.dynamics == "gp":
            self.traces = None  # it keeps a factorization between calls

    def observe(self, steps: StepSequence) -> None:
        super().observe(steps)
        scalars = {"reward": self.latest["reward"], "discount": self.config.gamma * ~steps.terminated}
        rows = self.latest | {name: values[..., None] for name, values in scalars.items()}
        self.dynamics.take_scales(*_inputs_and_targets(rows))

    def imagine(self, state: Tensor, action: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The next state, the reward, and the discount of what follows."""
        change, reward, discount = self.dynamics(torch.cat([state, action], 1)).split([self.state_size, 1, 1], 1)
        return state + change, reward, discount.clamp(0, self.config.gamma)

    @torch.no_grad()
    def imagined_batch(self, start: Tensor) -> Tensors:
        first = self.policy.exploration.sample(self.policy.output(start), self.rng)
        state, total, weight = self.imagine(start, first)
        for _ in range(self.config.imagined_steps - 1):
            state, reward, discount = self.imagine(state, self.policy.output(state).tanh())
            total = total + weight * reward
            weight = weight * discount
        return {"state": start, "action": first, "reward": total, "discount": weight, "next_state": state}

    def critic_loss(self, batch: Tensors, generator: torch.Generator) -> tuple[Tensor, Tensors]:
        with torch.no_grad():
            next_action = self.actor.target_action(batch["next_state"], generator)
            next_value = self.critic.minimum(batch["next_state"], next_action, target=True)
        row_losses, reported = td_losses(self.critic, batch, next_value)
        return row_losses.mean(), reported

    def actor_loss(self, batch: Tensors, generator: torch.Generator) -> tuple[Tensor, Tensors]:
        def value(state: Tensor, action: Tensor) -> Tensor:
            next_state, reward, discount = self.imagine(state, action)
            return reward + discount * self.critic.first(next_state, self.policy.output(next_state).tanh().detach())

        return self.actor.loss(batch["state"][: self.config.batch_size], value)

    def gradient_step(self, batch: Tensors) -> Tensors:
        dynamics_loss = self.dynamics.loss(*_inputs_and_targets(batch), self.dynamics.inputs.count)
        self.optimizers["dynamics"].minimize(dynamics_loss)
        both = {name: torch.cat([batch[name], rows]) for name, rows in self.imagined_batch(batch["state"]).items()}
        reported = minimize_both(self, self.config, both, self.critic_loss, self.actor_loss)
        if self.config.actor_is_due(self.updates):
            polyak_update(self.critic.target, self.critic.online, self.config.tau)
            polyak_update(self.actor.target, self.policy, self.config.tau)
        return reported | {"loss/dynamics": dynamics_loss.detach()[None]}

    def q_values(self, view: Tensors, generator: torch.Generator) -> QEstimate:
        return q_estimate(self, self.critic, view, self.actor.target_action(join(view, self.state), generator))


def _inputs_and_targets(rows: Tensors) -> tuple[Tensor, Tensor]:
    targets = [rows["next_state"] - rows["state"], rows["reward"], rows["discount"]]
    return torch.cat([rows["state"], rows["action"]], -1), torch.cat(targets, -1)
