"""Vectors of side values, from which an item with no events gets its own."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray
from scipy.sparse import csr_array


def side_pairs(catalogue: pa.Table) -> pd.DataFrame:
    """A row for each item and side value: id, field, value, and the value's share of its field."""
    wide = catalogue.to_pandas()
    pairs = wide.melt("id", var_name="field", value_name="value").explode("value").dropna()
    pairs = pairs.sort_values(["id", "field", "value"], ignore_index=True)
    return pairs.assign(share=1 / pairs.groupby(["id", "field"])["value"].transform("size"))


@dataclass(frozen=True)
class Sides:
    values: pd.DataFrame
    """Columns field, value and weight (the field's)."""
    vectors: NDArray[np.float32]

    def build(self, catalogue: pa.Table) -> tuple[pa.Array, NDArray[np.float32]]:
        """The items that have a known side value, and the weighted mean of their vectors."""
        pairs = side_pairs(catalogue).merge(
            self.values.reset_index(names="row"), on=["field", "value"]
        )
        item, ids = pd.factorize(pairs["id"])
        weight = (pairs["weight"] * pairs["share"]).to_numpy(float)
        weight /= np.bincount(item, weight)[item]
        mix = csr_array((weight, (item, pairs["row"])), shape=(len(ids), len(self.values)))
        return pa.array(ids, pa.string()), (mix @ self.vectors).astype(np.float32)
