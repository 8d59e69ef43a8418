"""The key `threads` of the verbs. It loads torch only if it is given, since a robot's computer may have none."""

import functools
from collections.abc import Callable
from typing import Annotated, ParamSpec, TypeVar, cast

from pydantic import Field

Threads = Annotated[int, Field(ge=1, le=1024)] | None
P = ParamSpec("P")
R = TypeVar("R")


def on_its_threads(verb: Callable[P, R]) -> Callable[P, R]:
    """MuJoCo's batches take their number of threads from torch."""

    @functools.wraps(verb)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        if (threads := kwargs.get("threads")) is None:
            return verb(*args, **kwargs)
        from simreal._util.threads import torch_threads

        with torch_threads(cast(int, threads)):
            return verb(*args, **kwargs)

    return call
