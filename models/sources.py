"""Where a day's rows come from: the one seam between the kinds of log.

A source turns a day's events into labelled rows, knowing only the state before that day. It
marks as `learn` those that a model may be fitted on, and says what it could not do.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from models.runtime import State
from recmill.config import Config


class Rows(NamedTuple):
    table: pa.Table
    notes: dict[str, int]


def impressions(events: pa.Table) -> Rows:
    """Impressions and ratings bring their own negatives."""
    return Rows(events.append_column("learn", pa.repeat(True, len(events))), {})


def sampled(events: pa.Table, on_offer: pa.Array, negatives: int, rng: np.random.Generator) -> Rows:
    """Each positive with `negatives` items that were on offer and its user did not take that day.

    Items taken on earlier days stay in: leaving them out would make "taken before" a label.
    """
    place = pc.index_in(events["item"], on_offer).fill_null(-1).to_numpy()
    user, _ = pd.factorize(events["user"].to_numpy())
    order = np.argsort(user, kind="stable")
    parents, drawn = [np.empty(0, int)], [np.empty(0, int)]
    for own in np.split(order, np.flatnonzero(np.diff(user[order])) + 1):
        taken = np.unique(place[own][place[own] >= 0])
        free = len(on_offer) - taken.size
        nth = rng.choice(free, min(own.size * negatives, free), replace=False)
        drawn.append(nth + (taken - np.arange(taken.size)).searchsorted(nth, "right"))
        parents.append(np.resize(own, nth.size))
    parent, item = np.concatenate(parents), np.concatenate(drawn)

    # No negative is ever a new item, so learning from new positives would teach "new is certain".
    positives = events.append_column("learn", [place >= 0])
    made = {"item": on_offer.take(item), "label": np.zeros(item.size, np.int8)}
    copies = positives.take(parent)
    copies = pa.table(
        {n: made.get(n, copies[n]) for n in copies.column_names}, schema=copies.schema
    )
    shortfall = len(events) * negatives - item.size
    return Rows(pa.concat_tables([positives, copies]), {"negatives_short": shortfall})


def rows_of(events: pa.Table, state: State, config: Config) -> Rows:
    if config.events.label:
        return impressions(events)
    rng = np.random.default_rng([config.seed, state.day.toordinal()])
    return sampled(events, state.on_offer(), config.training.negatives, rng)
