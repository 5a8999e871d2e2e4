"""One contract for every ranker, on features with a planted signal."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
import torch

from embeddings.snapshot import Snapshot
from models.importance import importance
from models.layers import field_starts
from models.logistic import fit_platt
from models.ranking import RANKERS
from models.ranking.network import export, log_odds
from models.runtime.arrays import places
from models.runtime.model import load_weights
from recmill import metrics
from recmill.errors import InputError, Skip
from tests.models.planted import fitted, planted, ranker, task_of, with_history

every_ranker = pytest.mark.parametrize("name", RANKERS)
NETWORKS = [name for name in RANKERS if "gbdt" not in name]
TRAIN, _ = planted(12_000, 0)
TEST, TRUTH = planted(8000, 1)
TASK = task_of(TRAIN, TEST)


def brief(name, **options):
    return ranker(name, **({"epochs": 1} if name in NETWORKS else {"trees": 20}) | options)


@every_ranker
@pytest.mark.filterwarnings("error")
def test_contract(name, tmp_path):
    model = fitted(ranker(name), tmp_path, TRAIN)
    scores = model.score(TEST)
    behind = metrics.auc(TEST["label"], TRUTH) - metrics.auc(TEST["label"], scores)
    # Only `lr` has no crosses. Greedy trees are slow to find one whose halves say nothing alone.
    assert 0.05 < behind < 0.1 if name == "lr" else behind < (0.03 if name == "gbdt" else 0.015)
    assert scores.mean() == pytest.approx(TRUTH.mean(), rel=0.06)
    for row in range(6):  # Their histories are of several lengths, and one is empty.
        assert model.score(TEST.slice(row, 1)) == pytest.approx(scores[row], abs=1e-6)
    assert model.score(TEST.select(TEST.column_names[::-1])) == pytest.approx(scores, abs=1e-6)
    assert model.score(TEST.slice(0, 0)).size == 0
    strange = {
        "x": np.float32([np.nan, 1e30]),
        "user": ["?", "!"],
        "item": ["?", "?"],
        "user:a": ["?", None],
        "item:b": [None, "?"],
        "item:tags": [None, list("uvwxyz")],
    }
    for histories in ([[], ["?"] * 9], [[], []]):
        found = model.score(with_history(pa.table(strange), histories))
        assert ((found > 0) & (found < 1)).all()
    rises = importance(model, TEST)
    assert min(rises["x"], rises["item:tags"]) > 5 * max(rises["item"], rises.get("history", 0))


@every_ranker
def test_the_same_seed_gives_the_same_scores(name, tmp_path):
    found = []
    for seed in (1, 2):
        torch.manual_seed(seed)  # The global generator has no part in it.
        model = brief(
            name, **{"dropout": 0.2} if "dropout" in type(brief(name)).model_fields else {}
        )
        found.append(fitted(model, tmp_path, TRAIN[:2000]).score(TEST))
    assert np.array_equal(*found)


@every_ranker
def test_a_warm_start_goes_on_from_its_parent_and_moves_no_id(name, tmp_path):
    options = {"epochs": 4} if name in NETWORKS else {}
    parent = fitted(ranker(name, **options), tmp_path / "a", TRAIN[:6000], warm_start="sunday")
    later = TRAIN[-200:]
    later = later.set_column(later.column_names.index("item"), "item", [["a first", "3"] * 100])
    child = fitted(brief(name), tmp_path / "b", later, tmp_path / "a", warm_start="sunday")
    before, after = (m.encoder.values["item"].values.to_pylist() for m in (parent, child))
    assert after == [*before, "a first"]
    assert np.corrcoef(child.score(TEST), parent.score(TEST))[0, 1] > 0.95


@pytest.mark.parametrize("name", ["gbdt_lr", "wide_deep"])
def test_down_sampling_is_corrected(name, tmp_path):
    scores = fitted(ranker(name), tmp_path, TRAIN, keep_negatives=0.2).score(TEST)
    assert scores.mean() == pytest.approx(TRUTH.mean(), rel=0.06)


def test_the_correction_needs_no_validation_rows():
    assert fit_platt(np.empty(0), np.empty(0), 0.25) == pytest.approx((1, np.log(0.25)))


@every_ranker
@pytest.mark.parametrize("rows", [15, 171], ids=["fifteen rows", "a last batch of one"])
def test_tiny_windows_with_no_number_train(name, rows, tmp_path):
    table = TRAIN[:rows].drop_columns(["label", "x"]).append_column("label", [np.arange(rows) % 2])
    assert np.isfinite(fitted(brief(name), tmp_path, table).score(TEST[:500])).all()


def test_a_window_whose_latest_rows_have_one_class_is_skipped(tmp_path):
    rows = TRAIN.drop_columns("history:item").sort_by([("label", "descending")])
    with pytest.raises(Skip, match="latest rows"):
        fitted(ranker("gbdt"), tmp_path, rows)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        *((name, {}) for name in NETWORKS),
        ("wide_deep", {"wide_optimizer": "adagrad", "dropout": 0.2, "buckets": 7, "hidden": []}),
        ("wide_deep", {"crosses": [], "precision": "float32"}),
        ("pnn", {"product": "both"}),
        ("dcn_v2", {"rank": None}),
    ],
    ids=str,
)
def test_the_exported_network_is_the_trained_one(name, options, tmp_path):
    network, _ = brief(name, **options).train(TASK)
    export(network, TASK.train, tmp_path / "network.onnx")
    exported = load_weights(tmp_path, TASK.encoder)(TASK.valid)
    np.testing.assert_allclose(exported, log_odds(network, TASK.valid), atol=2e-5)


@pytest.mark.parametrize("name", NETWORKS)
def test_padding_has_no_effect_on_a_score(name):
    trained, _ = brief(name).train(TASK)
    longer = task_of(TRAIN, TEST, history=9)
    padded = type(trained)(brief(name).build(longer.encoder), 0.5)
    padded.load_state_dict(trained.state_dict())
    short = longer.valid.ids[:, longer.encoder.slots + 3] == 0
    found = log_odds(padded, longer.valid.rows(short))
    np.testing.assert_allclose(found, log_odds(trained, TASK.valid.rows(short)), atol=2e-5)


def test_the_wide_part_learns_a_cross_and_l1_zeroes_the_rest():
    def trained(**options):
        network, _ = ranker("wide_deep", hidden=[], linear_rate=0.3, epochs=3, **options).train(
            TASK
        )
        weights = int(network.inner.values.table.weight.count_nonzero())
        return metrics.auc(TASK.valid_labels, log_odds(network, TASK.valid)), weights

    (plain, _), (crossed, many), (sparse, few) = trained(crosses=[]), trained(l1=0), trained(l1=30)
    assert min(crossed, sparse) > plain + 0.05
    assert few < many / 3


def test_an_unknown_cross_is_named():
    with pytest.raises(InputError, match="did you mean 'item:b'"):
        ranker("wide_deep", crosses=[("user:a", "item:bb")]).train(TASK)


def test_ls_plm_and_lr_have_real_zeros():
    def zeros(name, **options):
        weights = ranker(name, epochs=3, **options).train(TASK)[0].state_dict()
        [table] = [w for key, w in weights.items() if key.endswith("table.weight")]
        items = table[field_starts(TASK.encoder)[0]["item"] :][2:22]
        assert table[-2].any()  # The number matters, and the items do not.
        return float((items == 0).float().mean()), float((items == 0).all(1).float().mean())

    assert zeros("ls_plm", l1=0, l21=0) == zeros("lr", l1=0) == (0, 0)
    single, whole = zeros("ls_plm", l1=2, l21=0)
    assert single > whole + 0.3
    single, whole = zeros("ls_plm", l1=0, l21=25)
    assert single == whole > 0.5
    assert zeros("lr", l1=30)[0] > 0.5


@pytest.mark.parametrize("name", ["wide_deep", "ffm", "fnn"])
@pytest.mark.parametrize("freeze", [True, False])
def test_the_item_table_starts_from_an_embedding(name, freeze):
    vectors = np.random.default_rng(0).normal(size=(19, 3)).astype(np.float32)
    snapshot = Snapshot(pa.array([*map(str, range(18)), "not in the log"]), vectors)
    network, _ = brief(name, freeze=freeze).train(replace(TASK, snapshot=snapshot))
    [table] = [w for key, w in network.state_dict().items() if key.endswith("fields.table.weight")]
    rows = places(TASK.encoder.values["item"], snapshot.items[:18])
    kept = table[field_starts(TASK.encoder)[0]["item"] + 2 + rows, :3].numpy()
    centred = vectors[:18] - vectors[:18].mean(0)
    assert (
        np.corrcoef((kept @ kept.T).ravel(), (centred @ centred.T).ravel())[0, 1] > 0.99999
    ) == freeze


def test_fnn_starts_from_a_trained_fm():
    fnn, fm = brief("fnn"), brief("fm").train(TASK)[0].inner
    fnn.start(module := fnn.build(TASK.encoder), TASK)
    start = module.flat.fields.table.weight
    assert torch.equal(start[:, :-1], fm.vectors.fields.table.weight)
    assert torch.equal(start[:, -1], fm.linear.weights.table.weight[: len(start), 0])
