"""Making a robot that is not the nominal one. This edits the spec and compiles it, which training never does."""

import math

import mujoco
import numpy as np

from simreal.twins.config import TwinConfig

TIMESTEP = 0.001
DC_GAINS = [4, 6]  # where a `dcmotor` keeps its controller's kp and kd, in gainprm
LOOKS = ["geom_rgba", "light_diffuse", "cam_pos"]
_CAMERA_PLAY = 0.003  # m
_SHOW_ONLY = 2  # a geom group


def fitted_strength(model: mujoco.MjModel) -> np.ndarray:
    """How much of what is asked each actuator gives, if `identify` has found that."""
    numeric = mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_NUMERIC, "motor_strength")
    return model.numeric(numeric).data if numeric >= 0 else np.ones(model.nactuator)


def output_names(model: mujoco.MjModel) -> list[str]:
    """By joint, unless two actuators share one."""
    actuators = [model.actuator(index) for index in range(model.nactuator)]
    own = [actuator.name or f"#{actuator.id}" for actuator in actuators]
    names = [
        (model.joint(actuator.trnid[0]).name or f"#{actuator.trnid[0]}")
        if actuator.trntype[0] == mujoco.mjtTrn.mjTRN_JOINT
        else name
        for actuator, name in zip(actuators, own, strict=True)
    ]
    return names if len(set(names)) == len(names) else own


def build_variant(
    nominal: mujoco.MjSpec, config: TwinConfig, gains: dict[str, tuple[float, float]], rng: np.random.Generator
) -> mujoco.MjModel:
    """Every mass, motor, damping, friction and armature is off by its own amount. `gains` is (kp, kd) by output."""

    def off_nominal() -> float:
        return 1 + rng.choice([-1, 1]) * rng.uniform(*config.off_nominal)

    spec = nominal.copy()
    compiled = spec.compile()
    spec.option.timestep = TIMESTEP
    spec.option.solver, spec.option.iterations = mujoco.mjtSolver.mjSOL_NEWTON, 100
    spec.option.cone = mujoco.mjtCone.mjCONE_ELLIPTIC

    heaviness = np.array([1, *(off_nominal() for _ in range(1, compiled.nbody))])
    for joint in spec.joints:
        joint.damping *= off_nominal()
        joint.frictionloss *= off_nominal()
        joint.armature *= off_nominal()
    grip = off_nominal()
    for surface in (*spec.geoms, *spec.pairs):
        surface.friction *= grip
    for geom in spec.geoms if config.collide_all else ():
        geom.contype = geom.conaffinity = int(geom.group != _SHOW_ONLY)
    strengths = {}
    for actuator, name, fitted in zip(spec.actuators, output_names(compiled), fitted_strength(compiled), strict=True):
        if name in gains:
            kp, kd = fitted * np.array(gains[name])
            if actuator.gaintype == mujoco.mjtGain.mjGAIN_DCMOTOR:
                actuator.gainprm[DC_GAINS] = kp, kd
            else:
                actuator.biasprm[1:3] = -kp, -kd
            if actuator.gaintype == mujoco.mjtGain.mjGAIN_FIXED:
                actuator.gainprm[0] = kp
        strength = off_nominal()
        _scale_motor(actuator, strength)
        if actuator.trntype == mujoco.mjtTrn.mjTRN_JOINT:
            strengths[actuator.target] = strength
        if actuator.armature or actuator.damping.any():
            actuator.armature *= off_nominal()
            actuator.damping *= off_nominal()
    for name, strength in strengths.items():
        spec.joint(name).actfrcrange *= strength
    for delayed in (*spec.actuators, *spec.sensors):  # the model's own delays need longer buffers at a shorter step
        delayed.nsample = max(delayed.nsample, math.ceil(delayed.delay / TIMESTEP))
    if config.camera:
        for looks in (
            *(geom.rgba[:3] for geom in spec.geoms if not geom.material),
            *(each.diffuse for each in spec.lights),
        ):
            looks *= [off_nominal() for _ in "rgb"]
        spec.camera(config.camera.name).pos += rng.uniform(-_CAMERA_PLAY, _CAMERA_PLAY, 3)
    model = spec.compile()  # masses only now: the compiler may scale or replace those in a spec
    model.body_mass *= heaviness
    model.body_inertia *= heaviness[:, None]
    mujoco.mj_setConst(model, mujoco.MjData(model))
    return model


def _scale_motor(actuator: mujoco.MjsActuator, factor: float) -> None:
    if actuator.gaintype == mujoco.mjtGain.mjGAIN_DCMOTOR:
        actuator.gainprm[0] /= factor  # its resistance
        actuator.gainprm[DC_GAINS] *= factor
    else:
        actuator.gainprm[:3] *= factor
        actuator.biasprm[:3] *= factor
    actuator.forcerange *= factor
