"""What a legged robot's state estimator says of its base."""

from torch import Tensor

from simreal.control.rotations import to_matrix
from simreal.sim.entities import Entity
from simreal.spec.interface import Input

ODOMETRY = {
    "velocity": Input(list("xyz"), "external", "m/s", mirror_signs=[1, -1, 1]),
    "height": Input(["0"], "external", "m", mirror_signs=[1]),
}


def odometry(robot: Entity, ground: Tensor | float = 0.0) -> dict[str, Tensor]:
    """Its velocity in its own frame, and its height above the `ground` under its feet."""
    velocity = (robot.velocity[:, :, None] * to_matrix(robot.orientation)).sum(1)
    return {"velocity": velocity, "height": (robot.position[:, 2] - ground)[:, None]}
