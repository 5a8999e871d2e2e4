"""Items that have the attributes which a user favours."""

import numpy as np
from pydantic import Field, PositiveInt
from scipy.sparse import csr_array, diags_array

from embeddings.top import top_of_product
from models.recall import Decaying, Recall
from models.recall.log import Log, heaviest
from models.recall.lookups import by_product, itself, nothing


class Tag(Decaying):
    """Matches on the item table's attribute values, weighing rare ones higher (TF-IDF).

    It needs no event of an item, so it reaches new ones.
    """

    uses_tables = True

    quota: int = Field(30, ge=1, le=10_000)
    """The candidates that it proposes for a user."""
    favourites: PositiveInt = 10
    """How many of a user's attribute values are followed."""
    per_value: PositiveInt = 500
    """How many of a value's items are considered: the most popular."""
    popularity: float = Field(0.5, ge=0, le=1)
    """A match is multiplied by the item's popularity to this power."""

    def fit(self, log: Log, seed: int, threads: int) -> Recall:
        sides, liked = log.item_sides, log.liked(self.half_life)
        if not sides.nnz:
            return nothing()
        (users, items), values = log.shape, sides.shape[1]
        rarity = np.log1p(items / np.bincount(sides.indices, minlength=values))
        profiles = csr_array(sides @ diags_array(rarity))
        favourites = top_of_product(
            liked, profiles, self.favourites, csr_array((users, values)), threads
        ).sparse(values)
        # An item with no event yet gets the benefit of the doubt: the popularity of an average one.
        fans = liked.sum(0)
        fans[len(log.known_for) :] = fans[: len(log.known_for)].mean()
        appeal = diags_array((1 + fans) ** self.popularity)
        shelves = heaviest(csr_array(sides.T @ appeal), self.per_value)
        return Recall(
            by_product(favourites, shelves, log.excluded, threads),
            by_product(profiles, shelves, itself(log), threads),
        )
