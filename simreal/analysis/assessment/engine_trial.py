"""All of an assessment's episodes in one engine. Its two halves can each run in a process of their own."""

import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from simreal._util.errors import SimrealError
from simreal.analysis.assessment.margins import Margin, find_margins
from simreal.runs.twins import open_trials
from simreal.twins.bench import Bench
from simreal.twins.examination import Examination, examine
from simreal.twins.measures import Measures
from simreal.twins.trials import Request

T = TypeVar("T")


class Outcome(NamedTuple):
    examination: Examination
    margins: dict[str, Margin]
    """There are none of a controller that never succeeds."""

    @property
    def measures(self) -> Measures:
        return self.examination.measures | {name: margin.measure for name, margin in self.margins.items()}


@dataclass(frozen=True)
class EngineTrial:
    bundle: Path
    twin: dict[str, Any]
    task: dict[str, Any]
    episodes: int
    seed: int
    trust_code: bool
    cruise_command: tuple[float, float, float] | None = None

    def open_bench(self) -> Bench:
        bench = Bench(open_trials(self.bundle, Request(), self.twin, self.task, self.seed, self.trust_code))
        bench.cruise_command = self.cruise_command or bench.cruise_command
        return bench

    def examine(self) -> Examination:
        bench = self.open_bench()
        return examine(bench, [bench.in_task(episode) for episode in range(self.episodes)])

    def find_margins(self) -> dict[str, Margin]:
        """On the first twin on which the controller succeeds undisturbed."""
        bench = self.open_bench()
        successes = (episode for episode in range(self.episodes) if not bench.has_failed(bench.in_task(episode)))
        episode = next(successes, None)
        return {} if episode is None else find_margins(bench, episode)


@contextmanager
def in_background(jobs: list[Callable[[], T]]) -> Iterator[Iterator[T | SimrealError]]:
    """Starts them in one other process. `multiprocessing` would run a user's script a second time."""
    if not jobs:
        yield iter(())
        return
    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch, "jobs")
        file.write_bytes(pickle.dumps(jobs))
        one_thread = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}  # spare ones would spin
        child = subprocess.Popen([sys.executable, "-P", "-m", __name__, file], env=one_thread, start_new_session=True)

        def outcomes() -> Iterator[T | SimrealError]:
            if status := child.wait():
                raise SimrealError(f"The process of the second engine ended with status {status}.")
            yield from pickle.loads(file.read_bytes())

        try:
            yield outcomes()
        finally:
            child.kill()
            child.wait()


@contextmanager
def in_turn(jobs: list[Callable[[], T]]) -> Iterator[Iterator[T | SimrealError]]:
    yield map(_result_or_error, jobs)


def _result_or_error(job: Callable[[], T]) -> T | SimrealError:
    try:
        return job()
    except SimrealError as error:
        return error


if __name__ == "__main__":
    file = Path(sys.argv[1])
    file.write_bytes(pickle.dumps([_result_or_error(job) for job in pickle.loads(file.read_bytes())]))
