"""How many users a test needs."""

import math
from statistics import NormalDist

import numpy as np

from recmill.experiments.analysis import Outcome, explained
from recmill.experiments.estimates import quantile, ratio


def users_needed(
    outcome: Outcome,
    lift: float,
    before: Outcome | None = None,
    confidence: float = 0.95,
    power: float = 0.8,
) -> float:
    """In each of two equal arms, to find a relative `lift` among users like these."""
    value, linear = ratio(*outcome.arrays())
    if not abs(value * lift) > 0:
        return math.inf
    variance = (linear - explained(linear, before, [np.ones(linear.size, bool)])).var()
    z = quantile(confidence) + NormalDist().inv_cdf(power)
    return float(2 * variance * (z / (value * lift)) ** 2)
