"""Gradient steps as CUDA graphs: one launch in place of a few hundred, each of which takes longer than its work.

A graph repeats the kernels that ran as it was captured, on the same memory, and none of the Python. So a step must
change tensors only in place, and any Python value that steers it must be part of its key.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from itertools import count

import torch

from simreal._util.errors import SimrealError, one_line
from simreal._util.tape import Piece
from simreal.control.observer import Tensors

Step = Callable[[Tensors], Tensors]

WARM_UPS = 3  # real steps, in which optimizers and libraries allocate what they keep


class CudaRecorder:
    def __init__(self, generators: Sequence[torch.Generator]) -> None:
        self.generators, self.stream = generators, torch.cuda.Stream()

    def warm_up(self, step: Step, batch: Tensors) -> Tensors:
        """On the stream that will capture it."""
        self.stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self.stream):
            results = step(batch)
        torch.cuda.synchronize()
        return results

    def capture(self, step: Step, batch: Tensors) -> tuple[Callable[[], None], Tensors]:
        """How to run the step, which has not run yet, and where its results will be."""
        graph = torch.cuda.CUDAGraph()
        for generator in self.generators:
            graph.register_generator_state(generator)
        try:
            with torch.cuda.graph(graph, stream=self.stream):
                return graph.replay, step(batch)
        except RuntimeError as error:
            message = f"A step cannot be captured as a CUDA graph: {one_line(error)}.\nUse cuda_graphs=false."
            raise SimrealError(message) from error


class Graphs:
    """A graph for each key and shape of batch."""

    def __init__(self, recorder: CudaRecorder) -> None:
        self.recorder = recorder
        self.calls: Counter[Hashable] = Counter()
        self.captured: dict[Hashable, tuple[Tensors, Callable[[], None], Tensors]] = {}

    def run(self, key: Hashable, step: Step, batch: Tensors) -> Tensors:
        key = key, *((name, rows.shape) for name, rows in batch.items())
        if key not in self.captured:
            self.calls[key] += 1
            if self.calls[key] <= WARM_UPS:
                return self.recorder.warm_up(step, batch)
            own = {name: rows.clone() for name, rows in batch.items()}
            self.captured[key] = own, *self.recorder.capture(step, own)
        own, replay, results = self.captured[key]
        torch._foreach_copy_(list(own.values()), list(batch.values()))
        replay()
        return {name: rows.clone() for name, rows in results.items()}


def capture_in_turn(pieces: Sequence[Piece], recorder: CudaRecorder | None) -> Callable[[], None]:
    """A function that runs all pieces. With a `recorder`, those that can be become graphs, all in the same call."""
    runs, calls = [piece.run for piece in pieces], count()

    def run_all() -> None:
        call = next(calls)
        for index, piece in enumerate(pieces):
            if recorder and piece.can_be_captured and call < WARM_UPS:
                recorder.warm_up(_as_step(piece), {})
                continue
            if recorder and piece.can_be_captured and call == WARM_UPS:
                runs[index], _ = recorder.capture(_as_step(piece), {})
            runs[index]()

    return run_all


def _as_step(piece: Piece) -> Step:
    def step(_: Tensors) -> Tensors:
        piece.run()
        return {}

    return step
