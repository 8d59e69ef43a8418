"""What a task does when it is left alone: a sound one starts whole and stands, and doing nothing does not solve it."""

import mujoco
import numpy as np
import torch

from simreal.sim.model import names
from simreal.tasks.environment import TaskEnvironment
from simreal.tasks.gait import GaitConfig
from simreal.tasks.reach import ReachConfig

_WIDEST_GAP = 0.005  # m
_STANDING_SECONDS = 2.0


def problems_at_rest(environment: TaskEnvironment) -> list[str]:
    """`environment` is one for evaluation."""
    config, problems = environment.config, _of_home(environment.worlds.model)
    stands_by_itself = isinstance(config, GaitConfig) and len(config.feet) > 2
    if not (stands_by_itself or isinstance(config, ReachConfig)):
        return problems
    environment.reset_all()
    nothing = torch.zeros(environment.num_worlds, environment.interface.outputs.action_size)
    steps = round(_STANDING_SECONDS / config.dt) if stands_by_itself else environment.task.episode_steps
    has_ended = torch.stack([environment.step(nothing).terminated for _ in range(steps)]).any(0)
    if stands_by_itself and has_ended.float().mean() > 0.5:
        problems.append(
            "It falls over when it only holds its home pose. Mend the keyframe 'home', the feet or the gains."
        )
    elif not stands_by_itself and (share := environment.judge()["success"].float().mean()) > 0.5:
        problems.append(
            f"Doing nothing succeeds in {share:.0%} of the episodes. Widen task.targets, or lower task.tolerance."
        )
    return problems


def _of_home(model: mujoco.MjModel) -> list[str]:
    if (key := mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_KEY, "home")) < 0:
        return []
    data, problems = mujoco.MjData(model), []
    mujoco.mj_resetDataKeyframe(model, data, key)
    mujoco.mj_fwdPosition(model, data)
    for kind, index, error in zip(data.efc_type, data.efc_id, data.efc_pos, strict=True):
        if kind == mujoco.mjtConstraint.mjCNSTR_LIMIT_JOINT and error < -_WIDEST_GAP:
            problems.append(f"The keyframe 'home' has {names(model, 'joint')[index]} outside its range.")
        is_loop = kind == mujoco.mjtConstraint.mjCNSTR_EQUALITY and model.eq_type[index] == mujoco.mjtEq.mjEQ_CONNECT
        if is_loop and np.abs(error) > _WIDEST_GAP:
            problems.append(f"The keyframe 'home' tears the constraint '{names(model, 'equality')[index]}' open.")
    return list(dict.fromkeys(problems))
