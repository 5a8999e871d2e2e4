"""Sorting each file's rows into kept and rejected ones. The log and both tables come this way."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Protocol

from py4j.protocol import Py4JJavaError
from pyspark.errors import AnalysisException, PySparkException
from pyspark.sql import Column, DataFrame, Row, SparkSession
from pyspark.sql import functions as F

from features import spelling, values
from features.files import Wanted, alias, read_text
from features.spark import read, row_hash
from features.staging import CUT
from recmill.config import Numeric, Source
from recmill.errors import InputError
from recmill.limits import MAX_FIELD, MAX_LINE
from recmill.warehouse import Output

KEPT, REJECTED = "kept", "rejected"
LIMIT = ", which is the limit"
"""The end of a reason that stops the run, however few rows it has."""


@dataclass(frozen=True)
class Reading:
    """What to make of a frame of text."""

    rows: DataFrame
    columns: dict[str, Column]
    part: Column
    """What kept rows are counted and later picked by: for events, their day."""
    problems: dict[str, Column]
    """Reasons to reject a row, first to last."""


class Reader(Protocol):
    @property
    def source(self) -> Source: ...

    @property
    def wanted(self) -> Wanted: ...

    @property
    def kind(self) -> str:
        """`events`, `item` or `user`."""

    @property
    def user(self) -> str | None:
        """The column of user ids, if the source has one."""

    def read(self, text: DataFrame) -> Reading: ...


def text_of(column: str) -> Column:
    return F.col(alias(column))


def category(column: str) -> Column:
    """Tools write the same value as 1 or 1.0, and as true or TRUE, from one export to the next."""
    text = F.regexp_replace(F.trim(text_of(column)), r"^(-?\d+)\.0+$", "$1")
    return F.when(F.lower(text).isin("true", "false"), F.lower(text)).when(text != "", text)


def length_problems(*columns: str) -> dict[str, Column]:
    return {
        f"{name} has over {MAX_FIELD:,} characters{LIMIT}": F.length(text_of(name)) > MAX_FIELD
        for name in columns
    }


def id_problems(*columns: str) -> dict[str, Column]:
    problems = length_problems(*columns)
    for column in columns:
        problems[f"{column} is empty"] = values.blank(text_of(column))
        # An earlier tool turns all bytes that it cannot decode into U+FFFD, which merges ids.
        garbled = text_of(column).contains("\ufffd") | ~F.is_valid_utf8(text_of(column))
        problems[f"{column} was garbled by a wrong encoding"] = garbled
    return problems


def number_problems(numbers: Iterable[Numeric]) -> dict[str, Column]:
    return {
        f"{n.column} is not a number": ~values.absent(text_of(n.column))
        & values.number(text_of(n.column)).isNull()
        for n in numbers
    }


def rows_of(output: Output, fate: str = KEPT) -> Path:
    """The folder of a file's kept rows, which are sorted by `part`, or of its rejected ones."""
    return output.path / f"fate={fate}"


@dataclass(frozen=True)
class Intake:
    files: dict[Path, str]
    """The files to read, each with its key."""
    forgotten: list[str]
    """Rows of users whose id has one of these SHA-256s are neither kept nor counted."""
    styles: set[str]
    """The local spellings that the source's other files have."""
    sample: int | None = None
    """About so many rows of each file, in place of all."""

    def _totals(self, reader: Reader, text: DataFrame, folder: Path) -> tuple[list[Row], dict]:
        """Most files are spelled plainly, so that is tried first."""
        wanted, source = reader.wanted, reader.source
        if not (
            self.styles - {"point"}
            or source.decimal
            or spelling.european(source, wanted, self.files)
        ):
            totals = _write(reader.read(text), folder)
            if not any(re.search("is not a (number|time)", row["reason"] or "") for row in totals):
                return totals, {}
        styles = spelling.settle(text, source, wanted, self.files, self.styles)
        return _write(reader.read(spelling.respelled(text, wanted, styles)), folder), styles

    def take(self, spark: SparkSession, reader: Reader, folder: Path) -> dict[str, Output]:
        """An output for each file, by its key.

        Its meta has `parts` (the rows, digest and last time of each), `rejected` (by reason, the
        rows and an example), `styles` and `cut` (whether it is a sample).
        """
        files, wanted, totals, styles = self.files, reader.wanted, list[Row](), dict[str, list]()
        with TemporaryDirectory(dir=folder) as scratch:
            try:
                if text := read_text(
                    spark, reader.source, files, wanted, Path(scratch), self.sample
                ):
                    # Spreadsheets have empty rows. The first test spares the second's cost.
                    filled = ~values.blank(text_of(wanted.required[0])) & ~F.col("malformed")
                    bare = F.regexp_replace("row", r'"[^"]*+":|\\t', "")
                    text = text.where(filled | bare.rlike(r'[^\s{},;|:"]'))
                    if self.forgotten and reader.user:
                        user = F.sha2(F.coalesce(text_of(reader.user), F.lit("")), 256)
                        text = text.where(~user.isin(self.forgotten))
                    totals, styles = self._totals(reader, text, folder / "rows")
            except (PySparkException, Py4JJavaError) as error:
                raise _explained(error, reader.source, files) from None
            cut = "".join(map(str, Path(scratch).rglob(CUT)))
        metas: dict[str, dict[str, Any]] = {
            key: {"parts": {}, REJECTED: {}, "styles": styles.get(key, []), "cut": key in cut}
            for key in files.values()
        }
        for row in totals:
            meta, reason = metas[row["file"]], row["reason"]
            if not reason:
                meta["parts"][row["part"]] = {
                    name: row[name] for name in ("rows", "digest", "last")
                }
            elif reason.endswith(LIMIT):
                [file] = (file for file, key in files.items() if key == row["file"])
                raise InputError(
                    f"{file}: {reason}, in {row['row']!r}... Mend or remove such rows."
                )
            else:
                meta[REJECTED][reason] = {"rows": row["rows"], "example": row["row"]}
        return {
            key: Output(folder / "rows" / f"file={key}", meta=meta) for key, meta in metas.items()
        }


def _write(reading: Reading, folder: Path) -> list[Row]:
    """Write the rows, and return their totals by file, part and reason."""
    malformed = "the row is cut short, has extra fields or has an unclosed quote"
    problems = {malformed: F.col("malformed"), **reading.problems}
    reason = F.coalesce(*(F.when(found, F.lit(why)) for why, found in problems.items()))
    rejected = F.col("reason").isNotNull()
    rows = reading.rows.withColumn("reason", reason).select(
        *(value.alias(name) for name, value in reading.columns.items()),
        "reason",
        F.when(rejected, F.col("row")).alias("row"),
        F.when(~rejected, reading.part.cast("string")).alias("part"),
        "file",
        F.when(rejected, REJECTED).otherwise(KEPT).alias("fate"),
    )
    # In small row groups by part, so that a day is read alone from a file of many.
    writer = rows.sortWithinPartitions("file", "fate", "part").write.partitionBy("file", "fate")
    writer.option("parquet.block.size", 2**23).parquet(str(folder), mode="overwrite")
    # An unclosed quote swallows the lines after it, and each of them is a lost row.
    lines = F.coalesce(F.regexp_count(F.btrim("row", F.lit("\r\n")), F.lit("\n")), F.lit(0)) + 1
    return (
        read(rows.sparkSession, [folder], rows.schema)
        .groupBy("file", "part", "reason")
        .agg(
            F.sum(lines).alias("rows"),
            F.sum(row_hash(reading.columns)).cast("string").alias("digest"),
            F.max("time" if "time" in reading.columns else F.lit(0)).alias("last"),
            F.min(F.substring("row", 1, 300)).alias("row"),
        )
        .collect()
    )


def _explained(error: Exception, source: Source, files: dict[Path, str]) -> Exception:
    """An InputError if Spark failed on the user's files or expressions."""
    text = str(error)
    file = next((file for file, key in files.items() if key in text), source.path)
    if "TextParsingException" in text:
        return InputError(f"{file} has a quote that is not closed within {MAX_LINE:,} characters.")
    if "FAILED_READ_FILE" in text:
        return InputError(f"{file} is damaged or cut short; deliver it again.")
    if isinstance(error, AnalysisException) or re.search(
        "DATETIME_PATTERN|INVALID_PARAMETER", text
    ):
        first = text.split("SQLSTATE")[0].strip().splitlines()[-1]
        first = re.sub(r"\bc((?:[0-9a-f]{2})+)_\w+", lambda m: bytes.fromhex(m[1]).decode(), first)
        return InputError(f"{source.path}: check `label`, `where` and `time_format`. {first}")
    return error
