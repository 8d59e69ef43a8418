"""The physics engines that a twin can run in."""

import mujoco

from simreal._util.errors import SimrealError, require_extra, require_known
from simreal.twins.drake import coverage
from simreal.twins.plant import MujocoPlant, Plant

ENGINES = ("mujoco", "drake")


def make_plant(engine: str, model: mujoco.MjModel) -> Plant:
    require_known("twin.engine", [engine], ENGINES)
    if engine == "mujoco":
        return MujocoPlant(model)
    require_extra("pydrake", "drake", "twin.engine=drake")
    if refused := coverage.refusals(model):
        raise SimrealError(
            f"Drake cannot carry over this model's {'; '.join(refused)}. Change the model, or use twin.engine=mujoco."
        )
    from simreal.twins.drake.plant import DrakePlant

    return DrakePlant(model)


def approximations(engine: str, model: mujoco.MjModel) -> list[str]:
    """Sentences on what the engine does otherwise than the model asks."""
    require_known("twin.engine", [engine], ENGINES)
    return [] if engine == "mujoco" else coverage.approximations(model)
