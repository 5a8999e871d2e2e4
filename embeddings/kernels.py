"""What the numba kernels share: random numbers, weighted draws and threads."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray


def in_threads(kernel: Callable[..., None], size: int, threads: int, *args: Any) -> None:
    """Call `kernel(first, last, *args)` on a share of `range(size)` in each thread.

    Plain threads keep numba's OpenMP runtime out of processes that hold another one.
    """
    shares = pairwise(size * n // threads for n in range(threads + 1))
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(lambda share: kernel(*share, *args), shares))


def stream_of(rng: np.random.Generator, size: int) -> NDArray[np.uint64]:
    """Starting states for `next_uniform`."""
    return rng.integers(2**64, size=size, dtype=np.uint64)


@numba.njit(cache=True, inline="always")
def next_uniform(state: np.uint64) -> tuple[np.uint64, float]:
    """SplitMix64: the next state, and a number in [0, 1)."""
    state = state + np.uint64(0x9E3779B97F4A7C15)
    z = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state, float(np.int64((z ^ (z >> np.uint64(31))) >> np.uint64(11))) * 2.0**-53


@numba.njit(cache=True)
def alias_tables(indptr: NDArray, weights: NDArray) -> tuple[NDArray, NDArray]:
    """Vose's tables for each stretch of `weights`: a place's chance to stay, and its stand-in."""
    keep = np.ones(weights.size, np.float32)
    other = np.arange(weights.size).astype(np.int32)
    for row in range(indptr.size - 1):
        start, end = indptr[row], indptr[row + 1]
        if end - start < 2:
            continue
        share = weights[start:end].astype(np.float64)
        share *= share.size / share.sum()
        small, large = list(np.flatnonzero(share < 1)), list(np.flatnonzero(share >= 1))
        while small and large:
            poor, rich = small.pop(), large[-1]
            keep[start + poor], other[start + poor] = share[poor], start + rich
            share[rich] -= 1 - share[poor]
            if share[rich] < 1:
                small.append(large.pop())
    return keep, other


@numba.njit(cache=True, inline="always")
def draw(keep: NDArray, other: NDArray, start: int, end: int, u: float) -> int:
    """A place from `start` to before `end`, by weight, from one uniform number."""
    point = u * (end - start)
    place = start + int(point)
    return place if point - int(point) < keep[place] else int(other[place])
