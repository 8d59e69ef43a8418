"""A run's checkpoints: written whole or not at all, and never more than the newest two."""

from pathlib import Path
from typing import Any

from simreal.errors import SimrealError
from simreal.tensor_files import load_tensors, save_tensors

FORMAT = 1
FOLDER = "checkpoints"
KEPT = 2


def _all(run: Path) -> list[Path]:
    return sorted((run / FOLDER).glob("step_*.pt"))


def save_checkpoint(run: Path, steps: int, content: dict[str, Any]) -> None:
    (run / FOLDER).mkdir(exist_ok=True)
    save_tensors(run / FOLDER / f"step_{steps:012d}.pt", content, FORMAT)
    for outdated in [*_all(run)[:-KEPT], *(run / FOLDER).glob(".*.partial")]:
        outdated.unlink()


def load_checkpoint(run: Path) -> dict[str, Any]:
    """The newest. A damaged one is reported, because passing over it would silently give an older policy."""
    paths = _all(run)
    if not paths:
        raise SimrealError(f"{run} has no checkpoint in {FOLDER}/. Restore it from a copy, or train again.")
    fix = f"Move it away to use {paths[-2].name} instead." if len(paths) > 1 else "Restore it, or train again."
    return load_tensors(paths[-1], FORMAT, fix)
