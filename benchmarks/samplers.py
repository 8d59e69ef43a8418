"""Ways to randomize, at equal steps, on a wide set of domains: python benchmarks/samplers.py [METHOD:SEED ...]"""

import shutil
import sys
from functools import partial

from common import RESULTS, cell, timed_training

import simreal

SEEDS = (0, 1, 2)
COMMON = ["task=furuta", "steps=3000000", "worlds=256", "threads=1"]
WIDE = "randomization=furuta_wide"
METHODS = {
    "none": ["randomization=none"],
    **{name: [WIDE, f"sampler={name}"] for name in ("uniform", "automatic", "doraemon", "active")},
    "epopt": [WIDE, "algo=epopt"],
}
FOLDER = RESULTS / "samplers"

if __name__ == "__main__":
    FOLDER.mkdir(parents=True, exist_ok=True)
    jobs = [each.split(":") for each in sys.argv[1:]] or [(method, seed) for seed in SEEDS for method in METHODS]
    for method, seed in jobs:
        arguments = [*COMMON, *METHODS[method], f"seed={seed}"]
        cell(f"sampler_{method}-{seed}", partial(timed_training, FOLDER / f"{method}-{seed}", arguments))
    if not sys.argv[1:]:
        shutil.rmtree(FOLDER / "report", ignore_errors=True)
        result = simreal.compare(FOLDER, randomization="furuta_wide", episodes=1000, out=FOLDER / "report")
        for group in result["groups"]:
            seeds = ", ".join(f"{run['success_rate']:.1%}" for run in group["runs"])
            success = "{:.1%} ({:.1%} to {:.1%})".format(group["success_rate"], *group["success_ci"])
            returns = "{:.0f} ({:.0f} to {:.0f})".format(group["return_iqm"], *group["return_ci"])
            print(f"{group['label']}: success {success}, by seed {seeds}; return {returns}")
        print(result["verdict"])
