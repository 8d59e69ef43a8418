"""A domain is one flat vector of all the numbers that a table draws. This is the space of them."""

import numpy as np
from scipy.special import ndtr, ndtri

from simreal.randomization.parameters import Parameter


class DomainSpace:
    """Samplers choose quantiles in [0, 1]. Uniform ones give each entry the distribution that the table asks for."""

    def __init__(self, parameters: list[Parameter]) -> None:
        self.parameters = parameters
        sizes = np.array([parameter.size for parameter in parameters], dtype=int)
        self.size = int(sizes.sum())
        self.spans = {
            each.name: slice(end - each.size, end) for each, end in zip(parameters, sizes.cumsum(), strict=True)
        }
        self.owner = np.arange(len(parameters)).repeat(sizes)
        """For each number, the index of its entry."""
        entries = [parameters[index].entry for index in self.owner]
        self.low, self.high = np.array([entry.range for entry in entries]).reshape(-1, 2).T
        self.drawn_once = np.array([entry.when == "start" for entry in entries], dtype=bool)
        kinds = np.array([entry.distribution for entry in entries])
        self.logarithmic = np.flatnonzero(kinds == "log_uniform")
        self.normal = np.flatnonzero((kinds == "normal") & (self.low < self.high))
        normals = [entries[index] for index in self.normal]
        self.mean = np.array([sum(entry.range) / 2 if entry.mean is None else entry.mean for entry in normals])
        self.std = np.array([entry.std or (entry.range[1] - entry.range[0]) / 4 for entry in normals])

    def at(self, quantiles: np.ndarray) -> np.ndarray:
        """[count, size] domains, by each distribution's inverse CDF."""
        domains = self.low + quantiles * (self.high - self.low)
        if len(columns := self.logarithmic):
            domains[:, columns] = self.low[columns] * (self.high[columns] / self.low[columns]) ** quantiles[:, columns]
        if len(columns := self.normal):
            first, last = (ndtr((end[columns] - self.mean) / self.std) for end in (self.low, self.high))
            domains[:, columns] = self.mean + self.std * ndtri(first + quantiles[:, columns] * (last - first))
        return domains.clip(self.low, self.high)

    def scale(self, domains: np.ndarray) -> np.ndarray:
        """To [-1, 1] over each range, as networks see them."""
        return (2 * domains - self.low - self.high) / np.where(self.high > self.low, self.high - self.low, 1)

    def nominal_quantiles(self) -> np.ndarray:
        """For each entry, the quantile that comes nearest to leaving the model as it is."""
        levels = np.linspace(0, 1, 201)
        values = self.at(levels[:, None].repeat(self.size, 1))
        return np.array(
            [levels[np.abs(values[:, self.spans[each.name].start] - each.neutral).argmin()] for each in self.parameters]
        )
