"""Learning an encoder: vocabularies, scales and bucket edges, from training rows alone."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from models.runtime import TRANSFORMS, Encoder
from recmill.config import Numeric

MIN_SCALE = 0.5
RESERVED = 2
"""Ids before a field's values: EMPTY and OTHER."""


def _commonest(values: pa.ChunkedArray, min_count: int) -> pa.Array:
    counts = pa.Table.from_struct_array(pc.value_counts(values.fill_null("")))
    counts = counts.filter(pc.field("counts") >= min_count)
    return counts.sort_by([("counts", "descending"), ("values", "ascending")])[
        "values"
    ].combine_chunks()


def fit_encoder(features: pa.Table, numerics: Mapping[str, Numeric], min_count: int) -> Encoder:
    """`numerics` has the settings of the user's own numbers. Ours need only be normalised."""
    numbers: list[dict[str, Any]] = []
    fields: list[dict[str, Any]] = []
    vocabulary = []
    for name, column in zip(features.column_names, features.columns, strict=True):
        if not pa.types.is_floating(column.type):
            several = pa.types.is_list(column.type)
            width = max(pc.max(pc.list_value_length(column)).as_py() or 0, 2) if several else 1
            values = _commonest(pc.list_flatten(column) if several else column, min_count)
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
    return Encoder({"numbers": numbers, "fields": fields}, pa.concat_tables(vocabulary))


def usual_values(features: pa.Table) -> dict[str, Any]:
    """Each column's median or commonest value."""
    return {
        name: pc.quantile(column)[0].as_py()
        if pa.types.is_floating(column.type)
        else _commonest(column, 1)[0].as_py()
        for name, column in zip(features.column_names, features.columns, strict=True)
    }
