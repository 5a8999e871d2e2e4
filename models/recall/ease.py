"""EASE (Steck, 2019): a linear model from a user's items to each other item, in closed form."""

import numpy as np
from numpy.typing import NDArray
from pydantic import PositiveFloat, PositiveInt
from scipy.linalg import lapack
from scipy.sparse import csr_array

from models.recall import Decaying, Recall
from models.recall.log import Log
from models.recall.lookups import by_scores, itself


def weights(liked: csr_array, l2: float) -> NDArray[np.float32]:
    """The B that minimises |X - XB|^2 + l2 |B|^2 with a diagonal of zeros."""
    gram = (csr_array(liked.T) @ liked).toarray()
    gram[np.diag_indices_from(gram)] += l2
    factor, failed = lapack.spotrf(gram.T, overwrite_a=True)
    if failed:  # Only rounding can make it so, where the penalty is tiny beside the counts.
        return weights(liked, 10 * l2)
    half = lapack.spotri(factor, overwrite_c=True)[0].T
    scale = -half.diagonal()
    np.fill_diagonal(half, 0)
    both = half + half.T
    both /= scale
    return np.asarray(both)


class Ease(Decaying):
    """Often the best single channel. Its time grows with the cube of the items."""

    l2: PositiveFloat = 200
    """The penalty on the weights."""
    max_items: PositiveInt = 5000
    """It keeps to this many of the most active items. They take 8 bytes a pair of memory."""

    def fit(self, log: Log, seed: int, threads: int) -> Recall:
        liked, items, limited = log.liked_most(self.half_life, self.max_items)
        model = weights(liked, self.l2)
        place = np.full(len(log.items), -1)
        place[items] = np.arange(items.size)

        def positive(scores: NDArray) -> NDArray:
            return np.where(scores > 0, scores, -np.inf)

        served = np.diff(liked.indptr) > 0
        return Recall(
            by_scores(lambda u: positive(liked[u] @ model), served, items, log.excluded, threads),
            by_scores(lambda i: positive(model[place[i]]), place >= 0, items, itself(log), threads),
            limited,
        )
