"""Where a day's rows come from: the one seam between the kinds of log.

A source turns a day's events into labelled rows, knowing only the state before that day. It
marks as `learn` those that a model may be fitted on, and says what it could not do.
"""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from models.recall.log import Log, among, places_in


class Rows(NamedTuple):
    table: pa.Table
    notes: dict[str, int]


def _with(rows: pa.Table, columns: dict[str, Any]) -> pa.Table:
    return pa.table({n: columns.get(n, rows[n]) for n in rows.column_names}, schema=rows.schema)


def impressions(events: pa.Table) -> Rows:
    """Impressions and ratings bring their own negatives."""
    return Rows(events.append_column("learn", pa.repeat(True, len(events))), {})


def sampled(events: pa.Table, on_offer: pa.Array, negatives: int, rng: np.random.Generator) -> Rows:
    """Each positive with `negatives` items that were on offer and its user did not take that day.

    Items taken on earlier days stay in: leaving them out would make "taken before" a label.
    """
    place = places_in(events["item"], on_offer)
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
    copies = _with(positives.take(parent), made)
    shortfall = len(events) * negatives - item.size
    return Rows(pa.concat_tables([positives, copies]), {"negatives_short": shortfall})


def proposed(
    events: pa.Table, candidates: pa.Table, log: Log, limit: int, rng: np.random.Generator
) -> Rows:
    """Each active user's candidates, as of their first event of the day, and which they took.

    `wanted` is how many items the user took that could have been recommended. Those that no channel
    proposed have no row, and count as misses through it. With more than `limit` rows, users are
    sampled.
    """
    users, wanted = log.wanted(events)
    ids = log.users.take(users)
    owner, item = places_in(candidates["user"], ids), places_in(candidates["item"], log.items)
    sizes = np.bincount(owner + 1, minlength=users.size + 1)[1:]
    order = rng.permutation(users.size)
    chosen = order[sizes[order].cumsum() - sizes[order] < limit]
    kept = np.isin(owner, chosen)
    owner, counts = owner[kept], np.diff(wanted.indptr)
    label = among(owner, item[kept], wanted)
    made = {"item": candidates["item"].filter(kept), "label": label.astype(np.int8)}
    if "weight" in events.column_names:
        heaviest = events.group_by(["user", "item"]).aggregate([("weight", "max")]).to_pandas()
        pairs = pd.MultiIndex.from_arrays([ids.take(owner).to_pandas(), made["item"].to_pandas()])
        weights = heaviest.set_index(["user", "item"])["weight_max"].reindex(pairs)
        made["weight"] = np.where(label, weights, np.float32(1))
    table = _with(events.take(places_in(ids, events["user"])[owner]), made)
    table = table.append_column("learn", pa.repeat(True, len(table)))
    missed = counts[chosen[sizes[chosen] > 0]].sum() - label.sum()
    return Rows(table.append_column("wanted", [counts[owner]]), {"positives_missed": int(missed)})
