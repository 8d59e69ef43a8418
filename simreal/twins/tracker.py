"""What stands between a twin's external inputs and the truth: a tracker's noise, bias, delay and dropouts."""

from collections import deque

import mujoco
import numpy as np
from pydantic import Field, NonNegativeFloat

from simreal._util.settings import Settings

Readings = dict[str, np.ndarray]


class TrackerConfig(Settings):
    noise: NonNegativeFloat = 0.001
    bias: NonNegativeFloat = 0.003
    """The most, along each axis."""
    turn_noise: NonNegativeFloat = 0.03
    delay: float = Field(default=0.08, ge=0, le=10)
    dropouts_per_second: NonNegativeFloat = 0.5
    dropout_seconds: NonNegativeFloat = 0.4
    """The longest. Meanwhile, the last reading stands."""


class Tracker:
    def __init__(self, config: TrackerConfig, dt: float, rng: np.random.Generator) -> None:
        self.config, self.dt, self.rng = config, dt, rng
        self.under_way: deque[Readings] = deque(maxlen=round(config.delay / dt) + 1)
        self.biases: Readings = {}
        self.last: Readings = {}
        self.lost_for = 0.0

    def read(self, truth: Readings) -> Readings:
        """Once in each period."""
        config, rng = self.config, self.rng
        self.under_way.append(truth)
        self.lost_for -= self.dt
        if self.lost_for <= 0:
            self.last = {name: self._measured(name, values.copy()) for name, values in self.under_way[0].items()}
            self.lost_for = rng.uniform(0, config.dropout_seconds) * (
                rng.random() < config.dropouts_per_second * self.dt
            )
        return dict(self.last)

    def _measured(self, name: str, values: np.ndarray) -> np.ndarray:
        config, rng = self.config, self.rng
        if name.endswith("orientation") and len(values) == 4:
            mujoco.mju_quatIntegrate(values, rng.normal(0, config.turn_noise, 3), 1)
            return values
        bias = self.biases.setdefault(name, rng.uniform(-config.bias, config.bias, len(values)))
        return values + bias + rng.normal(0, config.noise, len(values))
