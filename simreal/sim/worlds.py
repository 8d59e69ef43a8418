"""Many worlds of one model, stepped by MuJoCo's own threads."""

from collections.abc import Iterable
from typing import Any

import mujoco
import numpy as np
import torch
from mujoco.batch import Batch, SimulationError
from torch import Tensor

from simreal._util.memory import require_memory
from simreal.sim.actuators import slewed_targets
from simreal.sim.model import silence_warnings

# MuJoCo only calls a world diverged at 1e10, long after it would have wrecked a normalizer.
MAX_SPEED = 1e5
_INSTABILITIES = slice(int(mujoco.mjtWarning.mjWARN_BADQPOS), int(mujoco.mjtWarning.mjWARN_BADCTRL) + 1)
NO_STAGE = int(mujoco.mjtStage.mjSTAGE_NONE)


class Worlds:
    """`qpos`, `qvel` and `ctrl` are live float64 views, one row per world: writing them sets the state."""

    def __init__(self, spec: mujoco.MjSpec, count: int, threads: int | None = None) -> None:
        self.spec = spec
        self.model = spec.compile()
        self.count = count
        # The state, with as much again for outputs and per-world parameters.
        require_memory(count, 2 * 8 * mujoco.mj_stateSize(self.model, mujoco.mjtState.mjSTATE_INTEGRATION))
        silence_warnings()
        self.batch = Batch(self.model, count, min(count, threads or torch.get_num_threads()))
        self._prepare()
        self._bind_state()

    def _bind_state(self) -> None:
        self.qpos = self.bind("qpos")
        self.qvel = self.bind("qvel")
        self.ctrl = self.bind("ctrl")
        self.parameters: dict[str, np.ndarray] = {}
        self._derived: dict[str, Tensor] = {}
        self.stage = NO_STAGE
        self.paused = np.zeros(self.count, bool)
        """Worlds that stand still, and cost nothing, until they are reset."""
        self.diverged = torch.zeros(self.count, dtype=torch.bool)
        """Which worlds diverged in the last step."""
        model = self.model
        self._control_buffers = _buffer_cells(
            model.actuator_historyadr, model.actuator_history[:, 0], model.actuator_ctrladr, model.actuator_ctrlnum
        )
        self._sensor_buffers = _buffer_cells(
            model.sensor_historyadr, model.sensor_history[:, 0], model.sensor_adr, model.sensor_dim
        )
        self._slewed = slewed_targets(model)
        self.home_key = mujoco.mj_name2id(self.model, mujoco.mjtObj.mjOBJ_KEY, "home")

    def _prepare(self) -> None:
        """Whatever the engine needs before a field is bound."""
        self._qvel = self.batch.qvel

    def array(self, field: str) -> np.ndarray:
        """As `bind`, in NumPy."""
        return self.batch.bind(field)

    def bind(self, field: str) -> Tensor:
        """A live view of an `MjData` field. After a step, derived fields are one substep old, as in `mj_step`."""
        return torch.from_dlpack(self.batch.bind(field))

    def derived(self, field: str) -> Tensor:
        """As `bind`, and right from the first call on. A field costs time at each step, so none is bound in advance."""
        if field not in self._derived:
            self._derived[field] = self.bind(field)
            self.forward(np.arange(self.count))
        return self._derived[field]

    def keep_current(self, stage: int) -> None:
        """After each step, also compute the derived fields up to `stage` at the new state."""
        self.stage = max(self.stage, int(stage))

    def parameter(self, field: str) -> np.ndarray:
        """Live per-world values, [worlds, size], of an `MjModel` field or of one from `add_parameter`."""
        if field not in self.parameters:
            self.parameters[field] = self.batch.expand(field).reshape(self.count, -1)
        return self.parameters[field]

    def add_parameter(self, field: str, nominal: np.ndarray) -> None:
        """Keep per-world values that MuJoCo has no field for, such as a sensor's bias."""
        self.parameters[field] = np.tile(nominal, (self.count, 1))

    def shape_like(self, world: int, model: mujoco.MjModel) -> mujoco.MjModel:
        """Give the geoms of a copy of the model the places and sizes that they have in that world."""
        for field in {"geom_pos", "geom_size"} & self.parameters.keys():
            getattr(model, field).flat = self.parameters[field][world]
        return model

    def reset(self, ids: np.ndarray) -> None:
        """Put worlds at the keyframe "home", or else at the model's default pose. Follow with `start`."""
        self.paused[ids] = False
        self.batch.reset(ids, keyframe=self.home_key, stage=NO_STAGE)

    def start(self, ids: np.ndarray) -> None:
        """Compute derived fields, and fill the delay buffers as if the worlds had always been in this state."""
        rows, ctrl = ids[:, None], self.array("ctrl")
        states, controls = self._slewed  # a target that slews starts at its control, not at zero
        if len(states):
            self.array("act")[rows, states] = ctrl[rows, controls]
        cells, controls = self._control_buffers
        if len(cells):
            self.array("history")[rows, cells] = ctrl[rows, controls]
        cells, channels = self._sensor_buffers
        if not len(cells):
            self.forward(ids)
            return
        delay, sensordata = self.parameter("sensor_delay"), self.array("sensordata")
        drawn, delay[ids] = delay[ids], 0
        self.forward(ids)
        delay[ids] = drawn
        self.take_parameters(ids)
        self.array("history")[rows, cells] = sensordata[rows, channels]

    def forward(self, ids: np.ndarray) -> None:
        self.batch.forward(ids)

    def set_const(self, ids: np.ndarray) -> None:
        """Derive MuJoCo's constants again, after a change of parameters."""
        self.batch.set_const(ids)

    def take_parameters(self, ids: np.ndarray) -> None:
        """For an engine that has its own copy of them."""

    def take_changes(self, parameters: dict[str, Tensor]) -> None:
        """The same within a step, for those fields in all worlds. No constants are derived."""

    def step(self, substeps: int) -> Tensor:
        """Advance all worlds, and say which diverged. Those are left at home, finite, to be reset."""
        diverged = self._advance(substeps)
        if diverged.any():
            self.reset(np.flatnonzero(diverged))
            self.start(np.flatnonzero(diverged))
        self.diverged = torch.from_numpy(diverged)
        return self.diverged

    def _advance(self, substeps: int) -> np.ndarray:
        moving = np.flatnonzero(~self.paused) if self.paused.any() else None
        try:
            self.batch.step(moving, nstep=substeps, stage=self.stage)
            diverged = np.zeros(self.count, bool)
        except SimulationError:
            diverged = (self.batch.status != 0) & ~self.paused
        # MuJoCo restarts a diverged world by itself, so only its counters tell.
        warnings, speed = self.batch.warning[:, _INSTABILITIES, 1], np.abs(self._qvel)
        if warnings.any() or not speed.max() < MAX_SPEED:
            diverged |= warnings.any(1) | ~(speed.max(1) < MAX_SPEED)
        return diverged

    def state_dict(self) -> dict[str, Any]:
        parameters = {field: torch.tensor(rows) for field, rows in self.parameters.items()}
        return {"state": torch.tensor(self.batch.state), "parameters": parameters}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for field, rows in state["parameters"].items():
            self.parameter(field)[:] = rows.numpy()
        if needs_set_const(self.parameters):
            self.batch.set_const()
        self.batch.state[:] = state["state"].numpy()


def _buffer_cells(*layout: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each place in `history` that holds a past value, and the control or sensor channel whose value it is."""
    cells: list[int] = []
    sources: list[int] = []
    for address, samples, source, width in zip(*layout, strict=True):
        first = address + 2 + samples  # a buffer is [user, cursor, times..., values...]
        cells += range(first, first + samples * width)
        sources += [*range(source, source + width)] * samples
    return np.array(cells, dtype=int), np.array(sources, dtype=int)


def needs_set_const(fields: Iterable[str]) -> bool:
    """Whether changing these model fields leaves constants stale that MuJoCo derives from them."""
    # MuJoCo documents this list for the purpose, in `Batch.expand`.
    return any(field in mujoco.MjModel._setconst_inputs or field.startswith("opt.") for field in fields)
