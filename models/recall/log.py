"""What the channels learn from: one row for each user and item that have met."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy.sparse import csr_array

from embeddings.sides import side_pairs
from embeddings.snapshot import Snapshot
from recmill.days import DAY
from recmill.limits import MAX_HISTORY

FAINTEST = 1e-3
"""Decay stops here, so a user who has been away for long still has a taste."""


def places_in(values: pa.Array | pa.ChunkedArray, ids: pa.Array | pa.ChunkedArray) -> NDArray:
    """Where each value first is in `ids`, or -1."""
    return np.asarray(pc.index_in(values, ids).fill_null(-1).to_numpy())


def among(rows: NDArray, columns: NDArray, matrix: csr_array) -> NDArray[np.bool_]:
    """Whether each pair is stored in the matrix. A column of -1 never is."""
    stored, width = matrix.tocoo(), np.int64(matrix.shape[1])
    return np.isin(rows * width + columns, stored.row * width + stored.col) & (columns >= 0)


def _coded(column: pa.ChunkedArray) -> tuple[pa.Array, NDArray[np.int32]]:
    ids = pc.unique(column).sort()
    return ids, places_in(column, ids)


def _sides(ids: pa.Array, table: pa.Table | None) -> csr_array:
    """(ids, attribute values): each value's share of its field."""
    if table is None or table.num_columns == 1:
        return csr_array((len(ids), 0), dtype=np.float32)
    pairs = side_pairs(table.filter(pc.field("id").isin(ids)))
    place = pd.Index(ids.to_pandas()).get_indexer(pairs["id"])
    value = pairs.groupby(["field", "value"]).ngroup().to_numpy()
    shape = len(ids), value.max(initial=-1) + 1
    return csr_array((pairs["share"].to_numpy(np.float32), (place, value)), shape)


def nth_in_run(keys: NDArray) -> NDArray:
    """For sorted keys, how many equal ones come before each."""
    return np.asarray(np.arange(keys.size) - keys.searchsorted(keys))


def heaviest(matrix: csr_array, limit: int) -> csr_array:
    """With at most `limit` entries in each row: its largest."""
    entries = matrix.tocoo()
    order = np.lexsort((entries.col, -entries.data, entries.row))
    kept = order[nth_in_run(entries.row[order]) < limit]
    return csr_array((entries.data[kept], (entries.row[kept], entries.col[kept])), matrix.shape)


def most_active(counts: NDArray, limit: int) -> NDArray:
    """The places of at most `limit` of the highest counts above zero, in the order of places."""
    best = np.argsort(-counts, kind="stable")[:limit]
    return np.sort(best[counts[best] > 0])


@dataclass(frozen=True)
class Log:
    users: pa.Array
    """Sorted."""
    items: pa.Array
    """Those with an event, sorted. Those that only the item table lists may follow."""
    user: NDArray[np.int32]
    """With `item`, `age` and `rating`: the pairs, by user and then from the latest liked."""
    item: NDArray[np.int32]
    age: NDArray[np.float32]
    """Days since the pair's last positive; infinite if it has none."""
    rating: NDArray[np.float32] | None
    """The mean rating, or else whether any event was positive. None in a log of positives only."""
    idle: NDArray[np.float32]
    """Days since each user's last event."""
    known_for: NDArray[np.float32]
    """Days since the first event of each item that has one."""
    exclude_seen: bool | Literal["positives"] = True
    strength: NDArray[np.float32] | None = None
    """The weight of each pair's heaviest positive over the mean of those, if events have any."""
    item_table: pa.Table | None = None
    user_table: pa.Table | None = None
    snapshot: Snapshot | None = None
    """For the channel of an embedding."""

    @classmethod
    def of(
        cls, events: pa.Table, end: int, exclude_seen: bool | Literal["positives"] = True
    ) -> "Log":
        """`events` has user, item, time, label and perhaps rating. Ages count back from `end`."""
        (users, user), (items, item) = _coded(events["user"]), _coded(events["item"])
        pair = user.astype(np.int64) * len(items) + item
        order = pair.argsort()
        first = np.flatnonzero(np.diff(pair[order], prepend=-1))
        age = ((end - events["time"].to_numpy()) / DAY).astype(np.float32)
        positive = events["label"].to_numpy() == 1
        liked = np.minimum.reduceat(np.where(positive, age, np.inf)[order], first)
        rating = None if positive.all() else np.isfinite(liked)
        if "rating" in events.column_names:
            sums = np.add.reduceat(events["rating"].to_numpy().astype(float)[order], first)
            rating = sums / np.diff(first, append=order.size)
        strength = None
        if "weight" in events.column_names and positive.any():
            strength = np.maximum.reduceat((events["weight"].to_numpy() * positive)[order], first)
            strength /= strength[strength > 0].mean()
        idle, known_for = np.full(len(users), np.inf, np.float32), np.zeros(len(items), np.float32)
        np.minimum.at(idle, user, age)
        np.maximum.at(known_for, item, age)
        user, item = user[order[first]], item[order[first]]
        # The bits of a float that is not negative sort as it does.
        order = ((user.astype(np.int64) << 32) + liked.view(np.int32)).argsort(kind="stable")
        rating = None if rating is None else rating[order].astype(np.float32)
        pairs = user[order], item[order], liked[order], rating
        return cls(
            users,
            items,
            *pairs,
            idle,
            known_for,
            exclude_seen,
            None if strength is None else strength[order],
        )

    def with_tables(self, items: pa.Table | None, users: pa.Table | None) -> "Log":
        """Each table has `id` and categorical or multi-valued columns."""
        listed = items.filter(~pc.field("id").isin(self.items))["id"].chunks if items else []
        catalogue = pa.concat_arrays([self.items, *listed])
        return replace(self, items=catalogue, item_table=items, user_table=users)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.users), len(self.items)

    def matrix(self, pairs: NDArray, values: NDArray) -> csr_array:
        """(users, items), with `values` at the pairs of these ascending places."""
        starts = self.user[pairs].searchsorted(np.arange(len(self.users) + 1))
        return csr_array((values.astype(np.float32), self.item[pairs], starts), self.shape)

    def fans(self, days: float = np.inf) -> NDArray:
        """For each item, how many users liked it in the last so many days."""
        recent = np.isfinite(self.age) & (self.age <= days)
        return np.bincount(self.item[recent], minlength=len(self.items))

    def latest(self, limit: int = MAX_HISTORY) -> NDArray:
        """The places of the pairs that are each user's latest positives."""
        return np.flatnonzero(np.isfinite(self.age) & (nth_in_run(self.user) < limit))

    def weights(self, pairs: NDArray, half_life: float | None) -> NDArray:
        own = np.ones(pairs.size, np.float32) if self.strength is None else self.strength[pairs]
        if not half_life:
            return own
        # From the newest positive, so that a pause in the log does not fade all of it.
        return np.asarray(
            own * np.exp2((self.age.min() - self.age[pairs]) / half_life).clip(FAINTEST)
        )

    def liked(self, half_life: float | None, limit: int = MAX_HISTORY) -> csr_array:
        """(users, items): the weight of each positive."""
        pairs = self.latest(limit)
        return self.matrix(pairs, self.weights(pairs, half_life))

    def liked_most(self, half_life: float | None, limit: int) -> tuple[csr_array, NDArray, dict]:
        """`liked` for at most `limit` of the most active items, their places, and a fact to log."""
        liked = self.liked(half_life)
        items = most_active(activity := liked.sum(0), limit)
        return (
            liked[:, items],
            items,
            {"items_left_out": int(np.count_nonzero(activity)) - items.size},
        )

    @cached_property
    def excluded(self) -> csr_array:
        """(users, items): what must not be recommended."""
        barred = {
            True: np.ones(self.age.size, bool),
            "positives": np.isfinite(self.age),
            False: np.zeros(self.age.size, bool),
        }[self.exclude_seen]
        return self.matrix(np.flatnonzero(barred), barred[barred])

    def wanted(self, later: pa.Table) -> tuple[NDArray, csr_array]:
        """The known users who like, in later events, an item that is not excluded for them.

        With them comes (those users, items), in which items that this log lacks follow its own.
        """
        liked = later.filter(pc.field("label") == 1)
        unknown = pc.unique(liked.filter(~pc.field("item").isin(self.items))["item"])
        items = pa.concat_arrays([self.items, unknown])
        user, item = places_in(liked["user"], self.users), places_in(liked["item"], items)
        user, item = user[user >= 0], item[user >= 0]
        active, row = np.unique(user, return_inverse=True)
        barred = among(row, np.where(item < len(self.items), item, -1), self.excluded[active])
        users, row = np.unique(user[~barred], return_inverse=True)
        return users, csr_array((np.ones(row.size), (row, item[~barred])), (users.size, len(items)))

    @cached_property
    def item_sides(self) -> csr_array:
        return _sides(self.items, self.item_table)

    @cached_property
    def user_sides(self) -> csr_array:
        return _sides(self.users, self.user_table)
