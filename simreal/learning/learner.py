"""What the training loop asks of a learner, and how any learner is saved."""

from abc import ABC, abstractmethod
from collections.abc import Hashable
from pathlib import Path
from typing import Annotated, Any, ClassVar, NamedTuple

import torch
from pydantic import AfterValidator, Field, PositiveInt
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only

from simreal._util import ranks
from simreal._util.errors import SimrealError
from simreal._util.settings import Settings
from simreal.control.actor import Actor, Input
from simreal.control.mirror import find_reflection
from simreal.control.observer import Observer, Tensors
from simreal.learning.experience.step_sequence import StepSequence
from simreal.learning.networks.exploration import Exploration
from simreal.learning.networks.layers import Activation, ModuleT
from simreal.learning.networks.network import Architecture, Widths
from simreal.learning.networks.policy import Policy
from simreal.learning.optimization.adam import Adam
from simreal.learning.optimization.graphs import CudaRecorder, Graphs, Step
from simreal.learning.optimization.traces import Traces

Width = Annotated[int, Field(ge=1, le=4096)]
Layers = Annotated[list[Width], Field(max_length=16)]
Inputs = Annotated[list[Input], Field(min_length=1), AfterValidator(lambda names: list(dict.fromkeys(names)))]


class LearnerConfig(Settings):
    name: str
    horizon: PositiveInt = 32
    """Steps that each world takes between updates."""

    def check_worlds(self, worlds: int) -> None:
        """Refuse a number of worlds that this learner cannot train with."""

    @property
    def fewest_worlds(self) -> int:
        """The learner acts in multiples of this many worlds."""
        return 1


class PolicyConfig(Settings):
    actor_sees: Inputs = Field(default=["observation"])
    symmetric: bool = False
    """Make the actor obey the task's left-right symmetry."""
    hidden: Layers = Field(default=[256, 256])
    activation: Activation = "relu"

    @property
    def architecture(self) -> Architecture:
        return Architecture(self.hidden, self.activation)

    def build_policy(self, view: Tensors, observer: Observer, exploration: Exploration, rng: torch.Generator) -> Policy:
        inputs = widths(view, self.actor_sees, "actor_sees")
        if self.symmetric and "image" in inputs:
            raise SimrealError("A camera's picture has no known mirror image. Add algo.symmetric=false.")
        reflection = find_reflection(observer) if self.symmetric else None
        return Policy(inputs, self.architecture, exploration, rng, reflection)


class QEstimate(NamedTuple):
    """For each world: the action that a critic's backups take, and its value, in units of the reward."""

    action: Tensor
    value: Tensor
    bonus: Tensor
    """What a backup adds to the value that it bootstraps from, such as entropy."""
    memory: Tensor


class Learner(ABC):
    """Built as `Learner(config, view, observer, seed)`, where `view` has the shapes of the environment's.

    It lives on the device of that view. Its initial weights come from `generator`, and so are the same on any device.
    All later random numbers come from `rng`, which is on the learner's device.
    """

    Config: ClassVar[type[LearnerConfig]]
    policy: Actor
    """Without exploration: what is evaluated and exported."""
    reserved_bytes = 0
    """The memory that training will need besides its rollouts."""
    sees_images: ClassVar[bool] = False

    def __init__(self, view: Tensors, seed: int, lr: float) -> None:
        self.worlds = len(view["observation"])
        self.device = view["observation"].device
        self.generator = torch.Generator().manual_seed(seed)
        on_gpu = self.device.type in ("cuda", "mps")
        self.rng = torch.Generator(self.device).manual_seed(seed) if on_gpu else self.generator
        self.actor_rng = torch.Generator(self.rng.device)
        """For an actor's loss that runs beside the critic's. Seed it from `generator` before each update."""
        self.graphs: Graphs | None = None
        self.traces: Traces | None = Traces()
        self.lr = torch.tensor(lr, device=self.device)
        self.modules = nn.ModuleDict()
        self.optimizers: dict[str, Adam] = {}
        self.lr_multipliers: dict[str, list[float]] = {}
        self.carried: Tensors = {}
        """What passes from one rollout to the next, with one row per world."""
        self.checkpointed: list[str] = []
        """Further attributes that a checkpoint holds: plain values, tensors, or objects that have a `state_dict`."""
        self.progress = 0.0
        self.starts_at_random = True
        """False once the weights have come from another run."""

    @property
    def memory_size(self) -> int:
        """The width of the memory that `act` takes and returns."""
        return self.policy.memory_size

    def add_module(self, name: str, module: ModuleT) -> ModuleT:
        """Move `module` to the learner's device, and save it with the weights."""
        # Apple's GPUs have no float64.
        self.modules[name] = module.to(self.device, torch.float32 if self.device.type == "mps" else None)
        return module

    def carry(self, name: str, *shape: int) -> None:
        self.carried[name] = torch.zeros(self.worlds, *shape, device=self.device)

    def add_optimizer(self, name: str, lr_multipliers: dict[nn.Module, float], **settings: Any) -> None:
        """One optimizer for several networks, each with its learning rate as a multiple of `lr`."""
        groups = [
            {"params": list(each.parameters()), "lr": self.lr * factor} for each, factor in lr_multipliers.items()
        ]
        self.optimizers[name] = Adam(groups, fused=True, **settings)
        self.lr_multipliers[name] = list(lr_multipliers.values())

    def apply_lr(self) -> None:
        """Pass `lr` on to the optimizers."""
        for name, optimizer in self.optimizers.items():
            for group, lr_multiplier in zip(optimizer.param_groups, self.lr_multipliers[name], strict=True):
                torch.mul(self.lr, lr_multiplier, out=group["lr"])

    def capture_steps(self) -> None:
        """From now on, run gradient steps as CUDA graphs."""
        self.graphs = Graphs(CudaRecorder([self.rng, self.actor_rng]))

    def run_step(self, key: Hashable, step: Step, batch: Tensors) -> Tensors:
        """`step` keeps to the rules in `graphs.py`, and `key` holds the Python values that steer it."""
        return self.graphs.run(key, step, batch) if self.graphs else step(batch)

    def run_traced(self, key: Hashable, step: Step, batch: Tensors) -> Tensors:
        """For a step or a part of one, under the same rules. On a CPU, it is replayed without its Python."""
        if not (self.traces and self.can_use_threads):
            return step(batch)
        return self.traces.run((key, torch.get_num_threads()), step, batch)

    @property
    def can_use_threads(self) -> bool:
        """Whether steps may run side by side. Ranks must exchange their gradients in one order."""
        return self.device.type == "cpu" and ranks.count() == 1 and not self.graphs

    @abstractmethod
    def act(self, view: Tensors) -> Tensors:
        """For each world an exploring "action", the "next_memory", and any other fields to record with the step."""

    @abstractmethod
    def observe(self, steps: StepSequence) -> None: ...

    @abstractmethod
    def update(self, progress: float) -> Tensors:
        """Learn from what was observed, and return metrics. One that is not a scalar becomes a histogram.

        `progress` runs from 0 to 1 over the budget.
        """

    def q_values(self, view: Tensors, generator: torch.Generator) -> QEstimate:
        raise SimrealError("This run has no values of actions to check. Those of sac, td3, dqn, r2d1 and cql do.")

    def forget_episodes(self) -> None:
        """All worlds have been reset between two rollouts."""
        for rows in self.carried.values():
            rows.zero_()

    def publish(self, run: Path) -> None:  # noqa: B027
        """Write, with each checkpoint, what other runs may build on."""

    def state_dict(self) -> dict[str, Any]:
        """Under "weights", what does not depend on the worlds or on the optimizer; `init=RUN` takes only that."""
        parts = {name: getattr(self, name) for name in self.checkpointed}
        return {
            "weights": self.modules.state_dict(),
            "optimizers": {name: optimizer.state_dict() for name, optimizer in self.optimizers.items()},
            "lr": self.lr,
            "carried": self.carried,
            "rng": self.generator.get_state(),
            "device_rng": {} if self.rng is self.generator else {self.device.type: self.rng.get_state()},
            **{name: part.state_dict() if hasattr(part, "state_dict") else part for name, part in parts.items()},
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.traces = self.traces and Traces()  # they hold the optimizers' old tensors
        self.modules.load_state_dict(state["weights"])
        self.lr.copy_(state["lr"])
        for name, optimizer in self.optimizers.items():
            optimizer.load_state_dict(state["optimizers"][name])
            for group in optimizer.param_groups:
                group["lr"] = group["lr"].to(self.device)
        self.carried |= {name: state["carried"][name].to(self.device) for name in self.carried}
        self.generator.set_state(state["rng"])
        if self.device.type in state["device_rng"]:
            self.rng.set_state(state["device_rng"][self.device.type])
        elif self.rng is not self.generator:
            self.seed_from_generator(self.rng)
        for name in self.checkpointed:
            if hasattr(part := getattr(self, name), "state_dict"):
                part.load_state_dict(state[name])
            else:
                setattr(self, name, tree_map_only(Tensor, lambda each: each.to(self.device), state[name]))

    def seed_from_generator(self, other: torch.Generator) -> None:
        other.manual_seed(int(torch.randint(2**62, (), generator=self.generator)))

    def load_weights(self, weights: dict[str, Tensor]) -> None:
        """Take the networks that both learners have. So PPO can go on from a student, which has no critic."""
        owners = {key: key.partition(".")[0] for key in weights}
        shared = nn.ModuleDict({name: module for name, module in self.modules.items() if name in owners.values()})
        if self.policy in self.modules.values() and self.policy not in shared.values():
            raise KeyError("it has another kind of policy")
        shared.load_state_dict({key: weights[key] for key, owner in owners.items() if owner in shared})
        self.starts_at_random = False


def linear(start: float, final_share: float, progress: float) -> float:
    return start * (1 + (final_share - 1) * progress)


def widths(view: Tensors, inputs: list[Input], key: str) -> Widths:
    if "image" in inputs and "image" not in view:
        raise SimrealError(f"algo.{key} has image, and this task has no camera. Set task.camera, or leave it out.")
    sizes = {name: view[name].shape[1] for name in inputs}
    if not any(sizes.values()):
        raise SimrealError(f"algo.{key}=[{', '.join(inputs)}] holds nothing in this task. Add observation.")
    return sizes


def continuous_action_size(config: LearnerConfig, observer: Observer) -> int:
    if observer.interface.outputs.choices:
        raise SimrealError(
            f"algo={config.name} needs continuous actions, and this task's are discrete. Use dqn or ppo."
        )
    return observer.interface.outputs.action_size
