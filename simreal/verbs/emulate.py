import logging
import math
import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np
from pydantic import PositiveFloat

from simreal._util.errors import SimrealError
from simreal._util.outputs import check_out, output_folder
from simreal._util.presets import import_class, model_path
from simreal._util.settings import Choice, Seed, checked
from simreal._util.storage import as_path
from simreal.runtime.deployment import refuse_unless
from simreal.runtime.wiring import WIRING_FILE, load_wiring, name_of
from simreal.sim.model import load_spec, on_a_stand, silence_warnings, weld
from simreal.twins.emulators.console import HELP, serve
from simreal.twins.emulators.feeds import Feeds
from simreal.twins.emulators.rig import Rig, build_plant

log = logging.getLogger(__name__)


@checked
def emulate(
    robot: Choice,
    *,
    task: Choice | None = None,
    command: tuple[float, ...] | None = None,
    seconds: PositiveFloat | None = None,
    stand: bool = False,
    seed: Seed = 0,
    out: str | Path | None = None,
) -> Path:
    """Serve a simulated robot on the bus that its wiring names, until Ctrl-C. Return the folder of its own wiring.

    robot: a name from `simreal list`, or a wiring file that has a `model`.
    task: a task that gives the scene, places its objects, and judges. By default, only the wiring's model.
    command: the one that `deploy` will be given, for the task to judge by. By default, it draws one.
    seconds: stop after this long.
    stand: hold a legged robot's base, as `excite` needs.
    seed: the seed of how the robot differs from its model.
    out: the folder to give `deploy` as robot=. By default, a fresh one under runs/.
    """
    check_out(as_path(out), "a wiring", [WIRING_FILE])
    wiring, path = load_wiring(robot)
    driver, name = wiring.build_driver(), wiring.driver["name"]
    if ":" in name:
        raise SimrealError(f"There is no emulator for {name}, only for the shipped drivers.")
    silence_warnings()
    rng = np.random.default_rng(seed)
    if task is None:
        refuse_unless("an emulator with a task", {"command": command})
        if not wiring.model:
            raise SimrealError(f"{path} names no model to emulate. Add robot.model=FILE, or task=.")
        spec = load_spec(model_path(wiring.model, Path()))
        weld(spec, wiring.welded)
        rig = Rig(build_plant(on_a_stand(spec) if stand else spec, wiring, rng), wiring, rng)
    else:
        refuse_unless("an emulator without a task", {"stand": stand})
        from simreal.runs.twins import rig_in_task  # it needs torch

        rig = rig_in_task(task, wiring, rng, command)
    with (
        closing(import_class(f"simreal.twins.emulators.{name}:Device")(rig, driver.config)) as device,
        tempfile.TemporaryDirectory() as scratch,
        closing(Feeds(rig.referee, wiring, Path(scratch))) as feeds,
    ):
        folder = output_folder(as_path(out), f"{name_of(path)}-emulated")
        served = wiring.model_copy(update={"sources": feeds.sources})
        served.changed({"driver": device.address, "emulated": True}).write_confirmed(folder)
        try:
            log.info("Serving an emulated %s. In another terminal, use robot=%s\n%s", name_of(path), folder, HELP)
            serve(device, feeds, seconds or math.inf)
        finally:  # its address may soon be another device's
            for leftover in folder.glob(f"{WIRING_FILE}*"):
                leftover.unlink()
    return folder
