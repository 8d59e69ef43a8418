"""A task that runs beside an emulator: it places the objects, supplies its inputs, and judges what the robot does."""

from collections import deque
from typing import Any

import numpy as np
import torch

from simreal._util.errors import SimrealError
from simreal.tasks.manipulation.lift import Lift
from simreal.twins.plant import TIMESTEP
from simreal.twins.task_on_plant import TaskOnPlant


class Referee:
    """Its episode runs from when torque first comes on, until the task ends it. A reset begins the next."""

    def __init__(self, task: TaskOnPlant) -> None:
        self.task = task
        self.plant = task.plant
        self.spec = task.environment.worlds.spec
        self.observer = task.environment.observer
        self.period = round(self.observer.interface.dt / TIMESTEP)

    def start(self) -> None:
        self.task.start()
        self.memory = self.observer.fresh_memory(1)
        self.commands: deque[list[float]] = deque(maxlen=3)  # undoing a filter looks one step back, and a delta another
        self.milliseconds = 0

    def watch(self, sent: dict[str, float]) -> None:
        """After each step of the physics. A device sees only commands, so actions are worked out from those."""
        self.milliseconds += 1
        if self.milliseconds % self.period or self.task.task.terminated()[0]:
            return
        outputs = self.observer.interface.outputs
        self.commands.append([sent.get(name, home) for name, home in zip(outputs.names, outputs.home, strict=True)])
        action = outputs.clip(self.observer.actions.invert(torch.tensor(self.commands))[-1:])
        self.task.step(action[0].numpy(), {name: rows[0].numpy() for name, rows in self.memory.items()})
        self.memory = self.observer.act(action, self.memory)[1]

    def put_in_hand(self) -> None:
        task = self.task.task
        if not isinstance(task, Lift):
            raise SimrealError("This task has no object to hold.")
        self.plant.forward()
        task.put_in_hand()

    def inputs(self) -> dict[str, np.ndarray]:
        """All that the robot does not measure itself."""
        self.plant.forward()
        sensed = {name: self.plant.data.sensor(name).data for name in self.task.task.config.external}
        return sensed | self.task.inputs()

    def status(self) -> dict[str, Any]:
        scores = {name: value for name, value in self.task.judge().items() if np.isfinite(value)}
        return {"task": scores, "inputs": {name: values.tolist() for name, values in self.inputs().items()}}
