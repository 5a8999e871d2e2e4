"""From the channels' lists to one list of candidates, and from that to a list that obeys rules."""

from collections.abc import Sequence
from dataclasses import dataclass

import numba
import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import csr_array

from embeddings.top import layout
from models.recall.log import nth_in_run


@numba.njit(cache=True, nogil=True)
def _merge(
    proposed: NDArray, channels: NDArray, ranks: NDArray, votes: NDArray, catalogue: int
) -> tuple[NDArray, NDArray, NDArray, NDArray, NDArray]:
    """Each column of `proposed` has its channel, its rank in that channel, and its vote."""
    size, width, lists = (proposed >= 0).sum(), proposed.shape[1], channels[-1] + 1
    owner, item, source = (
        np.empty(size, np.int32),
        np.empty(size, np.int32),
        np.empty(size, np.int16),
    )
    table, score = np.empty((size, lists), np.int16), np.empty(size, np.float32)
    slot, end = np.full(catalogue, -1), 0
    items, strongest = np.empty(width, np.int32), np.empty(width, np.int64)
    for row in range(len(proposed)):
        own, total, count = np.zeros((width, lists), np.int16), np.zeros(width, np.float32), 0
        for column, place in enumerate(proposed[row]):
            if place < 0:
                continue
            if slot[place] < 0:
                slot[place], items[count], strongest[count] = count, place, column
                count += 1
            at = slot[place]
            own[at, channels[column]] = ranks[column]
            total[at] += votes[column]
            if votes[column] > votes[strongest[at]]:
                strongest[at] = column
        for at in np.argsort(-total[:count], kind="mergesort"):
            owner[end], item[end], source[end] = row, items[at], channels[strongest[at]]
            score[end], slot[items[at]] = total[at], -1
            for channel in range(lists):
                table[end, channel] = own[at, channel]
            end += 1
    return owner[:end], item[:end], source[:end], table[:end], score[:end]


@dataclass(frozen=True)
class Candidates:
    """Rows of several lists, one list after the other. A list is a user's, or an item's."""

    lists: int
    owner: NDArray
    """The number of each row's list."""
    item: NDArray
    channel: NDArray
    """The one that voted most for the item, or -1 if it only fills the list up."""
    ranks: NDArray
    """(rows, channels), from 1; 0 where a channel did not propose it."""
    score: NDArray

    @classmethod
    def merged(cls, proposed: Sequence[NDArray], quotas: Sequence[int], items: int) -> "Candidates":
        """The union of the channels' (lists, n) proposals, in the order of their summed votes.

        A channel's vote is log((quota + 1) / rank): large at the top, and nothing past its quota.
        """
        ranks = [np.arange(1, own.shape[1] + 1) for own in proposed]
        votes = [np.log((quota + 1) / rank) for quota, rank in zip(quotas, ranks, strict=True)]
        channels = np.repeat(np.arange(len(ranks)), [rank.size for rank in ranks])
        columns = channels, np.concatenate(ranks), np.concatenate(votes)
        return cls(len(proposed[0]), *_merge(np.hstack(proposed), *columns, items))

    @property
    def columns(self) -> tuple[NDArray, ...]:
        return self.owner, self.item, self.channel, self.ranks, self.score

    @property
    def position(self) -> NDArray:
        """Each row's rank in its list, from 1."""
        return np.asarray(nth_in_run(self.owner) + 1, np.int32)

    @property
    def rank_columns(self) -> NDArray:
        """(1 + channels, rows): the ranks in the merged list and in each channel's."""
        return np.vstack([self.position * (self.channel >= 0), self.ranks.T], dtype=np.int32)

    def rows(self, chosen: NDArray) -> "Candidates":
        return Candidates(self.lists, *(column[chosen] for column in self.columns))

    def inserted(
        self, at: NDArray, owner: NDArray, item: NDArray, channel: ArrayLike, score: ArrayLike
    ) -> "Candidates":
        """With items that no channel proposed, before the rows `at`."""
        extra = zip(self.columns, (owner, item, channel, 0, score), strict=True)
        return Candidates(self.lists, *(np.insert(column, at, new, 0) for column, new in extra))

    def padded(self, k: int) -> NDArray:
        """The first k items of each list as (lists, k), with -1 after a short one."""
        position, items = self.position, np.full((self.lists, k), -1)
        items[self.owner[position <= k], position[position <= k] - 1] = self.item[position <= k]
        return items


@numba.njit(cache=True, nogil=True)
def _choose(
    starts: NDArray,
    item: NDArray,
    score: NDArray,
    spare: NDArray,
    excluded: tuple[NDArray, NDArray],
    group: NDArray,
    cap: int,
    k: int,
) -> tuple[NDArray, NDArray]:
    """For each list, (rows, spare items): its best rows, and then what it takes of `spare`."""
    rows = np.full((starts.size - 1, k), -1)
    added = np.full((starts.size - 1, k), -1, np.int32)
    barred, used = np.full(group.size, -1), np.zeros(group.max() + 1, np.int32)
    taken = np.empty(k, np.int32)
    for own in range(len(rows)):
        barred[excluded[1][excluded[0][own] : excluded[0][own + 1]]] = own
        order = starts[own] + np.argsort(-score[starts[own] : starts[own + 1]], kind="mergesort")
        count = 0
        for n in range(order.size + spare.size):
            place = item[order[n]] if n < order.size else spare[n - order.size]
            if barred[place] == own or (group[place] and used[group[place]] == cap):
                continue
            if n < order.size:
                rows[own, count] = order[n]
            else:
                added[own, count] = place
            barred[place], taken[count] = own, group[place]
            used[group[place]] += 1
            count += 1
            if count == k:
                break
        used[taken[:count]] = 0
    return rows, added


@dataclass(frozen=True)
class Rules:
    allowed: NDArray[np.bool_]
    """By item."""
    group: NDArray
    """By item: its category, from 1, or 0 if it has none."""
    cap: int
    """The most items of one group in a list."""
    popular: NDArray
    """All items from the most popular down, to fill up short lists."""

    def _chosen(
        self, found: Candidates, spare: NDArray, excluded: csr_array, k: int
    ) -> tuple[NDArray, NDArray]:
        starts = found.owner.searchsorted(np.arange(found.lists + 1))
        score = found.score.astype(float)
        return _choose(starts, found.item, score, spare, layout(excluded), self.group, self.cap, k)

    def admitted(self, found: Candidates, excluded: csr_array, k: int) -> Candidates:
        """Those that are allowed, and enough popular items that `best` finds k in any order."""
        found = found.rows(self.allowed[found.item])
        _, added = self._chosen(found, self.popular[self.allowed[self.popular]], excluded, k)
        owner, item = np.nonzero(added >= 0)[0], added[added >= 0]
        if not owner.size:
            return found
        return found.inserted(found.owner.searchsorted(owner, "right"), owner, item, -1, 0)

    def best(self, found: Candidates, k: int) -> Candidates:
        """The k highest scores of each list, as far as the cap lets them in."""
        rows, _ = self._chosen(
            found, self.popular[:0], csr_array((found.lists, self.group.size)), k
        )
        return found.rows(rows[rows >= 0])
