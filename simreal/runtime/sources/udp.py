"""Datagrams on loopback, each a JSON object such as {"object_pos": [0.2, 0, 0.015]}."""

import json
import socket

from pydantic import Field

from simreal._util.errors import SimrealError
from simreal.runtime.sources.base import WAIT_SECONDS, Message, Source, SourceConfig

LOOPBACK = "127.0.0.1"
_LARGEST_DATAGRAM = 65535


class UdpConfig(SourceConfig):
    port: int = Field(default=9870, ge=1, le=65535)


class Udp(Source):
    Config = UdpConfig
    config: UdpConfig

    def open(self) -> None:
        self.silence = f"no datagram with it came to {LOOPBACK}:{self.config.port}"
        self.socket = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self.socket.settimeout(WAIT_SECONDS)
        self.socket.bind((LOOPBACK, self.config.port))

    def receive(self) -> Message | None:
        try:
            return json.loads(self.socket.recv(_LARGEST_DATAGRAM))
        except TimeoutError:
            return None
        except (ValueError, RecursionError):
            raise SimrealError("a datagram is not JSON") from None

    def close(self) -> None:
        self.socket.close()
