"""A window of daily tallies, summed into the state's tables of counts.

Each table is `<its place in Schema.tallies>.parquet`. One of a single field has its sorted `value`.
One of a pair has `a` and `b`, sorted, which are row numbers in the two fields' own tables.
The users' table also has their `history`, as row numbers in the items'.
"""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numba
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray

from models.effects import Keys, effects
from recmill.days import DAY
from recmill.schema import Schema


class Coded(NamedTuple):
    """A column as places among its sorted values, or -1. Row r has starts[r] to starts[r + 1]."""

    values: pa.Array
    codes: NDArray
    starts: NDArray


def _coded(column: pa.ChunkedArray, order: NDArray | None, each: NDArray) -> Coded:
    """`order` rearranges the rows, and `each` is the `starts` of a column of single values."""
    several = pa.types.is_list(column.type)
    flat = (pc.list_flatten(column) if several else column).unify_dictionaries().combine_chunks()
    ranks = pc.rank(flat.dictionary).to_numpy().astype(np.int32) - 1
    codes = np.append(ranks, np.int32(-1))[flat.indices.fill_null(-1).to_numpy()]
    if not several:
        return Coded(flat.dictionary.sort(), codes if order is None else codes[order], each)
    starts = np.append(0, pc.list_value_length(column).fill_null(0).to_numpy().cumsum())
    lists = pa.LargeListArray.from_arrays(starts, codes).take(order)
    return Coded(flat.dictionary.sort(), lists.flatten().to_numpy(), lists.offsets.to_numpy())


@numba.njit(cache=True, nogil=True)
def _grouped(codes: NDArray, size: int) -> tuple[NDArray, NDArray]:
    """A counting sort of the rows that have a code, and where each code's rows begin."""
    ends = np.zeros(size + 2, np.int64)
    for code in codes:
        ends[code + 2] += code >= 0
    ends = ends.cumsum()
    order = np.empty(ends[-1], np.int32)
    for row, code in enumerate(codes):
        if code >= 0:
            order[ends[code + 1]] = row
            ends[code + 1] += 1
    return order, ends[:-1]


@numba.njit(cache=True, nogil=True)
def _pairs(
    order: NDArray, groups: NDArray, codes: NDArray, starts: NDArray, size: int
) -> tuple[NDArray, NDArray, NDArray]:
    """The distinct pairs of a group and a code, sorted, and the place of each of `codes`."""
    place, at = np.full(codes.size, -1, np.int32), np.full(size, -1, np.int32)
    a, b, end = np.empty(codes.size, np.int32), np.empty(codes.size, np.int32), 0
    for group in range(groups.size - 1):
        begin = end
        for n in range(groups[group], groups[group + 1]):
            for slot in range(starts[order[n]], starts[order[n] + 1]):
                if codes[slot] >= 0 and at[codes[slot]] < begin:
                    at[codes[slot]], a[end], b[end] = end, group, codes[slot]
                    end += 1
        if end - begin > 64:
            b[begin:end].sort()
        for key in range(begin + 1, end):  # For a few, this beats the set-up of a real sort.
            code, hole = b[key], key
            while hole > begin and b[hole - 1] > code:
                b[hole] = b[hole - 1]
                hole -= 1
            b[hole] = code
        for key in range(begin, end):
            at[b[key]] = key
        for n in range(groups[group], groups[group + 1]):
            for slot in range(starts[order[n]], starts[order[n] + 1]):
                if codes[slot] >= 0:
                    place[slot] = at[codes[slot]]
    return a[:end].copy(), b[:end].copy(), place


@numba.njit(cache=True, nogil=True)
def _sums(
    place: NDArray, starts: NDArray, rows: NDArray, idle: NDArray, size: int, windows: int
) -> tuple[NDArray, NDArray]:
    """`rows` has n, pos and the shortest window that holds it. Returns (2, windows, size)."""
    sums, least = np.zeros((2, windows, size), np.int32), np.full(size, np.inf, np.float32)
    for row in range(idle.size):
        for slot in range(starts[row], starts[row + 1]):
            key = place[slot]
            if key >= 0:
                least[key] = min(least[key], idle[row])
                for window in range(rows[row, 2], windows):
                    sums[0, window, key] += rows[row, 0]
                    sums[1, window, key] += rows[row, 1]
    return sums, least


@numba.njit(cache=True, nogil=True)
def _newest_first(starts: NDArray, times: NDArray, items: NDArray) -> NDArray:
    """Within each group. Ties go by item, so that the order of the rows does not matter."""
    for group in range(starts.size - 1):
        first, last = starts[group], starts[group + 1]
        if last - first > 1:
            order = first + np.argsort(items[first:last])
            items[first:last] = items[order[np.argsort(times[order], kind="mergesort")[::-1]]]
    return items


@dataclass(frozen=True)
class Window:
    """The tallies' rows by user, which keeps each user's pairs together in memory."""

    fields: dict[str, Coded]
    rows: NDArray
    idle: NDArray
    """Days from each row's last event to the window's end."""
    liked: NDArray
    """The time of its last positive, if it has any."""

    @classmethod
    def of(
        cls, days: dict[int, Path], schema: Schema, end: int, pool: ThreadPoolExecutor
    ) -> "Window":
        """`days` has the folder of each day's tallies, by its age: 0 for the window's last."""
        files = {file: age for age, day in days.items() for file in sorted(day.glob("*.parquet"))}
        sizes = [pq.read_metadata(file).num_rows for file in files]
        each = np.arange(sum(sizes) + 1)

        def read(name: str) -> pa.ChunkedArray:
            """Text comes as dictionaries, so that only its distinct values are ever hashed."""
            if not files:
                text = pa.dictionary(pa.int32(), pa.string())
                kind = pa.list_(text) if name in schema.multi else text
                return pa.chunked_array(
                    [pa.array([], kind if name in schema.counted else pa.int64())]
                )
            coded = [f"{name}.list.element" if name in schema.multi else name]
            parts = (pq.ParquetFile(file, read_dictionary=coded).read([name]) for file in files)
            return pa.concat_tables(parts)[name]

        user = _coded(read("user"), None, each)
        order = _grouped(user.codes, len(user.values))[0]
        fields = {"user": pool.submit(lambda: user._replace(codes=user.codes[order]))}
        for name in schema.counted[1:]:
            fields[name] = pool.submit(lambda own: _coded(read(own), order, each), name)
        idle = pool.submit(
            lambda: ((end - read("last").to_numpy()) / DAY).astype(np.float32).take(order)
        )
        liked = pool.submit(lambda: read("liked").fill_null(0).to_numpy().take(order))
        window = np.searchsorted(schema.windows, list(files.values()), "right").astype(np.int32)
        columns = read("n").to_numpy(), read("pos").to_numpy(), window.repeat(sizes)
        rows = np.stack(columns, 1, dtype=np.int32).take(order, 0)
        coded = {name: own.result() for name, own in fields.items()}
        return cls(coded, rows, idle.result(), liked.result())

    def histories(self, length: int) -> pa.Array:
        """Each user's latest positive items, newest first."""
        rows, users = np.flatnonzero(self.rows[:, 1]), self.fields["user"]
        user, item = users.codes[rows], self.fields["item"].codes[rows]
        starts = user.searchsorted(np.arange(len(users.values) + 1, dtype=user.dtype))
        item = _newest_first(starts, self.liked[rows], item)
        kept = np.arange(rows.size) - starts[user] < length
        return pa.ListArray.from_arrays(
            np.append(0, np.diff(starts).clip(max=length).cumsum()), item[kept]
        )

    def keys(self, names: list[str]) -> tuple[dict[str, NDArray | pa.Array], Keys]:
        """A table's key columns, and where the rows are among them."""
        if not names:
            return {}, Keys(np.zeros(self.idle.size, np.int32), self.fields["user"].starts, 1)
        values, codes, starts = self.fields[names[-1]]
        if len(names) == 1:
            return {"value": values}, Keys(codes, starts, len(values))
        first = self.fields[names[0]]
        a, b, place = _pairs(*_grouped(first.codes, len(first.values)), codes, starts, len(values))
        return {"a": a, "b": b}, Keys(place, starts, a.size)


def write_counts(
    days: dict[int, Path], schema: Schema, end: int, fitted_rows: int, threads: int, folder: Path
) -> None:
    """With labels, each key also gets its effect, from about the latest `fitted_rows` rows."""
    with ThreadPoolExecutor(threads) as pool:
        window = Window.of(days, schema, end, pool)
        tables = list(pool.map(window.keys, schema.tallies))
        if schema.labelled:
            idle = window.idle
            limit = (
                np.partition(idle, fitted_rows)[fitted_rows] if idle.size > fitted_rows else np.inf
            )
            latest = np.flatnonzero(idle <= limit)
            # Coarse tables go first, so that in a few sweeps the fine ones take only what is left.
            order = sorted(
                range(1, len(tables)), key=lambda n: (len(schema.tallies[n]), tables[n][1].size)
            )
            found = effects([tables[n][1] for n in order], latest, window.rows, schema.smoothing)
            for number, weights in zip([0, *order], [np.zeros(1, np.float32), *found], strict=True):
                tables[number][0]["effect"] = weights

        def write(number: int) -> None:
            columns, (place, starts, size) = tables[number]
            sums, idle = _sums(place, starts, window.rows, window.idle, size, len(schema.windows))
            if schema.tallies[number] == ["user"]:
                columns["history"] = window.histories(schema.history)
            names = [f"{name}_{length}" for name in ("n", "pos") for length in schema.windows]
            table = pa.table(
                columns
                | dict(zip(names, sums.reshape(len(names), size), strict=True))
                | {"idle": idle}
            )
            pq.write_table(
                table,
                folder / f"{number}.parquet",
                use_dictionary=False,
                compression="lz4",
                write_statistics=False,
            )

        list(pool.map(write, range(len(tables))))
