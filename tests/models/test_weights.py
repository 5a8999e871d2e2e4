"""`events.weight`, wherever a model learns."""

import numpy as np
import pyarrow as pa
import pytest

from models import sources
from models.recall.log import Log
from tests.models.planted import fitted, ranker, table_of


@pytest.mark.parametrize("name", ["gbdt_lr", "wide_deep"])
def test_heavier_positives_rank_higher_and_the_mean_stays_calibrated(name, tmp_path):
    rng = np.random.default_rng(0)
    item, x = rng.integers(2, size=8000), rng.normal(size=8000).astype(np.float32)
    rows = table_of(
        {"item": item.astype(str), "item:a": item.astype(str), "x": x},
        np.where(x > 0, 0.4, 0.1),
        rng,
    )
    rows = rows.append_column(
        "weight", [np.where(item & np.array(rows["label"]), 5, 1).astype(np.float32)]
    )
    scores = fitted(ranker(name), tmp_path, rows).score(rows)
    assert scores[item == 1].mean() > 1.3 * scores[item == 0].mean()
    assert scores.mean() == pytest.approx(0.25, abs=0.02)


def events(items, weights):
    ones = np.ones(len(items), np.int8)
    columns = {"user": ["u"] * len(items), "item": list(items), "time": [0] * len(items)}
    return pa.table(columns | {"label": ones, "weight": np.float32(weights)})


def test_a_pair_weighs_as_its_heaviest_event():
    log = Log.of(events("aab", [1, 3, 1]), 10)
    assert log.liked(None).toarray().tolist() == [[1.5, 0.5]]
    offered = pa.table({"user": ["u", "u"], "item": ["a", "b"]})
    log = Log.of(events("ab", [1, 1]), 10, exclude_seen=False)
    rows = sources.proposed(events("bb", [2, 7]), offered, log, 9, np.random.default_rng(0)).table
    assert rows.select(["label", "weight"]).to_pydict() == {"label": [0, 1], "weight": [1, 7]}
