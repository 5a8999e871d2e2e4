"""User-based collaborative filtering (Resnick et al., 1994), for ranking."""

import numpy as np
from pydantic import PositiveInt
from scipy.sparse import csr_array

from embeddings.top import top_of_product
from models.recall import Recall
from models.recall.log import Log
from models.recall.lookups import by_product
from models.recall.neighbourhood import Neighbourhood


class UserCf(Neighbourhood):
    """What users with a like history liked lately. It follows trends sooner than `item_cf`."""

    per_item: PositiveInt = 1000
    """Neighbours are sought among this many of each item's users, the latest if there is decay."""

    def fit(self, log: Log, seed: int, threads: int) -> Recall:
        (users, items), liked = log.shape, log.liked(self.half_life)
        root = liked.sqrt()
        everyone = csr_array((np.ones(users), np.arange(users), np.arange(users + 1)))
        fans = top_of_product(
            csr_array(root.T),
            everyone,
            min(self.per_item, users),
            csr_array((items, users)),
            threads,
        )
        similar = self.similar(root, fans.sparse(users), self.penalty, threads).sparse(users)
        return Recall(by_product(similar, liked, log.excluded, threads))
