"""`simreal eval`."""

from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import torch
from pydantic import Field

from simreal.evaluation.episodes import run_episodes, summarize
from simreal.randomization.table import dump_table, resolve_table
from simreal.settings import Choice, Seed, checked
from simreal.storage import refuse_taken, write_json
from simreal.workflows.run_folder import load_policy, read_setup

FORMAT = 1
EVALUATION_SEED = 1_000_000  # far from the seeds that people train with
_WORLDS_AT_ONCE = 500


@checked
def evaluate(
    run: str | Path,
    *,
    episodes: Annotated[int, Field(ge=1, le=1_000_000)] = 200,
    randomization: Choice | None = None,
    seed: Seed = EVALUATION_SEED,
    out: str | Path | None = None,
) -> dict[str, Any]:
    """Score a run's policy, without exploration, and write eval.json.

    run: a folder that `train` wrote.
    episodes: how many episodes to run, each in a newly drawn domain.
    randomization: none, a preset's name, or a YAML file. By default, the run's own.
    seed: the seed of the domains and the starts.
    out: the folder for eval.json. By default, the run's.
    """
    if out is not None and Path(out).resolve() != Path(run).resolve():
        refuse_taken(Path(out), "an evaluation", ["eval.json"])
    setup = read_setup(Path(run))
    policy = load_policy(Path(run), setup)
    setup = replace(setup, randomization=resolve_table(randomization, dump_table(setup.randomization)))
    batches = []
    for index, first in enumerate(range(0, episodes, _WORLDS_AT_ONCE)):
        with closing(setup.environment(min(_WORLDS_AT_ONCE, episodes - first), seed + (index << 32))) as environment:
            batches.append(run_episodes(environment, policy))
    result = summarize({name: torch.cat([batch[name] for batch in batches]) for name in batches[0]})
    folder = Path(run if out is None else out)
    folder.mkdir(parents=True, exist_ok=True)
    conditions = {"seed": seed, "randomization": dump_table(setup.randomization)}
    write_json(folder / "eval.json", {"format": FORMAT} | result | conditions)
    return result
