"""The ways from a fitted model to its best items, which the channels share."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from embeddings.kernels import in_threads
from embeddings.neighbours import Search
from embeddings.neighbours.index import Metric
from embeddings.top import each_itself, top_of_product, top_of_scores
from models.recall import Channel, Lookup, Recall
from models.recall.log import Log

SCORES_AT_ONCE = 2**21


def _among(items: NDArray, found: NDArray) -> NDArray:
    return np.asarray(np.append(items, -1).astype(np.int32)[found])


def by_product(left: csr_array, right: csr_array, excluded: csr_array, threads: int) -> Lookup:
    return lambda rows, n: top_of_product(left[rows], right, n, excluded[rows], threads).places


def by_scores(
    score: Callable[[NDArray], NDArray],
    served: NDArray,
    items: NDArray,
    excluded: csr_array,
    threads: int = 1,
) -> Lookup:
    """`score(rows)` gives (rows, items). It is asked only about rows that are `served`."""
    barred, step = excluded[:, items], max(SCORES_AT_ONCE // len(items), 1)

    def lookup(rows: NDArray, n: int) -> NDArray:
        found, asked = np.full((len(rows), n), -1, np.int32), np.flatnonzero(served[rows])

        def work(first: int, last: int) -> None:
            for start in range(first, last, step):
                part = asked[start : min(start + step, last)]
                found[part] = top_of_scores(score(rows[part]), n, barred[rows[part]]).places

        in_threads(work, len(asked), threads)
        return _among(items, found)

    return lookup


def itself(log: Log) -> csr_array:
    return each_itself(np.arange(len(log.items)), len(log.items))


class Vectors(Channel):
    """A channel that ends in a vector for each user and item."""

    index: Search = Search()
    """How the nearest items are found."""

    def nearest(
        self, log: Log, users: NDArray, items: NDArray, metric: Metric, seed: int, threads: int
    ) -> Recall:
        """A vector of zeros is none. Items are compared with each other by their cosine."""
        known = np.flatnonzero(items.any(1))
        if not (known.size and users.any()):
            return nothing()

        def indexed(queries: NDArray, by: Metric, excluded: csr_array) -> tuple[Lookup, dict]:
            served, barred = np.asarray(queries.any(1)), excluded[:, known]
            index = self.index.index(items[known], by, queries[served], self.quota, seed, threads)

            def lookup(rows: NDArray, n: int) -> NDArray:
                found, asked = np.full((len(rows), n), -1, np.int32), rows[served[rows]]
                found[served[rows]] = index.search(queries[asked], n, barred[asked])
                return _among(known, found)

            return lookup, index.facts

        for_users, facts = indexed(users, metric, log.excluded)
        for_items, others = indexed(items, "cosine", itself(log))
        return Recall(for_users, for_items, facts | {f"item_{k}": v for k, v in others.items()})


def nothing() -> Recall:
    return Recall(lambda rows, n: np.full((len(rows), n), -1, np.int32))
