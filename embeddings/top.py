"""The best k of each row, of dense scores or of a sparse product. Ties go to the lower place."""

from typing import NamedTuple

import numba
import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from embeddings.kernels import in_threads

BLOCK = 256
"""Scores are passed over in blocks of this many, if none of a block beats the worst one kept."""


class Top(NamedTuple):
    """Both are (rows, k), best first. A short row ends in places of -1 and scores of -inf."""

    places: NDArray[np.int32]
    scores: NDArray[np.float32]

    @classmethod
    def empty(cls, rows: int, k: int) -> "Top":
        return cls(np.full((rows, k), -1, np.int32), np.full((rows, k), -np.inf, np.float32))

    def sparse(self, columns: int) -> csr_array:
        found = self.places >= 0
        starts = np.append(0, found.sum(1).cumsum())
        return csr_array((self.scores[found], self.places[found], starts), (len(found), columns))

    def finish(self, threads: int) -> "Top":
        """Sort rows that were being collected as heaps."""
        in_threads(_sort_heaps, len(self.places), threads, *self)
        return self


def each_itself(places: NDArray, columns: int) -> csr_array:
    """The exclusions that keep an item from being its own neighbour."""
    rows = len(places)
    return csr_array((np.ones(rows, bool), places, np.arange(rows + 1)), (rows, columns))


@numba.njit(cache=True, inline="always")
def _worse(score: np.float32, place: int, other_score: np.float32, other_place: int) -> bool:
    return (score < other_score) | ((score == other_score) & (place > other_place))


@numba.njit(cache=True)
def _sink(places: NDArray, scores: NDArray, size: int, place: int, score: np.float32) -> None:
    """Put an entry in the stead of the root of a heap that has its worst entry there."""
    at = 0
    while 2 * at + 1 < size:
        child = 2 * at + 1
        right = min(child + 1, size - 1)
        child += _worse(scores[right], places[right], scores[child], places[child])
        if not _worse(scores[child], places[child], score, place):
            break
        places[at], scores[at] = places[child], scores[child]
        at = child
    places[at], scores[at] = place, score


@numba.njit(cache=True, inline="always")
def offer(places: NDArray, scores: NDArray, place: int, score: np.float32) -> None:
    """Keep an entry in one row of a `Top`, if it is among the best so far."""
    if _worse(scores[0], places[0], score, place):
        _sink(places, scores, places.size, place, score)


@numba.njit(cache=True, nogil=True)
def _sort_heaps(first: int, last: int, places: NDArray, scores: NDArray) -> None:
    for row in range(first, last):
        own, values = places[row], scores[row]
        for size in range(own.size - 1, 0, -1):
            place, score = own[size], values[size]
            own[size], values[size] = own[0], values[0]
            _sink(own, values, size, place, score)


@numba.njit(cache=True, nogil=True)
def collect(
    dense: NDArray, start: int, indptr: NDArray, excluded: NDArray, places: NDArray, scores: NDArray
) -> None:
    """Offer the scores of the columns from `start` on. Excluded ones are overwritten."""
    for row in range(len(dense)):
        given, own, values = dense[row], places[row], scores[row]
        for place in excluded[indptr[row] : indptr[row + 1]]:
            if 0 <= place - start < given.size:
                given[place - start] = -np.inf
        for block in range(0, given.size, BLOCK):
            part, floor, better = given[block : block + BLOCK], values[0], np.int32(0)
            for n in range(part.size):
                better += np.int32(part[n] > floor)
            if better:
                for n in range(part.size):
                    if part[n] > values[0]:
                        _sink(own, values, own.size, start + block + n, part[n])


def top_of_scores(dense: NDArray, k: int, excluded: csr_array) -> Top:
    """`dense` is (rows, columns), and may be overwritten. Scores of -inf and NaN are left out."""
    top = Top.empty(len(dense), k)
    collect(np.ascontiguousarray(dense, np.float32), 0, *layout(excluded), *top)
    return top.finish(1)


@numba.njit(cache=True, nogil=True)
def _multiply(
    first: int,
    last: int,
    left: tuple[NDArray, NDArray, NDArray],
    right: tuple[NDArray, NDArray, NDArray],
    excluded: tuple[NDArray, NDArray],
    norms: tuple[NDArray, NDArray, float],
    places: NDArray,
    scores: NDArray,
) -> None:
    (left_starts, middles, weights), (starts, columns, values) = left, right
    row_norms, column_norms, shrink = norms
    sums = np.zeros(column_norms.size, np.float32)
    touched = np.empty(sums.size + 1, np.int32)
    for row in range(first, last):
        count = 0
        for n in range(left_starts[row], left_starts[row + 1]):
            weight = weights[n]
            for m in range(np.uint64(starts[middles[n]]), np.uint64(starts[middles[n] + 1])):
                column = np.uint32(columns[m])
                before = sums[column]
                touched[count] = column
                sums[column] = after = before + weight * values[m]
                count += (before == 0) & (after != 0)
        sums[excluded[1][excluded[0][row] : excluded[0][row + 1]]] = 0
        own, best = places[row], scores[row]
        for column in touched[:count]:
            if sums[column] > 0:
                divisor = row_norms[row] * column_norms[column] + shrink
                offer(own, best, column, np.float32(sums[column] / divisor))
            sums[column] = 0


def top_of_product(
    left: csr_array,
    right: csr_array,
    k: int,
    excluded: csr_array,
    threads: int,
    norms: tuple[NDArray, NDArray, float] | None = None,
) -> Top:
    """Of `left @ right`, both non-negative, which is never held whole. Zeros are left out.

    With `norms` (a, b, shrink), entry (i, j) is first divided by a[i] * b[j] + shrink.
    """
    rows, columns = left.shape[0], right.shape[1]
    a, b, shrink = norms or (np.ones(rows), np.ones(columns), 0)
    top = Top.empty(rows, k)
    in_threads(
        _multiply,
        rows,
        threads,
        *((*layout(m), m.data.astype(np.float32, copy=False)) for m in (left, right)),
        layout(excluded),
        (a.astype(np.float32), b.astype(np.float32), np.float32(shrink)),
        *top,
    )
    return top.finish(threads)


def layout(matrix: csr_array) -> tuple[NDArray, NDArray]:
    """In one pair of types, so that the kernel is compiled once."""
    return matrix.indptr.astype(np.int64, copy=False), matrix.indices.astype(np.int32, copy=False)


@numba.njit(cache=True, nogil=True)
def _keep(found: NDArray, indptr: NDArray, excluded: NDArray, columns: int, kept: NDArray) -> None:
    barred = np.full(columns, -1, np.int32)
    for row in range(len(kept)):
        barred[excluded[indptr[row] : indptr[row + 1]]] = row
        count = 0
        for place in found[row % len(found)]:
            if count == kept.shape[1]:
                break
            if place >= 0 and barred[place] != row:
                kept[row, count], barred[place] = place, row
                count += 1


def first_allowed(found: NDArray, k: int, excluded: csr_array) -> NDArray[np.int32]:
    """The first k distinct places that each row may have. One row of `found` can serve them all."""
    kept = np.full((excluded.shape[0], k), -1, np.int32)
    found = np.ascontiguousarray(np.atleast_2d(found), np.int32)
    _keep(found, *layout(excluded), excluded.shape[1], kept)
    return kept
