"""`recmill ab plan`: the users and days that a test needs, from a rehearsal on the log's end."""

import math

import numpy as np

from jobs import ingest
from jobs.online.activity import Activity, metrics_of
from jobs.online.result import Result, number
from jobs.project import Project
from recmill.config import Experiment, Metric
from recmill.config.online import MAX_DAYS, share
from recmill.days import shift
from recmill.experiments import level, users_needed

REHEARSED_DAYS = 28


def _days(shortfall: list[float]) -> float:
    """The first day with enough users, from each day's users needed over users had.

    Users return, so the shortfall falls more slowly than 1/days. Its power law is carried on.
    """
    if enough := [day for day, value in enumerate(shortfall, 1) if value <= 1]:
        return enough[0]
    known = [(day, value) for day, value in enumerate(shortfall, 1) if math.isfinite(value)]
    if not known:
        return math.inf
    power = -np.polyfit(np.log(known)[:, 0], np.log(known)[:, 1], 1)[0] if len(known) > 2 else 1
    day, value = known[-1]
    return math.ceil(day * math.exp(min(math.log(value) / np.clip(power, 1e-9, 1), 20)))


def plan(project: Project, experiment: Experiment | None, lift: float, power: float) -> Result:
    first, last = min(ingest.parts(project)), max(ingest.parts(project))
    experiment = experiment or Experiment.parse(
        {"name": "plan", "start": last, "end": last, "arms": ["a", "b"]}, "plan"
    )
    length = min(max(((last - first).days + 1) // 2, 1), REHEARSED_DAYS)
    start, before = shift(last, 1 - length), experiment.before_days
    activity = Activity.of(project, experiment, shift(start, -before), start, last)
    control, *others = map(share, experiment.ranges.values())
    # Two unequal arms are worth two equal ones of their harmonic mean.
    traffic = share(experiment.percent) * 2 / (1 / control + 1 / min(others))
    everyone = np.ones(activity.users.size, bool)

    def planned(metric: Metric, confidence: float) -> tuple[str, str]:
        needed, had = [], []
        for days in range(1, length + 1):
            chosen, outcome, known = activity.outcomes(metric, range(days), before, everyone)
            needed.append(users_needed(outcome, lift, known, confidence, power) or math.inf)
            had.append(max(chosen.sum(), 1) * traffic)
        days_needed = _days(list(np.divide(needed, had)))
        shown = f"about {days_needed}" if days_needed > length else str(days_needed)
        users = number(needed[int(min(days_needed, length)) - 1], ",.0f")
        return users, f"over {MAX_DAYS}" if days_needed > MAX_DAYS else shown

    rows, levels = [], {"daily": 2, "once": 1}
    for metric in metrics_of(project.config, experiment):
        rows.append(row := {"Metric": metric.name})
        for name, looks in levels.items():
            confidence = level(experiment.confidence, len(others), looks, looks)
            row[f"Users an arm, read {name}"], row[f"Days, read {name}"] = planned(
                metric, confidence
            )
    notes = [
        f"Rehearsed on {start} to {last}, when {(activity.active_days(range(length)) > 0).sum():,}"
        f" users came. Beyond {length} days, the days are extrapolated and the users are as for"
        f" {length}."
    ]
    title = f"To find a lift of {lift:.1%} with {power:.0%} power, at {traffic:.1%} of users an arm"
    decision = f"Days to plan for {rows[0]['Metric']}: {rows[0]['Days, read daily']}."
    return Result(title, "plain", f"{decision} Round up to whole weeks.", rows, notes)
