"""A Go2's low-level DDS interface, on loopback, in a domain that no robot uses."""

import json
import os
import time
from typing import Any

import numpy as np
from cyclonedds.pub import DataWriter
from cyclonedds.sub import DataReader

from simreal.runtime.drivers import unitree_dds as dds
from simreal.runtime.drivers import unitree_messages as messages
from simreal.runtime.drivers import unitree_motion as motion
from simreal.twins.emulators.base import FAULTS, Emulator

_PERIOD = 0.004
_BUTTONS = {"select": messages.SELECT, "chord": messages.L2 | messages.B}
_REMOTE_HEADER = (0x55, 0x51)
_KNEE = 2


class Device(Emulator):
    """With `driver.simulator`, its states are as bare as those of Unitree's simulator in Python."""

    faults = (*FAULTS, *_BUTTONS, "remote", "service", "switcher", "sender", "motor")
    command_layout = messages.LOW_CMD
    state_layout = messages.LOW_STATE

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.address = {"interface": "lo", "domain": 1 + os.getpid() % 100}
        self.network = network = dds.Network(**self.address, command=self.command_layout, state=self.state_layout)
        self.commands = DataReader(network.participant, network.commands, network.only_newest)
        self.states = DataWriter(network.participant, network.states, network.only_newest)
        self.rival = DataWriter(network.participant, network.commands, network.only_newest)
        requests, responses = motion.topics(network)
        self.requests = DataReader(network.participant, requests, motion.QUEUED)
        self.responses = DataWriter(network.participant, responses, motion.QUEUED)
        self.due = 0.0
        self.state = np.zeros((), self.state_layout)
        self.obeyed = 0

    def listen(self, seconds: float) -> None:
        time.sleep(max(0.0, min(seconds, self.due - time.monotonic())))
        for sample in dds.take(self.commands):
            self._obey(dds.to_record(sample, self.command_layout))
        if self.fault == "motor":
            self.rig.is_on[min(_KNEE, len(self.ids) - 1)] = False
        if time.monotonic() < self.due:
            return
        self.due = max(self.due + _PERIOD, time.monotonic())
        for request in dds.take(self.requests):
            self._answer(request.header.identity)
        if self.fault == "sender":
            self.rival.write(dds.to_message(np.zeros((), self.command_layout)))
        self._measure()
        if not self.config.simulator:
            self._add_health()
        self.send(dds.to_message(self.state))

    def _measure(self) -> None:
        sensed, state = self.sense(), self.state
        for name, values in zip(("q", "dq", "tau_est"), sensed[:3], strict=True):
            state["motor_state"][name][self.ids] = values
        state["imu_state"]["gyroscope"], state["imu_state"]["quaternion"] = sensed[3:]
        state["wireless_remote"][messages.BUTTONS] = list(_BUTTONS.get(self.fault, 0).to_bytes(2, "little"))

    def _add_health(self) -> None:
        state = self.state
        state["tick"] = int(1000 * time.monotonic()) % 2**32
        state["wireless_remote"][:2] = 0 if self.fault == "remote" else _REMOTE_HEADER
        state["motor_state"]["temperature"] = 30
        state["motor_state"]["mode"][self.ids] = self.rig.is_on
        self._add_own_fields()
        state["crc"] = dds.checksum(state)

    def _add_own_fields(self) -> None:
        """Those that differ between the maker's families of robots."""
        self.state["head"] = (0xFE, 0xEF)
        self.state["power_v"] = 29.5
        self.state["motor_state"]["reserve"][self.ids[0], 0] = self.fault == "bits"

    def _has_right_header(self, command: np.ndarray) -> bool:
        return [*command["head"], command["level_flag"]] == [0xFE, 0xEF, 0xFF]

    def _answer(self, identity: Any) -> None:
        if identity.api_id == motion.CHECK_MODE and not self.config.simulator and self.fault != "switcher":
            mode = json.dumps({"form": "0", "name": "normal" if self.fault == "service" else ""})
            self.responses.write(motion.Response(motion.ResponseHeader(identity, motion.Status(0)), mode, []))

    def _obey(self, command: np.ndarray) -> None:
        if self._has_right_header(command) and command["crc"] == dds.checksum(command):
            self.rig.advance()
            motors = command["motor_cmd"][self.ids]
            self.rig.is_on[:] = motors["mode"] == 1
            self.rig.law[:] = [motors[name] for name in ("q", "kp", "kd", "tau")]
            self.rig.effort += motors["kd"] * motors["dq"]
            self.obeyed += 1

    def status(self) -> dict[str, Any]:
        return super().status() | {"obeyed": self.obeyed}

    def transmit(self, message: Any) -> None:
        self.states.write(message)

    def corrupt(self, message: Any, is_partial: bool) -> Any:
        """A message arrives whole or not at all. What can be partial is the robot's own round of its motors."""
        if is_partial:
            self.state["motor_state"]["lost"][self.ids[0]] += 1
            self.state["crc"] = dds.checksum(self.state)
            return dds.to_message(self.state)
        message.motor_state[self.ids[0]].q += 1
        return message

    def close(self) -> None:
        for entity in ("commands", "states", "rival", "requests", "responses", "network"):
            vars(self).pop(entity, None)
