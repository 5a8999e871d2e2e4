"""Metrics for scored rows. Each takes array-likes, and gives NaN where it is undefined."""

from collections.abc import Callable
from typing import Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Weighting = Literal["impressions", "clicks"]
NAN = float("nan")


def mean(values: NDArray) -> float:
    return float(values.mean()) if values.size else NAN


def ratio(part: float, whole: float) -> float:
    return float(part / whole) if whole else NAN


def _paired(labels: ArrayLike, scores: ArrayLike) -> tuple[Floats, Floats]:
    y, s = np.asarray(labels, dtype=float), np.asarray(scores, dtype=float)
    if y.ndim != 1 or y.shape != s.shape:
        raise ValueError(f"expected one score per label, got shapes {y.shape} and {s.shape}")
    return y, s


def _checked(labels: ArrayLike, scores: ArrayLike) -> tuple[Floats, Floats]:
    y, s = _paired(labels, scores)
    other = y[(y != 0) & (y != 1)]
    if other.size:
        raise ValueError(f"labels must be 0 or 1, got {other[0]}")
    return y, s


def _undefined(y: Floats, s: Floats) -> bool:
    return not 0 < y.sum() < y.size or bool(np.isnan(s).any())


def auc(labels: ArrayLike, scores: ArrayLike) -> float:
    """The chance that a positive outscores a negative; a tie counts half."""
    y, s = _checked(labels, scores)
    if _undefined(y, s):
        return NAN
    positive, negative = np.sort(s[y == 1]), np.sort(s[y == 0])
    twice_wins = sum(negative.searchsorted(positive, side).sum() for side in ("left", "right"))
    return float(twice_wins / (2 * positive.size * negative.size))


def weighted_auc(labels: ArrayLike, scores: ArrayLike) -> Callable[[Floats], float]:
    """AUC as a function of row weights. It sorts once, so resampling is cheap."""
    y, s = _checked(labels, scores)
    distinct, rank = np.unique(s, return_inverse=True)
    cell = 2 * rank + y.astype(int)

    def under(weights: Floats) -> float:
        negative, positive = np.bincount(cell, weights, 2 * distinct.size).reshape(-1, 2).T
        pairs = positive.sum() * negative.sum()
        wins = (positive * (negative.cumsum() - negative / 2)).sum()
        return float(wins / pairs) if pairs and not np.isnan(distinct[-1]) else NAN

    return under


def _wins(group: NDArray, positive: NDArray, level: NDArray, size: int) -> tuple[Floats, NDArray]:
    """For each group, the pairs that its positives win, and whether any pair is tied.

    With the group above the level in one integer, plain sorts do all groups at once. `level` is
    overwritten.
    """
    shift = 63 - size.bit_length()
    level += group << shift
    ours, theirs = level[positive], level[~positive]
    ours.sort()
    theirs.sort()
    below, reached = (theirs.searchsorted(ours, side) for side in ("left", "right"))
    owner = ours >> shift
    twice = below + reached - 2 * theirs.searchsorted(np.arange(size) << shift)[owner]
    return np.bincount(owner, twice, size) / 2, np.bincount(owner, reached > below, size) > 0


def _by_group(
    labels: ArrayLike, scores: ArrayLike, groups: ArrayLike
) -> tuple[NDArray, Floats, Floats, Floats]:
    """Each row's group, and each group's rows, positives and AUC."""
    import pandas as pd

    y, s = _checked(labels, scores)
    group, distinct = pd.factorize(np.asarray(groups), use_na_sentinel=False)
    if group.shape != y.shape:
        raise ValueError(f"expected one group per label, got {group.size} and {y.size}")
    rows, positives = (np.bincount(group, w, distinct.size).astype(float) for w in (None, y))
    if _undefined(y, s):
        return group, rows, positives, np.full(distinct.size, NAN)
    # A score's leading bits are nearly always enough. Groups in which they tie get exact ranks.
    level = (s + 0.0).view(np.int64)
    np.bitwise_xor(level, np.iinfo(np.int64).max, level, where=s < 0)  # To sort as scores do.
    level >>= distinct.size.bit_length() + 1
    level -= level.min()
    wins, tied = _wins(group, y == 1, level, distinct.size)
    if (again := np.flatnonzero(tied[group])).size:
        ranks = np.unique(s[again], return_inverse=True)[1]
        wins[tied] = _wins(group[again], y[again] == 1, ranks, distinct.size)[0][tied]
    pairs = positives * (rows - positives)
    return group, rows, positives, wins / np.where(pairs > 0, pairs, NAN)


def group_aucs(labels: ArrayLike, scores: ArrayLike, groups: ArrayLike) -> Floats:
    """For each row, the AUC of its group: NaN if that has one class."""
    group, _, _, own = _by_group(labels, scores, groups)
    return np.asarray(own[group])


class GroupAuc(NamedTuple):
    value: float
    groups: int
    """Those that count."""
    left_out: int
    """Those that have one class."""


def gauc_details(
    labels: ArrayLike, scores: ArrayLike, groups: ArrayLike, weights: Weighting = "impressions"
) -> GroupAuc:
    """The mean of each group's AUC, weighted by its rows or by its positives."""
    if weights not in get_args(Weighting):
        raise ValueError(f"weights must be 'impressions' or 'clicks', got {weights!r}")
    _, rows, positives, own = _by_group(labels, scores, groups)
    counted = ~np.isnan(own)
    weight, used = (positives if weights == "clicks" else rows)[counted], int(counted.sum())
    return GroupAuc(ratio((own[counted] * weight).sum(), weight.sum()), used, own.size - used)


def gauc(
    labels: ArrayLike, scores: ArrayLike, groups: ArrayLike, weights: Weighting = "impressions"
) -> float:
    """The value of `gauc_details`."""
    return gauc_details(labels, scores, groups, weights).value


def _counts_above(labels: ArrayLike, scores: ArrayLike) -> tuple[Floats, Floats, Floats]:
    """Each distinct score from the highest, and the negatives and positives that reach it."""
    y, s = _checked(labels, scores)
    thresholds = np.unique(s)[::-1]
    negative, positive = (np.sort(s[y == label]) for label in (0, 1))
    above = [own.size - own.searchsorted(thresholds).astype(float) for own in (negative, positive)]
    return thresholds, above[0], above[1]


def roc_curve(labels: ArrayLike, scores: ArrayLike) -> tuple[Floats, Floats, Floats]:
    """False positive rates, true positive rates and their thresholds, from (0, 0). See `auc`."""
    thresholds, *counts = _counts_above(labels, scores)
    false, true = (np.append(0, c) / (c.max(initial=0) or NAN) for c in counts)
    return false, true, np.append(np.inf, thresholds)


def pr_curve(labels: ArrayLike, scores: ArrayLike) -> tuple[Floats, Floats, Floats]:
    """Precisions, recalls and their thresholds, from the highest. See `average_precision`."""
    thresholds, false, true = _counts_above(labels, scores)
    return true / (true + false), true / (true.max(initial=0) or NAN), thresholds


def average_precision(labels: ArrayLike, scores: ArrayLike) -> float:
    """PR-AUC: the mean of the precision at each positive. Tied rows enter together."""
    y, s = _checked(labels, scores)
    if not y.any() or np.isnan(s).any():
        return NAN
    positive = np.sort(s[y == 1])
    hits = positive.size - positive.searchsorted(positive)
    return float(np.mean(hits / (s.size - np.sort(s).searchsorted(positive))))


def log_losses(labels: ArrayLike, probabilities: ArrayLike) -> Floats:
    """Each row's log loss, in nats."""
    y, p = _checked(labels, probabilities)
    return -np.log(np.clip(np.where(y == 1, p, 1 - p), 1e-15, 1))


def log_loss(labels: ArrayLike, probabilities: ArrayLike) -> float:
    return mean(log_losses(labels, probabilities))


def normalized_entropy(labels: ArrayLike, probabilities: ArrayLike) -> float:
    """Log loss over that of always predicting the positive rate. Below 1 is better than that."""
    y, p = _checked(labels, probabilities)
    return NAN if _undefined(y, p) else log_loss(y, p) / log_loss(y, np.full_like(y, y.mean()))


def calibration(labels: ArrayLike, probabilities: ArrayLike) -> float:
    """Mean prediction over the positive rate. 1 is calibrated."""
    y, p = _checked(labels, probabilities)
    return float(p.sum() / y.sum()) if y.any() else NAN


def calibration_curve(
    labels: ArrayLike, probabilities: ArrayLike, bins: int = 10
) -> tuple[Floats, Floats, NDArray]:
    """Mean prediction, positive rate and rows, in quantile bins of the predictions."""
    y, p = _checked(labels, probabilities)
    edges = np.quantile(p, np.arange(1, bins) / bins) if p.size else np.empty(0)
    rows, predicted, observed = (np.bincount(edges.searchsorted(p), w) for w in (None, p, y))
    return predicted[rows > 0] / rows[rows > 0], observed[rows > 0] / rows[rows > 0], rows[rows > 0]


def calibration_error(labels: ArrayLike, probabilities: ArrayLike, bins: int = 10) -> float:
    """The expected calibration error: the mean gap of that curve, weighted by rows."""
    predicted, observed, rows = calibration_curve(labels, probabilities, bins)
    return ratio((rows * np.abs(predicted - observed)).sum(), rows.sum())


def _confusion(labels: ArrayLike, scores: ArrayLike, threshold: float) -> NDArray:
    """True negatives, false positives, false negatives and true positives."""
    y, s = _checked(labels, scores)
    counts = np.bincount(2 * y.astype(int) + (s >= threshold), minlength=4)
    return counts * (NAN if np.isnan(s).any() else 1.0)


def accuracy(labels: ArrayLike, scores: ArrayLike, threshold: float = 0.5) -> float:
    """A score of `threshold` or more predicts a positive, here and in the next three."""
    tn, fp, fn, tp = _confusion(labels, scores, threshold)
    return ratio(tn + tp, tn + fp + fn + tp)


def precision(labels: ArrayLike, scores: ArrayLike, threshold: float = 0.5) -> float:
    _, fp, _, tp = _confusion(labels, scores, threshold)
    return ratio(tp, tp + fp)


def recall(labels: ArrayLike, scores: ArrayLike, threshold: float = 0.5) -> float:
    _, _, fn, tp = _confusion(labels, scores, threshold)
    return ratio(tp, tp + fn)


def f1(labels: ArrayLike, scores: ArrayLike, threshold: float = 0.5) -> float:
    _, fp, fn, tp = _confusion(labels, scores, threshold)
    return ratio(2 * tp, 2 * tp + fp + fn)


def rmse(truth: ArrayLike, predictions: ArrayLike) -> float:
    return float(np.sqrt(mean(np.subtract(*_paired(truth, predictions)) ** 2)))


def mae(truth: ArrayLike, predictions: ArrayLike) -> float:
    return mean(np.abs(np.subtract(*_paired(truth, predictions))))


def mape(truth: ArrayLike, predictions: ArrayLike) -> float:
    """As a share, not in percent. NaN if a true value is 0."""
    y, p = _paired(truth, predictions)
    return mean(np.abs((y - p) / y)) if y.all() else NAN


def summary(labels: ArrayLike, probabilities: ArrayLike, users: ArrayLike) -> dict[str, float]:
    """The metrics that the pipeline logs for a ranker."""
    return {
        "auc": auc(labels, probabilities),
        "gauc": gauc(labels, probabilities, users),
        "log_loss": log_loss(labels, probabilities),
        "normalized_entropy": normalized_entropy(labels, probabilities),
        "pr_auc": average_precision(labels, probabilities),
        "calibration": calibration(labels, probabilities),
        "calibration_error": calibration_error(labels, probabilities),
    }
