"""A G1's low-level DDS interface, on loopback, in a domain that no robot uses."""

from typing import Any

import numpy as np

from simreal.runtime.drivers import unitree_messages as messages
from simreal.runtime.drivers.unitree_hg import PITCH_AND_ROLL
from simreal.twins.emulators import unitree

_LOCKED_WAIST = 6


class Device(unitree.Device):
    faults = (*unitree.Device.faults, "machine", "linkage")
    command_layout = messages.HG_LOW_CMD
    state_layout = messages.HG_LOW_STATE

    def _add_own_fields(self) -> None:
        self.state["mode_machine"] = _LOCKED_WAIST if self.fault == "machine" else self.config.machines[0]
        self.state["mode_pr"] = self.fault == "linkage"
        self.state["motor_state"]["vol"][self.ids] = 50
        self.state["motor_state"]["motorstate"][self.ids[0]] = self.fault == "bits"

    def _has_right_header(self, command: np.ndarray) -> bool:
        is_for_this_build = self.config.simulator or command["mode_machine"] == self.config.machines[0]
        return bool(is_for_this_build and command["mode_pr"] == PITCH_AND_ROLL)

    def corrupt(self, message: Any, is_partial: bool) -> Any:
        """It has no count of lost replies, so a partial state is one that fails its checksum."""
        return super().corrupt(message, is_partial=False)
