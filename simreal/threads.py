"""Sharing the cores between torch and MuJoCo."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

import torch

T = TypeVar("T")


@contextmanager
def torch_threads(count: int | None) -> Iterator[None]:
    """Give torch `count` threads for a while. Between small operations, spare ones spin on MuJoCo's cores."""
    before = torch.get_num_threads()
    torch.set_num_threads(count or before)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def side_by_side(*jobs: Callable[[], T]) -> list[T]:
    """Run independent jobs, each on its share of the cores. Small networks gain more so than by splitting layers."""
    share = torch.get_num_threads() // len(jobs)
    if share == 0:
        return [job() for job in jobs]
    with torch_threads(share), ThreadPoolExecutor(len(jobs) - 1, "", torch.set_num_threads, (share,)) as pool:
        others = [pool.submit(job) for job in jobs[1:]]
        return [jobs[0](), *(other.result() for other in others)]
