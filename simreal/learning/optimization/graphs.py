"""Gradient steps as CUDA graphs: one launch in place of a few hundred, each of which takes longer than its work.

A graph repeats the kernels that ran as it was captured, on the same memory, and none of the Python. So a step must
change tensors only in place, and any Python value that steers it must be part of its key.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence

import torch

from simreal._util.errors import SimrealError, one_line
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
            message = f"An update cannot be captured as a CUDA graph: {one_line(error)}.\nUse cuda_graphs=false."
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
