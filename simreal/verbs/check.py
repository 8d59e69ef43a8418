from contextlib import closing
from typing import Any

from simreal._util.cores import Threads, on_its_threads
from simreal._util.errors import SimrealError
from simreal._util.result import Result
from simreal._util.settings import Choice, checked
from simreal.analysis.evaluation import audit
from simreal.analysis.evaluation.idling import problems_at_rest
from simreal.runs.dry_run import check_task
from simreal.runs.setup import resolve
from simreal.sim.randomization.table import RandomizationTable
from simreal.tasks.environment import TaskEnvironment
from simreal.tasks.manipulation.grip_trial import try_grip


class CheckReport(Result):
    facts: dict[str, str]
    effects: dict[str, dict[str, Any]]
    """For each entry: its "quantity", "operation" and "range", and the "motion" and "reading" that it causes."""
    problems: list[str]
    """Empty if the check passed."""


@checked
@on_its_threads
def check(task: Choice, *, randomization: Choice | None = None, threads: Threads = None) -> CheckReport:
    """Audit a task's model, sensors and randomization. The command fails if the report has problems.

    task: a name from `simreal list`, or a task folder.
    randomization: none, a preset's name, or a YAML file. By default, the task's own.
    threads: how many cores to use. By default, all.
    """
    setup = resolve(task, randomization=randomization)
    if setup.is_gym:
        raise SimrealError("task=gym has no model or randomization of ours to audit. Use Gymnasium's check_env.")
    config = setup.mujoco_task

    def build(table: RandomizationTable) -> TaskEnvironment:
        return TaskEnvironment(setup.definition.cls, config, table, audit.WORLDS, seed=0, training=True)

    environment = build(setup.randomization)
    check_task(setup, environment)
    with closing(setup.mujoco_environment(audit.WORLDS, seed=0)) as left_alone:
        problems, effects = problems_at_rest(left_alone), {}
    if diverged := audit.drive_randomly(environment).diverged:
        problems.append(f"The physics diverged {diverged} times under random actions. Shorten the model's timestep.")
    for parameter in environment.binding.parameters:
        name, entry = parameter.name, parameter.entry
        effect = audit.measure_effect(name, entry, build)
        drawn = {"quantity": entry.quantity, "operation": parameter.operation, "range": entry.range}
        effects[name] = {**drawn, "motion": effect.motion, "reading": effect.reading}
        if reason := environment.binding.ineffective.get(name):
            problems.append(f"randomization.{name} {'does nothing' if effect.is_nothing else 'is masked'}: {reason}.")
        elif effect.is_nothing:
            problems.append(
                f"randomization.{name} does nothing: motion and readings are the same at both ends of its range. "
                "Widen it, aim it at other elements, or remove it."
            )

    interface, model = environment.interface, environment.worlds.model
    bodies = f"{model.body_mass.sum():.4g} kg in {model.nbody - 1} bodies"
    joints = f"{model.nv} degrees of freedom, {model.nactuator} actuated"
    driven = ", ".join(interface.outputs.action_names)
    facts = {
        "model": f"{config.model.name}: {bodies}, {joints}, {1000 * model.opt.timestep:g} ms physics steps",
        "readings": ", ".join(f"{name} ({len(elements)})" for name, elements in interface.elements.items()),
        "actor sees": f"{', '.join(each.term for each in interface.terms)}: {environment.observer.size} numbers",
        "outputs": f"{' and '.join(dict.fromkeys(interface.outputs.kinds))} at {1 / interface.dt:g} Hz, for {driven}",
    }
    if grip := try_grip(model, interface.outputs, environment.binding.parameters):
        facts["grip"] = str(grip)
        problems += filter(None, [grip.problem])
    return CheckReport(facts=facts, effects=effects, problems=problems)
