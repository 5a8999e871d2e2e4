"""The recall channels as of a day's end: the log that they learn from, and their proposals."""

import time
from collections.abc import Iterator
from dataclasses import replace
from datetime import date
from functools import partial
from itertools import accumulate
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from embeddings.snapshot import Snapshot
from jobs import embed, ingest
from jobs.isolation import isolated
from jobs.project import Project, configured, once
from jobs.project import log as logger
from models.recall import CHANNELS, EMBEDDING, Channel, Lookup
from models.recall.log import Log, most_active
from models.recall.lookups import nothing
from models.recall.merge import Candidates
from recmill.config import Choice
from recmill.days import last_sunday, shift, start_micros, window
from recmill.warehouse import Output, digest_of, fingerprint

BATCH = 2000
"""Lists handled at a time, which bounds memory."""


def channel(project: Project, choice: Choice) -> Channel:
    known = dict.fromkeys(project.schema.embeddings, EMBEDDING) | CHANNELS
    found: Channel = configured(choice, known, "recall")
    return found


@once
def history(project: Project, day: date) -> dict[date, Output]:
    """The events of the window's days, from the newest."""
    settings, sizes = project.config.recommend, ingest.sizes(project)
    days = [d for d in reversed(window(day, settings.days)) if d in sizes]
    fitting = sum(total <= settings.max_events for total in accumulate(sizes[d] for d in days))
    return ingest.events(project, days[: max(fitting, 1)])


def _bare_log(project: Project, day: date) -> Log:
    events = pa.concat_tables(map(ingest.read, history(project, day).values()))
    end = start_micros(shift(day, 1), project.config.timezone)
    return Log.of(events, end, project.config.recommend.exclude_seen)


def log_of(project: Project, day: date, tables: bool = True) -> Log:
    """For a day whose window has events. Only the last day asked for stays in memory."""
    if project.known.get((log_of,), [None])[0] != day:
        project.known.pop((log_of,), None)
        bare = _bare_log(project, day)
        sides = (ingest.categories(project, side, shift(day, 1)) for side in ("item", "user"))
        project.known[log_of,] = day, bare, bare.with_tables(*sides)
    found: Log = project.known[log_of,][1 + tables]
    return found


def recent_users(project: Project, log: Log) -> NDArray:
    return most_active(1 / (1 + log.idle.astype(float)), project.config.recommend.recent_users)


def batches(rows: NDArray) -> list[NDArray]:
    return np.split(rows, range(BATCH, rows.size, BATCH))


def _write(lookup: Lookup, rows: NDArray, n: int, file: Path) -> None:
    schema = pa.schema({"items": pa.list_(pa.int32(), n)})
    with pq.ParquetWriter(file, schema) as writer:
        for batch in batches(rows):
            items = pa.FixedSizeListArray.from_arrays(lookup(batch, n).ravel(), n)
            writer.write_table(pa.table([items], schema=schema))


def _propose(
    model: Channel, log: Log, users: NDArray, similar: int, seed: int, threads: int, folder: Path
) -> Output:
    """Both files hold places in the log's items, in a row group for each batch."""
    started = time.perf_counter()
    recall = model.fit(log, seed, threads) if np.isfinite(log.age).any() else nothing()
    _write(recall.for_users, users, model.quota, folder / "users.parquet")
    if recall.for_items:
        _write(recall.for_items, np.arange(len(log.items)), similar, folder / "items.parquet")
    facts = {**recall.facts, "seconds": time.perf_counter() - started}
    return Output(folder, digest_of(folder), {"quota": model.quota, "facts": facts})


def _snapshot(project: Project, day: date, choice: Choice) -> Output | None:
    own = [
        c for c in project.config.embeddings if c.name == choice.model and c.name not in CHANNELS
    ]
    return embed.snapshot(project, last_sunday(day), own[0]) if own else None


def propose(project: Project, day: date, choice: Choice, everyone: bool, folder: Path) -> Output:
    """Fit a channel, and write what it proposes for recent users or for all."""
    config, model = project.config, channel(project, choice)
    log = log_of(project, day, model.uses_tables)
    if snapshot := _snapshot(project, day, choice):
        log = replace(log, snapshot=Snapshot.load(snapshot.path).covering(log.item_table))
    users = np.arange(len(log.users)) if everyone else recent_users(project, log)
    similar = min(2 * config.recommend.similar, model.quota)
    call = partial(isolated, "torch") if model.uses_torch else lambda function, *a: function(*a)
    return call(_propose, model, log, users, similar, config.seed, config.workers, folder)


@once
def log_digest(project: Project, day: date, tables: bool = True) -> str:
    return fingerprint(
        day,
        [(d, output.digest) for d, output in history(project, day).items()],
        project.config.recommend.exclude_seen,
        tables and ingest.attributes_digest(project, shift(day, 1)),
    )


@once
def proposals(project: Project, day: date) -> dict[str, Output]:
    """By channel, for the recent users."""
    config = project.config
    announced: list[Choice] = []

    def build(choice: Choice, folder: Path) -> Output:
        if not announced:
            logger.info("Fitting the recall channels of %s", day)
        announced.append(choice)
        return propose(project, day, choice, False, folder)

    found = {}
    for choice in config.channels:
        model, snapshot = channel(project, choice), _snapshot(project, day, choice)
        inputs = fingerprint(
            log_digest(project, day, model.uses_tables),
            snapshot and snapshot.digest,
            choice.model,
            model.model_dump(),
            config.recommend.model_dump(include={"recent_users", "similar"}),
            config.seed,
        )
        table = f"recall-{choice.name}"
        found[choice.name] = project.warehouse.ensure(table, day, inputs, partial(build, choice))
    return found


def proposed(outputs: dict[str, Output], of: str, rows: NDArray) -> Iterator[list[NDArray]]:
    """For each batch of the `users` or `items`, every channel's (batch, n) places."""
    paths = [output.path / f"{of}.parquet" for output in outputs.values()]
    files = [pq.ParquetFile(path) if path.exists() else None for path in paths]
    for number, batch in enumerate(batches(rows)):
        lists = [np.full((batch.size, 1), -1, np.int32) for _ in files]
        for place, file in enumerate(files):
            # A channel that uses no table knows fewer items.
            if file and number < file.num_row_groups:
                column = file.read_row_group(number)["items"].combine_chunks()
                found = column.flatten().to_numpy().reshape(len(column), -1)
                lists[place] = np.pad(
                    found, ((0, batch.size - len(found)), (0, 0)), constant_values=-1
                )
        yield lists


def of_users(project: Project, day: date, users: NDArray) -> dict[str, NDArray]:
    """Each channel's proposals for some of the recent users, given in ascending order."""
    outputs, recent = proposals(project, day), recent_users(project, log_of(project, day))
    every = zip(batches(recent), proposed(outputs, "users", recent), strict=True)
    parts = [[own[np.isin(batch, users)] for own in lists] for batch, lists in every]
    return dict(zip(outputs, map(np.vstack, zip(*parts, strict=True)), strict=True))


def merge(outputs: dict[str, Output], lists: list[NDArray], log: Log) -> Candidates:
    return Candidates.merged(lists, [o.meta["quota"] for o in outputs.values()], len(log.items))


def merged(
    outputs: dict[str, Output], of: str, rows: NDArray, log: Log
) -> Iterator[tuple[NDArray, Candidates]]:
    """Each batch of the `users` or `items`, with its candidates."""
    for batch, lists in zip(batches(rows), proposed(outputs, of, rows), strict=True):
        yield batch, merge(outputs, lists, log)
