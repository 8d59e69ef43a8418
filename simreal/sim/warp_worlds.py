"""Many worlds of one model, stepped by MuJoCo Warp: on an NVIDIA GPU, or, slowly, on the CPU."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import mujoco
import mujoco_warp as mjw
import numpy as np
import torch
import warp as wp
from mujoco.batch import MODEL_FIELDS, Batch
from scipy.spatial.transform import Rotation
from torch import Tensor

from simreal._util.devices import has_shared_gpu, own_gpu
from simreal._util.tape import is_recording, unrecorded, where_rows
from simreal.sim.model import PLACES
from simreal.sim.warp_model import PER_WORLD_FIELDS, WarpModel, choose_solver, lacking
from simreal.sim.worlds import MAX_SPEED, NO_STAGE, Worlds

_STATE = ("time", "qpos", "qvel", "act", "history", "qacc_warmstart", "ctrl")
_INPUTS = (*_STATE, "qfrc_applied", "xfrc_applied", "eq_active", "mocap_pos", "mocap_quat", "userdata")
_POSES = ("geom_xpos", "geom_xquat")
_Overflow = mjw.OverflowType
_OUT_OF_ROOM = _Overflow.ALL & ~(_Overflow.ITERATIONS | _Overflow.LS_ITERATIONS | _Overflow.BADQACC)

log = logging.getLogger(__name__)


class WarpWorlds(Worlds):
    """New parameters take effect at `start`, and paused worlds move on.

    torch holds Warp's arrays without a copy. Tasks are written for float64, so the few fields that they bind are
    mirrored around each step: on the host, or, in the replay of a recorded step, on the device. The native batch never
    steps: it keeps parameters, resets and checkpoints.
    """

    def __init__(self, spec: mujoco.MjSpec, count: int) -> None:
        wp.config.log_level = max(wp.config.log_level, wp.LOG_WARNING)
        wp.init()
        self.on_gpu = has_shared_gpu(warp_sees_one=wp.is_cuda_available())
        self.device = wp.device_from_torch(own_gpu()) if self.on_gpu else wp.get_device("cpu")
        self.own: dict[str, Tensor] = {}
        """Warp's memory, for each bound field."""
        self.views: dict[str, Tensor] = {}
        self.shared: list[Tensor] = []
        self.graphs: dict[Any, Any] = {}
        self.overflows = torch.zeros(count, dtype=torch.int32)
        """The flags that each world has ever raised."""
        self.has_warned = False
        choose_solver(spec)
        super().__init__(spec, count)

    def _prepare(self) -> None:
        limits = {name: limit for name in ("nconmax", "njmax") if (limit := getattr(self.spec, name)) > 0}
        with wp.ScopedDevice(self.device):
            self.warp = WarpModel(self.batch)
            self.data = mjw.make_data(self.model, self.count, **limits)
        self.overflow = self.share(self.data.overflow)
        for field in _STATE:
            self.bind(field)

    def bind(self, field: str) -> Tensor:
        if field not in self.views:
            if not isinstance(array := getattr(self.data, field, None), wp.array) or len(array) != self.count:
                raise lacking(f"the field '{field}'")
            shape = self.batch.bind(field).shape
            self.own[field] = (wp.to_torch(array) if array.size else torch.zeros(0)).view(shape)
            self.views[field] = torch.empty(shape, dtype=torch.float64, pin_memory=self.on_gpu).copy_(self.own[field])
        return self.views[field]

    def array(self, field: str) -> np.ndarray:
        return self.bind(field).numpy()

    def parameter(self, field: str) -> np.ndarray:
        if field in MODEL_FIELDS and field not in PER_WORLD_FIELDS:
            raise lacking(f"per-world values of '{field}'", "Leave that out of the randomization, or use sim=native.")
        return super().parameter(field)

    def reset(self, ids: np.ndarray) -> None:
        super().reset(ids)
        self._take_state(ids)

    def _take_state(self, ids: np.ndarray) -> None:
        for field in self.views.keys() & _INPUTS:
            self.array(field)[ids] = self.batch.bind(field)[ids]

    def forward(self, ids: np.ndarray) -> None:
        """Of all worlds, because Warp cannot choose."""
        self.take_parameters(ids)
        self._run("forward", lambda: mjw.forward(self.warp.model, self.data))

    def take_parameters(self, ids: np.ndarray) -> None:
        with self._on_device():
            if self.warp.refresh(ids):
                self.graphs.clear()
            if PLACES & self.parameters.keys():
                self._place_fixed_geoms(ids)

    def _place_fixed_geoms(self, ids: np.ndarray) -> None:
        """Warp works out their poses only once, from the nominal model."""
        for field, rows in _geom_poses(self.batch, ids).items():
            own = wp.to_torch(getattr(self.data, field))
            own[torch.from_numpy(ids).to(own.device)] = rows.to(own)

    def take_changes(self, parameters: dict[str, Tensor]) -> None:
        if not is_recording():
            self.take_parameters(np.arange(self.count))
            return
        for field, rows in parameters.items():
            self.warp.rows[field].copy_(rows)

    def share(self, array: wp.array) -> Tensor:
        """torch's view of a further array of Warp's."""
        self.shared.append(wp.to_torch(array))
        return self.shared[-1]

    def resident(self) -> list[Tensor]:
        """All of Warp's memory that torch reads or writes."""
        return [*self.own.values(), *self.shared, *self.varied().values()]

    def varied(self) -> dict[str, Tensor]:
        """Warp's own memory for all that differs between worlds, apart from their states."""
        poses = _POSES if PLACES & self.parameters.keys() else ()
        return self.warp.rows | {field: wp.to_torch(getattr(self.data, field)) for field in poses}

    def varied_as_in(self, native: Worlds, ids: Tensor) -> dict[str, Tensor]:
        """The values of `varied` in some of the native worlds of the same task."""
        rows = {field: torch.from_numpy(native.batch.expand(field)[ids.numpy()]) for field in self.warp.rows}
        return rows | (_geom_poses(native.batch, ids.numpy()) if PLACES & self.parameters.keys() else {})

    def step(self, substeps: int) -> Tensor:
        """In a recording, a world that diverges stays as it was, since only the collector can reset it."""
        if not is_recording():
            return super().step(substeps)
        self.run_in_turn((substeps, self.stage), partial(self._take_steps, substeps))
        fresh = {field: torch.empty_like(view).copy_(self.own[field]) for field, view in self.views.items()}
        self.diverged = self._find_diverged(fresh)
        for field, view in self.views.items():
            view.copy_(where_rows(self.diverged, view, fresh[field]))
        return self.diverged

    def run_in_turn(self, key: Any, work: Callable[[], None]) -> None:
        """Warp's `work`, on the state as torch has left it. A recording calls it again at each replay."""
        self._upload()
        unrecorded(partial(self._take_turn, key, work))

    def _take_turn(self, key: Any, work: Callable[[], None]) -> list[Tensor]:
        """Warp's stream and torch's wait for each other, and the host for neither."""
        launch = partial(self._launch, key, work)
        with wp.ScopedDevice(self.device):
            if not self.on_gpu:
                launch()
                return []
            own, torch_s = wp.get_stream(), wp.stream_from_torch(torch.cuda.current_stream())
            own.wait_stream(torch_s)
            launch()
            torch_s.wait_stream(own)
        return []

    def _advance(self, substeps: int) -> np.ndarray:
        self._run((substeps, self.stage), partial(self._take_steps, substeps))
        diverged = self._find_diverged(self.views)
        self.warn_of_overflows(self.overflows)
        return diverged.numpy()

    def _take_steps(self, substeps: int) -> None:
        self.data.overflow.zero_()
        for _ in range(substeps):
            mjw.step(self.warp.model, self.data)
        if self.stage != NO_STAGE:
            mjw.forward(self.warp.model, self.data)

    def _find_diverged(self, fields: dict[str, Tensor]) -> Tensor:
        flags = torch.empty_like(self.overflows).copy_(self.overflow)
        self.overflows |= flags
        is_finite = fields["qpos"].isfinite().all(1) & (fields["qvel"].abs().amax(1) < MAX_SPEED)
        return (flags & int(_OUT_OF_ROOM | _Overflow.BADQACC) != 0) | ~is_finite

    def warn_of_overflows(self, overflows: Tensor) -> None:
        flags = 0 if self.has_warned else int(np.bitwise_or.reduce(overflows.unique().numpy(force=True)))
        if full := _Overflow(flags) & _OUT_OF_ROOM:
            self.has_warned = True
            log.warning(
                'MuJoCo Warp ran out of room (%s), so those episodes end. Raise <size njmax="%d" nconmax="%d"/>.',
                *(full.name, self.data.njmax, self.data.naconmax // self.count),
            )

    def _upload(self) -> None:
        for field in (field for field in _INPUTS if field in self.views):
            self.own[field].copy_(self.views[field])

    def _run(self, key: Any, work: Callable[[], None]) -> None:
        self._upload()
        with self._on_device():
            self._launch(key, work)
        for field, view in self.views.items():
            view.copy_(self.own[field])

    def _launch(self, key: Any, work: Callable[[], None]) -> None:
        """On a GPU: the first time as it is, which compiles the kernels, and from then on as a CUDA graph."""
        if not (self.on_gpu and wp.is_conditional_graph_supported()) or key not in self.graphs:
            self.graphs[key] = None
            work()
            return
        if self.graphs[key] is None:
            with wp.ScopedCapture() as capture:
                work()
            self.graphs[key] = capture.graph
        wp.capture_launch(self.graphs[key])

    @contextmanager
    def _on_device(self) -> Iterator[None]:
        """torch and Warp have a stream each, so what one has written must be done before the other reads."""
        with wp.ScopedDevice(self.device):
            wp.synchronize_device()
            yield
            wp.synchronize_device()

    def state_dict(self) -> dict[str, Any]:
        """As the native engine's, so that a run can go on in either."""
        for field in self.views.keys() & _INPUTS:
            self.batch.bind(field)[:] = self.array(field)
        return super().state_dict()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self._take_state(np.arange(self.count))
        self.take_parameters(np.arange(self.count))


def _geom_poses(batch: Batch, ids: np.ndarray) -> dict[str, Tensor]:
    positions, matrices = batch.bind("geom_xpos"), batch.bind("geom_xmat")
    batch.forward(ids)
    turns = Rotation.from_matrix(matrices[ids].reshape(-1, 3, 3)).as_quat()[:, [3, 0, 1, 2]]
    poses = positions[ids], turns.reshape(len(ids), -1, 4)
    return dict(zip(_POSES, map(torch.from_numpy, poses), strict=True))
