"""Item-based collaborative filtering (Deshpande and Karypis, 2004)."""

from scipy.sparse import csr_array

from embeddings.top import first_allowed
from models.recall import Recall
from models.recall.log import Log
from models.recall.lookups import by_product, itself
from models.recall.neighbourhood import Neighbourhood


class ItemCf(Neighbourhood):
    """Items that the same users liked. It is sparse, so it suits a catalogue of any size."""

    def fit(self, log: Log, seed: int, threads: int) -> Recall:
        liked = log.liked(self.half_life)
        # So that two positives of one age count as much together as each alone.
        root = liked.sqrt()
        similar, own = self.similar(csr_array(root.T), root, 1 - self.penalty, threads), itself(log)
        # An item is scored by its own neighbours. The other way round favours popular items.
        votes = csr_array(similar.sparse(len(log.items)).T)
        return Recall(
            by_product(liked, votes, log.excluded, threads),
            lambda items, n: first_allowed(similar.places[items], n, own[items]),
        )
