"""Observation terms: their offsets, scales, clips and histories, their mirror images, and a user's own."""

import pytest
import torch
from helpers import ARM, environment_of, shipped

from simreal import SimrealError
from simreal.bundle.graph import check_own_terms
from simreal.control.mirror import find_reflection
from simreal.control.observer import Observer
from simreal.spec.interface import Input, Interface, Outputs, TermSpec

OUTPUTS = Outputs(["control"], ["a"], [0.0], [1.0], [-1.0], [1.0], [0.0], [0.0])


def observer_of(*terms, history=1, **own):
    terms = [TermSpec(**term) for term in terms]
    return Observer(Interface(0.01, {"x": Input(["u", "v"])}, OUTPUTS, terms, history), own_terms=own)


def observations(observer, values):
    memory, seen = observer.fresh_memory(1), []
    for value in values:
        observation, memory = observer.observe({"x": torch.tensor([[value, 10.0 * value]])}, memory)
        seen.append(observation[0].tolist())
    return seen


def test_a_term_is_offset_then_scaled_then_clipped():
    observer = observer_of({"term": "x", "offset": [1, 0], "scale": 0.5, "clip": [-1, 12]})
    assert observations(observer, [2, 3]) == [[0.5, 10], [1, 12]]
    assert observer.unscaled(torch.tensor([[0.5, 10]])).tolist() == [[2, 20]]
    assert observer.raw_labels == ["x.u", "x.v"]
    assert not set(observer.labels) & set(observer.raw_labels)


def test_a_term_s_history_lies_inside_each_frame_oldest_first():
    terms = {"term": "x.u", "history": 3}, {"term": "x.v"}
    assert observations(observer_of(*terms), [1, 2, 3, 4])[1:] == [[1, 1, 2, 20], [1, 2, 3, 30], [2, 3, 4, 40]]
    assert observations(observer_of(*terms, history=2), [1, 2])[-1] == [1, 1, 1, 10, 1, 1, 2, 20]


def test_joint_positions_can_be_measured_from_home():
    environment = environment_of(ARM, observation=[{"term": "joint_pos", "offset": "home"}])
    assert environment.reset_all()["observation"].abs().max() < 1e-7


def test_the_mirror_follows_histories_scales_and_held_joints():
    terms = [{"term": "joint_pos", "offset": "home", "history": 2}, {"term": "gyro", "scale": 0.25}, "target"]
    task = {"name": "go1_walk", "observation": terms, "action_mode": "delta", "held": ["*_hip_joint"]}
    reflection = find_reflection(shipped(task | {"history": 1}, 1).observer)
    assert reflection.action.shape == (8, 8)
    assert torch.equal(reflection.observation @ reflection.observation, torch.eye(24 + 3 + 12))
    assert reflection.observation.diag()[24:27].tolist() == [-1, 1, -1]
    assert reflection.observation[12 + 1, 12 + 4] == 1  # the front thighs, now


def test_a_point_to_reach_keeps_its_height_in_the_mirror():
    mirror = {"negate": ["shoulder_pan"]}
    observer = shipped({"name": "arm_reach", "observation": ["command"], "mirror": mirror}, 1).observer
    assert find_reflection(observer).observation.diag().tolist() == [1, -1, 1]


@pytest.mark.parametrize(
    ("term", "own", "message"),
    [
        ({"term": "x", "scale": [1, 2, 3]}, None, "has 2 numbers, and its scale has 3"),
        ({"term": "x", "scale": 0}, None, "scales other than 0"),
        ({"term": "x", "offset": "home"}, None, "for the term joint_pos"),
        ({"term": "own"}, lambda readings, _: readings["x"][:, 0], r"shape \[worlds, any\]"),
        ({"term": "own"}, lambda readings, _: readings["y"], "asks for 'y'"),
        (
            {"term": "own"},
            lambda readings, _: readings["x"] * (2 if readings["x"].sum() > 0 else 1),
            "cannot be traced",
        ),
        ({"term": "own"}, lambda readings, _: readings["x"].erf(), "Erf"),
        ({"term": "own"}, lambda readings, _: readings["x"].long().float(), "only floats"),
    ],
)
def test_a_term_that_could_not_be_exported_is_refused_before_training(term, own, message):
    with pytest.raises(SimrealError, match=message):
        check_own_terms(observer_of(term, **({"own": own} if own else {})))
