"""Nearest neighbours behind one interface: exact, by LSH, or by faiss."""

from typing import Literal

from numpy.typing import NDArray
from pydantic import Field, PositiveFloat, PositiveInt

from embeddings.neighbours.index import Exact, Index, Metric
from recmill.options import Options

EXACT_UP_TO = 50_000
WORTHWHILE = 0.2
"""Where faiss must search more of the items than this, exact search is about as fast."""


class Search(Options):
    """How a channel finds the vectors nearest to a query."""

    kind: Literal["auto", "exact", "lsh", "faiss"] = "auto"
    """`auto` is exact up to 50,000 items, and beyond that faiss, if the vectors cluster."""
    recall: float = Field(0.97, gt=0, le=1)
    """For faiss: it searches more widely until it finds this share of the exact neighbours."""
    tables: PositiveInt = 32
    """For LSH: an item is looked at if it shares the query's bucket in any table (OR)."""
    hashes: PositiveInt | None = None
    """For LSH: a bucket is the items on which this many hashes agree (AND). By default, as many
    as would leave 16 items in a bucket if each hash halved them."""
    family: Literal["hyperplanes", "buckets"] = "hyperplanes"
    """For LSH: the side of a random hyperplane (for cosines), or the stretch of a random line
    (for Euclidean distances)."""
    width: PositiveFloat = 2.5
    """For `buckets`: a stretch's length, in standard deviations of the items along the line."""

    def index(
        self, vectors: NDArray, metric: Metric, queries: NDArray, k: int, seed: int, threads: int
    ) -> Index:
        """An approximate index measures its recall on a sample of `queries`, and may tune on it."""
        if self.kind == "exact" or (self.kind == "auto" and len(vectors) <= EXACT_UP_TO):
            return Exact(vectors, metric, threads)
        if self.kind == "lsh":
            from embeddings.neighbours.lsh import Lsh

            index: Index = Lsh(vectors, metric, threads, self, seed)
        else:
            from embeddings.neighbours.inverted import Inverted

            index = Inverted(vectors, metric, threads, seed)
        index.calibrate(queries, k, self.recall, seed)
        if self.kind == "auto" and index.facts["index_share_searched"] > WORTHWHILE:
            return Exact(vectors, metric, threads)
        return index
