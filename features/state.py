"""Spark's part of the daily state: each day's tallies, and the users' histories.

A day is tallied at the finest grain that any table of counts needs, with the attributes that held
on it. `models.counting` sums a window of such days into those tables.
"""

from collections.abc import Mapping
from datetime import date
from pathlib import Path

from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from features import tables
from features.spark import col, into_windows, write_days
from recmill.schema import Schema
from recmill.warehouse import Output


def tallies(
    events: DataFrame, sides: Mapping[str, Output], schema: Schema, days: list[date], folder: Path
) -> dict[date, Output]:
    """Each day's own counts. A later change to a table stops here, unless it alters them."""
    grain = [name for name in schema.counted if not name.startswith(("user:", "item:"))]
    rows = events.groupBy("day", *map(col, grain)).agg(
        F.count("*").cast("int").alias("n"),
        F.sum("label").cast("int").alias("pos"),
        F.max("time").alias("last"),
    )
    for side, table in sides.items():
        rows = tables.join(rows, table, side)
    return write_days(
        rows.select("day", "n", "pos", "last", *map(col, schema.counted)), days, folder
    )


def write_history(events: DataFrame, schema: Schema, days: list[date], folder: Path) -> None:
    """Each user's latest positive items, newest first."""
    positives = events.where("label = 1").select("day", "user", "time", "item").repartition("user")
    newest = Window.partitionBy("user", "day").orderBy(F.desc("time"), F.desc("item"))
    # Cut first, or a bot's whole day would be copied into every window.
    positives = positives.withColumn("nth", F.row_number().over(newest))
    positives = positives.where(F.col("nth") <= schema.history)
    ordered = F.sort_array(F.collect_list(F.struct("time", "item")), asc=False)
    latest = F.slice(ordered, 1, schema.history)["item"]
    rows = into_windows(positives, days, schema.windows[-1]).groupBy("day", "user")
    rows.agg(latest.alias("items")).write.partitionBy("day").parquet(str(folder))
