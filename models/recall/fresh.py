"""New items, before any model has learned about them."""

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, PositiveFloat

from embeddings.top import first_allowed
from models.recall import Channel, Recall
from models.recall.log import Log


class Fresh(Channel):
    """Items whose first event is recent, by their positives a day.

    Every fourth place goes to an item of the item table that has no event yet. These are dealt
    round the users, so that each is offered to someone.
    """

    uses_tables = True

    quota: int = Field(40, ge=1, le=10_000)
    """The candidates that it proposes for a user."""
    days: PositiveFloat = 21
    """An item is new for this long."""

    def fit(self, log: Log, seed: int, threads: int) -> Recall:
        tried, fans = len(log.known_for), log.fans()
        # An item of the log's first day has only been known for so long, and is not new.
        new = np.flatnonzero(log.known_for <= min(self.days, np.ceil(log.known_for.max()) - 1))
        new = new[np.argsort(-(fans[new] + 1) / (log.known_for[new] + 1), kind="stable")]
        untried = np.random.default_rng(seed).permutation(np.arange(tried, len(log.items)))

        def for_users(users: NDArray, n: int) -> NDArray:
            excluded = log.excluded[users]
            found = first_allowed(new, n, excluded)
            if untried.size:
                turns = users[:, None].astype(np.int64) * -(-n // 4) + np.arange(n)
                order = np.concatenate([np.arange(n), 3 * np.arange(n) - 0.5]).argsort()
                mixed = np.hstack([found, untried[turns % untried.size]])[:, order]
                found = first_allowed(mixed, n, excluded)
            return found

        return Recall(for_users, facts={"new_items": new.size, "untried_items": untried.size})
