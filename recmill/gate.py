"""The checks that stand between a ranker and the `champion` alias.

Every comparison is written so that a NaN fails it.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from recmill import metrics
from recmill.config import Gate
from recmill.metrics import Floats


@dataclass(frozen=True)
class Judge:
    """Judges scores for one set of rows, with a bootstrap over their users."""

    settings: Gate
    labels: Floats
    users: ArrayLike

    def interval(self, statistic: Callable[[Floats], ArrayLike]) -> tuple[float, float]:
        """`statistic` takes a weight per row. Every call sees the same samples of users."""
        distinct, user = np.unique(np.asarray(self.users, dtype=str), return_inverse=True)
        rng, n = np.random.default_rng(0), distinct.size
        with np.errstate(all="ignore"):
            values = np.array(
                [
                    statistic(np.bincount(rng.integers(n, size=n), minlength=n).astype(float)[user])
                    for _ in range(self.settings.resamples)
                ]
            )
        values = values[np.isfinite(values)]
        if not values.size:
            return metrics.NAN, metrics.NAN
        tail = (1 - self.settings.confidence) / 2
        low, high = np.quantile(values, [tail, 1 - tail])
        return float(low), float(high)

    def against_chance(self, scores: Floats) -> str | None:
        """Why these scores are not shown to be better than chance; None if they are."""
        if not np.isfinite(scores).all():
            return "its scores are not all finite"
        low, high = self.interval(metrics.weighted_auc(self.labels, scores))
        return None if low > 0.5 else f"AUC {low:.4f} to {high:.4f} is not clearly above chance"

    def failures(self, scores: Floats, popularity: Floats) -> list[str]:
        """The absolute checks that these scores fail."""
        found = [reason] if (reason := self.against_chance(scores)) else []
        own, baseline = metrics.auc(self.labels, scores), metrics.auc(self.labels, popularity)
        if not own > baseline:
            found.append(f"AUC {own:.4f} does not beat item popularity's {baseline:.4f}")
        low, high = self.interval(lambda w: (w @ scores) / (w @ self.labels))
        band = self.settings.calibration
        if not (low <= 1 + band and high >= 1 - band):
            found.append(f"it predicts {low:.2f} to {high:.2f} times the positive rate")
        return found

    def against_champion(self, scores: Floats, champion: Floats) -> tuple[bool, str]:
        """Whether the scores are no worse than the champion's, and the evidence."""
        own, theirs = (metrics.log_losses(self.labels, s) for s in (scores, champion))
        low, high = self.interval(lambda w: (w @ (own - theirs)) / (w @ theirs))
        margin = self.settings.margin
        evidence = f"log loss is {low:+.2%} to {high:+.2%} of the champion's (margin {margin:.2%})"
        return high <= margin, evidence
