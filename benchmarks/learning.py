"""What default training reaches, and how soon: python benchmarks/learning.py [CASE[:SEED] ...]"""

import sys
from functools import partial
from itertools import product

from common import RESULTS, cell, on_twins, timed_training

import simreal

SEEDS = (0, 1, 2)
ANGLE_ONLY = ["task=pendulum", "task.observation=[angle.pendulum]"]
CASES = {
    "furuta": ["task=furuta"],
    "furuta_unrandomized": ["task=furuta", "randomization=none"],
    "pendulum": ["task=pendulum"],
    "cartpole": ["task=cartpole"],
    "arm_reach": ["task=arm_reach"],
    "go1_walk": ["task=go1_walk"],
    "go1_walk_unrandomized": ["task=go1_walk", "randomization=none"],
    "half_cheetah": ["task=half_cheetah", "minutes=2"],
    "pendulum_a2c": ["task=pendulum", "algo=a2c"],
    "pendulum_svpg": ["task=pendulum", "algo=svpg"],
    "half_cheetah_a2c": ["task=half_cheetah", "algo=a2c"],
    "pendulum_sac": ["task=pendulum", "algo=sac"],
    "half_cheetah_sac": ["task=half_cheetah", "algo=sac"],
    "angle_only": ANGLE_ONLY,
    "angle_only_gru": [*ANGLE_ONLY, "algo.recurrent=gru"],
    "angle_only_lstm": [*ANGLE_ONLY, "algo.recurrent=lstm"],
    "angle_only_teacher": [*ANGLE_ONLY, "algo=teacher"],
    "angle_only_student": [*ANGLE_ONLY, "algo=distill"],
    "go1_walk_teacher": ["task=go1_walk", "algo=teacher"],
    "go1_walk_student": ["task=go1_walk", "algo=distill"],
    "go1_rough": ["task=go1_rough"],
}
TABLES = {"arm_reach": "so101"}
TWINS = 100


def run_folder(case, seed):
    return RESULTS / f"{case}-{seed}"


def train(case, seed):
    arguments = [*CASES[case], f"seed={seed}"]
    if case.endswith("_student"):
        arguments.append(f"algo.teacher={run_folder(case.replace('_student', '_teacher'), seed)}")
    return timed_training(run_folder(case, seed), arguments)


def score(case, seed):
    """Every policy meets its task's default randomization, whatever it trained with."""
    run, task = run_folder(case, seed), CASES[case][0].removeprefix("task=")
    if task == "half_cheetah":
        return {"return": simreal.evaluate(run, episodes=50)["return_mean"]}
    result = simreal.evaluate(
        run, episodes=200 if "svpg" in case else 500, randomization=TABLES.get(task, task.partition("_")[0])
    )
    scores = {"randomized success": result["success_rate"]}
    scores |= {name: value for name, value in result.items() if name.startswith("crossed_")}
    if "particles" in result:
        scores["particles at 90 %"] = sum(each["success_rate"] >= 0.9 for each in result["particles"])
    if case.endswith("_teacher"):
        return scores
    bundle, scores = run / "bundle", scores | on_twins(run, TWINS)
    if task == "go1_walk" and "student" not in case:
        corners = [
            simreal.deploy(
                bundle, robot="twin", episodes=1, command=command, seed=index, out=run / f"twin-corner-{index}"
            )
            for index, command in enumerate(product((-1, 1), (-0.5, 0.5), (-1, 1)))
        ]
        scores |= {
            f"worst corner {name}": max(each[name] for each in corners)
            for name in ("velocity_error", "yaw_rate_error", "fall_rate")
        }
    return scores


if __name__ == "__main__":
    jobs = []
    for argument in sys.argv[1:] or CASES:
        case, _, only_seed = argument.partition(":")
        jobs += [(case, seed) for seed in ([int(only_seed)] if only_seed else SEEDS)]
    # All training comes first: a child's peak memory starts from its parent's, which scoring raises.
    for stage, measure in (("training", train), ("scores", score)):
        for case, seed in jobs:
            cell(f"{case}-{seed}-{stage}", partial(measure, case, seed))
