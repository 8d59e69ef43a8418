"""The plots of an assessment: one for each concern, and those that every report has."""

from collections.abc import Callable

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from simreal.analysis.assessment.engine_trial import Outcome
from simreal.analysis.assessment.findings import Concern, Findings
from simreal.analysis.assessment.margins import MARGINS
from simreal.analysis.reports.page import BAD, GOOD, LINE
from simreal.twins.bench import Bench
from simreal.twins.measures import (
    DROP_SECONDS,
    joint_motion,
    outputs_of,
    rest_seconds,
    sound,
    spectrum,
    touches_of,
)
from simreal.twins.plant import TIMESTEP
from simreal.twins.trials import Trial

_UNITS = {"position": "rad or m", "torque": "Nm or N", "voltage": "V"}
_ENGINE_COLOURS = (LINE, "#e08a1e")
_CLOSE_UP_STEPS = 75

Plot = Callable[[Axes, Bench, Outcome, str], None]
"""Draws the evidence for a measure, given by name."""


def _figure(height: float = 2.6, columns: int = 1) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(5.6, height))
    figure.subplots_adjust(left=0.16, right=0.97, bottom=0.5 / height, top=1 - 0.3 / height, wspace=0.1)
    axes = list(figure.subplots(1, columns, squeeze=False, sharey=True)[0])
    for each in axes:
        each.grid(alpha=0.3)
    return figure, axes


def _plain(text: str) -> str:
    return text.replace("$", r"\$")


def _title(axes: Axes, text: str) -> None:
    axes.set_title(_plain(text), fontsize="medium")


def _plot_episodes(axes: Axes, bench: Bench, outcome: Outcome, _: str) -> None:
    trials = [*outcome.examination.in_task, *filter(None, [outcome.examination.stopping])]
    scores = [name for name in trials[0].log if name.startswith("true_scene.") and name != "true_scene.success"]
    column = "true_base.height" if bench.is_floating else next(iter(scores), "true_scene.success")
    for trial in trials if column in trials[0].log else ():
        axes.plot(trial.log["time"], trial.log[column], color=BAD if bench.has_failed(trial) else LINE, linewidth=0.8)
    axes.set(xlabel="s", ylabel=_plain(column.partition(".")[2]))
    _title(axes, "Each episode; the red ones failed")


def _close_up(badness: list[np.ndarray], width: int) -> tuple[int, slice]:
    """The episode, and the stretch of it, in which most of that lies."""
    sums = [np.convolve(np.nan_to_num(each), np.ones(min(width, len(each))), "valid") for each in badness]
    episode = int(np.argmax([each.max() for each in sums]))
    start = int(sums[episode].argmax())
    return episode, slice(start, start + width)


def _plot_command(axes: Axes, bench: Bench, outcome: Outcome, measure: str) -> None:
    name = outcome.measures[measure].where or bench.interface.outputs.action_names[0]
    logs = [trial.log for trial in sound(outcome.examination.in_task)]
    if measure == "clamped_share":
        badness = [np.abs(log[f"output.{name}"] - log[f"sent.{name}"]) for log in logs]
    else:
        badness = [np.abs(np.diff(log[f"output.{name}"], 2, prepend=[np.nan] * 2)) for log in logs]
    episode, rows = _close_up(badness, _CLOSE_UP_STEPS)
    log = logs[episode]
    axes.step(log["time"][rows], log[f"output.{name}"][rows], color=LINE, where="post", label="command")
    if measure == "clamped_share":
        axes.step(log["time"][rows], log[f"sent.{name}"][rows], color=BAD, where="post", label="as sent")
    if bench.interface.outputs.kind == "position" and f"true_pos.{name}" in log:
        axes.plot(log["time"][rows], log[f"true_pos.{name}"][rows], color="grey", label="joint")
    axes.legend(fontsize="small")
    axes.set(xlabel="s", ylabel=_UNITS.get(bench.interface.outputs.kind, ""))
    _title(axes, f"{name}, at its worst")


def _plot_rest(axes: Axes, bench: Bench, outcome: Outcome, _: str) -> None:
    trial = outcome.examination.at_rest[0]
    outputs = outputs_of(bench, trial, 0)
    time = trial.log["time"][: len(outputs)]
    axes.plot(time, outputs, linewidth=0.7)
    axes.axvspan(time[-1] - rest_seconds(bench), time[-1], color=GOOD, alpha=0.1)
    axes.set(xlabel="s", ylabel=_UNITS.get(bench.interface.outputs.kind, ""))
    _title(axes, "The commands; in the green it should be at rest")


def _plot_drift(axes: Axes, bench: Bench, outcome: Outcome, _: str) -> None:
    log = outcome.examination.at_rest[0].log
    rows = log["time"] >= log["time"][-1] - rest_seconds(bench)
    for axis in "xy":
        axes.plot(log["time"][rows], log[f"true_base.{axis}"][rows] - log[f"true_base.{axis}"][rows][0], label=axis)
    axes.legend(fontsize="small")
    axes.set(xlabel="s", ylabel="m")
    _title(axes, "Where the base goes at a zero command")


def _plot_joint(axes: Axes, bench: Bench, outcome: Outcome, measure: str) -> None:
    limits, name = bench.limits, outcome.measures[measure].where
    at = limits.joints.index(name)
    field, unit, ends = {
        "speed_share": ("velocity", "rad/s or m/s", (-limits.speed[at], limits.speed[at])),
        "at_stop_share": ("position", "rad or m", (limits.low[at], limits.high[at])),
    }.get(measure, ("torque", "Nm or N", (-limits.torque[at], limits.torque[at])))
    series = [getattr(joint_motion(bench, [trial], 0), field)[:, at] for trial in sound(outcome.examination.in_task)]
    episode, rows = _close_up([(2 * (each - np.mean(ends)) / np.ptp(ends)) ** 8 for each in series], 1500)
    axes.plot((np.arange(len(series[episode])) * TIMESTEP)[rows], series[episode][rows], color=LINE, linewidth=0.8)
    for end in ends:
        axes.axhline(end, color=BAD, linestyle="--")
    axes.set(xlabel="s", ylabel=unit)
    _title(axes, f"{name}: {field} at its worst, and its limits")


def _plot_contact(axes: Axes, bench: Bench, outcome: Outcome, measure: str) -> None:
    trials, where = sound(outcome.examination.in_task), outcome.measures[measure].where
    if measure.endswith("_share"):
        counts = [getattr(touches_of(bench, trial), measure.removesuffix("_share"))[where] for trial in trials]
        trial, bodies = trials[int(np.argmax(counts))], where.split(" and ")
    else:
        trial = trials[0]
        bodies = [bench.model.body(bench.model.geom(foot).bodyid[0]).name for foot in bench.feet]
    for body in (body for body in bodies if f"true_contact.{body}" in trial.log):
        axes.plot(trial.log["time"], trial.log[f"true_contact.{body}"], linewidth=0.8, label=_plain(f" {body}"))
    axes.legend(fontsize="small")
    axes.set(xlabel="s", ylabel="N")
    _title(axes, "Contact forces")


def _plot_margin(axes: Axes, bench: Bench, outcome: Outcome, measure: str) -> None:
    failure = outcome.margins[measure].beyond
    assert failure
    outputs = outputs_of(bench, failure.trial, 0)
    axes.plot(failure.trial.log["time"][: len(outputs)], outputs, linewidth=0.7)
    axes.set(xlabel="s", ylabel=_UNITS.get(bench.interface.outputs.kind, ""))
    _title(axes, "The commands in that episode")


_PLOTS: dict[str, Plot] = {
    **dict.fromkeys(("success_rate", "crash_rate", "stops", "drop_rate"), _plot_episodes),
    **dict.fromkeys(("chatter", "clamped_share"), _plot_command),
    **dict.fromkeys(("rest_jitter_share", "rest_speed"), _plot_rest),
    **dict.fromkeys(("speed_share", "heat", "saturated_share", "at_stop_share", "grip_share"), _plot_joint),
    **dict.fromkeys(("foot_slip", "landing_speed", "self_contact_share", "ground_contact_share"), _plot_contact),
    **dict.fromkeys(MARGINS, _plot_margin),
    "drift": _plot_drift,
}


def of_concern(findings: Findings, concern: Concern) -> Figure:
    figure, (axes,) = _figure()
    _PLOTS[concern.measure](axes, findings.bench, findings.outcomes[concern.engine], concern.measure)
    return figure


def overview(findings: Findings) -> dict[str, Figure]:
    """By caption."""
    bench = findings.bench
    outcome = next(iter(findings.outcomes.values()))
    figures: dict[str, Figure] = {}
    if not sound(outcome.examination.in_task):
        return figures
    if (cruising := outcome.examination.cruising) and len(cruising.motion.contacts):
        figures["The gait: a bar is a foot on the ground."] = _gait_diagram(bench, cruising)
    figure, (axes,) = _figure()
    _plot_command(axes, bench, outcome, "chatter")
    figures["The command that chatters most."] = figure
    figures["The spectrum of the commands. What lies in the red is chatter."] = _spectra(findings)
    if outcome.examination.at_rest:
        figure, (axes,) = _figure()
        _plot_rest(axes, bench, outcome, "")
        figures["Coming to rest."] = figure
    if bench.limits.joints:
        figures["Each joint's load, as a share of its limits."] = _loads(findings)
    return figures


def _gait_diagram(bench: Bench, trial: Trial) -> Figure:
    assert bench.gait
    figure, (axes,) = _figure()
    stance, dt = touches_of(bench, trial).stance, bench.interface.dt
    for row, is_down in enumerate(stance.T):
        edges = np.flatnonzero(np.diff(is_down, prepend=False, append=False)).reshape(-1, 2) * dt
        axes.broken_barh([(start, end - start) for start, end in edges], (row - 0.35, 0.7), color=LINE)
    axes.set(xlabel="s", yticks=range(stance.shape[1]), yticklabels=map(_plain, bench.gait.feet))
    axes.tick_params("y", labelsize="small")
    _title(axes, f"Told to go at {bench.cruise_command[0]:g} m/s")
    return figure


def _spectra(findings: Findings) -> Figure:
    bench = findings.bench
    figure, (axes,) = _figure()
    for (engine, outcome), colour in zip(findings.outcomes.items(), _ENGINE_COLOURS, strict=False):
        if trials := sound(outcome.examination.in_task):
            frequencies, power = spectrum(bench, trials, DROP_SECONDS * bench.is_floating)
            axes.semilogy(frequencies, 100 * np.sqrt(power.max(1)) + 1e-3, color=colour, label=engine)
    axes.axvspan(1 / (4 * bench.interface.dt), 1 / (2 * bench.interface.dt), color=BAD, alpha=0.08)
    axes.legend(fontsize="small")
    axes.set(xlabel="Hz", ylabel="% of full effort")
    _title(axes, "The largest of any output")
    return figure


def _loads(findings: Findings) -> Figure:
    bench, limits = findings.bench, findings.bench.limits
    figure, (of_speed, of_torque) = _figure(max(2.6, 0.9 + 0.15 * len(limits.joints)), columns=2)
    figure.subplots_adjust(left=0.3)
    rows = np.arange(len(limits.joints))
    for shift, outcome, colour in zip((-0.2, 0.2), findings.outcomes.values(), _ENGINE_COLOURS, strict=False):
        if trials := sound(outcome.examination.in_task):
            motion = joint_motion(bench, trials, DROP_SECONDS * bench.is_floating)
            of_speed.barh(rows + shift, 100 * motion.peak_speed / limits.speed, 0.4, color=colour)
            of_torque.barh(rows + shift, 100 * motion.rms_torque / limits.torque, 0.4, color=colour)
    of_speed.set(yticks=rows, yticklabels=map(_plain, limits.joints), xlabel="%")
    of_speed.tick_params("y", labelsize="x-small")
    of_speed.invert_yaxis()
    of_torque.set(xlabel="%")
    _title(of_speed, "Peak speed")
    _title(of_torque, "RMS torque")
    return figure
