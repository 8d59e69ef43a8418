"""Choosing where a learner's networks are."""

from typing import Literal

import torch

from simreal.errors import SimrealError

Device = Literal["auto", "cpu", "cuda", "mps"]


def find_device(name: Device) -> torch.device:
    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    if name == "auto":
        return torch.device(next(kind for kind, is_there in present.items() if is_there))
    if not present[name]:
        raise SimrealError(f"device={name} is not available to torch {torch.__version__} here. Use device=auto or cpu.")
    return torch.device(name)
