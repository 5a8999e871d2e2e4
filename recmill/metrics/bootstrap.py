"""Intervals from a bootstrap over users, whose rows are not independent of each other."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike, NDArray

from recmill.metrics.scores import NAN, Floats

Statistic = Callable[[Floats], ArrayLike]
"""Of a weight for each row."""


def weighted_interval(
    statistic: Statistic, user: NDArray, users: int, confidence: float, resamples: int
) -> tuple[float, float]:
    """`user` numbers each row's. Every call with as many `users` sees the same samples of them."""
    rng = np.random.default_rng(0)
    draws = (
        np.bincount(rng.integers(users, size=users), minlength=users) for _ in range(resamples)
    )
    with np.errstate(all="ignore"):
        values = np.array([statistic(times.astype(float)[user]) for times in draws])
    values = values[np.isfinite(values)]
    if not values.size:
        return NAN, NAN
    low, high = np.quantile(values, [(1 - confidence) / 2, (1 + confidence) / 2])
    return float(low), float(high)


def interval(
    metric: Callable[..., float],
    *columns: ArrayLike,
    users: ArrayLike,
    confidence: float = 0.95,
    resamples: int = 400,
) -> tuple[float, float]:
    """The interval of `metric(*columns)`, as in `interval(auc, labels, scores, users=users)`."""
    import pandas as pd

    user, distinct = pd.factorize(np.asarray(users), sort=True, use_na_sentinel=False)
    arrays = [np.asarray(column) for column in columns]

    def statistic(weights: Floats) -> float:
        return metric(*(array.repeat(weights.astype(int), 0) for array in arrays))

    return weighted_interval(statistic, user, distinct.size, confidence, resamples)
