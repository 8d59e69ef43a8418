from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from simreal._util import ranks
from simreal._util.errors import SimrealError
from simreal._util.settings import Choice, checked
from simreal._util.storage import as_path
from simreal.analysis.spota import train_until_bounded
from simreal.runs.run import Run
from simreal.runs.setup import with_changes
from simreal.runs.training import plan, resume_run, start_run
from simreal.tasks.base import Task
from simreal.tasks.from_class import as_folder


@checked
def train(
    task: Choice | type[Task] | None = None,
    *,
    algo: Choice | None = None,
    randomization: Choice | None = None,
    sampler: Choice | None = None,
    seed: int | None = None,
    steps: int | None = None,
    minutes: float | None = None,
    worlds: int | None = None,
    threads: int | None = None,
    device: str | None = None,
    cuda_graphs: bool | None = None,
    sim: str | None = None,
    checkpoint_seconds: float | None = None,
    spota: Mapping[str, Any] | None = None,
    init: str | Path | None = None,
    resume: str | Path | None = None,
    trust_code: bool = False,
    out: str | Path | None = None,
    quiet: bool = False,
) -> Path:
    """Train a policy, and return the run's folder.

    task: a name from `simreal list`, a task folder, or in Python a class. It picks its tuned learner and settings.
    algo: the learner.
    randomization: none, a preset's name, or a YAML file. By default, the task's own.
    sampler: how domains are chosen from the table: uniform, automatic, doraemon or active.
    seed: with a step budget, the same seed gives the same run.
    steps: the budget in steps, summed over worlds.
    minutes: the budget in time. Given both, training stops at the first.
    worlds: how many worlds step together, in each process.
    threads: how many cores to use. By default, all.
    device: where the networks are: cpu, cuda, mps, or auto for the first GPU there is.
    cuda_graphs: on device=cuda, capture the updates as CUDA graphs. By default, true.
    sim: the physics engine: native, or warp, which takes an NVIDIA GPU if there is one.
    checkpoint_seconds: the time between checkpoints.
    spota: train in rounds of that budget, until the optimality gap is under spota.gap.
    init: a run whose weights to start from. Without `task`, its settings are the defaults too.
    resume: a run to continue in place.
    trust_code: import the task code of the run in resume or init, though it was not trained here. Read it first.
    out: the run's folder. By default, a fresh one under runs/.
    quiet: show no progress.
    """
    adjustable: dict[str, Any] = {"steps": steps, "minutes": minutes, "cuda_graphs": cuda_graphs, "sim": sim}
    adjustable |= {"threads": threads, "device": device, "checkpoint_seconds": checkpoint_seconds}
    fixed: dict[str, Any] = {"task": task, "algo": algo, "randomization": randomization, "sampler": sampler}
    fixed |= {"seed": seed, "worlds": worlds, "spota": spota, "init": None if init is None else str(init)}
    with ranks.joined():
        quiet = quiet or ranks.rank() > 0
        if resume is None:
            with as_folder(task) as fixed["task"]:
                run = start_run(plan(trust_code=trust_code, **fixed, **adjustable), as_path(out), quiet)
        else:
            if given := [key for key, value in (fixed | {"out": out}).items() if value is not None]:
                raise SimrealError(
                    f"resume={resume} continues a run as it was, so {given[0]} cannot be given. "
                    f"To change settings, start from its weights with init={resume}."
                )
            run = Run(resume, trust_code)
            training = with_changes(run.setup.training.model_dump(), adjustable)
            resume_run(run, replace(run.setup, training=training), quiet)
        ranks.all_gather("The run is written.")  # or a rank's next call could read an older checkpoint
        if run.setup.training.spota:
            train_until_bounded(Run(run.path, trust_code=True), run.setup.training.spota, quiet)
    return run.path
