"""One deployment on a wired robot, from the first check to the record of how it ended."""

import logging
import math
import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from simreal._util.errors import SimrealError, Stopped, listed, one_line
from simreal._util.outputs import check_out, output_folder
from simreal._util.storage import write_json
from simreal.runtime.commands import CommandSource
from simreal.runtime.drivers.base import BusError
from simreal.runtime.faults import Fault, Latch
from simreal.runtime.keyboard import has_terminal
from simreal.runtime.log import FORMAT, LOG_FILE, RESULT_FILE
from simreal.runtime.loop import ControlLaw
from simreal.runtime.preflight import check_fit, check_robot, check_same_robot
from simreal.runtime.real_time import STOP_FILE, RealTimeLoop
from simreal.runtime.robot import WiredRobot
from simreal.runtime.sources.catalog import source_configs
from simreal.runtime.sources.watch import watching
from simreal.runtime.wiring import Wiring, name_of
from simreal.spec.manifest import Manifest, sha256

_ADDRESS_KEYS = ("port", "channel", "interface", "domain", "namespace")  # of a driver's settings
_UNFINISHED = "a deployment that did not end by itself"

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Options:
    """What the user has asked for, and agreed to."""

    seconds: float = math.inf
    dry_run: bool = False
    start: bool = False
    reset: bool = False
    accept_no_watchdog: bool = False
    accept_torque_off: bool = False
    accept_unfit: bool = False


def log_facts(law: ControlLaw) -> dict[str, Any]:
    """What `deploy.json` says of the controller."""
    outputs = law.interface.outputs
    drive = {"output_kind": outputs.kind, "outputs": outputs.names, "kp": outputs.kp, "kd": outputs.kd}
    return {"format": FORMAT, "dt": law.interface.dt} | law.identity | drive


def run_deployment(
    law: ControlLaw,
    wiring: Wiring,
    path: Path,
    commands: CommandSource,
    options: Options,
    out: Path | None,
    manifest: Manifest | None = None,
) -> dict[str, Any]:
    latch = Latch(path)
    check_out(out, "a deployment", (LOG_FILE, RESULT_FILE, STOP_FILE))
    robot = WiredRobot(wiring, patience=wiring.guard.stale_periods * law.interface.dt)
    check_fit(law.interface, robot)
    _check_options(robot, path, options)
    _require_time_for_clip(law, options)
    if manifest:
        check_same_robot(manifest, wiring)
        _require_fit(manifest, options)
    with exclusive(wiring, path), closing(robot.driver), ExitStack() as later:
        if not (options.dry_run or options.reset):
            latch.require_clear()
        _ask_before_release(robot, options)
        _ask_if_hanging(wiring, options)
        robot.sources = later.enter_context(watching(source_configs(wiring.sources), law.interface))
        connect(robot)
        loop = RealTimeLoop(
            law, robot, commands, check_robot(law.interface, robot, manifest), options.dry_run, manifest
        )
        later.enter_context(loop.post_sentinel(path))
        folder = output_folder(out, f"{law.identity['task']}-{name_of(path)}")
        facts = log_facts(law) | {"robot": str(path), "dry_run": options.dry_run}
        facts["wiring"] = wiring.model_dump(mode="json")

        def note(fault: str | None) -> dict[str, Any]:
            if not options.dry_run:
                latch.set(fault) if fault else latch.clear()
            result = {"fault": fault} | asdict(loop.tally)
            write_json(folder / RESULT_FILE, facts | result)
            return result | {"dry_run": options.dry_run, "out": folder}

        write_json(folder / RESULT_FILE, facts)  # on a full disk this fails before there is a latch to reset
        note(_UNFINISHED)
        log.info("Logging to %s. Creating %s is an e-stop.", folder, folder / STOP_FILE)
        try:
            loop.run(folder, options.seconds, options.start)
            if not loop.tally.stop_is_sound:
                raise Fault("the stop at the end failed")
        except BaseException as error:
            with suppress(OSError):  # the latch is set already
                note(one_line(error))
            stop = f"The stop was: {loop.tally.stop}." if loop.tally.stop else "No torque was switched on."
            advice = "" if loop.tally.stop_is_sound else " CUT THE POWER."
            message = f"Stopped by a fault: {one_line(error)}.\n{stop}{advice} The log is in {folder}."
            if isinstance(error, Stopped):
                raise Stopped(message, error.signal_number) from None
            if isinstance(error, SimrealError):
                raise Fault(message) from None
            error.add_note(message)
            raise
        result = note(None)
        if wiring.stop == "hold" and "release" in robot.driver.stops and not (options.start or options.dry_run):
            _offer_release(robot)
    return result


@contextmanager
def exclusive(wiring: Wiring, path: Path) -> Iterator[None]:
    """Lock each joint's device, whichever wiring leads to it. The system releases that when the process ends."""
    config = wiring.build_driver().config
    address = {key: str(getattr(config, key)) for key in _ADDRESS_KEYS if hasattr(config, key)}
    bus = [os.path.realpath(value) if value.startswith("/dev/") else value for value in address.values()]
    with ExitStack() as locks:
        for name, joint in wiring.joints.items():
            device = repr((bus or path.resolve(), name if joint.id is None else joint.id))
            file = Path(tempfile.gettempdir(), f"simreal-{sha256(device.encode())[:16]}.lock")
            try:
                locks.enter_context(FileLock(file, blocking=False, mode=0o666))
            except Timeout:
                raise SimrealError(f"Another process is using the robot of {path}. Stop that one first.") from None
        yield


def connect(robot: WiredRobot) -> None:
    try:
        robot.driver.open()
    except BusError as error:
        raise SimrealError(f"The robot does not answer: {error}. Check its power, its cables and the ids.") from None


def refuse_unless(only_for: str, given: dict[str, Any]) -> None:
    if keys := [key for key, value in given.items() if value]:
        raise SimrealError(f"{keys[0]} is only for {only_for}. Leave it out.")


def require_confirmed(wiring: Wiring, path: Path, is_dry: bool = False) -> None:
    if wiring.confirmed != wiring.checksum(wiring.build_driver()):
        cause = "has changed since it was confirmed" if wiring.confirmed else "has not been confirmed on the robot"
        if not is_dry:
            raise SimrealError(
                f"The wiring {path} {cause}.\nRun `simreal calibrate` with it, and use what that writes."
            )
        log.warning("The wiring %s, so readings may have wrong signs and zeros.", cause)


def _check_options(robot: WiredRobot, path: Path, options: Options) -> None:
    wiring = robot.wiring
    require_confirmed(wiring, path, options.dry_run)
    if options.dry_run:
        return
    if not wiring.emulated and (
        unsure := {name: joint.guessed for name, joint in wiring.joints.items() if joint.guessed}
    ):
        keys = listed(sorted({key for keys in unsure.values() for key in keys}))
        raise SimrealError(
            f"{path} has only a guess at the {keys} of {listed(unsure)}.\n"
            "Set them to the robot's, and remove each joint's `guessed`."
        )
    kept = "speed" if wiring.wheels else wiring.accepts
    if kept != "position" and not robot.driver.watchdog and not options.accept_no_watchdog:
        raise SimrealError(
            f"This device has no watchdog: if this computer fails, it keeps its last {kept} for good.\n"
            "Fit a power cut within reach, then add accept_no_watchdog=true."
        )
    if not options.start and not has_terminal():
        raise SimrealError("There is no terminal to wait for Enter at. To start without, add start=true.")


def _require_time_for_clip(law: ControlLaw, options: Options) -> None:
    seconds = len(law.interface.clip_gravity or ()) * law.interface.dt
    if options.seconds < seconds and not options.dry_run:
        raise SimrealError(
            f"seconds={options.seconds:g} would end in the middle of the clip, which takes {seconds:.2f} s with its "
            "easing in and out. Give at least that."
        )


def _require_fit(manifest: Manifest, options: Options) -> None:
    trial = manifest.twin_trial
    if trial is None:
        log.warning("This bundle has had no trial on twins. Export it again, or try it with robot=twin first.")
    elif not (trial.fit or options.accept_unfit or options.dry_run):
        trained = f"after {manifest.steps:,} steps of training, " if manifest.steps else ""
        raise SimrealError(
            f"This bundle is not fit for a robot: {trained}{trial.reason}.\n"
            "`simreal assess` shows more. To run it all the same, add accept_unfit=true."
        )


def _ask_before_release(robot: WiredRobot, options: Options) -> None:
    """A robot that a dry run, or a deployment's first reading, would let go of may be holding itself up."""
    may_be_holding = options.dry_run or robot.wiring.stop == "hold"
    if not (robot.driver.reading_releases and may_be_holding) or options.accept_torque_off:
        return
    warning = "Reading these motors switches their torque off."
    if not has_terminal() or input(f"{warning} Support the robot, and type y, Enter to go on: ") != "y":
        raise SimrealError(f"{warning} Nothing was sent.\nSupport the robot, then add accept_torque_off=true.")


def _ask_if_hanging(wiring: Wiring, options: Options) -> None:
    if not wiring.hoist or options.dry_run or options.start:
        return
    if input("It cannot stand through the ramp. Hang it up with its feet clear, and type y, Enter to go on: ") != "y":
        raise SimrealError("This robot must hang while it ramps to its home pose. Nothing was sent.")


def _offer_release(robot: WiredRobot) -> None:
    with suppress(EOFError):
        if input("The robot holds its pose. To release it, support it and type r, Enter; to leave it, Enter: ") == "r":
            log.info("The release was %s.", robot.stop(None)[1])
