import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as reference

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
