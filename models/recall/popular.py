"""What many users liked lately."""

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, PositiveInt

from embeddings.top import first_allowed
from models.recall import Channel, Recall
from models.recall.log import Log


class Popular(Channel):
    """Each item's share of the users' positives, averaged over several windows.

    A user counts once for an item. Older positives only break ties.
    """

    windows: list[PositiveInt] = Field([1, 7, 14, 60], min_length=1)
    """In days."""

    def ranking(self, log: Log) -> tuple[NDArray, NDArray]:
        """The whole catalogue from the most popular down, and each item's score."""
        ever, recent = log.fans(), map(log.fans, self.windows)
        score = np.mean([counts / max(counts.sum(), 1) for counts in recent], axis=0)
        return np.lexsort((-ever, -score)), score

    def fit(self, log: Log, seed: int, threads: int) -> Recall:
        order, _ = self.ranking(log)
        return Recall(lambda users, n: first_allowed(order, n, log.excluded[users]))
