"""The similarity that `user_cf` and `item_cf` share."""

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from scipy.sparse import csr_array

from embeddings.top import Top, each_itself, top_of_product
from models.recall import Decaying


class Neighbourhood(Decaying):
    half_life: PositiveFloat | None = 14
    """The days after which a positive counts half; `null` for no decay."""
    neighbours: PositiveInt = 100
    """How many are kept of each."""
    shrink: NonNegativeFloat = 20
    """Added to a similarity's divisor, so that little evidence gives little similarity."""
    penalty: float = Field(0.5, ge=0, le=1)
    """The power of the recommended item's popularity, or of the neighbouring user's activity,
    that divides a similarity. 0.5 gives the cosine."""

    def similar(self, rows: csr_array, columns: csr_array, p: float, threads: int) -> Top:
        """For each row a, the b that are highest in a.b / (|a|^(2 - 2p) * |b|^(2p) + shrink).

        `columns` is the transpose of `rows`, perhaps thinned.
        """
        size, squares = rows.shape[0], rows.power(2).sum(1)
        norms = squares ** (1 - p), squares**p, self.shrink
        own = each_itself(np.arange(size), size)
        return top_of_product(rows, columns, self.neighbours, own, threads, norms)
