"""The daily state: what is known of users, items and their attributes when a day ends.

All tables of counts share one long layout, so that one shuffle builds them: `tally` is a place
in `Schema.tallies`, and `a` and `b` are the values of its keys.
"""

from collections.abc import Mapping
from datetime import date
from pathlib import Path

import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from features import tables
from features.spark import col, into_windows, write_days
from recmill.schema import Schema
from recmill.warehouse import Output

KEYS = ["day", "tally", "a", "b"]


def columns(schema: Schema) -> dict[str, dict[str, pa.DataType]]:
    """The layout of the two state tables."""
    sums = [f"{name}_{length}" for length in schema.windows for name in ("n", "pos")]
    keys = {"tally": pa.int16(), "a": pa.string(), "b": pa.string()}
    return {
        "counts": keys | dict.fromkeys([*sums, "last"], pa.int64()),
        "history": {"user": pa.string(), "items": pa.list_(pa.string())},
    }


def _keys(number: int, fields: list[str], schema: Schema) -> Column:
    """The (tally, a, b) that an event counts toward: several if the last field is multi-valued."""

    def key(*values: Column) -> Column:
        a, b, *_ = [*values, F.lit(""), F.lit("")]
        return F.struct(F.lit(number).cast("short").alias("tally"), a.alias("a"), b.alias("b"))

    if fields and fields[-1] in schema.multi:
        several = F.coalesce(col(fields[-1]), F.array())
        return F.transform(several, lambda value: key(*map(col, fields[:-1]), value))
    return F.array(key(*map(col, fields)))


def tallies(
    events: DataFrame, sides: Mapping[str, Output], schema: Schema, days: list[date], folder: Path
) -> dict[date, Output]:
    """Each day's own counts. A later change to a table stops here, unless it alters them."""
    for side, table in sides.items():
        events = tables.join(events, table, side)
    keys = F.concat(*(_keys(n, fields, schema) for n, fields in enumerate(schema.tallies)))
    rows = (
        events.select("day", "time", "label", F.inline(keys))
        .where("a is not null and b is not null")
        .groupBy(*KEYS)
        .agg(F.count("*").alias("n"), F.sum("label").alias("pos"), F.max("time").alias("last"))
    )
    return write_days(rows, days, folder)


def write_counts(daily: DataFrame, schema: Schema, days: list[date], folder: Path) -> None:
    """Events and positives in each window, and the time of the last event."""
    sums = [
        F.sum(F.when(F.col("age") < length, F.col(name)).otherwise(0)).alias(f"{name}_{length}")
        for length in schema.windows
        for name in ("n", "pos")
    ]
    counts = into_windows(daily, days, schema.windows[-1]).groupBy(*KEYS)
    _write(counts.agg(*sums, F.max("last").alias("last")), folder)


def write_history(events: DataFrame, schema: Schema, days: list[date], folder: Path) -> None:
    """Each user's latest positive items, newest first."""
    positives = into_windows(events.where("label = 1"), days, schema.windows[-1])
    ordered = F.sort_array(F.collect_list(F.struct("time", "item")), asc=False)
    latest = F.slice(ordered, 1, schema.history)["item"]
    _write(positives.groupBy("day", "user").agg(latest.alias("items")), folder)


def _write(rows: DataFrame, folder: Path) -> None:
    rows.write.partitionBy("day").parquet(str(folder))
