"""The servo targets that would carry out a clip if nothing disturbed it. A policy adds the balance."""

from collections.abc import Iterator

import mujoco
import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.optimize import nnls

from simreal._util.errors import SimrealError
from simreal.sim.actuators import describe_outputs
from simreal.tasks.tracking.clip import Clip
from simreal.tasks.tracking.skeleton import Skeleton

LAG_SECONDS = 0.02  # from a command to the middle of its effect
_ANGLE_SMOOTHING, _FORCE_SMOOTHING = 0.02, 0.04  # s: differences amplify a capture's noise
_FRICTION_CONE = np.array([[0.5, 0, 1], [-0.5, 0, 1], [0, 0.5, 1], [0, -0.5, 1]])
_EVENNESS = 0.02  # the cost of a force on a sole, against that of a horizontal one that is left unexplained
_UPRIGHTNESS = 3  # the same of a vertical force, and of a moment


def servo_targets(skeleton: Skeleton, clip: Clip, stands: np.ndarray) -> np.ndarray:
    """[frames, outputs], from home. `stands` is [frames, feet]."""
    outputs = describe_outputs(skeleton.model)
    for name, kind in zip(outputs.names, outputs.kinds, strict=True):
        if kind != "position" or name not in skeleton.joints:
            raise SimrealError(f"Only a joint's position servo can follow a clip, and '{name}' is not one.")
    driven = [skeleton.joints.index(name) for name in outputs.names]
    angles, speeds = (smoothed(rows, clip, _ANGLE_SMOOTHING) for rows in (clip.angles, clip.velocities()[2]))
    torques = smoothed(np.array([each.torques() for each in supports(skeleton, clip, stands)]), clip)
    targets = angles[:, driven] + (speeds[:, driven] * outputs.kd + torques[:, driven]) / outputs.kp
    return ahead(targets, LAG_SECONDS, clip).clip(outputs.lower, outputs.upper) - outputs.home


def smoothed(rows: np.ndarray, clip: Clip, seconds: float = _FORCE_SMOOTHING) -> np.ndarray:
    return gaussian_filter1d(rows.astype(float), seconds * clip.hz, axis=0, mode="nearest")


def ahead(rows: np.ndarray, seconds: float, clip: Clip) -> np.ndarray:
    return rows[(np.arange(clip.frames) + round(seconds * clip.hz)).clip(max=clip.frames - 1)]


class Support:
    """Inverse dynamics in the skeleton's present state, with the forces on its soles that best explain the motion."""

    def __init__(self, skeleton: Skeleton, stands: np.ndarray) -> None:
        model, data = skeleton.model, skeleton.data
        needed, jacobian = np.zeros(model.nv), np.zeros((3, model.nv))
        mujoco.mj_comVel(model, data)
        mujoco.mj_rne(model, data, 1, needed)
        is_down = stands[skeleton.sole_feet]
        edges = [np.zeros((1, model.nv))]  # so that a robot in flight has one too
        for point, geom in zip(skeleton.soles()[is_down], skeleton.sole_geoms[is_down], strict=True):
            mujoco.mj_jac(model, data, jacobian, None, point, model.geom_bodyid[geom])
            edges.append(_FRICTION_CONE @ jacobian)
        pushes = np.vstack(edges).T

        # From the base's generalized forces to a force, and a moment about the centre of mass.
        to_wrench = np.eye(6)
        to_wrench[3:, :3] = np.cross(np.eye(3), data.xpos[skeleton.root] - skeleton.centre_of_mass())
        to_wrench[3:, 3:] = data.xmat[skeleton.root].reshape(3, 3)
        to_wrench *= np.array([1, 1, _UPRIGHTNESS, *[_UPRIGHTNESS / skeleton.height] * 3])[:, None]
        self.system = np.vstack([to_wrench @ pushes[skeleton.base_dofs], _EVENNESS * np.eye(pushes.shape[1])])
        self.wrench = np.pad(to_wrench @ needed[skeleton.base_dofs], (0, pushes.shape[1]))
        self.unsupported = needed[skeleton.dofs]
        self.on_joints = pushes[skeleton.dofs]

    def torques(self, more_force: tuple[float, float] = (0, 0)) -> np.ndarray:
        """Of the joints. `more_force` is horizontal, on the centre of mass."""
        forces, _ = nnls(self.system, self.wrench + np.pad(more_force, (0, len(self.wrench) - 2)))
        return self.unsupported - self.on_joints @ forces


def supports(skeleton: Skeleton, clip: Clip, stands: np.ndarray) -> Iterator[Support]:
    dofs = np.concatenate([skeleton.base_dofs, skeleton.dofs])
    velocities = smoothed(np.hstack(clip.velocities()), clip)
    accelerations = clip.hz * np.gradient(velocities, axis=0)
    for frame in skeleton.through(clip):
        skeleton.data.qvel[dofs] = velocities[frame]
        skeleton.data.qacc[dofs] = accelerations[frame]
        yield Support(skeleton, stands[frame])
