"""How good lists were, by what their users went on to like."""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from models.recall.log import among
from recmill.metrics import gini
from recmill.metrics.lists import TOP, Hits


def hits(lists: NDArray, wanted: csr_array) -> Hits:
    """`lists` is (users, k), padded with -1. `wanted` has a column for any item, listed or not."""
    return Hits(among(np.arange(len(lists))[:, None], lists, wanted), np.diff(wanted.indptr))


def measures(lists: NDArray, wanted: csr_array, k: int, catalogue: int) -> dict[str, float]:
    """Means over the users, each of whom wanted something. All but NDCG are of the top k."""
    lists = np.pad(lists, ((0, 0), (0, TOP)), constant_values=-1)  # A short list has misses.
    found, top = hits(lists, wanted), lists[:, :k]
    counts = np.bincount(top[top >= 0], minlength=catalogue)
    return {
        "recall": float(found.at(k).recall().mean()),
        "ndcg": float(found.at(TOP).ndcg().mean()),
        "map": float(found.at(k).average_precision().mean()),
        "coverage": float((counts > 0).mean()),
        "gini": gini(counts),
        "users_served": float((top >= 0).any(1).mean()),
    }


def contributions(lists: dict[str, NDArray], wanted: csr_array) -> dict[str, float]:
    """For each channel, the recall that would be lost without it: what it alone found."""
    found = {name: hits(items, wanted) for name, items in lists.items()}
    user = {name: np.nonzero(own.found)[0] for name, own in found.items()}
    pairs = {n: user[n] * wanted.shape[1] + lists[n][own.found] for n, own in found.items()}
    every, finders = np.unique(np.concatenate(list(pairs.values())), return_counts=True)
    share = 1 / np.diff(wanted.indptr) / wanted.shape[0]
    return {n: float(share[user[n]] @ np.isin(pairs[n], every[finders == 1])) for n in lists}
