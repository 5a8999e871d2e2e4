"""The log: its files to parts by day, and those parts to clean events."""

from datetime import date
from pathlib import Path
from typing import Literal, NamedTuple

from pyspark.sql import Column, DataFrame, SparkSession, Window
from pyspark.sql import functions as F

from features import values
from features.conditions import Condition
from features.files import Wanted
from features.intake import (
    Reading,
    category,
    id_problems,
    length_problems,
    number_problems,
    text_of,
)
from features.spark import col, read, write_days
from recmill.config import Clicks, Events, Numeric
from recmill.errors import InputError
from recmill.limits import YEARS
from recmill.schema import field
from recmill.warehouse import Output, fingerprint


class Extra(NamedTuple):
    """An outcome for an experiment. The events that models learn from never hold one."""

    kind: Literal["condition", "number", "text"]
    source: str

    @property
    def name(self) -> str:
        return f"outcome:{fingerprint(self)}"


Extras = tuple[Extra, ...]


class EventReader:
    def __init__(self, source: Events, extras: Extras = ()) -> None:
        self.source, self.user, self.extras = source, source.user, extras
        self.kind = " ".join(["events", *(extra.name for extra in extras)])
        self.rates = {
            e: Condition(e.source, "rate", "metrics") for e in extras if e.kind == "condition"
        }
        self.label = Condition(source.label, "label") if source.label else None
        self.where = Condition(source.where, "where") if source.where else None
        context = source.context + [number.column for number in source.numeric]
        outcome = self.label.columns if self.label else []
        outcome += filter(None, [source.rating, source.weight.column if source.weight else None])
        for name in context:
            if name.casefold() in map(str.casefold, outcome):
                raise InputError(
                    f"events: {name!r} decides the label, so as context it would give the label"
                    " away. Take it out of `context` or `numeric`."
                )
        conditions = [c for c in (self.label, self.where, *self.rates.values()) if c]
        for extra in extras:
            context += self.rates[extra].columns if extra in self.rates else [extra.source]
        numbers = [n.column for n in source.numeric] + [
            e.source for e in extras if e.kind == "number"
        ]
        self.wanted = Wanted(
            [
                source.user,
                source.item,
                source.time,
                *outcome,
                *(self.where.columns if self.where else []),
            ],
            context,
            [*numbers, *filter(None, [source.rating]), *(n for c in conditions for n in c.numbers)],
            [] if source.time_format else [source.time],
        )

    @classmethod
    def of_clicks(cls, clicks: Clicks) -> "EventReader":
        reader = cls(Events.model_validate(clicks.model_dump(exclude={"window_minutes"})))
        reader.kind = "clicks"
        return reader

    def read(self, text: DataFrame) -> Reading:
        source, rows = self.source, text
        problems: dict[str, Column] = {}
        if self.where:
            rows = self.where.added_to(rows)
            problems |= self.where.problems()
            unreadable = F.array_contains(F.array(F.col("malformed"), *problems.values()), True)
            rows = rows.where(F.coalesce("where", F.lit(False)) | unreadable)
        rows = rows.withColumn("time", values.micros(text_of(source.time), source.time_format))
        problems |= id_problems(source.user, source.item) | number_problems(source.numeric)
        problems |= length_problems(*source.context)
        time = F.col("time")
        problems[f"{source.time} is not a time (for another spelling set `time_format`)"] = (
            time.isNull()
        )
        outside = ~F.year(values.day_of(time)).between(*YEARS)
        problems[f"{source.time} is outside the years {YEARS[0]} to {YEARS[1]}"] = outside
        if self.label:
            rows = self.label.added_to(rows)
            problems |= self.label.problems()
            problems[f"the label ({source.label}) is missing"] = F.col("label").isNull()
        columns = {
            "user": text_of(source.user),
            "item": text_of(source.item),
            "time": F.col("time"),
            "label": (F.col("label") if self.label else F.lit(not source.clicks)).cast("tinyint"),
            **{field("context", name): category(name) for name in source.context},
            **{
                field("context", n.column): values.number(text_of(n.column)).cast("float")
                for n in source.numeric
            },
        }
        if source.rating:
            columns["rating"] = values.number(text_of(source.rating)).cast("float")
            problems[f"{source.rating} is not a number"] = columns["rating"].isNull()
        if source.weight:
            weights = (
                F.lit(x) for k, w in source.weight.values.items() for x in (k.lower(), float(w))
            )
            weight = F.create_map(*weights)[F.lower(category(source.weight.column))]
            columns["weight"] = F.coalesce(weight, F.lit(1)).cast("float")
        for extra in self.extras:
            if rate := self.rates.get(extra):
                rows = rate.added_to(rows).withColumnRenamed(rate.key, extra.name)
                problems |= rate.problems()
                columns[extra.name] = col(extra.name).cast("double")
            elif extra.kind == "number":
                problems |= number_problems([Numeric(column=extra.source)])
                columns[extra.name] = values.number(text_of(extra.source))
            else:
                columns[extra.name] = category(extra.source)
        return Reading(rows, columns, values.day_of(F.col("time")), problems)


def read_parts(spark: SparkSession, files: list[Path], days: list[date]) -> DataFrame:
    part = F.col("part")
    wanted = part.between(str(min(days)), str(max(days))) & part.isin(list(map(str, days)))
    return read(spark, files).where(wanted).drop("reason", "row", "part")


def attributed(
    shown: DataFrame, clicks: DataFrame, window_minutes: float
) -> tuple[DataFrame, dict[date, int]]:
    """The impressions, with a positive copy of those clicked; and by day, the other clicks."""
    keys = ["user", "item", "time"]
    both = shown.select(*keys, "label").unionByName(clicks.select(*keys, "label").distinct())
    in_order = Window.partitionBy("user", "item").orderBy("time", "label")
    last_shown = F.max(F.when(F.col("label") == 0, F.col("time"))).over(in_order)
    in_time = F.col("time") - last_shown <= window_minutes * 60e6
    found = both.withColumn("shown", F.when(in_time, last_shown)).where("label = 1")
    orphans = found.where("shown is null").groupBy(values.day_of(F.col("time"))).count()
    copies = found.where("shown is not null").withColumn("time", F.col("shown")).drop("shown")
    return shown.unionByName(copies, allowMissingColumns=True), dict(map(tuple, orphans.collect()))


def clean(rows: DataFrame, days: list[date], folder: Path) -> dict[date, Output]:
    """One row per user, item and time, positive if any copy is."""
    # Context is settled without a look at the labels, or it would tell which copy was the click.
    context = [F.min(col(name)).alias(name) for name in rows.columns if name.startswith("context:")]
    outcomes = [
        F.max(col(name)).alias(name)
        for name in rows.columns
        if name in ("label", "rating", "weight") or name.startswith("outcome:")
    ]
    events = (
        rows.withColumn("day", values.day_of(F.col("time")))
        .where(F.col("day").isin(days))
        .groupBy("day", "user", "item", "time")
        .agg(*outcomes, *context)
    )
    totals = {"positives": F.sum("label"), "users": F.count_distinct("user")}
    return write_days(events, days, folder, **totals)
