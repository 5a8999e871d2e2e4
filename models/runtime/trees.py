"""LightGBM's trees, and a faster way to score many rows with them."""

from functools import cache, cached_property
from importlib.util import find_spec
from typing import Any

import numpy as np
from numpy.typing import NDArray

from models.runtime.arrays import BLOCK, CHUNK, Floats


def _sweep(columns: Floats, nodes: Any, leaves: NDArray, starts: NDArray, out: NDArray) -> None:
    """Each node in turn moves on those rows of a block that are at it.

    That is more work than following a row's path, but has no branches, so it takes many rows at
    once. Nodes come after their parents, and a leaf n is written as ~n.
    """
    features, limits, categories, if_missing, lefts, rights = nodes
    block, at = np.empty((len(columns), BLOCK + 16), np.float32), np.empty(BLOCK, np.int32)
    for first in range(0, out.size, BLOCK):
        sums = out[first : first + BLOCK]
        for column in range(len(block)):
            values = columns[column, first : first + BLOCK]
            for row in range(sums.size):
                block[column, row] = values[row]
        for tree in range(len(leaves)):
            at[:] = 0 if starts[tree + 1] > starts[tree] else -1
            for n in range(starts[tree], starts[tree + 1]):
                node, column, limit, known = (
                    np.int32(n - starts[tree]),
                    features[n],
                    limits[n],
                    categories[n],
                )
                # Moves are flips of bits. `to if here else at[row]` compiles to a masked store,
                # which is very slow on some processors.
                left, right = np.int32(lefts[n] ^ node), np.int32(rights[n] ^ node)
                missing, stay = np.int32(if_missing[n] ^ node), np.int32(0)
                if known:
                    for row in range(sums.size):
                        x = block[column, row]
                        shift = np.int32(x if (x > -1) & (x < 63) else np.float32(63))
                        move = left if (known >> shift) & 1 else right
                        at[row] ^= move if at[row] == node else stay
                else:
                    for row in range(sums.size):
                        x = block[column, row]
                        move = left if x <= limit else right if x > limit else missing
                        at[row] ^= move if at[row] == node else stay
            for row in range(sums.size):
                sums[row] += leaves[tree, np.uint32(~at[row])]


class Trees:
    """LightGBM's text. A large batch is scored by `_sweep`, which gives the same sums sooner."""

    def __init__(self, text: str, threads: int) -> None:
        import lightgbm

        self.text, self.threads, self.booster = text, threads, lightgbm.Booster(model_str=text)

    @cached_property
    def _tables(self) -> tuple | None:
        """None for kinds of trees that only a ranker of the user's own can have."""
        head, *texts = self.text.partition("end of trees")[0].split("\nTree=")
        trees = [dict(line.partition("=")[::2] for line in own.splitlines()) for own in texts]
        nodes, values = [], [np.array(tree["leaf_value"].split(), float) for tree in trees]
        for tree in trees:
            names = "split_feature", "threshold", "decision_type", "left_child", "right_child"
            bounds, words = (
                [*map(int, tree.get(n, "").split())] for n in ("cat_boundaries", "cat_threshold")
            )
            for feature, limit, kind, left, right in zip(
                *(map(float, tree[n].split()) for n in names), strict=True
            ):
                missing, default_left, categorical = int(kind) >> 2, int(kind) & 2, int(kind) & 1
                own = words[bounds[int(limit)] : bounds[int(limit) + 1]] if categorical else []
                known = sum(word << 32 * n for n, word in enumerate(own))
                if missing == 1 or known >> 63:
                    return None
                goes_left = default_left if missing else limit >= 0  # Or else NaN counts as 0.
                nodes.append((feature, limit, known, left if goes_left else right, left, right))
        if not nodes or "average_output" in head or "is_linear=1" in self.text:
            return None
        features, limits, known, *children = zip(*nodes, strict=True)
        with np.errstate(over="ignore"):
            near = np.array(limits, np.float32)
        above = (near > np.array(limits)) | (near == np.float32(-1e-35))  # To LightGBM, that is 0.
        below = np.where(above, np.nextafter(near, np.float32(-np.inf)), near)
        width = max(map(len, values))
        return (
            (np.array(features, np.uint32), below, np.array(known), *np.array(children, np.int32)),
            np.stack([np.pad(own, (0, width - own.size)) for own in values]),
            np.cumsum([0, *(own.size - 1 for own in values)]),
        )

    def log_odds(self, matrix: Floats) -> NDArray:
        if len(matrix) < CHUNK or not (_compiled() and self._tables):
            return np.asarray(
                self.booster.predict(matrix, raw_score=True, num_threads=self.threads)
            )
        _compiled()(np.ascontiguousarray(matrix.T), *self._tables, out := np.zeros(len(matrix)))
        return out


@cache
def _compiled() -> Any:
    """It takes a second or two, which a server of small requests never spends."""
    if find_spec("numba"):
        import numba

        # MLflow gives a version's script a new name at each load, which a cache cannot follow.
        return numba.njit(cache=__name__ == "models.runtime.trees", nogil=True)(_sweep)
