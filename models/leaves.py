"""The one-hot matrix of the leaves that rows fall in, held as one small number for each tree."""

import numba
import numpy as np
from numpy.typing import NDArray

from embeddings.kernels import in_threads


@numba.njit(cache=True, nogil=True, fastmath=True)
def _sums(first: int, last: int, leaf: NDArray, weights: NDArray, out: NDArray) -> None:
    for row in range(first, last):
        total = 0.0
        for tree in range(leaf.shape[1]):
            total += weights[tree, leaf[row, tree]]
        out[row] = total


@numba.njit(cache=True, nogil=True)
def _spread(first: int, last: int, leaf: NDArray, values: NDArray, out: NDArray) -> None:
    """For trees `first` to `last`, so that no two threads add to one sum."""
    own = np.zeros((last - first, out.shape[1]))
    for row in range(len(leaf)):
        value, leaves = values[row], leaf[row, first:last]
        for tree in range(leaves.size):
            own[tree, leaves[tree]] += value
    out[first:last] = own


class Leaves:
    """It multiplies as a (rows, trees * width) matrix would."""

    __array_ufunc__ = None  # So that NumPy leaves `array @ self` to this class.

    def __init__(self, leaf: NDArray, width: int, threads: int) -> None:
        self.leaf, self.shape, self.threads = leaf, (leaf.shape[1], width), threads

    def __matmul__(self, weights: NDArray) -> NDArray:
        out = np.empty(len(self.leaf))
        in_threads(_sums, out.size, self.threads, self.leaf, weights.reshape(self.shape), out)
        return out

    def __rmatmul__(self, values: NDArray) -> NDArray:
        out = np.empty(self.shape)
        in_threads(_spread, len(out), self.threads, self.leaf, values, out)
        return out.ravel()
