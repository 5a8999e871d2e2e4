"""An A/B test's result as of a day, and the decision that follows."""

from datetime import date

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from jobs import ingest
from jobs.online.activity import Activity, counts_actives, metrics_of
from jobs.online.result import Result, interval, logged, number
from jobs.project import Project
from recmill.config import Experiment
from recmill.config.online import share
from recmill.days import shift
from recmill.experiments import arm_of, balance, compare, level, sample_ratio
from recmill.schema import field

ALARM = 0.001
"""The p-value below which a split is taken to be faulty."""


def _attributes(project: Project, day: date, users: NDArray, earlier: NDArray) -> pd.DataFrame:
    """What was true of these users before the test, as categories."""
    found = pd.DataFrame({"days active before": earlier}, users)
    if table := project.config.users:
        known = ingest.attributes(project, "user", day)
        names = [*table.categorical, *(numeric.column for numeric in table.numeric)]
        for name in names:
            column = known[field("user", name)]
            values = column.to_pandas().set_axis(known["id"].to_numpy()).reindex(users)
            numeric = pa.types.is_floating(column.type)
            found[name] = np.ceil(values.rank(pct=True) * 5) if numeric else values
    return found


def _checks(
    experiment: Experiment, arms: NDArray, attributes: pd.DataFrame
) -> tuple[list[str], list[str], dict[str, float]]:
    """Faults, notes and metrics."""
    users = {name: int((arms == name).sum()) for name in experiment.ranges}
    shares = list(map(share, experiment.ranges.values()))
    ratio = sample_ratio(list(users.values()), shares)
    spread = {name: balance(arms, values) for name, values in attributes.items()}
    least = min(spread, key=spread.__getitem__)
    even = min(spread[least] * len(spread), 1)
    counted = ", ".join(f"{name} {count:,}" for name, count in users.items())
    planned = ":".join(f"{100 * own:.4g}" for own in shares)
    faults = [f"the arms' users are not in the planned ratio of {planned}"] * (ratio < ALARM)
    faults += [f"the arms' users differ in {least}"] * (even < ALARM)
    notes = [f"Users: {counted}. Sample ratio p = {ratio:.2g}; balance p = {even:.2g}."]
    metrics = {f"{name}_users": count for name, count in users.items()}
    return faults, notes, metrics | {"sample_ratio_p": ratio, "balance_p": even}


def _decision(
    experiment: Experiment, signs: dict[str, dict[str, int]], gains: dict[str, float], over: bool
) -> tuple[str, str]:
    """`signs` has, by arm and metric, 1 for a clear gain and -1 for a clear loss."""
    control, first = experiment.arms[0].name, next(iter(next(iter(signs.values()))))
    harms = {arm: [name for name, sign in own.items() if sign < 0] for arm, own in signs.items()}
    if winners := [arm for arm, own in signs.items() if own[first] > 0 and not harms[arm]]:
        best = max(winners, key=gains.__getitem__)
        return (
            "good",
            f"Launch {best}: it beats {control} on {first}, and no metric is clearly worse.",
        )
    if all(harms.values()):
        worse = "; ".join(f"{arm} is worse on {', '.join(own)}" for arm, own in harms.items())
        return "bad", f"Keep {control}: {worse}."
    if over:
        return "plain", f"Keep {control}: the test has ended, and no arm is clearly better."
    return "plain", f"Wait: no arm is clearly better yet. The test ends on {experiment.end}."


def result(project: Project, experiment: Experiment, last: date, title: str) -> Result:
    start, before, names = experiment.start, experiment.before_days, list(experiment.ranges)
    activity = Activity.of(project, experiment, shift(start, -before), start, last)
    days = range((last - start).days + 1)
    arms = np.array([arm_of(experiment, user) or "" for user in activity.users])
    came = (arms != "") & (activity.active_days(days) > 0)
    earlier = activity.active_days(range(-before, 0))[came]
    faults, notes, metrics = _checks(
        experiment, arms[came], _attributes(project, start, activity.users[came], earlier)
    )
    once = level(experiment.confidence, len(names) - 1)
    daily = level(experiment.confidence, len(names) - 1, len(days), experiment.days)
    traffic = share(experiment.percent) * sum(map(share, experiment.ranges.values()))
    rows, gains = [], dict[str, float]()
    signs: dict[str, dict[str, int]] = {name: {} for name in names[1:]}
    for metric in metrics_of(project.config, experiment):
        chosen, outcome, known = activity.outcomes(metric, days, before, arms != "")
        scale = chosen.sum() / traffic if counts_actives(metric) else 1
        way = 1 if metric.better == "higher" else -1
        for arm, effect in compare(arms[chosen], outcome, names, known).items():
            change, lift = effect.difference(daily), effect.lift(daily)
            signs[arm][metric.name] = way * ((change.low > 0) - (change.high < 0))
            gains.setdefault(arm, way * change.value)
            rows.append(
                {
                    "Metric": metric.name,
                    "Arm": arm,
                    "Control": number(scale * effect.control),
                    "Treated": number(scale * effect.treatment),
                    "Lift": number(lift.value, "+.1%"),
                    "Read daily": interval(lift),
                    "Read once": interval(effect.lift(once)),
                    "CUPED saves": number(effect.reduction, ".0%"),
                }
            )
            key = f"{metric.name}_{arm}"
            metrics |= logged(f"{key}_lift", lift) | logged(f"{key}_lift_once", effect.lift(once))
            metrics |= {f"{key}_p": effect.p_value, key: scale * effect.treatment}
            metrics[f"{metric.name}_{names[0]}"] = scale * effect.control
    notes.append(
        f"Intervals are {experiment.confidence:.0%} over all arms. The decision uses those that"
        " may be read daily."
    )
    tone, decision = _decision(experiment, signs, gains, last == experiment.end)
    if faults:
        tone, decision = "bad", f"Do not trust this test: {'; '.join(faults)}."
    return Result(title, tone, decision, rows, notes, metrics)
