"""Step `bandit`: the state as of a day's end, which is the sum of its window's days.

Each day's share is an output of that day's events, so no rerun or backfill counts a day twice.
"""

from datetime import date
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray

from jobs import ingest
from jobs.online.result import Result, number
from jobs.project import Project, log, once
from models import sources
from models.recall.log import places_in
from recmill.bandits import POLICIES, Policy, State, context_of
from recmill.bandits.state import DIM
from recmill.config import Bandit
from recmill.days import shift, window
from recmill.errors import InputError, Skip
from recmill.registry import Record, Registry
from recmill.schema import field
from recmill.warehouse import Output, fingerprint, replacing

SHOWN = 5


def settings(project: Project) -> Bandit:
    if not project.config.bandit:
        raise InputError(
            "The config has no `bandit`. Add one, such as `bandit: {policy: thompson}`."
        )
    return project.config.bandit


def policy(project: Project) -> Policy:
    own = settings(project)
    return POLICIES[own.policy](own.epsilon, own.alpha)


def _dim(project: Project) -> int:
    users = project.config.users
    return DIM if settings(project).policy == "linucb" and users and users.categorical else 1


def contexts(project: Project, day: date, users: pa.Array | pa.ChunkedArray) -> NDArray:
    """Of these users, as the rows of `day` see them."""
    if not (project.config.users and _dim(project) > 1):
        return np.ones((len(users), 1))
    names, table = project.config.users.categorical, ingest.attributes(project, "user", day)
    own = table.take(pc.index_in(users, table["id"]))
    kinds = pd.Series(list(zip(*(own[field("user", n)].to_pylist() for n in names), strict=True)))
    kind, distinct = pd.factorize(kinds)
    vectors = [context_of(dict(zip(names, values, strict=True))) for values in distinct]
    return np.asarray(np.reshape(vectors, (-1, DIM))[kind])


def _learn(project: Project, day: date, events: Output, folder: Path) -> Output:
    rounds = ingest.read(events).sort_by(ingest.ORDER)
    if not project.config.events.labelled:  # No log says what was passed over, so that is drawn.
        rng = np.random.default_rng([project.config.seed, day.toordinal()])
        on_offer = pc.unique(rounds["item"]).sort()
        rounds = sources.sampled(rounds, on_offer, project.config.training.negatives, rng).table
    items = pc.unique(rounds["item"]).sort()
    state = State.empty(len(items), _dim(project)).updated(
        places_in(rounds["item"], items), rounds["label"], contexts(project, day, rounds["user"])
    )
    pq.write_table(state.table(items), folder / "0.parquet")
    return Output(folder)


@once
def _days(project: Project, day: date) -> list[Output]:
    config, found = project.config, []
    for d, events in ingest.events(project, window(day, settings(project).days)).items():
        tables = _dim(project) > 1 and ingest.attributes_digest(project, d)
        drawn = not config.events.labelled and (config.seed, config.training.negatives)
        inputs = fingerprint(events.digest, tables, drawn)
        found.append(
            project.warehouse.ensure("bandit", d, inputs, partial(_learn, project, d, events))
        )
    return found


def digest(project: Project, day: date) -> str:
    days = [output.digest for output in _days(project, day)]
    return fingerprint(settings(project).model_dump(), project.config.seed, days)


def state_of(project: Project, day: date, items: pa.Array) -> State:
    """Its arms are the places in `items`."""
    total = State.empty(len(items), _dim(project))
    for output in _days(project, day):
        ids, state = State.read(output.path / "0.parquet")
        place = places_in(pa.array(ids, pa.string()), items)
        total.gram[place[place >= 0]] += state.gram[place >= 0]
        total.moment[place[place >= 0]] += state.moment[place >= 0]
    return total


def items_of(project: Project, day: date) -> pa.Array:
    """Each item that had an event in the window, or that the item table lists."""
    ids = [pq.read_table(o.path / "0.parquet", columns=["item"])[0] for o in _days(project, day)]
    ids.append(ingest.categories(project, "item", shift(day, 1))["id"])
    return pc.unique(pa.chunked_array([c for own in ids for c in own.chunks], pa.string())).sort()


@once
def whole(project: Project, day: date) -> tuple[pa.Array, State]:
    items = items_of(project, day)
    return items, state_of(project, day, items)


def result(project: Project, day: date) -> Result:
    own, (items, state) = settings(project), whole(project, day)
    rows = [
        {
            "Best items": items[arm].as_py(),
            "Trials": f"{state.trials[arm]:,.0f}",
            "Rewards": f"{state.rewards[arm]:,.0f}",
            "Estimate": number(state.means[arm], ".3f"),
        }
        for arm in np.argsort(-state.means, kind="stable")[:SHOWN]
    ]
    trials, untried = state.trials.sum(), int((state.trials == 0).sum())
    summary = (
        f"{trials:,.0f} trials of {len(items):,} items in {own.days} days; {untried:,} untried."
    )
    slot = f"Rank {own.slot} of each list explores." if own.slot else "The lists have no slot."
    metrics = {
        "trials": trials,
        "rewards": state.rewards.sum(),
        "arms": len(items),
        "untried": untried,
    }
    return Result(f"Bandit {own.policy}, through {day}", "plain", summary, rows, [slot], metrics)


def run(project: Project, day: date) -> None:
    if not _days(project, day):
        raise Skip(f"the {settings(project).days} days that end with it have no events")
    items, state = whole(project, day)
    with replacing(project.warehouse.public("bandit", day)) as draft:
        pq.write_table(state.table(items), draft)
    found, params = result(project, day), settings(project).model_dump()
    record = Record(found.digest(day), "bandit", day, params=params, metrics=found.metrics)
    Registry(project.config, "ranker").log_once(record, "bandit")
    log.info("%s: %s", found.title, found.decision)
