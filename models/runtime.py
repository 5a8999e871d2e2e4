"""From raw ids to probabilities: the one place where a ranker's features are defined.

Training, evaluation and every registered version run this file. A version holds its own copy as
MLflow's models-from-code script, so it imports nothing of recmill's, and neither torch nor Spark.

    State.join       rows + a day's state  ->  features
    Encoder.encode   features              ->  dense numbers and ids
    Model.score      features              ->  calibrated probabilities
"""

import json
import os
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import date, timedelta
from functools import cache, cached_property
from importlib.util import find_spec
from itertools import combinations
from pathlib import Path
from threading import Lock
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from mlflow.models import set_model
from mlflow.pyfunc.model import PythonModel
from numpy.typing import NDArray

STATE_FORMAT = 1
MODEL_FORMAT = 1
CHUNK = 16_384
"""Rows scored at a time, which bounds memory."""
BLOCK = 256
"""Rows that a thread puts through a model at a time: few enough to stay in its cache."""
RECENT = 5
"""How many of a user's latest items the candidate is compared with one by one."""
EMPTY, OTHER = 0, 1
"""The ids of an unused slot of a multi-valued field, and of a rare or unseen value."""
TREE_VALUES = 32
"""Trees tell apart this many of a field's commonest values. Its rates stand in for the rest."""
DAY = 86_400e6
INDEXING = Lock()
"""pandas builds an index's table when it is first used, which two threads must not do at once."""
HOURS = pa.array(map(str, range(24)))

Floats = NDArray[np.float32]


def _read_json(path: Path, supported: int) -> dict[str, Any]:
    content: dict[str, Any] = json.loads(path.read_bytes())
    if content["format"] != supported:
        raise ValueError(f"{path} has format {content['format']}; this model reads {supported}")
    return content


def _flat(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    if not isinstance(column, pa.ChunkedArray):
        return column
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()  # That copies.


def plain(column: pa.Array) -> pa.Array:
    return column.dictionary_decode() if isinstance(column, pa.DictionaryArray) else column


def _index(column: pa.Array | pa.ChunkedArray) -> pd.Index:
    return pd.Index(column.to_numpy(zero_copy_only=False), dtype=object)


def _find(index: pd.Index, values: NDArray) -> NDArray[np.intp]:
    with INDEXING:
        return np.asarray(index.get_indexer(pd.Index(values, dtype=values.dtype)))


def places(index: pd.Index, column: pa.Array | pa.ChunkedArray) -> NDArray[np.intp]:
    """Where each value is in `index`, or -1. A null is looked up as the empty string."""
    if isinstance(column := _flat(column), pa.DictionaryArray):
        return np.asarray(places(index, column.dictionary)[column.indices.to_numpy()])
    coded = (column.fill_null("") if column.null_count else column).dictionary_encode()
    return _find(index, coded.dictionary.to_numpy(False))[coded.indices.to_numpy()]


def slots(index: pd.Index, column: pa.Array | pa.ChunkedArray, width: int = 0) -> NDArray[np.intp]:
    """`places` as (rows, slots), for a column of values or of lists. An unused slot holds -2."""
    if isinstance(column := _flat(column), pa.DictionaryArray):
        return np.asarray(slots(index, column.dictionary, width).take(column.indices.to_numpy(), 0))
    if not pa.types.is_list(column.type):
        return places(index, column)[:, None]
    lengths = pc.list_value_length(column).fill_null(0).to_numpy()
    found = np.full((len(column), max(lengths.max(initial=1), width)), -2)
    found[np.arange(found.shape[1]) < lengths[:, None]] = places(index, column.flatten())
    return found[:, : width or None]


def _matrix(column: pa.Array | pa.ChunkedArray) -> Floats:
    """Vectors as (rows + 1, dim). Missing ones are NaN, and so is the last, for the place -1."""
    column = _flat(column)
    values, present = column.flatten().to_numpy(), np.flatnonzero(column.is_valid())
    matrix = np.full((len(column) + 1, values.size // max(present.size, 1)), np.nan, np.float32)
    matrix[present] = values.reshape(present.size, matrix.shape[1])
    return matrix


def _unit(vectors: Floats) -> Floats:
    """Each scaled to length 1; NaN for a vector of zeros."""
    with np.errstate(invalid="ignore"):
        return vectors / np.sqrt(np.einsum("...d,...d", vectors, vectors))[..., None]


def logit(p: NDArray) -> NDArray:
    p = np.clip(p, 1e-6, 1 - 1e-6)
    return np.log(p / (1 - p))


def sigmoid(x: NDArray) -> NDArray:
    return 1 / (1 + np.exp(-np.clip(x, -30, 30)))


def similarities(
    vectors: Floats, history: NDArray, user: NDArray, item: NDArray
) -> dict[str, Floats]:
    """Cosines of each row's item with its user's history. They survive a rotation of `vectors`.

    `vectors` is (items + 1, dim), of unit length, or zero where an item has none. `history` is
    (users, length) of places in it, newest first. What cannot be compared is NaN.
    """
    own: Any = [sum(vectors.take(column, 0) for column in history.T), *vectors[history.T[:RECENT]]]
    candidate: Any = vectors.take(item, 0)
    found = np.stack([np.einsum("rd,rd->r", _unit(v).take(user, 0), candidate) for v in own])
    found[:, np.einsum("rd,rd->r", candidate, candidate) == 0] = np.nan
    return {"mean": found[0], "last": found[1], "best": np.fmax.reduce(found[1:])}


class Ranks:
    """What the recall channels knew, from a window that is much longer than the counts'.

    `candidates.parquet` has user, item and a column `rank:<name>` for each channel and for their
    merged list, in which 0 is "not proposed". `items.parquet` has each item's days since its first
    event, and then how many users liked it in ever longer windows.
    """

    def __init__(self, folder: Path) -> None:
        table = pq.read_table(folder / "candidates.parquet", read_dictionary=["user", "item"])
        user, item = (_flat(table[side].unify_dictionaries()) for side in ("user", "item"))
        self.users, self.items = _index(user.dictionary), _index(item.dictionary)
        self.pairs = pd.Index(self._pair(user.indices.to_numpy(), item.indices.to_numpy()))
        self.ranks = {n: np.pad(table[n].to_numpy(), (0, 1)) for n in table.column_names[2:]}

        table = pq.read_table(folder / "items.parquet")
        self.known = _index(table["item"])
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
            place = _find(self.pairs, pairs)
            ranks = {name: values[place] for name, values in self.ranks.items()}
        item = places(self.known, columns["item"])
        return {name: values[item] for name, values in self.of_items.items()} | {
            name: np.log1p(np.float32(1000) / rank.clip(1)) * (rank > 0)
            for name, rank in ranks.items()
        }


class Counts:
    """A state's tallies, and the item and user tables that lead from a row to their keys."""

    def __init__(self, folder: Path) -> None:
        about = _read_json(folder / "state.json", STATE_FORMAT)
        self.day, self.schema = date.fromisoformat(about["day"]), about["schema"]
        self.tables = {
            file.stem: pq.read_table(file).combine_chunks()
            for file in folder.glob("tables/*.parquet")
        }
        self.ids = {side: _index(table["id"]) for side, table in self.tables.items()}

        names = [f"{name}_{days}" for name in ("n", "pos") for days in self.schema["windows"]]
        names += ["effect"] * self.schema["labelled"] + ["idle"]
        self.values: dict[str, pd.Index] = {}
        self.pairs: dict[tuple[str, ...], NDArray] = {}
        """The sorted keys of each tally of two fields, and one that is above them all."""
        self.counts: dict[tuple[str, ...], Floats] = {}
        """For each tally the `names` by its keys. The last column is for the place -1."""
        for number, fields in enumerate(map(tuple, self.schema["tallies"])):
            rows = pq.read_table(folder / "counts" / f"{number}.parquet")
            if len(fields) == 2:
                keys = (rows["a"].to_numpy().astype(np.int64) << 32) + rows["b"].to_numpy()
                self.pairs[fields] = np.append(keys, np.iinfo(np.int64).max)
            elif fields:
                self.values[fields[0]] = _index(rows["value"])
            self.counts[fields] = data = np.zeros((len(names), len(rows) + 1), np.float32)
            for row, name in zip(data, names, strict=True):
                row[:-1] = rows[name].to_numpy()
            data[-1, -1] = np.nan

    def attributes(self, side: str, ids: pa.Array) -> dict[str, pa.Array]:
        place = places(self.ids[side], ids)
        found = self.tables[side].take(pa.array(place, mask=place < 0))
        return {name: _flat(found[name]) for name in found.column_names}

    def columns(self, rows: pa.Table) -> dict[str, pa.Array]:
        """The rows' own, and their user's and item's attributes.

        Ids and attributes are dictionaries, so that each is looked up once and not for each row.
        """
        columns = {name: _flat(rows[name]) for name in rows.column_names}
        for side in ("user", "item"):
            columns[side] = ids = columns[side].dictionary_encode()
            for name, own in (
                self.attributes(side, ids.dictionary).items() if side in self.tables else []
            ):
                columns[name] = pa.DictionaryArray.from_arrays(ids.indices, own, safe=False)
        return columns

    def places(self, columns: dict[str, pa.Array]) -> dict[tuple[str, ...], NDArray]:
        """For each tally that has keys, where the rows are among them, as `slots` gives it."""
        codes = {name: slots(index, columns[name]) for name, index in self.values.items()}
        found = {}
        for fields in filter(None, self.counts):
            found[fields] = last = codes[fields[-1]]
            if len(fields) == 2:
                key, keys = (codes[fields[0]] << 32) + last, self.pairs[fields]
                low, high = keys.searchsorted([key.min(initial=keys[-1]), key.max(initial=0)])
                # Sorted rows are in a short stretch.
                place = low + keys[low:high].searchsorted(key)
                found[fields] = np.where(keys[place] == key, place, last.clip(max=-1))
        return found

    def _look_up(self, fields: tuple[str, ...], place: NDArray) -> Floats:
        """A tally's numbers as (columns, rows); for a multi-valued field, their mean."""
        found = self.counts[fields].take(place.clip(-1).T, axis=1)  # (columns, slots, rows)
        if place.shape[1] == 1:
            return found[:, 0]
        used = (place != -2).sum(1, dtype=np.float32).clip(1)
        return np.vstack([found[:-1].sum(1) / used, np.fmin.reduce(found[-1])])

    def features(self, columns: dict[str, pa.Array]) -> dict[str, Floats]:
        """Counts, and rates as the log-odds by which they differ from what was to be expected.

        A key's rate is expected to be the overall one, its rate in a shorter window to be its
        own in the longest, and a pair's to be that of its two keys combined. Each is smoothed
        toward that, so no evidence gives 0.
        """
        windows, weight = self.schema["windows"], self.schema["smoothing"]
        size = len(windows)
        overall = self.counts[()][: 2 * size].sum(1, keepdims=True)
        everything, base = overall[:size], logit((overall[size:] + 0.5) / (overall[:size] + 1))

        def lift(pos: Floats, n: Floats, expected: Floats) -> Floats:
            return logit((pos + weight * sigmoid(expected)) / (n + weight)) - expected

        features: dict[str, Floats] = {}
        totals: dict[str, Floats] = {}
        lifts: dict[str, Floats] = {}
        effects: dict[str, Any] = defaultdict(float)
        for fields, place in self.places(columns).items():
            found, name = self._look_up(fields, place), " x ".join(fields)
            n, pos = found[:size], found[size : 2 * size]
            single = len(fields) == 1
            totals[name] = n[-1]
            # An attribute's plain count mostly tells which day it is, which a model would memorise.
            if not single or name in ("user", "item"):
                features[f"days since {name}"] = np.log1p(found[-1])
                features |= {
                    f"{name} count {d}d": np.log1p(c) for d, c in zip(windows, n, strict=True)
                }
            if not single:
                chance = totals[fields[0]] * totals[fields[1]] / everything[-1].clip(1)
                features[f"{name} affinity"] = np.log((n[-1] + 1) / (chance + 1))
            elif name.startswith("item"):
                trend = np.log(
                    (n[:-1] + 1) / (n[-1] * everything[:-1] / everything[-1].clip(1) + 1)
                )
                features |= {f"{name} trend {d}d": t for d, t in zip(windows, trend, strict=False)}
            if self.schema["labelled"]:
                effects["all"] = effects["all"] + found[-2]
                side = name.partition(":")[0] if single else "pairs"
                effects[side] = effects[side] + found[-2]
                expected = 0 if single else lifts[fields[0]] + lifts[fields[1]]
                features[f"{name} rate"] = lifts[name] = lift(pos[-1], n[-1], base[-1] + expected)
                if name in ("user", "item"):
                    recent = lift(pos[:-1], n[:-1], base[:-1] + lifts[name])
                    features |= {
                        f"{name} rate {d}d": r for d, r in zip(windows, recent, strict=False)
                    }
        return features | {f"effect of {side}": total for side, total in effects.items()}


class State(Counts):
    """What was known when a day ended. It serves the rows of the next day."""

    def __init__(self, folder: str | Path) -> None:
        super().__init__(folder := Path(folder))
        self.vectors = {
            name: _matrix(self.tables[name.split(":")[0]][name]) for name in self.schema["vectors"]
        }

        self.ranks = Ranks(folder / "ranks") if self.schema["channels"] else None

        file = folder / "counts" / f"{self.schema['tallies'].index(['user'])}.parquet"
        history = _flat(pq.read_table(file, columns=["history"])["history"])
        self.users, self.played = self.values["user"], np.append(history.flatten(), np.int32(-1))
        self.starts = history.offsets.to_numpy()

        spaces = {
            n: (self.ids["item"], v) for n, v in self.vectors.items() if n.startswith("item:")
        }
        for name in self.schema["embeddings"]:
            table = pq.read_table(folder / "embeddings" / f"{name}.parquet")
            spaces[name] = _index(table["item"]), _matrix(table["vector"])
        self.items = self.values["item"].append([ids for ids, _ in spaces.values()]).unique()
        """The rows of every space. They begin with the counts' items, as histories number them."""
        self.spaces = {
            name: np.nan_to_num(_unit(vectors))[np.append(ids.get_indexer(self.items), -1)]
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
        found = {"item": pa.array(self.values["item"], pa.string())}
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

        local = pd.to_datetime(columns["time"].to_numpy(), unit="us", utc=True)
        local = local.tz_convert(schema["timezone"])
        numbers["hour of day"] = local.hour
        numbers["weekend"] = local.weekday >= 5
        names = ["user", "item", *schema["categorical"], *schema["multi"]]
        categories = {"hour": pa.DictionaryArray.from_arrays(local.hour.to_numpy(), HOURS)}
        categories |= {name: columns[name] for name in names}
        categories = {name: own if coded else plain(own) for name, own in categories.items()}
        return pa.table({n: np.asarray(v, np.float32) for n, v in numbers.items()} | categories)

    def on_offer(self) -> pa.Array:
        """The items with an event in the longest window, sorted: those known to be on offer."""
        return pa.array(self.values["item"], pa.string()).sort()


def with_histories(features: pa.Table, histories: pa.Table) -> pa.Table:
    """Each row points to its user's lists, so that they are not copied for every row."""
    owner = _flat(pc.index_in(plain(_flat(features["user"])), histories["user"]))
    for name in histories.column_names[1:]:
        lists = pa.DictionaryArray.from_arrays(owner, _flat(histories[name]))
        features = features.append_column(name, lists)
    return features


class Inputs(NamedTuple):
    dense: Floats  # (rows, numbers), NaN where missing
    ids: NDArray[np.int32]  # (rows, slots); each field counts from 0, and the history comes last

    def rows(self, chosen: NDArray | slice) -> "Inputs":
        return Inputs(self.dense[chosen], self.ids[chosen])


TRANSFORMS: dict[str, Callable[[Floats], Floats]] = {
    "none": lambda x: x,
    "log": lambda x: np.sign(x) * np.log1p(np.abs(x)),
    "sqrt": lambda x: np.sign(x) * np.sqrt(np.abs(x)),
}


class Encoder:
    """Features to a model's inputs, with what was learned from the training rows.

    A number has a name, transform, mean and scale. A field has a name, its count of ids (`size`),
    its columns in `Inputs.ids` (`slots`), and `edges` if it is a number's buckets. The history has
    a `length` of steps, from the oldest and then EMPTY, each with an id of each of its `fields`.
    """

    def __init__(self, layout: dict[str, Any], vocabulary: pa.Table) -> None:
        self.layout, self.vocabulary = layout, vocabulary
        self.numbers, self.fields = layout["numbers"], layout["fields"]
        self.slots = sum(field["slots"] for field in self.fields)
        self.history = layout.get("history", {"length": 0, "fields": []})
        self.mean, self.scale = (
            np.array([n[k] for n in self.numbers], np.float32) for k in ("mean", "scale")
        )
        self.values = {
            field["name"]: _index(vocabulary.filter(pc.field("field") == field["name"])["value"])
            for field in self.fields
        }

    def encode(self, features: pa.Table) -> Inputs:
        # The spare columns keep rows from being a power of two apart, where they evict each other.
        dense = np.empty((len(self.numbers), len(features) + 16), np.float32)[:, :-16]
        for row, number, mean, scale in zip(
            dense, self.numbers, self.mean, self.scale, strict=True
        ):
            np.subtract(
                TRANSFORMS[number["transform"]](features[number["name"]].to_numpy()), mean, row
            )
            row /= scale
        ids = []
        for field in self.fields:
            column = features[field["name"]]
            if "edges" in field:
                x = column.to_numpy()
                bucket = np.array(field["edges"], np.float32).searchsorted(x, "right")
                ids.append(np.where(np.isnan(x), OTHER, bucket + 2)[:, None])
            else:  # An unused slot becomes EMPTY, and an unknown value OTHER.
                ids.append(slots(self.values[field["name"]], column, field["slots"]) + 2)
        if self.history["length"]:
            steps = [self._steps(name, features) for name in self.history["fields"]]
            ids.append(np.stack(steps, 2).reshape(len(features), len(steps) * steps[0].shape[1]))
        return Inputs(np.ascontiguousarray(dense.T), np.hstack(ids, dtype=np.int32))

    def _steps(self, name: str, features: pa.Table) -> NDArray[np.int32]:
        length = self.history["length"]
        parts = [np.empty((0, length), np.int32)]
        for chunk in features[f"history:{name}"].chunks:
            users, user = np.unique(chunk.indices.to_numpy(), return_inverse=True)
            newest = slots(self.values[name], chunk.dictionary.take(users), length) + 2
            step = (newest != EMPTY).sum(1, keepdims=True) - 1 - np.arange(length)
            parts.append(np.take_along_axis(newest, step, 1).astype(np.int32)[user])
        return np.concatenate(parts)

    def spans(self) -> Iterator[tuple[dict[str, Any], slice]]:
        """Each field with its columns in `Inputs.ids`."""
        start = 0
        for field in self.fields:
            yield field, slice(start, start := start + field["slots"])

    def for_trees(self, inputs: Inputs) -> tuple[Floats, list[int]]:
        """One matrix, and its categorical columns. Multi-valued fields are multi-hot."""
        single, hot = [], []
        for field, span in self.spans():
            if "edges" in field or field["name"] in ("user", "item", "hour"):
                continue
            ids = np.where(inputs.ids[:, span] < TREE_VALUES + 2, inputs.ids[:, span], OTHER)
            if field["slots"] == 1:
                single.append(ids)
            else:
                present = np.zeros((len(ids), min(field["size"], TREE_VALUES + 2)), bool)
                np.put_along_axis(present, ids, True, axis=1)
                hot.append(present[:, OTHER:])
        return np.hstack([*single, *hot, inputs.dense], dtype=np.float32), list(range(len(single)))


def _sweep(matrix: Floats, nodes: Any, leaves: NDArray, starts: NDArray, out: NDArray) -> None:
    """Each node in turn moves on those rows of a block that are at it.

    That is more work than following a row's path, but has no branches, so it takes many rows at
    once. Nodes come after their parents, and a leaf n is written as ~n.
    """
    features, limits, categories, if_missing, lefts, rights = nodes
    block, at = np.empty((matrix.shape[1], BLOCK + 16), np.float32), np.empty(BLOCK, np.int32)
    for first in range(0, len(matrix), BLOCK):
        sums = out[first : first + BLOCK]
        for row in range(sums.size):
            for column in range(len(block)):
                block[column, row] = matrix[first + row, column]
        for tree in range(len(leaves)):
            at[:] = 0 if starts[tree + 1] > starts[tree] else -1
            for n in range(starts[tree], starts[tree + 1]):
                node, column, limit, known = (
                    np.int32(n - starts[tree]),
                    features[n],
                    limits[n],
                    categories[n],
                )
                left, right, missing = lefts[n], rights[n], if_missing[n]
                if known:
                    for row in range(sums.size):
                        x = block[column, row]
                        shift = np.int32(x if (x > -1) & (x < 63) else np.float32(63))
                        to = left if (known >> shift) & 1 else right
                        at[row] = to if at[row] == node else at[row]
                else:
                    for row in range(sums.size):
                        x = block[column, row]
                        to = left if x <= limit else right if x > limit else missing
                        at[row] = to if at[row] == node else at[row]
            for row in range(sums.size):
                sums[row] += leaves[tree, np.uint32(~at[row])]


class Trees:
    """LightGBM's text. A large batch is scored by `_sweep`, which gives the same sums sooner."""

    def __init__(self, text: str, threads: int) -> None:
        import lightgbm

        self.text, self.threads, self.booster = text, threads, lightgbm.Booster(model_str=text)

    @cached_property
    def _tables(self) -> tuple | None:
        """None for kinds of trees that only a ranker of the user's own can have."""
        head, *texts = self.text.partition("end of trees")[0].split("\nTree=")
        trees = [dict(line.partition("=")[::2] for line in own.splitlines()) for own in texts]
        nodes, values = [], [np.array(tree["leaf_value"].split(), float) for tree in trees]
        for tree in trees:
            names = "split_feature", "threshold", "decision_type", "left_child", "right_child"
            bounds, words = (
                [*map(int, tree.get(n, "").split())] for n in ("cat_boundaries", "cat_threshold")
            )
            for feature, limit, kind, left, right in zip(
                *(map(float, tree[n].split()) for n in names), strict=True
            ):
                missing, default_left, categorical = int(kind) >> 2, int(kind) & 2, int(kind) & 1
                own = words[bounds[int(limit)] : bounds[int(limit) + 1]] if categorical else []
                known = sum(word << 32 * n for n, word in enumerate(own))
                if missing == 1 or known >> 63:
                    return None
                goes_left = default_left if missing else limit >= 0  # Or else NaN counts as 0.
                nodes.append((feature, limit, known, left if goes_left else right, left, right))
        if not nodes or "average_output" in head or "is_linear=1" in self.text:
            return None
        features, limits, known, *children = zip(*nodes, strict=True)
        with np.errstate(over="ignore"):
            near = np.array(limits, np.float32)
        above = (near > np.array(limits)) | (near == np.float32(-1e-35))  # To LightGBM, that is 0.
        below = np.where(above, np.nextafter(near, np.float32(-np.inf)), near)
        width = max(map(len, values))
        return (
            (np.array(features, np.uint32), below, np.array(known), *np.array(children, np.int32)),
            np.stack([np.pad(own, (0, width - own.size)) for own in values]),
            np.cumsum([0, *(own.size - 1 for own in values)]),
        )

    def log_odds(self, matrix: Floats) -> NDArray:
        if len(matrix) < CHUNK or not (_compiled() and self._tables):
            return np.asarray(
                self.booster.predict(matrix, raw_score=True, num_threads=self.threads)
            )
        _compiled()(matrix, *self._tables, out := np.zeros(len(matrix)))
        return out


@cache
def _compiled() -> Any:
    """It takes a second or two, which a server of small requests never spends."""
    if find_spec("numba"):
        import numba

        # MLflow gives its copy of this file a new name at each load, which a cache cannot follow.
        return numba.njit(cache=__name__ == "models.runtime", nogil=True)(_sweep)


def load_weights(folder: Path, encoder: Encoder, threads: int = 0) -> Callable[[Inputs], NDArray]:
    """The function from inputs to uncalibrated log-odds, from LightGBM text or from ONNX."""
    if (folder / "trees.txt").exists():
        trees = Trees((folder / "trees.txt").read_text(), threads)
        return lambda x: trees.log_odds(encoder.for_trees(x)[0])
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    network = onnxruntime.InferenceSession(
        folder / "network.onnx", options, ["CPUExecutionProvider"]
    )
    used = [given.name for given in network.get_inputs()]

    def run(block: Inputs) -> NDArray:
        return np.asarray(network.run(None, {name: getattr(block, name) for name in used})[0])

    def log_odds(x: Inputs) -> NDArray:
        blocks = [x.rows(slice(n, n + BLOCK)) for n in range(0, len(x.ids), BLOCK)]
        with ThreadPoolExecutor(threads or os.cpu_count()) as pool:
            return np.concatenate(list(pool.map(run, blocks)))

    return log_odds


class Model:
    """A trained ranker's folder."""

    def __init__(self, folder: str | Path, threads: int = 0) -> None:
        folder = Path(folder)
        self.about = _read_json(folder / "model.json", MODEL_FORMAT)
        self.encoder = Encoder(self.about["layout"], pq.read_table(folder / "vocabulary.parquet"))
        self.log_odds = load_weights(folder, self.encoder, threads)

    def score(self, features: pa.Table) -> NDArray[np.float64]:
        slope, intercept = self.about["calibration"]
        raw = [self.log_odds(self.encoder.encode(chunk)) for chunk in chunks(features)]
        return sigmoid(slope * np.concatenate([np.empty(0), *raw]) + intercept)


def in_order(work: Callable[[Any], Any], parts: list) -> Iterator:
    """`map`, on a few threads. More would only wait for Python's lock."""
    with ThreadPoolExecutor(min(os.cpu_count() or 1, 4)) as pool:
        yield from (pool.map if len(parts) > 1 else map)(work, parts)


def chunks(table: pa.Table) -> Iterator[pa.Table]:
    return (table.slice(start, CHUNK) for start in range(0, len(table), CHUNK))


def _category(values: pd.Series) -> pa.Array:
    """Values as ingest spells them, so that 1, 1.0 and "1" are one category."""
    code, distinct = pd.factorize(values)
    text = pd.Series(distinct, dtype=object).map(str).astype(str).str.strip()
    text = text.str.replace(r"^(-?\d+)\.0+$", r"\1", regex=True)
    text = text.mask(text.str.lower().isin(["true", "false"]), text.str.lower())
    return pa.array(text, pa.string()).take(pa.array(code, mask=code < 0))


def _microseconds(times: pd.Series, zone: str, default: pd.Timestamp) -> NDArray[np.int64]:
    """Datetimes, ISO text or epoch numbers. Those with no offset are local to `zone`."""

    def parse(value: Any) -> pd.Timestamp:
        if isinstance(value, int | float) or str(value).isdigit():
            if len(str(value)) != 8:  # Eight digits are a date, such as 20240131.
                unit = ["s", "ms", "us", "ns"][np.searchsorted([1e11, 1e14, 1e17], float(value))]
                return pd.Timestamp(int(value), unit=unit, tz="UTC")
            value = str(value)
        time = pd.Timestamp(value)
        return (
            time if time.tz else time.tz_localize(zone, ambiguous=True, nonexistent="shift_forward")
        )

    if isinstance(times.dtype, pd.DatetimeTZDtype):
        return times.fillna(default).dt.as_unit("us").astype("int64").to_numpy()
    code, distinct = pd.factorize(times)
    return np.array([time.value // 1000 for time in [*map(parse, distinct), default]])[code]


class Ranker(PythonModel):
    """A registered version: weights, and the state of the day on which they were tested."""

    def load_context(self, context: Any) -> None:
        self.model = Model(context.artifacts["ranker"])
        self.state = State(context.artifacts["state"])

    def with_state(self, folder: str | Path) -> "Ranker":
        """The same weights on another day's state."""
        other = Ranker()
        other.model, other.state = self.model, State(folder)
        if other.state.schema != self.state.schema:
            raise ValueError(
                f"{folder} was built from a config with other features than this model's"
            )
        return other

    @property
    def _noon(self) -> pd.Timestamp:
        return pd.Timestamp(
            f"{self.state.day + timedelta(1)} 12:00", tz=self.state.schema["timezone"]
        )

    def score(self, rows: pa.Table) -> NDArray[np.float64]:
        """Probabilities for rows as `State.join` takes them.

        Without `time` it is noon of the day after the state's. A context column that is left out
        takes its commonest training value.
        """
        usual = {"time": pa.scalar(self._noon.value // 1000)}
        for name, value in self.model.about["context"].items():
            numeric = name in self.state.schema["numeric"]
            usual[name] = pa.scalar(value, pa.float32() if numeric else pa.string())
        for name in usual.keys() - rows.column_names:
            rows = rows.append_column(name, pa.repeat(usual[name], len(rows)))
        return np.concatenate([np.empty(0), *in_order(self._score, list(chunks(rows)))])

    def _score(self, rows: pa.Table) -> NDArray[np.float64]:
        features = self.state.join(rows, coded=True)
        if self.model.encoder.history["length"]:
            features = with_histories(features, self.state.histories(pc.unique(rows["user"])))
        return self.model.score(features)

    def predict(self, context: Any, model_input: pd.DataFrame, params: Any = None) -> np.ndarray:
        """One probability for each row of a frame with `user` and `item`, in order."""
        frame, schema = model_input, self.state.schema
        if len(frame) == 1:  # MLflow turns a dict of lists into one row that holds the lists.
            frame = frame.explode(
                [name for name in frame if np.ndim(frame[name].iloc[0])] or "user"
            )
        if frame[["user", "item"]].isna().any(axis=None):
            raise ValueError("every row needs a user and an item")
        rows = {name: pa.array(frame[name], pa.string()) for name in ("user", "item")}
        if "time" in frame:
            rows["time"] = _microseconds(frame["time"], schema["timezone"], self._noon)
        for name in self.model.about["context"]:
            if (column := name.removeprefix("context:")) in frame:
                rows[name] = (
                    frame[column].to_numpy(np.float32, na_value=np.nan)
                    if name in schema["numeric"]
                    else _category(frame[column])
                )
        return self.score(pa.table(rows))


set_model(Ranker())
