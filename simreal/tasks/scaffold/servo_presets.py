"""A hobby servo as it is: the firmware sets a duty by the error, which drives a DC motor through a gearbox."""

from typing import Any

import mujoco
import numpy as np
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from simreal._util import presets
from simreal._util.settings import Choice, Fraction, Settings, merge, parse, read_yaml, split_choice


class ServoPreset(Settings):
    summary: str = ""
    torque_constant: PositiveFloat
    resistance: PositiveFloat
    armature: PositiveFloat
    dry_friction: NonNegativeFloat
    damping: NonNegativeFloat
    load_friction: NonNegativeFloat = 0.0
    volts: PositiveFloat
    duty_per_p: PositiveFloat
    """For each radian of error, and each unit of the P register."""
    most_duty: Fraction = 1.0
    p: PositiveInt
    slew: NonNegativeFloat = 0.0
    """How fast the firmware moves its target, in rad/s. Zero is at once."""
    driver: dict[str, Any]

    @classmethod
    def named(cls, choice: Choice) -> "ServoPreset":
        name, changes = split_choice(choice)
        return parse(cls, merge(read_yaml(presets.find("servo", name)) if name else {}, changes), "servo")

    @property
    def kp(self) -> float:
        return self.p * self.duty_per_p * self.volts * self.torque_constant / self.resistance

    @property
    def kd(self) -> float:
        """Its own back-EMF."""
        return self.torque_constant**2 / self.resistance

    @property
    def stall_torque(self) -> float:
        return self.most_duty * self.volts * self.torque_constant / self.resistance

    @property
    def top_speed(self) -> float:
        return self.most_duty * self.volts / self.torque_constant

    @property
    def wired(self) -> dict[str, Any]:
        """Its driver, as a wiring has it."""
        per_p = {"kp_per_p": round(self.kp / self.p, 6), "rated_volts": self.volts, "emulated_volts": self.volts}
        return self.driver | (per_p if self.driver["name"] == "dynamixel" else {"emulated_volts": self.volts})

    def fit(self, actuator: mujoco.MjsActuator, joint: mujoco.MjsJoint) -> None:
        controller = np.round([self.kp, 0, self.kd, self.slew, 0, self.most_duty * self.volts], 5)
        motor = [self.torque_constant, 0], self.resistance
        actuator.set_to_dcmotor(*motor, controller=controller, ctrlspec=mujoco.mjtCtrlInput.mjINPUT_POS)
        joint.armature, joint.frictionloss, joint.damping[0] = self.armature, self.dry_friction, self.damping
