"""Emulators in processes of their own, and a scripted policy. This needs no torch, so that a ROS Python can run it."""

import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from simreal.runtime.commands import CommandSource
from simreal.runtime.deployment import Options, run_deployment
from simreal.runtime.wiring import load_wiring
from simreal.spec.interface import Input, Interface, Outputs

CHECKOUT = Path(__file__).resolve().parents[2]
ROS_PYTHON = Path(os.environ.get("SIMREAL_ROS_PYTHON", CHECKOUT / ".venv-ros/bin/python"))
BUSES = {
    "feetech": ["robot=so101"],
    "dynamixel": ["robot=dynamixel_arm"],
    "cubemars": ["robot=pendulum_can"],
    "damiao": ["robot=pendulum_can", "robot.driver.maker=damiao"],
    "serial_link": ["robot=furuta_serial"],
    "ros2": ["robot=go1_ros2"],
    "unitree": ["robot=go2"],
    "unitree_hg": ["robot=g1"],
}
# Cyclone listens on every interface, whichever it is told to use. So it gets a network that has only loopback.
ISOLATED = ["unshare", "--user", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "-"]


def can_isolate():
    return subprocess.run(["env", *ISOLATED, "true"], capture_output=True).returncode == 0


def python_for(bus):
    """The command that starts a Python for this bus, or None if this machine has none."""
    if bus == "ros2":
        return ["env", f"PYTHONPATH={CHECKOUT}", str(ROS_PYTHON)] if ROS_PYTHON.exists() else None
    if bus.startswith("unitree"):
        return [*ISOLATED, sys.executable] if can_isolate() else None
    return [sys.executable]


class Emulated:
    def __init__(self, process, folder):
        self.process, self.folder = process, folder

    def say(self, *lines):
        """Returns the status that follows."""
        print(*lines, "status", sep="\n", file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())


@contextmanager
def emulated(folder, *arguments):
    command = [sys.executable, "-m", "simreal", "emulate", *arguments, f"out={folder}", "seconds=900"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        try:
            device = Emulated(process, Path(folder).absolute())
            device.say()
            yield device
        finally:
            process.terminate()


def interface_of(outputs, kind="position", dt=0.02, encoders=None, home=0.0, kp=0.0, kd=0.0):
    """Of a controller that reads only positions."""
    lists = [np.broadcast_to(values, len(outputs)).tolist() for values in (home, 1.0, -1e3, 1e3, kp, kd)]
    inputs = {"joint_pos": Input(encoders or outputs, "sensor")}
    return Interface(dt, inputs, Outputs([kind] * len(outputs), outputs, *lists))


class Swaying:
    """Keeps every driven joint moving about its reference. `on_step` gets the step's number, and may return outputs."""

    def __init__(self, wiring, dt=0.02, on_step=lambda _: None):
        driven = [wiring.joints[name] for name in wiring.driven]
        is_servo = wiring.accepts == "position"
        self.home = np.array([joint.reference + 0.2 for joint in driven]) * is_servo
        self.size = np.array([0.15 if is_servo else 0.6 if wiring.accepts == "torque" else 0.4 for _ in driven])
        kp = [(35 if wiring.imu else 8.87) * is_servo] * len(driven)
        kd = [(joint.kd or 0.6) * is_servo for joint in driven]
        self.interface = interface_of(wiring.driven, wiring.accepts, dt, list(wiring.joints), self.home, kp, kd)
        self.identity = {"task": "sway"}
        self.extra_names = []
        self.extras = {}
        self.on_step = on_step
        self.hertz = 1.5 if is_servo else 0.3 if wiring.accepts == "torque" else 3

    def reset(self):
        self.steps = 0

    def step(self, readings):
        self.steps += 1
        output = self.on_step(self.steps)
        sway = np.cos(2 * np.pi * self.hertz * self.steps * self.interface.dt)
        return self.home + self.size * sway if output is None else output


def sway(folder, changes, seconds, dt=0.02, on_step=lambda _: None, **terms):
    wiring, path = load_wiring({"name": folder} | changes)
    terms = Options(**{"seconds": seconds, "start": True, "reset": True, "accept_no_watchdog": True} | terms)
    out = Path(folder, f"log-{time.monotonic_ns()}")
    return run_deployment(Swaying(wiring, dt, on_step), wiring, path, CommandSource(), terms, out)
