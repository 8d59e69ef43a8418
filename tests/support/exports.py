"""Running each exported form of a controller over recorded steps. The benchmarks use this too."""

import ctypes
import subprocess
import warnings

import numpy as np
import torch

from simreal import Controller
from simreal.bundle.verification import record
from simreal.runs.run import Run

STRICT = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror", "-O2"]


class Compiled:
    def __init__(self, bundle, library, *more):
        subprocess.run(
            ["cc", *STRICT, "-shared", "-fPIC", bundle / "c/policy.c", *more, "-lm", "-o", library], check=True
        )
        self.library, manifest = ctypes.CDLL(str(library)), Controller.load(bundle).manifest
        self.state = np.full(manifest["c"]["ram_bytes"] // 4, np.nan, np.float32)
        self.outputs, self.count = (
            np.zeros(len(manifest["outputs"] + manifest["extras"]), np.float32),
            len(manifest["outputs"]),
        )

    def reset(self):
        self.library.policy_reset(self.state.ctypes)

    def step(self, readings):
        if self.library.policy_step(self.state.ctypes, np.asarray(readings, np.float32).ctypes, self.outputs.ctypes):
            raise ValueError("refused")
        return self.outputs[: self.count]


def load_torchscript(bundle):
    with warnings.catch_warnings(action="ignore"):
        return torch.jit.load(bundle / "policy.pt")


def by_name(controller, row):
    ends = np.cumsum([len(elements) for elements in controller.inputs.values()])
    return dict(zip(controller.inputs, np.split(row, ends[:-1]), strict=True))


def differences(run, bundle, scratch, steps=1000, episode_steps=100):
    """From the trainer, in units of the action. Each form keeps its own state throughout."""
    setup, controller = Run(run).setup, Controller.load(bundle)
    recording = record(setup.environment(1, seed=1), Run(run).single_policy("best")[0], steps, episode_steps)
    scripted, compiled = load_torchscript(bundle), Compiled(bundle, scratch / "policy.so")
    forms = {
        "ONNX": (controller.reset, lambda row: controller.step(by_name(controller, row))),
        "TorchScript": (scripted.reset, lambda row: scripted(torch.tensor(row))),
        "C": (compiled.reset, compiled.step),
    }
    scale = controller.interface.outputs.span
    return {name: recording.difference(*form, scale) for name, form in forms.items()}, recording
