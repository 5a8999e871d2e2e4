"""Models' scores on parts of the rows, and where those contradict the whole."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from recmill import metrics
from recmill.gate import Judge
from recmill.metrics.scores import Floats, weighted_auc

HEAD = 0.2
MAX_VALUES = 8
MIN_OF_A_CLASS = 20


@dataclass(frozen=True)
class Slice:
    by: str
    value: str
    rows: int
    rate: float
    auc: dict[str, float]
    """By model; NaN if the slice has too few rows of a class."""


def head_and_tail(items: NDArray, popularity: NDArray) -> NDArray:
    """The head is the most popular fifth of the distinct items. Equals stay together."""
    edge = np.quantile(pd.Series(popularity).groupby(items).max(), 1 - HEAD)
    return np.where((popularity >= edge) & (popularity > popularity.min()), "head", "tail")


def grouped(values: NDArray) -> NDArray:
    """A column as a few names: quarters of a number, or the commonest values and the rest."""
    column = pd.Series(values)
    if column.dtype.kind == "f" and column.nunique() > MAX_VALUES:
        column = pd.qcut(column, 4, duplicates="drop")
    names = column.astype(str).where(column.notna(), "(missing)")
    common = names.value_counts().index[:MAX_VALUES]
    return np.asarray(names.where(names.isin(common), "(other)"))


def sliced(labels: Floats, scores: Mapping[str, Floats], by: Mapping[str, NDArray]) -> list[Slice]:
    found = []
    for name, values in by.items():
        for value, rows in pd.Series(values).groupby(values).indices.items():
            y = labels[rows]
            enough = min(y.sum(), y.size - y.sum()) >= MIN_OF_A_CLASS
            aucs = {m: metrics.auc(y, s[rows]) if enough else np.nan for m, s in scores.items()}
            found.append(Slice(name, str(value), y.size, float(y.mean()), aucs))
    return found


def _clearly_above(judge: Judge, rows: NDArray, one: Floats, other: Floats, tests: int) -> bool:
    """The interval is widened for the number of slices that are looked at."""
    part = Judge(judge.settings, judge.labels[rows], judge.users[rows])
    first, second = (weighted_auc(part.labels, s[rows]) for s in (one, other))
    level = 1 - (1 - judge.settings.confidence) / tests
    part = replace(part, settings=judge.settings.model_copy(update={"confidence": level}))
    return part.interval(lambda w: first(w) - second(w))[0] > 0


def reversals(
    judge: Judge, scores: Mapping[str, Floats], by: Mapping[str, NDArray], slices: list[Slice]
) -> list[str]:
    """Sentences on where the model with the highest AUC overall is behind another."""
    overall = {name: metrics.auc(judge.labels, own) for name, own in scores.items()}
    leader, found = max(overall, key=lambda name: np.nan_to_num(overall[name])), []
    judged = [part for part in slices if not np.isnan(part.auc[leader])]
    for other in (name for name in scores if overall[name] < overall[leader]):
        for name, values in by.items():
            parts = [part for part in judged if part.by == name]
            behind = [part for part in parts if part.auc[other] > part.auc[leader]]
            if len(behind) == len(parts) > 1:
                found.append(
                    f"Simpson's paradox: {leader} has the higher AUC overall, but {other} has it in"
                    f" every slice by {name}. {leader} may only be telling those slices apart."
                )
                continue
            found += [
                f"{other} is clearly ahead of {leader} where {name} is {part.value}:"
                f" AUC {part.auc[other]:.4f} against {part.auc[leader]:.4f}."
                for part in behind
                if _clearly_above(
                    judge, values == part.value, scores[other], scores[leader], len(judged)
                )
            ]
    return found
