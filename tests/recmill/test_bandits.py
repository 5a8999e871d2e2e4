import numpy as np
import pytest

from benchmarks import bandits as trials
from recmill.bandits import POLICIES, Duel, EpsilonGreedy, Logged, State, evaluate

every_policy = pytest.mark.parametrize("name", POLICIES)


def test_states_add_up_and_hold_each_arms_ridge_regression():
    rng = np.random.default_rng(0)
    x = np.column_stack([np.ones(300), rng.normal(size=(300, 2))])
    arm, y = rng.integers(3, size=300), rng.random(300) < 0.3
    state = (
        State.empty(4, 3).updated(arm[:100], y[:100], x[:100]).updated(arm[100:], y[100:], x[100:])
    )
    assert list(state.trials) == [*np.bincount(arm), 0] and state.rewards.sum() == y.sum()
    own, usual = x[arm == 1], (y.sum() + 1) / 302
    above = np.linalg.solve(own.T @ own + np.eye(3) / usual, own.T @ (y[arm == 1] - usual))
    assert state.regression[0][1] == pytest.approx(above + np.eye(3)[0] * usual)
    assert state.means[3] == pytest.approx(usual)


@every_policy
def test_the_propensity_is_how_often_an_arm_is_chosen(name):
    rng, policy = np.random.default_rng(0), POLICIES[name](epsilon=0.2)
    state = State.empty(4).updated([0] * 9 + [1] * 9 + [2] * 5, [0, 1] * 5 + [0] * 13)
    chosen, propensity = np.array([policy.choose(state, [2, 0, -1, 1], rng) for _ in range(2000)]).T
    for arm in range(3):
        assert ((chosen == arm) / propensity).mean() == pytest.approx(1, abs=0.25)
    assert set(chosen) == {0, 1, 2} and propensity.min() >= 0.2 / 3 - 1e-12


@pytest.mark.parametrize("name", ["thompson", "ucb", "linucb"])
def test_regret_is_sublinear(name):
    assert trials.power(trials.regret(POLICIES[name](), name == "linucb", 20_000, 0)) < 0.7
    assert trials.power(trials.regret(EpsilonGreedy(1), False, 4000, 0)) > 0.95


def test_the_estimators_on_four_rounds():
    value = evaluate(Logged([1, 0, 1, 0], 0.5, [1, 1, 0, 1], 0.5, 0.5))
    assert value.replay.value == value.snips.value == pytest.approx(1 / 3)
    assert (value.ips.value, value.doubly_robust.value, value.effective_size) == (0.5, 0.25, 3)
    with pytest.raises(ValueError, match="above 0"):
        evaluate(Logged([1], [0], [1]))


def test_the_estimates_cover_the_simulators_truth():
    for row in trials.covered(100, 3000):
        assert row["mean"] == pytest.approx(row["truth"], rel=0.03) and row["covered"] >= 0.89


def test_the_estimates_are_obps():
    """The figures are obp 0.4.1's, from `make bench ONLY=bandits`."""
    obp = {
        "random": [0.0076335878, 0.0068, 0.0076335878, 0.0077136065],
        "bts": [0.0027779131, 0.0028935814, 0.0030496488],
    }
    for name, expected in obp.items():
        assert list(trials.open_bandit(name)[1].values()) == pytest.approx(expected, abs=1e-9)


def test_duels_find_a_taste_that_the_weights_lack():
    rng, taste = np.random.default_rng(0), np.array([1.0, -1, 0, 0, 0])
    duel = Duel(np.array([0.0, 0, 1, 0, 0]))
    for features in rng.normal(size=(1500, 20, 5)):
        liked = rng.logistic(size=20) < features @ taste - 1
        duel.play(features, 8, lambda rows, liked=liked: [r for r in rows if liked[r]], rng)
    assert duel.weights @ taste / np.linalg.norm(duel.weights) / np.linalg.norm(taste) > 0.9
