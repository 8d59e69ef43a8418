"""A device at the far end of a pseudo-terminal, which a driver opens like any serial port."""

import os
import select
import tty
from abc import abstractmethod
from contextlib import suppress
from typing import Any

from simreal.twins.emulators.base import Emulator


class PtyEmulator(Emulator):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.ends = [*os.openpty()]  # the driver's end stays open here too, so that it may come and go
        tty.setraw(self.ends[1])
        os.set_blocking(self.ends[0], False)
        self.address, self.received = {"port": os.ttyname(self.ends[1])}, bytearray()
        self.baud = getattr(self.config, "baud", 1_000_000)

    @abstractmethod
    def take_frame(self) -> int:
        """Deal with the start of `received`. Returns how many bytes are done with, or 0 to wait for more."""

    def listen(self, seconds: float) -> None:
        if select.select(self.ends[:1], [], [], seconds)[0]:
            self.received += os.read(self.ends[0], 4096)
            while self.received and (count := self.take_frame()):
                del self.received[:count]

    def reply(self, frames: bytes) -> None:
        self.send(frames, seconds=10 * len(frames) / self.baud)  # a pty would take no time

    def transmit(self, message: bytes) -> None:
        with suppress(BlockingIOError):  # nobody is reading
            os.write(self.ends[0], message)

    def spoil(self, message: bytes, is_partial: bool) -> bytes:
        return message[:-3] if is_partial else message[:-3] + bytes([message[-3] ^ 0x50]) + message[-2:]

    def close(self) -> None:
        while self.ends:
            os.close(self.ends.pop())
