"""What stands between a policy and a robot: it faults on a state that is unsafe, and clamps every command."""

import math
from typing import Any

import numpy as np

from simreal.runtime import attitude
from simreal.runtime.drivers.base import Command, State
from simreal.runtime.faults import Fault
from simreal.runtime.wiring import Wiring
from simreal.spec.interface import UNBOUNDED, Interface

OVERSPEED = 1.5  # of max_speed
_START_MARGIN = 0.5  # rad: a limp robot rests on its stops, which lie beyond its range


def readings_of(state: State) -> dict[str, np.ndarray]:
    own = {"joint_pos": state.position, "joint_vel": state.velocity}
    imu = {"gyro": state.gyro, "orientation": state.orientation}
    return state.external | own | {name: values for name, values in imu.items() if values is not None}


def sent_of(command: Command, is_servo: bool, is_wheel: np.ndarray) -> np.ndarray:
    """For each joint: its target, speed or effort."""
    if is_wheel.any():
        return np.where(is_wheel, command.speed_and_effort()[0], command.position)
    return command.position if is_servo else command.effort


class Guard:
    """Its arrays are in the wiring's order of joints. `outputs` has the place there of each of the controller's."""

    def __init__(self, wiring: Wiring, interface: Interface) -> None:
        self.wiring = wiring
        self.limits = wiring.guard
        self.dt = interface.dt
        self.joints = list(wiring.joints)
        self.outputs = [self.joints.index(name) for name in interface.outputs.names]
        self.driven = wiring.each("driven") > 0
        self.is_servo = wiring.accepts == "position"
        self.is_wheel = wiring.each("wheel") > 0
        self.nothing = self.spread(0)
        self.kp = self.spread(interface.outputs.kp) * self.is_servo
        self.kd = self.spread(interface.outputs.kd) * self.is_servo
        self.range = wiring.each("range", (-math.inf, math.inf)).T
        self.lowest, self.highest = self.range
        self.max_speed, self.max_effort = wiring.each("max_speed"), wiring.each("max_effort")
        self.max_step = np.minimum(wiring.each("max_step"), self.max_effort / np.maximum(self.kp, 1e-9))
        leads = self.spread(interface.outputs.max_lead or 0)
        self.grip = leads * (leads < UNBOUNDED)
        """How far from its target a servo may stall for good."""
        self.clip_gravity = np.array(interface.clip_gravity or [(0.0, 0.0, -1.0)])
        self.frame = 0
        """Of a tracker's clip. Tilt is measured from the attitude there."""
        self.target = self.nothing
        self.tracking_error = self.nothing
        """How far each servo is from where it would be sent, were there no limit on that distance."""

    def spread(self, by_output: Any) -> np.ndarray:
        by_joint = np.zeros(len(self.joints))
        by_joint[self.outputs] = by_output
        return by_joint

    def admit(self, state: State) -> None:
        """Let servos start somewhat outside their range. It closes in behind them as the ramp brings them in."""
        low, high = self.range
        margin = np.minimum(_START_MARGIN, (high - low) / 4) * (self.driven & self.is_servo)
        is_near = (state.position >= low - margin) & (state.position <= high + margin)
        self.lowest = np.where(is_near, np.minimum(low, state.position), low)
        self.highest = np.where(is_near, np.maximum(high, state.position), high)

    def inspect(self, state: State, has_torque: bool = False) -> None:
        limits = self.limits
        if state.faults:
            raise Fault("; ".join(state.faults))
        for name, values in readings_of(state).items():
            if not np.isfinite(values).all():
                raise Fault(f"the reading {name} is not finite")
        beyond = np.maximum(self.lowest - state.position, state.position - self.highest)
        if (beyond > limits.range_margin).any():
            place = int(beyond.argmax())
            low, high = self.range[:, place]
            raise Fault(
                f"{self.joints[place]} is at {state.position[place]:.3g}, outside its range, {low:g} to {high:g}"
            )
        speed = np.abs(state.velocity)
        is_slow_enough = speed <= OVERSPEED * self.max_speed
        self._require(is_slow_enough, speed / self.max_speed, "is too fast, at {:.2f} times its max_speed")
        if state.temperature is not None:
            self._require(state.temperature <= limits.max_temperature, state.temperature, "is too hot, at {:.0f} °C")
        if state.voltage is not None and limits.voltage:
            is_inside = (limits.voltage[0] <= state.voltage) & (state.voltage <= limits.voltage[1])
            self._require(is_inside, state.voltage, "has {:.1f} V, outside guard.voltage")
        if state.enabled is not None and has_torque:
            self._require(state.enabled | ~self.driven, state.position, "has stopped by itself")
        if self.wiring.imu:
            if state.orientation is None or abs(np.linalg.norm(state.orientation) - 1) > 0.05:
                raise Fault("the IMU's orientation is not a unit quaternion")
            down = self.clip_gravity[min(self.frame, len(self.clip_gravity) - 1)]
            if (tilt := attitude.tilt_degrees(state.orientation, down)) > limits.max_tilt_degrees:
                raise Fault(f"the robot is tilted by {tilt:.0f}°" + " against its clip" * (len(self.clip_gravity) > 1))

    @property
    def is_in_clip(self) -> bool:
        return 0 < self.frame < len(self.clip_gravity)

    def refuse_jump(self, before: State, state: State, seconds: float) -> None:
        """As when an encoder wraps around, which only a wheel's may."""
        jump = np.abs(state.position - before.position) * ~self.is_wheel
        most = OVERSPEED * self.max_speed * (seconds + self.dt) + self.limits.range_margin
        self._require(jump <= most, jump, "has jumped by {:.3g}")

    def _require(self, is_fine: np.ndarray, values: np.ndarray, complaint: str) -> None:
        if not is_fine.all():
            place = int(is_fine.argmin())
            raise Fault(f"{self.joints[place]} {complaint.format(values[place])}")

    def at_rest(self, state: State) -> Command:
        """The command that changes nothing. Targets move on from here."""
        self.target = state.position
        return Command(state.position, self.kp, self.kd, self.nothing)

    def limit(self, output: np.ndarray, state: State) -> Command:
        if not np.isfinite(output).all():
            raise Fault("the policy's output is not finite")
        wanted, position = self.spread(output), state.position
        if self.is_servo:
            wheels_effort = self._turn_wheels(wanted, state)
            is_placed = self.driven & ~self.is_wheel
            reach = self.max_speed * self.dt
            wanted = wanted.clip(self.lowest, self.highest)
            target = wanted.clip(self.target - reach, self.target + reach)
            is_held_back = np.abs(target - position) >= self.max_step
            self.tracking_error = (np.where(is_held_back, wanted, target) - position) * is_placed
            self.target = np.where(is_placed, target.clip(position - self.max_step, position + self.max_step), position)
            self.lowest = np.minimum(self.target, position).clip(self.lowest, self.range[0])
            self.highest = np.maximum(self.target, position).clip(self.range[1], self.highest)
            return Command(self.target, self.kp, self.kd, wheels_effort)
        may_rise = (position < self.highest) & (state.velocity < self.max_speed)
        may_fall = (position > self.lowest) & (state.velocity > -self.max_speed)
        effort = wanted.clip(np.where(may_fall, -self.max_effort, 0), np.where(may_rise, self.max_effort, 0))
        return Command(position, self.nothing, self.nothing, effort)

    def _turn_wheels(self, wanted: np.ndarray, state: State) -> np.ndarray:
        """Their efforts, for speeds that are within the limit, and near enough to the present ones for their torque."""
        if not self.is_wheel.any():
            return self.nothing
        present = self.kd * state.velocity
        effort = self.kd * wanted.clip(-self.max_speed, self.max_speed)
        return effort.clip(present - self.max_effort, present + self.max_effort) * self.is_wheel

    def sent(self, command: Command) -> np.ndarray:
        """A command, as an output of the controller's."""
        return sent_of(command, self.is_servo, self.is_wheel)[self.outputs]

    def stopping(self, last_sound: State) -> Command | None:
        if self.wiring.stop == "damp":
            damping = np.where(self.is_wheel, self.kd, self.spread(self.limits.damping))  # more would shake a wheel
            return Command(last_sound.position, self.nothing, damping, self.nothing)
        if self.wiring.stop != "hold":
            return None
        grip = (self.target - last_sound.position).clip(-self.grip, self.grip)  # or what it holds would drop
        return self.at_rest(last_sound)._replace(position=last_sound.position + grip)
