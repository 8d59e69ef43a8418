"""Nonlinear least squares: the maximum a posteriori parameters by Gauss-Newton, and a Gaussian about them.

A window's measured start is noisy, and its velocity often late. Taken as true, it would bias the fit. So each start
is an unknown too. It touches only its own window, which lets a Schur complement remove it from every step.
"""

from typing import NamedTuple

import numpy as np

from simreal.sysid.identification.posterior import Posterior, bounded_minimum, error_scale
from simreal.sysid.identification.replay import Replay
from simreal.sysid.identification.unknowns import Unknowns

_FINITE_STEP = 1e-5  # in prior stds. A larger step's truncation error would pass for information
# A poor first guess drifts so far in a whole window that its gradient misleads.
_STAGES = {0.3: 4, 1.0: 25}  # share of each window: maximum steps
_TRIALS = [(0, 1), (0, 0.4), (10, 1), (300, 1), (1e4, 0.5), (0, 0.1)]  # Levenberg-Marquardt damping, step size
_MIN_GAIN = 0.3  # a gain in log probability
_INTEGRATOR_ERROR, _MIN_STD = 0.01, 0.001  # of a value; in prior stds
_PRIOR_WEIGHT = 5  # the prior's width counts for as much as this many measured parameters
_WIDEST_SPREAD = 2.0


class _NormalEquations(NamedTuple):
    """The cost's gradient and Gauss-Newton Hessian, with the initial states eliminated."""

    gradients: np.ndarray
    """[windows, unknowns]."""
    hessian: np.ndarray
    start_step: np.ndarray
    start_sensitivity: np.ndarray
    """How the best starts move with the unknowns."""


def fit_least_squares(replay: Replay, first_guess: np.ndarray | None = None) -> Posterior:
    point = np.zeros(len(replay.unknowns)) if first_guess is None else first_guess
    starts = np.zeros_like(replay.windows.start)
    speed = replay.windows.speed.clip(1e-2)
    start_std = np.array([0.003 * speed + 1e-3, 0.1 * speed])
    for share, max_steps in (_STAGES if first_guess is None else {1.0: _STAGES[1.0]}).items():
        stage = replay.of(replay.windows.beginnings(share)) if share < 1 else replay
        for _ in range(max_steps):
            errors, by_unknown, by_start = _jacobians(stage, point, starts, start_std)
            scale = error_scale(errors, replay.windows)
            equations = _eliminate_starts(errors / scale, starts, by_unknown / scale, by_start / scale)
            trials = [_step(replay.unknowns, equations, point, starts, *trial) for trial in _TRIALS]
            points, offsets = map(np.array, zip(*trials, strict=True))
            costs = [*map(_cost, stage.errors(points, offsets * start_std) / scale, points, offsets)]
            gain = _cost(errors / scale, point, starts) - min(costs)
            if gain > 0:
                point, starts = trials[int(np.argmin(costs))]
            if gain < _MIN_GAIN:
                break

    return _posterior(replay, point, equations)


def _posterior(replay: Replay, point: np.ndarray, equations: _NormalEquations) -> Posterior:
    unknowns, identity = replay.unknowns, np.eye(len(point))
    # Empirical Bayes (MacKay, 1992): the model is about as far off in what the data cannot show as in what it can.
    measured = len(point) - np.trace(np.linalg.inv(equations.hessian + identity))
    spread = min(np.sqrt((_PRIOR_WEIGHT + point @ point) / (_PRIOR_WEIGHT + measured)), _WIDEST_SPREAD)
    inverse = np.linalg.inv(equations.hessian + identity / spread**2)
    # A sandwich estimate: the scatter of the windows' gradients shows what the noise model has missed.
    scatter = (equations.gradients - equations.gradients.mean(0)) @ inverse
    is_delay = np.equal(unknowns.names, "action_delay")  # which is known no better than half a step
    least = np.where(is_delay, replay.model.opt.timestep / 2, _INTEGRATOR_ERROR * np.abs(unknowns.values(point)))
    covariance = inverse + scatter.T @ scatter + np.diag((least / unknowns.prior_std + _MIN_STD) ** 2)
    return Posterior(point, covariance, equations.hessian, float(spread))


def _cost(*parts: np.ndarray) -> float:
    return sum(float(np.square(part).sum()) for part in parts) / 2


def _jacobians(
    replay: Replay, point: np.ndarray, starts: np.ndarray, start_std: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The errors, and their finite-difference Jacobians with respect to the unknowns and the initial states.

    Limbs on a fixed base do not move each other, so one replay serves an unknown of each.
    """
    unknowns = replay.unknowns
    size = len(point)
    trees = np.concatenate([[each.tree for each in unknowns.each], unknowns.joint_tree, unknowns.joint_tree])
    run = np.array([(trees[:index] == tree).sum() for index, tree in enumerate(trees)])
    run[trees < 0] += run[trees >= 0].max() + 1
    sign = np.where(point + _FINITE_STEP > unknowns.high, -1, 1)
    change = _FINITE_STEP * np.concatenate([sign, np.ones(start_std.size)])
    changes = np.zeros((run.max() + 2, len(trees)))
    changes[run + 1, np.arange(len(trees))] = change

    offsets = (starts + changes[:, size:].reshape(-1, 1, *start_std.shape)) * start_std
    errors = replay.errors(point + changes[:, :size], offsets)
    moves = (trees[:, None] == unknowns.joint_tree) | (trees[:, None] < 0)
    jacobian = (errors[run + 1] - errors[0]) * (moves / change[:, None])[:, None, None]
    return errors[0], jacobian[:size], jacobian[size:]


def _eliminate_starts(errors: np.ndarray, starts: np.ndarray, *jacobians: np.ndarray) -> _NormalEquations:
    count = len(errors)
    residual = errors.reshape(count, -1, 1)
    a, b = (each.reshape(len(each), count, -1).transpose(1, 0, 2) for each in jacobians)
    own = b @ b.mT + np.eye(b.shape[1])
    mixed = a @ b.mT
    start_step = -np.linalg.solve(own, b @ residual + starts.reshape(count, -1, 1))
    start_sensitivity = -np.linalg.solve(own, mixed.mT)
    gradients = (a @ residual + mixed @ start_step)[..., 0]
    values, axes = np.linalg.eigh((a @ a.mT + mixed @ start_sensitivity).sum(0))
    hessian = axes * values.clip(0) @ axes.T  # rounding can leave it slightly indefinite
    return _NormalEquations(gradients, hessian, start_step[..., 0], start_sensitivity)


def _step(
    unknowns: Unknowns, equations: _NormalEquations, point: np.ndarray, starts: np.ndarray, damping: float, size: float
) -> tuple[np.ndarray, np.ndarray]:
    hessian = equations.hessian + (1 + damping + 1e-12 * np.trace(equations.hessian)) * np.eye(len(point))
    step = bounded_minimum(hessian, equations.gradients.sum(0) + point, unknowns.low - point, unknowns.high - point)
    start_step = (equations.start_step + equations.start_sensitivity @ step).reshape(starts.shape)
    return point + size * step, starts + size * start_step
