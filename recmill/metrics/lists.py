"""Metrics for top-K lists."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from recmill.metrics.scores import Floats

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
        order = lot[np.lexsort((-scores[lot], lists[lot]))]
        own = lists[order]
        rank = np.arange(own.size) - own.searchsorted(own)
        found = np.zeros((len(relevant), k), bool)
        found[own[rank < k], rank[rank < k]] = labels[order[rank < k]]
        return cls(found, relevant)

    def at(self, k: int) -> "Hits":
        return Hits(self.found[:, :k], self.relevant)

    def _over(self, values: NDArray, divisors: NDArray | int) -> Floats:
        with np.errstate(all="ignore"):
            return np.where(self.relevant > 0, values / divisors, np.nan)

    @property
    def _ranks(self) -> NDArray:
        return np.arange(1, self.found.shape[1] + 1)

    def recall(self) -> Floats:
        return self._over(self.found.sum(1), self.relevant)

    def average_precision(self) -> Floats:
        """Divided by all the relevant items, as TREC does, even if they are more than k."""
        return self._over((self.found.cumsum(1) * self.found) @ (1 / self._ranks), self.relevant)

    def ndcg(self) -> Floats:
        gains = 1 / np.log2(self._ranks + 1)
        ideal = np.append(0, gains.cumsum())[self.relevant.clip(max=gains.size)]
        return self._over(self.found @ gains, ideal)
