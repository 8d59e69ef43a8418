"""Unitree's messages on DDS. Each is kept as C lays it out, which its checksum needs."""

import zlib
from functools import cache
from typing import Any
from xml.sax.saxutils import quoteattr

import numpy as np
from cyclonedds.core import Policy, Qos
from cyclonedds.domain import Domain, DomainParticipant
from cyclonedds.idl import annotations, make_idl_struct, types
from cyclonedds.topic import Topic

_NAMES: dict[np.dtype, tuple[str, str]] = {}
_REVERSED_BITS = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))


def layout_of(package: str, name: str, /, **fields: Any) -> np.dtype:
    layout = np.dtype(list(fields.items()), align=True)
    _NAMES[layout] = package, name
    return layout


def checksum(record: np.ndarray) -> int:
    """CRC-32 of all words but the last, top bit first and with no final xor. zlib's is its mirror image."""
    words = np.frombuffer(record.data, np.uint32)[:-1]
    mirrored = zlib.crc32(words.astype(">u4").tobytes().translate(_REVERSED_BITS)) ^ 0xFFFFFFFF
    return int(f"{mirrored:032b}"[::-1], 2)


@cache
def dds_type(layout: np.dtype) -> Any:
    if layout.shape:
        return types.array[dds_type(layout.base), layout.shape[0]]
    if layout.names is None:
        # The robot's are octets. Newer Cyclones tell those from uint8, a kind that its own does not know.
        return getattr(types, "byte", types.uint8) if layout == np.uint8 else getattr(types, layout.name)
    return dds_struct(*_NAMES[layout], {name: dds_type(layout[name]) for name in layout.names})


def dds_struct(package: str, name: str, fields: dict[str, Any]) -> Any:
    made = make_idl_struct(name, f"{package}.msg.dds_.{name}", fields)
    return annotations.final(annotations.autoid("sequential")(made))


def take(reader: Any, most: int = 1) -> list[Any]:
    """Messages, without the notices that a writer has gone."""
    return [sample for sample in reader.take(most) if sample.sample_info.valid_data]


def to_message(record: np.ndarray) -> Any:
    def convert(value: Any, layout: np.dtype) -> Any:
        if layout.shape:
            return [convert(each, layout.base) for each in value.tolist()]
        if layout.names is None:
            return value
        return dds_type(layout)(*(convert(each, layout[place]) for place, each in enumerate(value)))

    return convert(record.item(), record.dtype)


def to_record(message: Any, layout: np.dtype) -> np.ndarray:
    def convert(value: Any, layout: np.dtype) -> Any:
        if layout.shape:
            return [convert(each, layout.base) for each in value]
        return tuple(convert(getattr(value, name), layout[name]) for name in layout.names) if layout.names else value

    record = np.zeros((), layout)  # so that its padding is zero
    record[()] = convert(message, layout)
    return record


class Network:
    """On the loopback interface, multicast is off and the only peer is this machine."""

    def __init__(self, interface: str, domain: int, command: np.dtype, state: np.dtype) -> None:
        general = f"<Interfaces><NetworkInterface name={quoteattr(interface)}/></Interfaces>"
        discovery = ""
        if interface in ("lo", "lo0"):
            general += "<AllowMulticast>false</AllowMulticast>"
            discovery = '<ParticipantIndex>auto</ParticipantIndex><Peers><Peer address="127.0.0.1"/></Peers>'
        settings = f"<General>{general}</General><Discovery>{discovery}</Discovery>"
        self.domain = Domain(domain, f'<CycloneDDS><Domain id="any">{settings}</Domain></CycloneDDS>')
        self.participant = DomainParticipant(domain)
        self.commands = Topic(self.participant, "rt/lowcmd", dds_type(command))
        self.states = Topic(self.participant, "rt/lowstate", dds_type(state))
        # Without IgnoreLocal, a driver would pass for its own listener, and for its own rival.
        self.only_newest = Qos(Policy.History.KeepLast(1), Policy.IgnoreLocal.Participant)
