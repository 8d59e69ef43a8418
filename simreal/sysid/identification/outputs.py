"""What a fit gives to training: a model, and a randomization table of the remaining uncertainty."""

import math
from typing import Any

import mujoco
import numpy as np

from simreal.sim.actuators import LOAD_FRICTION, STRENGTH, set_numeric
from simreal.sim.randomization.parameters import Fields
from simreal.sim.randomization.table import REPLACES
from simreal.sysid.identification.posterior import Posterior
from simreal.sysid.identification.unknowns import Unknowns

RESULT_FILE, TABLE_FILE = "result.json", "randomization.yaml"

_WIDTH = 2.5  # standard deviations each way
_SHARE_OF_PRIOR = 0.5
_MIN_DELAY_STD = 0.002  # a real loop jitters, and training rounds a delay to whole steps
_MIN_CORRELATION = 0.01


def with_physics(spec: mujoco.MjSpec, fields: Fields) -> mujoco.MjSpec:
    """A copy of `spec` with the first row of each field. Only friction and the fitted fields are written."""
    spec = spec.copy()
    model = spec.compile()
    first = {field: rows[0] for field, rows in fields.items()}

    def changed(field: str) -> list[tuple[int, Any]]:
        own = getattr(model, field)
        new = first.get(field, own).reshape(own.shape)
        return [(index, new[index]) for index in range(len(own)) if np.any(new[index] != own[index])]

    spec.compiler.inertiafromgeom = mujoco.mjtInertiaFromGeom.mjINERTIAFROMGEOM_AUTO
    spec.compiler.settotalmass = -1
    for index, body in enumerate(spec.bodies[1:], start=1):
        body.explicitinertial = True
        body.fullinertia = [np.nan, 0, 0, 0, 0, 0]
        body.ialt.type = mujoco.mjtOrientation.mjORIENTATION_QUAT
        body.iquat = model.body_iquat[index]
        body.mass = model.body_mass[index]
        body.ipos = model.body_ipos[index]
        body.inertia = model.body_inertia[index]
    by_dof = [spec.joints[joint] for joint in model.dof_jntid]
    owners = {"body": spec.bodies, "dof": by_dof, "jnt": spec.joints, "actuator": spec.actuators, "geom": spec.geoms}
    for field in (
        *("body_mass", "body_ipos", "body_inertia", "dof_frictionloss", "dof_armature", "jnt_actfrcrange"),
        *("actuator_gainprm", "actuator_biasprm", "actuator_forcerange", "geom_friction"),
    ):
        kind, _, attribute = field.partition("_")
        for index, value in changed(field):
            setattr(owners[kind][index], attribute, value)
    for dof, damping in changed("dof_damping"):
        by_dof[dof].damping[0] = damping
    for index, delay in changed("actuator_delay"):
        # The engine would stretch any shorter one to a whole step.
        actuator = spec.actuators[index]
        delay = delay * (delay > model.opt.timestep / 2)
        actuator.delay, actuator.interp = delay, int(delay > 0)
        actuator.nsample = math.ceil(delay / model.opt.timestep) + 1 if delay else 0
    for name in (name for name in (STRENGTH, LOAD_FRICTION) if name in first):
        set_numeric(spec, name, first[name])
    return spec


def table_rows(unknowns: Unknowns, posterior: Posterior, margin: float, has_unfitted_base: bool) -> dict[str, Any]:
    """Values are set, not scaled, so the table serves the nominal model and the fitted one alike."""
    mean = unknowns.values(posterior.mean)
    extra = margin * np.maximum(np.abs(mean), 0.3 * unknowns.prior_std)
    quantities = [each.parameter.entry.quantity for each in unknowns.each]
    extra = np.maximum(extra, np.equal(quantities, "action_delay") * _MIN_DELAY_STD)
    covariance = _sampling_covariance(unknowns, posterior) * np.outer(unknowns.prior_std, unknowns.prior_std)
    covariance += np.diag(extra**2)
    std = np.sqrt(covariance.diagonal())
    correlation = covariance / np.outer(std, std)
    kept_for_the_base = ("mass", "com", "inertia") if has_unfitted_base else ()
    rows: dict[str, Any] = {REPLACES: [name for name in dict.fromkeys(quantities) if name not in kept_for_the_base]}
    for index, each in enumerate(unknowns.each):
        ends = np.clip(mean[index] + _WIDTH * std[index] * np.array([-1, 1]), *each.bounds)
        row = each.parameter.entry.model_dump(mode="json", exclude_defaults=True) | {"range": [*map(_rounded, ends)]}
        row |= {"distribution": "normal", "mean": _rounded(mean[index]), "std": _rounded(std[index])}
        earlier = zip(unknowns.names[:index], correlation[index].round(4).tolist(), strict=False)
        if correlations := {name: value for name, value in earlier if abs(value) >= _MIN_CORRELATION}:
            row["correlation"] = correlations
        rows[each.parameter.name] = row
    return rows


def _sampling_covariance(unknowns: Unknowns, posterior: Posterior) -> np.ndarray:
    """The covariance, narrowed until draws from it still move like the robot.

    Parameters that compensate for each other lie on a curved ridge, so a long straight step along it leaves it. A
    draw that is cut off at a bound leaves it too, because its partners have moved for the whole step.
    """
    precision = np.linalg.inv(posterior.covariance) + (1 / _SHARE_OF_PRIOR**2 - 1) * np.eye(len(unknowns))
    room = np.minimum(posterior.mean - unknowns.low, unknowns.high - posterior.mean) / _WIDTH
    allowed = np.maximum(room**2, 1 / precision.diagonal())
    return np.linalg.inv(precision + np.diag((1 / allowed - 1 / np.linalg.inv(precision).diagonal()).clip(0)))


def _rounded(value: float) -> float:
    return float(f"{value:.5g}") + 0.0
