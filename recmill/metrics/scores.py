"""Metrics for scored rows. Each takes array-likes, and gives NaN where it is undefined."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
NAN = float("nan")


def _checked(labels: ArrayLike, scores: ArrayLike) -> tuple[Floats, Floats]:
    y, s = np.asarray(labels, dtype=float), np.asarray(scores, dtype=float)
    if y.ndim != 1 or y.shape != s.shape:
        raise ValueError(f"expected one score per label, got shapes {y.shape} and {s.shape}")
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


def group_aucs(labels: ArrayLike, scores: ArrayLike, groups: ArrayLike) -> Floats:
    """For each row, the AUC of its group: NaN if that has one class."""
    import pandas as pd

    y, s = _checked(labels, scores)
    group = pd.factorize(np.asarray(groups), use_na_sentinel=False)[0]
    if group.shape != y.shape:
        raise ValueError(f"expected one group per label, got {group.size} and {y.size}")
    if _undefined(y, s):
        return np.full(y.size, NAN)
    rank = pd.Series(s).groupby(group).rank().to_numpy()
    rows, positives, rank_sum = (np.bincount(group, w) for w in (None, y, y * rank))
    pairs = positives * (rows - positives)
    wins = rank_sum - positives * (positives + 1) / 2
    return np.asarray((wins / np.where(pairs > 0, pairs, NAN))[group])


def gauc(labels: ArrayLike, scores: ArrayLike, groups: ArrayLike) -> float:
    """The mean of each group's AUC, weighted by its rows. One-class groups are left out."""
    own = group_aucs(labels, scores, groups)
    return NAN if np.isnan(own).all() else float(np.nanmean(own))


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
    losses = log_losses(labels, probabilities)
    return float(losses.mean()) if losses.size else NAN


def normalized_entropy(labels: ArrayLike, probabilities: ArrayLike) -> float:
    """Log loss over that of always predicting the positive rate. Below 1 is better than that."""
    y, p = _checked(labels, probabilities)
    return NAN if _undefined(y, p) else log_loss(y, p) / log_loss(y, np.full_like(y, y.mean()))


def calibration(labels: ArrayLike, probabilities: ArrayLike) -> float:
    """Mean prediction over the positive rate. 1 is calibrated."""
    y, p = _checked(labels, probabilities)
    return float(p.sum() / y.sum()) if y.any() else NAN


def gini(counts: ArrayLike) -> float:
    """0 when all items have the same count, 1 when one has everything. Include the zeros."""
    c = np.sort(np.asarray(counts, dtype=float))
    if (c < 0).any():
        raise ValueError(f"counts cannot be negative, got {c[0]}")
    if c.size < 2 or not c.any():
        return NAN
    return float((2 * np.arange(1, c.size + 1) - c.size - 1) @ c / c.sum() / (c.size - 1))


def summary(labels: ArrayLike, probabilities: ArrayLike, users: ArrayLike) -> dict[str, float]:
    """The metrics that the pipeline logs for a ranker."""
    return {
        "auc": auc(labels, probabilities),
        "gauc": gauc(labels, probabilities, users),
        "log_loss": log_loss(labels, probabilities),
        "normalized_entropy": normalized_entropy(labels, probabilities),
        "pr_auc": average_precision(labels, probabilities),
        "calibration": calibration(labels, probabilities),
    }
