"""How much delay, load, push and error in the rotors' inertia a controller tolerates."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from simreal.twins.bench import Bench, has_crashed
from simreal.twins.criteria import CRITERIA, MOST_CHATTER, Criterion
from simreal.twins.measures import DROP_SECONDS, Measure, chatter
from simreal.twins.scenario import Scenario, loaded_body
from simreal.twins.trials import Trial

_DELAYS = (0.5, 1, 1.5, 2, 3)  # control periods
_PAYLOADS = (0.1, 0.2, 0.4, 0.8)  # of the robot's mass; of a fixed robot, of its outermost link's
_PUSHES = (1, 2, 3, 4, 5, 6, 7)  # of `_push_unit`
_LIGHTER, _HEAVIER = (0.5, 0.25, 0.1), (2, 4)
_SIDES = ((0, 1), (-1, 0), (0, -1), (1, 0))
_WALK_SECONDS, _PUSH_AT = 3.0, 1.0


class Failure(NamedTuple):
    how: str
    trial: Trial


class Margin(NamedTuple):
    tolerated: float
    """The last of the levels that it tolerates, or the nominal value."""
    beyond: Failure | None
    """What happens at the next level."""

    @property
    def measure(self) -> Measure:
        return Measure(self.tolerated, self.beyond.how if self.beyond else "")


def _push_unit(bench: Bench) -> float:
    """A shove that a walker must take a step to catch, half of that for a tracker, or a tap on a fixed robot."""
    return (0.15 if bench.tracker else 0.3 if bench.is_floating else 0.03) * bench.froude_speed


def _payload_unit(bench: Bench) -> float:
    return bench.mass if bench.is_floating else float(bench.model.body_mass[loaded_body(bench.model)])


_ROTORS = "Widen the randomization of armature, and of the gains."
MARGINS = {
    "delay_margin": Criterion(
        "Added delay tolerated",
        "s",
        lambda bench: _DELAYS[0] * bench.interface.dt,
        "with {threshold} more delay, {where}",
        "Widen the randomization of action_delay.",
        is_floor=True,
    ),
    "push_margin": Criterion(
        "Push tolerated",
        "m/s",
        _push_unit,
        "after a push of {threshold}, {where}",
        "Train with harder pushes.",
        is_floor=True,
    ),
    "payload_margin": Criterion(
        "Payload tolerated",
        "kg",
        lambda bench: _PAYLOADS[0] * _payload_unit(bench),
        "with a payload of {threshold}, {where}",
        "Widen the randomization of mass.",
        is_floor=True,
    ),
    "lightest_rotor": Criterion(
        "Lightest rotors tolerated",
        "times",
        lambda _: _LIGHTER[0],
        "with {threshold} the rotors' inertia, {where}",
        _ROTORS,
    ),
    "heaviest_rotor": Criterion(
        "Heaviest rotors tolerated",
        "times",
        lambda _: _HEAVIER[0],
        "with {threshold} the rotors' inertia, {where}",
        _ROTORS,
        is_floor=True,
    ),
}
ALL_CRITERIA = CRITERIA | MARGINS


def find_margins(bench: Bench, episode: int) -> dict[str, Margin]:
    """`episode` is one in which the controller succeeds undisturbed."""
    usual = replace(bench.cruising(episode), seconds=_WALK_SECONDS) if bench.gait else Scenario(episode)

    def with_changed(key: str, must_be_smooth: bool) -> Callable[[float], Failure | None]:
        return lambda level: _failure(bench, replace(usual, **{key: level}), must_be_smooth)  # type: ignore[arg-type]

    def pushed(speed: float) -> Failure | None:
        """From each side, and at another moment of the stride each time."""
        for turn, (x, y) in enumerate(_SIDES):
            moment = _PUSH_AT + 0.09 * turn if bench.gait else bench.task.seconds / 2
            if failure := _failure(bench, replace(usual, push=(speed * x, speed * y), push_at=moment), False):
                return failure
        return None

    margins = {
        "delay_margin": _search(0, [each * bench.interface.dt for each in _DELAYS], with_changed("delay", True)),
        "push_margin": _search(0, [each * _push_unit(bench) for each in _PUSHES], pushed),
        "payload_margin": _search(
            0, [each * _payload_unit(bench) for each in _PAYLOADS], with_changed("payload", False)
        ),
    }
    if bench.model.dof_armature.any() or bench.model.actuator_armature.any():
        margins["lightest_rotor"] = _search(1, _LIGHTER, with_changed("rotor_inertia", True))
        margins["heaviest_rotor"] = _search(1, _HEAVIER, with_changed("rotor_inertia", True))
    return margins


def _failure(bench: Bench, scenario: Scenario, must_be_smooth: bool) -> Failure | None:
    trial = bench.run(scenario)
    if trial.fault:
        return Failure(f"the guard stops it ({trial.fault})", trial)
    if has_crashed(trial):
        return Failure("it falls", trial)
    if not bench.gait and bench.has_failed(trial):
        return Failure("it fails its task", trial)
    if must_be_smooth and (found := chatter(bench, [trial], DROP_SECONDS * bench.is_floating)).value > MOST_CHATTER:
        return Failure(f"the command to {found.where} chatters by {found.value:.0%} of its full effort", trial)
    return None


def _search(nominal: float, levels: Sequence[float], failure_at: Callable[[float], Failure | None]) -> Margin:
    """The first level, which decides the verdict, is always tried. The others are bisected."""
    tolerated, failed, beyond = -1, len(levels), None
    while failed - tolerated > 1:
        index = (tolerated + failed) // 2 if tolerated >= 0 else 0
        if failure := failure_at(levels[index]):
            failed, beyond = index, failure
        else:
            tolerated = index
    return Margin(levels[tolerated] if tolerated >= 0 else nominal, beyond)
