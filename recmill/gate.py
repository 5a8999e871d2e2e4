"""The checks that stand between a ranker and the `champion` alias.

Every comparison is written so that a NaN fails it.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from recmill import metrics
from recmill.config import Gate
from recmill.metrics.bootstrap import Statistic, weighted_interval
from recmill.metrics.lists import TOP, Hits
from recmill.metrics.scores import NAN, Floats, group_aucs, log_losses, weighted_auc

POPULARITY, MERGED = "popularity", "merged"
"""The baselines. Only candidate rows have the second."""

Estimate = tuple[float, float, float]
"""A value, and the ends of its interval."""


@dataclass(frozen=True)
class Judge:
    """Judges scores for one set of rows, with a bootstrap over their users."""

    measure: ClassVar[str] = "log_loss"
    """The metric that rankers are compared by."""

    settings: Gate
    labels: Floats
    users: NDArray

    @cached_property
    def _user(self) -> NDArray:
        return np.asarray(pd.factorize(self.users, sort=True)[0])

    def interval(
        self, statistic: Statistic, rows: NDArray | slice = slice(None)
    ) -> tuple[float, float]:
        """`statistic` takes a weight for each of `rows`. Every call sees the same samples."""
        users, gate = self._user.max(initial=-1) + 1, self.settings
        return weighted_interval(
            statistic, self._user[rows], users, gate.confidence, gate.resamples
        )

    def estimate(self, statistic: Statistic, rows: NDArray | slice = slice(None)) -> Estimate:
        with np.errstate(all="ignore"):
            value = float(np.asarray(statistic(np.ones(self.labels[rows].size))))
        return value, *self.interval(statistic, rows)

    def mean(self, values: Floats, rows: NDArray | slice = slice(None)) -> Estimate:
        known, filled = 1.0 - np.isnan(values), np.nan_to_num(values)
        return self.estimate(lambda w: (w @ filled) / (w @ known), rows)

    def _units(self, scores: Floats) -> tuple[Floats, NDArray | slice]:
        """The values whose mean is the measure, and a row of each."""
        return log_losses(self.labels, scores), slice(None)

    def intervals(self, scores: Floats) -> dict[str, Estimate]:
        return {
            self.measure: self.mean(*self._units(scores)),
            "auc": self.estimate(weighted_auc(self.labels, scores)),
            "gauc": self.mean(group_aucs(self.labels, scores, self._user)),
        }

    def difference(self, scores: Floats, other: Floats) -> Estimate:
        """Of the measure, paired, as a share of the other's."""
        (own, rows), (theirs, _) = self._units(scores), self._units(other)
        more = own - theirs
        return self.estimate(lambda w: (w @ more) / np.maximum(w @ theirs, 1e-12), rows)

    def summary(self, scores: Floats) -> dict[str, float]:
        return metrics.summary(self.labels, scores, self._user)

    def loss(self, scores: Floats) -> float:
        """What the winner has least of."""
        return metrics.log_loss(self.labels, scores)

    def against_chance(self, scores: Floats) -> str | None:
        """Why these scores are not shown to be better than chance; None if they are."""
        if not np.isfinite(scores).all():
            return "its scores are not all finite"
        low, high = self.interval(weighted_auc(self.labels, scores))
        return None if low > 0.5 else f"AUC {low:.4f} to {high:.4f} is not clearly above chance"

    def against_baselines(self, scores: Floats, baselines: Mapping[str, Floats]) -> list[str]:
        own, theirs = (metrics.auc(self.labels, s) for s in (scores, baselines[POPULARITY]))
        return (
            [] if own > theirs else [f"AUC {own:.4f} does not beat item popularity's {theirs:.4f}"]
        )

    def failures(self, scores: Floats, baselines: Mapping[str, Floats]) -> list[str]:
        """The absolute checks that these scores fail."""
        found = [reason] if (reason := self.against_chance(scores)) else []
        found += self.against_baselines(scores, baselines)
        low, high = self.interval(lambda w: (w @ scores) / (w @ self.labels))
        band = self.settings.calibration
        if not (low <= 1 + band and high >= 1 - band):
            found.append(f"it predicts {low:.2f} to {high:.2f} times the positive rate")
        return found

    def against_champion(self, scores: Floats, champion: Floats) -> tuple[bool, str]:
        """Whether the scores are no worse than the champion's, and the evidence."""
        _, low, high = self.difference(scores, champion)
        margin = self.settings.margin
        evidence = f"log loss is {low:+.2%} to {high:+.2%} of the champion's (margin {margin:.2%})"
        return high <= margin, evidence


@dataclass(frozen=True)
class ListJudge(Judge):
    """For candidate rows, which it measures by NDCG@10. A list is one user's rows at one time."""

    measure: ClassVar[str] = "ndcg"

    times: NDArray
    wanted: NDArray
    """For each row, how many items its user took that day, whether or not they are candidates."""

    @cached_property
    def _lists(self) -> tuple[NDArray, NDArray]:
        """Each list's first row, and each row's list."""
        key = self._user * self.times.size + pd.factorize(self.times)[0]
        _, first, number = np.unique(key, return_index=True, return_inverse=True)
        return first, number

    def _units(self, scores: Floats) -> tuple[Floats, NDArray | slice]:
        first, number = self._lists
        return Hits.of_rows(number, self.labels, scores, self.wanted[first], TOP).ndcg(), first

    def summary(self, scores: Floats) -> dict[str, float]:
        return super().summary(scores) | {"ndcg": -self.loss(scores)}

    def loss(self, scores: Floats) -> float:
        return -float(self._units(scores)[0].mean()) if scores.size else NAN

    def against_baselines(self, scores: Floats, baselines: Mapping[str, Floats]) -> list[str]:
        own, theirs, found = -self.loss(scores), -self.loss(baselines[POPULARITY]), []
        if not own > theirs:
            found.append(f"NDCG@10 {own:.4f} does not beat item popularity's {theirs:.4f}")
        _, low, high = self.difference(scores, baselines[MERGED])
        if not high >= 0:
            found.append(f"NDCG@10 is {low:+.1%} to {high:+.1%} of the merged list's")
        return found

    def against_champion(self, scores: Floats, champion: Floats) -> tuple[bool, str]:
        gain, low, high = self.difference(scores, champion)
        margin = self.settings.ndcg_margin
        evidence = (
            f"NDCG@10 is {gain:+.1%}, from {low:+.1%} to {high:+.1%}, of the champion's"
            f" (margin {margin:.1%})"
        )
        return low >= -margin and gain >= -self.settings.margin, evidence
