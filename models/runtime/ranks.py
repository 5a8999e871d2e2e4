"""What the recall channels tell a ranker about a row."""

from itertools import combinations
from pathlib import Path
from threading import Lock

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from models.runtime.arrays import Index, flat, places

INDEXING = Lock()
"""pandas builds an index's table when it is first used, which two threads must not do at once."""


class Ranks:
    """What the recall channels knew, from a window that is much longer than the counts'.

    `candidates.parquet` has user, item and a column `rank:<name>` for each channel and for their
    merged list, in which 0 is "not proposed". `items.parquet` has each item's days since its first
    event, and then how many users liked it in ever longer windows.
    """

    def __init__(self, folder: Path) -> None:
        table = pq.read_table(folder / "candidates.parquet", read_dictionary=["user", "item"])
        user, item = (flat(table[side].unify_dictionaries()) for side in ("user", "item"))
        self.users, self.items = Index(user.dictionary), Index(item.dictionary)
        self.pairs = pd.Index(self._pair(user.indices.to_numpy(), item.indices.to_numpy()))
        self.ranks = {n: np.pad(table[n].to_numpy(), (0, 1)) for n in table.column_names[2:]}

        table = pq.read_table(folder / "items.parquet")
        self.known = Index(table["item"])
        age, *counts = (np.pad(column.to_numpy(), (0, 1)) for column in table.columns[1:])
        shares = {
            window: np.log((count + 1) / (count.sum() + 1) * count.size)
            for window, count in zip(table.column_names[2:], counts, strict=True)
        }
        self.of_items = {"item age": np.log1p(age)}
        self.of_items |= {f"item share {window}": share for window, share in shares.items()}
        for a, b in combinations(shares, 2):
            self.of_items[f"item trend {a} over {b}"] = shares[a] - shares[b]

    def _pair(self, user: NDArray, item: NDArray) -> NDArray:
        return np.where(item < 0, -1, user.astype(np.int64) * len(self.items) + item)

    def features(self, columns: dict[str, pa.Array]) -> dict[str, NDArray]:
        """0 for a pair that a list lacks. Rows that bring their ranks along are not looked up."""
        if self.ranks.keys() <= columns.keys():
            ranks = {name: columns[name].to_numpy() for name in self.ranks}
        else:
            pairs = self._pair(
                places(self.users, columns["user"]), places(self.items, columns["item"])
            )
            with INDEXING:
                place = self.pairs.get_indexer(pd.Index(pairs))
            ranks = {name: values[place] for name, values in self.ranks.items()}
        item = places(self.known, columns["item"])
        return {name: values[item] for name, values in self.of_items.items()} | {
            name: np.log1p(np.float32(1000) / rank.clip(1)) * (rank > 0)
            for name, rank in ranks.items()
        }
