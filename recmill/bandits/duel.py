"""Duelling bandit gradient descent (Yue and Joachims, 2009): DRN's minor update."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from recmill.experiments.interleaving import credit, team_draft


@dataclass
class Duel:
    """The weights of a network's last layer, which improve by duels with perturbed copies."""

    weights: NDArray
    explore: float = 0.4
    """How far a perturbation moves the scores of a request's candidates, over their spread."""
    step: float = 0.06
    """The share of the way that the weights move toward a copy that wins."""

    def play(
        self,
        features: NDArray,
        k: int,
        show: Callable[[list[int]], Collection[int]],
        rng: np.random.Generator,
    ) -> None:
        """One request. `show` serves some rows of `features`, in order, and returns those clicked.

        `features` is (candidates, weights): what the last layer is given.
        """
        # A direction in which the candidates do not differ cannot be judged by this duel.
        centred = features - features.mean(0)
        direction = centred.T @ rng.normal(size=len(centred))
        size = self.explore * ((centred @ self.weights).std() or 1)
        change = size * direction / ((centred @ direction).std() or 1)
        own, other = (
            np.argsort(-features @ w).tolist() for w in (self.weights, self.weights + change)
        )
        drafted = team_draft(own, other, str(rng.integers(2**62)), k)
        ours, theirs = credit(drafted, show([row for row, _ in drafted]))
        if theirs > ours:
            self.weights = self.weights + self.step * change
