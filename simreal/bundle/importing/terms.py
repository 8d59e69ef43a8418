"""Isaac Lab's observation functions, whose names mjlab and Unitree's toolkits took over, as a description's terms."""

import math

from simreal.bundle.importing.description import BASE_VELOCITY, Found, Span
from simreal.spec.interface import UNBOUNDED

FUNCTIONS = {
    "base_lin_vel": BASE_VELOCITY,
    "base_ang_vel": "gyro",
    "projected_gravity": "gravity",
    "generated_commands": "command",
    "joint_pos": "joint_pos",
    "joint_pos_rel": "joint_pos",
    "joint_vel": "joint_vel",
    "joint_vel_rel": "joint_vel",
    "last_action": "last_action",
    "gait_phase": "clock",
    "motion_anchor_ori_b": "clip_orientation",
    "motion_anchor_pos_b": "clip_position",
}


def term_of(
    function: str, scale: float | list[float] | None, clip: Span | None, history: int | None, joints: list[str] | None
) -> Found:
    """A history of 0 is none."""
    if isinstance(scale, list) and len(scale) == 1:
        [scale] = scale
    return {
        "term": FUNCTIONS[function],
        "joints": joints,
        "absolute": function == "joint_pos",
        "clip": clip and finite(clip),
        "scale": 1.0 if scale is None else scale,
        "history": history if history and history != 1 else None,
    }


def finite(span: Span) -> Span | None:
    """None, if it bounds nothing."""
    low, high = span
    return None if (low, high) == (-math.inf, math.inf) else (max(low, -UNBOUNDED), min(high, UNBOUNDED))
