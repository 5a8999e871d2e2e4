"""One more day on simulated shops: the seconds and the peak memory of each step.

Each step is a command of its own, as in the DAG. Sizes are of the 28-day window, with a user for
10 events and an item for 100. The day before has been run, with a small ranker as the champion and
briefly trained snapshots of the usual size; the weekly steps are timed with default settings.
`RECMILL_EVENTS` stands in for SIZES.
"""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
import yaml

from benchmarks.common import Results
from jobs.local_airflow import AIRFLOW, LocalAirflow
from recmill.config import load
from recmill.days import shift
from recmill.simulator import simulate
from recmill.steps import DAILY, WEEKLY, Step

DAY = date(2024, 1, 30)
SIZES = "100_000,100_000:365,1_000_000,10_000_000,30_000_000"
"""Each may have the days of the whole log after a colon."""
REPEATED_UP_TO = 10_000_000
"""Up to this size, the day is also run by `recmill run` and by the DAG."""
BRIEF: list[Mapping[str, object]] = [
    {"model": "item2vec", "epochs": 1},
    *({"model": m, "walks": 1} for m in ("node2vec", "eges")),
]

Cost = tuple[float, float]
"""A command's seconds, and the most gigabytes that all its processes held at once."""


def measure(command: list[object], env: dict[str, str] | None = None) -> Cost:
    started, peak, words = time.perf_counter(), 0, list(map(str, command))
    process = psutil.Popen(words, env=env)
    while process.poll() is None:
        with suppress(psutil.Error):
            peak = max(peak, sum(p.memory_info().rss for p in [process, *process.children(True)]))
        with suppress(psutil.TimeoutExpired):
            process.wait(0.25)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, words)
    return time.perf_counter() - started, peak / 1e9


def recmill(config: Path, day: date, *arguments: str) -> Cost:
    return measure([sys.executable, "-m", "jobs", *arguments, "--day", day, "-c", config])


def each(steps: Sequence[Step], config: Path, day: date) -> Iterator[tuple[str, Cost]]:
    found = []
    for step in steps:
        for only in step.tasks(load(config)):
            found.append(recmill(config, day, "job", step.name, *["--only", only] if only else []))
            yield f"{step.name} {only or ''}".strip(), found[-1]
        if step.name == "register":
            seconds, peaks = zip(*found, strict=True)
            yield "up to the champion", (sum(seconds), max(peaks))


def changed(config: Path, name: str, **settings: object) -> Path:
    config.with_name(name).write_text(yaml.safe_dump(yaml.safe_load(config.read_text()) | settings))
    return config.with_name(name)


def costs(folder: Path, events: int, days: int = 30) -> Iterator[tuple[str, Cost]]:
    before, size = shift(DAY, -1), (events // 10, events // 100)
    config = simulate(events * days // 28, days, shift(DAY, 1 - days), size=size).write(
        folder, embeddings=BRIEF
    )
    newest = folder / "events" / f"{DAY}.csv"
    newest.rename(folder / "later.csv")
    recmill(config, before, "job", "ingest")
    weekly = changed(config, "weekly.yaml", embeddings=[own["model"] for own in BRIEF])
    yield from each(WEEKLY[1:], weekly, before)
    small = changed(config, "before.yaml", rankers=[{"model": "gbdt", "trees": 20}])
    recmill(small, before, "job", "register")
    (folder / "later.csv").rename(newest)
    if events > REPEATED_UP_TO:
        yield from each(DAILY, config, DAY)
        return

    for step in WEEKLY:
        recmill(config, before, "job", step.name)
    airflow, home = LocalAirflow(config), load(config).home
    airflow.prepare()
    saved = shutil.copytree(home, folder / "saved")

    def undo() -> None:
        shutil.rmtree(home)
        shutil.copytree(saved, home)

    yield from each(DAILY, config, DAY)
    undo()
    yield "recmill run", recmill(config, DAY, "run")
    undo()
    dag = [*AIRFLOW, "dags", "test", f"{airflow.config.name}_daily", DAY]
    yield "the daily DAG", measure([*dag], airflow.environment)


def run() -> Results:
    rows: dict[str, dict[str, str]] = {}
    for size in os.environ.get("RECMILL_EVENTS", SIZES).split(","):
        with TemporaryDirectory() as scratch:
            for step, (seconds, peak) in costs(Path(scratch), *map(int, size.split(":"))):
                rows.setdefault(step, {"step": step})[size] = f"{seconds:.0f} s, {peak:.1f} GB"
                print(f"{size} events, {step}: {rows[step][size]}", flush=True)
    return list(rows.values())
