"""Bring a two-joint arm to a pose, against gravity, from anywhere."""

import torch

from simreal import Task, TaskConfig


class HoldConfig(TaskConfig):
    pose: list[float]


class Hold(Task):
    Config = HoldConfig

    def reset(self, ids):
        self.worlds.qpos[ids] = self.uniform(-1, 1, len(ids), self.model.nq)

    def step(self, action, memory):
        return {"distance": self.distance(), "action_change": (action - memory["last_action"]).square().sum(1)}

    def judge(self):
        return {"success": self.distance() < 0.05, "distance": self.distance()}

    def distance(self):
        return (self.worlds.qpos - torch.tensor(self.config.pose)).norm(dim=1)
