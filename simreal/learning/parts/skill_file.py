"""`skills.pt`: trained skills, with all that is needed to tell whether they fit a task."""

from pathlib import Path
from typing import Any

import torch

from simreal._util.data import ENVS
from simreal._util.errors import SimrealError
from simreal._util.settings import parse
from simreal._util.tensor_files import load_tensors, save_tensors
from simreal.control.observer import Observer
from simreal.learning.networks.network import Architecture
from simreal.learning.networks.skill import SkillPolicy
from simreal.spec.goal_spaces import GoalSpaces

FORMAT = 1
SKILLS_FILE = "skills.pt"
_SHIPPED = "simreal:"
_PARTS = {"robot": dict, "goals": dict, "observation": list, "networks": list, "weights": dict}


def describe_robot(observer: Observer) -> dict[str, Any]:
    """What must be equal wherever the skills are used."""
    interface, outputs = observer.interface, observer.interface.outputs
    return {
        "task.dt": interface.dt,
        "task.clock_hz": interface.clock_hz,
        "the driven joints": outputs.names,
        "the kind of output": outputs.kind,
        "the processing of actions": outputs.processing,
        **{f"the outputs' {name}": getattr(outputs, name) for name in ("home", "scale", "lower", "upper", "kp", "kd")},
        **{f"the {name}": values for name, values in interface.mechanics.items()},
    }


def save_skills(path: Path, skills: SkillPolicy, robot: dict[str, Any]) -> None:
    content = {
        "robot": robot,
        "goals": skills.goals.model_dump(mode="json"),
        "observation": skills.labels,
        "networks": [each._asdict() for each in skills.layers],
        "weights": {name: values.cpu() for name, values in skills.state_dict().items()},
    }
    save_tensors(path, content, FORMAT)


def find_skills(source: Path) -> Path:
    """From a run, a file, or the name of a shipped one."""
    if str(source).startswith(_SHIPPED):
        source = ENVS / str(source).removeprefix(_SHIPPED)
    if source.is_dir() and not (source / SKILLS_FILE).is_file():
        raise SimrealError(f"{source} has no {SKILLS_FILE}. Name a run of algo=skills.")
    return source / SKILLS_FILE if source.is_dir() else source


def load_skills(source: Path, observer: Observer) -> SkillPolicy:
    """Refuses skills that were learned on another robot, or that see what this task does not show."""
    path = find_skills(source)
    content = load_tensors(path, FORMAT, fix="Copy it again, or train new skills.")
    if not all(isinstance(content.get(key), kind) for key, kind in _PARTS.items()):
        raise SimrealError(f"{path} does not hold skills. Name a run of algo=skills, or its {SKILLS_FILE}.")
    theirs, fix = content["robot"], "Train skills for it with algo=skills, and give them as algo.skills=RUN."
    for name, ours in describe_robot(observer).items():
        if theirs.get(name) != ours:
            raise SimrealError(
                f"The skills {source} do not fit this robot: they learned with {name} as {theirs.get(name)}, "
                f"and here it is {ours}.\n{fix}"
            )
    if missing := [label for label in content["observation"] if label not in observer.labels]:
        raise SimrealError(f"The skills {source} see {', '.join(missing)}, which task.observation lacks. Add that.")
    goals, actions = parse(GoalSpaces, content["goals"]), observer.interface.outputs.action_size
    try:
        layers = [Architecture(**each) for each in content["networks"]]
        skills = SkillPolicy(goals, content["observation"], actions, layers, torch.Generator())
        skills.load_state_dict(content["weights"])
    except (KeyError, RuntimeError, TypeError) as error:
        raise SimrealError(
            f"The weights in {path} do not fit its networks. Copy it again, or train new skills."
        ) from error
    return skills.requires_grad_(False)
