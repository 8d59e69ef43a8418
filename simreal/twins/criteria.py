"""The thresholds on the measures, and what to say and change when one is passed. docs/assess.md gives the reasons."""

from collections.abc import Callable
from typing import NamedTuple

from simreal.tasks.manipulation.lift import LiftConfig
from simreal.tasks.reach import ReachConfig
from simreal.twins.bench import Bench
from simreal.twins.measures import Measure, Measures

Threshold = Callable[[Bench], float | None]
"""None, where a measure is only reported."""

MOST_CHATTER = 0.1
_SMOOTHING = "Raise the cost of action_change, set algo.smoothness, or filter the actions with task.action_filter_hz."


class Criterion(NamedTuple):
    label: str
    unit: str
    threshold: Threshold = lambda _: None
    complaint: str = ""
    """With {value}, {threshold} and {where} to fill in."""
    remedy: str = ""
    is_floor: bool = False

    def show(self, value: float) -> str:
        if self.unit == "%":
            return f"{100 * value:.3g}%" if value < 1 else f"{value:.0%}"
        return f"{value:.3g} {self.unit}".rstrip()

    def is_met(self, bench: Bench, value: float) -> bool:
        threshold = self.threshold(bench)
        return threshold is None or (value >= threshold - 1e-9 if self.is_floor else value <= threshold + 1e-9)

    def complain(self, bench: Bench, measure: Measure) -> str:
        threshold = self.show(self.threshold(bench) or 0)
        return self.complaint.format(value=self.show(measure.value), threshold=threshold, where=measure.where)


def _always(threshold: float) -> Threshold:
    return lambda _: threshold


def _of_servos(threshold: float) -> Threshold:
    """A motor that is given torque or voltage may be meant to push with all that it has, as in a swing-up."""
    return lambda bench: threshold if bench.interface.outputs.drive == "position" else None


def _of_walkers(froude: float) -> Threshold:
    return lambda bench: froude * bench.froude_speed if bench.feet else None


def _stillness(bench: Bench) -> float | None:
    """What balances must keep moving, and a user's task may be meant to."""
    if bench.task.wheels and len(bench.feet) < 3:
        return None
    return 0.1 if bench.feet or isinstance(bench.task, ReachConfig | LiftConfig) else None


def _ground_contact(bench: Bench) -> float | None:
    if bench.feet:
        return 0.02 if bench.on_flat_ground is bench.trials else 0.1  # a blind walker finds a step with its shin
    return 0.01 if isinstance(bench.task, ReachConfig | LiftConfig) else None


CRITERIA = {
    "success_rate": Criterion(
        "Success",
        "%",
        _always(0.8),
        "it succeeds in {value} of its episodes, and should in {threshold}",
        "Train it for longer. `simreal sweep` shows whether its randomization is too narrow.",
        is_floor=True,
    ),
    "crash_rate": Criterion(
        "Falls and faults",
        "%",
        _always(0.1),
        "{value} of its episodes end in a fall or a fault of the guard{where}",
        "Train it for longer, and within the limits that the guard enforces.",
    ),
    "jitter": Criterion("Jitter of the outputs", ""),
    "chatter": Criterion(
        "Chatter, of full effort",
        "%",
        _always(MOST_CHATTER),
        "the command to {where} chatters by {value} of its full effort, and should stay under {threshold}",
        _SMOOTHING,
    ),
    "stops": Criterion(
        "Stops from a walk",
        "%",
        _always(1),
        "it falls, or the guard stops it, when it is told to walk and then to stand",
        "Train it more often at a zero command, and with more changes of command.",
        is_floor=True,
    ),
    "rest_jitter": Criterion("Jitter of the outputs at rest", ""),
    "rest_jitter_share": Criterion(
        "The same, of full effort",
        "%",
        _always(0.1),
        "at rest, the command to {where} jitters by {value} of its full effort, and should stay under {threshold}",
        _SMOOTHING,
    ),
    "rest_speed": Criterion(
        "Joint speed at rest",
        "rad/s",
        _stillness,
        "it does not keep still: at rest its joints move at {value}, and should stay under {threshold}",
        "Train it more often at a zero command, and put a cost on moving there.",
    ),
    "drift": Criterion(
        "Drift at rest",
        "m/s",
        _of_walkers(0.005),
        "told to stand, it drifts at {value}, and should stay under {threshold}",
        "Train it more often at a zero command, and put a cost on moving there.",
    ),
    "peak_speed": Criterion("Peak joint speed", "rad/s"),
    "speed_share": Criterion(
        "Peak speed, of its limit",
        "%",
        _always(1.0),
        "{where} reaches {value} of its speed limit",
        "Set task.max_speed, give the model a torque that falls with speed, or command less.",
    ),
    "rms_torque": Criterion("RMS torque", "Nm"),
    "heat": Criterion(
        "RMS torque, of its limit",
        "%",
        _of_servos(0.5),
        "{where} would overheat: its RMS torque is {value} of its limit, and should stay under {threshold}",
        "Raise the cost of torque, or choose a pose that loads that joint less.",
    ),
    "saturated_share": Criterion(
        "Time at the torque limit",
        "%",
        _of_servos(0.1),
        "{where} is at its torque limit for {value} of the time",
        "Raise the cost of torque, or lower task.action_scale.",
    ),
    "at_stop_share": Criterion(
        "Time against a stop",
        "%",
        _always(0.05),
        "{where} presses against its stop for {value} of the time",
        "Narrow task.output_limits, or put a cost on coming near the stop.",
    ),
    "clamped_share": Criterion(
        "Commands that the guard changed",
        "%",
        _always(0.25),
        "the guard changes {value} of the commands to {where}",
        "Train within the wiring's limits, with task.max_speed and task.output_limits.",
    ),
    "power": Criterion("Mechanical power", "W"),
    "foot_slip": Criterion(
        "Foot slip",
        "m/s",
        _of_walkers(0.1),
        "its feet slide at {value} while they bear weight, and should stay under {threshold}",
        "Raise the cost of slip, and train on less friction.",
    ),
    "landing_speed": Criterion(
        "Landing speed of the feet",
        "m/s",
        _of_walkers(1.3),
        "it stamps: its feet land at {value}, and should stay under {threshold}",
        "Put a cost on landing speed, or lower task.swing_height or task.clock_hz.",
    ),
    "self_contact_share": Criterion(
        "Time in contact with itself",
        "%",
        _always(0.01),
        "{where} touch each other for {value} of the time",
        "Put a cost on their coming near, or let them collide in training.",
    ),
    "ground_contact_share": Criterion(
        "Time on the ground, feet aside",
        "%",
        _ground_contact,
        "{where} touches the ground for {value} of the time",
        "Put a cost on its coming near, or let it collide in training.",
    ),
    "grip_share": Criterion(
        "Grip, of the stall torque",
        "%",
        _always(0.3),
        "{where} would overheat: it holds its object with {value} of its stall torque, and should with {threshold}",
        "Lower task.max_effort.",
    ),
    "drop_rate": Criterion(
        "Dropped objects",
        "%",
        _always(0.1),
        "it drops its object in {value} of its episodes",
        "Train it for longer, with a higher cost of drop. `simreal check` shows whether its grip can hold at all.",
    ),
    "cruise_error": Criterion("Cruising: velocity error", "m/s"),
    "cruise_jitter": Criterion("Cruising: jitter", "rad"),
    "cruise_rms_torque": Criterion("Cruising: RMS torque", "Nm"),
    "cruise_peak_speed": Criterion("Cruising: peak joint speed", "rad/s"),
    "cost_of_transport": Criterion("Cruising: cost of transport", ""),
}


def unmet(bench: Bench, measures: Measures, criteria: dict[str, Criterion] = CRITERIA) -> list[str]:
    return [
        name for name, each in criteria.items() if name in measures and not each.is_met(bench, measures[name].value)
    ]
