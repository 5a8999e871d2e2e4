"""What a policy would have earned, from rounds that another policy logged."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from recmill.experiments.estimates import Estimate, ratio, variance_of_mean


@dataclass(frozen=True)
class Logged:
    """One value for each round."""

    reward: ArrayLike
    propensity: ArrayLike
    """The logging policy's chance of the action that it took."""
    target: ArrayLike
    """The evaluated policy's chance of that action."""
    predicted: ArrayLike = 0
    """A model's reward for that action. The model must not have seen the round."""
    expected: ArrayLike = 0
    """The model's rewards for all actions, weighed by the evaluated policy's chances."""
    user: ArrayLike | None = None
    """If given, users are the independent units, and not rounds."""


@dataclass(frozen=True)
class Value:
    replay: Estimate
    """Rejection sampling (Li et al., 2011): the mean reward of the rounds that are kept."""
    ips: Estimate
    snips: Estimate
    doubly_robust: Estimate
    effective_size: float
    """As many rounds of the policy's own would say as much. Under a few hundred, trust nothing."""


def evaluate(rounds: Logged, confidence: float = 0.95, seed: int = 0) -> Value:
    """The logging policy must have given a chance to every action that the other one may take."""
    given = rounds.reward, rounds.propensity, rounds.target, rounds.predicted, rounds.expected
    columns = np.broadcast_arrays(*(np.asarray(column, float) for column in given))
    reward, propensity, target, predicted, expected = columns
    if not (reward.size and np.isfinite(columns).all()):
        raise ValueError("it takes at least one round, and finite numbers")
    if not ((propensity > 0) & (propensity <= 1) & (target >= 0) & (target <= 1 + 1e-9)).all():
        raise ValueError("chances must lie from 0 to 1, and a logged propensity above 0")
    weight, ones = target / propensity, np.ones(reward.size)
    unit = np.arange(reward.size)
    if rounds.user is not None:
        unit = np.unique(np.asarray(rounds.user), return_inverse=True)[1]

    def estimate(y: NDArray, x: NDArray, heaviest: float) -> Estimate:
        value, linear = ratio(np.bincount(unit, y), np.bincount(unit, x))
        # Where rewards are rare, the heavy rounds may have none and the spread look small by luck.
        luck = heaviest * (np.abs(reward).max() or 1) / (x.sum() or 1)
        return Estimate.around(value, variance_of_mean(linear) + luck**2, confidence)

    kept = np.random.default_rng(seed).random(reward.size) * weight.max() < weight
    return Value(
        estimate(kept * reward, kept, 1),
        estimate(weight * reward, ones, weight.max()),
        estimate(weight * reward, weight, weight.max()),
        estimate(expected + weight * (reward - predicted), ones, weight.max()),
        float(weight.sum() ** 2 / (np.square(weight).sum() or 1)),
    )
