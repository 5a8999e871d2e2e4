"""How the lists that could have been served on a day fared on it."""

from datetime import date

import numpy as np

from jobs import channels, ingest, scoring
from jobs.champion import Champion
from jobs.project import Project
from models.recall.evaluation import contributions, hits, measures
from recmill.days import shift
from recmill.gate import MERGED
from recmill.registry import prefixed

MAX_USERS = 2000


def metrics(project: Project, day: date, ranker: Champion | None) -> dict[str, float]:
    """Of lists from the events before `day`, for recent users who liked an item on it."""
    before, config = shift(day, -1), project.config
    events = ingest.events(project, [day]).get(day)
    if not (events and channels.history(project, before)):
        return {}
    outputs, log = channels.proposals(project, before), channels.log_of(project, before)
    recent, (users, wanted) = channels.recent_users(project, log), log.wanted(ingest.read(events))
    sample = np.random.default_rng(config.seed).permutation(np.flatnonzero(np.isin(users, recent)))
    if not sample.size:
        return {}
    users, wanted = users[np.sort(sample[:MAX_USERS])], wanted[np.sort(sample[:MAX_USERS])]
    lists = channels.of_users(project, before, users)

    k, merged = config.recommend.k, channels.merge(outputs, list(lists.values()), log)
    final = scoring.best(project, before, ranker, users, merged, k)
    every = merged.padded(sum(own.shape[1] for own in lists.values()))
    found = {f"{name}_alone": share for name, share in contributions(lists, wanted).items()}
    for name, items in (lists | {MERGED: every, "final": final}).items():
        found |= prefixed(name, measures(items, wanted, k, len(log.items)))
    return found | {"users": users.size, "candidates_recall": hits(every, wanted).recall().mean()}
