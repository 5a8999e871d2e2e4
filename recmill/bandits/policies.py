"""Ways to choose an arm. Each knows the chance of its choices, so that they can be logged."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike, NDArray

from recmill.bandits.state import State

DRAWS = 64
"""Thompson's chances are estimated from so many draws. It then chooses by exactly those chances."""


@dataclass(frozen=True)
class Policy(ABC):
    epsilon: float = 0
    """The chance of a choice at random."""
    alpha: float = 1
    """The weight of uncertainty, for the two that use an upper bound."""

    def __post_init__(self) -> None:
        if not (0 <= self.epsilon <= 1 and self.alpha >= 0):
            raise ValueError("epsilon must lie from 0 to 1, and alpha must not be negative")

    @abstractmethod
    def scores(self, state: State, arms: NDArray, x: NDArray, rng: Generator) -> NDArray:
        """(draws, rounds, offered), from arms (rounds, offered) and contexts (rounds, dim)."""

    def chances(
        self, state: State, arms: ArrayLike, rng: Generator, contexts: ArrayLike | None = None
    ) -> NDArray:
        """The chance of each arm on offer: (offered,), or (rounds, offered) with -1 for no arm."""
        offered = np.atleast_2d(arms).astype(int)
        if not (real := offered >= 0).any(1).all():
            raise ValueError("each round needs an arm on offer")
        x = np.eye(1, state.moment.shape[1]) if contexts is None else np.atleast_2d(contexts)
        x = np.broadcast_to(x, (len(offered), x.shape[1]))
        scores = np.where(real, self.scores(state, offered, x, rng), -np.inf)
        best = scores == scores.max(2, keepdims=True)
        greedy = (best / best.sum(2, keepdims=True)).mean(0)
        even = real / real.sum(1, keepdims=True)
        return np.reshape((1 - self.epsilon) * greedy + self.epsilon * even, np.shape(arms))

    def choose(
        self, state: State, arms: ArrayLike, rng: Generator, context: ArrayLike | None = None
    ) -> tuple[int, float]:
        """One of the arms on offer, and its propensity."""
        chances = self.chances(state, arms, rng, context)
        place = draw(chances[None], rng)[0]
        return int(np.asarray(arms)[place]), float(chances[place])


def draw(chances: NDArray, rng: Generator) -> NDArray:
    """A place in each row, by its chances."""
    ends = chances.cumsum(1)
    return np.asarray((ends <= rng.random((len(ends), 1)) * ends[:, -1:]).sum(1))


@dataclass(frozen=True)
class EpsilonGreedy(Policy):
    epsilon: float = 0.1

    def scores(self, state: State, arms: NDArray, x: NDArray, rng: Generator) -> NDArray:
        return np.asarray(state.means[arms][None])


class Thompson(Policy):
    """Draws from each arm's Beta posterior. The prior has the usual reward as its mean."""

    def scores(self, state: State, arms: NDArray, x: NDArray, rng: Generator) -> NDArray:
        wins = state.rewards[arms]
        losses = state.trials[arms] - wins + 1 / state.usual - 1
        return rng.beta(wins + 1, losses, (DRAWS, *arms.shape))


class Ucb(Policy):
    """UCB1 (Auer et al., 2002), scaled to the rewards' spread: for rare clicks it is too wide.

    An arm that was never tried comes first.
    """

    def scores(self, state: State, arms: NDArray, x: NDArray, rng: Generator) -> NDArray:
        spread, trials = state.usual * (1 - state.usual), state.trials[arms]
        bonus = np.sqrt(2 * spread * np.log1p(state.trials.sum()) / trials.clip(1))
        return np.where(trials > 0, state.means[arms] + self.alpha * bonus, np.inf)[None]


class LinUcb(Policy):
    """A ridge regression on the context for each arm (Li et al., 2010), scaled as `Ucb` is."""

    def scores(self, state: State, arms: NDArray, x: NDArray, rng: Generator) -> NDArray:
        (weights, inverse), spread = state.regression, state.usual * (1 - state.usual)
        doubt = np.einsum("roi,ri->ro", np.einsum("roij,rj->roi", inverse[arms], x), x)
        bonus = np.sqrt(spread * np.log1p(state.trials.sum()) * doubt)
        return np.asarray(np.einsum("roi,ri->ro", weights[arms], x) + self.alpha * bonus)[None]


POLICIES: dict[str, type[Policy]] = {
    "epsilon_greedy": EpsilonGreedy,
    "thompson": Thompson,
    "ucb": Ucb,
    "linucb": LinUcb,
}
