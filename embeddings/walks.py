"""Node2vec's second-order walks (Grover and Leskovec, 2016); with p = q = 1, DeepWalk's.

A step is drawn from the node's alias table and then accepted or rejected by its p, q bias, as in
KnightKing (Yang et al., 2019). No table per pair of edges is built, so memory is linear in edges.
"""

from collections.abc import Iterator
from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from embeddings.corpus import Sequences
from embeddings.kernels import alias_tables, draw, in_threads, next_uniform, stream_of

BATCH = 4_000_000
"""Steps walked at a time."""
TRIES = 32
"""After this many rejections a step is drawn from the exact weights, so no p or q can stall it."""


@numba.njit(cache=True, inline="always")
def _edge(indptr: NDArray, indices: NDArray, source: int, target: int) -> int:
    """The edge's place in `indices`, or -1."""
    low, size = np.int64(indptr[source]), np.int64(indptr[source + 1] - indptr[source])
    if size == 0:
        return -1
    while size > 1:
        half = size // 2
        low += half * (indices[low + half] <= target)
        size -= half
    return int(low) if indices[low] == target else -1


@numba.njit(cache=True, inline="always")
def _bias(indptr: NDArray, indices: NDArray, before: int, after: int, p: float, q: float) -> float:
    if after == before:
        return 1 / p
    return 1.0 if q == 1 or _edge(indptr, indices, before, after) >= 0 else 1 / q


@numba.njit(cache=True, nogil=True)
def _walk(
    first: int,
    last: int,
    graph: Any,
    p: float,
    q: float,
    seeds: NDArray,
    out: NDArray,
    lengths: NDArray,
) -> None:
    """Continue rows `first` to `last` of `out` from their first node."""
    indptr, indices, weights, keep, other = graph
    ceiling, floor = max(1 / p, 1.0, 1 / q), min(1 / p, 1.0, 1 / q)
    for row in range(first, last):
        state, before, here, length = seeds[row], -1, out[row, 0], 1
        while length < out.shape[1] and indptr[here] < indptr[here + 1]:
            start, end = indptr[here], indptr[here + 1]
            for _ in range(TRIES):
                state, u = next_uniform(state)
                after = indices[draw(keep, other, start, end, u)]
                if before < 0 or ceiling == floor:
                    break
                state, u = next_uniform(state)
                if u * ceiling < floor or u * ceiling < _bias(indptr, indices, before, after, p, q):
                    break
            else:
                total = 0.0
                for edge in range(start, end):  # A weighted reservoir of one.
                    weight = weights[edge] * _bias(indptr, indices, before, indices[edge], p, q)
                    total += weight
                    state, u = next_uniform(state)
                    if u * total < weight:
                        after = indices[edge]
            out[row, length] = after
            before, here, length = here, after, length + 1
        lengths[row] = length


def walks(
    graph: csr_array,
    count: int,
    length: int,
    p: float = 1,
    q: float = 1,
    seed: int = 0,
    threads: int = 1,
) -> Iterator[Sequences]:
    """`count` walks from each node that has a way out, in batches. A dead end ends a walk.

    The walks depend on the seed alone, not on the threads.
    """
    if not (p > 0 and q > 0):
        raise ValueError(f"p and q must be above 0, got p={p} and q={q}")
    tables = (graph.indptr, graph.indices, graph.data, *alias_tables(graph.indptr, graph.data))
    starts = np.flatnonzero(np.diff(graph.indptr))
    rng = np.random.default_rng(seed)
    for _ in range(count if starts.size else 0):
        for batch in np.array_split(rng.permutation(starts), 1 + starts.size * length // BATCH):
            out = np.empty((batch.size, length), np.int32)
            out[:, 0] = batch
            lengths = np.empty(batch.size, np.int64)
            seeds = stream_of(rng, batch.size)
            in_threads(_walk, batch.size, threads, tables, float(p), float(q), seeds, out, lengths)
            yield Sequences.of(out[np.arange(length) < lengths[:, None]], lengths)
