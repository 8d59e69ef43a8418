"""The verbs of the command line. This is all that `simreal --help` loads."""

import inspect
from collections.abc import Mapping
from typing import Any, NamedTuple

import simreal
from simreal._util.data import VERSION


class Verb(NamedTuple):
    function: str
    usage: str
    summary: str

    def load(self) -> Any:
        return getattr(simreal, self.function)

    def parameters(self) -> Mapping[str, inspect.Parameter]:
        return inspect.signature(self.load()).parameters


GROUPS = {
    "From a robot file to a robot": {
        "new": Verb(
            "new", "robot=FILE template=KIND", "Make a task of a URDF or MJCF file: walk, track, reach or lift"
        ),
        "train": Verb("train", "task=NAME | resume=RUN", "Train a policy"),
        "export": Verb("export", "run=RUN", "Write a run's controller as ONNX, C and TorchScript"),
        "assess": Verb("assess", "bundle=DIR | run=RUN", "Judge whether a controller is fit for a robot"),
        "calibrate": Verb("calibrate", "robot=NAME", "Confirm a robot's wiring, with its torque off"),
        "deploy": Verb("deploy", "bundle=DIR robot=NAME", "Run a bundle on twins, or on a robot behind the guard"),
    },
    "Other ways to start": {
        "demo": Verb("demo", "[task=NAME]", "Train, sweep, export, and run the result on simulated twins"),
        "list": Verb("catalog", "", "Show the tasks, learners, samplers and robots"),
        "import": Verb("import_policy", "policy=FILE task=NAME", "Make a bundle of a policy from another toolkit"),
    },
    "Looking at a task or a policy": {
        "check": Verb("check", "task=NAME", "Audit a model, its sensors and its randomization"),
        "eval": Verb("evaluate", "run=RUN", "Score a run's policy"),
        "play": Verb("play", "run=RUN [video=FILE]", "Watch a run's policy, or record it"),
        "sweep": Verb("sweep", "run=RUN | bundle=DIR", "Find where a policy fails"),
        "compare": Verb("compare", "runs=DIR", "Score runs side by side, over seeds"),
        "collect": Verb("collect", "run=RUN", "Record a run's policy as a dataset"),
    },
    "Rehearsing, and learning from the robot": {
        "emulate": Verb("emulate", "robot=NAME", "Serve an emulated robot on its own kind of bus"),
        "replay": Verb("replay", "bundle=DIR log=DIR", "Check a deployment's log against its bundle"),
        "excite": Verb("excite", "robot=NAME", "Record test motions of a robot, behind the guard"),
        "identify": Verb("identify", "model=FILE logs=[FILES]", "Fit a model's physics to recordings"),
        "adapt": Verb("adapt", "task=NAME robot=NAME", "Train, try on a robot, and tune the randomization, in rounds"),
    },
}
VERBS = {name: verb for group in GROUPS.values() for name, verb in group.items()}

OPTIONS = """\
Options:
  --help            Show a verb's keys
  --cfg job         Show the settings that a call would use, and stop
  -m, --multirun    Run once for each value: simreal train -m task=furuta seed=0,1,2
  --config-dir DIR  Also look in DIR/task and DIR/randomization for presets"""


def overview() -> str:
    lines = []
    for title, group in GROUPS.items():
        lines += [f"{title}:", *(f"  {name:<11}{verb.usage:<26}{verb.summary}" for name, verb in group.items()), ""]
    heading = f"simreal {VERSION}: from a robot file to a policy running on that robot."
    return "\n".join([heading, "", "Usage: simreal VERB key=value ...", "", *lines, OPTIONS])
