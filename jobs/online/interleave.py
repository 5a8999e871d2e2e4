"""An interleaving's result as of a day, and a user's drafted list."""

from datetime import date

import numpy as np
import pyarrow.compute as pc
import pyarrow.parquet as pq

from jobs import latest, lookup
from jobs.online.activity import Activity
from jobs.online.result import Result, interval, logged, number
from jobs.project import Project
from recmill.config import Experiment
from recmill.errors import InputError
from recmill.experiments import level, preference, takes_part, team_draft


def result(project: Project, experiment: Experiment, last: date, title: str) -> Result:
    start, (a, b) = experiment.start, experiment.ranges
    activity = Activity.of(project, experiment, start, start, last)
    days = range((last - start).days + 1)
    inside = np.array([takes_part(experiment, user) for user in activity.users])
    first, second = (activity.total(f"team {name}", days)[inside] for name in (a, b))
    found = preference(first, second, level(experiment.confidence, 1, len(days), experiment.days))
    once = preference(first, second, experiment.confidence)
    counts = {f"users_for_{a}": (first > second).sum(), f"users_for_{b}": (second > first).sum()}
    row = {f"Clicks on {name}": f"{own.sum():,.0f}" for name, own in ((a, first), (b, second))}
    row |= {name.replace("users_for_", "Users for "): f"{n:,}" for name, n in counts.items()}
    row |= {
        f"Share for {b}": number(found.value, ".1%"),
        "Read daily": interval(found, ".1%"),
        "Read once": interval(once, ".1%"),
    }
    tone, decision = (
        "plain",
        f"Wait: there is no clear preference yet. It ends on {experiment.end}.",
    )
    if not (first.any() or second.any()):
        tone, decision = "bad", f"No positive event has {a} or {b} in `{experiment.interleave}`."
    elif found.low > 0.5:
        tone, decision = "good", f"Users prefer {b}. An A/B test tells by how much."
    elif found.high < 0.5:
        tone, decision = "bad", f"Users prefer {a}."
    elif last == experiment.end:
        decision = "It has ended with no clear preference."
    note = (
        f"A user votes for the team that they clicked more. {experiment.confidence:.0%} intervals."
    )
    metrics = logged("preference", found) | logged("preference_once", once)
    return Result(
        title, tone, decision, [row], [note], metrics | {k: int(n) for k, n in counts.items()}
    )


def drafted(project: Project, experiment: Experiment, user: str, key: str) -> list[tuple[str, str]]:
    """Items and their teams, from the current lists."""
    if not takes_part(experiment, user):
        raise InputError(f"{user} is outside the `percent` of {experiment.name}.")
    usual = lookup.for_user(project.warehouse, user, None)[1]["item"].to_pylist()
    day, lists = (latest.lists(project.warehouse) or {})["day"], []
    for arm in experiment.arms:
        own = []
        if arm.version:
            file = project.warehouse.public("arms", day)
            of_arm = (pc.field("experiment") == experiment.name) & (pc.field("arm") == arm.name)
            rows = pq.read_table(file, filters=of_arm, partitioning=None) if file.exists() else None
            if not rows:
                raise InputError(
                    f"The lists of {day} have none for {arm.name}. A run publishes them if the"
                    " experiment is on the next day."
                )
            own = rows.filter(pc.field("user") == user)["item"].to_pylist()
        lists.append(own or usual)
    picks = team_draft(lists[0], lists[1], key, len(usual))
    return [(item, "" if team is None else experiment.arms[team].name) for item, team in picks]
