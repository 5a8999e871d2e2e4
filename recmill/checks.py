"""The rules by which a day's data is broken, and by which a column gives the label away.

Each of the first gives a sentence, or None. They are meant for a fault of delivery, not for a quiet
day: a figure must be far from the usual one, and also far beyond how much it usually varies.
"""

from collections.abc import Mapping, Sequence
from datetime import date

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import logit

from recmill.days import shift
from recmill.metrics import auc

MIN_DAYS = 2
LEAK_AUC = 0.95
LEAK_ROWS = 500


def _spread(values: Sequence[float]) -> float:
    """A standard deviation that a few odd days do not move."""
    return float(1.48 * np.median(np.abs(np.array(values) - np.median(values))))


def usual_volume(day: date, earlier: Mapping[date, int]) -> float | None:
    """The lower of what the last days and the same weekday suggest."""
    days = sorted(d for d in earlier if d < day)
    if len(days) < MIN_DAYS:
        return None
    same = [earlier[d] for d in days if d.weekday() == day.weekday()]
    # Five days, so that a lasting change is the usual after three.
    lately = float(np.median([earlier[d] for d in days[-5:]]))
    if same:
        return min(lately, float(np.median(same)))
    return lately / 3 if day.weekday() >= 5 else lately  # Nothing says yet what a weekend is like.


def volume(day: date, rows: int, users: int, earlier: Mapping[date, int]) -> str | None:
    if not (usual := usual_volume(day, earlier)):
        return None
    # A first weekend was only guessed at, so its miss says nothing of the noise.
    judged = [d for d in earlier if d.weekday() < 5 or shift(d, -7) in earlier]
    misses = [np.log(earlier[d] / own) for d in judged if (own := usual_volume(d, earlier))]
    # One deviation, judged by the falls alone: a holiday's rise says nothing of them.
    noise = max(-np.quantile(misses or [0], 0.16), users**-0.5)
    if rows < usual * min(0.7, np.exp(-5 * noise)):
        return f"it has {rows:,} rows, where about {usual:,.0f} are usual"
    return None


def rate(now: float, users: int, earlier: Sequence[float]) -> str | None:
    if len(earlier) < MIN_DAYS:
        return None
    usual, (own, *before) = np.median(earlier), logit(np.clip([now, *earlier], 1e-4, 1 - 1e-4))
    chance = (users * usual * (1 - usual) + 1e-9) ** -0.5
    if abs(own - np.median(before)) > max(0.7, 5 * _spread(before), 4 * chance):
        return f"{now:.1%} of its rows are positive, where {usual:.1%} are usual"
    return None


def labels(agreement: float, users: int, earlier: Sequence[float]) -> str | None:
    """`agreement` is the AUC of what the past says of each row. Flipped labels put it below 0.5."""
    if earlier and (usual := np.median(earlier)) > 0.55 and agreement < 0.5 - 0.5 * users**-0.5:
        return f"its labels go against the past's: AUC {agreement:.2f}, where {usual:.2f} is usual"
    return None


def coverage(column: str, now: float, users: int, earlier: Sequence[float]) -> str | None:
    if earlier and now < (usual := np.median(earlier)) / 2 and users * usual >= 20:
        return f"{column} is filled in {now:.0%} of its rows, where {usual:.0%} is usual"
    return None


def unseen(side: str, now: float, users: int, earlier: Sequence[float]) -> str | None:
    """As when ids change their spelling."""
    if (
        len(earlier) >= MIN_DAYS
        and users >= 20
        and now > max(0.9, (usual := np.median(earlier)) + 0.3)
    ):
        return f"{now:.0%} of its rows have unseen {side}s, where {usual:.0%} is usual"
    return None


def drift(before: NDArray, now: NDArray) -> float:
    """The population stability index, over tenths or the commonest values."""
    both = pd.Series(np.concatenate([before, now]))
    if both.dtype.kind == "f":
        known = before[~np.isnan(before)]
        edges = np.unique(np.quantile(known, np.arange(1, 10) / 10)) if known.size else known
        bins = np.where(
            both.isna(), 0, 1 + edges.searchsorted(both) + edges.searchsorted(both, "right")
        )
    else:
        bins = both.value_counts().index[:20].get_indexer(both) + 1
    counts = [
        np.bincount(own, minlength=bins.max() + 1) + 0.5 for own in np.split(bins, [len(before)])
    ]
    used = counts[0] + counts[1] > 1
    old, new = (own[used] / own[used].sum() for own in counts)
    return float((new - old) @ np.log(new / old))


def gives_away(values: NDArray, labels: NDArray) -> str | None:
    """How a column all but tells the label, if it does, learned from the earlier rows."""
    column, half = pd.Series(values), len(labels) // 2
    if len(labels) < LEAK_ROWS or column.isna().all():
        return None
    readings, numbers = [column], pd.to_numeric(column, errors="coerce")
    if numbers.nunique() > 50:  # Also a number that the config calls a category.
        readings.append(pd.qcut(numbers.astype(float), 50, labels=False, duplicates="drop"))
    base, later = labels[:half].mean(), labels[half:]
    for reading in readings:
        code = pd.factorize(reading, use_na_sentinel=False)[0]
        positives, rows = (
            np.bincount(code[:half], w, code.max() + 1) for w in (labels[:half], None)
        )
        predicted = ((positives + base) / (rows + 1))[code[half:]]
        if (found := auc(later, predicted)) >= LEAK_AUC:
            return f"alone it has an AUC of {found:.3f}"
        sure = later[predicted >= 0.98]
        if base < 0.8 and sure.sum() >= max(later.sum() / 3, 50) and sure.mean() >= 0.98:
            share = sure.sum() / later.sum()
            return f"it picks out {share:.0%} of the positives, {sure.mean():.1%} of them rightly"
    return None
