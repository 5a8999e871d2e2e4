"""Features for ten million events over 28 days, from clean events to Parquet.

For the user, the item and the pair: events and positives in the 1, 7 and 28 days before the row's,
and the last event's time. Ours also have rates, trends, effects and histories, and leave each day's
state behind. Spark is already running for both. For one more day, the peers go over the window
again and write that day's rows.
"""

from datetime import date
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow.parquet as pq
from pyspark.sql import Window
from pyspark.sql import functions as F

from benchmarks.common import THREADS, Results, peer, timed
from features.spark import read_days
from jobs import features, ingest
from jobs.project import Project
from recmill.config import load
from recmill.simulator import simulate

EVENTS, DAYS = 10_000_000, 28


def run() -> Results:
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        log = {
            "path": "events",
            "user": "user_id",
            "item": "item_id",
            "time": "time",
            "label": "clicked",
        }
        settings: dict[str, object] = {
            "events": log,
            "items": None,
            "users": None,
            "embeddings": [],
            "threads": THREADS,
        }
        project = Project(load(simulate(EVENTS, DAYS).write(folder, **settings)))
        events = ingest.events(project, sorted(ingest.parts(project)))

        last = max(events)

        def windows(out: Path, first: date) -> None:
            rows = read_days(project.spark, events.values()).withColumn("d", F.unix_date("day"))
            for keys in (["user"], ["user", "item"], ["item"]):
                name, columns = "_".join(keys), {}
                for days in (1, 7, 28):
                    frame = Window.partitionBy(*keys).orderBy("d").rangeBetween(-days, -1)
                    columns[f"{name}_n{days}"] = F.count("*").over(frame)
                    columns[f"{name}_pos{days}"] = F.sum("label").over(frame)
                rows = rows.withColumns(columns | {f"{name}_last": F.max("time").over(frame)})
            rows.where(F.col("day") >= first).write.parquet(str(out))

        def total(out: Path) -> int:
            return int(np.nansum(pq.read_table(out, columns=["user_item_n7"])[0].to_numpy()))

        earlier = timed(lambda: features.rows(project, [day for day in events if day < last]))[1]
        rows, one_more = timed(lambda: features.rows(project, list(events)))
        found, source = [], next(iter(events.values())).path.parent
        for work, first, ours in (
            ("all days", min(events), earlier + one_more),
            ("one more day", last, one_more),
        ):
            spark, duckdb = folder / f"spark-{first}", folder / f"duckdb-{first}"
            column = ["user x item count 7d"]
            counts = (features.read(rows[d], column)[0].to_numpy() for d in rows if d >= first)
            measured = {
                "recmill": (ours, sum(int(np.expm1(own).round().sum()) for own in counts)),
                "Spark windows": (timed(partial(windows, spark, first))[1], total(spark)),
                "DuckDB windows": (
                    peer("duckdb_windows", source, first, duckdb, THREADS)["seconds"],
                    total(duckdb),
                ),
            }
            found += [
                {
                    "rows of": work,
                    "engine": name,
                    "seconds": round(seconds, 1),
                    "over ours": round(seconds / ours, 2),
                    "sum of the pairs' 7-day counts": check,
                }
                for name, (seconds, check) in measured.items()
            ]
    return found
