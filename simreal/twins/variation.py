"""Making a robot that is not the nominal one. This edits the spec and compiles it, which training never does."""

import math

import mujoco
import numpy as np

from simreal.sim.actuators import DC_KD, DC_KP, LOAD_FRICTION, load_friction, motor_strength, output_names, set_numeric
from simreal.sim.model import let_all_collide, names
from simreal.spec.interface import Interface
from simreal.spec.patterns import matching
from simreal.twins.config import TwinConfig
from simreal.twins.plant import TIMESTEP

GYRO_NOISE = 0.02  # rad/s
LOOKS = ["geom_rgba", "light_diffuse", "cam_pos", "geom_size"]
_DC_GAINS = [DC_KP, DC_KD]
_CAMERA_PLAY = 0.003  # m


def build_variant(
    nominal: mujoco.MjSpec, config: TwinConfig, rng: np.random.Generator, controller: Interface | None = None
) -> mujoco.MjModel:
    """Every mass, motor, damping, friction and armature is off by its own amount.

    As on a real robot, the servos get their gains from the controller.
    """

    def off_nominal() -> float:
        return 1 + rng.choice([-1, 1]) * rng.uniform(*config.off_nominal)

    spec = nominal.copy()
    compiled = spec.compile()
    spec.option.timestep = TIMESTEP
    spec.option.solver = mujoco.mjtSolver.mjSOL_NEWTON
    spec.option.iterations = 100
    spec.option.cone = mujoco.mjtCone.mjCONE_ELLIPTIC

    heaviness = np.array([1, *(off_nominal() for _ in range(1, compiled.nbody))])
    for joint in spec.joints:
        joint.damping *= off_nominal()
        joint.frictionloss *= off_nominal()
        joint.armature *= off_nominal()
    if (shares := load_friction(compiled)).any():
        set_numeric(spec, LOAD_FRICTION, shares * [off_nominal() for _ in shares])
    grip = off_nominal()
    for surface in (*spec.geoms, *spec.pairs):
        surface.friction *= grip
    if config.sizes:
        growth = off_nominal()
        for name in matching(config.sizes, names(compiled, "geom"), "geom in twin.sizes"):
            spec.geom(name).size *= growth
    if config.collide_all:
        let_all_collide(spec)
    outputs = controller and controller.outputs
    strengths = {}
    for actuator, name, fitted in zip(spec.actuators, output_names(compiled), motor_strength(compiled), strict=True):
        if outputs and outputs.drive == "position" and name in outputs.names:
            kp, kd = fitted * np.array([outputs.kp, outputs.kd])[:, outputs.names.index(name)]
            if actuator.gaintype == mujoco.mjtGain.mjGAIN_DCMOTOR:
                actuator.gainprm[_DC_GAINS] = kp, kd
            else:
                actuator.biasprm[1:3] = -kp, -kd
            if actuator.gaintype == mujoco.mjtGain.mjGAIN_FIXED:
                actuator.gainprm[0] = kd if name in outputs.wheels else kp
        strength = off_nominal()
        _scale_motor(actuator, strength)
        if actuator.trntype == mujoco.mjtTrn.mjTRN_JOINT:
            strengths[actuator.target] = strength
        if actuator.armature or actuator.damping.any():
            actuator.armature *= off_nominal()
            actuator.damping *= off_nominal()
    for name, strength in strengths.items():
        spec.joint(name).actfrcrange *= strength
    for buffered in (*spec.actuators, *spec.sensors):  # at a shorter step, the same past needs more samples
        buffered.nsample = max(buffered.nsample, math.ceil(buffered.nsample * compiled.opt.timestep / TIMESTEP - 1e-9))
    if controller and controller.camera:
        colours = [geom.rgba[:3] for geom in spec.geoms if not geom.material]
        for looks in colours + [light.diffuse for light in spec.lights]:
            looks *= [off_nominal() for _ in "rgb"]
        spec.camera(controller.camera.name).pos += rng.uniform(-_CAMERA_PLAY, _CAMERA_PLAY, 3)
    model = spec.compile()  # masses only now: the compiler may scale or replace those in a spec
    model.body_mass *= heaviness
    model.body_inertia *= heaviness[:, None]
    mujoco.mj_setConst(model, mujoco.MjData(model))
    return model


def _scale_motor(actuator: mujoco.MjsActuator, factor: float) -> None:
    if actuator.gaintype == mujoco.mjtGain.mjGAIN_DCMOTOR:
        actuator.gainprm[0] /= factor  # its resistance
        actuator.gainprm[_DC_GAINS] *= factor
    else:
        actuator.gainprm[:3] *= factor
        actuator.biasprm[:3] *= factor
    actuator.forcerange *= factor
