"""Starting and resuming the training of a run, on one rank or several."""

import logging
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from simreal._util import full_disk, ranks
from simreal._util.devices import find_device
from simreal._util.errors import SimrealError, Stopped
from simreal._util.outputs import check_out, output_folder
from simreal._util.settings import Choice, split_choice
from simreal._util.signals import deferred_stop
from simreal._util.threads import torch_threads
from simreal.learning.training.checkpoints import saved_ranks
from simreal.learning.training.curves import CURVES_FILE, plot_curves
from simreal.learning.training.loop import Budget, Trainer
from simreal.learning.training.progress import live_progress
from simreal.runs import folder as run_folder
from simreal.runs.collecting import build_collector
from simreal.runs.copies import files_of_task
from simreal.runs.dry_run import dry_run
from simreal.runs.run import Run
from simreal.runs.setup import Setup, resolve
from simreal.runs.supervision import training_learner

log = logging.getLogger(__name__)


def plan(task: Choice | None = None, init: str | None = None, trust_code: bool = False, **arguments: Any) -> Setup:
    """The setup that `train` would use for these arguments."""
    base = Run(init, trust_code).setup if init is not None and split_choice(task)[0] is None else None
    setup = resolve(task, base=base, init=init, **arguments)
    if setup.training.spota is None:
        return setup
    ranks.require_one("spota")
    if setup.sampler.name != "uniform" or not setup.randomization:
        raise SimrealError("spota bounds the gap over a fixed table. Use sampler=uniform, with some randomization.")
    return replace(setup, sampler=setup.sampler.model_copy(update={"domains": setup.training.spota.domains}))


def start_run(setup: Setup, out: Path | None, quiet: bool) -> Run:
    is_first = ranks.rank() == 0
    if is_first:
        if out is not None:
            run_folder.clear_if_never_began(out)
        check_out(out, "a run", setup.contents)
    find_device(setup.training.device)
    dry_run(setup)
    files_of_task(setup.definition)  # a task that cannot be copied is refused before there is a folder

    path = ranks.all_gather(output_folder(out, setup.task.name) if is_first else Path())[0]
    with deferred_stop() as signals, run_folder.exclusive(path), torch_threads(setup.training.threads):
        with ExitStack() as until_saved:
            if is_first:
                check_out(path, "a run", setup.contents)
                until_saved.enter_context(run_folder.removed_on_failure(path, setup.contents))
                Run.create(path, setup)
            ranks.all_gather("The folder is ready.")
            run = Run(path, trust_code=True)  # its code is the user's own, just copied
            trainer = _trainer(run, run.setup)
            if setup.training.init is not None:
                Run(setup.training.init).load_weights(trainer.learner)
            trainer.begin()
        _train(trainer, run.setup, quiet, signals)
    return run


def resume_run(run: Run, setup: Setup, quiet: bool, expect_done: bool = False) -> None:
    """`setup` is the run's own, but for its training settings and its sampler."""
    with deferred_stop() as signals, run_folder.exclusive(run.path), torch_threads(setup.training.threads):
        run_folder.require_begun(run.path)
        full_disk.unmark(run.path)
        full_disk.claim(run.path)
        checkpoint = run.checkpoint()
        steps = checkpoint["steps"]
        if len(set(found := ranks.all_gather(steps))) > 1:
            raise SimrealError(f"The ranks see different checkpoints in {run}, at steps {found}. Is it shared by all?")
        if Budget(setup.training.steps, setup.training.minutes).share_used(steps, checkpoint["seconds"]) >= 1:
            if not expect_done:
                log.info("%s has used its budget, with %d steps. To go on, give more steps= or minutes=.", run, steps)
            if not (run.path / CURVES_FILE).exists():  # it was killed as it ended
                _plot(run.path, setup)
            return
        _check_ranks(run, len(saved_ranks(checkpoint)))
        trainer = _trainer(run, setup)
        with run.must_fit():
            trainer.restore(checkpoint)
        del checkpoint  # with its copy of each rank's replay buffer
        if not trainer.collector.environment.resumes_exactly:
            log.warning("A Gymnasium environment's state cannot be saved, so its episodes restart.")
        if ranks.rank() == 0:
            changes = setup.training.model_dump(mode="json") | {"sampler": setup.sampler.model_dump(mode="json")}
            run.write_config(run.config | changes)
        _train(trainer, setup, quiet, signals)


def _check_ranks(run: Run, saved: int) -> None:
    count = ranks.count()
    if count > saved:
        raise SimrealError(
            f"{run} has the worlds of {saved} rank{'s' * (saved > 1)}, and {count} were started. "
            f"Start as many, or start from its weights with init={run}."
        )
    if count < saved:
        log.warning("%s had %d ranks. It goes on with the worlds and replays of the first %d.", run, saved, count)


def _trainer(run: Run, setup: Setup) -> Trainer:
    environment = setup.environment(setup.training.worlds, setup.training.seed, training=True)
    learner = training_learner(setup, environment, find_device(setup.training.device))
    if learner.device.type == "cuda" and setup.training.cuda_graphs and ranks.count() == 1:
        learner.capture_steps()
    return Trainer(run.path, build_collector(setup, environment, learner), learner, setup.algo.horizon)


def _train(trainer: Trainer, setup: Setup, quiet: bool, signals: list[int]) -> None:
    log.info("Training %s%s, in %s", setup.title, f", on {ranks.count()} ranks" * (ranks.count() > 1), trainer.run)
    budget = Budget(setup.training.steps, setup.training.minutes)
    try:
        with closing(trainer.collector), live_progress(quiet) as report:
            trainer.train(budget, setup.training.checkpoint_seconds, report, signals)
    except (Stopped, SimrealError):
        _plot(trainer.run, setup)
        raise
    _plot(trainer.run, setup)


def _plot(run: Path, setup: Setup) -> None:
    if ranks.rank() == 0:
        plot_curves(run, setup.title)
