"""Skills, and hierarchies beside flat learners: python benchmarks/skills.py [CASE[:SEED] ...]

Each run has one thread, so two cases can be measured at once on two cores.
"""

import sys
import time
from functools import partial

import numpy as np
from common import RESULTS, cell, numbers, on_twins, timed_training, trainer_for

import simreal
from simreal._util.threads import torch_threads
from simreal.analysis.evaluation.reachability import Attempts, attempt_goals, summarize_attempts
from simreal.runs.episodes import EVALUATION_SEED, in_batches
from simreal.runs.run import Run

EPISODES = 200
ARENAS = ("hurdles", "limbo", "hurdles_limbo", "stairs", "gaps", "goal_wall", "pole_balance")
SKILLS = {
    **{task: [f"task={task}"] for task in ("walker_goals", "go1_goals", "go2_goals")},
    **{f"shipped_{robot}": [f"task={robot}_goals", "algo=pretrained"] for robot in ("walker", "go2")},
}
TASKS = {
    **{arena: [f"task=walker_{arena}"] for arena in ARENAS},
    "course": ["task=go2_course"],
    **{f"course_{algo}": ["task=go2_course", f"algo={algo}"] for algo in ("sac", "ppo")},
}


def score_task(case, run):
    scores = numbers(simreal.evaluate(run, episodes=EPISODES))
    return scores | (on_twins(run, EPISODES if case == "course" else 10) if case in ("course", *ARENAS) else {})


def score_skills(_, run):
    """Goal after goal, under the task's randomization."""
    setup, skills = Run(run).setup, Run(run).policy
    batches = [attempt_goals(each, skills) for each in in_batches(setup.environment, EPISODES, EVALUATION_SEED)]
    attempts = Attempts(*map(np.concatenate, zip(*batches, strict=True)))
    summary = summarize_attempts(attempts, skills)
    scores = numbers(summary) | {name: each["reached"] for name, each in summary["spaces"].items() if "+" not in name}
    if "x" in skills.goals.groups:
        along_x = attempts.space == skills.goals.spaces.index("x")
        backwards = attempts.reached[along_x & (attempts.offset[:, skills.goals.names.index("x")] < 0)]
        scores |= {"backwards": backwards.mean(), "goals backwards": len(backwards)}
    return scores


def checkpoint_share(run):
    """Saving the whole run, as a share of the time between two checkpoints."""
    setup = Run(run).setup
    trainer = trainer_for(setup, run=run)
    trainer.restore(Run(run).checkpoint())
    started = time.perf_counter()
    trainer.save()
    return {"checkpoint share": (time.perf_counter() - started) / setup.training.checkpoint_seconds}


if __name__ == "__main__":
    for argument in sys.argv[1:] or [*SKILLS, *TASKS, "hurdles:1", "gaps:1"]:
        case, _, seed = argument.partition(":")
        run = RESULTS / f"skills-{case}-{seed or 0}"
        arguments = [*(SKILLS | TASKS)[case], f"seed={seed or 0}", "threads=1"]
        cell(f"{run.name}-training", partial(timed_training, run, arguments))
        with torch_threads(1):
            cell(f"{run.name}-scores", partial(score_skills if case in SKILLS else score_task, case, run))
            if case in ("walker_goals", "hurdles"):
                cell(f"{run.name}-checkpoint", partial(checkpoint_share, run))
