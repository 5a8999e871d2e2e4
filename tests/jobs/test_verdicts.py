import numpy as np
import pyarrow as pa
import pytest
from scipy.special import expit

from jobs.periods import days_to_test
from jobs.verdicts import decide
from recmill.config import Gate

rng = np.random.default_rng(0)
TRUTH = rng.normal(-1, 1.5, 6000)
LABELS = rng.random(TRUTH.size) < expit(TRUTH)
NOISE = rng.normal(size=TRUTH.size)
GOOD, FAIR, WEAK = (
    expit(TRUTH),
    expit(0.8 * (TRUTH + 0.8 * NOISE) - 0.2),
    expit(0.2 * (TRUTH + 3 * NOISE) - 0.6),
)


def verdicts(champion="there is no champion", labels=LABELS, popularity=WEAK, **scores):
    columns = {f"score:{name}": s for name, s in (scores | {"popularity": popularity}).items()}
    test = pa.table(
        {"user": (np.arange(labels.size) % 300).astype(str), "label": labels, **columns}
    )
    return decide(Gate(resamples=100), test, list(scores), champion)


@pytest.mark.parametrize(
    ("scores", "reason"),
    [
        (np.where(np.arange(TRUTH.size) == 7, np.nan, GOOD), "not all finite"),
        (1 - GOOD, "not clearly above chance"),
        (WEAK, "does not beat item popularity"),
        (expit(TRUTH + 1), "times the positive rate"),
    ],
)
def test_absolute_checks(scores, reason):
    verdict = verdicts(a=scores)["a"]
    assert verdict.decision == "rejected"
    assert reason in verdict.reason


def test_a_constant_scorer_with_positives_first_is_not_promoted():
    labels = np.sort(LABELS)[::-1]
    verdict = verdicts(labels=labels, a=np.full(labels.size, labels.mean()))["a"]
    assert (verdict.decision, verdict.reason[:20]) == ("rejected", "AUC 0.5000 to 0.5000")


def test_calibration_fails_only_when_the_interval_is_wholly_outside():
    few = slice(150)
    high = GOOD[few] * 1.2 * LABELS[few].sum() / GOOD[few].sum()
    assert verdicts(labels=LABELS[few], popularity=WEAK[few], a=high)["a"].decision == "promoted"


def test_the_best_wins_and_the_config_order_breaks_ties():
    found = verdicts(a=FAIR, b=GOOD, c=GOOD)
    assert [v.decision for v in found.values()] == ["passed", "promoted", "passed"]


def test_against_the_champion():
    found = verdicts(champion=GOOD, worse=FAIR, itself=GOOD)
    assert found["worse"].decision == "rejected"
    assert found["itself"].decision == "promoted"
    assert "+0.00% to +0.00%" in found["itself"].reason


def test_rows_that_the_champion_trained_on_are_left_out():
    champion = np.where(np.arange(TRUTH.size) < 3000, np.nan, FAIR)
    assert verdicts(champion=champion, a=GOOD)["a"].decision == "promoted"


@pytest.mark.parametrize(
    ("users", "positives", "history", "days"),
    [(500, 5000, 20, 1), (70, 5000, 20, 3), (500, 250, 20, 4), (1, 1, 20, 7), (1, 1, 4, 3)],
)
def test_the_test_period_reaches_back_for_thin_days(users, positives, history, days):
    assert days_to_test([{"users": users, "positives": positives}] * 7, history, Gate()) == days


def list_verdicts(champion="there is no champion", merged=WEAK, **scores):
    columns = scores | {"popularity": WEAK, "merged": merged}
    user = np.arange(LABELS.size) // 30
    test = {"user": user.astype(str), "time": 0 * user, "label": LABELS}
    test["wanted"] = np.bincount(user, LABELS).astype(int)[user] + 1
    table = pa.table(test | {f"score:{name}": s for name, s in columns.items()})
    return decide(Gate(resamples=100), table, list(scores), champion)


def test_candidate_rows_are_compared_by_ndcg():
    found = list_verdicts(champion=GOOD, worse=FAIR, same_order=GOOD * 0.9, itself=GOOD)
    assert [v.decision for v in found.values()] == ["rejected", "promoted", "passed"]
    assert "NDCG@10 is +0.0%, from +0.0% to +0.0%" in found["itself"].reason
    assert "of the merged list's" in list_verdicts(merged=GOOD, a=FAIR)["a"].reason
    constant = list_verdicts(a=np.full(LABELS.size, LABELS.mean()))["a"]
    assert "does not beat item popularity" in constant.reason
