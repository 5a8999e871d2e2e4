import json
import math
import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as reference
from sklearn.calibration import calibration_curve

from recmill import metrics

scored = st.lists(
    st.tuples(st.integers(0, 1), st.sampled_from([0.1, 0.3, 0.5, 0.9]), st.sampled_from("abc")),
    min_size=2,
).filter(lambda rows: len({row[0] for row in rows}) == 2)


@given(scored)
def test_agrees_with_scikit_learn_on_ties(rows):
    y, s, _ = zip(*rows, strict=True)
    assert metrics.auc(y, s) == pytest.approx(reference.roc_auc_score(y, s))
    assert metrics.average_precision(y, s) == pytest.approx(reference.average_precision_score(y, s))
    assert metrics.log_loss(y, s) == pytest.approx(reference.log_loss(y, s))
    weights = np.arange(len(y)) % 3 + 1.0
    expected = reference.roc_auc_score(y, s, sample_weight=weights)
    assert metrics.scores.weighted_auc(y, s)(weights) == pytest.approx(expected)


@given(scored, st.randoms())
def test_gauc_is_the_weighted_mean_of_users_in_any_order(rows, random):
    by_user = [[row for row in rows if row[2] == user] for user in "abc"]
    both = [list(zip(*own, strict=True)) for own in by_user if len({row[0] for row in own}) == 2]
    random.shuffle(rows)
    found = metrics.gauc(*zip(*rows, strict=True))
    if both:
        each = [reference.roc_auc_score(y, s) for y, s, _ in both]
        assert found == pytest.approx(np.average(each, weights=[len(y) for y, _, _ in both]))
    else:
        assert math.isnan(found)


def test_known_answers():
    ranked = metrics.average_precision([1, 0, 0, 1, 1, 1], [6, 5, 4, 3, 2, 1])
    assert ranked == pytest.approx(0.6917, abs=5e-5)
    assert metrics.gini([0, 0, 0, 9]) == 1
    assert metrics.gini([3, 3, 3]) == 0
    assert metrics.auc([1, 1, 0, 0], [0.5] * 4) == 0.5
    assert metrics.normalized_entropy([1, 0, 0, 0], [0.25] * 4) == pytest.approx(1)
    assert metrics.calibration([1, 0, 0, 0], [0.5] * 4) == 2


@pytest.mark.parametrize(("y", "s"), [([], []), ([1, 1], [0.2, 0.3]), ([0, 1], [math.nan, 0.3])])
def test_undefined_auc_is_nan(y, s):
    assert math.isnan(metrics.auc(y, s))


def test_bad_input_is_refused():
    with pytest.raises(ValueError, match="0 or 1, got 5"):
        metrics.auc([1, 5], [0.1, 0.2])
    with pytest.raises(ValueError, match="one score per label"):
        metrics.auc([1, 0], [0.1])


any_labels = st.lists(st.tuples(st.integers(0, 1), st.sampled_from([0.1, 0.5, 0.9])), min_size=1)


@given(any_labels)
def test_decisions_and_errors_agree_with_scikit_learn_on_one_class_too(rows):
    y, s = map(np.array, zip(*rows, strict=True))
    assert metrics.accuracy(y, s) == pytest.approx(reference.accuracy_score(y, s >= 0.5))
    for name in ("precision", "recall", "f1"):
        expected = getattr(reference, f"{name}_score")(y, s >= 0.5, zero_division=np.nan)
        assert getattr(metrics, name)(y, s) == pytest.approx(expected, nan_ok=True)
    assert metrics.rmse(y, s) == pytest.approx(reference.root_mean_squared_error(y, s))
    assert metrics.mae(y, s) == pytest.approx(reference.mean_absolute_error(y, s))
    assert metrics.mape(s, y) == pytest.approx(reference.mean_absolute_percentage_error(s, y))
    assert math.isnan(metrics.mape(y, s)) == (not y.all())


@given(scored)
def test_curves_agree_with_scikit_learn(rows):
    y, s, _ = zip(*rows, strict=True)
    np.testing.assert_allclose(
        metrics.roc_curve(y, s), reference.roc_curve(y, s, drop_intermediate=False)
    )
    precision, recall, thresholds = reference.precision_recall_curve(y, s)
    np.testing.assert_allclose(
        metrics.pr_curve(y, s), [precision[-2::-1], recall[-2::-1], thresholds[::-1]]
    )
    expected = calibration_curve(y, s, n_bins=4, strategy="quantile")
    np.testing.assert_allclose(metrics.calibration_curve(y, s, 4)[:2], expected[::-1])


@pytest.mark.parametrize(
    "name", ["accuracy", "precision", "recall", "f1", "rmse", "mae", "mape", "calibration_error"]
)
def test_no_rows_or_a_missing_score_give_nan(name):
    assert math.isnan(getattr(metrics, name)([], []))
    assert math.isnan(getattr(metrics, name)([1, 1], [0.7, math.nan]))


def test_gauc_tells_the_closest_scores_apart():
    values = [-np.inf, -2, np.nextafter(-2, 0), -0.0, 0.0, 5e-324, 1, np.nextafter(1, 2), np.inf]
    rng = np.random.default_rng(0)
    y, s, users = rng.integers(2, size=4000), rng.choice(values, 4000), rng.integers(900, size=4000)
    own = [metrics.auc(y[users == user], s[users == user]) for user in users]
    assert metrics.gauc(y, s, users) == pytest.approx(np.nanmean(own), abs=1e-12)


def test_gauc_by_clicks_and_the_users_left_out():
    y, s, users = [1, 0, 0, 0, 1, 1, 0, 1], [9, 1, 1, 1, 1, 1, 9, 5], list("aaaabbbc")
    assert metrics.gauc_details(y, s, users) == (pytest.approx(4 / 7), 2, 1)
    assert metrics.gauc(y, s, users, weights="clicks") == pytest.approx(1 / 3)
    assert metrics.calibration_error([0, 1, 1, 1], [0.2, 0.2, 0.9, 0.9], 2) == pytest.approx(0.2)


def test_list_metrics_agree_with_ranx():
    rng = np.random.default_rng(0)
    lists = [rng.permutation(20)[: rng.integers(1, 15)].astype(str).tolist() for _ in range(200)]
    wanted = [rng.permutation(20)[: rng.integers(1, 12)].astype(str).tolist() for _ in range(200)]
    # Its own functions, as plain Python: compiling them would take a minute.
    script = """
import json, sys, ranx
lists, wanted, names = json.load(sys.stdin)
qrels = ranx.Qrels({f"{n:03}": dict.fromkeys(own, 1) for n, own in enumerate(wanted)})
run = ranx.Run({f"{n:03}": {i: 99.0 - r for r, i in enumerate(own)} for n, own in enumerate(lists)})
print(json.dumps(ranx.evaluate(qrels, run, names)))
"""
    names = [
        f"{n}@{k}"
        for n in ("precision", "recall", "hit_rate", "mrr", "map", "ndcg")
        for k in (1, 5, 10)
    ]
    output = subprocess.check_output(
        [sys.executable, "-c", script],
        input=json.dumps([lists, wanted, names]).encode(),
        env=os.environ | {"NUMBA_DISABLE_JIT": "1"},
    )
    for name, expected in json.loads(output.splitlines()[-1]).items():
        metric, k = name.split("@")
        assert getattr(metrics, f"{metric}_at_k")(lists, wanted, int(k)) == pytest.approx(expected)


def test_known_answers_of_lists():
    lists, wanted = [list("abcdefghij"), ["x"]], [{"a", "b"}, set()]
    found = [
        getattr(metrics, f"{n}_at_k")(lists, wanted, 10) for n in ("precision", "recall", "ndcg")
    ]
    assert found == pytest.approx([0.2, 1, 1])
    assert metrics.average_precision_at_k(list("axybcd"), list("abcd"), 6) == pytest.approx(
        0.6917, abs=5e-5
    )
    assert metrics.recall_at_k([["a", "a"], []], [["a", "b"], ["a"]], 5) == 0.25
    assert math.isnan(metrics.ndcg_at_k([], [], 5))
    with pytest.raises(ValueError, match="for each user"):
        metrics.ndcg_at_k(["a", "b"], ["a", "c"], 5)


def test_known_answers_of_spread():
    lists = [["a", "b", "c"], ["a", "gone"], []]
    assert metrics.feature_coverage([1, None, math.nan, 0]) == 0.5
    assert metrics.recall_coverage(lists) == (pytest.approx(2 / 3), 4)
    assert metrics.catalogue_coverage(lists, list("abcde")) == 0.6
    np.testing.assert_allclose(
        metrics.lorenz_curve([3, 0, 1]), [[0, 1 / 3, 2 / 3, 1], [0, 0, 0.25, 1]]
    )
    assert metrics.diversity(lists, {"a": [1, 0], "b": [2, 0], "c": [0, 1]}) == pytest.approx(2 / 3)
    assert metrics.novelty([["a", "new"]], {"a": 4}, users=8) == 2


def test_intervals_cover_at_their_rate_when_a_users_rows_move_together():
    rng, users = np.random.default_rng(0), np.arange(200).repeat(5)
    samples = (rng.normal(size=200)[users] + rng.normal(size=users.size) for _ in range(400))
    ends = np.array([metrics.interval(np.mean, x, users=users, resamples=200) for x in samples])
    assert 0.9 <= ((ends[:, 0] < 0) & (ends[:, 1] > 0)).mean() <= 0.98
