"""Skills: one goal-conditioned policy, a critic that says how likely it is to reach its goal, and a policy above."""

import torch
from torch import Generator, Tensor, nn

from simreal.control.actor import Actor
from simreal.control.goals import GoalSetter
from simreal.control.observer import Tensors
from simreal.learning.networks.exploration import SquashedExploration
from simreal.learning.networks.layers import mlp
from simreal.learning.networks.network import Architecture, Network
from simreal.learning.networks.normalizer import Normalizer
from simreal.learning.networks.policy import Policy
from simreal.spec.goal_spaces import GoalSpaces


class SkillPolicy(Actor):
    """The actor does not see the time left, which ends an observation. So any goal can be held for any time."""

    extra_names = ("reachability",)

    def __init__(
        self, goals: GoalSpaces, labels: list[str], actions: int, layers: list[Architecture], generator: Generator
    ) -> None:
        super().__init__()
        self.goals, self.labels, self.setter = goals, labels, GoalSetter(goals, labels)
        self.layers = layers
        size, (actor, reachability) = len(labels) + 2 * len(goals.features), layers
        self.actor = Policy({"observation": size}, actor, SquashedExploration(actions), generator)
        self.critic = Network({"observation": size + 1}, 1, reachability, 0.01, generator)
        self.scores = nn.Buffer(torch.zeros(len(goals.spaces)))
        """For each space, the mean reachability of uniformly drawn goals."""

    def forward(self, view: Tensors) -> tuple[Tensor, Tensor]:
        return self.action(view["observation"]), view["memory"]

    def action(self, observation: Tensor) -> Tensor:
        return self.actor.exploration.mode(self.actor.output(observation[:, :-1]))

    def log_odds(self, observation: Tensor) -> Tensor:
        """That `action`, from here on, reaches the goal in the time left."""
        return self.critic(observation, observation[..., :0])[0]

    def extras(self, view: Tensors) -> Tensors:
        return {"reachability": self.log_odds(view["observation"]).sigmoid()}

    def reachability(self, body: Tensor, space: Tensor, point: Tensor) -> Tensor:
        """Of goals that have just been issued. The leading axes broadcast."""
        shape = torch.broadcast_shapes(body.shape[:-1], space.shape, point.shape[:-1])
        parts = (each.expand(*shape, -1).reshape(shape.numel(), -1) for each in (body, self.setter.masks[space], point))
        return self.log_odds(self.setter(*parts)).sigmoid().view(shape)


class HierarchyPolicy(Actor):
    """Three levels: a goal space, a goal in it, and the frozen skill that pursues the goal.

    Its memory is the decision in force, [mask of features, goal in them], and the steps since it was made.
    A goal in a relative feature keeps its distance while it is in force, so that the robot needs no odometry.
    """

    def __init__(
        self, skills: SkillPolicy, spaces: list[int], body: Tensor, interval: int, layers: Architecture, rng: Generator
    ) -> None:
        """`body` is the matrix that takes an observation to what the skills see of the robot."""
        super().__init__()
        self.skills, self.interval = skills, interval
        self.masks = nn.Buffer(skills.setter.masks[spaces])
        self.to_body = nn.Buffer(body, persistent=False)
        self.places = nn.Buffer(torch.arange(float(len(spaces))), persistent=False)
        observed, features = len(body), self.masks.shape[1]
        self.memory_size = 2 * features + 1
        self.exploration, self.normalizer = SquashedExploration(features), Normalizer(observed)
        self.space_logits = mlp([observed, *layers.hidden, len(spaces)], layers.activation, 0.01, rng)
        self.goal_output = mlp([observed + features, *layers.hidden, 2 * features], layers.activation, 0.01, rng)

    def forward(self, view: Tensors) -> tuple[Tensor, Tensor]:
        inputs = self.normalizer(view["observation"])
        mask = (self.space_logits(inputs).argmax(1, keepdim=True).float() == self.places).float() @ self.masks
        goal = self.exploration.mode(self.goal_output(torch.cat([inputs, mask], 1)))
        return self.pursue(view, self.in_force(view["memory"], mask, goal))

    def in_force(self, memory: Tensor, mask: Tensor, goal: Tensor) -> Tensor:
        """The remembered decision; or, if one is due, this new one."""
        due = (memory[:, -1:] == 0).float()
        return due * torch.cat([mask, goal * mask, memory[:, -1:]], 1) + (1 - due) * memory

    def pursue(self, view: Tensors, decision: Tensor) -> tuple[Tensor, Tensor]:
        """The skill's action, and the next memory."""
        mask, goal, age = decision.split([self.masks.shape[1]] * 2 + [1], 1)
        action = self.skills.action(self.skills.setter(view["observation"] @ self.to_body, mask, goal))
        return action, torch.cat([mask, goal, (age + 1) * (1 - (age == self.interval - 1).float())], 1)
