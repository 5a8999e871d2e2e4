"""Step `features`: the daily state, and each day's rows joined to the state of the day before."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import date
from itertools import chain
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from jobs import ingest, state
from jobs.periods import periods
from jobs.project import Project, log
from models.fitting import BOOKKEEPING
from models.runtime import State, chunks
from models.sources import rows_of
from recmill import __version__
from recmill.days import shift
from recmill.errors import Skip
from recmill.warehouse import Output, fingerprint

ORDER = [(name, "ascending") for name in ("time", "user", "item")]


def _beside(features: pa.Table, rows: pa.Table) -> pa.Table:
    columns = features.columns + rows.select(BOOKKEEPING).columns
    return pa.table(columns, features.column_names + BOOKKEEPING)


def _join(project: Project, day: date, events: Output, folder: Path) -> Output:
    with state.gathered(project, shift(day, -1)) as path:
        before = State(path)
    table, notes = rows_of(
        pq.read_table(events.path, partitioning=None).sort_by(ORDER), before, project.config
    )
    folder.mkdir()
    joined = (_beside(before.join(chunk), chunk) for chunk in chunks(table.sort_by(ORDER)))
    first = next(joined)
    with pq.ParquetWriter(folder / "rows.parquet", first.schema, use_dictionary=False) as writer:
        for part in chain([first], joined):
            writer.write_table(part)
    for side, listed in before.tables.items():
        unlisted = pc.invert(pc.is_in(table[side], listed["id"].combine_chunks()))
        notes[f"rows_of_unlisted_{side}s"] = pc.sum(unlisted).as_py()
    return Output(folder, meta={"rows": len(table), "notes": notes})


def rows(project: Project, days: list[date]) -> dict[date, Output]:
    """Labelled rows with their features, in time order, for days that have events."""
    config, events = project.config, ingest.events(project, days)
    state.counts(project, [shift(day, -1) for day in days])  # In one Spark job, not one a day.
    sampling = None if config.events.label else (config.training.negatives, config.seed)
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


def read(output: Output, columns: list[str] | None = None) -> pa.Table:
    return pq.read_table(output.path / "rows.parquet", columns=columns, partitioning=None)


def stream(output: Output) -> Iterator[pa.Table]:
    """A day's rows, a few thousand at a time."""
    with pq.ParquetFile(output.path / "rows.parquet") as file:
        yield from map(file.read_row_group, range(file.num_row_groups))


def run(project: Project, day: date) -> None:
    days = []
    with suppress(Skip):  # The state is built all the same, and `train` gives the reason.
        days = periods(project, day).train + periods(project, day).test
    state.counts(project, [*(shift(d, -1) for d in days), day])
    state.digest(project, day)
    if days:
        for note, count in rows(project, days)[day].meta["notes"].items():
            if count:
                log.warning(f"{day}: {note.replace('_', ' ')}: {count:,}")
