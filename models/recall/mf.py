"""Funk-SVD (Koren, Bell and Volinsky, 2009): factors and biases by stochastic gradient descent."""

from dataclasses import replace

import numba
import numpy as np
from numpy.typing import NDArray
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from models.recall import Decaying, Recall
from models.recall.log import Log
from models.recall.lookups import Vectors


@numba.njit(cache=True, fastmath=True)
def descend(
    user: NDArray,
    item: NDArray,
    target: NDArray,
    rate: NDArray,
    users: NDArray,
    items: NDArray,
    l2: np.float32,
) -> None:
    """One step for each pair. The last number of a vector is its bias."""
    dim = users.shape[1] - 1
    for n in range(user.size):
        p, q, step = users[user[n]], items[item[n]], rate[n]
        error = target[n] - p[dim] - q[dim]
        for d in range(dim):
            error -= p[d] * q[d]
        for d in range(dim):
            p[d], q[d] = (
                p[d] + step * (error * q[d] - l2 * p[d]),
                q[d] + step * (error * p[d] - l2 * q[d]),
            )
        p[dim] += step * (error - l2 * p[dim])
        q[dim] += step * (error - l2 * q[dim])


class Mf(Vectors, Decaying):
    """Predicts `events.rating`, or else the label, as mean + user bias + item bias + p . q.

    It finds what a user would rate highly, which need not be what they are likely to choose.
    """

    dim: PositiveInt = 32
    """The length of a vector."""
    epochs: PositiveInt = 30
    """Passes over the pairs."""
    learning_rate: PositiveFloat = 0.015
    """It falls linearly to nearly 0."""
    l2: NonNegativeFloat = 0.08
    """The penalty on vectors and biases, at each step."""
    negatives: NonNegativeInt = 4
    """In a log of positives only: random items that count as zeros, for each positive."""
    half_life: PositiveFloat | None = None
    """In a log of positives only: the days after which one counts half."""

    def fit(self, log: Log, seed: int, threads: int) -> Recall:
        rng = np.random.default_rng(seed)
        if log.rating is None:
            positives = log.latest()
            pairs = positives.repeat(1 + self.negatives)
            drawn = np.arange(pairs.size) % (1 + self.negatives) > 0
            target, weight = (~drawn).astype(np.float32), log.weights(pairs, self.half_life)
        else:
            pairs, target = np.arange(log.rating.size), log.rating
            drawn, weight = np.zeros(pairs.size, bool), np.ones(pairs.size, np.float32)
        # Standardised, so that one rate and one penalty suit any scale of ratings.
        mean, scale = target.mean(), target.std() or np.float32(1)
        user, item, target = log.user[pairs], log.item[pairs], (target - mean) / scale
        users, items = (
            rng.normal(0, 0.05, (size, self.dim + 1)).astype(np.float32) for size in log.shape
        )
        users[:, -1] = items[:, -1] = 0
        for epoch in range(self.epochs):
            item[drawn] = rng.integers(len(log.items), size=drawn.sum())
            order = rng.permutation(pairs.size)
            rate = weight[order] * np.float32(self.learning_rate * (1 - epoch / self.epochs))
            descend(
                user[order], item[order], target[order], rate, users, items, np.float32(self.l2)
            )
        queries = np.column_stack([users[:, :-1], np.ones(len(users), np.float32)])

        def rating(u: NDArray, i: NDArray) -> NDArray:
            return np.asarray(mean + scale * (users[u, -1] + (queries[u] * items[i]).sum(1)))

        return replace(self.nearest(log, queries, items, "dot", seed, threads), rating=rating)
