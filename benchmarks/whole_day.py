"""One more day on simulated shops: the seconds and the peak memory of each step.

Each step is a command of its own, as in the DAG. Sizes are of the 28-day window, with a user for
10 events and an item for 100. The day before has been run, with a small ranker as the champion and
briefly trained snapshots of the usual size. `RECMILL_EVENTS` stands in for SIZES.
"""

import os
import subprocess
import sys
import time
from contextlib import suppress
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
import yaml

from benchmarks.common import Results
from recmill.config import load
from recmill.days import shift
from recmill.simulator import simulate
from recmill.steps import DAILY

DAY = date(2024, 1, 30)
SIZES = "100_000,100_000:365,1_000_000,10_000_000,30_000_000"
"""Each may have the days of the whole log after a colon."""
BRIEF = [
    {"model": "item2vec", "epochs": 1},
    *({"model": m, "walks": 1} for m in ("node2vec", "eges")),
]


def command(*arguments: object) -> tuple[float, float]:
    """Its seconds, and the most gigabytes that all its processes held at once."""
    started, peak = time.perf_counter(), 0
    process = psutil.Popen([sys.executable, "-m", "jobs", *map(str, arguments)])
    while process.poll() is None:
        with suppress(psutil.Error):
            peak = max(peak, sum(p.memory_info().rss for p in [process, *process.children(True)]))
        with suppress(psutil.TimeoutExpired):
            process.wait(0.25)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, list(map(str, arguments)))
    return time.perf_counter() - started, peak / 1e9


def prepare(folder: Path, events: int, days: int = 30) -> Path:
    shop = simulate(
        events * days // 28, days, shift(DAY, 1 - days), size=(events // 10, events // 100)
    )
    config = shop.write(folder, embeddings=BRIEF)
    (folder / "events" / f"{DAY}.csv").rename(folder / "later.csv")
    small = {"rankers": [{"model": "gbdt", "trees": 20}]}
    (folder / "before.yaml").write_text(yaml.safe_dump(yaml.safe_load(config.read_text()) | small))
    command("job", "features", "--day", shift(DAY, -1), "-c", config)
    command("job", "register", "--day", shift(DAY, -1), "-c", folder / "before.yaml")
    (folder / "later.csv").rename(folder / "events" / f"{DAY}.csv")
    return config


def one_more_day(config: Path) -> dict[str, tuple[float, float]]:
    found = {}
    for step in DAILY:
        for only in step.tasks(load(config)):
            name = f"{step.name} {only or ''}".strip()
            found[name] = command(
                "job", step.name, "--day", DAY, "-c", config, *["--only", only] * bool(only)
            )
        if step.name == "register":
            seconds, peaks = zip(*found.values(), strict=True)
            found["up to the champion"] = sum(seconds), max(peaks)
    return found


def run() -> Results:
    rows: dict[str, dict[str, str]] = {}
    for size in os.environ.get("RECMILL_EVENTS", SIZES).split(","):
        with TemporaryDirectory() as scratch:
            config = prepare(Path(scratch), *map(int, size.split(":")))
            for step, (seconds, peak) in one_more_day(config).items():
                rows.setdefault(step, {"step": step})[size] = f"{seconds:.0f} s, {peak:.1f} GB"
    return list(rows.values())
