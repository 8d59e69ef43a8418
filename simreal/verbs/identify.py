import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import mujoco
from pydantic import Field

from simreal._util.cores import Threads, on_its_threads
from simreal._util.errors import SimrealError
from simreal._util.full_disk import fresh_folder
from simreal._util.outputs import all_at_once, check_out, output_folder
from simreal._util.presets import model_path
from simreal._util.result import Result
from simreal._util.settings import ONE_OR_MORE, Seed, checked, parse, to_yaml
from simreal._util.storage import as_path, write_atomically, write_json
from simreal.analysis.reports.page import REPORT_FILE
from simreal.learning.networks.dynamics import DynamicsKind, check_available
from simreal.learning.networks.residual import RESIDUAL_FILE
from simreal.sim.actuators import is_servo
from simreal.sim.model import ASSET_FOLDER, MODEL_FILE, is_floating, load_spec, on_a_stand, save_model, silence_warnings
from simreal.sysid.identification import findings, limits
from simreal.sysid.identification.gearboxes import with_load_friction
from simreal.sysid.identification.least_squares import fit_least_squares
from simreal.sysid.identification.neural_posterior import fit_neural_posterior
from simreal.sysid.identification.outputs import RESULT_FILE, TABLE_FILE, table_rows, with_physics
from simreal.sysid.identification.repeats import repeated
from simreal.sysid.identification.replay import Replay, fine_model
from simreal.sysid.identification.report import write_fit_report
from simreal.sysid.identification.residual import fit_residual
from simreal.sysid.identification.starts import with_estimated_starts
from simreal.sysid.identification.unknowns import FITTABLE, Fittable, Unknowns
from simreal.sysid.identification.windows import LEAST_MOTION, Window, Windows, at_most, cut
from simreal.sysid.recordings.columns import Columns, Units
from simreal.sysid.recordings.formats import read_sheet
from simreal.sysid.recordings.plausibility import check_base_is_fixed
from simreal.sysid.recordings.recording import Recording, RecordingReader

FORMAT = 1
MAX_LOGS = 1000
_MOST_SECONDS = {"least_squares": 40, "npdr": 8}  # of windows: more adds time, and little else
_HELD_OUT_EVERY = 5
_WINDOW, _LONG_WINDOW = 0.5, 1.5  # s
_FEWEST_WINDOWS, _ENOUGH_LONG_WINDOWS = 4, 20
_FINE_UP_TO = 3  # joints: a step of 1 ms. Larger robots get 2 ms
_UNMEASURED_TIME = (
    "LeRobot's times are frame numbers over its rate, and were not measured. A fitted delay, damping or armature "
    "is right only if that rate was kept."
)

Method = Literal["least_squares", "npdr"]
Paths = Annotated[Sequence[str | Path], ONE_OR_MORE, Field(min_length=1, max_length=MAX_LOGS)]

log = logging.getLogger(__name__)


class Identification(Result):
    verdict: str
    warnings: list[str]
    parameters: dict[str, dict[str, Any]]
    out: Path


@checked
@on_its_threads
def identify(
    model: str | Path,
    *,
    logs: Paths,
    columns: Mapping[str, Any] | None = None,
    units: Mapping[str, Any] | None = None,
    calibration: str | Path | None = None,
    held_out: Paths | None = None,
    fit: Annotated[Sequence[Fittable], ONE_OR_MORE] | None = None,
    method: Method = "least_squares",
    residual: DynamicsKind | None = None,
    window: Annotated[float, Field(ge=0.05, le=10)] | None = None,
    margin: Annotated[float, Field(ge=0, le=1)] = 0.05,
    stand: bool = False,
    seed: Seed = 0,
    threads: Threads = None,
    out: str | Path | None = None,
) -> Identification:
    """Fit a model to recordings, and return what result.json holds. "out" in that is its folder.

    model: an MJCF file, or a task folder that has a model.xml.
    logs: simreal's own logs, CSV or JSON files, ROS bags or MCAP files, or LeRobot datasets.
    columns: which are time, joint_pos, joint_vel, command, enabled and kp, such as columns.joint_pos=[q1,q2].
    units: those that are not SI, such as units.time=ms or units.joint_pos=deg.
    calibration: for a LeRobot dataset, the calibration file of the arm that recorded it.
    held_out: logs to judge the fit on. By default, every fifth window of `logs` is kept for that.
    fit: some of mass, com, inertia, damping, dry_friction, armature, motor_strength, action_delay and load_friction.
    method: least_squares; or npdr, a neural posterior.
    residual: gp or ensemble, to also learn the accelerations that the fitted model lacks.
    window: how many seconds are replayed from each start. By default, 0.5; or 1.5, for long logs of servos.
    margin: spread that randomization.yaml adds to the fit's own, as a share of each value.
    stand: for a legged robot's logs from elsewhere, that its base was fixed and level, with its legs free.
    seed: the seed of npdr, and of a residual.
    threads: how many cores to use. By default, all.
    out: the fit's folder. By default, a fresh one under runs/.
    """
    check_out(out, "a fit", (RESULT_FILE, TABLE_FILE, MODEL_FILE, ASSET_FOLDER, REPORT_FILE, RESIDUAL_FILE))
    if residual:
        check_available(residual)
    naming = parse(Columns, columns or {}, "columns")
    scales = parse(Units, units or {}, "units")
    path = model_path(str(model), Path())
    path = path / MODEL_FILE if path.is_dir() else path
    silence_warnings()
    whole = load_spec(path)
    floats = is_floating(whole.compile())
    spec = on_a_stand(whole) if floats else whole
    nominal = _fittable(spec, path)

    readers, recordings = [], []
    for is_held_out, each in [*((False, each) for each in logs), *((True, each) for each in held_out or ())]:
        sheet = read_sheet(Path(each))
        if floats:
            check_base_is_fixed(sheet, stand)
        readers.append((is_held_out, reader := RecordingReader(sheet, naming, scales, nominal, as_path(calibration))))
        if list(reader.positions) != list(readers[0][1].positions):
            raise SimrealError(f"{each} has other joints than {logs[0]}. Name the same ones, with columns.joint_pos.")
        recordings.append(reader.recordings())
    window = window or _suitable_window(nominal, readers[0][1], recordings, len(logs))
    found = [cut(each, window) for each in recordings]
    for (_, reader), own in zip(readers, found, strict=True):
        if not own:
            raise SimrealError(
                f"{reader.sheet.label} has no stretch of {window:g} s without a gap. Record more, or shorten window=."
            )
    has_lerobot = any(each.sheet.is_lerobot for _, each in readers)
    if calibration and not has_lerobot:
        raise SimrealError("calibration is for LeRobot datasets. Leave it out.")
    fitted, judged = _split(*_without_repeats(found, len(logs)), window, _MOST_SECONDS[method])

    unknowns = Unknowns(nominal, fitted, fit or [each for each in FITTABLE if each != "load_friction"])
    is_fine = nominal.nv <= _FINE_UP_TO and method == "least_squares"
    replay = Replay(fine_model(spec, 0.001 if is_fine else 0.002), unknowns, fitted, threads)
    findings.refuse_degrees(replay)
    log.info("Fitting %d parameters to %d windows of %g s", len(unknowns), len(fitted.each), window)
    notes: list[str] = []
    if (doubtful := limits.exceeded(replay.model, [fitted, judged])) or method == "least_squares":
        replay, posterior, notes = limits.fit_with_best(replay, doubtful, fit_least_squares)
    if method == "least_squares" and not fit:
        replay, posterior, choice = with_load_friction(replay, posterior, judged)
        unknowns, notes = replay.unknowns, notes + choice
    if method == "npdr":
        posterior = fit_neural_posterior(replay, seed)

    fitted, judged = (with_estimated_starts(replay.of(each, 1), posterior.mean) for each in (fitted, judged))
    of_fitted, predictions = (findings.Predictions.of(replay.of(each, 2), posterior) for each in (fitted, judged))
    errors = {"fitted": of_fitted.summary(), "held_out": predictions.summary()}
    if learned := residual and fit_residual(replay, posterior.mean, residual, seed):
        for part, windows in {"fitted": fitted, "held_out": judged}.items():
            errors[part]["rms_with_residual"] = findings.with_residual(replay.of(windows, 1), posterior, learned)
    posterior = posterior.widened(findings.overconfidence(**errors))
    result: dict[str, Any] = {"format": FORMAT, "model": path.name, "method": method, "window": window}
    result["verdict"] = findings.verdict(errors["held_out"], window)
    result["warnings"] = notes + [_UNMEASURED_TIME] * has_lerobot + findings.warnings(unknowns, posterior, **errors)
    result |= errors | {"parameters": findings.describe_parameters(unknowns, posterior)}
    result["logs"] = [
        {"path": each.sheet.label, "held_out": is_held_out, "joint_pos": each.positions, "command": each.commands}
        for is_held_out, each in readers
    ]
    folder = output_folder(out, f"{path.stem}-fit")
    if reason := findings.refusal(**errors):
        refused = fresh_folder(folder, "refused")
        write_fit_report(refused, result | {"warnings": [reason, *notes]}, predictions)
        raise SimrealError(f"{reason}\n{result['verdict']} No model was written: see {refused / REPORT_FILE}.")
    with all_at_once(folder, last=RESULT_FILE) as draft:
        save_model(with_physics(whole, unknowns.fields(posterior.mean[None], whole.compile())), draft)
        write_atomically(draft / TABLE_FILE, to_yaml(table_rows(unknowns, posterior, margin, floats)))
        if learned and findings.residual_helps(errors["held_out"]):
            learned.save(draft)
        write_fit_report(draft, result, predictions)
        write_json(draft / RESULT_FILE, result)
    return Identification(result | {"out": folder})


def _fittable(spec: mujoco.MjSpec, path: Path) -> mujoco.MjModel:
    model = spec.compile()
    if model.nactuator == 0:
        raise SimrealError(f"{path} has no actuators to command. Add them, or make a model with `simreal new`.")
    if model.nu != model.nactuator:
        raise SimrealError(f'An actuator of {path} takes several controls. Give it one, such as input="pos".')
    return model


def _suitable_window(
    model: mujoco.MjModel, reader: RecordingReader, by_log: list[list[Recording]], fitted_logs: int
) -> float:
    """Servos do not drift, and how they stick shows only over a longer time."""
    are_servos = is_servo(model).all() and len(reader.positions) == model.nactuator
    counts = [len(cut(recordings, _LONG_WINDOW)) for recordings in by_log]
    return _LONG_WINDOW if are_servos and all(counts) and sum(counts[:fitted_logs]) >= _ENOUGH_LONG_WINDOWS else _WINDOW


def _without_repeats(by_log: list[list[Window]], fitted_logs: int) -> tuple[list[Window], list[Window]]:
    """The windows to fit, and those of the held-out logs, which come last. Each motion is kept where it first is."""
    flags = iter(repeated([window for windows in by_log for window in windows]))
    parts: tuple[list[Window], list[Window]] = ([], [])
    for index, windows in enumerate(by_log):
        label = windows[0].recording.label
        new = [window for window in windows if not next(flags)]
        if repeats := len(windows) - len(new):
            if index >= fitted_logs and repeats > sum(window.motion >= LEAST_MOTION for window in new):
                raise SimrealError(
                    f"The motion of {label} is in both logs and held_out, or twice in held_out. "
                    "A fit is judged on data that it never saw."
                )
            log.info("%d windows of %s repeat earlier ones, and are left out.", repeats, label)
        parts[index >= fitted_logs].extend(new)
    return parts


def _split(
    windows: list[Window], held_out: list[Window], seconds: float, most_seconds: float
) -> tuple[Windows, Windows]:
    if (count := len(windows)) < _FEWEST_WINDOWS:
        raise SimrealError(f"The logs hold only {count} windows of {seconds:g} s. Record {_FEWEST_WINDOWS} or more.")
    if max(window.motion for window in windows) < LEAST_MOTION:
        raise SimrealError("The joints hardly move in these logs. Record larger motions, and check units.joint_pos.")
    if not held_out:
        held_out = windows[2::_HELD_OUT_EVERY]
        windows = [each for index, each in enumerate(windows) if index % _HELD_OUT_EVERY != 2]
    most = max(_FEWEST_WINDOWS, round(most_seconds / seconds))
    fitted, judged = (Windows.of(at_most(each, min(most, len(each)))) for each in (windows, held_out))
    return fitted, judged
