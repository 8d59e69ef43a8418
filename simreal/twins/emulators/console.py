"""Serving an emulator, and taking lines from standard input that move it by hand, inject faults or ask how it is."""

import json
import logging
import math
import os
import select
import sys
import time

from simreal._util.errors import SimrealError
from simreal._util.signals import deferred_stop
from simreal.runtime.keyboard import has_terminal
from simreal.twins.emulators.base import Emulator
from simreal.twins.emulators.feeds import Feeds

HELP = (
    "Here you can type: status | reset | move JOINT RADIANS | turn ROLL PITCH YAW | hoist up/down/slack/auto | "
    "hold | fault KIND [REPLIES] | source silence/nonsense/none | quit"
)

log = logging.getLogger(__name__)


def serve(device: Emulator, feeds: Feeds, seconds: float) -> None:
    ends, typed, inputs = time.monotonic() + seconds, b"", _inputs()
    with deferred_stop("SIGHUP") as signals:
        while not signals and time.monotonic() < ends:
            device.tick()
            feeds.tick()
            if not select.select(inputs, [], [], 0)[0]:
                continue
            if not (more := os.read(inputs[0], 4096)):
                inputs = []
            *lines, typed = (typed + more).split(b"\n")
            for words in (line.decode(errors="replace").split() for line in lines):
                if words == ["quit"]:
                    return
                try:
                    _obey(device, feeds, words)
                except ValueError as error:
                    log.warning("%s", error if isinstance(error, SimrealError) else HELP)


def _inputs() -> list[int]:
    """Not a terminal that a shell has kept for itself: reading that would suspend this process."""
    try:
        return [] if sys.stdin.isatty() and not has_terminal() else [sys.stdin.fileno()]
    except (AttributeError, OSError, ValueError):
        return []


def _obey(device: Emulator, feeds: Feeds, words: list[str]) -> None:
    match words:
        case ["status"]:
            print(json.dumps(device.status() | {"source_fault_at": feeds.fault_at}), flush=True)
        case ["reset"]:
            device.rig.put_back()
        case ["move", joint, angle] if math.isfinite(float(angle)):
            device.rig.move(joint, float(angle))
        case ["turn", *angles] if len(angles) == 3 and math.isfinite(sum(map(float, angles))):
            device.rig.turn(*map(float, angles))
        case ["hoist", position]:
            device.rig.work_hoist(position)
        case ["hold"] if device.rig.referee:
            device.rig.referee.put_in_hand()
        case ["source", kind]:
            feeds.inject(kind)
        case ["fault", kind, *replies] if len(replies) < 2:
            device.inject(kind, *map(int, replies))
        case [_, *_]:
            raise SimrealError(HELP)
