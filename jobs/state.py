"""The state as of a day's end: counts, histories, tables, snapshots and ranks."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow as pa
import pyarrow.parquet as pq

from embeddings.snapshot import Snapshot
from features import state as spark_state
from features.spark import read_days
from jobs import embed, ingest, ranks
from jobs.project import Project, log, once
from models.runtime.formats import STATE_FORMAT
from recmill.days import last_sunday, shift, start_micros, window
from recmill.warehouse import Output, fingerprint


def _tallies(project: Project, events: dict[date, Output]) -> dict[date, Output]:
    schema = project.schema
    wanted = {
        day: fingerprint(output.digest, ingest.attributes_digest(project, day), schema.counted)
        for day, output in events.items()
    }

    def build(missing: list[date], folder: Path) -> dict[date, Output]:
        log.info("Counting the events of %s", ingest.named(missing))
        rows = read_days(project.spark, (events[day] for day in missing))
        return spark_state.tallies(rows, ingest.tables(project), schema, missing, folder)

    return project.warehouse.ensure_all("tallies", wanted, build)


@once
def _window(project: Project, day: date) -> dict[date, Output]:
    return ingest.events(project, window(day, project.schema.windows[-1]))


def prepare(project: Project, days: list[date]) -> None:
    """Spark's part of these days' states, in one job for all of them."""
    reach = {day for end in days for day in window(end, project.schema.windows[-1])}
    _tallies(project, ingest.events(project, sorted(reach)))


@once
def _inputs(project: Project, day: date) -> tuple[dict[int, Output], str]:
    """The window's tallies by their age, and the fingerprint of the counts."""
    schema, tallies = project.schema, _tallies(project, _window(project, day))
    ages = {(day - d).days: output for d, output in tallies.items()}
    fitted = schema.labelled and (project.config.training.max_rows, schema.smoothing)
    digests = [(age, output.digest) for age, output in ages.items()]
    return ages, fingerprint(
        day, digests, schema.windows, schema.history, schema.tallies, schema.timezone, fitted
    )


def counts(project: Project, day: date) -> Path:
    config, (tallies, inputs) = project.config, _inputs(project, day)

    def build(folder: Path) -> Output:
        from models.counting import write_counts

        days = {age: output.path for age, output in tallies.items()}
        end = start_micros(shift(day, 1), config.timezone)
        write_counts(days, project.schema, end, config.training.max_rows, config.workers, folder)
        return Output(folder)

    return project.warehouse.ensure("counts", day, inputs, build).path


def known(project: Project, day: date, field: str, column: str = "value") -> pa.ChunkedArray:
    """Of the field's values that have an event in the longest window."""
    file = counts(project, day) / f"{project.schema.tallies.index([field])}.parquet"
    return pq.read_table(file, columns=[column])[column]


def snapshots(project: Project, day: date) -> dict[str, Output | None]:
    """The newest whose week had ended when `day` did."""
    return {c.name: embed.snapshot(project, last_sunday(day), c) for c in project.config.embeddings}


@once
def digest(project: Project, day: date) -> str:
    return fingerprint(
        project.schema.json(),
        _inputs(project, day)[1],
        ingest.attributes_digest(project, shift(day, 1)),
        [output and output.digest for output in snapshots(project, day).values()],
        project.schema.channels and ranks.digest(project, day),
    )


def write(project: Project, day: date, folder: Path) -> None:
    """Gather the state into the folder that `models.runtime.state` reads."""
    schema, served = project.schema, shift(day, 1)
    about = {"format": STATE_FORMAT, "day": str(day), "schema": schema.json()}
    for part in ("tables", "embeddings"):
        (folder / part).mkdir(parents=True)
    (folder / "state.json").write_text(json.dumps(about))
    for side in project.config.tables():
        pq.write_table(
            ingest.attributes(project, side, served), folder / "tables" / f"{side}.parquet"
        )
    shutil.copytree(counts(project, day), folder / "counts")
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
