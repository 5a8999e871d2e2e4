"""Each key's effect on the log-odds, fitted together with those of all other keys.

A key's rate also reflects the company that it keeps: the users who saw an item, and where.
"""

import numba
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from models.runtime import Counts, chunks, logit

SWEEPS = 5


@numba.njit(cache=True)
def _step(places: NDArray, labels: NDArray, odds: NDArray, weights: NDArray, l2: float) -> None:
    """One Newton step for each of a tally's weights. A row's several keys share it evenly."""
    slope, curvature = -l2 * weights, np.full(weights.size, l2)
    shares = np.ones(len(places), np.float32)
    for row in range(len(places)):
        p = odds[row] / (1 + odds[row])
        if places.shape[1] > 1:
            used = 1
            while used < places.shape[1] and places[row, used] != -2:
                used += 1
            shares[row] = 1 / used
        for slot in range(places.shape[1]):
            place = places[row, slot]
            if place >= 0:
                slope[place] += shares[row] * (labels[row] - p)
                # Not the share's square: the row's other keys are stepping too.
                curvature[place] += shares[row] * p * (1 - p)
    steps = np.clip(slope / curvature, -1, 1)
    weights += steps
    factors = np.exp(steps)
    for row in range(len(places)):
        for slot in range(places.shape[1]):
            place = places[row, slot]
            if place >= 0:
                odds[row] *= factors[place] if shares[row] == 1 else factors[place] ** shares[row]


def _stacked(parts: list[NDArray]) -> NDArray:
    width = max(part.shape[1] for part in parts)
    return np.vstack(
        [np.pad(p, ((0, 0), (0, width - p.shape[1])), constant_values=-2) for p in parts]
    )


def effects(counts: Counts, events: pa.Table, sweeps: int = SWEEPS) -> NDArray:
    """An L2-penalised logistic regression by backfitting: its weights, tally after tally."""
    parts = [
        {keys: found.astype(np.int32) for keys, found in counts.places(counts.columns(c)).items()}
        for c in chunks(events)
    ]
    # Coarse tallies go first, so that in a few sweeps the fine ones take only what is left.
    order = sorted(parts[0], key=lambda keys: (len(keys), len(counts.counts[keys][0])))
    places = {keys: _stacked([part.pop(keys) for part in parts]) for keys in order}
    labels = events["label"].to_numpy()
    odds = np.full(len(events), np.exp(logit(labels.mean())))
    weights = {fields: np.zeros(len(keys)) for fields, (keys, _) in counts.counts.items()}
    for _ in range(sweeps):
        for keys, own in places.items():
            _step(own, labels, odds, weights[keys], float(counts.schema["smoothing"]))
    return np.concatenate(list(weights.values()))
