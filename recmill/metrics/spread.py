"""How widely features are filled in, and how widely lists range."""

from collections.abc import Hashable, Iterable, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from recmill.metrics.lists import Lists
from recmill.metrics.scores import NAN, Floats, mean, ratio


def feature_coverage(values: Iterable[object]) -> float:
    """The share of values that are not None or NaN."""
    import pandas as pd

    return mean(pd.Series(values).notna().to_numpy())


class RecallCoverage(NamedTuple):
    users_served: float
    """The share of the lists that hold anything."""
    items_reached: int
    """The distinct items in them."""


def recall_coverage(lists: Lists) -> RecallCoverage:
    own = [set(items) for items in lists]
    return RecallCoverage(mean(np.array(list(map(bool, own)))), len(set().union(*own)))


def catalogue_coverage(lists: Lists, catalogue: Iterable[Hashable]) -> float:
    """The share of the catalogue's items that are in any list."""
    items = set(catalogue)
    return ratio(len(items) - len(items.difference(*lists)), len(items))


def _ascending(counts: ArrayLike) -> Floats:
    c = np.sort(np.asarray(counts, dtype=float))
    if (c < 0).any():
        raise ValueError(f"counts cannot be negative, got {c[0]}")
    return c


def gini(counts: ArrayLike) -> float:
    """0 when all items have the same count, 1 when one has everything. Include the zeros."""
    c = _ascending(counts)
    if c.size < 2 or not c.any():
        return NAN
    return float((2 * np.arange(1, c.size + 1) - c.size - 1) @ c / c.sum() / (c.size - 1))


def lorenz_curve(counts: ArrayLike) -> tuple[Floats, Floats]:
    """Shares of the items, from the rarest on, and the share of all counts that they hold."""
    c = _ascending(counts)
    return np.linspace(0, 1, c.size + 1), np.append(0, c.cumsum()) / (c.sum() or NAN)


def diversity(lists: Lists, vectors: Mapping[Hashable, ArrayLike]) -> float:
    """The mean, over lists of two items or more, of 1 - the cosine of a list's pairs.

    With one-hot categories as vectors, it is the share of pairs that differ in category. Items
    that have no vector are left out.
    """
    found = []
    for items in lists:
        own = np.array([v for i in items if i in vectors and np.any(v := vectors[i])], float)
        if (size := len(own)) > 1:
            total = (own / np.linalg.norm(own, axis=1, keepdims=True)).sum(0)
            found.append(1 - (total @ total - size) / (size * (size - 1)))
    return mean(np.array(found))


def novelty(lists: Lists, fans: Mapping[Hashable, float], users: int) -> float:
    """The listed items' mean self-information in bits: -log2(their fans / all users).

    An item that nobody has had counts as if one had.
    """
    counts = np.array([fans.get(item, 0) for items in lists for item in items], float)
    return mean(np.log2(users / counts.clip(1)))
