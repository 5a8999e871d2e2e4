"""Platt scaling."""

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit

FIRMNESS = np.array([10.0, 1.0])
"""How firmly slope and intercept are held at 1 and 0, so that a few rows cannot move them far."""


def fit_platt(log_odds: NDArray, labels: NDArray, keep_negatives: float = 1) -> tuple[float, float]:
    """The slope and intercept that turn a model's log-odds into those of these rows.

    A model that saw only a share w of the negatives overstates the odds by 1/w. That correction
    is the starting point, and is part of the result.
    """
    correction = np.log(keep_negatives)
    x = np.stack([log_odds + correction, np.ones(len(log_odds))]).astype(float)
    identity = np.array([1.0, 0.0])

    def loss(theta: NDArray) -> tuple[float, NDArray]:
        z, pull = theta @ x, FIRMNESS * (theta - identity)
        value = (np.logaddexp(0, z) - labels * z).sum() + pull @ (theta - identity) / 2
        return value, x @ (expit(z) - labels) + pull

    # The slope stays positive: calibration must not turn a ranking round.
    slope, intercept = minimize(loss, identity, jac=True, bounds=[(0.01, None), (None, None)]).x
    return float(slope), float(intercept + slope * correction)
