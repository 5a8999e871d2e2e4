"""Ways to split rows that pay no heed to time. Only `recmill compare` offers them."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from recmill.errors import InputError

Protocol = Literal["holdout", "k-fold", "leave-one-out", "bootstrap"]
TEST_SHARE = 0.2
VALID_SHARE = 0.1


class Split(NamedTuple):
    """Each has a value for every row, and no row has two parts."""

    times: NDArray
    """How often it is trained on."""
    valid: NDArray
    test: NDArray


def _uses(user: NDArray, protocol: Protocol, folds: int, rng: np.random.Generator) -> list[NDArray]:
    """For each split, how often each unit is learned from. It is tested if never."""
    size, lot = user.size, rng.permutation(user.size)
    if protocol == "holdout":
        return [lot >= TEST_SHARE * size]
    if protocol == "k-fold":
        return [lot % folds != fold for fold in range(folds)]
    if protocol == "bootstrap":
        return [np.bincount(rng.integers(size, size=size), minlength=size) for _ in range(folds)]
    own = pd.Series(lot).groupby(user)  # One unit of each user who has several.
    return [((lot != own.transform("max")) | (own.transform("size") == 1)).to_numpy()]


def splits(rows: pa.Table, protocol: Protocol, folds: int, seed: int) -> Iterator[Split]:
    """The unit is a row or, for candidate rows, a user's whole list."""
    rng, keys = np.random.default_rng(seed), rows.select(["user", "time"]).to_pandas()
    whole_lists = "wanted" in rows.column_names
    unit = (
        keys.groupby(["user", "time"]).ngroup().to_numpy() if whole_lists else np.arange(len(rows))
    )
    user = keys["user"].to_numpy()[np.unique(unit, return_index=True)[1]]
    for uses in _uses(user, protocol, folds, rng):
        valid = (uses > 0) & (rng.random(uses.size) < VALID_SHARE)
        if uses.all() or not uses[~valid].any():
            raise InputError(f"--protocol {protocol} leaves nothing to test on, or to train on.")
        yield Split((uses * ~valid)[unit].astype(int), valid[unit], (uses == 0)[unit])
