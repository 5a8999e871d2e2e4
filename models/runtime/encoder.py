"""Features as the dense numbers and the ids that a model takes."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from models.runtime.arrays import Floats, Index, slots

EMPTY, OTHER = 0, 1
"""The ids of an unused slot of a multi-valued field, and of a rare or unseen value."""
TREE_VALUES = 32
"""Trees tell apart this many of a field's commonest values. Its rates stand in for the rest."""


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
            field["name"]: Index(vocabulary.filter(pc.field("field") == field["name"])["value"])
            for field in self.fields
        }

    def encode(self, features: pa.Table) -> Inputs:
        """`dense` is laid out by column."""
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
        return Inputs(dense.T, np.hstack(ids, dtype=np.int32))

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
        """One matrix, and its categorical columns. Multi-valued fields are multi-hot.

        It is laid out as `dense` is, which saves a transpose.
        """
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
        parts = [*single, *hot, inputs.dense]
        shape = len(inputs.ids), sum(part.shape[1] for part in parts)
        matrix = np.empty_like(inputs.dense, np.float32, shape=shape)
        return np.concatenate(parts, 1, matrix), list(range(len(single)))
