import functools
import operator

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from models import online
from models.splits import splits
from recmill.metrics import auc
from tests.models.planted import fitted, ranker, table_of


@given(st.lists(st.integers(0, 9), max_size=40), st.integers(1, 8))
def test_a_batch_never_splits_a_moment(times, size):
    times = np.sort(times)
    parts = [times[batch] for batch in online.batches(times, size)]
    assert [t for part in parts for t in part] == list(times)
    assert sum(len(set(part)) for part in parts) == len(set(times))


def test_a_feature_that_knows_its_own_batchs_labels_gains_nothing(tmp_path):
    """`hint` is the label, or its opposite, by a coin for each batch: only learning first helps."""
    rng = np.random.default_rng(0)

    def rows(coins):
        y = rng.integers(2, size=coins.size)
        return table_of(
            {"item": ["i"] * y.size, "hint": (y ^ coins).astype(str)}, y.astype(float), rng
        )

    model = ranker("lr", history=0, linear_rate=3.0, l1=0)
    fitted(model, tmp_path, rows(rng.integers(2, size=2000)), warm_start="sunday")

    def replayed(coins):
        later = rows(coins.repeat(50))
        [scores] = online.scores(model, tmp_path, [later], 50, 10, 1)
        return auc(later["label"], scores)

    assert replayed(rng.integers(2, size=400)) == pytest.approx(0.5, abs=0.06)
    # What the past does tell, it learns.
    assert replayed(rng.integers(2, size=2).repeat(200)) > 0.9


@pytest.mark.parametrize("lists", [False, True])
def test_splits(lists):
    user = np.append(np.arange(3000) // 12, 999)
    rows = pa.table(
        {"user": user, "time": np.arange(3001) // 3} | ({"wanted": user} if lists else {})
    )
    found = {
        p: list(splits(rows, p, 4, 0)) for p in ("holdout", "k-fold", "leave-one-out", "bootstrap")
    }
    for split in functools.reduce(operator.iadd, found.values(), []):
        assert (np.sum([split.times > 0, split.valid, split.test], 0) == 1).all()
        assert not lists or (np.ptp(split.test[:-1].reshape(-1, 3).astype(int), 1) == 0).all()
    assert found["holdout"][0].test.mean() == pytest.approx(0.2, abs=0.002)
    assert (sum(split.test for split in found["k-fold"]) == 1).all()
    assert list(np.bincount(user[found["leave-one-out"][0].test])) == [3 if lists else 1] * 250
    assert np.mean([s.test.mean() for s in found["bootstrap"]]) == pytest.approx(
        np.exp(-1), abs=0.02
    )
    assert found["bootstrap"][0].times.max() > 2
