"""User-based collaborative filtering (Resnick et al., 1994), for ranking."""

from pydantic import PositiveInt
from scipy.sparse import csr_array

from models.recall import Recall
from models.recall.log import Log, heaviest
from models.recall.lookups import by_product
from models.recall.neighbourhood import Neighbourhood


class UserCf(Neighbourhood):
    """What users with a like history liked lately. It follows trends sooner than `item_cf`."""

    per_item: PositiveInt = 1000
    """Neighbours are sought among this many of each item's users, the latest if there is decay."""

    def fit(self, log: Log, seed: int, threads: int) -> Recall:
        liked = log.liked(self.half_life)
        root = liked.sqrt()
        fans = heaviest(csr_array(root.T), self.per_item)
        similar = self.similar(root, fans, self.penalty, threads).sparse(len(log.users))
        return Recall(by_product(similar, liked, log.excluded, threads))
