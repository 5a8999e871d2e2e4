"""Step `features`: the daily state, and each day's rows joined to the state of the day before."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import date
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from jobs import channels, ingest, ranks, state
from jobs.periods import periods
from jobs.project import Project, log
from models import sources
from models.fitting import BOOKKEEPING
from models.runtime.arrays import chunks, in_order
from models.runtime.state import State, with_histories
from recmill import __version__
from recmill.days import shift
from recmill.errors import Skip
from recmill.warehouse import Output, fingerprint


def _beside(features: pa.Table, rows: pa.Table) -> pa.Table:
    kept = [name for name in BOOKKEEPING if name in rows.column_names]
    return pa.table(features.columns + rows.select(kept).columns, features.column_names + kept)


def _sampling(project: Project) -> tuple[int, int] | None:
    """In a log of positives: the seed, and a day's rows or each positive's negatives."""
    config, training = project.config, project.config.training
    if config.events.labelled:
        return None
    daily = max(training.max_rows // training.days, 1)
    return config.seed, daily if project.schema.channels else training.negatives


def _source(project: Project, events: pa.Table, before: State) -> sources.Rows:
    if not (sampling := _sampling(project)):
        return sources.impressions(events)
    seed, size = sampling
    rng = np.random.default_rng([seed, before.day.toordinal()])
    if not project.schema.channels:
        return sources.sampled(events, before.on_offer(), size, rng)
    if not channels.history(project, before.day):
        return sources.Rows(events[:0], {})
    active = pc.field("user").isin(pc.unique(events["user"]))
    candidates = pq.read_table(
        ranks.folder_of(project, before.day) / ranks.FILE, columns=["user", "item"], filters=active
    )
    return sources.proposed(events, candidates, channels.log_of(project, before.day), size, rng)


def _join(project: Project, day: date, events: Output, folder: Path) -> Output:
    with state.gathered(project, shift(day, -1)) as path:
        before = State(path)
    table, notes = _source(project, ingest.read(events).sort_by(ingest.ORDER), before)
    if not len(table):
        return Output(folder, meta={"rows": 0, "positives": 0, "notes": notes})
    folder.mkdir()
    parts = list(chunks(table.sort_by(ingest.ORDER)))
    joined = (  # A few at a time, so that they cannot pile up before the writer.
        part
        for start in range(0, len(parts), 16)
        for part in in_order(
            lambda rows: _beside(before.join(rows), rows), parts[start : start + 16]
        )
    )
    first = next(joined)
    with pq.ParquetWriter(folder / "rows.parquet", first.schema, use_dictionary=False) as writer:
        for part in chain([first], joined):
            writer.write_table(part)
    pq.write_table(before.histories(pc.unique(table["user"])), folder / "histories.parquet")
    for side, listed in before.tables.items():
        unlisted = pc.invert(pc.is_in(table[side], listed["id"].combine_chunks()))
        notes[f"rows_of_unlisted_{side}s"] = pc.sum(unlisted).as_py()
    positives = pc.sum(table["label"]).as_py()
    return Output(folder, meta={"rows": len(table), "positives": positives, "notes": notes})


def rows(project: Project, days: list[date]) -> dict[date, Output]:
    """Labelled rows with their features, in time order, for days that have events.

    A day on which no known user took a new item has no candidate rows, and no file.
    """
    events, sampling = ingest.events(project, days), _sampling(project)
    state.prepare(project, [shift(day, -1) for day in days])  # In one Spark job, not one a day.
    wanted = {
        day: fingerprint(
            events[day].digest, state.digest(project, shift(day, -1)), sampling, __version__
        )
        for day in days
    }

    def build(missing: list[date], folder: Path) -> dict[date, Output]:
        log.info("Joining the features of %s", ingest.named(missing))
        return {day: _join(project, day, events[day], folder / f"day={day}") for day in missing}

    return project.warehouse.ensure_all("rows", wanted, build)


def usable(project: Project, days: list[date], use: str, least: int = 1) -> list[Output]:
    """The rows of those days that have any. Raises Skip if they hold too few of either label."""
    found = [output for output in rows(project, days).values() if output.meta["rows"]]
    total, positives = (
        sum(output.meta[name] for output in found) for name in ("rows", "positives")
    )
    if project.schema.channels and min(positives, total - positives) < least:
        raise Skip(
            f"known users took {positives} of their {total} candidates on the days to {use}, and"
            f" it needs {least} of each label. If few users return,"
            " set `training.candidates: false`"
        )
    return found


def read(output: Output, columns: list[str] | None = None) -> pa.Table:
    return pq.read_table(output.path / "rows.parquet", columns=columns, partitioning=None)


def stream(output: Output) -> Iterator[pa.Table]:
    """A day's rows with their users' histories, a few thousand at a time."""
    histories = pq.read_table(output.path / "histories.parquet", partitioning=None).combine_chunks()
    with pq.ParquetFile(output.path / "rows.parquet") as file:
        for group in range(file.num_row_groups):
            yield with_histories(file.read_row_group(group), histories)


def at_most(days: list[Output], limit: int, seed: int) -> pa.Table:
    """The days' rows, or a sample of about `limit` of them."""
    share, rng = limit / sum(day.meta["rows"] for day in days), np.random.default_rng(seed)
    parts = [
        part if share >= 1 else part.filter(rng.random(len(part)) < share)
        for day in days
        for part in stream(day)
    ]
    # A ready-made vector has no columns on days before its table had any.
    return pa.concat_tables(parts, promote_options="default")


def run(project: Project, day: date) -> None:
    days = []
    with suppress(Skip):  # The state is built all the same, and `train` gives the reason.
        days = periods(project, day).train + periods(project, day).test
    state.prepare(project, [*(shift(d, -1) for d in days), day])
    state.digest(project, day)
    state.counts(project, day)
    if days:
        for note, count in rows(project, days)[day].meta["notes"].items():
            if count:
                log.info(f"{day}: {note.replace('_', ' ')}: {count:,}")
