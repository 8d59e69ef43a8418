"""What can go wrong on a Unitree alone: python unitree_drills.py FOLDER, in a network namespace. Prints outcomes."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import numpy as np
from buses import emulated, sway

from simreal._util.errors import SimrealError
from simreal.runtime.drivers.base import Command
from simreal.runtime.robot import WiredRobot
from simreal.runtime.wiring import load_wiring

BEFORE = ("service", "switcher", "sender", "remote", "chord")
DURING = ("service", "sender", "remote", "chord", "select", "motor")
GUARD = {"guard": {"ramp_seconds": 0.2, "ramp_speed": 4, "fade_seconds": 0, "stale_periods": 25}}
PATIENT = "robot.driver.timeout=0.1"
STIFF = Command(np.tile([0, 1.36, -2.65], 4), np.full(12, 35.0), np.full(12, 0.6), np.zeros(12))
DAMPED = STIFF._replace(kp=np.zeros(12), kd=np.full(12, 3.0))


def deploy(device, before="none", during="none", seconds=3, **driver):
    obeyed = device.say("reset", f"fault {before}")["obeyed"]
    folder = device.folder
    if driver:
        folder = device.folder.with_name(f"changed-{time.monotonic_ns()}")
        folder.mkdir()
        load_wiring(device.folder)[0].changed({"driver": driver}).write_confirmed(folder)

    def strike(step):
        if step == 3 and during != "none":
            device.say(f"fault {during}")

    try:
        sway(folder, GUARD, seconds, on_step=strike)
        message = None
    except SimrealError as error:
        message = str(error)
    time.sleep(0.05)
    status = device.say()
    device.say("fault none")
    return status | {"message": message, "commands": status["obeyed"] - obeyed}


def opened(folder):
    robot = WiredRobot(load_wiring(folder)[0], patience=1)
    robot.driver.open()
    return robot


def stop_afresh(device, command, fault="none"):
    """As a process that has sent nothing yet."""
    device.say(f"fault {fault}")
    robot = opened(device.folder)
    with closing(robot.driver):
        faults = robot.read().faults
        is_sound, message = robot.stop(command)
    time.sleep(0.05)
    return device.say("fault none") | {"faults": faults, "is_sound": is_sound, "message": message}


def die_stiff(folder):
    robot = opened(folder)
    for _ in range(10):
        robot.enable(STIFF)
        time.sleep(0.02)
    os.kill(os.getpid(), signal.SIGKILL)


def main(folder):
    with emulated(folder / "robot", "robot=go2", PATIENT) as device:
        results = {f"before {fault}": deploy(device, before=fault) for fault in BEFORE}
        results |= {f"during {fault}": deploy(device, during=fault) for fault in DURING}
        results["dead motor"] = deploy(device, before="motor")
        results["healthy"] = deploy(device, seconds=1)
        results["no remote"] = deploy(device, before="remote", seconds=0.2, remote=False)
        results["no switcher"] = deploy(device, before="switcher", seconds=0.2, check_mode=False)
        results["robot as simulator"] = deploy(device, simulator=True)
        subprocess.run([sys.executable, __file__, device.folder, "die"])
        results["killed"] = device.say()
        results["rescued"] = stop_afresh(device, DAMPED)
        results["released in service"] = stop_afresh(device, None, "service")
    with emulated(folder / "simulator", "robot=go2_sim", PATIENT) as device:
        results["simulator"] = deploy(device, seconds=1)
        results["simulator chord"] = deploy(device, during="chord")
        results["simulator as robot"] = deploy(device, simulator=False, check_mode=False)
    with emulated(folder / "g1", "robot=g1", PATIENT) as device:
        results |= {f"g1 {fault}": deploy(device, before=fault) for fault in ("machine", "linkage")}
    print(json.dumps(results))


if __name__ == "__main__":
    (die_stiff if "die" in sys.argv[2:] else main)(Path(sys.argv[1]))
