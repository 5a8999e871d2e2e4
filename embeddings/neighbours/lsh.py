"""Locality-sensitive hashing: hyperplanes (Charikar, 2002) or buckets (Datar et al., 2004)."""

from typing import TYPE_CHECKING

import numba
import numpy as np
from numpy.typing import NDArray

from embeddings.kernels import in_threads
from embeddings.neighbours.index import Index, Metric
from embeddings.top import Top, offer

if TYPE_CHECKING:
    from embeddings.neighbours import Search

BUCKET = 16


@numba.njit(cache=True, nogil=True, fastmath={"reassoc", "contract"})
def _rank_buckets(
    first: int,
    last: int,
    queries: NDArray,
    vectors: NDArray,
    bias: NDArray,
    members: NDArray,
    bounds: NDArray,
    places: NDArray,
    scores: NDArray,
) -> None:
    met = np.full(len(vectors), -1, np.int32)
    for row in range(first, last):
        query, own, best = queries[row], places[row], scores[row]
        for table in range(len(members)):
            for place in members[table, bounds[table, 0, row] : bounds[table, 1, row]]:
                if met[place] != row:
                    met[place], score = row, bias[place]
                    for d in range(query.size):
                        score += query[d] * vectors[place, d]
                    offer(own, best, place, score)


class Lsh(Index):
    """The items that share a bucket with the query are ranked exactly."""

    def __init__(
        self, vectors: NDArray, metric: Metric, threads: int, options: "Search", seed: int
    ) -> None:
        super().__init__(vectors, metric, threads)
        rng, (size, dim) = np.random.default_rng(seed), vectors.shape
        hashes = options.hashes or max(round(np.log2(max(size, 1) / BUCKET)), 1)
        self.lines = rng.standard_normal((options.tables, dim, hashes), np.float32)
        self.offsets = rng.random((options.tables, hashes), np.float32)
        self.mixer = rng.integers(2**62, size=hashes)
        spread = float(np.sqrt(self.vectors.var(0).sum())) or 1
        self.width = options.width * spread if options.family == "buckets" else None
        self.members = np.empty((options.tables, size), np.int32)
        self.keys = np.empty((options.tables, size), np.int64)
        for table in range(options.tables):
            keys = self.hashed(self.vectors, table)
            self.members[table] = keys.argsort()
            self.keys[table] = keys[self.members[table]]

    def hashed(self, vectors: NDArray, table: int) -> NDArray[np.int64]:
        """Each vector's bucket in one table: all of its hashes, mixed into one number."""
        along = vectors @ self.lines[table]
        values = np.floor(along / self.width + self.offsets[table]) if self.width else along > 0
        return np.asarray(values.astype(np.int64) @ self.mixer)

    def _nearest(self, queries: NDArray, k: int) -> NDArray:
        bounds = np.empty((len(self.keys), 2, len(queries)), np.int64)
        for table, keys in enumerate(self.keys):
            wanted = self.hashed(queries, table)
            bounds[table] = keys.searchsorted(wanted), keys.searchsorted(wanted, "right")
        top = Top.empty(len(queries), k)
        bias = np.zeros(len(self.vectors), np.float32) if self.bias is None else self.bias
        given = queries, self.vectors, bias, self.members, bounds
        in_threads(_rank_buckets, len(queries), self.threads, *given, *top)
        return top.finish(self.threads).places
