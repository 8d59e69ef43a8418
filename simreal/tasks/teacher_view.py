"""What a teacher would observe of a student's worlds, where the two read other sensors."""

import torch
from torch import Tensor

from simreal.control.observer import Observer, Tensors
from simreal.learning.environment import with_rows
from simreal.sim.sensors import Sensors
from simreal.tasks.base import Task, TaskConfig
from simreal.tasks.description import describe


class TeacherView:
    """A reading that both have is the student's. The teacher's own are exact."""

    def __init__(self, task: Task, config: TaskConfig, of_student: Observer) -> None:
        self.task = task
        self.config = config
        self.of_student = of_student
        sensors, interface = describe(type(task), task.model, config)
        self.sensors = Sensors(task.worlds, sensors, task.dtype)
        self.observer = Observer(interface, task.dtype, task.observation_terms)
        self.shared = [
            name for name, each in interface.elements.items() if of_student.interface.elements.get(name) == each
        ]
        self.memory = self.observer.fresh_memory(task.worlds.count)

    def of(self, task: Task) -> "TeacherView":
        """The same view of other worlds."""
        return TeacherView(task, self.config, self.of_student)

    def begin(self, readings: Tensors, ids: Tensor) -> Tensor:
        first = self.observer.fresh_memory(len(ids)) | self.task.first_memory(ids)
        observation, fresh = self.observer.observe(self._read(readings, ids), first)
        self.memory = with_rows(self.memory, ids, fresh)
        return observation

    def follow(self, action: Tensor, readings: Tensors) -> Tensor:
        """After the student's action."""
        _, memory = self.observer.act(action, self.memory)
        observation, self.memory = self.observer.observe(self._read(readings, slice(None)), memory)
        return observation

    def blank(self) -> Tensor:
        return torch.zeros(self.task.worlds.count, self.observer.size)

    def _read(self, readings: Tensors, ids: Tensor | slice) -> Tensors:
        return self.sensors.read(self.task.supply(), ids, exact=True) | {name: readings[name] for name in self.shared}
