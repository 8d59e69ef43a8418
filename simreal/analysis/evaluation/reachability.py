"""How many goals a skill reaches, and how well its reachability critic predicts which: in numbers and in a plot."""

import math
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from torch import Tensor

from simreal._util.storage import write_figure
from simreal._util.threads import torch_threads
from simreal.learning.environment import Environment
from simreal.learning.networks.skill import SkillPolicy
from simreal.runs.episodes import Build, in_batches

BINS = 10
PLOT_FILE = "reachability.png"
_GRID = 41
_MOST_NAMED = 63
_MAPPED_STARTS = 16


class Attempts(NamedTuple):
    """One entry per goal."""

    space: np.ndarray
    predicted: np.ndarray
    """Its reachability when it was issued."""
    reached: np.ndarray
    fell: np.ndarray
    offset: np.ndarray
    """[goals, features]: how far off it was when it was issued, in half ranges."""


@torch.no_grad()
def attempt_goals(environment: Environment, skills: SkillPolicy) -> Attempts:
    """One episode per world, of goal after goal. A goal issued too late to get its full time is left out."""
    observation = environment.reset_all()["observation"]
    worlds = environment.num_worlds
    counts, is_new, running = (torch.ones(worlds, dtype=torch.bool) for _ in range(3))
    issued, rows = torch.zeros(worlds, 2 + len(skills.goals.features)), []
    limit = environment.episode_steps or 0
    with torch_threads(1):
        for step in range(limit):
            now = torch.stack([skills.setter.space_of(observation), skills.log_odds(observation)[:, 0].sigmoid()], 1)
            issued = torch.cat([now, observation[:, skills.setter.remaining]], 1).where(is_new[:, None], issued)
            counts = running & counts & ~(is_new & (step + skills.goals.steps > limit))
            if not counts.any():
                break
            outcome = environment.step(skills.action(observation))
            observation = outcome.view["observation"]
            is_new = outcome.events["goal_ended"]
            results: Tensor = torch.cat(
                [torch.stack([outcome.events["goal_reached"], outcome.terminated], 1), issued], 1
            )
            rows.append(results[counts & (is_new | outcome.terminated)])
            running &= ~outcome.terminated
    table = torch.cat(rows).double().numpy()
    reached, fell, space, predicted = table[:, :4].T
    return Attempts(space.astype(int), predicted, reached, fell, table[:, 4:])


def calibration_curve(attempts: Attempts) -> np.ndarray:
    """For each tenth of reachability that has goals: their mean reachability, the share reached, and their number."""
    bins = (attempts.predicted * BINS).astype(int).clip(max=BINS - 1)
    members = [bins == each for each in np.unique(bins)]
    return np.array([(attempts.predicted[each].mean(), attempts.reached[each].mean(), each.sum()) for each in members])


def summarize_attempts(attempts: Attempts, skills: SkillPolicy) -> dict[str, Any]:
    """The base rate that the Brier score is held against is each space's share of reached goals, in hindsight."""
    spaces = {}
    for index in np.unique(attempts.space):
        _, predicted, reached, *_ = (each[attempts.space == index] for each in attempts)
        spaces[skills.goals.spaces[index]] = {
            "goals": len(reached),
            "reached": float(reached.mean()),
            "reachability": float(predicted.mean()),
            "brier": float(np.square(predicted - reached).mean()),
            "base_rate_brier": float(reached.var()),
        }
    predicted, reached, goals = calibration_curve(attempts).T
    singles = [each["reached"] for name, each in spaces.items() if "+" not in name]
    return {
        "success_rate": float(attempts.reached.mean()),
        "reached_in_single_groups": float(np.mean(singles)) if singles else None,
        "falls_per_goal": float(attempts.fell.mean()),
        "calibration_error": float(np.average(np.abs(predicted - reached), weights=goals)),
        "brier": float(np.square(attempts.predicted - attempts.reached).mean()),
        "base_rate_brier": sum(each["base_rate_brier"] * each["goals"] for each in spaces.values()) / int(goals.sum()),
        "spaces": spaces,
    }


@torch.no_grad()
def show_reachability(folder: Path, build: Build, skills: SkillPolicy, episodes: int, seed: int) -> dict[str, Any]:
    """Attempt goals, plot how that went, and return the summary. The maps are means over a few start states."""
    batches = [attempt_goals(each, skills) for each in in_batches(build, episodes, seed)]
    attempts = Attempts(*map(np.concatenate, zip(*batches, strict=True)))
    summary = summarize_attempts(attempts, skills)
    with closing(build(_MAPPED_STARTS, seed)) as environment:
        starts = environment.reset_all()["observation"]

    groups, columns = skills.goals.groups, 3
    lines = math.ceil((len(groups) + 1) / columns)
    figure = Figure(figsize=(13, 3.4 * lines + 4.5), layout="constrained")
    grid = figure.add_gridspec(lines + 1, columns, height_ratios=[*[1] * lines, 0.8])
    for space in range(len(groups)):
        _plot_map(figure.add_subplot(grid[space]), skills, starts[:, : skills.setter.body_size], space)

    axes = figure.add_subplot(grid[len(groups)])
    predicted, reached, goals = calibration_curve(attempts).T
    axes.plot([0, 1], [0, 1], color="gray", linewidth=0.8)
    axes.errorbar(predicted, reached, 2 * (reached * (1 - reached) / goals) ** 0.5, marker="o", markersize=4)
    title = f"Calibration error {summary['calibration_error']:.3f}\nover {len(attempts.reached):,} goals"
    axes.set(title=title, xlabel="reachability", ylabel="share reached, ±2 standard errors")

    axes, spaces = figure.add_subplot(grid[lines, :]), summary["spaces"]
    axes.bar(range(len(spaces)), [each["reached"] for each in spaces.values()], label="share reached", alpha=0.6)
    axes.plot([each["reachability"] for each in spaces.values()], "k.", label="mean reachability")
    if len(spaces) <= _MOST_NAMED:
        axes.set_xticks(range(len(spaces)), list(spaces), rotation=45, ha="right", fontsize=7)
    axes.set(title="By goal space", ylim=(0, 1.03))
    axes.legend(fontsize=8)
    write_figure(folder / PLOT_FILE, figure)
    return summary


def _plot_map(axes: Axes, skills: SkillPolicy, bodies: Tensor, space: int) -> None:
    """Over the group's first two features. Any others are at the middle of their range."""
    goals = skills.goals
    name = goals.spaces[space]
    features = goals.groups[name][:2]
    line = torch.linspace(-1, 1, _GRID)
    points = torch.zeros(_GRID ** len(features), len(goals.features))
    columns = [goals.names.index(each.feature) for each in features]
    points[:, columns] = torch.cartesian_prod(*[line] * len(features)).view(len(points), -1)
    chance = skills.reachability(bodies[:, None], torch.tensor(space), points).mean(0).numpy()
    labels = [each.feature + ", from here" * each.relative for each in features]
    if len(features) == 1:
        axes.plot(torch.linspace(*features[0].range, _GRID).numpy(), chance)
        axes.set(ylim=(0, 1.03), ylabel="reachability")
        axes.grid(alpha=0.3)
    else:
        extent = (*features[0].range, *features[1].range)
        image = axes.imshow(chance.reshape(_GRID, -1).T, origin="lower", extent=extent, vmin=0, vmax=1, aspect="auto")
        axes.figure.colorbar(image, label="reachability")
        axes.set_ylabel(labels[1], parse_math=False)
    axes.set_title(f"{name}, from standing")
    axes.set_xlabel(labels[0], parse_math=False)
    axes.locator_params(axis="x", nbins=5)
