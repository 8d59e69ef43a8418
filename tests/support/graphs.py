"""A stand-in for CUDA graphs."""

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only


def tensors_in(*things):
    return [each for each in tree_leaves(things) if isinstance(each, torch.Tensor)]


class Tape(TorchDispatchMode):
    """As a CUDA graph: it repeats the recorded kernels on the same memory, with none of the Python in between."""

    def __init__(self):
        super().__init__()
        self.kernels, self.has_just_run = [], True

    def __torch_dispatch__(self, operator, types, arguments=(), keywords=None):
        result = operator(*arguments, **keywords or {})
        if torch.Tag.inplace_view not in operator.tags:
            as_they_are_now = tree_map_only(torch.Tensor, torch.detach, (arguments, keywords or {}, tensors_in(result)))
            self.kernels.append((operator, *as_they_are_now))
        return result

    @torch.no_grad()
    def replay(self):
        for operator, arguments, keywords, outputs in () if self.has_just_run else self.kernels:
            for output, again in zip(outputs, tensors_in(operator(*arguments, **keywords)), strict=True):
                if output.data_ptr() != again.data_ptr():
                    output.data.copy_(again)
        self.has_just_run = False


class TapeRecorder:
    def warm_up(self, step, batch):
        return step(batch)

    def capture(self, step, batch):
        with Tape() as tape:
            return tape.replay, step(batch)
