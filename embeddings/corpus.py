"""What embeddings learn from, with items as numbers."""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import csr_array


@dataclass(frozen=True)
class Sequences:
    """Sequence n is `tokens[offsets[n]:offsets[n + 1]]`."""

    tokens: NDArray[np.int32]
    offsets: NDArray[np.int64]

    @classmethod
    def of(cls, tokens: NDArray, lengths: NDArray) -> "Sequences":
        """Sequences of one item are dropped: they would leave it with its random vector."""
        keep = lengths > 1
        offsets = np.concatenate([[0], lengths[keep].cumsum()]).astype(np.int64)
        return cls(tokens[keep.repeat(lengths)].astype(np.int32), offsets)

    def __len__(self) -> int:
        return self.offsets.size - 1


def graph_of(source: ArrayLike, target: ArrayLike, weight: ArrayLike, nodes: int) -> csr_array:
    """A graph whose row n holds the edges that leave n: sorted, merged and all above zero."""
    weight = np.asarray(weight, dtype=np.float32)
    if not (np.isfinite(weight) & (weight >= 0)).all():
        raise ValueError("edge weights must be finite and not negative")
    graph = csr_array((weight, (source, target)), shape=(nodes, nodes))
    graph.sum_duplicates()
    graph.eliminate_zeros()
    return graph


def linked(edges: pa.Table) -> pa.Array:
    """The items at either end of an edge."""
    return pc.unique(pa.chunked_array(edges["source"].chunks + edges["target"].chunks, pa.string()))


@dataclass(frozen=True)
class Corpus:
    items: pa.Array
    """The ids, sorted. An item's number is its place here."""
    graph: csr_array
    steps: pa.Table = field(default_factory=lambda: pa.table({}))
    """Columns user, visit and item (a number), in each user's order."""
    sides: pa.Table = field(default_factory=lambda: pa.table({"id": pa.array([], pa.string())}))
    """The catalogue: `id`, and a column of text or of lists for each side field."""

    @classmethod
    def of(cls, steps: pa.Table, edges: pa.Table, sides: pa.Table) -> "Corpus":
        """From the tables that Spark writes, in whatever order their rows are."""
        steps = steps.filter(~pc.field("held_out"))
        steps = steps.sort_by([("user", "ascending"), ("place", "ascending")])
        items = pc.unique(pa.chunked_array([*steps["item"].chunks, linked(edges)])).sort()

        def numbers(ids: pa.ChunkedArray) -> NDArray[np.int32]:
            return pc.index_in(ids, items).to_numpy()

        graph = graph_of(
            numbers(edges["source"]), numbers(edges["target"]), edges["weight"], len(items)
        )
        numbered = steps.select(["user", "visit"]).append_column("item", [numbers(steps["item"])])
        return cls(items, graph, numbered, sides)
