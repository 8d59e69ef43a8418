"""New robots, and fits to recordings: python benchmarks/identification.py [--data FOLDER] [--go2 URDF] [CELL ...]

docs/performance.md says where the recordings and the URDF come from. Cells that lack theirs are left out.
"""

import argparse
import json
import shutil
import tempfile
from functools import partial
from pathlib import Path
from time import perf_counter

import mujoco
import numpy as np
import torch
from common import RESULTS, cell, numbers, on_twins, race, timed_command, timed_training, trained

import simreal
from simreal._util.presets import model_path
from simreal.runs.setup import resolve
from simreal.sim.actuator_models import Actuators
from simreal.sim.model import load_spec
from simreal.sim.worlds import Worlds
from simreal.sysid.identification.replay import Replay, fine_model
from simreal.sysid.identification.starts import with_estimated_starts
from simreal.sysid.identification.unknowns import FITTABLE, Unknowns
from simreal.sysid.identification.windows import Window, Windows
from simreal.sysid.recordings.columns import Columns, Units
from simreal.sysid.recordings.formats import read_sheet
from simreal.sysid.recordings.recording import RecordingReader
from simreal.twins.config import TwinConfig
from simreal.twins.variation import build_variant

PENDULUM_COLUMNS = {"joint_pos": "pos_meas", "joint_vel": "vel_meas", "command": "tau_con"}
SERVO = """
<mujoco>
  <option timestep="0.002" integrator="implicitfast"/>
  <worldbody><body name="arm">
    <joint name="servo" axis="0 1 0" armature="{armature}" damping="{viscous}" frictionloss="{dry}"/>
    <inertial pos="0 0 -0.1" mass="0.49" diaginertia="1e-5 1e-5 1e-5"/>
  </body></worldbody>
  <actuator>
    <dcmotor name="servo" joint="servo" input="pos" resistance="{ohms}" motorconst="{constant}" ctrlrange="-4 4"
             controller="{kp} 0 {kd} 0 0 7.4"/>
  </actuator>
</mujoco>
"""
DATASHEET = {"ohms": 3.45, "constant": 0.345, "armature": 0.002, "viscous": 0, "dry": 0}  # from its stall at 6 V
WHEELED = Path(__file__).parents[1] / "tests/cases/wheels-taken-for-feet/wheeled.urdf"
HELD_OUT_GAIN = 400
FAR = {"pendulum": 0.7, "motor": 2.5, "latency": 0.016}


def replayed(model, time, start, commands):
    """In plain MuJoCo, open loop."""
    data, path = mujoco.MjData(model), []
    data.qpos[:], data.qvel[:] = start
    for actuator in np.flatnonzero(model.actuator_history[:, 0]):
        held = np.full((model.actuator_history[actuator, 0], 1), commands[0][actuator])
        mujoco.mj_initCtrlHistory(model, data, actuator, None, held)
    while len(path) * model.opt.timestep <= time[-1] + model.opt.timestep:
        path.append(data.qpos.copy())
        row = np.searchsorted(time, data.time, "right") - 1
        data.ctrl[:] = commands[row]
        mujoco.mj_step(model, data)
    return np.transpose(
        [np.interp(time, np.arange(len(path)) * model.opt.timestep, each) for each in np.transpose(path)]
    )


def double_pendulum(fitted, other, method, data, scratch):
    """The windows start every 0.1 s."""
    columns = [f"columns.{key}=[{name}1,{name}2]" for key, name in PENDULUM_COLUMNS.items()]
    first, log = data / "double_pendulum.xml", data / f"double_pendulum_{fitted}.csv"
    cost = timed_command(["identify", f"model={first}", f"logs={log}", *columns, f"method={method}", f"out={scratch}"])
    table = np.genfromtxt(data / f"double_pendulum_{other}.csv", delimiter=",", names=True)
    position, velocity, command = (
        np.transpose([table[f"{name}1"], table[f"{name}2"]]) for name in PENDULUM_COLUMNS.values()
    )

    spans = [np.searchsorted(table["time"], [at, at + 0.5]) for at in np.arange(0, table["time"][-1] - 0.5, 0.1)]
    measured = [(position[first], velocity[first]) for first, _ in spans]
    estimated = estimated_starts(scratch / "model.xml", data / f"double_pendulum_{other}.csv", spans)

    def error(path, starts):
        model, errors = mujoco.MjModel.from_xml_path(str(path)), []
        for rows, start in zip((slice(*span) for span in spans), starts, strict=True):
            time = table["time"][rows]
            errors.append(replayed(model, time - time[0], start, command[rows]) - position[rows])
        return np.sqrt(np.square(np.concatenate(errors)).mean())

    return {
        "RMS from estimated starts": error(scratch / "model.xml", estimated),
        "RMS from measured starts": error(scratch / "model.xml", measured),
        "RMS of the first model": error(first, estimated),
        "seconds": cost["seconds"],
    }


def estimated_starts(model, log, spans):
    """As `identify` has them: from the samples before each window."""
    spec = load_spec(model)
    columns = Columns(**{key: [f"{name}1", f"{name}2"] for key, name in PENDULUM_COLUMNS.items()})
    (recording,) = RecordingReader(read_sheet(log), columns, Units(), spec.compile(), None).recordings()
    windows = Windows.of([Window(recording, first, last - 1) for first, last in spans])
    replay = Replay(fine_model(spec, 0.001), Unknowns(spec.compile(), windows, ["mass"]), windows, None, 1)
    return with_estimated_starts(replay, np.zeros(len(replay.unknowns))).start


def with_residual(fitted, other, kind, data, scratch):
    """By `identify`'s own windows of the other file, which do not overlap."""
    columns = {key: [f"{name}1", f"{name}2"] for key, name in PENDULUM_COLUMNS.items()}
    logs, held_out = (data / f"double_pendulum_{each}.csv" for each in (fitted, other))
    fit = simreal.identify(
        data / "double_pendulum.xml", logs=logs, held_out=held_out, columns=columns, residual=kind, out=scratch
    )
    return {"RMS": fit["held_out"]["rms"], "with the residual": fit["held_out"]["rms_with_residual"]}


def stiffness_per_register(motor):
    """Its duty is the P register / 256 per tick of error, out of 885."""
    return 4096 / (2 * np.pi) / 256 / 885 * 7.4 * motor["constant"] / motor["ohms"]


def servo_model(motor, register):
    return SERVO.format(**motor, kp=register * stiffness_per_register(motor), kd=motor["constant"] ** 2 / motor["ohms"])


def whole_rollout_error(model, log):
    """The mean over a log, replayed from its first row under the model's gearbox."""
    rows = {key: np.array([entry[key] for entry in log["entries"]]) for key in log["entries"][0]}
    time, worlds, path = rows["timestamp"] - rows["timestamp"][0], Worlds(load_spec(model), 1), []
    actuators, flags = Actuators([], {}, worlds), worlds.parameter("opt.disableflags")
    worlds.qpos[:], worlds.ctrl[:] = rows["position"][0], rows["goal_position"][0]
    worlds.start(np.arange(1))
    steps = np.arange(0, time[-1] + 0.004, worlds.model.opt.timestep)
    for row in np.searchsorted(time, steps, "right") - 1:
        path.append(float(worlds.qpos[0, 0]))
        worlds.ctrl[:] = rows["goal_position"][row]
        flags[:] = 0 if rows["torque_enable"][row] else int(mujoco.mjtDisableBit.mjDSBL_ACTUATION)
        actuators.step(1)
    return np.abs(np.interp(time, steps, path) - rows["position"]).mean()


def xl330(data, scratch):
    logs = {path: json.loads(path.read_text()) for path in sorted((data / "xl330").glob("*.json"))}
    held_out = [path for path, log in logs.items() if log["kp"] == HELD_OUT_GAIN]
    (first := scratch / "first.xml").write_text(servo_model(DATASHEET, HELD_OUT_GAIN))
    columns = {"joint_pos": "position", "command": "goal_position", "enabled": "torque_enable", "kp": "kp"}
    given = {"logs": [path for path in logs if path not in held_out], "held_out": held_out, "columns": columns}
    given["units"] = {"kp": stiffness_per_register(DATASHEET)}
    started = perf_counter()
    models = {"fitted": simreal.identify(first, **given, out=scratch / "fit")["out"] / "model.xml"}
    seconds = perf_counter() - started
    plain = [each for each in FITTABLE if each != "load_friction"]
    models["without load friction"] = (
        simreal.identify(first, **given, fit=plain, out=scratch / "plain")["out"] / "model.xml"
    )
    errors = {
        name: [whole_rollout_error(model, logs[path]) for path in held_out]
        for name, model in (models | {"first model": first}).items()
    }
    return {name: np.mean(each) for name, each in errors.items()} | {"seconds": seconds}


def coverage(task, file, trials, method, scratch):
    """Each twin's masses, motors, damping, friction and armature are 10 to 30 % off, and its latency is its own."""
    spec, inside, pinned, shrunk = load_spec(model_path(file, Path())), [], [], []
    for trial in range(trials):
        twin = {"individual": trial, "off_nominal": (0.1, 0.3), "latency": 0.004 + 0.001 * (trial % 13)}
        log = simreal.excite("twin", task=task, twin=twin, seed=trial, out=scratch / f"log-{trial}")["out"]
        found = simreal.identify(file, logs=[log], method=method, threads=1, out=scratch / f"fit-{trial}")["parameters"]
        truth = hidden_values(spec, twin)
        for name in found.keys() & truth.keys():
            low, high = found[name]["interval"]
            inside.append(low <= truth[name] <= high)
            pinned.append(found[name]["pinned"])
            shrunk.append((high - low) / 2 / truth[name])
    inside, pinned = np.array(inside), np.array(pinned)
    shares = {"inside": inside.mean(), "inside, of the pinned": inside[pinned].mean(), "pinned": pinned.mean()}
    return shares | {"intervals": len(inside), "median half width, of the pinned": np.median(np.array(shrunk)[pinned])}


def hidden_values(spec, twin):
    """Only those that differ from the model."""
    nominal, model = (
        spec.compile(),
        build_variant(spec, TwinConfig(**twin), np.random.default_rng(twin["individual"])),
    )
    truth = {"action_delay": twin["latency"]}
    for body in map(model.body, range(1, model.nbody)):
        truth |= {f"mass_{body.name}": body.mass[0], f"inertia_{body.name}": body.inertia.max()}
    for joint in map(model.joint, range(model.njnt)):
        own = {"damping": joint.damping, "dry_friction": joint.frictionloss, "armature": joint.armature}
        truth |= {f"{name}_{joint.name}": value[0] for name, value in own.items() if value[0]}
    ratios = model.actuator_gainprm[:, 0] / nominal.actuator_gainprm[:, 0]
    for index, is_resistance in enumerate(model.actuator_gaintype == mujoco.mjtGain.mjGAIN_DCMOTOR):
        truth[f"motor_strength_{model.actuator(index).name}"] = ratios[index] ** (-1 if is_resistance else 1)
    return truth


def far_furuta(scratch):
    spec = load_spec(model_path("simreal:furuta.xml", Path()))
    spec.body("pendulum").mass *= FAR["pendulum"]
    spec.body("pendulum").inertia *= FAR["pendulum"]
    spec.actuators[0].gainprm[0] /= FAR["motor"]
    spec.compile()
    (scratch / "far.xml").write_text(spec.to_xml())
    return {"model": scratch / "far.xml", "latency": FAR["latency"], "individual": 0}


def success_on(twin, run, scratch):
    bundle = simreal.export(run, out=Path(tempfile.mkdtemp(dir=scratch)))
    return simreal.deploy(bundle, robot="twin", twin=twin, episodes=50, out=bundle / "twin")["success_rate"]


def far_twin(seed, scratch):
    twin = far_furuta(scratch)
    log = simreal.excite("twin", task="furuta", twin=twin, seed=seed, out=scratch / "log")["out"]
    fit = simreal.identify("simreal:furuta.xml", logs=[log], out=scratch / "fit")["out"]
    tables = {"before": None, "after": fit / "randomization.yaml"}
    runs = {
        name: simreal.train("furuta", randomization=table, seed=seed, out=scratch / name)
        for name, table in tables.items()
    }
    return {name: success_on(twin, run, scratch) for name, run in runs.items()}


def adapted(options, scratch):
    twin, default = far_furuta(scratch), trained("furuta")
    found = simreal.adapt("furuta", robot="twin", twin=twin, **options, out=scratch / "rounds")
    return {
        "before": success_on(twin, default, scratch),
        "after": success_on(twin, found["out"] / "final/run", scratch),
    }


def go2(urdf, scratch):
    task, run = simreal.new(urdf, template="walk", out=scratch / "go2")["out"], RESULTS / "go2-0"
    shutil.rmtree(run, ignore_errors=True)
    return timed_training(run, [f"task={task}"]) | numbers(on_twins(run, 100))


def wheeled_biped(scratch):
    task, run = simreal.new(WHEELED, template="walk", out=scratch / "wheeled")["out"], RESULTS / "wheeled-0"
    shutil.rmtree(run, ignore_errors=True)
    result = timed_training(run, [f"task={task}"]) | numbers(on_twins(run, 50))
    return result | {"fit": simreal.assess(run=run, out=scratch / "assessed")["fit"]}


def cost_of_load_friction():
    """In steps of an arm's environment, with no learner beside it."""

    def stepping(table):
        environment = resolve("arm_reach", randomization=table).environment(64, 0, training=True)
        environment.reset_all()
        nothing = torch.zeros(64, environment.interface.outputs.action_size)
        return lambda: sum(len(environment.step(nothing).reward) for _ in range(100))

    geared = {"gears": {"quantity": "load_friction", "operation": "set", "range": [0.05, 0.2]}}
    return race({"with": stepping(geared), "without": stepping("none")}, 7)


def cells(data, urdf):
    wide = {"randomization": "furuta_wide", "vary": ["mass", "motor", "action_delay"]}
    found = {
        "coverage_furuta": partial(coverage, "furuta", "simreal:furuta.xml", 30, "least_squares"),
        "coverage_pendulum": partial(coverage, "pendulum", "simreal:pendulum.xml", 30, "least_squares"),
        "coverage_npdr": partial(coverage, "pendulum", "simreal:pendulum.xml", 5, "npdr"),
        **{f"far_twin-{seed}": partial(far_twin, seed) for seed in range(3)},
        "wheeled_biped": wheeled_biped,
        "load_friction": lambda _: cost_of_load_friction(),
        "simopt": partial(adapted, {"rounds": 1}),
        "bayrn": partial(adapted, {"method": "bayrn", "rounds": 8, "steps": 600_000} | wide),
    }
    if data:
        found["double_pendulum_01"] = partial(double_pendulum, "01", "02", "least_squares", data)
        found["double_pendulum_02"] = partial(double_pendulum, "02", "01", "least_squares", data)
        found["double_pendulum_npdr"] = partial(double_pendulum, "01", "02", "npdr", data)
        for kind in ("gp", "ensemble"):
            found[f"residual_{kind}_01"] = partial(with_residual, "01", "02", kind, data)
            found[f"residual_{kind}_02"] = partial(with_residual, "02", "01", kind, data)
        found["xl330"] = partial(xl330, data)
    return found | ({"go2": partial(go2, urdf)} if urdf else {})


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--data", type=Path)
    parser.add_argument("--go2", type=Path)
    parser.add_argument("names", nargs="*")
    options = parser.parse_args()
    known = cells(options.data, options.go2)
    for name in options.names or known:
        with tempfile.TemporaryDirectory() as folder:
            cell(name, partial(known[name], Path(folder)))
