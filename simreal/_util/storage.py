"""Writing files so that a crash or a full disk never leaves half of one."""

import csv
import io
import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

from simreal._util.errors import SimrealError

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_JSON_BYTES = 100_000_000


def as_path(value: str | Path | None) -> Path | None:
    return None if value is None else Path(value)


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """After this, `path` holds all that was written, or what it held before."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        partial.unlink(missing_ok=True)


def write_atomically(path: Path, content: str | bytes) -> None:
    with replacing(path) as file:
        file.write(content.encode() if isinstance(content, str) else content)


def write_figure(path: Path, figure: "Figure") -> None:
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=90)
    write_atomically(path, image.getvalue())


def write_json(path: Path, content: Any) -> None:
    write_atomically(path, json.dumps(content, indent=2, allow_nan=False) + "\n")


def as_text(cell: str) -> str:
    """Escapes a cell that a spreadsheet would run as a formula."""
    return f"'{cell}" if cell.startswith(("=", "+", "-", "@", "\t", "\r", "'")) else cell


def from_text(cell: str) -> str:
    return cell.removeprefix("'")


def write_csv(path: Path, rows: Iterable[Iterable[str | float | None]]) -> None:
    def shown(cell: str | float | None) -> Any:
        return as_text(cell) if isinstance(cell, str) else f"{cell:.7g}" if isinstance(cell, float) else cell

    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(shown, row) for row in rows)
    write_atomically(path, text.getvalue())


def read_text(path: Path, max_bytes: int, kind: str) -> str:
    """Reads a user's file, in UTF-8 or UTF-16, or as Excel saves it on Windows."""
    if not path.is_file():
        raise SimrealError(f"{path} does not exist. Check the path.")
    if path.stat().st_size > max_bytes:
        raise SimrealError(f"{path} is larger than the {max_bytes // 10**6} MB that {kind} may be.")
    from bs4 import UnicodeDammit  # here, since it would slow `simreal --help`

    content = path.read_bytes()
    return (content and UnicodeDammit(content, user_encodings=["utf-8", "cp1252"]).unicode_markup) or ""


def read_json(path: Path, newest: int, fix: str) -> dict[str, Any]:
    """Reads a stored JSON file, and checks its format number."""
    if not path.is_file():
        raise SimrealError(f"{path} does not exist. {fix}")
    try:
        with path.open("rb") as file:
            content = json.loads(file.read(MAX_JSON_BYTES))
    except (ValueError, RecursionError):
        raise SimrealError(f"{path} is cut off or damaged. {fix}") from None
    check_format(path, content, newest)
    return content


def check_format(path: Path, content: Any, newest: int) -> None:
    """Refuse a stored file that has no format number, or one from a later release."""
    found = content.get("format") if isinstance(content, dict) else None
    if not isinstance(found, int):
        raise SimrealError(f"{path} has no format number, so simreal did not write it. Check the path.")
    if found > newest:
        raise SimrealError(f"{path} has format {found}, and this simreal reads up to {newest}. Upgrade simreal.")
