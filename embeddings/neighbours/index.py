"""What all indexes share, and exact search."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from threadpoolctl import threadpool_limits

from embeddings.kernels import in_threads
from embeddings.top import Top, collect, first_allowed, layout

Metric = Literal["dot", "cosine", "euclidean"]
SAMPLE = 250
"""Queries to tune on, and as many again to measure recall on."""
TILE = 128, 4096
"""The queries and items of one matrix product, whose result stays in the processor's cache."""


def unit(vectors: NDArray) -> NDArray[np.float32]:
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    return np.asarray(vectors / lengths.clip(1e-30), np.float32)


def share_found(found: NDArray, exact: NDArray) -> float:
    shared = sum(
        np.isin(true[true >= 0], row).sum() for row, true in zip(found, exact, strict=True)
    )
    return float(shared / max((exact >= 0).sum(), 1))


class Index(ABC):
    """Nearness is query . vector + bias, which covers all three metrics."""

    def __init__(self, vectors: NDArray, metric: Metric, threads: int) -> None:
        self.metric, self.threads = metric, threads
        self.vectors = self._prepared(vectors)
        self.bias = -(self.vectors**2).sum(1) / 2 if metric == "euclidean" else None
        self.facts: dict[str, float] = {}

    def _prepared(self, vectors: NDArray) -> NDArray[np.float32]:
        scaled = unit(vectors) if self.metric == "cosine" else vectors
        return np.ascontiguousarray(scaled, np.float32)

    def search(self, queries: NDArray, k: int, excluded: csr_array | None = None) -> NDArray:
        """Places as (queries, k), nearest first, with -1 where there are too few."""
        if excluded is None:
            excluded = csr_array((len(queries), len(self.vectors)))
        return self._search(self._prepared(queries), k, excluded)

    def _search(self, queries: NDArray, k: int, excluded: csr_array) -> NDArray:
        """Ask for enough to leave k, in a few groups of like demands."""
        kept = np.empty((len(queries), k), np.int32)
        rounds = np.ceil(np.log2(1 + np.diff(excluded.indptr) / k) * 2).clip(max=8)
        for size in np.unique(rounds):
            rows = np.flatnonzero(rounds == size)
            found = self._nearest(queries[rows], int(np.ceil(k * 2 ** (size / 2))))
            kept[rows] = first_allowed(found, k, excluded[rows])
        return kept

    @abstractmethod
    def _nearest(self, queries: NDArray, k: int) -> NDArray: ...

    def tune(self, measure: Callable[[], float], recall: float) -> None:  # noqa: B027
        """Give up speed until `measure()` reaches `recall`, if the index has a way to."""

    def calibrate(self, queries: NDArray, k: int, recall: float, seed: int) -> None:
        sample = queries[np.random.default_rng(seed).permutation(len(queries))[: 2 * SAMPLE]]
        exact = Exact(self.vectors, self.metric, self.threads).search(sample, k)
        self.tune(lambda: share_found(self.search(sample[1::2], k), exact[1::2]), recall)
        self.facts["index_recall"] = share_found(self.search(sample[::2], k), exact[::2])


class Exact(Index):
    def _nearest(self, queries: NDArray, k: int) -> NDArray:
        return self.search(queries, k)

    def _search(self, queries: NDArray, k: int, excluded: csr_array) -> NDArray:
        top, (indptr, barred) = Top.empty(len(queries), k), layout(excluded)

        def work(first: int, last: int) -> None:
            for row in range(first, last, TILE[0]):
                rows = slice(row, min(row + TILE[0], last))
                for start in range(0, len(self.vectors), TILE[1]):
                    scores = queries[rows] @ self.vectors[start : start + TILE[1]].T
                    if self.bias is not None:
                        scores += self.bias[start : start + TILE[1]]
                    collect(scores, start, indptr[row:], barred, top.places[rows], top.scores[rows])

        with threadpool_limits(1, "blas"):
            in_threads(work, len(queries), self.threads)
        return top.finish(self.threads).places
