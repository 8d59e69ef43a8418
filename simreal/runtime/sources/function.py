"""A user's function, which is called again and again, and returns new readings or None."""

import time
from pathlib import Path

from simreal._util.presets import import_class, import_file
from simreal.runtime.sources.base import Message, Source

_PAUSE = 0.005  # a function that returns at once would take the interpreter from the control loop


class Function(Source):
    silence = "its function has not returned it"

    def open(self) -> None:
        module, _, name = self.config.name.rpartition(":")
        is_file = module.endswith(".py")
        self.function = getattr(import_file(Path(module)), name) if is_file else import_class(self.config.name)

    def receive(self) -> Message | None:
        time.sleep(_PAUSE)
        return self.function()
