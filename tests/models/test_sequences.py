"""What only attention, or only a recurrent layer, can learn from a history."""

import numpy as np
from scipy.special import expit

from recmill.metrics import auc
from tests.models.planted import fitted, ranker, table_of

ROWS = 24_000


def aucs(names, items, histories, signal, rng, folder):
    rows = table_of({"item": items.astype(str)}, expit(5 * signal - 2.5), rng, histories)
    train, test = rows[:-4000], rows[-4000:]
    models = (ranker(name, history=histories.shape[1], dim=8, learning_rate=0.01) for name in names)
    return [auc(test["label"], fitted(model, folder, train).score(test)) for model in models]


def test_din_beats_mean_pooling(tmp_path):
    """A user likes an item that is in their history. A mean of 12 in 8 dimensions blurs that."""
    rng = np.random.default_rng(0)
    histories = rng.integers(60, size=(ROWS, 12))
    own = histories[np.arange(ROWS), rng.integers(12, size=ROWS)]
    items = np.where(rng.random(ROWS) < 0.4, own, rng.integers(60, size=ROWS))
    signal = (histories == items[:, None]).any(1)
    pooled, din = aucs(["wide_deep", "din"], items, histories, signal, rng, tmp_path)
    assert din > max(pooled + 0.1, 0.85)


def test_dien_learns_an_order_that_din_cannot(tmp_path):
    """Every history holds the same four items. The label is whether 0 came after 1."""
    rng = np.random.default_rng(0)
    histories = rng.random((ROWS, 4)).argsort(1)
    signal = (histories == 0).argmax(1) < (histories == 1).argmax(1)
    din, dien = aucs(["din", "dien"], rng.integers(4, size=ROWS), histories, signal, rng, tmp_path)
    assert din < 0.53 and dien > 0.88
