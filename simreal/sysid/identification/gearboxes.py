"""Whether a robot's friction grows with its load. The held-out windows decide."""

import numpy as np

from simreal.sim.actuators import driven_joints, is_servo
from simreal.sysid.identification.findings import Predictions
from simreal.sysid.identification.least_squares import fit_least_squares
from simreal.sysid.identification.posterior import Posterior
from simreal.sysid.identification.replay import Replay
from simreal.sysid.identification.unknowns import MAX_UNKNOWNS, Unknowns
from simreal.sysid.identification.windows import Windows

_LEFT_TO_EXPLAIN = 0.02  # of the motion
_LEAST_GAIN = 0.05


def with_load_friction(replay: Replay, posterior: Posterior, judged: Windows) -> tuple[Replay, Posterior, list[str]]:
    """For a fit without it, of a robot with servos: the better of that and one with it, and a word on the choice."""
    plain, model = Predictions.of(replay.of(judged), posterior).summary(), replay.unknowns.model
    has_room = len(replay.unknowns) + model.nactuator <= MAX_UNKNOWNS
    has_servos = (is_servo(model) & (driven_joints(model) >= 0)).any()
    if not (has_room and has_servos and plain["rms"] > _LEFT_TO_EXPLAIN * plain["rms_motion"]):
        return replay, posterior, []
    unknowns = Unknowns(model, replay.windows, [*replay.unknowns.quantities, "load_friction"])
    geared = Replay(replay.model, unknowns, replay.windows, replay.threads)
    refitted = fit_least_squares(geared, np.pad(posterior.mean, (0, len(unknowns) - len(replay.unknowns))))
    error = Predictions.of(geared.of(judged), refitted).summary()["rms"]
    if error > (1 - _LEAST_GAIN) * plain["rms"]:
        return replay, posterior, []
    return (
        geared,
        refitted,
        [f"Friction that grows with the load lowers the held-out error from {plain['rms']:.2g}, so the model has it."],
    )
