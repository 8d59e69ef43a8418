import logging
from pathlib import Path

from simreal._util import ranks
from simreal._util.cores import Threads, on_its_threads
from simreal._util.errors import SimrealError
from simreal._util.outputs import check_out
from simreal._util.result import Result
from simreal._util.settings import Choice, checked
from simreal.runs.setup import resolve
from simreal.verbs.deploy import Deployment, deploy
from simreal.verbs.evaluate import Evaluation, evaluate
from simreal.verbs.export import export
from simreal.verbs.sweep import Sweep, sweep
from simreal.verbs.train import train

log = logging.getLogger(__name__)


class Demo(Result):
    run: Path
    bundle: Path
    randomized: Evaluation
    sweep: Sweep
    twin: Deployment


@checked
@on_its_threads
def demo(
    task: Choice = "furuta",
    *,
    randomization: Choice | None = None,
    seed: int | None = None,
    steps: int | None = None,
    minutes: float | None = None,
    threads: Threads = None,
    out: str | Path | None = None,
    quiet: bool = False,
) -> Demo:
    """Train, evaluate, sweep, export, and run the bundle on twins. The run's folder gets sweep/, bundle/ and twin/.

    task: a name from `simreal list`, or a task folder. It must have a twin.
    randomization: none, a preset's name, or a YAML file. By default, the task's own.
    seed: the seed of the training.
    steps: the training's budget in steps.
    minutes: the training's budget in time.
    threads: how many cores to use. By default, all.
    out: the run's folder. By default, a fresh one under runs/.
    quiet: show no progress.
    """
    ranks.require_one("demo")
    task = {"name": "furuta", **task} if not isinstance(task, str | Path) else task
    setup = resolve(task, randomization=randomization)
    if setup.twin is None:
        raise SimrealError(f"task={setup.task.name} has no twin for the demo to end on. Use `simreal train` for it.")
    setup.require_exportable()
    check_out(out, "a demo", ("sweep", "bundle", "twin"))
    run = train(task, randomization=randomization, seed=seed, steps=steps, minutes=minutes, out=out, quiet=quiet)
    log.info("Evaluating in randomized worlds")
    randomized = evaluate(run)
    swept = sweep(run, out=run / "sweep")
    log.info("Exporting, and checking the bundle against the trainer")
    bundle = export(run, out=run / "bundle")
    log.info("Running the bundle on twins")
    twin = deploy(bundle, robot="twin", video=run / "twin" / "twin.mp4", out=run / "twin")
    return Demo({"run": run, "bundle": bundle, "randomized": randomized, "sweep": swept, "twin": twin})
