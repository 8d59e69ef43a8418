"""Asking a Unitree robot whether its own motion service has the motors: `CheckMode`, of the motion switcher."""

import json
import time
from contextlib import suppress
from typing import Any

import numpy as np
from cyclonedds.core import DDSException, Policy, Qos
from cyclonedds.idl import types
from cyclonedds.pub import DataWriter
from cyclonedds.sub import DataReader
from cyclonedds.topic import Topic

from simreal.runtime.drivers.unitree_dds import Network, dds_struct, dds_type, take

CHECK_MODE = 1001
_DEPTH = 8  # all clients share the two topics
QUEUED = Qos(Policy.History.KeepLast(_DEPTH))
_FIRST_PERIOD, _PERIOD = 0.1, 0.5  # a question is lost until each side has discovered the other


def _struct(name: str, /, **fields: Any) -> Any:
    return dds_struct("unitree_api", name, fields)


_BINARY = types.sequence[dds_type(np.dtype(np.uint8))]
Identity = _struct("RequestIdentity_", id=types.int64, api_id=types.int64)
Lease = _struct("RequestLease_", id=types.int64)
RequestPolicy = _struct("RequestPolicy_", priority=types.int32, noreply=bool)
RequestHeader = _struct("RequestHeader_", identity=Identity, lease=Lease, policy=RequestPolicy)
Request = _struct("Request_", header=RequestHeader, parameter=str, binary=_BINARY)
Status = _struct("ResponseStatus_", code=types.int32)
ResponseHeader = _struct("ResponseHeader_", identity=Identity, status=Status)
Response = _struct("Response_", header=ResponseHeader, data=str, binary=_BINARY)


def topics(network: Network) -> tuple[Any, Any]:
    """Of requests, and of responses."""
    return (
        Topic(network.participant, "rt/api/motion_switcher/request", Request),
        Topic(network.participant, "rt/api/motion_switcher/response", Response),
    )


class MotionSwitcher:
    """It only asks. Releasing the service would drop a robot that stands."""

    def __init__(self, network: Network) -> None:
        requests, responses = topics(network)
        self.requests = DataWriter(network.participant, requests, QUEUED)
        self.responses = DataReader(network.participant, responses, QUEUED)
        self.identity = Identity(time.monotonic_ns(), CHECK_MODE)
        self.due = 0.0
        self.service: str | None = None

    def poll(self) -> str | None:
        """Never waits. Returns the active service's name, which is empty if none is; or None before any answer."""
        for response in take(self.responses, _DEPTH):
            if response.header.identity == self.identity and response.header.status.code == 0:
                with suppress(ValueError, KeyError, TypeError):
                    self.service = str(json.loads(response.data)["name"])
        if time.monotonic() >= self.due:
            self.due = time.monotonic() + (_FIRST_PERIOD if self.service is None else _PERIOD)
            with suppress(DDSException):  # it is asked again
                self.requests.write(Request(RequestHeader(self.identity, Lease(0), RequestPolicy(0, False)), "{}", []))
        return self.service
