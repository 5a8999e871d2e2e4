"""Local spellings of numbers and dates, put into the plain ones where the files settle them.

`1,234` and `03/04/2024` each have two readings. A file's other values decide, or else the source's
other files do if they agree. What is left stops the run.
"""

from collections.abc import Iterable
from pathlib import Path

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from features.files import Wanted, alias
from features.layout import layout_of
from recmill.config import Source
from recmill.errors import InputError

SPACES = " \u00a0\u202f'\u2019"
DATE = r"^(\d\d?)([/.-])(\d\d?)\2(\d{4})(?:[ ,T]+(.*))?$"
CHOICES = {"number": ("comma", "point"), "date": ("day", "month")}
"""For each kind of value, its two styles: the decimal mark, and what comes first."""


def _number(mark: str, group: str) -> str:
    return rf"^[-+]?(\d+|[1-9]\d{{0,2}}([{group}{SPACES}]\d{{3}})+)([{mark}]\d+)?([eE][-+]?\d+)?$"


def _readings(kind: str, text: Column) -> list[tuple[Column, Column]]:
    """In each of the kind's two styles: whether the text fits it, and its plain spelling then."""
    if kind == "number":
        return [
            (text.rlike(_number(mark, group)), F.translate(text, mark + group + SPACES, "."))
            for mark, group in (",.", ".,")
        ]
    first, mark, second = (F.regexp_extract(text, DATE, n) for n in (1, 2, 3))
    # Nobody puts the month first between dots, unless the numbers say so.
    month_first = (first.cast("int") <= 12) & ((mark != ".") | (second.cast("int") > 12))
    return [
        (F.coalesce(fits, F.lit(False)), F.trim(F.regexp_replace(text, DATE, plain)))
        for fits, plain in ((second.cast("int") <= 12, "$4-$3-$1 $5"), (month_first, "$4-$1-$3 $5"))
    ]


def _kinds(wanted: Wanted) -> list[tuple[str, str]]:
    return [
        *(("number", n) for n in dict.fromkeys(wanted.numbers)),
        *(("date", n) for n in wanted.times),
    ]


def european(source: Source, wanted: Wanted, files: dict[Path, str]) -> list[str]:
    """The keys of the files with semicolons, in which a point may well mark thousands."""
    layouts = {
        key: layout_of(source, f, wanted.names) for f, key in files.items() if wanted.numbers
    }
    return [key for key, layout in layouts.items() if layout and layout.separator == ";"]


def _evidence(text: DataFrame, wanted: Wanted, doubtful: list[str]) -> dict[str, dict]:
    totals = [F.count("*").alias("rows")]
    for n, (kind, name) in enumerate(_kinds(wanted)):
        value = F.trim(alias(name))
        (one, a), (other, b) = _readings(kind, value)
        # In other files, a plain number such as 1.234 needs nothing to settle it.
        odd = value.contains(",") | F.lit(kind == "date") | F.col("file").isin(doubtful)
        open_ = one & other & (a != b) & odd
        totals += [
            F.bool_or(one & ~other).alias(f"{n} {CHOICES[kind][0]}"),
            F.bool_or(other & ~one).alias(f"{n} {CHOICES[kind][1]}"),
            F.min(F.when(open_, value)).alias(f"{n} example"),
            F.count_if(open_).alias(f"{n} open"),
        ]
    return {
        row["file"]: row.asDict()
        for row in text.where("not malformed").groupBy("file").agg(*totals).collect()
    }


def settle(
    text: DataFrame, source: Source, wanted: Wanted, files: dict[Path, str], known: Iterable[str]
) -> dict[str, list[str]]:
    """The styles of each file, by its key. `known` are those of the source's other files."""
    found, columns = (
        _evidence(text, wanted, european(source, wanted, files)),
        list(enumerate(_kinds(wanted))),
    )
    shown = {
        key: {s for n, (kind, _) in columns for s in CHOICES[kind] if row[f"{n} {s}"]}
        for key, row in found.items()
    }
    everywhere, styles = set(known).union(*shown.values()), {key: list[str]() for key in found}
    for file, key in files.items():
        for n, (kind, name) in columns if key in found else []:
            both, example = set(CHOICES[kind]), found[key][f"{n} example"]
            style = shown[key] & both or everywhere & both
            if kind == "number" and source.decimal:
                style = {"comma" if source.decimal == "," else "point"}
            if len(style) == 1:
                styles[key] += style
            elif example and kind == "number":
                raise InputError(
                    f"{file}: {name} has {example!r}, whose mark may be of thousands or decimals."
                    ' Set `decimal: ","` or `decimal: "."`.'
                )
            elif example and 2 * found[key][f"{n} open"] > found[key]["rows"]:
                raise InputError(
                    f"{file}: {name} has {example!r}, and nothing says whether the day or the month"
                    " comes first. Set `time_format`, such as d/M/yyyy or M/d/yyyy H:mm."
                )
    return {key: sorted(set(own)) for key, own in styles.items()}


def respelled(text: DataFrame, wanted: Wanted, styles: dict[str, list[str]]) -> DataFrame:
    columns = {}
    for kind, name in _kinds(wanted):
        value = F.trim(alias(name))
        (one, a), (other, b) = _readings(kind, value)
        first, second = (
            F.col("file").isin([key for key, own in styles.items() if style in own])
            for style in CHOICES[kind]
        )
        columns[alias(name)] = (
            F.when(one & (first | ~other | (a == b)), a)
            .when(other & (second | ~one), b)
            .otherwise(F.col(alias(name)))
        )
    return text.withColumns(columns)
