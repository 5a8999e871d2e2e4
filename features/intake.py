"""Sorting each file's rows into kept and rejected ones. The log and both tables come this way."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Protocol

from py4j.protocol import Py4JJavaError
from pyspark.errors import AnalysisException, PySparkException
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

from features import values
from features.files import alias, read_text
from features.spark import read, row_hash
from recmill.config import Numeric, Source
from recmill.errors import InputError
from recmill.warehouse import Output

REJECTED = "rejected"


@dataclass(frozen=True)
class Reading:
    """What to make of a frame of text."""

    rows: DataFrame
    columns: dict[str, Column]
    part: Column
    """The folder that a kept row goes to."""
    problems: dict[str, Column]
    """Reasons to reject a row, first to last."""


class Reader(Protocol):
    @property
    def source(self) -> Source: ...

    @property
    def needed(self) -> list[str]: ...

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


def id_problems(*columns: str) -> dict[str, Column]:
    problems = {}
    for column in columns:
        problems[f"{column} is empty"] = values.blank(text_of(column))
        # Undecodable bytes all become U+FFFD, which would merge different ids.
        garbled = text_of(column).contains("\ufffd") | ~F.is_valid_utf8(text_of(column))
        problems[f"{column} has bytes that are not in the file's `encoding`"] = garbled
    return problems


def number_problems(numbers: Iterable[Numeric]) -> dict[str, Column]:
    return {
        f"{n.column} is not a number": ~values.absent(text_of(n.column))
        & values.number(text_of(n.column)).isNull()
        for n in numbers
    }


def part_of(output: Output, part: str) -> Path:
    return output.path / f"part={part}"


def take_in(
    spark: SparkSession, reader: Reader, files: dict[Path, str], forgotten: list[str], folder: Path
) -> dict[str, Output]:
    """An output for each file, by its key.

    Its meta has `parts` (the rows and digest of each) and `rejected` (by reason, the rows and an
    example). Rows of users whose id has a SHA-256 in `forgotten` are neither kept nor counted.
    """
    metas: dict[str, dict[str, Any]] = {
        key: {"parts": {}, "rejected": {}} for key in files.values()
    }
    with TemporaryDirectory(dir=folder) as scratch:
        try:
            if text := read_text(spark, reader.source, files, reader.needed, Path(scratch)):
                text = text.where(F.col("row").rlike(r"[^\s{},;|]"))  # Spreadsheets' empty rows.
                if forgotten and reader.user:
                    user = F.sha2(F.coalesce(text_of(reader.user), F.lit("")), 256)
                    text = text.where(~user.isin(forgotten))
                for row in _write(reader.read(text), folder / "rows").collect():
                    meta = metas[row["file"]]
                    if row["reason"]:
                        meta[REJECTED][row["reason"]] = {"rows": row["rows"], "example": row["row"]}
                    else:
                        meta["parts"][row["part"]] = {"rows": row["rows"], "digest": row["digest"]}
        except (PySparkException, Py4JJavaError) as error:
            raise _explained(error, reader.source) from None
    return {key: Output(folder / "rows" / f"file={key}", meta=meta) for key, meta in metas.items()}


def _write(reading: Reading, folder: Path) -> DataFrame:
    """Write the rows, and return their totals by file, part and reason."""
    malformed = "the row is cut short, has extra fields or has an unclosed quote"
    problems = {malformed: F.col("malformed"), **reading.problems}
    reason = F.coalesce(*(F.when(found, F.lit(why)) for why, found in problems.items()))
    rejected = F.col("reason").isNotNull()
    rows = reading.rows.withColumn("reason", reason).select(
        *(value.alias(name) for name, value in reading.columns.items()),
        "reason",
        F.when(rejected, F.col("row")).alias("row"),
        "file",
        F.when(rejected, REJECTED).otherwise(reading.part.cast("string")).alias("part"),
    )
    rows.write.partitionBy("file", "part").parquet(str(folder))
    # An unclosed quote swallows the lines after it, and each of them is a lost row.
    lines = F.coalesce(F.regexp_count(F.btrim("row", F.lit("\r\n")), F.lit("\n")), F.lit(0)) + 1
    return (
        read(rows.sparkSession, [folder], rows.schema)
        .groupBy("file", "part", "reason")
        .agg(
            F.sum(lines).alias("rows"),
            F.sum(row_hash(reading.columns)).cast("string").alias("digest"),
            F.min(F.substring("row", 1, 300)).alias("row"),
        )
    )


def _explained(error: Exception, source: Source) -> Exception:
    """An InputError if Spark failed on the user's files or expressions."""
    text = str(error)
    if isinstance(error, AnalysisException) or "DATETIME_PATTERN" in text:
        first = text.split("SQLSTATE")[0].strip()
        return InputError(f"{source.path}: check `label`, `where` and `time_format`. {first}")
    if "FAILED_READ_FILE" in text:
        file = text.split("while reading file ")[1].split()[0].rstrip(".")
        return InputError(f"{file} is damaged or cut short; deliver it again.")
    return error
