"""More lessons from the same steps: under other goals, and in a mirror."""

import torch

from simreal._util.errors import SimrealError
from simreal.control.goals import GoalReward, GoalSetter
from simreal.control.mirror import InputMirror, find_reflection
from simreal.control.observer import Observer, Tensors
from simreal.learning.experience.step_sequence import StepSequence
from simreal.learning.networks.network import Widths
from simreal.spec.goal_spaces import GoalSpaces

_MEAN_STRETCH = 24  # steps


def in_hindsight(steps: StepSequence, setter: GoalSetter, reward: GoalReward, generator: torch.Generator) -> Tensors:
    """Hindsight experience replay (Andrychowicz et al., 2017), on the fields of a rollout.

    The steps of each goal are cut into stretches at random. A stretch's goal is where it ended, in the same space.
    The step that ended a goal stays as it was, since the observation after it shows the next one.
    """
    before, after = (each[..., setter.remaining] for each in (steps.observation, steps.next_observation))
    is_kept = steps.goal_ended | steps.terminated
    is_last = torch.rand(is_kept.shape, generator=generator, device=is_kept.device) < 1 / _MEAN_STRETCH
    is_last |= steps.truncated | torch.cat([is_kept[1:], torch.ones_like(is_kept[:1])])
    times = torch.arange(len(steps), device=is_kept.device)[:, None]
    end = times.where(is_last, len(steps)).flip(0).cummin(0).values.flip(0)
    shift = after.take_along_dim(end[..., None], 0) * ~is_kept[..., None]

    fields = dict(steps.fields)
    for prefix, remaining in (("", before - shift), ("next_", after - shift)):
        observation = fields[f"{prefix}observation"] = steps[f"{prefix}observation"].clone()
        privileged = fields[f"{prefix}privileged"] = steps[f"{prefix}privileged"].clone()
        observation[..., setter.remaining] = remaining
        privileged[..., 0] = reward.distance(remaining)
    gain = reward(before - shift, after - shift) - reward(before, after)
    is_reached = reward.is_reached(after - shift) & ~is_kept
    return fields | {
        "reward": steps.reward + gain * ~is_kept,
        "goal_reached": steps.goal_reached | is_reached,
        "goal_ended": steps.goal_ended | is_reached,
    }


class Mirroring:
    """Replaces the second half of a batch with its mirror image."""

    def __init__(
        self, observer: Observer, state: Widths, device: torch.device, goals: GoalSpaces | None = None
    ) -> None:
        """With `goals`, the actions are a hierarchy's decisions in those spaces."""
        if state.get("privileged", 0) > 1 or state.keys() - {"observation", "privileged"}:
            raise SimrealError(
                "There is no rule for mirroring what only the critic sees. "
                "Set algo.critic_sees=[observation], or algo.mirror=false."
            )
        reflection = find_reflection(observer)
        of_state = torch.block_diag(reflection.observation, torch.eye(state.get("privileged", 0))).to(device)
        of_action = reflection.action
        if goals:
            of_goal = InputMirror(observer.interface).of_features(goals.names)
            of_action = torch.block_diag(of_goal.abs(), of_goal, torch.eye(1))
        self.matrices = {
            **dict.fromkeys(("state", "next_state"), of_state),
            **dict.fromkeys(("observation", "next_observation"), reflection.observation.to(device)),
            **dict.fromkeys(("action", "suggested_action"), of_action.to(device)),
        }

    def __call__(self, batch: Tensors) -> Tensors:
        for name in batch.keys() & self.matrices.keys():
            half = batch[name][len(batch[name]) // 2 :]
            half.copy_(half @ self.matrices[name])
        return batch
