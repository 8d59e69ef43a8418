"""The result of a fit: a Gaussian posterior over the unknowns, in standard deviations of their prior."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.optimize import lsq_linear

from simreal.sysid.identification.windows import Windows

Z_90 = 1.645
_MAX_PINNED_STD = 0.5  # of the prior's spread
_WEAK_PRIOR = 1e-2
_MIN_RELATIVE_ERROR = 0.005  # of the motion: no model of a real robot errs by less


@dataclass(frozen=True)
class Posterior:
    mean: np.ndarray
    covariance: np.ndarray
    information: np.ndarray
    """The precision that the data gives, without the prior's."""
    spread: float = 1.0
    """By how much the prior's width was scaled, to suit the data."""

    @property
    def std(self) -> np.ndarray:
        return np.sqrt(self.covariance.diagonal())

    def widened(self, factor: float) -> "Posterior":
        """As if the errors had been `factor` times as large."""
        prior = np.eye(len(self.mean)) / self.spread**2
        precision = (np.linalg.inv(self.covariance) + (factor**2 - 1) * prior) / factor**2
        return Posterior(self.mean, np.linalg.inv(precision), self.information / factor**2, self.spread)

    def unidentifiable(self) -> dict[int, list[int]]:
        """The unknowns that the data alone cannot pin down, each with those that can make up for it."""
        alone = np.linalg.inv(self.information + _WEAK_PRIOR * np.eye(len(self.mean)))
        std = np.sqrt(alone.diagonal())
        is_weak = std > _MAX_PINNED_STD
        matters = self.information.diagonal() > 1 / _MAX_PINNED_STD**2
        correlation = (np.abs(alone) / np.outer(std, std) - np.eye(len(std))) * is_weak
        closest = {index: np.argsort(-correlation[index])[:3] for index in np.flatnonzero(is_weak).tolist()}
        return {i: others[matters[i] & (correlation[i, others] > 0.1)].tolist() for i, others in closest.items()}


def bounded_minimum(hessian: np.ndarray, gradient: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Minimizes x · hessian · x / 2 + gradient · x between the bounds."""
    root = cholesky(hessian)
    return lsq_linear(root, -solve_triangular(root, gradient, trans="T"), (low, high), method="bvls").x


def error_scale(errors: np.ndarray, windows: Windows) -> np.ndarray:
    """[windows, 1, joints]: what to divide errors by, for their squares to count as independent evidence.

    A window's errors are autocorrelated, which lowers its effective sample size. One that fits far worse than
    the others, as when a hand touched the robot, counts for less, as under Student's t.
    """
    least = _MIN_RELATIVE_ERROR * windows.position.std(1).mean(0) + 1e-5
    squares = np.square(errors).mean(1, keepdims=True) + least**2
    usual = np.minimum(squares, 10 * np.median(squares, axis=0)).mean(0)
    shapes = errors / np.sqrt(squares)
    count = errors.shape[1]
    by_lag = np.array([(shapes[:, lag:] * shapes[:, :-lag]).sum(1).mean(0) / count for lag in range(1, count)])
    correlation_time = 1 + 2 * (by_lag * np.cumprod(by_lag > 0, axis=0)).sum(0)
    return np.sqrt(correlation_time * (3 * usual + squares) / 4)
