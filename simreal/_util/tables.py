"""Reading a table of numbers as people save one: any delimiter, decimal commas, a title, blank rows, dates."""

import csv
import math
import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from simreal._util.errors import SimrealError, unknown
from simreal._util.storage import read_text

MAX_BYTES = 100_000_000
_MAX_LEADING_LINES = 100
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|[-+]?(nan|inf)", re.IGNORECASE)
_WITH_UNIT = re.compile(r"[-+]?\d+([.,]\d*)?\s*[a-z°%]\S*", re.IGNORECASE)
_SPREADSHEET_ERROR = re.compile(r"#+|#[^\s\d.+-]\S*")  # such as #REF!, in any language
_DATE = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d.*")


@dataclass(frozen=True)
class Table:
    path: Path
    names: list[str]
    rows: dict[int, list[str]]
    """By line number."""

    def numbers(self, name: str) -> np.ndarray:
        """A blank cell is NaN, and a date is in seconds. Letter case counts only where it tells two columns apart."""
        places = [place for place, each in enumerate(self.names) if each == name]
        places = places or [place for place, each in enumerate(self.names) if each.casefold() == name.casefold()]
        if not places:
            raise unknown(f"column in {self.path}:", name, self.names)
        if len(places) > 1:
            raise SimrealError(f"{self.path} has {len(places)} columns named '{name}'. Rename all but one.")
        (place,) = places
        values = []
        for line, row in self.rows.items():
            try:
                values.append(to_number(row[place]))
            except ValueError:
                raise SimrealError(f"{self.path}, line {line}: {name} is '{row[place][:40]}', not a number.") from None
        return np.array(values)

    def line(self, row: int) -> int:
        return list(self.rows)[row]


def read_table(path: Path, unnamed_from: float = math.inf) -> Table:
    """A table of at least `unnamed_from` columns needs no names."""
    lines = read_text(path, MAX_BYTES, "a table").splitlines()
    for delimiter in ";\t,":  # commas last, since they may be decimal ones
        if start := _find_start(lines[:_MAX_LEADING_LINES], delimiter, unnamed_from):
            break
    else:
        needs = "a row of column names, and rows of numbers under it"
        if unnamed_from < math.inf:
            needs = f"rows of at least {unnamed_from} numbers, with commas, semicolons or tabs between them"
        raise SimrealError(f"{path} holds no table. It needs {needs}.")
    names, first = start
    rows = {}
    for number, line in enumerate(lines[first:], start=first + 1):
        cells = _cells(line, delimiter)
        if not any(cells) or _is_comment(cells, len(names)):
            continue
        if len(cells) < len(names) or any(cells[len(names) :]):
            raise SimrealError(f"{path}, line {number}, has {len(cells)} cells under {len(names)} names. Fix that row.")
        rows[number] = cells
    return Table(path, names, rows)


def _cells(line: str, delimiter: str) -> list[str]:
    cells = line.split(delimiter)
    if '"' in line:
        with suppress(csv.Error):
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    return [cell.strip() for cell in cells]


def _is_comment(cells: list[str], columns: int) -> bool:
    """A row of data whose first cell holds a spreadsheet's error also begins with #."""
    is_data = len(cells) >= columns and (not any(cells[1:]) or any(map(_NUMBER.fullmatch, cells)))
    return cells[0].startswith("#") and not (is_data and _SPREADSHEET_ERROR.fullmatch(cells[0]))


def _find_start(lines: list[str], delimiter: str, unnamed_from: float) -> tuple[list[str], int] | None:
    """The names, and the first line of data. Names are in the first of the widest rows above it; units may follow."""
    names: list[str] = []
    for index, line in enumerate(lines):
        cells = _cells(line.lstrip("# "), delimiter)
        filled = [cell for cell in cells if cell]
        numeric = sum(bool(_NUMBER.fullmatch(cell) or _DATE.fullmatch(cell)) for cell in filled)
        # A row with a fault in it is data all the same, so that the fault is reported.
        with_unit = sum(bool(_WITH_UNIT.fullmatch(cell)) for cell in filled)
        is_data = _NUMBER.fullmatch(cells[0]) or 2 * (numeric + with_unit) >= len(filled) > 0
        if len(names) < unnamed_from <= numeric and not _is_comment(_cells(line, delimiter), numeric):
            width = max(place for place, cell in enumerate(cells) if cell) + 1
            return [f"column {number + 1}" for number in range(width)], index
        if len(cells) >= len(names) > 1 and is_data and not _is_comment(_cells(line, delimiter), len(names)):
            return names, index
        if len(filled) > sum(map(bool, names)) and not numeric:
            names = cells[: max(place for place, cell in enumerate(cells) if cell) + 1]
        elif len(names) > 1 and numeric == len(filled) > 0 and line[0] != "#":
            return names, index  # a short first row, which the caller reports
    return None


def to_number(cell: str) -> float:
    if _NUMBER.fullmatch(cell):
        return float(cell.replace(",", "."))
    if _DATE.fullmatch(cell):
        moment = datetime.fromisoformat(cell)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    if cell.casefold() in ("true", "false"):
        return float(cell.casefold() == "true")
    if cell:
        raise ValueError(cell)
    return math.nan
