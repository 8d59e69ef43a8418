"""Open-loop rollouts of all windows under many parameter guesses at once. Each pair is one world of a batch."""

from collections.abc import Callable

import mujoco
import numpy as np
from mujoco.batch import MODEL_FIELDS, Batch

from simreal.learning.networks.residual import Residual
from simreal.sim.actuators import (
    DC_KD,
    DC_KP,
    asked_gains,
    driven_joints,
    gear_torque,
    is_dc_motor,
    is_servo,
    load_friction,
    slewed_targets,
)
from simreal.sim.model import names
from simreal.sim.randomization.parameters import Fields
from simreal.sysid.identification.unknowns import Unknowns
from simreal.sysid.identification.windows import Windows
from simreal.sysid.recordings.recording import Series

_MAX_BYTES = 100_000_000
_LEAD_IN_SECONDS, _RESIDUAL_SECONDS = 0.15, 0.006
_DIVERGED = 1e3  # the error of a world that diverged


def fine_model(spec: mujoco.MjSpec, timestep: float) -> mujoco.MjModel:
    """The model with a small step and no delays. Replay delays the commands itself, by any fraction of a step."""
    spec = spec.copy()
    spec.option.timestep = min(timestep, spec.option.timestep)
    spec.option.solver = mujoco.mjtSolver.mjSOL_NEWTON
    spec.option.iterations = 100
    spec.option.disableflags |= mujoco.mjtDisableBit.mjDSBL_SENSOR | mujoco.mjtDisableBit.mjDSBL_ISLAND
    for body in spec.bodies[1:]:
        body.simple = False
    for actuator in spec.actuators:
        actuator.delay = 0
        actuator.nsample = 0
    return spec.compile()


class Replay:
    def __init__(
        self, model: mujoco.MjModel, unknowns: Unknowns, windows: Windows, threads: int | None, max_guesses: int = 64
    ) -> None:
        """`model` comes from `fine_model`."""
        self.residual: Residual | None = None
        self.model = model
        self.unknowns = unknowns
        self.windows = windows
        self.threads = threads
        joints = [names(model, "joint").index(name) for name in windows.joints]
        self.columns, self.dofs = model.jnt_qposadr[joints], model.jnt_dofadr[joints]
        self.steps = int(np.ceil(windows.time.max() / model.opt.timestep)) + 1
        # What no encoder shows, such as backlash or a slewing target, needs a while to get where it was.
        self.lead_in = round(_LEAD_IN_SECONDS / model.opt.timestep) * bool(model.na or model.nv > len(joints))
        per_guess = 8 * len(windows.each) * (self.steps + self.lead_in) * (model.nq + model.nu)
        self.guesses = int(np.clip(_MAX_BYTES // per_guess, 1, max_guesses))
        self.batch = Batch(model, self.guesses * len(windows.each), threads or 0)
        is_off = np.tile([not window.recording.is_enabled for window in windows.each], self.guesses)
        self.batch.expand("opt.disableflags")[is_off] |= int(mujoco.mjtDisableBit.mjDSBL_ACTUATION)
        recordings = {id(window.recording): window.recording for window in windows.each}
        self.has_gearboxes = "load_friction" in unknowns.quantities or load_friction(model).any()
        self._integrals = {key: [_integral(series) for series in each.commands] for key, each in recordings.items()}

    def of(self, windows: Windows, max_guesses: int = 64) -> "Replay":
        return Replay(self.model, self.unknowns, windows, self.threads, max_guesses)

    def errors(self, points: np.ndarray, offsets: np.ndarray | float = 0.0) -> np.ndarray:
        """[guesses, windows, samples, joints]: simulated minus measured positions. `offsets` add to the starts."""
        starts = np.broadcast_to(self.windows.start + offsets, (len(points), *self.windows.start.shape))
        chunks = (slice(first, first + self.guesses) for first in range(0, len(points), self.guesses))
        positions = np.concatenate([self._positions(points[each], starts[each]) for each in chunks])
        return np.nan_to_num(positions - self.windows.position, nan=_DIVERGED).clip(-_DIVERGED, _DIVERGED)

    def _positions(self, points: np.ndarray, starts: np.ndarray) -> np.ndarray:
        batch = self.batch
        ids = np.arange(len(points) * len(self.windows.each))
        starts = starts.reshape(-1, *starts.shape[2:])
        fields = self.unknowns.fields(points)
        controls = self.controls(fields, len(points))
        self._write_physics(ids, fields)

        batch.reset(ids, stage=0)
        if self.lead_in:
            states, sources = slewed_targets(self.model)
            batch.act[ids[:, None], states] = controls[:, 0, sources]
            self._place(ids, starts)
            batch.rollout(self.lead_in, controls[:, : self.lead_in], ids=ids, record=())
        self._place(ids, starts)
        shares = fields.get("load_friction", np.tile(load_friction(self.model), (len(points), 1)))
        later = self._roll(ids, controls[:, self.lead_in :], shares.repeat(len(self.windows.each), 0))[
            ..., self.columns
        ]
        path = np.concatenate([starts[:, :1], later], 1)
        step, share = np.divmod(np.tile(self.windows.time, (len(points), 1)) / self.model.opt.timestep, 1)
        before, after = (path[ids[:, None], step.astype(int) + offset] for offset in (0, 1))
        sampled = before + share[..., None] * (after - before)
        sampled[batch.warning[ids, :, 1].any(1)] = np.nan
        return sampled.reshape(len(points), *self.windows.position.shape)

    def _roll(self, ids: np.ndarray, controls: np.ndarray, shares: np.ndarray) -> np.ndarray:
        batch = self.batch
        timestep = self.model.opt.timestep
        paths = []
        stride = round(_RESIDUAL_SECONDS / timestep) if self.residual or self.has_gearboxes else self.steps
        rub = self._gearboxes(ids, controls[:, 0], shares) if self.has_gearboxes else lambda: None
        for part in np.split(controls, range(stride, self.steps, stride), 1):
            if self.residual:
                cells = ids[:, None], self.dofs
                acceleration = self.residual(batch.qpos[ids][:, self.columns], batch.qvel[cells], part.mean(1))
                batch.qvel[cells] += acceleration * part.shape[1] * timestep
            rub()
            paths.append(batch.rollout(part.shape[1], part, ids=ids)["qpos"])
        return np.concatenate(paths, 1) if len(paths) > 1 else paths[0]

    def _gearboxes(self, ids: np.ndarray, first: np.ndarray, shares: np.ndarray) -> Callable[[], None]:
        """Returns what sets the dry friction by the latest load."""
        batch, joints = self.batch, driven_joints(self.model)
        cells = ids[:, None], self.model.jnt_dofadr[joints[joints >= 0]]
        friction, shares = batch.expand("dof_frictionloss"), shares[:, joints >= 0]
        motor, bias, constraint = (batch.bind(f"qfrc_{kind}") for kind in ("actuator", "bias", "constraint"))
        unloaded = friction[cells]
        batch.ctrl[ids] = first
        batch.forward(ids)

        def rub() -> None:
            friction[cells] = unloaded + shares * gear_torque(
                motor[cells], bias[cells], constraint[cells], friction[cells]
            )

        return rub

    def controls(self, fields: Fields, guesses: int) -> np.ndarray:
        """The recorded commands of every world, under each guess's delay."""
        delays = fields.get("actuator_delay", np.tile(self.unknowns.model.actuator_delay, (guesses, 1)))
        by_delay = {delay: self._controls(delay) for delay in set(map(tuple, delays))}
        return np.concatenate([by_delay[tuple(delay)] for delay in delays])

    def _place(self, ids: np.ndarray, starts: np.ndarray) -> None:
        model = self.model
        qpos, qvel = self.batch.qpos, self.batch.qvel
        qpos[ids[:, None], self.columns], qvel[ids[:, None], self.dofs] = starts[:, 0], starts[:, 1]
        for equality in np.flatnonzero((model.eq_type == mujoco.mjtEq.mjEQ_JOINT) & (model.eq_obj2id >= 0)):
            follower, leader = model.jnt(model.eq_obj1id[equality]), model.jnt(model.eq_obj2id[equality])
            law = np.poly1d(model.eq_data[equality, 4::-1])
            angle = qpos[ids, leader.qposadr[0]] - leader.qpos0
            qpos[ids, follower.qposadr[0]] = follower.qpos0 + law(angle)
            qvel[ids, follower.dofadr[0]] = law.deriv()(angle) * qvel[ids, leader.dofadr[0]]

    def _write_physics(self, ids: np.ndarray, fields: Fields) -> None:
        model = self.model
        batch = self.batch
        count = len(self.windows.each)
        gains, biases = batch.expand("actuator_gainprm"), batch.expand("actuator_biasprm")
        gains[ids], biases[ids] = model.actuator_gainprm, model.actuator_biasprm
        if self.has_gearboxes:
            batch.expand("dof_frictionloss")[ids] = model.dof_frictionloss
        for field in (fields.keys() & MODEL_FIELDS) - {"actuator_delay"}:
            batch.expand(field).reshape(batch.nsim, -1)[ids] = fields[field].repeat(count, 0)
        # A servo had the gains that its recording asked for, times the strength that is being fitted.
        asked = np.tile([window.recording.gains for window in self.windows.each], (len(ids) // count, 1, 1))
        own = asked_gains(model)
        kp, kd = np.divide(asked, own, out=np.ones_like(asked), where=own != 0).transpose(1, 0, 2)
        for actuator in np.flatnonzero(is_servo(model)):
            ratios = np.transpose([kp[:, actuator], kd[:, actuator]])
            if is_dc_motor(model)[actuator]:
                gains[ids[:, None], actuator, [DC_KP, DC_KD]] *= ratios
            else:
                biases[ids, actuator, 1:3] *= ratios
                if model.actuator_gaintype[actuator] == mujoco.mjtGain.mjGAIN_FIXED:
                    gains[ids, actuator, 0] *= ratios[:, 0]
        batch.set_const(ids)

    def _controls(self, delays: tuple[float, ...]) -> np.ndarray:
        """[windows, steps, actuators]: the mean command around each step, where the integrator puts its force."""
        timestep = self.model.opt.timestep
        edges = (np.arange(-self.lead_in, self.steps + 1) - 0.5) * timestep
        sums = []
        for window, began in zip(self.windows.each, self.windows.began, strict=True):
            integrals = zip(self._integrals[id(window.recording)], delays, strict=True)
            sums.append([np.interp(began - origin + edges - delay, *curve) for (origin, curve), delay in integrals])
        return np.diff(sums).transpose(0, 2, 1) / timestep


def _integral(series: Series) -> tuple[float, Series]:
    """The time integral of a command under a zero-order hold, extended far past its first and last samples."""
    time, values = series
    origin = time[0]
    knots = np.concatenate([[-10], time - origin, [time[-1] - origin + 1e4]])
    return origin, (knots, np.cumsum([0, *(np.diff(knots) * np.concatenate([values[:1], values]))]))
