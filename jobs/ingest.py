"""Step `ingest`: files to clean events by day, and the item and user tables."""

import math
from collections import defaultdict
from datetime import date
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyspark.sql import DataFrame

from features import events as clean_events
from features import intake
from features import tables as clean_tables
from features.events import Extra
from features.layout import list_files
from jobs import rejects
from jobs.project import Project, log, once
from recmill import forgotten
from recmill.days import shift, span, window
from recmill.errors import InputError
from recmill.warehouse import Output, fingerprint

ORDER = [(name, "ascending") for name in ("time", "user", "item")]
"""Of events, wherever a result must not depend on how the files were laid out."""
ORPHANS = "clicks_without_impression"
SAMPLED_FILES = 60


class Part(NamedTuple):
    """A file's rows of one day."""

    rows_in: Path
    rows: int
    last: int


Parts = dict[date, dict[str, Part]]
"""For each day of a log, its parts by their digest. A file delivered twice counts once."""


def _taken_in(project: Project, reader: intake.Reader) -> dict[Path, Output]:
    """Each of the source's files, sorted into parts. Only new and changed ones are read."""
    source, sample = reader.source, None
    hashes = forgotten.hashes(project.warehouse) if reader.user else []
    settings = fingerprint(
        source.model_dump(exclude={"path", "max_rejected", "clicks"}),
        project.config.timezone,
        hashes,
        bool(getattr(source, "clicks", None)),
    )
    keys = {file: fingerprint(file, reader.kind) for file in list_files(source)}
    if project.sample and reader.kind in ("events", "clicks"):
        chosen = np.linspace(0, len(keys) - 1, SAMPLED_FILES).round()
        keys = {file: key for n, (file, key) in enumerate(keys.items()) if n in chosen}
        sample = project.sample // len(keys)
    wanted = {}
    for file, key in keys.items():
        stat = file.stat()
        wanted[key] = fingerprint(settings, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)

    def build(missing: list[str], folder: Path) -> dict[str, Output]:
        stale = set(missing)
        files = {file: key for file, key in keys.items() if key in stale}
        log.info("Reading %d of the %d files of %s", len(files), len(keys), source.path.name)
        others = (
            project.warehouse.find("files", key, wanted[key]) for key in wanted.keys() - stale
        )
        styles = {style for other in others if other for style in other.meta["styles"]}
        outputs = intake.Intake(files, hashes, styles, sample).take(project.spark, reader, folder)
        for file, key in files.items():
            rejects.publish(project.warehouse.rejected(file, reader.kind), file, outputs[key])
        return outputs

    outputs = project.warehouse.ensure_all(
        "files", wanted, build, f"files-{reader.kind.split()[0]}"
    )
    by_file = {file: outputs[key] for file, key in keys.items()}
    rejects.check(project.warehouse, reader.kind, by_file, project.config.events.max_rejected)
    if not any(output.meta["parts"] for output in outputs.values()):
        filtered = " that meet `where`" if getattr(source, "where", None) else ""
        raise InputError(f"{source.path} has no usable rows{filtered}.")
    return by_file


@once
def log_files(project: Project, *extras: Extra) -> dict[Path, Output]:
    return _taken_in(project, clean_events.EventReader(project.config.events, extras))


@once
def click_files(project: Project) -> dict[Path, Output]:
    clicks = project.config.events.clicks
    return _taken_in(project, clean_events.EventReader.of_clicks(clicks)) if clicks else {}


def _by_day(files: dict[Path, Output]) -> Parts:
    found: Parts = defaultdict(dict)
    for output in files.values():
        for day, part in output.meta["parts"].items():
            own = Part(intake.rows_of(output), part["rows"], part["last"])
            found[date.fromisoformat(day)][part["digest"]] = own
    return dict(found)


@once
def parts(project: Project, *extras: Extra) -> Parts:
    return _by_day(log_files(project, *extras))


@once
def click_parts(project: Project) -> Parts:
    return _by_day(click_files(project))


@once
def sizes(project: Project) -> dict[date, int]:
    """Each day's rows, before copies of an event are merged."""
    return {day: sum(part.rows for part in own.values()) for day, own in parts(project).items()}


def _rows(project: Project, by_day: Parts, days: list[date]) -> DataFrame:
    folders = {part.rows_in for day in days for part in by_day.get(day, {}).values()}
    any_one = [part.rows_in for part in next(iter(by_day.values())).values()]  # For its columns.
    return clean_events.read_parts(project.spark, sorted(folders) or any_one, days)


def events(project: Project, days: list[date], *extras: Extra) -> dict[date, Output]:
    """Clean events of those of the days that have any, with `rows`, `positives` and `users`."""
    shown, clicked, clicks = (
        parts(project, *extras),
        click_parts(project),
        project.config.events.clicks,
    )
    minutes = clicks.window_minutes if clicks else 0
    # A day that the clocks shorten has 23 hours.
    reach = math.ceil(minutes / (23 * 60))

    def around(day: date) -> list[date]:
        return span(shift(day, -reach), shift(day, reach))

    wanted = {
        day: fingerprint(
            [(sorted(shown.get(d, [])), sorted(clicked.get(d, []))) for d in around(day)],
            minutes,
            extras,
        )
        for day in days
        if day in shown
    }

    def build(missing: list[date], folder: Path) -> dict[date, Output]:
        log.info("Cleaning the events of %s", named(missing))
        needed = sorted({d for day in missing for d in around(day)})
        rows, orphans = _rows(project, shown, needed), dict[date, int]()
        if clicks:
            rows, orphans = clean_events.attributed(rows, _rows(project, clicked, needed), minutes)
        outputs = clean_events.clean(rows, missing, folder)
        for day, output in outputs.items():
            output.meta.update({ORPHANS: orphans.get(day, 0)} if clicks else {})
        return outputs

    return project.warehouse.ensure_all("events", wanted, build)


def read(output: Output) -> pa.Table:
    """A day's clean events."""
    return pq.read_table(output.path, partitioning=None)


@once
def table_files(project: Project, side: str) -> dict[Path, Output]:
    return _taken_in(project, clean_tables.TableReader(project.config.tables()[side], side))


@once
def table(project: Project, side: str) -> Output:
    source, part = project.config.tables()[side], clean_tables.PART
    files = table_files(project, side).values()
    found = {f.meta["parts"][part]["digest"]: intake.rows_of(f) for f in files if f.meta["parts"]}

    def build(folder: Path) -> Output:
        return clean_tables.clean(project.spark, source, side, list(found.values()), folder)

    return project.warehouse.ensure("tables", side, fingerprint(sorted(found)), build)


def tables(project: Project) -> dict[str, Output]:
    """The side tables that are set, under `item` and `user`."""
    return {side: table(project, side) for side in project.config.tables()}


@once
def _whole(project: Project, side: str) -> pa.Table:
    return pq.read_table(table(project, side).path).sort_by("id")


def _holding(day: date) -> pc.Expression:
    return (pc.field("first_day") <= day) & (pc.field("end_day") > day)


def attributes(project: Project, side: str, day: date) -> pa.Table:
    """The table as the rows of `day` see it."""
    rows = _whole(project, side).filter(_holding(day))
    return rows.select(["id", *(name for name in rows.column_names if name.startswith(f"{side}:"))])


def categories(project: Project, side: str, day: date) -> pa.Table:
    """The ids and those attributes that are categories. With no such table, there are no ids."""
    if side not in project.config.tables():
        return pa.table({"id": pa.array([], pa.string())})
    return attributes(project, side, day).select(
        ["id", *(name for name in project.schema.counted if name.startswith(f"{side}:"))]
    )


def item_column(project: Project, name: str, day: date) -> pa.Table:
    """`id` and any one column of the item table, as the rows of `day` see it."""
    return _whole(project, "item").filter(_holding(day)).select(["id", name])


@once
def attributes_digest(project: Project, day: date) -> str:
    """Of both tables as the rows of `day` see them."""
    sums = {}
    for side in project.config.tables():
        rows = _whole(project, side).select(["hash", "first_day", "end_day"]).filter(_holding(day))
        sums[side] = pc.sum(rows["hash"]).as_py()  # It wraps round, as a digest may.
    return fingerprint(sums)


def rejected(project: Project) -> int:
    return rejects.count(log_files(project)) + rejects.count(click_files(project))


def named(days: list[date]) -> str:
    return str(days[0]) if len(days) == 1 else f"{len(days)} days, {min(days)} to {max(days)}"


def run(project: Project, day: date) -> None:
    tables(project)
    if lost := rejected(project):
        log.info(f"{lost:,} rows of the log are rejected")
    totals = events(project, window(day, project.schema.windows[-1])).get(day)
    if totals:
        meta = totals.meta
        log.info(
            f"{day}: {meta['rows']:,} events, {meta['positives']:,} positive,"
            f" from {meta['users']:,} users"
        )
        if meta.get(ORPHANS):
            log.info(f"{day}: {meta[ORPHANS]:,} clicks have no impression in their window")
    else:
        known = parts(project)
        log.info("%s has no events. The log runs from %s to %s.", day, min(known), max(known))
