"""On every bus, every fault ends in a retry, or in a latch and the safe stop. benchmarks/runtime.py times the same."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pytest
from buses import BUSES, python_for
from drills import OF_THE_HOST, PASSING, WITH_WATCHDOG

ON_DDS = ("ros2", "unitree", "unitree_hg")
CAUSES = {
    "frozen": "frozen",
    "nan": "not finite",
    "nan output": "output is not finite",
    "hung policy": "no output within",
    "e-stop": "e-stop",
    "exception": "a bug",
    "SIGINT": "SIGINT",
    "SIGTERM": "SIGTERM",
}


@pytest.mark.parametrize("bus", [pytest.param(bus, marks=[pytest.mark.slow] * (bus != "feetech")) for bus in BUSES])
def test_every_fault_is_retried_or_stops_the_robot(bus, tmp_path):
    if not (python := python_for(bus)):
        pytest.skip("needs `make ros`" if bus == "ros2" else "needs a network namespace")
    report = json.loads(
        subprocess.check_output(
            [*python, Path(__file__).parents[1] / "support" / "drills.py", bus, tmp_path, "patient"]
        )
    )
    results = report["results"]
    assert results.keys() >= {*PASSING, *OF_THE_HOST, "frozen", "bits", "unplug"}
    for fault in PASSING:
        once = results.pop(f"{fault} 1")
        assert (once["message"], once["latched"]) == (None, False), fault
        assert once["retries"] or bus in ON_DDS, fault  # there, a newer message may have replaced it

    unplugged = results.pop("unplug")
    assert unplugged["latched"] and "Stopped by a fault" in unplugged["message"]
    assert "CUT THE POWER" in unplugged["message"]
    if bus in WITH_WATCHDOG:
        killed = results.pop("SIGKILL")
        assert killed["latched"] and killed["timed_out"] and (bus == "dynamixel" or not any(killed["on"]))
    elif bus != "feetech":
        results["SIGKILL"]["message"] = "Stopped by a fault"  # a killed process says nothing, and all else must hold

    for fault, result in results.items():
        assert result["latched"] and result["seconds"] is not None, (fault, result["message"])
        assert CAUSES.get(fault, "Stopped by a fault") in result["message"], fault
        if report["stop"] == "release":
            assert not any(result["on"]), fault
        elif report["stop"] == "damp":
            assert all(result["on"]) and max(result["kp"]) == 0 < min(result["kd"]), fault
            assert np.abs(result["effort"]).max() < 0.01, fault
        else:  # the policy gives all joints one target; a hold gives each its own
            assert all(result["on"]) and len(set(np.round(result["target"], 3))) > 1, fault
            assert result["time"] - result["changed_at"] > 0.04 and not result["timed_out"], fault
