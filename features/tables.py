"""The item table and the user table, with the days on which each row holds."""

from datetime import date
from pathlib import Path

from pyspark.sql import Column, DataFrame, SparkSession, Window
from pyspark.sql import functions as F

from features import values
from features.conditions import Condition
from features.files import Wanted
from features.intake import (
    LIMIT,
    Reading,
    category,
    id_problems,
    length_problems,
    number_problems,
    text_of,
)
from features.spark import col, read, row_hash
from recmill.config import Table
from recmill.errors import InputError
from recmill.limits import MAX_LISTED
from recmill.schema import MAX_VALUES, field, magnitude
from recmill.warehouse import Output

PART = "all"
EXTRAS = ["title", "available"]
"""Columns of the item table that are not features."""


def _several(column: str, separator: str) -> Column:
    text = text_of(column)
    split = F.split(text, "".join(f"\\x{{{ord(c):x}}}" for c in separator))
    parts = F.transform(F.coalesce(F.from_json(text, "array<string>"), split), lambda p: F.trim(p))
    return F.filter(parts, lambda part: part != "")


def _size(number: Column) -> Column:
    """Steps of a factor of two. The edges are fixed, so they hold nothing learned from data."""
    step = F.floor(F.log2(F.abs(number))).cast("string")
    return F.when(number == 0, "0").otherwise(
        F.concat(F.when(number < 0, "-").otherwise("+"), step)
    )


class TableReader:
    def __init__(self, source: Table, side: str) -> None:
        self.source, self.kind = source, side
        self.user = source.id if side == "user" else None
        self.title, available = (getattr(source, key, None) for key in EXTRAS)
        self.available = Condition(available, "available", "items") if available else None
        dated, stocked = list(filter(None, [source.valid_from])), self.available
        self.wanted = Wanted(
            [source.id, *dated, *(stocked.columns if stocked else [])],
            [*source.attributes, *filter(None, [self.title])],
            [*(n.column for n in source.numeric), *(stocked.numbers if stocked else [])],
            [] if source.time_format else dated,
        )

    def read(self, text: DataFrame) -> Reading:
        source, side = self.source, self.kind
        problems = id_problems(source.id) | number_problems(source.numeric)
        problems |= length_problems(*source.categorical)
        columns = {"id": text_of(source.id), "from": F.lit(None).cast("long")}
        if source.valid_from:
            columns["from"] = values.micros(text_of(source.valid_from), source.time_format)
            unread = ~values.blank(text_of(source.valid_from)) & columns["from"].isNull()
            problems[f"{source.valid_from} is not a time (set `time_format`)"] = unread
        columns |= {field(side, name): category(name) for name in source.categorical}
        for name, separator in source.multi.items():
            listed = _several(name, separator)
            problems[f"{name} has over {MAX_LISTED:,} values{LIMIT}"] = F.size(listed) > MAX_LISTED
            columns[field(side, name)] = F.slice(
                F.array_distinct(F.slice(listed, 1, MAX_LISTED)), 1, MAX_VALUES
            )
        for numeric in source.numeric:
            name, number = field(side, numeric.column), values.number(text_of(numeric.column))
            columns |= {name: number.cast("float"), magnitude(name): _size(number)}
        for name in source.vectors:
            columns[field(side, name)] = vector = values.vector(text_of(name))
            problems[f"{name} is not a vector"] = ~values.absent(text_of(name)) & vector.isNull()
        if self.title:
            columns["title"] = text_of(self.title)
        if self.available:
            text, problems = self.available.added_to(text), problems | self.available.problems()
            columns["available"] = F.coalesce("available", F.lit(False))
        return Reading(text, columns, F.lit(PART), problems)


def clean(spark: SparkSession, source: Table, side: str, parts: list[Path], folder: Path) -> Output:
    """Each row holds from `first_day` to before `end_day`; `hash` is of its features."""
    rows = read(spark, parts).drop("reason", "row", "part").distinct()
    if twice := rows.groupBy("id", "from").count().where("count > 1").orderBy("id").first():
        raise InputError(
            f"{source.path} lists the {side} {twice['id']!r} {twice['count']} times, with different"
            " values. Keep one row, or tell them apart with a `valid_from` column."
        )
    for name in source.vectors:
        vector = col(field(side, name))
        sizes = rows.where(vector.isNotNull()).groupBy(F.size(vector)).agg(F.min("id")).take(2)
        if len(sizes) > 1:
            found = " but ".join(f"{size} for {id_!r}" for size, id_ in sizes)
            raise InputError(f"{source.path}: vectors in {name!r} differ in length: {found}.")
    # A change in the course of a day is the future for that day's earlier rows.
    first_day = F.coalesce(values.day_of(F.col("from") - 1) + 1, F.lit(date(1900, 1, 1)))
    following = F.lead("first_day").over(Window.partitionBy("id").orderBy("from"))
    features = [name for name in rows.columns if name not in ("from", *EXTRAS)]
    (
        rows.withColumn("hash", row_hash(features))
        .withColumn("first_day", first_day)
        .withColumn("end_day", F.coalesce(following, F.lit(date(9999, 1, 1))))
        .drop("from")
        .write.parquet(str(folder), mode="append")
    )
    return Output(folder)


def join(events: DataFrame, table: Output, side: str) -> DataFrame:
    """`events` with the attributes that held on each one's day."""
    rows = read(events.sparkSession, [table.path])
    holds = (rows["first_day"] <= events["day"]) & (events["day"] < rows["end_day"])
    joined = events.join(rows, (events[side] == rows["id"]) & holds, "left")
    return joined.drop("id", "hash", "first_day", "end_day")
