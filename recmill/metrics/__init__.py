"""Metrics for scored rows and for lists. Each takes array-likes, and is NaN where undefined."""

from recmill.metrics.scores import (
    auc,
    average_precision,
    calibration,
    gauc,
    gini,
    log_loss,
    normalized_entropy,
    summary,
)

__all__ = [
    "auc",
    "average_precision",
    "calibration",
    "gauc",
    "gini",
    "log_loss",
    "normalized_entropy",
    "summary",
]
