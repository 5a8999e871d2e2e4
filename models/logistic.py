"""Logistic regression with a penalty around given weights, and Platt scaling as a case of it."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.optimize import minimize
from scipy.special import expit

FIRMNESS = np.array([10.0, 1.0])
"""How firmly slope and intercept are held at 1 and 0, so that a few rows cannot move them far."""


def fit_logistic(
    x: Any,
    labels: NDArray,
    centre: NDArray,
    strength: ArrayLike,
    start: NDArray | None = None,
    weight: ArrayLike = 1,
    **solver: Any,
) -> NDArray:
    """The weights that minimise summed log loss + strength / 2 * |weights - centre|^2.

    `x` is a dense or sparse (rows, weights) matrix.
    """

    def loss(weights: NDArray) -> tuple[float, NDArray]:
        z, pull = x @ weights, strength * (weights - centre)
        value = (weight * (np.logaddexp(0, z) - labels * z)).sum() + (
            pull * (weights - centre)
        ).sum() / 2
        return value, (weight * (expit(z) - labels)) @ x + pull

    first = centre if start is None else start
    return np.asarray(minimize(loss, first, method="L-BFGS-B", jac=True, tol=1e-7, **solver).x)


def fit_platt(log_odds: NDArray, labels: NDArray, keep_negatives: float = 1) -> tuple[float, float]:
    """The slope and intercept that turn a model's log-odds into those of these rows.

    A model that saw only a share w of the negatives overstates the odds by 1/w. That correction
    is the starting point, and is part of the result.
    """
    correction = np.log(keep_negatives)
    x = np.column_stack([log_odds + correction, np.ones(len(log_odds))])
    rising = [(0.01, None), (None, None)]  # Calibration must not turn a ranking round.
    slope, intercept = fit_logistic(x, labels, np.array([1.0, 0.0]), FIRMNESS, bounds=rising)
    return float(slope), float(intercept + slope * correction)
