"""The low-level DDS interface of Unitree's G1."""

import numpy as np
from pydantic import Field

from simreal.runtime.drivers import unitree_messages as messages
from simreal.runtime.drivers.base import State, decode_faults
from simreal.runtime.drivers.unitree import Unitree, UnitreeConfig

PITCH_AND_ROLL = 0  # as `mode_pr`. With 1, ankles and waist are commanded by the two motors of their linkages
_BUILDS = {
    "23 joints": (1, 4, 10),
    "29 joints": (2, 5, 11, 13, 15),
    "a locked waist": (3, 6, 12, 14, 16),
    "arms alone": (9,),
}


class UnitreeHgConfig(UnitreeConfig):
    machines: list[int] = Field(min_length=1)
    """The values of `mode_machine` that this wiring is for. Each is one build of the robot."""


class UnitreeHg(Unitree):
    Config = UnitreeHgConfig
    config: UnitreeHgConfig
    command_layout = messages.HG_LOW_CMD
    state_layout = messages.HG_LOW_STATE
    wiring_name = "g1"
    how_to_rest = "Hang the robot up"

    def _fill_header(self, first_state: np.ndarray) -> None:
        """The robot ignores a command that does not name its build."""
        self.command["mode_pr"] = PITCH_AND_ROLL
        self.command["mode_machine"] = first_state["mode_machine"]

    def _voltage(self, record: np.ndarray) -> np.ndarray:
        return record["motor_state"]["vol"][self.ids].astype(float)

    def _add_motor_health(self, state: State, record: np.ndarray) -> None:
        motors = record["motor_state"][self.ids]
        state.temperature = motors["temperature"].max(1).astype(float)  # of the casing, and of the winding
        state.faults += decode_faults(self.joints, motors["motorstate"].tolist(), {})
        if (machine := int(record["mode_machine"])) not in self.config.machines:
            build = next((f"has {name}" for name, values in _BUILDS.items() if machine in values), "we do not know")
            state.faults.append(
                f"its mode_machine is {machine}, a build that {build}. This wiring is for driver.machines="
                f"{self.config.machines}"
            )
        elif machine != self.command["mode_machine"]:
            state.faults.append(f"its mode_machine has changed to {machine}")
        if record["mode_pr"] != PITCH_AND_ROLL:
            state.faults.append("it reports the motors of its ankles and waist, and not their pitch and roll (mode_pr)")
