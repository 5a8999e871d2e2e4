"""Features for every row of ten million events over 28 days, from clean events to Parquet.

For the user, the item and the pair: events and positives in the 1, 7 and 28 days before the row's,
and the last event's time. Ours also have rates, trends, effects and histories, and leave each day's
state behind. Spark is already running for both.
"""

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

        def windows() -> None:
            rows = read_days(project.spark, events.values()).withColumn("d", F.unix_date("day"))
            for keys in (["user"], ["user", "item"], ["item"]):
                name, columns = "_".join(keys), {}
                for days in (1, 7, 28):
                    frame = Window.partitionBy(*keys).orderBy("d").rangeBetween(-days, -1)
                    columns[f"{name}_n{days}"] = F.count("*").over(frame)
                    columns[f"{name}_pos{days}"] = F.sum("label").over(frame)
                rows = rows.withColumns(columns | {f"{name}_last": F.max("time").over(frame)})
            rows.write.parquet(str(folder / "spark"))

        def total(name: str) -> float:
            return float(pq.read_table(folder / name, columns=["user_item_n7"])[0].to_numpy().sum())

        rows, ours = timed(lambda: features.rows(project, list(events)))
        counts = (features.read(own, ["user x item count 7d"])[0] for own in rows.values())
        found = {
            "recmill": (sum(np.expm1(c.to_numpy()).round().sum(dtype=float) for c in counts), ours)
        }
        seconds = timed(windows)[1]
        found["Spark windows"] = total("spark"), seconds
        source = next(iter(events.values())).path.parent
        seconds = peer("duckdb_windows", source, folder / "duckdb", THREADS)["seconds"]
        found["DuckDB windows"] = total("duckdb"), seconds
    return [
        {
            "engine": name,
            "seconds": round(own, 1),
            "over ours": round(own / ours, 2),
            "sum of the pairs' 7-day counts": round(check),
        }
        for name, (check, own) in found.items()
    ]
