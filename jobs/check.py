"""`recmill check`: the config, Java, MLflow, and a sample of the data read as a run reads it."""

import logging
import re
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pyarrow.parquet as pq

from features.events import EventReader
from features.files import absent
from features.intake import REJECTED, rows_of
from features.layout import folder_values, layout_of, list_files, matches
from jobs import ingest, runner
from jobs.isolation import workers
from jobs.project import Project, log
from recmill.checks import gives_away
from recmill.config import Config
from recmill.days import span
from recmill.errors import InputError
from recmill.warehouse import Output

SAMPLE = 600_000
"""A log of about so many rows is read whole."""
BARS = " ▁▂▃▄▅▆▇█"
LISTED_DAYS = 21
LEAST_COVERED = 0.5
Lines = Iterator[tuple[str, str]]
"""Headings with their text. PROBLEM and WARNING are two of the headings."""
PROBLEM, WARNING = "Problem", "Warning"


def _models(project: Project) -> Lines:
    with workers():
        runner.check(project)
    config = project.config
    yield (
        "Config",
        f"{', '.join(c.name for c in config.rankers)}; {len(config.embeddings)} embeddings;"
        f" {len(config.channels)} channels",
    )


def _mlflow(config: Config) -> Lines:
    if config.mlflow.uri:
        import mlflow
        from mlflow import environment_variables as settings

        for name, value in {"HTTP_REQUEST_MAX_RETRIES": 0, "HTTP_REQUEST_TIMEOUT": 10}.items():
            getattr(settings, f"MLFLOW_{name}").set(value)
        try:
            if not config.mlflow_is_server:  # MLflow would try a database for minutes.
                import sqlalchemy

                sqlalchemy.create_engine(config.mlflow_uri).connect().close()
            mlflow.MlflowClient(config.mlflow_uri).search_experiments(max_results=1)
        except Exception as error:  # Each driver has errors of its own.
            root: BaseException = error
            while root.__context__:
                root = root.__context__
            cause = str(root).strip().partition("\n")[0][:200]
            raise InputError(
                f"mlflow.uri: {config.mlflow_uri} does not answer. Start it, or mend the URI:"
                f" {cause}"
            ) from None
    yield "MLflow", config.mlflow_uri


def _java(project: Project) -> Lines:
    spark = project.spark
    version = spark.sql("select java_method('java.lang.System', 'getProperty', 'java.version')")
    yield (
        "Java",
        f"{version.collect()[0][0]}, with Spark {spark.version} on {project.config.spark.master}",
    )


def _rejected(files: dict[Path, Output]) -> Lines:
    found = [
        (own["rows"], file, why, own["example"])
        for file, o in files.items()
        for why, own in o.meta[REJECTED].items()
    ]
    for rows, file, why, example in sorted(found, reverse=True)[:3]:
        yield WARNING, f"{file}: {rows:,} rows are rejected: {why}, as in {example!r}"


def _volumes(days: pd.Series) -> Lines:
    counts = days.value_counts().reindex(
        list(map(str, span(*map(date.fromisoformat, (days.min(), days.max()))))), fill_value=0
    )
    yield (
        "Days",
        f"{days.min()} to {days.max()}; {(counts > 0).sum():,} of {counts.size:,} have events",
    )
    active = counts[counts > 0]
    yield "Rows a day", f"{active.min():,} to {active.max():,}, median {active.median():,.0f}"
    if counts.size > LISTED_DAYS:
        means = np.array(
            [part.mean() for part in np.array_split(counts.to_numpy(), min(counts.size, 80))]
        )
        yield "", "".join(BARS[n] for n in np.ceil(means / means.max() * 8).astype(int))
    for day, rows in counts[-LISTED_DAYS if counts.size <= LISTED_DAYS else -7 :].items():
        yield "", f"{day} {rows:>9,} {'█' * round(30 * rows / counts.max())}"
    if days.max() > str(datetime.now(UTC).date() + pd.Timedelta(days=1)):
        yield (
            WARNING,
            f"Some events are in the future, up to {days.max()}. Check `time` and `time_format`.",
        )


def _labels(project: Project, events: pd.DataFrame) -> Lines:
    source, rate = project.config.events, events["label"].mean()
    if not source.labelled:
        yield "Positive", "all rows"
        return
    yield "Positive", f"{rate:.1%}"
    if rate in (0, 1):
        cause = (
            "`clicks` and its ids, zone and window"
            if source.clicks
            else f"`label` ({source.label})"
        )
        yield PROBLEM, f"{source.path}: {'every' if rate else 'no'} row is positive. Check {cause}."
    for name in set(project.schema.context) - set(project.config.monitor.allow):
        if how := gives_away(events[name].to_numpy(), events["label"].to_numpy()):
            yield (
                PROBLEM,
                f"{source.path}: {name.partition(':')[2]} gives the label away: {how}. Take it out"
                f" of the config.",
            )


def _coverage(project: Project, side: str, events: pd.DataFrame) -> Lines:
    table = project.config.tables()[side]
    listed = ingest.attributes(project, side, max(ingest.parts(project)))
    ids, known = events[side], events[side].isin(listed["id"].to_pandas())
    yield (
        f"{side.title()} table",
        f"{len(listed):,} rows, which cover {known.mean():.1%} of the events and"
        f" {ids[known].nunique() / ids.nunique():.1%} of the {side}s",
    )
    yield from _rejected(ingest.table_files(project, side))
    if known.mean() < LEAST_COVERED:
        theirs = listed["id"][0].as_py() if len(listed) else None
        yield (
            WARNING if known.any() else PROBLEM,
            (
                f"{table.path}: {table.id} has ids such as {theirs!r}, but not the log's"
                f" {ids[~known].iloc[0]!r}."
                " Ids must match as text: check `id`, and look for lost zeros or an added .0."
            ),
        )


def _headers(config: Config) -> None:
    """Of all files, although only some are sampled."""
    wanted = EventReader(config.events).wanted
    for file in list_files(config.events):
        if (found := layout_of(config.events, file, wanted.names)) and found.header:
            for name in wanted.required:
                if not matches(name, [*found.header, *folder_values(file)]):
                    raise absent(file, name, list(found.header))


def _events(project: Project) -> Lines:
    config, files = project.config, ingest.log_files(project)
    _headers(config)
    days = sorted(ingest.parts(project))
    kept = [rows_of(output) for output in files.values() if output.meta["parts"]]
    rows = pd.concat(pq.read_table(path, partitioning=None).to_pandas() for path in kept)
    every, lost = list_files(config.events), ingest.rejected(project)
    whole = len(files) == len(every) and not any(output.meta["cut"] for output in files.values())
    read = "all" if whole else f"a sample: the first rows of {len(files)}"
    yield "Log", f"{len(rows):,} rows, from {read} of {len(every):,} files"
    yield from _volumes(rows["part"])
    events = rows.sort_values(["time", "label"]).drop_duplicates(
        ["user", "item", "time"], keep="last"
    )
    yield (
        "Users",
        f"{events['user'].nunique():,}; the most active has {events['user'].value_counts().max():,}"
        f" events",
    )
    yield "Items", f"{events['item'].nunique():,}"
    yield (
        "Duplicates",
        f"{len(rows) - len(events):,} rows repeat a user, item and time, and are merged",
    )
    yield "Rejected", f"{lost:,} rows"
    yield from _rejected(files)
    if config.events.clicks:
        outputs = ingest.events(project, days[:LISTED_DAYS]).values()
        events = pd.concat(ingest.read(output).to_pandas() for output in outputs).sort_values(
            "time"
        )
        orphans = sum(output.meta[ingest.ORPHANS] for output in outputs)
        yield (
            "Clicks",
            f"{orphans:,} in the first {len(outputs)} days have no impression in their window",
        )
        yield from _rejected(ingest.click_files(project))
    if config.events.weight:
        shares = events["weight"].value_counts(normalize=True).sort_index()
        yield (
            "Weights",
            ", ".join(f"{weight:g} for {share:.1%}" for weight, share in shares.items()),
        )
    yield from _labels(project, events)
    for side in config.tables():
        yield from _guarded(lambda side=side: _coverage(project, side, events))  # type: ignore[misc]


def _table(project: Project, side: str) -> Lines:
    ingest.table(project, side)
    yield from ()


def _guarded(part: Callable[[], Lines]) -> list[tuple[str, str]]:
    found: list[tuple[str, str]] = []
    try:
        found.extend(part())
    except InputError as error:  # The sample's rejected rows are not kept.
        found.append((PROBLEM, re.sub(r"\n  They are kept in .*", "", str(error))))
    return found


def check(config: Config) -> None:
    """Print what it finds, and leave nothing behind. Raises if a run would fail."""
    try:
        config.home.mkdir(parents=True, exist_ok=True)
        scratch = TemporaryDirectory(dir=config.home)
    except OSError as error:
        raise InputError(f"home: {config.home} cannot be written: {error.strerror}.") from None
    print("Reading a sample ...", flush=True)
    level = log.level
    log.setLevel(logging.ERROR)
    with scratch, ThreadPoolExecutor(5) as pool:
        project = Project(config.changed(home=scratch.name), SAMPLE)
        # One after the other: MLflow breaks if two threads import it at once.
        first = pool.submit(
            lambda: _guarded(lambda: _models(project)) + _guarded(lambda: _mlflow(config))
        )
        lines = _guarded(lambda: _java(project))
        if lines[0][0] != PROBLEM:
            parts = [
                lambda: _events(project),
                *(lambda s=s: _table(project, s) for s in config.tables()),
            ]
            lines += [line for own in pool.map(_guarded, parts) for line in own]
        lines = first.result() + lines
    log.setLevel(level)
    for heading, text in lines:
        if heading not in (PROBLEM, WARNING):
            print(f"{heading:<12}{text}")
    for heading, text in dict.fromkeys(line for line in lines if line[0] == WARNING):
        print(f"\n{heading}: {text}")
    if problems := list(dict.fromkeys(text for heading, text in lines if heading == PROBLEM)):
        raise InputError("\n\nError: ".join(problems))
    days = ingest.parts(project)
    last = max((day for day in days if day <= datetime.now(UTC).date()), default=max(days))
    print(f"\nAll is well. Next: recmill run --day {last}")
