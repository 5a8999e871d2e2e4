"""Comparing arms, with the user as the unit, and checking that the split can be trusted."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from recmill.experiments.estimates import Estimate, quantile, ratio, variance_of_mean

Name = TypeVar("Name", str, int)
MIN_USERS = 30
"""With fewer in an arm, the normal approximation is not to be trusted, and there is no interval."""
USERS_PER_COVARIATE = 20
MIN_CELL = 10


@dataclass(frozen=True)
class Outcome:
    """A metric is sum(total) / sum(count) over users. Without `count`, it is a mean per user."""

    total: ArrayLike
    count: ArrayLike | None = None

    def arrays(self) -> tuple[NDArray, NDArray]:
        y = np.asarray(self.total, float)
        x = np.ones(y.size) if self.count is None else np.asarray(self.count, float)
        if y.ndim != 1 or y.shape != x.shape or not np.isfinite(y + x).all():
            raise ValueError("an outcome needs one finite total and count for each user")
        return y, x


@dataclass(frozen=True)
class Effect:
    """An arm against the control. The two values are adjusted by CUPED, if it was used."""

    control: float
    treatment: float
    variances: tuple[float, float]
    reduction: float
    """The share of the variance that CUPED removed."""

    @property
    def p_value(self) -> float:
        """Two-sided, for one comparison at one look."""
        variance = sum(self.variances)
        if not variance > 0:
            return math.nan
        return math.erfc(abs(self.treatment - self.control) / math.sqrt(2 * variance))

    def difference(self, confidence: float = 0.95) -> Estimate:
        return Estimate.around(self.treatment - self.control, sum(self.variances), confidence)

    def lift(self, confidence: float = 0.95) -> Estimate:
        """Relative, by Fieller's method: it leaves out 0 exactly when `difference` does."""
        c, t = self.control, self.treatment
        vc, vt = (quantile(confidence) ** 2 * variance for variance in self.variances)
        value = (t - c) / abs(c) if c else math.nan
        if not (c * c > vc and vc + vt > 0):
            return Estimate(value, math.nan, math.nan)
        root = math.sqrt(vc * t * t + vt * (c * c - vc))
        ends = (math.copysign(1, c) * ((c * t + r) / (c * c - vc) - 1) for r in (-root, root))
        return Estimate(value, *sorted(ends))


def _covariates(before: Outcome) -> NDArray:
    """(users, 3), centred: how far each was above the usual, how active, and whether at all."""
    y, x = before.arrays()
    found = np.column_stack([ratio(y, x)[1], x, x > 0])
    return np.asarray(found - found.mean(0))


def explained(values: NDArray, before: Outcome | None, groups: Sequence[NDArray]) -> NDArray:
    """CUPED (Deng et al., 2013): the part of each user's value that the time before predicts."""
    if before is None or values.size < 3 * USERS_PER_COVARIATE:
        return np.zeros(values.size)
    covariates = _covariates(before)
    within = covariates.copy()
    for group in filter(np.any, groups):
        within[group] -= within[group].mean(0)
    return np.asarray(covariates @ np.linalg.lstsq(within, values, rcond=1e-9)[0])


def compare(
    arms: ArrayLike, outcome: Outcome, names: Sequence[Name], before: Outcome | None = None
) -> dict[Name, Effect]:
    """Each later one of `names` against the first. `arms` has each user's, as do the outcomes."""
    (y, x), assigned = outcome.arrays(), np.asarray(arms)
    groups = [assigned == name for name in names]
    if assigned.shape != y.shape or not np.any(groups, 0).all():
        raise ValueError("every user needs an arm, which is one of `names`")
    values, linear = [], np.zeros(y.size)
    for group in groups:
        value, linear[group] = ratio(y[group], x[group])
        values.append(value)
    known, found = explained(linear, before, groups), []
    for value, group in zip(values, groups, strict=True):
        if np.count_nonzero(x[group]) < MIN_USERS:
            found.append((value, math.nan, math.nan))
        else:
            adjusted, raw = map(variance_of_mean, ((linear - known)[group], linear[group]))
            found.append((float(value - known[group].mean()), adjusted, raw))
    (control, variance, plain), *others = found
    return {
        name: Effect(control, t, (variance, v), 1 - (variance + v) / (plain + p or math.nan))
        for name, (t, v, p) in zip(names[1:], others, strict=True)
    }


def _chi_square(seen: NDArray, expected: NDArray, freedom: int) -> float:
    from scipy.special import chdtrc

    if freedom < 1 or not expected.all():
        return 1.0
    return float(chdtrc(freedom, ((seen - expected) ** 2 / expected).sum()))


def sample_ratio(users: ArrayLike, shares: ArrayLike) -> float:
    """The p-value of the arms' counts of users, given their shares. Below 0.001 it is a fault."""
    seen, planned = np.asarray(users, float), np.asarray(shares, float)
    return _chi_square(seen, seen.sum() * planned / planned.sum(), seen.size - 1)


def balance(arms: ArrayLike, values: ArrayLike) -> float:
    """The p-value of an attribute's being spread alike over the arms. Rare values count as one."""
    _, arm, sizes = np.unique(np.asarray(arms), return_inverse=True, return_counts=True)
    distinct, value = np.unique(np.asarray(values).astype(str), return_inverse=True)
    if not arm.size:
        return 1.0
    table = np.zeros((distinct.size, sizes.size))
    np.add.at(table, (value, arm), 1)
    least = MIN_CELL * sizes.sum() / sizes.min()
    rare = table.sum(1) < least
    table = np.vstack([table[~rare], table[rare].sum(0)])
    table = table[table.sum(1) >= least]
    expected = np.outer(table.sum(1), table.sum(0)) / max(table.sum(), 1)
    return _chi_square(table, expected, max(len(table) - 1, 0) * (sizes.size - 1))
