"""Ratios of sums over independent units, and their intervals."""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class Estimate(NamedTuple):
    value: float
    low: float
    high: float

    @classmethod
    def around(cls, value: float, variance: float, confidence: float) -> "Estimate":
        """Data with no spread, such as no click at all, give no interval."""
        half = quantile(confidence) * math.sqrt(variance) if variance > 0 else math.nan
        return cls(float(value), float(value - half), float(value + half))


def quantile(confidence: float) -> float:
    return NormalDist().inv_cdf((1 + confidence) / 2)


def level(confidence: float, comparisons: int = 1, look: int = 1, looks: int = 1) -> float:
    """The level at which each of several intervals is drawn, so that all hold at `confidence`.

    The last of the planned looks spends half of the error, and the earlier ones share the rest.
    That is a union bound, so it holds although the same users return day after day.
    """
    spent = 1 if looks == 1 else 0.5 if look >= looks else 0.5 / (looks - 1)
    return 1 - (1 - confidence) * spent / comparisons


def ratio(y: NDArray, x: NDArray) -> tuple[float, NDArray]:
    """sum(y) / sum(x), and values whose mean varies as it does: the delta method."""
    if not x.sum():
        return math.nan, np.zeros(y.size)
    value = y.sum() / x.sum()
    return float(value), (y - value * x) / x.mean()


def variance_of_mean(values: NDArray) -> float:
    return float(values.var(ddof=1) / values.size) if values.size > 1 else math.nan
