"""Metrics for top-K lists.

The functions take each user's `recommended` ids, best first, and each user's `relevant` ids. They
give the mean over the users who have any relevant item.
"""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from recmill.metrics.scores import Floats, mean

Lists = Iterable[Iterable[Hashable]]
TOP = 10
"""The depth of the NDCG that the pipeline logs and decides by."""


@dataclass(frozen=True)
class Hits:
    """Each method gives one value for each list: NaN for a list that nothing is relevant to."""

    found: NDArray[np.bool_]
    """(lists, k): whether the item at each rank is relevant."""
    relevant: NDArray
    """(lists,): how many items are relevant, listed or not."""

    @classmethod
    def of_rows(
        cls, lists: NDArray, labels: NDArray, scores: NDArray, relevant: NDArray, k: int
    ) -> "Hits":
        """From scored rows, each with its list's number. The rows' order never settles a tie."""
        lot = np.random.default_rng(0).permutation(len(lists))
        order, rows = lot[np.argsort(-scores[lot])], max(len(lists), 1)
        keys = np.sort(lists[order].astype(np.int64) * rows + np.arange(order.size))
        sizes = np.bincount(lists, minlength=len(relevant))
        found = np.arange(k) < sizes[:, None]
        top = keys[((sizes.cumsum() - sizes)[:, None] + np.arange(k))[found]]
        found[found] = labels[order[top % rows]]
        return cls(found, relevant)

    @classmethod
    def of_lists(cls, recommended: Lists, relevant: Lists, k: int) -> "Hits":
        """An item that a list repeats is a hit only the first time."""
        if k < 1:
            raise ValueError(f"k must be 1 or more, got {k}")
        lists, wanted = list(recommended), list(relevant)
        if len(lists) != len(wanted) or any(isinstance(own, str) for own in lists + wanted):
            raise ValueError("expected, for each user, a list of items and one of relevant items")
        found, sizes = np.zeros((len(lists), k), bool), np.zeros(len(lists), int)
        for row, (items, left) in enumerate(zip(lists, map(set, wanted), strict=True)):
            sizes[row] = len(left)
            for rank, item in zip(range(k), items, strict=False):
                if item in left:
                    found[row, rank] = True
                    left.remove(item)
        return cls(found, sizes)

    def at(self, k: int) -> "Hits":
        return Hits(self.found[:, :k], self.relevant)

    def _over(self, values: NDArray, divisors: NDArray | int) -> Floats:
        with np.errstate(all="ignore"):
            return np.where(self.relevant > 0, values / divisors, np.nan)

    @property
    def _ranks(self) -> NDArray:
        return np.arange(1, self.found.shape[1] + 1)

    def precision(self) -> Floats:
        """Over k, even if the list is shorter."""
        return self._over(self.found.sum(1), self.found.shape[1])

    def hit_rate(self) -> Floats:
        return self._over(self.found.sum(1) > 0, 1)

    def reciprocal_rank(self) -> Floats:
        return self._over((self.found / self._ranks).max(1, initial=0), 1)

    def recall(self) -> Floats:
        return self._over(self.found.sum(1), self.relevant)

    def average_precision(self) -> Floats:
        """Divided by all the relevant items, as TREC does, even if they are more than k."""
        return self._over((self.found.cumsum(1) * self.found) @ (1 / self._ranks), self.relevant)

    def ndcg(self) -> Floats:
        gains = 1 / np.log2(self._ranks + 1)
        ideal = np.append(0, gains.cumsum())[self.relevant.clip(max=gains.size)]
        return self._over(self.found @ gains, ideal)


def _mean(values: Floats) -> float:
    return mean(values[~np.isnan(values)])


def precision_at_k(recommended: Lists, relevant: Lists, k: int) -> float:
    return _mean(Hits.of_lists(recommended, relevant, k).precision())


def recall_at_k(recommended: Lists, relevant: Lists, k: int) -> float:
    return _mean(Hits.of_lists(recommended, relevant, k).recall())


def hit_rate_at_k(recommended: Lists, relevant: Lists, k: int) -> float:
    return _mean(Hits.of_lists(recommended, relevant, k).hit_rate())


def mrr_at_k(recommended: Lists, relevant: Lists, k: int) -> float:
    return _mean(Hits.of_lists(recommended, relevant, k).reciprocal_rank())


def map_at_k(recommended: Lists, relevant: Lists, k: int) -> float:
    return _mean(Hits.of_lists(recommended, relevant, k).average_precision())


def ndcg_at_k(recommended: Lists, relevant: Lists, k: int) -> float:
    return _mean(Hits.of_lists(recommended, relevant, k).ndcg())


def average_precision_at_k(
    items: Iterable[Hashable], relevant: Iterable[Hashable], k: int
) -> float:
    """Of one list."""
    return map_at_k([items], [relevant], k)
