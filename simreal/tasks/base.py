"""What a task is: a model, a config, and a small class that says how episodes start, pay and end."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

import mujoco
import numpy as np
import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat
from torch import Tensor

from simreal._util.errors import SimrealError
from simreal._util.settings import KeptAs, Settings
from simreal._util.tape import is_recording, where_rows
from simreal.control.terms import TermFunction
from simreal.sim.actuator_models import ActuatorModel
from simreal.sim.contacts import ContactConfig
from simreal.sim.entities import Scene
from simreal.sim.worlds import Worlds
from simreal.spec.interface import ActionMode, CameraSpec, History, Input, Mirror, TermSpec

Kind = Literal["position", "torque", "voltage", "control"]


class TaskConfig(Settings):
    name: str
    model: Annotated[Path, KeptAs("model")]
    residual: Annotated[Path | None, KeptAs("model/residual.pt")] = None
    """A fit of that model that has a residual, to add to its physics."""
    dt: PositiveFloat
    """Seconds per control step: a whole number of the model's physics steps."""
    seconds: PositiveFloat
    """An episode's time limit."""
    training_seconds: PositiveFloat | None = None
    """A shorter limit for training, where an episode's end has little left to teach."""
    training_timestep: PositiveFloat | None = None
    """The longest physics step in training, in place of the model's. Evaluation and twins keep theirs."""
    training_dry_friction: bool = True
    """Without it, training's physics has a constraint less for each joint. Evaluation and twins keep it."""
    sensors: list[str] = Field(default=["joint_pos", "joint_vel"])
    """What the real robot measures: joint_pos, joint_vel, gyro, orientation, and MJCF sensors by name."""
    encoders: list[str] | None = None
    """The joints that have an encoder. By default, every hinge and slide."""
    external: list[str] = Field(default=[])
    """MJCF sensors that a state estimator or motion capture will stand in for."""
    camera: CameraSpec | None = None
    """One of the model's, whose picture the actor sees beside the observation."""
    observation: list[str | TermSpec] = Field(min_length=1)
    history: History = 1
    clock_hz: float = Field(default=0.0, ge=0)
    mirror: Mirror | None = None
    """The robot's left-right symmetry, if it and the task have one."""
    action_scale: PositiveFloat | dict[str, PositiveFloat] | None = None
    """The output at action 1, less the output at action 0. By default, half of each control range."""
    action_mode: ActionMode = "absolute"
    action_clip: PositiveFloat | None = 1.0
    action_filter_hz: PositiveFloat | None = None
    held: list[str] = Field(default=[])
    """Servos that stay at home, outside the policy."""
    wheels: list[str] = Field(default=[])
    """Joints that turn without end, and whose outputs are speeds. Each has a <velocity> actuator."""
    welded: list[str] = Field(default=[])
    """Joints of the model that this build of the robot lacks. They are fixed at zero."""
    max_speed: PositiveFloat | dict[str, PositiveFloat] | None = None
    """How fast a servo's target may move. The controller itself keeps to it."""
    max_effort: PositiveFloat | dict[str, PositiveFloat] | None = None
    """A servo's torque or force at a standstill. The controller itself keeps to it, by a target near the encoder."""
    output: Kind | dict[str, Kind] | None = None
    """The outputs' unit, where the model does not show it."""
    output_limits: dict[str, tuple[float, float]] = Field(default={})
    """Narrower than the actuators' control ranges."""
    actuators: list[dict[str, Any]] = Field(default=[])
    """Actuator models, each with its `joints` and its settings."""
    contacts: dict[Annotated[str, Field(pattern=r"^\w+$")], ContactConfig] = Field(default={})
    reward: dict[str, float]
    """A weight for each of the task's reward terms."""
    ramp_seconds: NonNegativeFloat = 0.0
    """Training begins gently: pushes and the `ramped` terms grow to their full size over this time in each world."""
    ramped: list[str] = Field(default=[])

    def seconds_to_judge(self) -> float:
        """The shortest episode of which `judge` can tell success."""
        return self.seconds

    def episode_steps(self, training: bool) -> int:
        return max(1, round(min(self.seconds, (training and self.training_seconds) or self.seconds) / self.dt))


class Task(ABC):
    """Subclass this, and write `reset` and `step`. Every tensor has one row per world.

    What a task can use:

    self.config: its settings, an instance of `Config`. `self.training` is false in evaluation and on twins.
    self.robot: `joint_names`; the live views `joint_pos`, `joint_vel`, `position`, `orientation`, `velocity` and
        `angular_velocity`, which set the state if written; and `rotation`, `local_velocity`, `up` and `heading`.
    self.scene: `entity(name)` for a loose object; `joint(name)`; `body(name)`, `geom(name)` and `site(name)`, each with
        a `position` and a `rotation`; and `contacts(name)`, with `touching` and `force`. Look them up in `__init__`.
    self.worlds: their `count`; the raw `qpos`, `qvel` and `ctrl`; and `bind(field)`, for any field of `MjData`.
    self.model: the nominal `MjModel`.
    self.steps: the steps that each world's episode has taken, of at most `self.episode_steps`.
    self.per_world(): state of your own, which resets clear and checkpoints save.
    self.uniform(), self.rng: random numbers that follow the run's seed.
    self.for_worlds(): a change to only some worlds, in the middle of their episodes.
    """

    Config: ClassVar[type[TaskConfig]] = TaskConfig
    dtype: ClassVar[torch.dtype] = torch.float32
    observation_terms: ClassVar[dict[str, TermFunction]] = {}
    """Further terms for `task.observation`. They are traced into the bundle."""
    actuator_models: ClassVar[dict[str, type[ActuatorModel]]] = {}
    """Further models for `task.actuators`."""
    shared_curriculum: ClassVar[tuple[str, ...]] = ()
    """Lasting attributes that `adapt` moves in all worlds alike, in mid-episode too."""

    def __init__(self, config: Any, worlds: Worlds, training: bool) -> None:
        self.config = config
        self.worlds = worlds
        self.training = training
        self.model = worlds.model
        self.scene = Scene(worlds)
        self.robot = self.scene.robot
        self.episode_steps = config.episode_steps(training)
        self.rng = np.random.default_rng()
        """Seeded and checkpointed by the environment. Draw from nothing else."""
        self._per_world: list[tuple[Tensor, bool]] = []
        self._remembered: dict[str, bool] = {}
        self.steps = self.per_world(dtype=torch.long)

    @classmethod  # noqa: B027
    def furnish(cls, spec: mujoco.MjSpec, config: Any) -> None:
        """Add to the model, before it is compiled, what depends on the config: terrain, say."""

    @classmethod
    def supplies(cls, model: mujoco.MjModel, config: Any) -> Mapping[str, Input | list[str]]:
        """The inputs that `supply` returns. For a command, the names of its elements are enough."""
        return {}

    @abstractmethod
    def reset(self, ids: Tensor) -> None:
        """Write the start state of the worlds `ids`, which stand at rest in their home pose."""

    @abstractmethod
    def step(self, action: Tensor, memory: dict[str, Tensor]) -> dict[str, Tensor]:
        """Called after the physics of each control step. Return the unweighted reward terms.

        `memory` is the controller's as it chose `action`: "last_action" and, with a clock, "phase".
        """

    def first_memory(self, ids: Tensor) -> dict[str, Tensor]:
        """Parts of the controller's memory that are not zero in the worlds `ids`, which start in mid-motion."""
        return {}

    def ghost(self) -> Tensor | None:
        """A second `qpos`, which videos show as a ghost."""
        return None

    def suggest(self, memory: dict[str, Tensor]) -> Tensor | None:
        """A first guess at good outputs, measured from home, which `algo.imitation` begins from."""
        return None

    def trust_in_suggestion(self, memory: dict[str, Tensor]) -> Tensor | None:
        """For each world, from 0 to 1: the weight that `suggest` keeps for the whole of training."""
        return None

    def surprised(self) -> Tensor | None:
        """Which worlds met a shove or a new command in this step. PPO does not hold that against the actions."""
        return None

    def terminated(self) -> Tensor:
        """Which episodes have truly ended. The time limit is not the task's concern."""
        return torch.zeros(self.worlds.count, dtype=torch.bool)

    def judge(self) -> dict[str, Tensor]:
        """ "success" and any other measures, as if each episode ended now."""
        return {}

    def adapt(self, ids: Tensor) -> None:  # noqa: B027
        """Move a curriculum on. In training, the worlds `ids` have ended their episodes and are about to be reset."""

    def supply(self) -> dict[str, Tensor]:
        """Inputs that are not sensors, such as a "command"."""
        return {}

    def set_command(self, command: Tensor) -> None:
        """Take a user's command in place of a drawn one. Called after `reset`, and after each `step`."""
        self.supply()["command"][:] = command
        if not torch.allclose(self.supply()["command"].double(), command):
            raise SimrealError(
                f"{type(self).__name__}.supply() works its command out, so it cannot be given one. "
                "Leave command= out, or override set_command()."
            )

    def privileged(self) -> Tensor:
        """What the critic may know beyond the actor's observation."""
        return torch.cat([self.worlds.qpos, self.worlds.qvel], 1)

    def per_world(self, *shape: int, dtype: torch.dtype | None = None, lasting: bool = False) -> Tensor:
        """Zeros to keep as an attribute, in `__init__`. Checkpoints save it. Resets clear it, unless it is lasting."""
        zeros = torch.zeros(self.worlds.count, *shape, dtype=dtype or self.dtype)
        self._per_world.append((zeros, lasting))
        return zeros

    def uniform(self, low: Any, high: Any, *shape: int) -> Tensor:
        """Random numbers of that shape, in float64."""
        return torch.as_tensor(self.rng.uniform(low, high, shape))

    def for_worlds(self, is_chosen: Tensor, change: Callable[[Tensor], None]) -> None:
        """Call `change(ids)`, which writes those rows of per-world attributes or of the state, for the chosen worlds.

        A GPU cannot wait to learn which they are. There, it is called for all, and the others' rows are put back.
        """
        if not is_recording():
            if len(ids := is_chosen.nonzero()[:, 0]):
                change(ids)
            return

        def rows() -> list[Tensor]:
            own = [getattr(self, name) for name, lasts in self._remembered.items() if not lasts]
            return [*own, self.worlds.qpos, self.worlds.qvel]

        before = [(each, each._version, each.clone()) for each in rows()]
        change(torch.arange(len(is_chosen)))
        for (tensor, version, old), new in zip(before, rows(), strict=True):
            if new is not tensor or new._version != version:
                new.copy_(where_rows(is_chosen, new, old))


def per_world_attributes(task: Task) -> dict[str, bool]:
    """The attributes that a newly built task made with `per_world`, and whether each is lasting."""
    names = {name: lasts for name, value in vars(task).items() for zeros, lasts in task._per_world if value is zeros}
    if len(names) < len(task._per_world):
        raise SimrealError(
            f"{type(task).__name__} keeps a per_world() tensor where resets cannot find it. "
            "Assign each directly, as in self.timer = self.per_world()."
        )
    return names
