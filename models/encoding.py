"""Learning an encoder: vocabularies, scales and bucket edges, from training rows alone."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from models.runtime.arrays import places
from models.runtime.encoder import TRANSFORMS, Encoder
from recmill.config import Numeric

MIN_SCALE = 0.5
STEP_ATTRIBUTES = 2
RESERVED = 2
"""Ids before a field's values: EMPTY and OTHER."""


def _commonest(values: pa.ChunkedArray, min_count: int) -> pa.Array:
    values = pc.list_flatten(values) if pa.types.is_list(values.type) else values
    counts = pa.Table.from_struct_array(pc.value_counts(values.fill_null("")))
    counts = counts.filter(pc.field("counts") >= min_count)
    return counts.sort_by([("counts", "descending"), ("values", "ascending")])[
        "values"
    ].combine_chunks()


def _history(features: pa.Table, fields: list[dict[str, Any]], length: int) -> dict[str, Any]:
    """A step is an item's id and its attributes that have the most values."""
    sizes = {
        f["name"]: f["size"] for f in fields if f"history:{f['name']}" in features.column_names
    }
    names = sorted(sizes, key=lambda name: (name != "item", -sizes[name]))[: 1 + STEP_ATTRIBUTES]
    return {"length": length, "fields": names} if length and names else {"length": 0, "fields": []}


def fit_encoder(
    features: pa.Table, numerics: Mapping[str, Numeric], min_count: int, history: int = 0
) -> Encoder:
    """`numerics` has the settings of the user's own numbers. Ours need only be normalised."""
    numbers: list[dict[str, Any]] = []
    fields: list[dict[str, Any]] = []
    vocabulary = []
    for name, column in zip(features.column_names, features.columns, strict=True):
        if name.startswith("history:"):
            continue
        if not pa.types.is_floating(column.type):
            several = pa.types.is_list(column.type)
            width = max(pc.max(pc.list_value_length(column)).as_py() or 0, 2) if several else 1
            values = _commonest(column, min_count)
            fields.append({"name": name, "size": RESERVED + len(values), "slots": width})
            vocabulary.append(pa.table({"field": pa.repeat(name, len(values)), "value": values}))
            continue
        raw = column.to_numpy()
        known = raw[~np.isnan(raw)]
        # A number that training never saw vary could only add untrained noise to later scores.
        if not known.size or (known.size == raw.size and known.min() == known.max()):
            continue
        own = numerics.get(name) or Numeric(column=name, transform="none", buckets=0)
        x = TRANSFORMS[own.transform](known).astype(float)
        mean, scale = (x.mean(), x.std() or 1) if own.normalise else (0, 1)
        if name not in numerics:
            # Ours are logs, log-odds and cosines. Where one hardly varies it hardly matters, and
            # stretching it would let a network tell the training days apart by it.
            scale = max(scale, MIN_SCALE)
        number = {"name": name, "transform": own.transform, "mean": mean, "scale": scale}
        numbers.append(number | {"gaps": bool(known.size < raw.size)})
        if own.buckets:
            edges = np.unique(np.quantile(known, np.arange(1, own.buckets) / own.buckets)).tolist()
            fields.append(
                {"name": name, "size": RESERVED + len(edges) + 1, "slots": 1, "edges": edges}
            )
    fields.sort(key=lambda field: field["slots"] > 1)  # Networks take single values as one block.
    layout = {"numbers": numbers, "fields": fields, "history": _history(features, fields, history)}
    return Encoder(layout, pa.concat_tables(vocabulary))


def with_room(encoder: Encoder) -> Encoder:
    """With spare ids in each field, so that it can grow while a model keeps its shapes."""
    fields = [f if "edges" in f else f | {"size": 2 * f["size"] + 8} for f in encoder.fields]
    return Encoder(encoder.layout | {"fields": fields}, encoder.vocabulary)


def grown(encoder: Encoder, features: pa.Table, min_count: int) -> Encoder:
    """With the commonest new values in the spare ids. No old id moves."""
    vocabulary = [encoder.vocabulary]
    for field in (field for field in encoder.fields if "edges" not in field):
        name, known = field["name"], encoder.values[field["name"]]
        values = _commonest(features[name], min_count)
        new = values.filter(places(known, values) < 0)[: field["size"] - RESERVED - len(known)]
        vocabulary.append(pa.table({"field": pa.repeat(name, len(new)), "value": new}))
    return Encoder(encoder.layout, pa.concat_tables(vocabulary))


def usual_values(features: pa.Table) -> dict[str, Any]:
    """Each column's median or commonest value."""
    return {
        name: pc.quantile(column)[0].as_py()
        if pa.types.is_floating(column.type)
        else _commonest(column, 1)[0].as_py()
        for name, column in zip(features.column_names, features.columns, strict=True)
    }
