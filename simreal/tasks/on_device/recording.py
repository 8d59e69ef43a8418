"""Recording one step of a task's own code, and finding out if a replay of it would be true."""

import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np
import torch
from torch import Tensor

from simreal._util.errors import one_line
from simreal._util.tape import NeedsHost, Tape, are_equal, is_part_of, place_of
from simreal.control.observer import Tensors
from simreal.learning.environment import Outcome
from simreal.spec.interface import CameraSpec
from simreal.tasks.base import Task
from simreal.tasks.environment import TaskEnvironment

if TYPE_CHECKING:
    from simreal.sim.warp_worlds import WarpWorlds

_PICTURE_TOLERANCE = 12  # RMS levels of 255. Edges and highlights alone give up to 7

Shape = int | tuple[int, ...] | None
Place = tuple[dict[str, Any], str]


class Recording(NamedTuple):
    """All its tensors are the host's, and stand for the device's."""

    tape: Tape
    action: Tensor
    schedule: Tensor
    """The environment's ramp, and its weight of suggestions."""
    before: Tensors
    after: Tensors
    """What `carried` held before the step, and after it."""
    outcome: Outcome
    scores: Tensors
    fixed: tuple[str, ...] = ()
    """The task's attributes that a replay takes to stay as they are."""


def carried(environment: TaskEnvironment) -> Tensors:
    """The tensors that one step hands on to the next, apart from the engine's. Each has a row per world."""
    return {name: owner[key] for name, (owner, key) in _places(environment).items()}


def rows_on_host(environment: TaskEnvironment, fields: list[str]) -> Tensors:
    """All that makes a world what it is, for the native engine."""
    worlds = environment.worlds
    rows = {f"field.{name}": worlds.bind(name) for name in fields}
    rows |= {f"parameter.{name}": torch.from_numpy(values) for name, values in worlds.parameters.items()}
    return rows | {"domains": torch.from_numpy(environment.randomizer.domains)} | carried(environment)


def _places(environment: TaskEnvironment) -> dict[str, Place]:
    actuators, teacher = environment.actuators, environment.teacher_view
    groups: dict[str, tuple[dict[str, Any], Any]] = {
        "task": (vars(environment.task), environment.remembered),
        "memory": (environment.memory, environment.memory),
        "teacher": (teacher.memory, teacher.memory) if teacher else ({}, ()),
        "sensors": (vars(environment.sensors), environment.sensors.state_dict()),
        "randomizer": (vars(environment.randomizer), ["scaled_domains"]),
        "actuators": (vars(actuators), ["torque"] if actuators.models else ()),
        "gearboxes": (vars(actuators.gearboxes), ["torque"]) if actuators.gearboxes else ({}, ()),
        **{f"model {index}": (vars(model), ["memory"]) for index, model in enumerate(actuators.models)},
    }
    return {f"{group}.{key}": (owner, key) for group, (owner, keys) in groups.items() for key in keys}


def record_step(environment: TaskEnvironment) -> Recording:
    """It takes a few steps, so reset or restore the worlds afterwards. Raises `NeedsHost` with the reason."""
    if environment.config.residual:
        raise NeedsHost("task.residual is worked out in NumPy")
    outputs = environment.interface.outputs
    action, schedule = torch.zeros(environment.num_worlds, outputs.action_size), torch.ones(2)
    with torch.no_grad():
        environment.step(action)  # which compiles Warp's kernels, and settles the tensors' types
    if environment.config.camera and not environment.shoot_on_device:
        environment.shoot_on_device = _camera_on_device(environment, environment.config.camera)
    numbers = _numbers_of(environment.task)
    first = _record(environment, action, schedule)
    fixed = _fixed_tensors(environment, first)
    known = [(each._version, each.clone()) for each in fixed]
    environment.reset_all()
    if any(
        each._version != version or not are_equal(each, old) for each, (version, old) in zip(fixed, known, strict=True)
    ):
        raise NeedsHost("its reset changes a tensor that its step reads, and that is not from per_world()")
    second = _record(environment, action, schedule)
    if changed := [name for name, value in _numbers_of(environment.task).items() if numbers.get(name, value) != value]:
        raise NeedsHost(f"it changes self.{changed[0]}, which is a Python number. Use a tensor from per_world()")
    if kernel := first.tape.first_difference(second.tape, [*first.before.values(), *second.before.values()]):
        raise NeedsHost(
            f"two of its steps gave {kernel} different inputs. It reads NumPy's view of the state, or keeps a tensor "
            "that is not from per_world()"
        )
    places = set(map(place_of, fixed))
    tensors = [
        name for name, each in vars(environment.task).items() if isinstance(each, Tensor) and place_of(each) in places
    ]
    return second._replace(fixed=(*numbers, *tensors))


def _camera_on_device(environment: TaskEnvironment, spec: CameraSpec) -> Callable[[], Tensor]:
    """OpenGL draws for evaluation and twins, so a policy must not learn from pictures that look otherwise."""
    from simreal.sim.rendering.warp_camera import WarpCamera  # Warp is an extra

    camera = WarpCamera(cast("WarpWorlds", environment.worlds), spec)
    difference = (camera.shoot() - environment.shoot(slice(None))).square().mean().sqrt()
    if difference > _PICTURE_TOLERANCE:
        raise NeedsHost(f"Warp's pictures differ from OpenGL's by {difference:.0f} levels of 255")
    return camera.shoot


def _fixed_tensors(environment: TaskEnvironment, recording: Recording) -> list[Tensor]:
    """Those that a step reads, and that a reset on the device leaves alone."""
    engine = cast("WarpWorlds", environment.worlds)
    rows = [*rows_on_host(environment, list(engine.views)).values(), *recording.before.values(), *engine.resident()]
    return [each for each in recording.tape.constants() if not any(is_part_of(each, whole) for whole in rows)]


def _record(environment: TaskEnvironment, action: Tensor, schedule: Tensor) -> Recording:
    for owner, key in _places(environment).values():
        owner[key] = owner[key].clone(memory_format=torch.contiguous_format)  # so that none is a view of another
    before = carried(environment)
    rows = rows_on_host(environment, list(cast("WarpWorlds", environment.worlds).views))
    tape = Tape(watched=[each for name, each in rows.items() if name not in before])
    lasting = {name: before[f"task.{name}"]._version for name, lasts in environment.remembered.items() if lasts}
    try:
        with _on_tensors(environment, schedule), tape.recording():
            outcome, scores = environment.step(action), environment.judge()
    except Exception as error:  # the same step has just run, so whatever fails does so for being recorded
        reason = error if isinstance(error, NeedsHost) else f"cannot be recorded ({one_line(error)})"
        raise NeedsHost(f"{_blame(error)} {reason}") from None
    after = carried(environment)
    for name, version in lasting.items():
        if (kept := after[f"task.{name}"]) is not before[f"task.{name}"] or kept._version != version:
            raise NeedsHost(f"its step changes self.{name}, which is lasting. Change that in adapt() or reset()")
    return Recording(tape, action, schedule, before, after, outcome, scores)


@contextmanager
def _on_tensors(environment: TaskEnvironment, schedule: Tensor) -> Iterator[None]:
    """Tensors take the place of the random draws and the schedules, which Python would freeze into the recording."""
    task, randomizer = environment.task, environment.randomizer
    generators = task.rng, randomizer.rng
    task.rng = randomizer.rng = cast(np.random.Generator, _TensorDraws())
    environment.schedule = schedule
    try:
        yield
    finally:
        task.rng, randomizer.rng = generators
        environment.schedule = None


class _TensorDraws:
    """The most used methods of a NumPy generator, which return tensors here."""

    generator = torch.Generator()

    def random(self, size: Shape = None) -> Tensor:
        return torch.rand(_shape(size), generator=self.generator, dtype=torch.float64)

    def standard_normal(self, size: Shape = None) -> Tensor:
        return torch.randn(_shape(size), generator=self.generator, dtype=torch.float64)

    def uniform(self, low: Any, high: Any, size: Shape) -> Tensor:
        low, high = (torch.as_tensor(each, dtype=torch.float64) for each in (low, high))
        return low + (high - low) * self.random(size)

    def integers(self, high: int, *, size: Shape) -> Tensor:
        return torch.randint(high, _shape(size), generator=self.generator)

    def __getattr__(self, name: str) -> Any:
        raise NeedsHost(f"draws from self.rng.{name}(), where self.uniform() would stay on the device")


def _shape(size: Shape) -> tuple[int, ...]:
    return (size,) if isinstance(size, int) else size or ()


def _numbers_of(task: Task) -> dict[str, float]:
    return {name: value for name, value in vars(task).items() if isinstance(value, int | float) and value == value}


def _blame(error: Exception) -> str:
    """The innermost line of a task's own."""
    frames = list(traceback.walk_tb(error.__traceback__))
    of_tasks = [each for each in frames if isinstance(each[0].f_locals.get("self"), Task)]
    own = [each for each in of_tasks if each[0].f_globals["__name__"] != Task.__module__]
    if not own and isinstance(error, NeedsHost):
        return "its step"
    frame, line = (own or frames)[-1]
    return f"{frame.f_code.co_name}(), at {Path(frame.f_code.co_filename).name}:{line},"
