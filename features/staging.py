"""Putting a file where Spark can read it, in the one form that Spark reads well."""

import shutil
from dataclasses import replace
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from features.layout import PACKED, Layout, explained, lines_of, parquet_of, text_of, too_long
from recmill.config import Source
from recmill.limits import MAX_LINE

CUT = "_cut"
"""A marker beside a copy that lacks the later rows."""
SAMPLE_ROW = 100
"""The characters that a row of a sample is taken to have."""


def _text(source: Source, file: Path, layout: Layout, target: Path, rows: int | None) -> bool:
    """The rows alone, as UTF-8. Returns whether any has a quote, and so may span lines."""
    quoted, size = False, 0
    with text_of(source, file) as text, target.open("w", encoding="utf-8") as copy:
        first = "".join(islice(lines_of(text, file), layout.skip, layout.skip + 1))
        quoted = '"' in first
        copy.write(first)
        while block := text.read(MAX_LINE):
            block += next(lines_of(text, file), "")
            if len(last := block[block.rfind("\n", 0, -1) + 1 :]) > MAX_LINE:
                raise too_long(file, last)
            if rows and (size := size + len(block)) > rows * SAMPLE_ROW:
                copy.write(block[: block.find("\n", len(block) - size + rows * SAMPLE_ROW) + 1])
                (target.parent / CUT).touch()
                return True
            copy.write(block)
            quoted = quoted or '"' in block
    return quoted


def _foreign(kind: pa.DataType) -> bool:
    """Whether Spark would refuse a file with a column of this type."""
    checks = pa.types.is_time, pa.types.is_duration, pa.types.is_float16, pa.types.is_null
    return isinstance(kind, pa.BaseExtensionType) or any(check(kind) for check in checks)


def _parquet(file: Path, layout: Layout, target: Path, rows: int | None) -> None:
    opened = parquet_of(file)
    cut = rows and opened.metadata.num_rows > rows
    if not (cut or any(_foreign(field.type) for field in opened.schema_arrow)):
        if file.suffix not in PACKED:
            return target.symlink_to(file)
        with pa.input_stream(file) as packed, target.open("wb") as unpacked:
            return shutil.copyfileobj(packed, unpacked)
    if cut:
        (target.parent / CUT).touch()
    legacy = any(column.physical_type == "INT96" for column in opened.schema)
    fields = [f.with_type(pa.string()) if _foreign(f.type) else f for f in opened.schema_arrow]
    with pq.ParquetWriter(
        target, pa.schema(fields), use_deprecated_int96_timestamps=legacy
    ) as copy:
        for batch in islice(opened.iter_batches(rows or 2**17), 1 if rows else None):
            columns = [
                [None if v is None else str(v) for v in c.to_pylist()] if _foreign(c.type) else c
                for c in batch.columns
            ]
            copy.write_batch(pa.record_batch(columns, schema=copy.schema))


def stage(
    source: Source, file: Path, layout: Layout, target: Path, rows: int | None = None
) -> tuple[Layout, bool]:
    """Write `target`, with about the first `rows` only if given.

    Returns its layout, and whether it must be read from its start, as its rows may span lines.
    """
    target.parent.mkdir(parents=True)
    with explained(source, file):
        if layout.schema is not None:
            _parquet(file, layout, target, rows)
            return layout, False
        quoted = _text(source, file, layout, target, rows)
    return replace(layout, skip=0), quoted and len(layout.separator) == 1
