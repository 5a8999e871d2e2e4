import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from benchmarks import ab_tests, interleaving
from recmill import experiments as ex
from recmill.config import Config, Experiment
from recmill.errors import InputError
from tests.helpers import project

USERS = [f"u{n}" for n in range(6000)]


def experiment(name="e", **settings):
    return Experiment.parse(
        {"name": name, "start": "2024-01-01", "end": "2024-01-07", "arms": ["a", "b"]} | settings,
        name,
    )


def arms(own):
    return np.array([ex.arm_of(own, user) or "" for user in USERS])


def test_the_import_is_light():
    heavy = "{'pyspark', 'torch', 'airflow', 'mlflow', 'pandas', 'scipy'}"
    code = (
        f"import sys, recmill.experiments, recmill.bandits; assert not {heavy} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_hash_is_the_documented_one_in_python_and_in_spark(tmp_path):
    # printf layer:main:u1 | sha256sum
    assert ex.bucket("layer:main", "u1") == 0x2E4E40C0B394C3C % 10_000
    users = [*USERS[:300], "007", "商品", "it's", " ", "a\\b"]
    own = experiment(percent=[[0, 30], [50, 90.5]], arms=["a", "b", "c"])
    rows = project(tmp_path).spark.createDataFrame([(user,) for user in users], ["the `id"])
    found = rows.selectExpr(ex.arm_sql(own, "the `id")).collect()
    assert [row[0] for row in found] == [ex.arm_of(own, user) for user in users]


def test_exclusive_within_a_layer_and_independent_across_layers():
    low, high = arms(experiment(percent=[0, 40])), arms(experiment("f", percent=[40, 100]))
    assert ((low == "") == (high != "")).all() and (low != "").mean() == pytest.approx(
        0.4, abs=0.02
    )
    other = arms(experiment("g", layer="other", percent=[0, 40]))
    assert stats.chi2_contingency(stats.contingency.crosstab(low, other).count).pvalue > 0.01
    events = {"path": "x", "user": "u", "item": "i", "time": "t"}
    with pytest.raises(InputError, match="e and f would share users"):
        both = [experiment(), experiment("f", percent=[99, 100])]
        Config.parse({"name": "t", "events": events, "experiments": both}, "")


def test_growing_an_arm_or_an_experiment_moves_nobody():
    def sized(share, ranges):
        own = [{"name": "a", "percent": [0, 10]}, {"name": "b", "percent": ranges}]
        return arms(experiment(percent=[0, share], arms=own))

    small, large = sized(50, [50, 60]), sized(80, [[10, 20], [50, 100]])
    assert (small == large)[small != ""].all() and (large == "b").sum() > 8 * (small == "b").sum()


def test_means_agree_with_welch_and_cuped_removes_what_was_known():
    rng = np.random.default_rng(0)
    arm, before = rng.integers(2, size=4000), rng.normal(10, 2, 4000)
    after = before + 0.1 * arm + rng.normal(size=4000)
    plain = ex.compare(arm, ex.Outcome(after), [0, 1])[1]
    welch = stats.ttest_ind(after[arm == 1], after[arm == 0], equal_var=False)
    assert plain.p_value == pytest.approx(welch.pvalue, abs=1e-3)
    assert plain.difference()[1:] == pytest.approx(tuple(welch.confidence_interval()), abs=1e-3)
    adjusted = ex.compare(arm, ex.Outcome(after), [0, 1], ex.Outcome(before))[1]
    assert adjusted.reduction == pytest.approx(0.8, abs=0.02)
    assert ex.users_needed(ex.Outcome(after), 0.01) == pytest.approx(
        2 * 5 * (2.8 / 0.1) ** 2, rel=0.06
    )


def test_error_rates_with_heavy_tailed_users():
    for found in ab_tests.rates(300, users=2000).values():
        assert 0.02 <= found["A/A rejected, read once"] <= 0.08
        assert found["read daily"] <= 0.065 < found["read daily, uncorrected"]
        assert 0.91 <= found["lift covered"] <= 0.98


def test_several_arms_share_the_error_rate():
    rng, names, rejected = np.random.default_rng(0), list(range(6)), []
    for _ in range(600):
        effects = ex.compare(np.arange(1200) % 6, ex.Outcome(rng.normal(size=1200)), names).values()
        ends = [[effect.difference(c) for effect in effects] for c in (0.95, ex.level(0.95, 5))]
        rejected.append([any(d.low > 0 or d.high < 0 for d in own) for own in ends])
    plain, corrected = np.mean(rejected, 0)
    assert plain > 0.12 and 0.02 < corrected < 0.065


def test_faulty_splits_are_caught():
    assert ex.sample_ratio([9000, 1010], [0.9, 0.1]) == pytest.approx(
        stats.chisquare([9000, 1010], [9009, 1001]).pvalue
    )
    assert ex.sample_ratio([10_000, 9500], [1, 1]) < 0.001
    rng = np.random.default_rng(0)
    arm = rng.integers(2, size=5000)
    assert ex.balance(arm, rng.integers(4, size=5000)) > 0.01
    assert ex.balance(arm, np.arange(5000)) == 1
    assert ex.balance(arm, rng.random(5000) < 0.3 + 0.07 * arm) < 0.001


lists = st.lists(st.integers(0, 12), max_size=10)


@given(lists, lists, st.text())
def test_a_draft_is_fair_whole_and_in_each_teams_order(a, b, key):
    drafted = ex.team_draft(a, b, key)
    items, teams = [item for item, _ in drafted], [team for _, team in drafted]
    assert sorted(items) == sorted({*a, *b}) and teams.count(0) == teams.count(1)
    for n, (item, team) in enumerate(drafted):
        assert abs(teams[:n].count(0) - teams[:n].count(1)) <= 1
        assert team is None or item == next(i for i in (a, b)[team] if i not in items[:n])
    assert ex.team_draft(a, b, key, 3) == drafted[:3]
    assert ex.credit(drafted, items) == (teams.count(0),) * 2


def test_each_round_has_its_own_fair_coin():
    leaders = np.array([[t for _, t in ex.team_draft("abcd", "abcd", key)[::2]] for key in USERS])
    assert np.bincount(leaders @ [1, 2]) / len(USERS) == pytest.approx([0.25] * 4, abs=0.02)


def test_equal_rankers_tie_and_a_better_one_wins_under_position_bias():
    equal, unequal = (interleaving.served((1, noise), 3000, 0) for noise in (1, 0.5))
    tie = ex.preference(equal["team a"], equal["team b"])
    assert (
        tie.low < 0.5 < tie.high and ex.preference(unequal["team a"], unequal["team b"]).low > 0.5
    )
    wilson = stats.binomtest(3, 4).proportion_ci(method="wilson")
    assert ex.preference([0, 0, 0, 9, 1], [1, 1, 1, 0, 1]) == pytest.approx((0.75, *wilson))
