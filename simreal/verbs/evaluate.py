"""`simreal eval`."""

from contextlib import closing
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from simreal._util.cores import Threads, on_its_threads
from simreal._util.outputs import check_out
from simreal._util.result import Result
from simreal._util.settings import Choice, Seed, checked
from simreal._util.storage import write_json
from simreal.analysis.evaluation import options, value_error
from simreal.analysis.evaluation.reachability import show_reachability
from simreal.learning.networks.options import OptionPolicy
from simreal.learning.networks.skill import SkillPolicy
from simreal.runs.episodes import EVALUATION_SEED, rank_particles, run_many, summarize
from simreal.runs.folder import EVAL_FILE
from simreal.runs.run import RANKING_EPISODES, Particle, Run
from simreal.sim.randomization.table import dump_table

FORMAT = 1


class Evaluation(Result):
    return_mean: float
    return_ci: list[float] | None
    success_rate: float | None
    episodes: int
    """The task's own measures follow."""


@checked
@on_its_threads
def evaluate(
    run: str | Path,
    *,
    episodes: Annotated[int, Field(ge=1, le=1_000_000)] = RANKING_EPISODES,
    randomization: Choice | None = None,
    particle: Particle = "best",
    q_error: bool = False,
    trust_code: bool = False,
    seed: Seed = EVALUATION_SEED,
    threads: Threads = None,
    out: str | Path | None = None,
) -> Evaluation:
    """Score a run's policy, without exploration, and write eval.json. Skills and options also get a plot.

    run: a folder that `train` wrote.
    episodes: how many episodes to run, each in a newly drawn domain.
    randomization: none, a preset's name, or a YAML file. By default, the run's own.
    particle: of an SVPG run, a number; or best, which ranks them all and scores the first.
    q_error: for a learner with a Q function, also compare that with returns from restored simulator states.
    trust_code: import the run's task code, though it was not trained here. Read it first.
    seed: the seed of the domains and the starts.
    threads: how many cores to use. By default, all.
    out: the folder for eval.json. By default, the run's.
    """
    trained = Run(run, trust_code)
    folder = trained.path if out is None else Path(out)
    setup = trained.setup_under(randomization)
    check_out(folder, "an evaluation", [] if folder.resolve() == trained.path.resolve() else [EVAL_FILE])
    trained.check_particle(particle)
    steps, policy = trained.checkpoint()["steps"], trained.policy

    choice: dict[str, Any] = value_error.value_errors(trained, setup, seed) if q_error else {}
    if policy.particles:
        if particle == "best":
            choice["particles"] = rank_particles(setup.environment, policy, episodes, seed)
        choice["particle"] = choice["particles"][0]["particle"] if particle == "best" else particle
        policy = policy.particle(choice["particle"])
    result = summarize(run_many(setup.environment, policy, episodes, seed)) | choice
    folder.mkdir(parents=True, exist_ok=True)
    if isinstance(policy, SkillPolicy):
        result |= show_reachability(folder, setup.environment, policy, episodes, seed)
    if isinstance(policy, OptionPolicy):
        with closing(setup.environment(min(episodes, options.EPISODES), seed)) as environment:
            result |= options.show_options(folder, environment, policy)
    conditions = {"steps": steps, "seed": seed, "randomization": dump_table(setup.randomization)}
    write_json(folder / EVAL_FILE, {"format": FORMAT} | result | conditions)
    return Evaluation(result)
