"""Samplers own the distribution over domains. A domain is one flat vector of all drawn numbers."""

import numpy as np
from scipy.special import ndtr, ndtri

from simreal.randomization.parameters import Parameter


class UniformSampler:
    """Draws every entry from the fixed distribution that the table gives it."""

    def __init__(self, parameters: list[Parameter]) -> None:
        entries = [parameter.entry for parameter in parameters for _ in range(parameter.size)]
        self.low, self.high = np.array([entry.range for entry in entries]).reshape(-1, 2).T
        kinds = np.array([entry.distribution for entry in entries])
        self.logarithmic = np.flatnonzero(kinds == "log_uniform")
        self.normal = np.flatnonzero((kinds == "normal") & (self.low < self.high))
        normals = [entries[index] for index in self.normal]
        self.mean = np.array([sum(entry.range) / 2 if entry.mean is None else entry.mean for entry in normals])
        self.std = np.array([entry.std or (entry.range[1] - entry.range[0]) / 4 for entry in normals])

    def sample(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """[count, size], by each distribution's inverse CDF."""
        quantile = rng.random((count, len(self.low)))
        domains = self.low + quantile * (self.high - self.low)
        if len(columns := self.logarithmic):
            domains[:, columns] = self.low[columns] * (self.high[columns] / self.low[columns]) ** quantile[:, columns]
        if len(columns := self.normal):
            first, last = (ndtr((end[columns] - self.mean) / self.std) for end in (self.low, self.high))
            domains[:, columns] = self.mean + self.std * ndtri(first + quantile[:, columns] * (last - first))
        return domains.clip(self.low, self.high)
