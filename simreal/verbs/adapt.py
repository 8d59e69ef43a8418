import json
import logging
from collections.abc import Callable, Mapping
from contextlib import closing
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, PositiveFloat

from simreal._util import ranks
from simreal._util.cores import Threads, on_its_threads
from simreal._util.errors import SimrealError
from simreal._util.outputs import check_out, output_folder
from simreal._util.presets import import_file
from simreal._util.result import Result
from simreal._util.settings import ONE_OR_MORE, Choice, Fraction, Seed, checked, split_choice
from simreal._util.storage import as_path, read_json, write_json
from simreal.runs.setup import resolve
from simreal.runtime.deployment import refuse_unless, require_confirmed
from simreal.runtime.wiring import load_wiring
from simreal.sim.model import is_floating
from simreal.sysid.adaptation.candidates import Candidates, Verbs
from simreal.sysid.adaptation.rounds import FINAL, Refit, bayesian_optimization, simopt
from simreal.sysid.adaptation.search_space import SearchSpace
from simreal.sysid.recordings.plausibility import STAND_ADVICE
from simreal.verbs.deploy import deploy
from simreal.verbs.export import export
from simreal.verbs.identify import identify
from simreal.verbs.train import train

FORMAT = 1
RESULT_FILE = "adapt.json"
_ROUNDS = {"simopt": 2, "bayrn": 10}

log = logging.getLogger(__name__)


class Adaptation(Result):
    verdict: str
    rounds: list[dict[str, Any]]
    bundle: Path
    out: Path


@checked
@on_its_threads
def adapt(
    task: Choice,
    *,
    robot: Choice,
    method: Literal["simopt", "bayrn"] = "simopt",
    rounds: Annotated[int, Field(ge=1, le=200)] | None = None,
    episodes: Annotated[int, Field(ge=1, le=100)] = 3,
    randomization: Choice | None = None,
    vary: Annotated[list[str], ONE_OR_MORE] | None = None,
    refit: Refit | None = None,
    score: str | Callable[[Path], float] | None = None,
    algo: Choice | None = None,
    steps: int | None = None,
    init: str | Path | None = None,
    seconds: PositiveFloat | None = None,
    command: tuple[float, ...] | None = None,
    min_twin_success: Fraction = 0.8,
    reset: bool = False,
    accept_no_watchdog: bool = False,
    twin: Mapping[str, Any] | None = None,
    trust_code: bool = False,
    seed: Seed = 0,
    threads: Threads = None,
    out: str | Path | None = None,
) -> Adaptation:
    """Tune the randomization to one robot, in rounds of training and deploying. Returns what adapt.json holds.

    task: a name from `simreal list`, or a task folder.
    robot: twin; or a wiring file, or its folder.
    method: simopt, which refits the simulation to the logs; or bayrn, which needs only each episode's return.
    rounds: how many candidates come before the final one. By default, 2 for simopt and 10 for bayrn.
    episodes: on the robot, for each candidate.
    randomization: the table to start from. bayrn and reps search inside its ranges. By default, the task's own.
    vary: for bayrn and reps, the entries to search. By default, all that are physics.
    refit: for simopt, least_squares or npdr, as in identify; or reps, the default where the base floats.
    score: file.py:function, which takes an episode's folder and gives its return. By default, the twin's or yours.
    algo: the learner.
    steps: each candidate's budget. By default, the task's.
    init: a run that every candidate starts from.
    seconds: of an episode. By default, the twin's.
    command: for every episode, as in deploy.
    min_twin_success: what a candidate needs on 20 twins, to be tried on a wired robot.
    reset: on a robot, clear a latched fault.
    accept_no_watchdog: on a robot, allow torque or voltage commands to a device that has no watchdog.
    twin: for robot=twin, changes such as twin.model=other.xml. It is one robot throughout.
    trust_code: import the task code of the rounds in `out`, though they were not trained here. Read it first.
    seed: the seed of training and of the search.
    threads: how many cores to use. By default, all.
    out: the folder for the rounds. The same command goes on in it. By default, a fresh one under runs/.
    """
    given = {key: value for key, value in locals().items() if key not in ("out", "reset", "score", "trust_code")}
    arguments = json.loads(json.dumps(given, default=str))
    ranks.require_one("adapt")
    setup = resolve(task, algo, randomization, steps=steps, seed=seed)
    setup.require_exportable()
    with closing(setup.mujoco_environment(1, seed=0)) as environment:
        if setup.is_gym or setup.twin is None or environment.interface.goals:
            raise SimrealError("adapt needs a task that has a `twin` section, and is not a skill's.")
        floats = is_floating(environment.worlds.model)
        parameters = environment.binding.parameters
    if method == "bayrn":
        refuse_unless("method=simopt", {"refit": refit})
    elif (refit := refit or ("reps" if floats else "least_squares")) != "reps":
        refuse_unless("method=bayrn and refit=reps", {"vary": vary})
        if floats:
            raise SimrealError(f"refit={refit} cannot fit a walking log. Use refit=reps.\nOr: {STAND_ADVICE}")
    space = SearchSpace(parameters, vary) if refit in (None, "reps") else None

    seconds = seconds or setup.twin.seconds or setup.mujoco_task.seconds
    deployment: dict[str, Any] = {"seconds": seconds, "command": command}
    consents = {"reset": reset, "accept_no_watchdog": accept_no_watchdog}
    if split_choice(robot)[0] == "twin":
        refuse_unless("a wired robot", consents)
        deployment["twin"] = {"individual": setup.twin.individual or 0} | dict(twin or {})
    else:
        refuse_unless("robot=twin", {"twin": twin})
        require_confirmed(*load_wiring(robot))
        deployment |= consents
    judge = _import_function(score) if isinstance(score, str) else score
    folder = _own_folder(as_path(out), arguments, f"{setup.task.name}-{method}")
    training = {"task": task, "algo": algo, "steps": steps, "seed": seed, "trust_code": trust_code}
    verbs = Verbs(train, export, deploy, identify)
    candidates = Candidates(verbs, folder, training, robot, deployment, episodes, min_twin_success, judge, not refit)

    rounds = rounds or _ROUNDS[method]
    result: dict[str, Any] = {"format": FORMAT, "arguments": arguments, "rounds": []}
    write_json(folder / RESULT_FILE, result)
    if refit:
        outcomes = simopt(candidates, setup, space, rounds, refit, as_path(init))
    else:
        assert space
        outcomes = bayesian_optimization(candidates, setup, space, rounds, as_path(init))
    for outcome in outcomes:
        log.info("%s", _describe(outcome))
        result["rounds"].append(outcome)
        write_json(folder / RESULT_FILE, result)
    result["verdict"] = " ".join(_describe(result["rounds"][index]) for index in (0, -1))
    write_json(folder / RESULT_FILE, result)
    return Adaptation(result | {"bundle": folder / FINAL / "bundle", "out": folder})


def _own_folder(out: Path | None, arguments: dict[str, Any], label: str) -> Path:
    if out and (out / RESULT_FILE).exists():
        if read_json(out / RESULT_FILE, FORMAT, "Choose another folder.").get("arguments") != arguments:
            raise SimrealError(
                f"out={out} holds rounds with other settings. Repeat those to go on, or choose another folder."
            )
    else:
        check_out(out, "rounds", ("start", "round-0", FINAL))
    return output_folder(out, label)


def _import_function(reference: str) -> Callable[[Path], float]:
    file, _, name = reference.rpartition(":")
    function = getattr(import_file(Path(file)), name, None) if file.endswith(".py") else None
    if not callable(function):
        raise SimrealError(f"score={reference} names no function. Write score=file.py:function.")
    return function


def _describe(outcome: dict[str, Any]) -> str:
    if not outcome["logs"]:
        return f"{outcome['name']}: FAILED on its twins, and was not tried on the robot."
    parts = [f"{len(outcome['logs'])} episode{'s' * (len(outcome['logs']) > 1)} on the robot"]
    parts += [] if outcome["success_rate"] is None else [f"{outcome['success_rate']:.0%} success"]
    parts += [] if outcome["return"] is None else [f"return {outcome['return']:.3g}"]
    return f"{outcome['name']}: {', '.join(parts)}."
