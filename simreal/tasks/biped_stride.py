"""A first guess at a biped's walk: it steps as an inverted pendulum must, and its standing leg rights its trunk."""

import math

import numpy as np
import torch
from torch import Tensor

from simreal.tasks.stride import Legs, Moment, Stride

# These have no units, and come from a random search on the G1.
_STEP_GAIN = 0.85  # of the step that would cancel a velocity error at once
_LONGEST_STEP = 0.4  # of the height
_NARROWING = 0.45  # of the feet's distance at home: by more, and the legs would meet
_SWING_HASTE = 2.0  # a foot aims at its landing place from half way through its swing
_STANCE_YIELD = 0.65  # how far a standing leg's targets go along with the body above it
_RIGHTING_DAMPING = 0.4  # of the capture time
_TRUNK_MOMENTUM = 0.17  # of the height: what the trunk's turning adds to the pendulum's velocity
_WALKING_ANKLE_GAIN, _STANDING_ANKLE_GAIN = 0.7, 2.7
_SOLE = 0.1  # of the height: how far the centre of pressure may move
_HANDOVER, _BORNE_SHARE = 4, 0.85


class BipedStride(Stride):
    """Places are seen from above, from the centre of mass, with x along the heading: [worlds, feet, 2]."""

    def __init__(self, legs: Legs, swing_start: Tensor, swing_height: float, clock_hz: float) -> None:
        super().__init__(legs, swing_start, swing_height, clock_hz)
        self.at_home = torch.tensor(legs.offsets[:, :2]).float()
        self.home = torch.tensor(legs.home).float()
        self.to_travel = torch.tensor(legs.jacobians[:, :2]).flatten(0, 1).T.float()
        self.from_twists = torch.tensor(legs.inverses).flatten(0, 1).float()
        jacobians = legs.jacobians
        levers = jacobians[:, :2] / legs.height + np.stack([jacobians[:, 4], -jacobians[:, 3]], 1)
        self.to_shift_pressure = torch.tensor(legs.weight * levers * legs.compliance).flatten(0, 1).float()

    def targets(self, moment: Moment) -> Tensor:
        height, amplitude = self.legs.height, moment.amplitude[..., None]
        cycle = self.cycle(moment)[..., None]
        is_swinging = cycle < 0.5
        up = moment.up[:, None, :2]
        up_rate = torch.stack([-moment.spin[:, 1], moment.spin[:, 0]], 1)[:, None]
        velocity = moment.velocity[:, None, :2] - _TRUNK_MOMENTUM * height * up_rate
        angles = moment.qpos[:, self.legs.columns].float() - self.home
        travel = (angles @ self.to_travel).view(-1, 2, 2) + height * up

        progress = (2 * cycle).clamp(max=1)
        landing = self._landing(moment.command[:, None, :2], velocity, travel, progress)
        swinging = travel.lerp(landing, (_SWING_HASTE * progress).clamp(max=1))
        standing = _STANCE_YIELD * travel
        # A swinging leg turns against the trunk's tilt, and so hangs plumb. A standing one pushes the trunk back.
        righting = up + _RIGHTING_DAMPING * self.legs.capture_seconds * up_rate
        turn = righting.lerp(-up, amplitude * is_swinging)
        along = amplitude * torch.where(is_swinging, swinging, standing) + height * turn

        angle = 2 * math.pi * cycle
        lift = amplitude * is_swinging * (self.swing_height * angle.sin() - (up * self.at_home).sum(2, keepdim=True))
        lift = lift - along.square().sum(2, keepdim=True) / (2 * height)  # a leg that swings out gets no longer
        yaw = -angle.cos() * moment.command[:, None, 2:] / (4 * self.clock_hz)
        twists = torch.cat([along, lift, turn[..., 1:], -turn[..., :1], yaw], 2)

        load = (-_HANDOVER * moment.amplitude * (2 * math.pi * self.cycle(moment, lags=2)).sin()).softmax(1)
        pressure = load[..., None] * self._pressure_shift(moment, velocity, travel)
        bearing = _BORNE_SHARE * load @ self.to_bear_weight + pressure.flatten(1) @ self.to_shift_pressure
        return twists.flatten(1) @ self.from_twists + bearing

    def _landing(self, wanted: Tensor, velocity: Tensor, travel: Tensor, progress: Tensor) -> Tensor:
        """From home: short of the capture point by the offset of a steady walk (Khadiv et al., 2016)."""
        capture_seconds, step_seconds = self.legs.capture_seconds, 0.5 / self.clock_hz
        growth = math.exp(step_seconds / capture_seconds)
        time_left = step_seconds / capture_seconds * (1 - progress)
        over_stance = -(self.at_home + travel).flip(1)
        at_touchdown = capture_seconds * velocity * time_left.cosh() + over_stance * time_left.sinh()
        steady = wanted * step_seconds / 2 * (growth + 1) / (growth - 1)
        offset = wanted * step_seconds / (growth - 1) - self.at_home * torch.tensor([0, 2 / (growth + 1)])
        reach = _LONGEST_STEP * self.legs.height
        landing = (steady + _STEP_GAIN * (at_touchdown - steady) - offset - self.at_home).clamp(-reach, reach)
        outwards = self.at_home[:, 1:].sign()
        innermost = outwards * travel.flip(1)[..., 1:] - 2 * _NARROWING * self.at_home[:, 1:].abs()
        return torch.cat([landing[..., :1], outwards * (outwards * landing[..., 1:]).maximum(innermost)], 2)

    def _pressure_shift(self, moment: Moment, velocity: Tensor, travel: Tensor) -> Tensor:
        """The ankles brake a walk that is too fast, and at rest they keep the capture point between the feet."""
        capture_seconds, sole = self.legs.capture_seconds, _SOLE * self.legs.height
        capture_point = capture_seconds * velocity - (self.at_home + travel).mean(1, keepdim=True)
        excess = capture_seconds * (velocity - moment.command[:, None, :2]) * torch.tensor([1, 0])
        shift = torch.lerp(
            _STANDING_ANKLE_GAIN * capture_point, _WALKING_ANKLE_GAIN * excess, moment.amplitude[..., None]
        )
        return shift.clamp(-sole, sole)
