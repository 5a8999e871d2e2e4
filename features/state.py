"""Spark's part of the daily state: each day's tallies.

A day is tallied at the finest grain that any table of counts needs, with the attributes that held
on it. `models.counting` sums a window of such days into those tables, and into histories.
"""

from collections.abc import Mapping
from datetime import date
from pathlib import Path

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from features import tables
from features.spark import col, write_days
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
        F.max(F.when(F.col("label") == 1, F.col("time"))).alias("liked"),
    )
    for side, table in sides.items():
        rows = tables.join(rows, table, side)
    rows = rows.select("day", "n", "pos", "last", "liked", *map(col, schema.counted))
    # Every state brings a window's rows together by user, which is quicker from sorted files.
    return write_days(rows.sortWithinPartitions("day", "user"), days, folder)
