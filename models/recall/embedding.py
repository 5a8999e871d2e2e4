"""The items nearest to a user's recent history, in a weekly embedding."""

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt

from embeddings.neighbours.index import unit
from models.recall import Decaying, Recall
from models.recall.log import Log, places_in
from models.recall.lookups import Vectors, nothing


class Embedding(Vectors, Decaying):
    """Named as its entry of `embeddings` is. With EGES it reaches items that have no event."""

    uses_tables = True

    quota: int = Field(30, ge=1, le=10_000)
    """The candidates that it proposes for a user."""
    history: PositiveInt = 20
    """The query is the mean of this many of the user's latest positives."""
    half_life: PositiveFloat | None = 14
    """The days after which a positive counts half; `null` for no decay."""

    def fit(self, log: Log, seed: int, threads: int) -> Recall:
        if log.snapshot is None:
            return nothing()
        place = places_in(log.items, log.snapshot.items)
        items = np.pad(unit(log.snapshot.vectors), ((0, 1), (0, 0)))[place]
        users = log.liked(self.half_life, self.history) @ items
        return self.nearest(log, users, items, "cosine", seed, threads)
