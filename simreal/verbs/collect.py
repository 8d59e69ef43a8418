from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Annotated, Literal

import torch
from pydantic import Field
from torch import Tensor

from simreal._util.cores import Threads, on_its_threads
from simreal._util.errors import SimrealError
from simreal._util.outputs import all_at_once, check_out, output_folder
from simreal._util.result import Result
from simreal._util.settings import ONE_OR_MORE, Choice, Seed, checked
from simreal.datasets.episodes import joined, require_size
from simreal.datasets.lerobot_files import FOLDERS, Demonstration, Demonstrator, require_lerobot, write_lerobot
from simreal.datasets.minari_files import DATA_FOLDER, gym_id, require_minari, write_minari
from simreal.datasets.native import FACTS_FILE, STEPS_FILE, write_dataset
from simreal.datasets.recorder import Recorder
from simreal.learning.experience.step_sequence import StepSequence
from simreal.runs.episodes import in_batches, run_episodes, summarize
from simreal.runs.run import Run
from simreal.runtime.deployment import refuse_unless
from simreal.sim.rendering.video import VideoOptions

_PICTURE_SIZE = (128, 128)
Noises = Annotated[Sequence[Annotated[float, Field(ge=0, le=100)]], ONE_OR_MORE, Field(min_length=1)]


class Collection(Result):
    return_mean: float
    return_ci: list[float] | None
    success_rate: float | None
    episodes: int
    out: Path


@checked
@on_its_threads
def collect(
    run: str | Path,
    *,
    episodes: Annotated[int, Field(ge=1, le=100_000)] = 100,
    noise: Noises = (0.1,),
    randomization: Choice | None = None,
    format: Literal["simreal", "minari", "lerobot"] = "simreal",
    cameras: Annotated[list[str], ONE_OR_MORE] | None = None,
    size: tuple[int, int] | None = None,
    trust_code: bool = False,
    seed: Seed = 0,
    threads: Threads = None,
    out: str | Path | None = None,
) -> Collection:
    """Record a run's policy as a dataset, and return its scores. "out" in that is the dataset's folder.

    run: a folder that `train` wrote.
    episodes: how many to record, each in a newly drawn domain.
    noise: the deviation added to actions in [-1, 1], or a discrete one's chance to be random. A list is cycled.
    randomization: none, a preset's name, or a YAML file. By default, the run's own.
    format: simreal, minari, or lerobot. That last keeps only the episodes that succeed.
    cameras: for lerobot, the model's cameras to film with. By default, all that have a name.
    size: for lerobot, the pictures' width and height. By default, [128,128].
    trust_code: import the run's task code, though it was not trained here. Read it first.
    seed: the seed of the domains, the starts and the noise.
    threads: how many cores to use. By default, all.
    out: the dataset's folder. By default, a fresh one under runs/.
    """
    check_out(out, "a dataset", (FACTS_FILE, STEPS_FILE, DATA_FOLDER, *FOLDERS))
    if format != "lerobot":
        refuse_unless("format=lerobot", {"cameras": cameras, "size": size})
    size = VideoOptions(size=size or _PICTURE_SIZE).size
    if format == "minari":
        require_minari()
    trained = Run(run, trust_code)
    policy, _ = trained.single_policy()
    setup = trained.setup_under(randomization)
    generator = torch.Generator().manual_seed(seed)
    recorded, scores = list[tuple[StepSequence, Tensor]](), list[dict[str, Tensor]]()
    demonstrations: list[Demonstration] = []
    for environment in in_batches(setup.environment, episodes, seed):
        require_size(f"episodes={episodes}", episodes * (environment.episode_steps or 1))
        levels = torch.tensor(noise)[
            (sum(len(each["length"]) for each in scores) + torch.arange(environment.num_worlds)) % len(noise)
        ]
        recorder = Recorder(environment, policy, levels[:, None].float(), generator)
        if format == "lerobot":
            demonstrator = Demonstrator(require_lerobot(environment, cameras))
            recorder.before_step = demonstrator.before_step
            scores.append(run_episodes(environment, recorder))
            kept = scores[-1].get("success", torch.ones(environment.num_worlds)).nonzero()[:, 0].tolist()
            demonstrations += [demonstrator.episode(world, int(scores[-1]["length"][world])) for world in kept]
        else:
            scores.append(run_episodes(environment, recorder, on_step=recorder.on_step))
            recorded += recorder.episodes(scores[-1]["length"].long().tolist())
    if format == "lerobot" and not demonstrations:
        raise SimrealError("No episode succeeded, so there is nothing to demonstrate. Lower the noise, or train on.")

    result = summarize({name: torch.cat([each[name] for each in scores]) for name in scores[0]})
    folder = output_folder(out, f"{setup.task.name}-dataset")
    with closing(setup.environment(1, seed=0)) as environment, all_at_once(folder, last=FACTS_FILE) as draft:
        if format == "lerobot":
            task = setup.definition.file.summary or setup.task.name
            write_lerobot(draft, demonstrations, require_lerobot(environment, cameras), cameras, size, task)
        elif format == "minari":
            write_minari(draft, recorded, environment, folder.resolve().name)
        else:
            facts = {"task": setup.task.name, "gym_id": gym_id(environment), "noise": list(noise), "seed": seed}
            write_dataset(draft, joined([steps for steps, _ in recorded]), environment.observer, facts | result)
    return Collection(result | {"out": folder})
