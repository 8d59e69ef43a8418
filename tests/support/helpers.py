from functools import partial
from pathlib import Path

import torch

from simreal import Task, TaskConfig
from simreal.control.actor import remembering_nothing
from simreal.learning.experience.collector import Collector
from simreal.learning.training.checkpoints import load_checkpoint
from simreal.learning.training.metrics import read_metrics
from simreal.runs.setup import learner_class, resolve
from simreal.sim.engines import build_worlds
from simreal.sim.randomization.table import parse_table
from simreal.tasks.environment import TaskEnvironment

TINY = {"steps": 256, "worlds": 8, "algo": {"horizon": 16, "minibatches": 2, "epochs": 2}, "quiet": True}

# Three driven joints with distinct gains, their actuators listed in reverse, and a passive joint in between.
ARM = """
<mujoco>
  <compiler angle="radian"/>
  <option timestep="0.005" integrator="implicitfast" gravity="0 0 0"/>
  <default><geom type="capsule" size="0.02" fromto="0 0 0 0.2 0 0" contype="0" conaffinity="0"/>
    <joint damping="0.05" armature="0.01"/><position ctrlrange="-2 2"/></default>
  <worldbody>
    <body name="first"><joint name="a"/><geom/></body>
    <body name="second" pos="0 1 0"><joint name="loose"/><geom/></body>
    <body name="third" pos="0 2 0"><joint name="b"/><geom/></body>
    <body name="fourth" pos="0 3 0"><joint name="c"/><geom/><site name="tip"/></body>
  </worldbody>
  <actuator>
    <position name="motor_c" joint="c" kp="30" kv="1.3"/>
    <position name="motor_b" joint="b" kp="20" kv="1.2"/>
    <position name="motor_a" joint="a" kp="10" kv="1.1"/>
  </actuator>
  <sensor><velocimeter name="tip_velocity" site="tip"/><accelerometer name="tip_acceleration" site="tip"/></sensor>
  <keyframe><key name="home" qpos="0.123456789 0 0.2 0.3"/></keyframe>
</mujoco>
"""

TASK_CODE = """
from simreal import Task


class Hold(Task):
    def reset(self, ids):
        self.worlds.qpos[ids] += self.uniform(-0.1, 0.1, len(ids), self.model.nq)

    def step(self, action, memory):
        return {"near": -self.worlds.qpos.square().sum(1)}
"""


class Idle(Task):
    def reset(self, ids):
        pass

    def step(self, action, memory):
        return {"nothing": torch.zeros(self.worlds.count)}


def idle_config(xml, **settings):
    Path("model.xml").write_text(xml)
    defaults = {"dt": 0.005, "seconds": 100, "observation": ["last_action"], "reward": {"nothing": 1}}
    return TaskConfig(name="idle", model="model.xml", **defaults | settings)


def environment_of(xml, rows=None, worlds=1, sim="native", **settings):
    """A model with no task to speak of, under a randomization table."""
    config, table = idle_config(xml, **settings), parse_table(rows or {})
    environment = TaskEnvironment(Idle, config, table, worlds, 0, training=False, engine=partial(build_worlds, sim))
    environment.reset_all()
    return environment


def shipped(task, worlds, randomization=None, seed=0):
    return resolve(task, randomization=randomization).environment(worlds, seed)


def learner_on(task, worlds=8, name="ppo", training=False, **settings):
    """A learner with its class's defaults, not the task's tuning, and a collector to feed it."""
    environment = resolve(task).environment(worlds, 0, training)
    cls = learner_class(name)
    learner = cls(cls.Config(name=name, **settings), environment.blank_view(), environment.observer, seed=0)
    return learner, Collector(environment, 0, learner.memory_size)


def iterate(learner, collector, progress=0.0):
    learner.observe(collector.collect(learner.act, learner.config.horizon)[0])
    return {name: value.item() for name, value in learner.update(progress).items() if not value.dim()}


def view_of(observation):
    return remembering_nothing({"observation": observation}, 0)


def fixed(quantity, value, **more):
    return {"quantity": quantity, "range": [value, value], **more}


def hold(environment, steps, action=0.0):
    """The poses, [steps, worlds, nq], under a constant action."""
    actions = torch.zeros(environment.num_worlds, environment.interface.outputs.action_size) + torch.as_tensor(action)
    poses = []
    for _ in range(steps):
        environment.step(actions)
        poses.append(environment.worlds.qpos.clone())
    return torch.stack(poses)


def write_task_folder(folder, xml=ARM, more=""):
    folder.mkdir(parents=True)
    (folder / "arm.xml").write_text(xml)
    (folder / "task.py").write_text(TASK_CODE)
    (folder / "task.yaml").write_text(
        "class: task.py:Hold\n"
        "task: {model: arm.xml, dt: 0.02, seconds: 1, observation: [joint_pos, joint_vel], reward: {near: 1}}\n"
        "twin: {seconds: 1}\n" + more
    )
    return folder


def learned_state(run):
    """Everything in a run's checkpoint but the time that it took."""
    return {key: value for key, value in load_checkpoint(Path(run)).items() if key != "seconds"}


def untimed_metrics(run):
    return [{name: value for name, value in row.items() if name != "seconds"} for row in read_metrics(Path(run))]


def same(first, second):
    if isinstance(first, dict):
        return first.keys() == second.keys() and all(same(first[key], second[key]) for key in first)
    if isinstance(first, list | tuple):
        return len(first) == len(second) and all(map(same, first, second))
    return torch.equal(first, second) if isinstance(first, torch.Tensor) else first == second


# A block on two slides, driven by speed. Its lift stops at 0.5.
SLIDER = """
<mujoco>
  <option timestep="0.01" integrator="implicitfast" gravity="0 0 0"/>
  <worldbody>
    <body>
      <joint name="along" type="slide" axis="1 0 0"/>
      <joint name="lift" type="slide" range="0 0.5" solreflimit="0.02 1"/>
      <geom size="0.05" mass="1"/>
    </body>
  </worldbody>
  <actuator>
    <velocity joint="along" kv="30" ctrlrange="-2 2"/><velocity joint="lift" kv="30" ctrlrange="-1 1"/>
  </actuator>
  <sensor><jointpos name="along" joint="along"/><jointpos name="lift" joint="lift"/></sensor>
</mujoco>
"""
SLIDER_SKILLS = {
    "algo": {
        "name": "skills",
        "hidden": [32, 32],
        "batch_size": 128,
        "horizon": 16,
        "steps_per_update": 32,
        "lr": 3e-3,
        "gamma": 0.9,
        "warmup_steps": 1000,
        "curriculum": {"score_steps": 5000},
        "reachability": {
            "hidden": [32, 32],
            "lr": 5e-3,
            "probe_share": 0.5,
            "steps_per_update": 32,
            "replay_size": 8000,
        },
    },
    "worlds": 64,
    "steps": 40_000,
    "quiet": True,
}


def write_slider(folder):
    folder.mkdir()
    (folder / "slider.xml").write_text(SLIDER)
    (folder / "task.yaml").write_text("""
class: walker_goals
task:
  model: slider.xml
  dt: 0.05
  seconds: 4
  sensors: [joint_vel]
  external: [along, lift]
  observation: [joint_vel, lift]
  goals:
    steps: 20
    groups:
      along: [{feature: along, range: [-1, 1], relative: true}]
      lift: [{feature: lift, range: [0, 1]}]
  start_noise: 0
  reward: {progress: 1, reached: 0, effort: 0, fall: 0}
twin: {latency: 0.002}
""")
    return folder


# A 1 kg load on a level arm of 0.5 m. A stiff servo holds it up, with at most HOLDING_TORQUE.
HOLDING_TORQUE = 7.0
LOAD_TORQUE = 9.81 * 0.5
LOADED_ARM = f"""
<mujoco>
  <option timestep="0.005" integrator="implicitfast"/>
  <worldbody>
    <body><joint name="arm" axis="0 1 0" damping="0.05"/><geom size="0.02" pos="0.5 0 0" mass="1"/></body>
  </worldbody>
  <actuator>
    <position joint="arm" kp="1000" kv="30" ctrlrange="-1e-4 1e-4" forcerange="-{HOLDING_TORQUE} {HOLDING_TORQUE}"/>
  </actuator>
</mujoco>
"""
LOADED_ARM_CODE = """
from simreal import Task


class Hold(Task):
    def __init__(self, config, worlds, training):
        super().__init__(config, worlds, training)
        self.sag = self.per_world()

    def reset(self, ids):
        # Where the servo already bears all that it can, so that no overshoot decides the outcome.
        self.worlds.qpos[ids, 0] = 0.007 + self.uniform(0, 1e-4, len(ids))

    def step(self, action, memory):
        self.sag = self.sag.maximum(self.worlds.qpos[:, 0].abs().float())
        return {"level": 1 - self.sag}

    def terminated(self):
        return self.sag > 0.02

    def judge(self):
        return {"success": ~self.terminated()}
"""


def write_loaded_arm(folder):
    """Whatever the policy, it holds exactly while mass × LOAD_TORQUE < motor × HOLDING_TORQUE."""
    folder.mkdir()
    (folder / "arm.xml").write_text(LOADED_ARM)
    (folder / "task.py").write_text(LOADED_ARM_CODE)
    (folder / "task.yaml").write_text("""
class: task.py:Hold
task: {model: arm.xml, dt: 0.05, seconds: 1.5, observation: [joint_pos], reward: {level: 1}}
randomization:
  mass: {quantity: mass, range: [0.9, 1.1]}
  motor: {quantity: motor_strength, range: [0.9, 1.1]}
  noise: {quantity: sensor_noise, range: [0, 0.01]}
""")
    return folder
