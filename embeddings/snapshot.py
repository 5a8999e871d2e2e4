"""One week's vectors, and their files."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray

from embeddings.sides import Sides

FORMAT = 1


def _column(matrix: NDArray[np.float32]) -> pa.Array:
    return pa.FixedSizeListArray.from_arrays(matrix.ravel(), matrix.shape[1])


def _matrix(column: pa.ChunkedArray) -> NDArray[np.float32]:
    return pc.list_flatten(column).to_numpy().reshape(-1, column.type.list_size)


@dataclass(frozen=True)
class Snapshot:
    items: pa.Array
    vectors: NDArray[np.float32]  # (items, dim)
    cold: int = 0
    """The last this many items were never seen with another, and come from side values alone."""
    sides: Sides | None = None

    @classmethod
    def empty(cls, dim: int) -> "Snapshot":
        return cls(pa.array([], pa.string()), np.empty((0, dim), np.float32))

    def covering(self, catalogue: pa.Table) -> "Snapshot":
        """With the cold items of this catalogue, if the method can build them."""
        if self.sides is None or self.sides.values.empty:
            return self
        warm = self.items[: len(self.items) - self.cold]
        ids, vectors = self.sides.build(catalogue.filter(~pc.field("id").isin(warm)))
        return Snapshot(
            pa.concat_arrays([warm, ids]),
            np.concatenate([self.vectors[: len(warm)], vectors]),
            len(ids),
            self.sides,
        )

    def table(self) -> pa.Table:
        cold = np.arange(len(self.items)) >= len(self.items) - self.cold
        columns = {"item": self.items, "vector": _column(self.vectors), "cold": cold}
        return pa.table(columns, metadata={"format": str(FORMAT)})

    def save(self, folder: Path) -> None:
        pq.write_table(self.table(), folder / "vectors.parquet")
        if self.sides:
            values = pa.Table.from_pandas(self.sides.values, preserve_index=False)
            table = values.append_column("vector", _column(self.sides.vectors))
            pq.write_table(table, folder / "sides.parquet")

    @classmethod
    def load(cls, folder: Path) -> "Snapshot":
        table, sides = pq.read_table(folder / "vectors.parquet"), None
        if (folder / "sides.parquet").exists():
            values = pq.read_table(folder / "sides.parquet")
            sides = Sides(values.drop_columns("vector").to_pandas(), _matrix(values["vector"]))
        cold = int(table["cold"].to_numpy().sum())
        return cls(table["item"].combine_chunks(), _matrix(table["vector"]), cold, sides)
