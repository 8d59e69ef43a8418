"""Showing what each verb returned."""

import logging
import os
import shlex
import sys
import textwrap
from typing import Any

from rich.console import Console
from rich.table import Table

from simreal._util.errors import SimrealError


class _Messages(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.said: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        if getattr(record, "once", False):
            if record.getMessage() in self.said:
                return
            self.said.add(record.getMessage())
        print(("warning: " if record.levelno >= logging.WARNING else "") + record.getMessage(), file=sys.stderr)


def log_to_terminal() -> None:
    logger = logging.getLogger("simreal")
    logger.handlers, logger.propagate = [_Messages()], False
    logger.setLevel(logging.INFO if _speaks() else logging.ERROR)


def _speaks() -> bool:
    """Under `torchrun`, all ranks would say the same. Errors are each one's own."""
    return "WORLD_SIZE" not in os.environ or os.environ.get("RANK", "0") == "0"


def show(verb: str, result: Any) -> None:
    match verb:
        case "list":
            for heading, entries in result.items():
                print(heading.capitalize())
                for name, summary in entries.items():
                    print(f"  {name:<21} {summary}")
        case "new":
            _show_notes(result["notes"])
            print(f"\nThe task is in {result['out']}. Next: simreal train task={shlex.quote(str(result['out']))}")
        case "check":
            _show_check(result)
        case "train" if _speaks():
            print(f"The run is in {result}")
        case "eval":
            _show_evaluation(result)
        case "play" if result is not None:
            print(f"The video is {result}")
        case "collect":
            print(f"{_scores(result)}\nThe dataset is in {result['out']}")
        case "sweep":
            print(textwrap.fill(result["verdict"], 100))
            print(f"\nThe report is {result['out'] / 'report.html'}\nTo watch the worst case: {result['replay']}")
            if result["unmet"]:
                raise SimrealError("\n".join(result["unmet"]))
        case "compare":
            _show_comparison(result)
        case "export" | "import":
            print(f"The bundle is in {result}")
        case "assess":
            print(textwrap.fill(result["verdict"], 110))
            _show_notes(result["concerns"])
            print(f"\nThe report is {result['out'] / 'report.html'}")
            if not result["fit"]:
                raise SimrealError("The controller is not fit for a robot.")
        case "calibrate":
            print(f"The confirmed wiring is {result}")
        case "replay":
            print(result["verdict"])
        case "identify":
            print(textwrap.fill(result["verdict"], 110))
            _show_notes(result["warnings"])
            print(f"\nThe report is {result['out'] / 'report.html'}, beside model.xml and randomization.yaml")
        case "adapt":
            print(f"{result['verdict']}\nThe bundle is in {result['bundle']}")
        case "excite" if "steps" not in result:
            print(f"The log is in {result['out']}")
        case "deploy" | "excite" if "steps" in result:
            print(
                "{steps:,} steps: {missed_deadlines} late, {clamped_steps} clamped, {retries} retries.".format(**result)
            )
            print("Nothing was sent." if result["dry_run"] else f"The stop was: {result['stop']}.")
            print(f"The log is in {result['out']}")
        case "deploy":
            print(f"{_scores(result)}\nThe log and its plot are in {result['out']}")
        case "demo":
            _show_demo(result)


def _show_notes(notes: list[str]) -> None:
    for note in notes:
        print(textwrap.fill(note, 110, initial_indent="- ", subsequent_indent="  "))


def _scores(result: dict[str, Any]) -> str:
    parts = [] if result["success_rate"] is None else [f"{result['success_rate']:.1%} success"]
    if "return_mean" in result:
        interval = " (95% interval {:.1f} to {:.1f})".format(*result["return_ci"]) if result["return_ci"] else ""
        parts.append(f"return {result['return_mean']:.1f}{interval}")
    for name, value in result.items():
        if isinstance(value, float) and name not in ("success_rate", "return_mean"):
            parts.append(f"{name.replace('_', ' ')} {value:.4g}")
    return f"{result['episodes']} episode{'s' * (result['episodes'] > 1)}: {', '.join(parts) or 'not scored'}"


def _show_evaluation(result: dict[str, Any]) -> None:
    for each in result.get("particles", ()):
        print(f"  particle {each['particle']:>2}, {_scores(each)}")
    for name, each in result.get("spaces", {}).items():
        if "+" not in name:
            print("  {}: {reached:.0%} of {goals} goals reached, {reachability:.0%} predicted".format(name, **each))
    if "particles" in result:
        print(f"The best is particle {result['particle']}. In new episodes:")
    print(_scores(result))


def _show_comparison(result: dict[str, Any]) -> None:
    table = Table("", "runs", "success", "95% interval", "IQM return", "95% interval", box=None, pad_edge=False)
    for group in result["groups"]:
        success = ("", "")
        if group["success_rate"] is not None:
            success = (f"{group['success_rate']:.1%}", "{:.1%} to {:.1%}".format(*group["success_ci"]))
        returns = (f"{group['return_iqm']:.1f}", "{:.1f} to {:.1f}".format(*group["return_ci"]))
        table.add_row(group["label"], str(len(group["runs"])), *success, *returns)
    _print_table(table)
    print(f"\n{result['verdict']}\nThe report is {result['out'] / 'report.html'}")


def _print_table(table: Table) -> None:
    Console(markup=False, emoji=False, highlight=False, width=None if sys.stdout.isatty() else 160).print(table)


def _show_check(report: Any) -> None:
    for name, fact in report.facts.items():
        print(f"{name:<11} {fact}")
    if report.effects:
        table = Table("entry", "quantity", "range", "motion", "readings", box=None, pad_edge=False)
        for name, effect in report.effects.items():
            span = "{} {:g} to {:g}".format(effect["operation"], *effect["range"])
            table.add_row(name, effect["quantity"], span, f"{effect['motion']:.2g}", f"{effect['reading']:.2g}")
        print("\nHow far apart the ends of each range take the robot (rad or m), and what it reads:\n")
        _print_table(table)
    if report.problems:
        raise SimrealError("\n".join(report.problems))
    print("\nEvery entry has an effect." if report.effects else "\nNothing is randomized.")


def _show_demo(result: dict[str, Any]) -> None:
    twin = result["twin"]
    files = {"Learning curves": result["run"] / "curves.png", "Where it fails": result["sweep"]["out"] / "report.html"}
    files |= {"Controller": result["bundle"], "Plot of the twins": twin["out"] / "twin.png", "Video": twin.get("video")}
    print(f"\nIn randomized worlds, {_scores(result['randomized'])}")
    print(f"On twins that it never trained on, {_scores(twin)}")
    print(textwrap.fill(result["sweep"]["verdict"], 100), end="\n\n")
    for label, path in files.items():
        if path:
            print(f"  {label:<18} {path}")
