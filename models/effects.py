"""Each key's effect on the log-odds, fitted together with those of all other keys.

A key's rate also reflects the company that it keeps: the users who saw an item, and where.
"""

from typing import NamedTuple

import numba
import numpy as np
from numpy.typing import NDArray

from models.runtime.arrays import logit

SWEEPS = 5


class Keys(NamedTuple):
    """Where rows are among a table's `size` keys, or -1. Row r has starts[r] to starts[r + 1]."""

    place: NDArray
    starts: NDArray
    size: int


@numba.njit(cache=True, nogil=True)
def _of_rows(keys: Keys, rows: NDArray) -> tuple[Keys, NDArray]:
    """For only these rows, numbered among the keys that they have; and those keys."""
    starts = np.zeros(rows.size + 1, np.int32)
    for n, row in enumerate(rows):
        starts[n + 1] = starts[n] + keys.starts[row + 1] - keys.starts[row]
    place, kept = np.empty(starts[-1], np.int32), np.empty(starts[-1], np.int32)
    number, size, end = np.full(keys.size, -1, np.int32), 0, 0
    for n, row in enumerate(rows):
        for key in keys.place[keys.starts[row] : keys.starts[row + 1]]:
            if key >= 0:
                if number[key] < 0:
                    number[key], kept[size] = size, key
                    size += 1
                place[end] = number[key]
                end += 1
        starts[n + 1] = end
    return Keys(place, starts, size), kept[:size].copy()


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _newton(keys: Keys, counts: NDArray, odds: NDArray, weights: NDArray, l2: float) -> NDArray:
    """The step for each of a table's weights. A row's several keys share it evenly."""
    sums = np.zeros((keys.size, 2))
    for row in range(odds.size):
        first, last = keys.starts[row], keys.starts[row + 1]
        p, share = odds[row] / (1 + odds[row]), np.float32(1) / np.float32(last - first)
        for slot in range(first, last):
            sums[keys.place[slot], 0] += share * (counts[row, 1] - counts[row, 0] * p)
            # Not the share's square: the row's other keys are stepping too.
            sums[keys.place[slot], 1] += share * counts[row, 0] * p * (1 - p)
    steps = np.empty_like(weights)
    for key in range(keys.size):
        steps[key] = min(max((sums[key, 0] - l2 * weights[key]) / (sums[key, 1] + l2), -1), 1)
    return steps


@numba.njit(cache=True, nogil=True)
def _move(keys: Keys, steps: NDArray, change: NDArray) -> None:
    """Each row's change of log-odds."""
    for row in range(change.size):
        first, last, total = keys.starts[row], keys.starts[row + 1], np.float32(0)
        for slot in range(first, last):
            total += steps[keys.place[slot]]
        change[row] = total / np.float32(last - first) if last - first > 1 else total


def effects(
    tables: list[Keys], rows: NDArray, counts: NDArray, l2: float, sweeps: int = SWEEPS
) -> list[NDArray]:
    """An L2-penalised logistic regression on some rows, by backfitting: each table's weights.

    The first two columns of `counts` are each row's events and positives.
    """
    own, counts = [_of_rows(keys, rows) for keys in tables], counts[rows, :2].astype(np.float32)
    events, positives = counts.sum(0, dtype=float)
    odds = np.full(rows.size, np.exp(logit(positives / max(events, 1))), np.float32)
    weights, change = [np.zeros(keys.size, np.float32) for keys, _ in own], np.empty_like(odds)
    for _ in range(sweeps):
        for (keys, _), weight in zip(own, weights, strict=True):
            weight += (steps := _newton(keys, counts, odds, weight, float(l2)))
            _move(keys, steps, change)
            odds *= np.exp(change, out=change)
    found = [np.zeros(keys.size, np.float32) for keys in tables]
    for whole, (_, kept), weight in zip(found, own, weights, strict=True):
        whole[kept] = weight
    return found
