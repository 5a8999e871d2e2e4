"""Arrow's columns as arrays, and ids as places in an index."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from itertools import repeat
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

CHUNK = 16_384
"""Rows scored at a time, which bounds memory."""
BLOCK = 256
"""Rows that a thread puts through a model at a time: few enough to stay in its cache."""

Floats = NDArray[np.float32]


def flat(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    if not isinstance(column, pa.ChunkedArray):
        return column
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()  # That copies.


def plain(column: pa.Array) -> pa.Array:
    return column.dictionary_decode() if isinstance(column, pa.DictionaryArray) else column


class Index:
    """Distinct strings, among which others are looked up."""

    def __init__(self, values: pa.Array | pa.ChunkedArray) -> None:
        self.values = flat(values)

    def __len__(self) -> int:
        return len(self.values)

    @cached_property
    def hashed(self) -> dict[str, int]:
        return dict(zip(self.values.to_numpy(False), range(len(self)), strict=True))


def places(index: Index, column: pa.Array | pa.ChunkedArray) -> NDArray[np.intp]:
    """Where each value is in `index`, or -1. A null is looked up as the empty string."""
    if isinstance(column := flat(column), pa.DictionaryArray):
        return places(index, column.dictionary).take(column.indices.to_numpy())
    column = column.fill_null("") if column.null_count else column
    # Arrow hashes the whole index at each call. A dict lasts, but is slower to ask.
    if len(index) < 2000 + 2 * len(column):
        found = pc.index_in(column, index.values)
        return np.asarray((found.fill_null(-1) if found.null_count else found).to_numpy(), np.intp)
    coded = column.dictionary_encode()
    distinct = map(index.hashed.get, coded.dictionary.to_numpy(False), repeat(-1))
    return np.fromiter(distinct, np.intp).take(coded.indices.to_numpy())


def slots(index: Index, column: pa.Array | pa.ChunkedArray, width: int = 0) -> NDArray[np.intp]:
    """`places` as (rows, slots), for a column of values or of lists. An unused slot holds -2."""
    if isinstance(column := flat(column), pa.DictionaryArray):
        return np.asarray(slots(index, column.dictionary, width).take(column.indices.to_numpy(), 0))
    if not pa.types.is_list(column.type):
        return places(index, column)[:, None]
    lengths = pc.list_value_length(column).fill_null(0).to_numpy()
    found = np.full((len(column), max(lengths.max(initial=1), width)), -2)
    found[np.arange(found.shape[1]) < lengths[:, None]] = places(index, column.flatten())
    return found[:, : width or None]


def as_matrix(column: pa.Array | pa.ChunkedArray) -> Floats:
    """Vectors as (rows + 1, dim). Missing ones are NaN, and so is the last, for the place -1."""
    column = flat(column)
    values, present = column.flatten().to_numpy(), np.flatnonzero(column.is_valid())
    matrix = np.full((len(column) + 1, values.size // max(present.size, 1)), np.nan, np.float32)
    matrix[present] = values.reshape(present.size, matrix.shape[1])
    return matrix


def logit(p: NDArray) -> NDArray:
    p = np.minimum(np.maximum(p, 1e-6), 1 - 1e-6)  # np.clip takes longer to start.
    return np.log(p / (1 - p))


def sigmoid(x: NDArray) -> NDArray:
    return 1 / (1 + np.exp(-np.minimum(np.maximum(x, -30), 30)))


def in_order(work: Callable[[Any], Any], parts: list) -> Iterator:
    """`map`, on a few threads. More would only wait for Python's lock."""
    with ThreadPoolExecutor(min(os.cpu_count() or 1, 4)) as pool:
        yield from (pool.map if len(parts) > 1 else map)(work, parts)


def chunks(table: pa.Table) -> Iterator[pa.Table]:
    return (table.slice(start, CHUNK) for start in range(0, len(table), CHUNK))
