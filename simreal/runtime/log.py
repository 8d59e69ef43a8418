"""A deployment's log: one CSV row per control step, written as it happens."""

import csv
from pathlib import Path

import numpy as np

from simreal.storage import as_text

LOG_FILE = "log.csv"


class LogWriter:
    """Columns are `episode`, `time`, then `group.element` for each group of values, such as `joint_pos.arm`."""

    def __init__(self, folder: Path, groups: dict[str, list[str]]) -> None:
        self.groups = list(groups)
        self.file = (folder / LOG_FILE).open("x", encoding="utf-8", newline="", buffering=1)
        names = [as_text(f"{group}.{element}") for group, elements in groups.items() for element in elements]
        csv.writer(self.file, lineterminator="\n").writerow(["episode", "time", *names])
        self.row_format = "%d,%.4f" + ",%.9g" * len(names) + "\n"

    def write(self, episode: int, time: float, values: dict[str, np.ndarray]) -> None:
        self.file.write(self.row_format % (episode, time, *np.concatenate([values[group] for group in self.groups])))

    def close(self) -> None:
        self.file.close()
