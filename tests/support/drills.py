"""Every kind of fault, in the middle of a run: python drills.py BUS FOLDER [patient]. Prints what came of each."""

import json
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
from buses import BUSES, emulated, sway

from simreal._util.errors import SimrealError, Stopped
from simreal.runtime.wiring import load_wiring

DT, STEP_OF_FAULT = 0.02, 8
PASSING = ("silence", "late", "corrupt", "partial")
OF_THE_DEVICE = (*PASSING, "frozen", "bits", "nan")
OF_THE_HOST = ("nan output", "hung policy", "e-stop", "exception", "SIGINT", "SIGTERM")
WITH_FLOATS, WITH_WATCHDOG = ("serial_link", "ros2", "unitree", "unitree_hg"), ("dynamixel", "damiao", "serial_link")


def drill(device, changes, fault):
    began = []
    device.say("reset")

    def strike(step):
        if step != STEP_OF_FAULT:
            return None
        began.append(time.monotonic())
        if fault == "nan output":
            return np.nan
        if fault == "exception":
            raise RuntimeError("a bug")
        if fault == "hung policy":
            threading.Event().wait()
        elif fault == "e-stop":
            (max(device.folder.glob("log-*")) / "STOP").touch()
        elif fault.startswith("SIG"):
            os.kill(os.getpid(), getattr(signal, fault))
        else:
            began[0] = device.say(f"fault {fault}")["fault_at"]
        return None

    try:
        result, message = sway(device.folder, changes, (16 if fault.endswith(" 1") else 60) * DT, DT, strike), None
    except (SimrealError, Stopped, RuntimeError) as error:
        result, message = {}, str(error)
    ended = time.monotonic()
    time.sleep(0.05)
    status, latch = device.say("fault none"), device.folder / "wiring.yaml.fault"
    stopped = ended if fault == "unplug" else status["changed_at"]
    seconds = stopped - began[0] if began else None
    return {
        "message": message,
        "latched": latch.exists(),
        "retries": result.get("retries"),
        "seconds": seconds,
    } | status


def _is_stopped(status):
    """By the device's watchdog, or by the sentinel's damping."""
    return status["timed_out"] or (max(status["kp"]) == 0 < min(status["kd"]))


def killed(device, patient):
    device.say("reset")
    subprocess.run([sys.executable, __file__, "victim", device.folder, *patient])
    died = time.monotonic()
    while not _is_stopped(status := device.say()) and time.monotonic() < died + 5:
        time.sleep(0.02)
    return status | {"latched": (device.folder / "wiring.yaml.fault").exists(), "seconds": status["changed_at"] - died}


def main(bus, folder, *patient):
    """`patient` is for a machine that has other work: it waits longer before it calls something a fault."""
    hurried = {"ramp_seconds": 0.2, "ramp_speed": 4, "fade_seconds": 0, "hoist_seconds": 0}
    changes = {"guard": hurried | ({"stale_periods": 12} if patient else {})}
    if bus == "victim":
        sway(
            folder, changes, 5, DT, lambda step: os.kill(os.getpid(), signal.SIGKILL) if step == STEP_OF_FAULT else None
        )
    settings = ["robot.driver.timeout=0.06", *["robot.driver.watchdog=1"] * (bus in WITH_WATCHDOG)] if patient else []
    with emulated(Path(folder), *BUSES[bus], *settings) as device:
        faults = [f"{each} 1" for each in PASSING] + [
            each for each in OF_THE_DEVICE if each != "nan" or bus in WITH_FLOATS
        ]
        results = {fault: drill(device, changes, fault) for fault in (*faults, *OF_THE_HOST)}
        if bus != "feetech":  # whose servos hold by themselves
            results["SIGKILL"] = killed(device, patient)
        results["unplug"] = drill(device, changes, "unplug")
        print(json.dumps({"stop": load_wiring(device.folder)[0].stop, "results": results}))


if __name__ == "__main__":
    main(*sys.argv[1:])
