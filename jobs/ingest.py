"""Step `ingest`: files to clean events by day, and the item and user tables."""

from collections import defaultdict
from datetime import date
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from features import events as clean_events
from features import intake
from features import tables as clean_tables
from features.events import Extra
from features.files import list_files
from jobs import rejects
from jobs.project import Project, log, once
from recmill import forgotten
from recmill.days import window
from recmill.errors import InputError
from recmill.warehouse import Output, fingerprint

ORDER = [(name, "ascending") for name in ("time", "user", "item")]
"""Of events, wherever a result must not depend on how the files were laid out."""


def _taken_in(project: Project, reader: intake.Reader) -> dict[Path, Output]:
    """Each of the source's files, sorted into parts. Only new and changed ones are read."""
    source = reader.source
    hashes = forgotten.hashes(project.warehouse) if reader.user else []
    settings = fingerprint(
        source.model_dump(exclude={"path", "max_rejected"}), project.config.timezone, hashes
    )
    keys = {file: fingerprint(file, reader.kind) for file in list_files(source)}
    wanted = {}
    for file, key in keys.items():
        stat = file.stat()
        wanted[key] = fingerprint(settings, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)

    def build(missing: list[str], folder: Path) -> dict[str, Output]:
        stale = set(missing)
        files = {file: key for file, key in keys.items() if key in stale}
        log.info("Reading %d of the %d files of %s", len(files), len(keys), source.path.name)
        outputs = intake.take_in(project.spark, reader, files, hashes, folder)
        for file, key in files.items():
            rejects.publish(project.warehouse.rejected(file, reader.kind), file, outputs[key])
        return outputs

    outputs = project.warehouse.ensure_all("files", wanted, build)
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
def parts(project: Project, *extras: Extra) -> dict[date, dict[str, Path]]:
    """For each day of the log, its parts by their digest. A file delivered twice counts once."""
    found: dict[date, dict[str, Path]] = defaultdict(dict)
    for output in log_files(project, *extras).values():
        for day, part in output.meta["parts"].items():
            found[date.fromisoformat(day)][part["digest"]] = intake.part_of(output, day)
    return dict(found)


@once
def sizes(project: Project) -> dict[date, int]:
    """Each day's rows, before copies of an event are merged."""
    found: dict[date, dict[str, int]] = defaultdict(dict)
    for output in log_files(project).values():
        for day, part in output.meta["parts"].items():
            found[date.fromisoformat(day)][part["digest"]] = part["rows"]
    return {day: sum(rows.values()) for day, rows in found.items()}


def events(project: Project, days: list[date], *extras: Extra) -> dict[date, Output]:
    """Clean events of those of the days that have any, with `rows`, `positives` and `users`."""
    by_day = parts(project, *extras)
    wanted = {day: fingerprint(sorted(by_day[day]), *extras) for day in days if day in by_day}

    def build(missing: list[date], folder: Path) -> dict[date, Output]:
        log.info("Cleaning the events of %s", named(missing))
        paths = [path for day in missing for path in by_day[day].values()]
        return clean_events.clean(project.spark, paths, missing, folder)

    return project.warehouse.ensure_all("events", wanted, build)


def read(output: Output) -> pa.Table:
    """A day's clean events."""
    return pq.read_table(output.path, partitioning=None)


@once
def table_files(project: Project, side: str) -> dict[Path, Output]:
    return _taken_in(project, clean_tables.TableReader(project.config.tables()[side], side))


@once
def _table(project: Project, side: str) -> Output:
    source, part = project.config.tables()[side], clean_tables.PART
    files = table_files(project, side).values()
    found = {
        f.meta["parts"][part]["digest"]: intake.part_of(f, part) for f in files if f.meta["parts"]
    }

    def build(folder: Path) -> Output:
        return clean_tables.clean(project.spark, source, side, list(found.values()), folder)

    return project.warehouse.ensure("tables", side, fingerprint(sorted(found)), build)


def tables(project: Project) -> dict[str, Output]:
    """The side tables that are set, under `item` and `user`."""
    return {side: _table(project, side) for side in project.config.tables()}


@once
def _whole(project: Project, side: str) -> pa.Table:
    return pq.read_table(_table(project, side).path).sort_by("id")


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


def named(days: list[date]) -> str:
    return str(days[0]) if len(days) == 1 else f"{len(days)} days, {min(days)} to {max(days)}"


def run(project: Project, day: date) -> None:
    tables(project)
    if rejected := rejects.count(log_files(project)):
        log.info(f"{rejected:,} rows of the log are rejected")
    totals = events(project, window(day, project.schema.windows[-1])).get(day)
    if totals:
        meta = totals.meta
        log.info(
            f"{day}: {meta['rows']:,} events, {meta['positives']:,} positive,"
            f" from {meta['users']:,} users"
        )
    else:
        known = parts(project)
        log.info("%s has no events. The log runs from %s to %s.", day, min(known), max(known))
