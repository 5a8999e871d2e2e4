"""Rows and a day's state, joined into features."""

from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray

from models.runtime.arrays import Floats, Index, as_matrix, flat, places, plain
from models.runtime.counts import Counts
from models.runtime.ranks import Ranks

RECENT = 5
"""How many of a user's latest items the candidate is compared with one by one."""
HOURS = pa.array(map(str, range(24)))


def unit(vectors: Floats) -> Floats:
    """Each scaled to length 1; NaN for a vector of zeros."""
    with np.errstate(invalid="ignore"):
        return vectors / np.sqrt(np.einsum("...d,...d", vectors, vectors))[..., None]


def similarities(
    vectors: Floats, history: NDArray, user: NDArray, item: NDArray
) -> dict[str, Floats]:
    """Cosines of each row's item with its user's history. They survive a rotation of `vectors`.

    `vectors` is (items + 1, dim), of unit length, or zero where an item has none. `history` is
    (users, length) of places in it, newest first. What cannot be compared is NaN.
    """
    own: Any = [sum(vectors.take(column, 0) for column in history.T), *vectors[history.T[:RECENT]]]
    candidate: Any = vectors.take(item, 0)
    found = np.stack([np.einsum("rd,rd->r", unit(v).take(user, 0), candidate) for v in own])
    found[:, np.einsum("rd,rd->r", candidate, candidate) == 0] = np.nan
    return {"mean": found[0], "last": found[1], "best": np.fmax.reduce(found[1:])}


class State(Counts):
    """What was known when a day ended. It serves the rows of the next day."""

    def __init__(self, folder: str | Path) -> None:
        super().__init__(folder := Path(folder))
        self.vectors = {
            name: as_matrix(self.tables[name.split(":")[0]][name])
            for name in self.schema["vectors"]
        }

        self.ranks = Ranks(folder / "ranks") if self.schema["channels"] else None

        file = folder / "counts" / f"{self.schema['tallies'].index(['user'])}.parquet"
        history = flat(pq.read_table(file, columns=["history"])["history"])
        self.users, self.played = self.values["user"], np.append(history.flatten(), np.int32(-1))
        self.starts = history.offsets.to_numpy()

        spaces = {
            n: (self.ids["item"], v) for n, v in self.vectors.items() if n.startswith("item:")
        }
        for name in self.schema["embeddings"]:
            table = pq.read_table(folder / "embeddings" / f"{name}.parquet")
            spaces[name] = Index(table["item"]), as_matrix(table["vector"])
        self.items = self.values["item"]
        """The rows of every space. They begin with the counts' items, as histories number them."""
        for ids, _ in spaces.values():
            new = ids.values.filter(places(self.items, ids.values) < 0)
            self.items = Index(pa.concat_arrays([self.items.values, new.cast(pa.string())]))
        self.spaces = {
            name: np.nan_to_num(unit(vectors))[np.append(places(ids, self.items.values), -1)]
            for name, (ids, vectors) in spaces.items()
        }

    def _history(self, users: NDArray) -> NDArray:
        """(users, longest): places among the items, newest first, and then -1."""
        first, end = self.starts[users], self.starts[users + (users >= 0)]
        steps = first[:, None] + np.arange((end - first).max(initial=1))
        return np.asarray(self.played[np.where(steps < end[:, None], steps, -1)])

    @cached_property
    def _described(self) -> dict[str, pa.Array]:
        """The id and categories of each item that a history can hold. Of several, the first."""
        found = {"item": self.values["item"].values}
        columns = self.attributes("item", found["item"]) if "item" in self.tables else {}
        for name, column in columns.items():
            if name in self.schema["multi"]:
                found[name] = pc.list_element(pc.list_slice(column, 0, 1, 1, True), 0)
            elif name in self.schema["categorical"]:
                found[name] = column
        return found

    def histories(self, users: pa.Array) -> pa.Table:
        """For each user and each field of `_described`, a list over their items, newest first."""
        played = self._history(places(self.users, users))
        starts = np.append(0, (played >= 0).sum(1).cumsum())
        lists = {
            f"history:{name}": pa.ListArray.from_arrays(starts, values.take(played[played >= 0]))
            for name, values in self._described.items()
        }
        return pa.table({"user": users} | lists)

    def join(self, rows: pa.Table, coded: bool = False) -> pa.Table:
        """Features for rows of user, item, time (epoch microseconds) and `context:` columns.

        Floats are numbers, with NaN for missing; strings and lists of strings are categories.
        If `coded`, those may be dictionaries, which are faster to score.
        """
        schema = self.schema
        columns, numbers = self.columns(rows), dict[str, Any]()
        for name, matrix in self.vectors.items():
            side = name.partition(":")[0]
            own = matrix[places(self.ids[side], columns[side])]
            numbers |= {f"{name}[{d}]": values for d, values in enumerate(own.T)}
        numbers |= {name: plain(columns[name]).to_numpy(False) for name in schema["numeric"]}
        numbers |= self.features(columns)
        if self.ranks:
            numbers |= self.ranks.features(columns)

        users, user = np.unique(places(self.users, columns["user"]), return_inverse=True)
        history, item = self._history(users), places(self.items, columns["item"])
        for name, vectors in self.spaces.items():
            for kind, cosine in similarities(vectors, history, user, item).items():
                numbers[f"{kind} similarity in {name}"] = cosine

        local = pd.DatetimeIndex(columns["time"].to_numpy().astype("datetime64[us]"), tz="UTC")
        local = local.tz_convert(schema["timezone"])
        numbers["hour of day"] = hour = local.hour.to_numpy()
        numbers["weekend"] = local.weekday >= 5
        names = ["user", "item", *schema["categorical"], *schema["multi"]]
        categories = {"hour": pa.DictionaryArray.from_arrays(hour, HOURS)}
        categories |= {name: columns[name] for name in names}
        categories = {name: own if coded else plain(own) for name, own in categories.items()}
        return pa.table({n: np.asarray(v, np.float32) for n, v in numbers.items()} | categories)

    def on_offer(self) -> pa.Array:
        """The items with an event in the longest window, sorted: those known to be on offer."""
        return self.values["item"].values.sort()


def with_histories(features: pa.Table, histories: pa.Table) -> pa.Table:
    """Each row points to its user's lists, so that they are not copied for every row."""
    owner = flat(pc.index_in(plain(flat(features["user"])), histories["user"]))
    for name in histories.column_names[1:]:
        lists = pa.DictionaryArray.from_arrays(owner, flat(histories[name]))
        features = features.append_column(name, lists)
    return features
