"""The operator's keys, read without waiting and without Enter."""

import os
import select
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from simreal.runtime.faults import Fault


def has_terminal() -> bool:
    try:
        return os.name == "posix" and sys.stdin.isatty() and os.tcgetpgrp(sys.stdin.fileno()) == os.getpgrp()
    except (AttributeError, OSError, ValueError):  # no input at all, or a terminal that is not this process's own
        return False


@contextmanager
def keyboard() -> Iterator[Callable[[], str]]:
    """Yields a function that returns the keys pressed since its last call. With no terminal there are never any."""
    if not has_terminal():
        yield str
        return
    import termios
    import tty

    terminal = sys.stdin.fileno()

    def pressed() -> str:
        if not select.select([terminal], [], [], 0)[0]:
            return ""
        with suppress(OSError):
            if keys := os.read(terminal, 1024):
                return keys.decode(errors="ignore").replace("\r", "\n")
        raise Fault("the terminal is gone, and the e-stop key with it")

    settings = termios.tcgetattr(terminal)
    tty.setcbreak(terminal, termios.TCSAFLUSH)  # an Enter that was typed ahead must not start anything
    try:
        yield pressed
    finally:
        with suppress(termios.error):
            termios.tcsetattr(terminal, termios.TCSAFLUSH, settings)
