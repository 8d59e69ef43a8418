"""The course's hierarchy through the emulated Go2, over DDS: python benchmarks/emulated_course.py

It takes the bundle that `skills.py course` leaves. It runs in real time, so it needs an idle machine.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from common import RESULTS, cell

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "support"))
from buses import ISOLATED, emulated

RUNS, SECONDS = 5, 8


def finishes(seed):
    """Whether it deployed with no fault, and the emulator's own task saw it in its goal."""
    with (
        tempfile.TemporaryDirectory() as scratch,
        emulated(Path(scratch, "go2"), "robot=go2", "task=go2_course", f"seed={seed}") as go2,
    ):
        arguments = [f"bundle={RESULTS / 'skills-course-0' / 'bundle'}", f"robot={go2.folder}", f"out={scratch}/log"]
        command = [sys.executable, "-m", "simreal", "deploy", *arguments, "start=true", f"seconds={SECONDS}"]
        status = subprocess.run(command).returncode
        scores = go2.say()["task"]
    print(scores, flush=True)
    return not status and scores["points"] == 3


if __name__ == "__main__":
    if os.environ.get("SIMREAL_ISOLATED"):
        cell("skills-course-emulated", lambda: {"finished": sum(map(finishes, range(RUNS))), "of": RUNS})
    else:
        subprocess.run([*ISOLATED, "env", "SIMREAL_ISOLATED=1", sys.executable, __file__], check=True)
