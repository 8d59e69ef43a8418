"""Estimating the state in which each window starts, from what came before it.

One sample's velocity is noisy or late, and a replay carries that error to its end. So the model first runs through a
short lead-in. A line through its errors there averages the noise out, and corrects the state that it arrives in.
No sample of the window itself is used, so a held-out window stays a prediction.
"""

from dataclasses import replace

import numpy as np

from simreal.sysid.identification.replay import Replay
from simreal.sysid.identification.windows import Window, Windows

_LEAD_SECONDS = 0.03
_FEWEST_SAMPLES = 4


def with_estimated_starts(replay: Replay, point: np.ndarray) -> Windows:
    """`point` is the fitted model. A window at the beginning of a recording keeps its measured start."""
    windows = replay.windows
    leads = {index: lead for index, each in enumerate(windows.each) if (lead := _lead_in(each))}
    if not leads:
        return windows
    before = Windows.of(list(leads.values()))
    errors = replay.of(before, 1).errors(point[None])[0]
    ago = before.time - before.time[:, -1:]
    line = np.linalg.pinv(np.stack([np.ones_like(ago), ago], -1)) @ errors

    step = replay.model.opt.timestep
    ending = replace(before, time=before.time[:, -1:] + [-step, 0], position=np.zeros_like(errors[:, :2]))
    earlier, arrived = replay.of(ending, 1).errors(point[None])[0].transpose(1, 0, 2)
    start = windows.start.copy()
    start[list(leads)] = np.stack([arrived, (arrived - earlier) / step], 1) - line
    return replace(windows, start=start)


def _lead_in(window: Window) -> Window | None:
    time = window.recording.time
    first = min(int(np.searchsorted(time, time[window.first] - _LEAD_SECONDS)), window.first + 1 - _FEWEST_SAMPLES)
    return Window(window.recording, first, window.first) if first >= 0 else None
