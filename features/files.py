"""Users' files as one frame of text, with columns found by name."""

from collections import defaultdict
from dataclasses import dataclass
from functools import reduce
from pathlib import Path

import pyarrow as pa
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from features.layout import Layout, folder_values, layout_of, list_files, matches, text_of
from features.spark import col, literal_paths
from features.staging import stage
from recmill.config import Source
from recmill.errors import InputError
from recmill.limits import MAX_COLUMNS, MAX_LINE
from recmill.options import suggest

CORRUPT = "_recmill_corrupt"
KEY = "_recmill_file"


def alias(column: str) -> str:
    """The name of a user's column in the frame: safe in SQL, whatever the header holds."""
    return "c" + column.encode().hex()


@dataclass(frozen=True)
class Wanted:
    """A reader's columns."""

    required: list[str]
    optional: list[str]
    """Those that some files may lack, as when a column was added part-way through the history."""
    numbers: list[str]
    times: list[str]
    """Those of `numbers` and `times` may be spelled in a local way."""

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(self.required + self.optional))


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
    spark: SparkSession, layout: Layout, quoted: bool, folder: Path
) -> tuple[DataFrame, list[tuple[str, Column]]]:
    """A frame that has KEY and CORRUPT, and each of the files' columns by name, as text."""
    [path] = literal_paths([folder])
    reader = spark.read.options(columnNameOfCorruptRecord=CORRUPT)
    if layout.schema is not None:
        rows = reader.parquet(path)
        own = [(f.name, rows.schema[f.name].dataType, f.type) for f in layout.schema]
        return rows.withColumn(CORRUPT, F.lit(None)), [(t[0], _as_text(*t)) for t in own]
    if layout.format == "jsonl":
        found = reader.json(path, primitivesAsString=True).columns
        names = places = [name for name in found if not name.startswith("_recmill_")]
        if len(names) > MAX_COLUMNS:
            raise InputError(
                f"The JSON Lines have {len(names):,} keys; the limit is {MAX_COLUMNS:,}."
            )
    else:
        names = list(layout.header)
        places = [f"p{n}" for n in range(len(names))]
    reader = reader.schema(
        T.StructType([T.StructField(p, T.StringType()) for p in [*places, CORRUPT]])
    )
    if layout.format == "jsonl":
        rows = reader.json(path)
    else:
        rows = reader.csv(
            path,
            sep=layout.separator.replace("\\", "\\\\"),
            multiLine=quoted,
            escape='"',
            quote='"' if quoted else "",
            ignoreLeadingWhiteSpace=layout.padded,
            ignoreTrailingWhiteSpace=layout.padded,
            maxCharsPerColumn=MAX_LINE,
        )
    return rows, [(name, col(place)) for name, place in zip(names, places, strict=True)]


def absent(file: Path, wanted: str, names: list[str]) -> InputError:
    return InputError(
        f"{file} has no column {wanted!r}; {suggest(wanted, [name[:40] for name in names[:40]])}\n"
        "If those are not its column names, set `columns`, `separator` or `encoding`."
    )


def _elsewhere(source: Source, wanted: Wanted, name: str) -> bool:
    """Whether any file has the column. JSON Lines have no header, so their text is searched."""
    for file in reversed(list_files(source)):
        if layout := layout_of(source, file, wanted.names):
            if matches(name, [*layout.header, *folder_values(file)]):
                return True
            if layout.format == "jsonl":
                with text_of(source, file) as text:
                    if f'"{name}"' in text.read(MAX_LINE):
                        return True
    return False


def read_text(
    spark: SparkSession,
    source: Source,
    files: dict[Path, str],
    wanted: Wanted,
    scratch: Path,
    sample: int | None = None,
) -> DataFrame | None:
    """All rows of `files`, which maps each to a key, or about `sample` of each; None if empty.

    The frame has `alias(name)` for each wanted column, `file` (the key), `row` (the whole row, to
    show if it is rejected) and `malformed`.
    """
    groups: dict[tuple[Layout, bool, tuple[str, ...]], list[Path]] = defaultdict(list)
    for file, key in files.items():
        if layout := layout_of(source, file, wanted.names):
            staged = scratch / key / "rows"
            values = {n: v for n, v in folder_values(file).items() if matches(n, wanted.names)}
            form = *stage(source, file, layout, staged, sample), tuple(values)
            groups[form].append(file)
            # Spark reads the key and the folders' values from the path, at no cost for each row.
            parts = (
                f"_recmill_{n}=x{value.encode().hex()}" for n, value in enumerate(values.values())
            )
            place = Path(scratch, str(list(groups).index(form)), f"{KEY}={key}", *parts)
            place.parent.mkdir(parents=True, exist_ok=True)
            staged.parent.rename(place)

    frames, found, lacking = [], set(), {}
    for number, ((layout, quoted, folders), group) in enumerate(groups.items()):
        rows, columns = _open(spark, layout, quoted, scratch / str(number))
        whole = F.to_json(F.struct(*(value.alias(name) for name, value in columns)))
        names, chosen = [name for name, _ in columns], {}
        for name in wanted.names:
            own = [columns[n][1] for n in matches(name, names)]
            if len(own) > 1 and layout.header:
                raise InputError(
                    f"{group[0]} has {len(own)} columns named {name!r}; rename the others."
                )
            own = own or [
                F.unhex(F.substr(f"_recmill_{n}", F.lit(2))).cast("string")
                for n in matches(name, folders)
            ]
            if own:
                found.add(name)
            else:
                lacking[name] = absent(group[0], name, names)
                if name in wanted.required:
                    raise lacking[name]
            chosen[alias(name)] = F.coalesce(*own, F.lit(None).cast("string"))
        frames.append(
            rows.select(
                *(value.alias(name) for name, value in chosen.items()),
                F.col(KEY).alias("file"),
                F.coalesce(F.col(CORRUPT), whole).alias("row"),
                F.col(CORRUPT).isNotNull().alias("malformed"),
            )
        )
    for name in sorted(lacking.keys() - found):
        if not _elsewhere(source, wanted, name):
            raise lacking[name]
    return reduce(DataFrame.unionByName, frames) if frames else None
