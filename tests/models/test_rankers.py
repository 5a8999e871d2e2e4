"""One contract for every ranker, on features with a planted signal."""

from pkgutil import resolve_name

import numpy as np
import pyarrow as pa
import pytest
import torch
from scipy.special import expit

from models import fitting
from models.encoding import fit_encoder
from models.logistic import fit_platt
from models.ranking import RANKERS, Task
from models.ranking.network import export, log_odds
from models.ranking.wide_deep import WideDeep
from models.runtime import Model, load_weights
from recmill import metrics
from recmill.config import Config
from recmill.errors import InputError, Skip

every_ranker = pytest.mark.parametrize("name", RANKERS)


def planted(rows, seed):
    """A number, a cross of two categories, and a tag each matter."""
    rng = np.random.default_rng(seed)
    x, a, b, tags = (
        rng.normal(size=rows),
        rng.integers(2, size=rows),
        rng.integers(2, size=rows),
        rng.random((rows, 3)) < 0.4,
    )
    truth = expit(x + 2 * (a == b) + 1.5 * tags[:, 0] - 3)
    table = {
        "x": np.where(rng.random(rows) < 0.02, np.nan, x).astype(np.float32),
        "user": rng.integers(50, size=rows).astype(str),
        "user:a": a.astype(str),
        "item:b": b.astype(str),
        "item:tags": [list(np.array(["p", "q", "r"])[row]) for row in tags],
        "time": np.arange(rows),
        "label": (rng.random(rows) < truth).astype(np.int8),
        "learn": np.ones(rows, bool),
    }
    return pa.table(table), truth


TRAIN, _ = planted(12_000, 0)
TEST, TRUTH = planted(8000, 1)


def fitted(name, folder, rows=TRAIN, **training):
    events = {"path": "x", "user": "u", "item": "i", "time": "t"}
    config = Config(name="t", events=events, threads=1, training=training)
    folder.mkdir(exist_ok=True)
    fitting.fit(resolve_name(RANKERS[name])(), rows, 3000, config, folder)
    return Model(folder)


@every_ranker
def test_contract(name, tmp_path):
    model = fitted(name, tmp_path / "a")
    scores = model.score(TEST)
    assert metrics.auc(TEST["label"], scores) > metrics.auc(TEST["label"], TRUTH) - 0.015
    assert scores.mean() == pytest.approx(TRUTH.mean(), rel=0.06)
    assert np.array_equal(scores, fitted(name, tmp_path / "b").score(TEST))
    assert model.score(TEST.slice(5, 1)) == pytest.approx(scores[5:6], abs=1e-6)
    assert model.score(TEST.select(TEST.column_names[::-1])) == pytest.approx(scores, abs=1e-6)
    assert model.score(TEST.slice(0, 0)).size == 0
    strange = {
        "x": np.float32([np.nan, 1e30]),
        "user": ["?", "?"],
        "user:a": ["?", None],
        "item:b": [None, "?"],
        "item:tags": [None, list("uvwxyz")],
    }
    assert ((model.score(pa.table(strange)) > 0) & (model.score(pa.table(strange)) < 1)).all()


@every_ranker
def test_down_sampling_is_corrected(name, tmp_path):
    scores = fitted(name, tmp_path, keep_negatives=0.2).score(TEST)
    assert scores.mean() == pytest.approx(TRUTH.mean(), rel=0.06)


def test_the_correction_needs_no_validation_rows():
    assert fit_platt(np.empty(0), np.empty(0), 0.25) == pytest.approx((1, np.log(0.25)))


@every_ranker
@pytest.mark.parametrize("rows", [15, 86], ids=["fifteen rows", "a last batch of one"])
def test_tiny_windows_train(name, rows, tmp_path):
    table = TRAIN.slice(0, rows).drop_columns("label").append_column("label", [np.arange(rows) % 2])
    assert np.isfinite(fitted(name, tmp_path, table).score(TEST)).all()


def test_a_window_whose_latest_rows_have_one_class_is_skipped(tmp_path):
    with pytest.raises(Skip, match="latest rows"):
        fitted("gbdt", tmp_path, TRAIN.sort_by([("label", "descending")]))


@pytest.fixture(scope="module")
def task():
    encoder = fit_encoder(fitting.features_of(TRAIN), {}, 10)
    parts = [
        part
        for table in (TRAIN, TEST)
        for part in (encoder.encode(table), np.array(table["label"]))
    ]
    return Task(encoder, *parts, seed=0, threads=1)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"wide_optimizer": "adagrad", "dropout": 0.2, "buckets": 7, "hidden": []},
        {"crosses": [], "precision": "float32"},
    ],
)
def test_the_exported_network_is_the_trained_one(task, options, tmp_path):
    network, _ = WideDeep(epochs=1, **options).train(task)
    export(network, task.train, tmp_path / "network.onnx")
    exported = load_weights(tmp_path, task.encoder)(task.valid)
    np.testing.assert_allclose(exported, log_odds(network, task.valid), atol=1e-5)


def test_the_wide_part_learns_a_cross_and_l1_zeroes_the_rest(task):
    def trained(**options):
        network, _ = WideDeep(hidden=[], wide_rate=0.3, epochs=3, **options).train(task)
        return metrics.auc(task.valid_labels, log_odds(network, task.valid)), int(
            network.inner.wide.table.weight.count_nonzero()
        )

    (plain, _), (crossed, many), (sparse, few) = trained(crosses=[]), trained(l1=0), trained(l1=30)
    assert min(crossed, sparse) > plain + 0.05
    assert few < many / 3


def test_training_leaves_the_global_generator_out_of_its_result(task):
    found = []
    for seed in (1, 2):
        torch.manual_seed(seed)
        found.append(log_odds(WideDeep(epochs=1, dropout=0.2).train(task)[0], task.valid))
    assert torch.equal(*found)


def test_an_unknown_cross_is_named(task):
    with pytest.raises(InputError, match="did you mean 'item:b'"):
        WideDeep(crosses=[("user:a", "item:bb")]).train(task)
