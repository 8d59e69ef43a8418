from functools import partial
from pathlib import Path
from typing import Annotated

from pydantic import Field, NonNegativeInt

from simreal._util.cores import Threads, on_its_threads
from simreal._util.errors import SimrealError
from simreal._util.settings import Choice, Seed, checked
from simreal._util.storage import as_path
from simreal.analysis.evaluation.playback import show_gym, show_world
from simreal.analysis.sweeps.replay import replay_cell
from simreal.runs.episodes import run_episodes
from simreal.runs.run import Particle, Run
from simreal.sim.rendering.video import video_options
from simreal.sim.rendering.viewer import check_screen


@checked
@on_its_threads
def play(
    run: str | Path | None = None,
    *,
    video: str | Path | None = None,
    camera: str | None = None,
    size: tuple[int, int] | None = None,
    episodes: Annotated[int, Field(ge=1, le=100)] | None = None,
    randomization: Choice | None = None,
    particle: Particle = "best",
    trust_code: bool = False,
    seed: Seed = 0,
    sweep: str | Path | None = None,
    cell: NonNegativeInt | None = None,
    threads: Threads = None,
) -> Path | None:
    """Watch a run's policy in MuJoCo's viewer, or record it. Returns the video's path, if there is one.

    run: a folder that `train` wrote.
    video: a .mp4 or .gif file to write instead of opening a window. It needs no display.
    camera: for the video, side, front, top, or the name of a camera in the model.
    size: the video's width and height in pixels, each even and from 64 to 1920. By default, [640,480].
    episodes: how many to show. By default one in a video, and in a window until it is closed.
    randomization: none, a preset's name, or a YAML file. By default, the run's own.
    particle: of an SVPG run, a number; or best, as `eval` ranks them.
    trust_code: import the run's task code, though it was not trained here. Read it first.
    seed: the seed of the domains and the starts.
    sweep: instead of a run, a folder that `sweep` wrote, to replay one of its episodes.
    cell: the row of sweep.csv whose worst episode to replay. By default, the worst case.
    threads: how many cores to use. By default, all.
    """
    path = as_path(video)
    options = video_options(path, camera, size)
    if sweep is not None and run is None and (episodes, randomization, particle, seed) == (None, None, "best", 0):
        check_screen(path)
        replay_cell(Path(sweep), cell, path, options, trust_code)
        return path
    if run is None or sweep is not None or cell is not None:
        raise SimrealError(
            "Give run=RUN; or sweep=DIR, with no other keys than cell, video, camera, size and trust_code."
        )
    trained = Run(run, trust_code)
    setup = trained.setup_under(randomization)
    check_screen(path)
    policy, _ = trained.single_policy(particle)
    if setup.is_gym:
        if (camera, size) != (None, None):
            raise SimrealError("A Gymnasium environment draws itself. Leave out camera= and size=.")
        show_gym(setup, policy, seed, path, episodes or 1)
    else:
        environment = setup.mujoco_environment(1, seed)
        show_world(environment, partial(run_episodes, environment, policy), path, options, episodes)
    return path
