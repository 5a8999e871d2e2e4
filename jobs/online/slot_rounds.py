"""The exploration slot's rounds: each published pool, with what its user did on the next day."""

from collections.abc import Iterator
from datetime import date

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from jobs import bandit, ingest
from jobs.online.off_policy import Rounds, compared
from jobs.online.result import Result
from jobs.project import Project
from models.recall.log import nth_in_run, places_in
from recmill.days import shift
from recmill.registry import Record, Registry


def _rounds(project: Project, days: list[date]) -> Iterator[Rounds]:
    """A user who came is a round. Its reward is a positive event with the slot's item."""
    published = project.warehouse.days_of("exploration")
    for day, output in ingest.events(
        project, [d for d in days if shift(d, -1) in published]
    ).items():
        before, events = shift(day, -1), ingest.read(output)
        came = pc.field("user").isin(pc.unique(events["user"]))
        if (arms := project.warehouse.public("arms", before)).exists():  # Those have no slot.
            came &= ~pc.field("user").isin(pc.unique(pq.read_table(arms, columns=["user"])[0]))
        pools = pq.read_table(published[before], filters=came, partitioning=None)
        if not len(pools):
            continue
        items = pc.unique(
            pa.concat_arrays([bandit.items_of(project, before), *pools["item"].chunks])
        )
        row = pd.factorize(pools["user"].to_numpy())[0]
        place, chosen = nth_in_run(row), pools.filter(pools["chosen"])
        offered = np.full((len(chosen), place.max() + 1), -1)
        offered[row, place] = places_in(pools["item"], items)
        taken, liked = (
            pd.MultiIndex.from_frame(rows.select(["user", "item"]).to_pandas())
            for rows in (chosen, events.filter(pc.field("label") == 1))
        )
        yield Rounds(
            bandit.state_of(project, before, items),
            offered,
            bandit.contexts(project, day, chosen["user"]),
            place[pools["chosen"].to_numpy()],
            taken.isin(liked).astype(float),
            chosen["propensity"].to_numpy(),
            chosen["user"].to_numpy(),
        )


def result(project: Project, days: list[date]) -> Result:
    own, title = bandit.settings(project), f"Policies in the slot, {days[0]} to {days[-1]}"
    found = compared(title, _rounds(project, days), own.epsilon, own.alpha)
    record = Record(found.digest(days[-1]), "policies", days[-1], metrics=found.metrics)
    Registry(project.config, "ranker").log_once(record, "bandit")
    return found
