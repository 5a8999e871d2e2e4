"""The state as of a day's end: Spark's counts and histories, tables, snapshots and ranks."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from embeddings.snapshot import Snapshot
from features import state as spark_state
from features.spark import read_days
from jobs import embed, ingest, ranks
from jobs.project import Project, log, once
from models.effects import effects
from models.runtime import STATE_FORMAT, Counts
from recmill.days import last_sunday, shift, start_micros, window
from recmill.warehouse import Output, fingerprint


def _tallies(project: Project, events: dict[date, Output]) -> dict[date, Output]:
    schema = project.schema
    wanted = {
        day: fingerprint(output.digest, ingest.attributes_digest(project, day), schema.tallies)
        for day, output in events.items()
    }

    def build(missing: list[date], folder: Path) -> dict[date, Output]:
        log.info("Counting the events of %s", ingest.named(missing))
        rows = read_days(project.spark, (events[day] for day in missing))
        return spark_state.tallies(rows, ingest.tables(project), schema, missing, folder)

    return project.warehouse.ensure_all("tallies", wanted, build)


def counts(project: Project, days: list[date]) -> dict[date, Output]:
    """For each day, a folder with `counts/day=D` and `history/day=D`; each is absent if empty."""
    schema = project.schema

    def reach(ends: list[date]) -> list[date]:
        return sorted({day for end in ends for day in window(end, schema.windows[-1])})

    events = ingest.events(project, reach(days))
    tallies = _tallies(project, events)
    wanted = {
        end: fingerprint(
            [
                (day, events[day].digest, tallies[day].digest)
                for day in reach([end])
                if day in events
            ],
            schema.windows,
            schema.history,
        )
        for end in days
    }

    def build(missing: list[date], folder: Path) -> dict[date, Output]:
        if needed := [day for day in reach(missing) if day in events]:
            log.info("Building the state of %s", ingest.named(missing))
            daily, rows = (
                read_days(project.spark, map(o.__getitem__, needed)) for o in (tallies, events)
            )
            spark_state.write_counts(daily, schema, missing, folder / "counts")
            spark_state.write_history(rows, schema, missing, folder / "history")
        return dict.fromkeys(missing, Output(folder))

    return project.warehouse.ensure_all("state", wanted, build)


def snapshots(project: Project, day: date) -> dict[str, Output | None]:
    """The newest whose week had ended when `day` did."""
    return {c.name: embed.snapshot(project, last_sunday(day), c) for c in project.config.embeddings}


@once
def _counts_of(project: Project, day: date) -> Output:
    return counts(project, [day])[day]


def _counts_digest(project: Project, day: date) -> str:
    tables = ingest.attributes_digest(project, shift(day, 1))
    rows = project.schema.labelled and project.config.training.max_rows
    return fingerprint(day, project.schema.json(), _counts_of(project, day).digest, tables, rows)


def digest(project: Project, day: date) -> str:
    return fingerprint(
        _counts_digest(project, day),
        [output and output.digest for output in snapshots(project, day).values()],
        project.schema.channels and ranks.digest(project, day),
    )


def spark_files(project: Project, day: date, part: str) -> list[Path]:
    """Of `counts` or `history`."""
    return sorted((_counts_of(project, day).path / part / f"day={day}").glob("*.parquet"))


def _copy(project: Project, day: date, part: str, folder: Path) -> None:
    """One of the two tables that Spark wrote."""
    (folder / part).mkdir()
    files = spark_files(project, day, part)
    for number, file in enumerate(files):
        shutil.copyfile(file, folder / part / f"{number}.parquet")
    if not files:
        empty = pa.schema(spark_state.columns(project.schema)[part]).empty_table()
        pq.write_table(empty, folder / part / "0.parquet")


def _with_effects(project: Project, day: date, gathering: Path) -> Output:
    """The counts in `gathering`, with each key's effect, from the window's latest events."""
    limit, schema = project.config.training.max_rows, project.schema

    def build(folder: Path) -> Output:
        events, room = [], limit
        for output in reversed(ingest.events(project, window(day, schema.windows[-1])).values()):
            if room > 0:
                events.append(ingest.read(output).sort_by(ingest.ORDER)[-room:])
                room -= len(events[-1])
        table = pq.read_table(gathering / "counts")
        column = np.zeros(len(table), np.float32)
        if events:
            found = effects(Counts(gathering), pa.concat_tables(events))
            column[table["tally"].to_numpy().argsort(kind="stable")] = found
        pq.write_table(table.append_column("effect", [column]), folder / "0.parquet")
        return Output(folder)

    return project.warehouse.ensure("effects", day, _counts_digest(project, day), build)


def write(project: Project, day: date, folder: Path) -> None:
    """Gather the state into the folder that `models.runtime.State` reads."""
    schema, served = project.schema, shift(day, 1)
    end = start_micros(served, schema.timezone)
    about = {"format": STATE_FORMAT, "day": str(day), "end": end, "schema": schema.json()}
    for part in ("tables", "embeddings"):
        (folder / part).mkdir(parents=True)
    (folder / "state.json").write_text(json.dumps(about))
    for side in project.config.tables():
        pq.write_table(
            ingest.attributes(project, side, served), folder / "tables" / f"{side}.parquet"
        )
    for part in ("counts", "history"):
        _copy(project, day, part, folder)
    if schema.labelled:
        fitted = _with_effects(project, day, folder)
        shutil.rmtree(folder / "counts")
        shutil.copytree(fitted.path, folder / "counts")
    if schema.channels:
        shutil.copytree(ranks.folder_of(project, day), folder / "ranks")
    for name, output in snapshots(project, day).items():
        snapshot = Snapshot.load(output.path) if output else Snapshot.empty(1)
        current = snapshot.covering(ingest.categories(project, "item", served))
        pq.write_table(current.table(), folder / "embeddings" / f"{name}.parquet")


@contextmanager
def gathered(project: Project, day: date) -> Iterator[Path]:
    with TemporaryDirectory() as scratch:
        write(project, day, Path(scratch) / "state")
        yield Path(scratch) / "state"
