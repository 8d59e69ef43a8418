"""An operator who shows an emulated webcam the cube in an SO-101's hand, wherever `calibrate` asks."""

from unittest.mock import patch

import numpy as np

import simreal

JOINTS = ("shoulder_pan", "shoulder_lift", "elbow_flex", "wrist_flex", "wrist_roll", "gripper")
POSES = {
    ("table", "near"): (-0.25, 0.7, 1.1),
    ("table", "middle"): (0.1, 0.3, 1.15),
    ("table", "far"): (0.45, -0.15, 1.2),
    ("up", "near"): (-0.55, 0.35, 1.55),
    ("up", "middle"): (-0.2, 0, 1.55),
    ("up", "far"): (0.15, -0.45, 1.55),
}


def find_camera(device, out, **changes):
    """Each pose is a little off, as a hand's is. `changes` are to the wiring."""
    rng = np.random.default_rng(0)

    def obey(request):
        if "Hold the hand" in request:
            height = "table" if "table" in request else "up"
            distance = next(word for word in ("near", "middle", "far") if word in request)
            pan = 0.45 * (("right" in request) - ("left" in request))
            angles = np.array([pan, *POSES[height, distance], -1.57, 0.2]) + rng.normal(0, [0.04] * 4 + [0.3, 0])
            device.say(*(f"move {joint} {angle}" for joint, angle in zip(JOINTS, angles, strict=True)), "hold")

    with patch("builtins.input", obey):
        return simreal.calibrate({"name": device.folder} | changes, only="camera", out=out)
