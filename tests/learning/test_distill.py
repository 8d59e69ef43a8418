"""A teacher that sees what a robot cannot, and a student that learns to do without."""

import shutil
from pathlib import Path

import pytest
import torch
from helpers import TINY, learned_state, learner_on, same
from toys import toy

import simreal
from simreal import SimrealError
from simreal.learning.training.metrics import read_metrics

# Hold a weight of unknown mass still, with a force. The encoder has no velocity, and only the domain has the mass.
LIFT = """
<mujoco>
  <option timestep="0.02"/>
  <worldbody><body><joint name="lift" type="slide" damping="2"/><geom size="0.1" mass="1"/></body></worldbody>
  <actuator><motor joint="lift" ctrlrange="0 20"/></actuator>
</mujoco>
"""
LIFT_CODE = """
from simreal import Task


class Lift(Task):
    def reset(self, ids):
        self.worlds.qpos[ids] = self.uniform(-0.5, 0.5, len(ids), 1)

    def step(self, action, memory):
        return {"near": -self.worlds.qpos[:, 0].abs()}

    def judge(self):
        return {"success": self.worlds.qpos[:, 0].abs() < 0.15}
"""
LIFT_TASK = """
class: task.py:Lift
task: {model: lift.xml, dt: 0.1, seconds: 3, sensors: [joint_pos], observation: [joint_pos], reward: {near: 1}}
randomization: {mass: {quantity: mass, range: [0.5, 1.5]}}
twin: {seconds: 1}
tuned:
  ppo: {steps: 60000, worlds: 128, algo: {horizon: 8, minibatches: 2, gamma: 0.9, lr: 5e-3, hidden: [32]}}
  distill: {steps: 40000, worlds: 128, algo: {horizon: 8, minibatches: 2, lr: 1e-2, hidden: [32]}}
"""


@pytest.fixture(scope="module")
def lift(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lift")
    for name, text in {"lift.xml": LIFT, "task.py": LIFT_CODE, "task.yaml": LIFT_TASK}.items():
        (folder / name).write_text(text)
    return folder


@pytest.fixture(scope="module")
def teacher(lift, tmp_path_factory):
    return simreal.train(lift, algo="teacher", out=tmp_path_factory.mktemp("teacher") / "run", quiet=True)


def student_of(teacher, **more):
    return {"name": "distill", "teacher": teacher} | more


def test_a_student_with_one_encoder_matches_its_teacher_and_runs_on_a_twin(lift, teacher):
    weights = learned_state(teacher)["learner"]["weights"]
    assert weights["policy.network.layers.0.weight"].shape == (32, 1 + 2 + 1)
    student = simreal.train(lift, algo=student_of(teacher), quiet=True)
    assert min(simreal.evaluate(run)["success_rate"] for run in (teacher, student)) >= 0.95
    errors = [row["student/action_error"] for row in read_metrics(student)]
    assert errors[-1] < errors[0] / 3
    assert simreal.deploy(simreal.export(student), robot="twin", episodes=1)["episodes"] == 1


@pytest.mark.slow
def test_a_student_learns_choices():
    feedback = {"recurrent": "gru", "actor_sees": ["observation", "previous_action", "previous_reward"]}
    task = toy("Matching", actions="discrete")
    teacher = simreal.train(
        task, algo=feedback | {"horizon": 4, "minibatches": 1, "lr": 2e-3}, worlds=64, steps=12_000, quiet=True
    )
    student = simreal.train(
        task, algo=student_of(teacher, recurrent="none", horizon=4), worlds=32, steps=4000, quiet=True
    )
    assert [simreal.evaluate(run)["success_rate"] for run in (teacher, student)] == [1, 1]


def test_a_teacher_s_memory_lasts_from_one_rollout_to_the_next():
    (student, collector), (teacher, _) = learner_on("pendulum", 4, "distill"), learner_on("pendulum", recurrent="lstm")
    student.learn_from(teacher.policy)
    steps, _ = collector.collect(student.act, 8)
    advice, _ = teacher.policy.unroll(steps, torch.zeros(4, teacher.policy.memory_size))
    for half in (slice(0, 4), slice(4, 8)):
        student.observe(steps[half])
        assert torch.allclose(student.steps.action, advice.mean[half], atol=1e-7)


def test_a_student_s_run_keeps_its_teacher_and_ppo_can_go_on_from_it(lift, teacher):
    settings = TINY | {"algo": student_of(shutil.copytree(teacher, "copy"), lr_schedule="constant")}
    whole, part = (simreal.train(lift, **settings | {"steps": steps}) for steps in (256, 128))
    shutil.rmtree("copy")
    assert same(learned_state(simreal.train(resume=part.rename("moved"), steps=256)), learned_state(whole))

    tuned = simreal.train(init=whole, algo={"name": "ppo", "lr": 1e-9}, steps=1, quiet=True)
    before, after = (learned_state(run)["learner"]["weights"] for run in (whole, tuned))
    key = "policy.network.cell.from_memory.weight"
    assert torch.allclose(before[key], after[key], atol=1e-6)


def test_a_teacher_is_neither_exported_nor_moved_to_another_table(teacher):
    with pytest.raises(SimrealError, match="Train a student of it"):
        simreal.export(teacher)
    with pytest.raises(SimrealError, match="only under its own randomization"):
        simreal.evaluate(teacher, randomization="none")


def test_a_teacher_that_does_not_fit_is_refused_before_there_is_a_run(lift, teacher, furuta_run):
    for arguments, message in [
        ({"algo": "distill"}, "needs a teacher"),
        ({"algo": student_of("nowhere")}, "nowhere does not exist"),
        ({"algo": student_of(furuta_run)}, "learned task=furuta, on another model"),
        (
            {"algo": student_of(teacher), "task": {"name": lift, "action_clip": 0.5}},
            "task.action_clip=1.0, and the student 0.5",
        ),
        ({"algo": student_of(teacher), "randomization": {"mass": {"range": [1, 2]}}}, "differs .* at 'mass'"),
        ({"algo": student_of(teacher, actor_sees=["privileged"])}, "Take privileged out"),
    ]:
        with pytest.raises(SimrealError, match=message):
            simreal.train(**{"task": lift} | arguments, out="student")
    assert not Path("student").exists()
