"""The runtime's compiled trees against LightGBM's own predictions."""

import lightgbm
import numpy as np
import pytest

from models.runtime.arrays import CHUNK
from models.runtime.trees import Trees


def rows(size, rng, gaps):
    x = rng.normal(size=(size, 6)).astype(np.float32).round(1)
    x[:, 0], x[:, 5] = rng.integers(34, size=size), rng.integers(100, size=size)
    x[:, gaps] = np.where(rng.random((size, len(gaps))) < 0.2, np.nan, x[:, gaps])
    return x


@pytest.mark.parametrize(
    "params, categorical, compiled",
    [
        ({}, [0], True),
        ({"num_leaves": 300, "min_data_in_leaf": 2}, [0], True),
        ({"min_data_in_leaf": 10**6}, [], False),
        ({}, [0, 5], False),
        ({"zero_as_missing": True}, [], False),
        ({"linear_tree": True}, [], False),
    ],
)
def test_a_large_batch_scores_exactly_as_in_lightgbm(params, categorical, compiled):
    rng = np.random.default_rng(0)
    x = rows(4000, rng, [1, 2])
    y = np.sin(x[:, 0]) + np.sin(x[:, 5]) + np.isnan(x[:, 1]) + (x[:, 2] > 0) * x[:, 3] + x[:, 4]
    data = lightgbm.Dataset(x, y, categorical_feature=categorical)
    booster = lightgbm.train(params | {"verbosity": -1, "num_threads": 1}, data, 30)
    trees, asked = Trees(booster.model_to_string(), 1), rows(CHUNK + 7, rng, [0, 1, 3, 4])
    asked[:6] = np.array([np.inf, -np.inf, -1, 63, 70, 0])[:, None]
    if compiled:  # On each side of every threshold.
        limits = trees._tables[0][1][:1000]
        asked[10 : 10 + 2 * limits.size, 1:] = np.r_[limits, np.nextafter(limits, np.inf)][:, None]
    assert bool(trees._tables) == compiled
    assert np.array_equal(trees.log_odds(asked), booster.predict(asked), equal_nan=True)
