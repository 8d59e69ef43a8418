"""From a robot file to a policy running on that robot.

The names in `__all__` are the public API. Each loads on first use, so that a robot's computer can import
`Controller` without torch or MuJoCo.
"""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from simreal._util.data import CONFIGS, VERSION
from simreal._util.errors import SimrealError as SimrealError

if TYPE_CHECKING:
    from simreal._util.settings import KeptAs as KeptAs
    from simreal.learning.experience.returns import gae as gae
    from simreal.learning.experience.step_sequence import StepSequence as StepSequence
    from simreal.learning.networks.policy import compute_action_statistics as compute_action_statistics
    from simreal.runtime.controller import Controller as Controller
    from simreal.runtime.drivers.base import BusError as BusError
    from simreal.runtime.drivers.base import Command as Command
    from simreal.runtime.drivers.base import Driver as Driver
    from simreal.runtime.drivers.base import State as State
    from simreal.sim.actuator_models import ActuatorConfig as ActuatorConfig
    from simreal.sim.actuator_models import ActuatorModel as ActuatorModel
    from simreal.spec.interface import Input as Input
    from simreal.tasks.adapters import make_env as make_env
    from simreal.tasks.base import Task as Task
    from simreal.tasks.base import TaskConfig as TaskConfig
    from simreal.tasks.manipulation.lift import Lift as Lift
    from simreal.tasks.manipulation.place import Place as Place
    from simreal.tasks.reach import Reach as Reach
    from simreal.tasks.tracking.track import Track as Track
    from simreal.tasks.walk import Walk as Walk
    from simreal.verbs.adapt import Adaptation as Adaptation
    from simreal.verbs.adapt import adapt as adapt
    from simreal.verbs.assess import Assessment as Assessment
    from simreal.verbs.assess import assess as assess
    from simreal.verbs.calibrate import calibrate as calibrate
    from simreal.verbs.catalog import catalog as catalog
    from simreal.verbs.check import CheckReport as CheckReport
    from simreal.verbs.check import check as check
    from simreal.verbs.collect import Collection as Collection
    from simreal.verbs.collect import collect as collect
    from simreal.verbs.compare import Comparison as Comparison
    from simreal.verbs.compare import compare as compare
    from simreal.verbs.demo import Demo as Demo
    from simreal.verbs.demo import demo as demo
    from simreal.verbs.deploy import Deployment as Deployment
    from simreal.verbs.deploy import deploy as deploy
    from simreal.verbs.emulate import emulate as emulate
    from simreal.verbs.evaluate import Evaluation as Evaluation
    from simreal.verbs.evaluate import evaluate as evaluate
    from simreal.verbs.excite import Motions as Motions
    from simreal.verbs.excite import excite as excite
    from simreal.verbs.export import export as export
    from simreal.verbs.identify import Identification as Identification
    from simreal.verbs.identify import identify as identify
    from simreal.verbs.import_policy import import_policy as import_policy
    from simreal.verbs.new import NewTask as NewTask
    from simreal.verbs.new import new as new
    from simreal.verbs.play import play as play
    from simreal.verbs.replay import LogCheck as LogCheck
    from simreal.verbs.replay import replay as replay
    from simreal.verbs.sweep import Sweep as Sweep
    from simreal.verbs.sweep import sweep as sweep
    from simreal.verbs.train import train as train

__version__ = VERSION
_VERBS = (
    *("adapt", "assess", "calibrate", "catalog", "check", "collect", "compare", "demo", "deploy", "emulate"),
    *("evaluate", "excite", "export", "identify", "import_policy", "new", "play", "replay", "sweep", "train"),
)
_RESULTS = {
    "Adaptation": "adapt",
    "Assessment": "assess",
    "CheckReport": "check",
    "Collection": "collect",
    "Comparison": "compare",
    "Demo": "demo",
    "Deployment": "deploy",
    "Evaluation": "evaluate",
    "Motions": "excite",
    "Identification": "identify",
    "NewTask": "new",
    "LogCheck": "replay",
    "Sweep": "sweep",
}
_MODULES = {
    **{name: f"verbs.{verb}" for name, verb in _RESULTS.items()},
    **{name: f"verbs.{name}" for name in _VERBS},
    **dict.fromkeys(("BusError", "Command", "Driver", "State"), "runtime.drivers.base"),
    **dict.fromkeys(("ActuatorConfig", "ActuatorModel"), "sim.actuator_models"),
    **dict.fromkeys(("Task", "TaskConfig"), "tasks.base"),
    "Input": "spec.interface",
    "Controller": "runtime.controller",
    "KeptAs": "_util.settings",
    "Lift": "tasks.manipulation.lift",
    "Place": "tasks.manipulation.place",
    "Reach": "tasks.reach",
    "StepSequence": "learning.experience.step_sequence",
    "Track": "tasks.tracking.track",
    "Walk": "tasks.walk",
    "compute_action_statistics": "learning.networks.policy",
    "gae": "learning.experience.returns",
    "make_env": "tasks.adapters",
}
__all__ = sorted(["SimrealError", *_MODULES])


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'simreal' has no attribute {name!r}")
    return getattr(import_module(f"simreal.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__


def _register_with_gymnasium() -> None:
    import gymnasium

    for name in sorted({path.stem for path in (CONFIGS / "task").glob("*.yaml")} - {"gym"}):
        gymnasium.register(
            f"simreal/{name}-v0",
            entry_point="simreal.tasks.adapters:SingleEnv",
            vector_entry_point="simreal.tasks.adapters:VectorEnv",
            kwargs={"name": name},
        )


if find_spec("gymnasium"):
    _register_with_gymnasium()
