"""The log: its files to parts by day, and those parts to clean events."""

from datetime import date
from pathlib import Path
from typing import Literal, NamedTuple

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

from features import values
from features.conditions import Condition
from features.intake import Reading, category, id_problems, number_problems, text_of
from features.spark import col, read, write_days
from recmill.config import Events, Numeric
from recmill.errors import InputError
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
        outcome += filter(None, [source.rating])
        for name in context:
            if name.casefold() in map(str.casefold, outcome):
                raise InputError(
                    f"events: {name!r} decides the label, so as context it would give the label"
                    " away. Take it out of `context` or `numeric`."
                )
        filtered = self.where.columns if self.where else []
        self.needed = [source.user, source.item, source.time, *context, *outcome, *filtered]
        for extra in extras:
            self.needed += self.rates[extra].columns if extra in self.rates else [extra.source]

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
        problems[f"{source.time} is not a time (for another spelling set `time_format`)"] = F.col(
            "time"
        ).isNull() | ~F.year(values.day_of(F.col("time"))).between(1900, 2300)
        if self.label:
            rows = self.label.added_to(rows)
            problems |= self.label.problems()
            problems[f"the label ({source.label}) is missing"] = F.col("label").isNull()
        columns = {
            "user": text_of(source.user),
            "item": text_of(source.item),
            "time": F.col("time"),
            "label": (F.col("label") if self.label else F.lit(True)).cast("tinyint"),
            **{field("context", name): category(name) for name in source.context},
            **{
                field("context", n.column): values.number(text_of(n.column)).cast("float")
                for n in source.numeric
            },
        }
        if source.rating:
            columns["rating"] = values.number(text_of(source.rating)).cast("float")
            problems[f"{source.rating} is not a number"] = columns["rating"].isNull()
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


def clean(
    spark: SparkSession, parts: list[Path], days: list[date], folder: Path
) -> dict[date, Output]:
    """One row per user, item and time, positive if any copy is."""
    rows = read(spark, parts)
    # Context is settled without a look at the labels, or it would tell which copy was the click.
    context = [F.min(col(name)).alias(name) for name in rows.columns if name.startswith("context:")]
    outcomes = [
        F.max(col(name)).alias(name)
        for name in rows.columns
        if name in ("label", "rating") or name.startswith("outcome:")
    ]
    events = (
        rows.withColumn("day", values.day_of(F.col("time")))
        .groupBy("day", "user", "item", "time")
        .agg(*outcomes, *context)
    )
    totals = {"positives": F.sum("label"), "users": F.count_distinct("user")}
    return write_days(events, days, folder, **totals)
