"""Users' files as one frame of text, with columns found by name."""

import csv
import glob
import gzip
import shutil
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from features.spark import col, literal_paths
from recmill.config import Source
from recmill.errors import InputError, NoFiles
from recmill.options import suggest

SEPARATORS = [",", "\t", ";", "|", "::"]
ENDINGS = {".parquet": "parquet", ".pq": "parquet"} | dict.fromkeys(
    [".json", ".jsonl", ".ndjson"], "jsonl"
)
CORRUPT = "_recmill_corrupt"


def alias(column: str) -> str:
    """The name of a user's column in the frame: safe in SQL, whatever the header holds."""
    return "c" + column.encode().hex()


def list_files(source: Source) -> list[Path]:
    """The source's files. Hidden ones, and markers such as `_SUCCESS`, are left out."""
    exact = source.path.exists()
    matches = [source.path] if exact else map(Path, glob.glob(str(source.path), recursive=True))  # noqa: PTH207
    files = set()
    for match in matches:
        for file in match.rglob("*") if match.is_dir() else [match]:
            parts = file.relative_to(match.parent).parts[1 if exact or match.is_dir() else 0 :]
            if file.is_file() and not any(part.startswith((".", "_")) for part in parts):
                files.add(file)
    if not files:
        raise NoFiles(f"{source.path}: no such file, or no files in it. Check `path`.")
    return sorted(files)


@dataclass(frozen=True)
class Layout:
    """What files must share to be read together."""

    format: str
    header: tuple[str, ...] = ()
    separator: str = ""
    schema: pa.Schema | None = None


def _layout(source: Source, file: Path) -> Layout | None:
    """None for a file with nothing in it."""
    kind = source.format or ENDINGS.get(Path(file.name.lower().removesuffix(".gz")).suffix, "csv")
    if kind == "parquet":
        schema = pq.read_schema(file).remove_metadata()
        return Layout(kind, tuple(schema.names), schema=schema)
    opener: Any = gzip.open if file.suffix == ".gz" else open
    with opener(file, "rt", encoding=source.encoding, errors="replace") as stream:
        first = next((line for line in stream if line.strip()), "").lstrip("\ufeff").rstrip("\r\n")
    if not first:
        return None
    if kind == "jsonl":
        return Layout(kind)

    def split(separator: str) -> list[str]:
        if len(separator) > 1:
            return first.split(separator)
        return next(csv.reader([first], delimiter=separator))

    separator = source.separator or max(SEPARATORS, key=lambda s: len(split(s)))
    return Layout(kind, tuple(source.columns or split(separator)), separator)


def _readable(
    files: list[Path], scratch: Path, source: Source
) -> Iterator[tuple[Path, Path, Layout]]:
    """Each file that has content, the copy of it that Spark can read, and its layout."""
    for number, file in enumerate(files):
        try:
            copy = file
            if file.name.lower().endswith(".parquet.gz"):  # Spark needs to seek in Parquet.
                copy = scratch / f"{number}.parquet"
                with gzip.open(file) as packed, copy.open("wb") as plain:
                    shutil.copyfileobj(packed, plain)
            if layout := _layout(source, copy):
                yield file, copy, layout
        except (OSError, EOFError, LookupError, csv.Error, pa.ArrowInvalid) as error:
            raise InputError(f"{file} cannot be read: {error}") from None


def _as_text(name: str, kind: T.DataType, arrow: pa.DataType) -> Column:
    """A typed Parquet column as the text that a CSV file would hold."""
    value = col(name)
    if pa.types.is_timestamp(arrow) and isinstance(kind, T.LongType):  # Nanoseconds.
        value = F.timestamp_micros(F.call_function("div", value, F.lit(1000)))
        if arrow.tz is None:
            zone = F.current_timezone()
            return F.convert_timezone(zone, F.lit("UTC"), value.cast("timestamp_ntz")).cast(
                "string"
            )
        kind = T.TimestampType()
    if isinstance(kind, T.TimestampType):
        return F.date_format(value, "yyyy-MM-dd HH:mm:ss.SSSSSSXXX")
    if isinstance(kind, T.FractionalType):  # pandas turns whole numbers with gaps into floats.
        whole = value.try_cast("decimal(38,0)")
        return F.when(value == whole, whole.cast("string")).when(
            ~F.isnan(value), value.cast("string")
        )
    return F.to_json(value) if isinstance(kind, T.ArrayType) else value.cast("string")


def _open(
    spark: SparkSession, source: Source, layout: Layout, files: list[Path]
) -> tuple[DataFrame, list[tuple[str, Column]]]:
    """A frame that has CORRUPT, and each of the files' columns by name, as text."""
    paths = literal_paths(files)
    reader = spark.read.options(columnNameOfCorruptRecord=CORRUPT)
    if layout.schema:
        rows = reader.parquet(*paths)
        typed = [(f.name, f.dataType, layout.schema.field(f.name).type) for f in rows.schema]
        return rows.withColumn(CORRUPT, F.lit(None)), [(t[0], _as_text(*t)) for t in typed]
    if layout.format == "jsonl":
        names = reader.json(paths, primitivesAsString=True).drop(CORRUPT).columns
        places = names
    else:
        names = list(layout.header)
        places = [f"p{n}" for n in range(len(names))]
    reader = reader.schema(
        T.StructType([T.StructField(p, T.StringType()) for p in [*places, CORRUPT]])
    )
    if layout.format == "jsonl":
        rows = reader.json(paths)
    else:
        rows = reader.csv(
            paths,
            sep=layout.separator,
            header=source.columns is None,
            encoding=source.encoding,
            multiLine=True,
            escape='"',
            quote='"' if len(layout.separator) == 1 else "",
        )
    return rows, [(name, col(place)) for name, place in zip(names, places, strict=True)]


def _find(wanted: str, columns: list[tuple[str, Column]], file: Path) -> Column:
    """By exact name, or else ignoring letter case and outer spaces."""
    found = [value for name, value in columns if name == wanted] or [
        value for name, value in columns if name.strip().casefold() == wanted.casefold()
    ]
    if len(found) > 1:
        raise InputError(f"{file} has {len(found)} columns named {wanted!r}; rename the others.")
    if not found:
        names = [name[:40] for name, _ in columns[:40]]
        raise InputError(
            f"{file} has no column {wanted!r}; {suggest(wanted, names)}\n"
            "If those are not its column names, set `columns`, `separator` or `encoding`."
        )
    return found[0]


def read_text(
    spark: SparkSession, source: Source, files: dict[Path, str], needed: list[str], scratch: Path
) -> DataFrame | None:
    """The rows of `files`, which maps each to a key; None if all are empty.

    The frame has `alias(name)` for each needed column, `file` (the key), `row` (the whole row, to
    show if it is rejected) and `malformed`.
    """
    groups: dict[Layout, dict[Path, Path]] = defaultdict(dict)
    for file, copy, layout in _readable(list(files), scratch, source):
        groups[layout][copy] = file
    frames = []
    for layout, group in groups.items():
        rows, columns = _open(spark, source, layout, list(group))
        path = F.url_decode(F.regexp_replace(F.input_file_name(), r"\+", "%2B"))
        keys = F.create_map(*(F.lit(s) for c, f in group.items() for s in (str(c), files[f])))
        example = next(iter(group.values()))
        whole = F.to_json(F.struct(*(value.alias(name) for name, value in columns)))
        frames.append(
            rows.select(
                *(
                    _find(name, columns, example).alias(alias(name))
                    for name in dict.fromkeys(needed)
                ),
                keys[F.regexp_replace(path, "^file:/+", "/")].alias("file"),
                F.coalesce(F.col(CORRUPT), whole).alias("row"),
                F.col(CORRUPT).isNotNull().alias("malformed"),
            )
        )
    return reduce(DataFrame.unionByName, frames) if frames else None
