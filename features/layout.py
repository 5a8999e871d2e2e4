"""A user's files: which there are, and where each has its columns. It needs no Spark."""

import csv
import errno
import glob
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any
from urllib.parse import unquote
from zipfile import BadZipFile

import pyarrow as pa
import pyarrow.parquet as pq

from recmill.config import Source
from recmill.errors import InputError, NoFiles
from recmill.limits import MAX_COLUMNS, MAX_LINE

SEPARATORS = [",", "\t", ";", "::", "|"]
PACKED = (".gz", ".bz2", ".zst")
ENDINGS = {".parquet": "parquet", ".pq": "parquet", ".xlsx": "xlsx"} | dict.fromkeys(
    [".json", ".jsonl", ".ndjson"], "jsonl"
)
UNREAD = (".xls", ".ods", ".numbers", ".zip", ".xz", ".orc", ".avro")
HEAD = 50
"""The header is within so many lines."""
csv.field_size_limit(MAX_LINE)


def list_files(source: Source) -> list[Path]:
    """The source's files. Hidden ones, markers such as `_SUCCESS` and locks are left out."""
    exact = source.path.exists()
    matches = [source.path] if exact else map(Path, glob.glob(str(source.path), recursive=True))  # noqa: PTH207
    files = set()
    for match in matches:
        for file in match.rglob("*") if match.is_dir() else [match]:
            parts = file.relative_to(match.parent).parts[1 if exact or match.is_dir() else 0 :]
            if file.is_file() and not any(part.startswith((".", "_", "~$")) for part in parts):
                files.add(file)
    if not files:
        raise NoFiles(f"{source.path}: no such file, or no files in it. Check `path`.")
    return sorted(files)


def folder_values(file: Path) -> dict[str, str]:
    """The columns that folders such as `dt=2024-01-31` stand for."""
    pairs = (map(unquote, part.split("=", 1)) for part in file.parent.parts if "=" in part)
    return {name: value.replace("__HIVE_DEFAULT_PARTITION__", "") for name, value in pairs}


def plain(name: str) -> str:
    """What two spellings of one header have in common."""
    return re.sub(r"[\s._-]", "", unicodedata.normalize("NFKC", name).casefold())


def matches(wanted: str, names: Sequence[str]) -> list[int]:
    """By exact name, or else ignoring letter case, spaces, dots and dashes."""
    exact = [n for n, name in enumerate(names) if name == wanted]
    return exact or [n for n, name in enumerate(names) if plain(name) == plain(wanted)]


@dataclass(frozen=True)
class Layout:
    """What files must share to be read together. JSON Lines have no header."""

    format: str
    header: tuple[str, ...] = ()
    separator: str = ""
    padded: bool = False
    """If a space follows each separator in the header, outer spaces are no part of a value."""
    skip: int = 0
    """The lines before the first row."""
    schema: pa.Schema | None = None


@contextmanager
def explained(source: Source, file: Path) -> Iterator[None]:
    try:
        yield
    except UnicodeError as error:
        at = getattr(error, "start", 0)
        near = getattr(error, "object", b"")[max(at - 20, 0) : at + 20]
        raise InputError(
            f"{file} has bytes that are not {source.encoding}, in {near!r}. Save it as CSV UTF-8,"
            " or set `encoding`: Excel's CSV is often cp1252, and its Unicode text is utf-16."
        ) from None
    except (OSError, EOFError, LookupError, csv.Error, BadZipFile, pa.ArrowException) as error:
        if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
            raise  # Of our copy, and no fault of the file's.
        raise InputError(f"{file} cannot be read: {error}") from None


def kind_of(source: Source, file: Path) -> str:
    ending = Path(file.stem if file.suffix in PACKED else file.name).suffix.lower()
    if ending in UNREAD and not source.format:
        raise InputError(f"{file}: {ending} files are not read. Save it as CSV, .xlsx or Parquet.")
    return source.format or ENDINGS.get(ending, "csv")


def parquet_of(file: Path) -> pq.ParquetFile:
    return pq.ParquetFile(
        pa.BufferReader(pa.input_stream(file).read()) if file.suffix in PACKED else file
    )


def _cell(cell: Any) -> Any:
    value = cell.value
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    # Excel holds the id 007 as 7, with a format that shows the zeros.
    zeros = type(value) is int and re.fullmatch("00+", cell.number_format or "")
    return str(value).zfill(len(cell.number_format)) if zeros else value


def _sheet(source: Source, file: Path) -> IO[str]:
    from openpyxl import load_workbook

    text = TemporaryFile("w+", encoding="utf-8")  # noqa: SIM115
    with file.open("rb") as stream:
        book = load_workbook(stream, read_only=True, data_only=True)
        if source.sheet and source.sheet not in book.sheetnames:
            raise InputError(f"{file} has no `sheet` {source.sheet!r}, only {book.sheetnames}.")
        sheet: Any = book[source.sheet] if source.sheet else book.worksheets[0]
        sheet.reset_dimensions()  # What a file says of its own size is often wrong.
        writer = csv.writer(text, lineterminator="\n")
        rows = (list(map(_cell, row)) for row in sheet.iter_rows())
        head = list(islice(rows, HEAD))
        width = max((n for row in head for n, v in enumerate(row, 1) if v is not None), default=0)
        for part in (head, rows):
            writer.writerows((row + [None] * width)[:width] for row in part)
    text.seek(0)
    return text


def text_of(source: Source, file: Path) -> IO[str]:
    """Unpacked and decoded, with one kind of line end. A workbook's sheet comes as CSV."""
    if kind_of(source, file) == "xlsx":
        return _sheet(source, file)
    return io.TextIOWrapper(pa.input_stream(file), source.encoding)


def too_long(file: Path, line: str) -> InputError:
    return InputError(
        f"{file} has a line of over {MAX_LINE:,} characters, which is the limit: {line[:60]!r}..."
        " Shorten it, or leave its longest column out of the export."
    )


def lines_of(text: IO[str], file: Path) -> Iterator[str]:
    while line := text.readline(MAX_LINE + 1):
        if len(line) > MAX_LINE:
            raise too_long(file, line)
        yield line.lstrip("\ufeff")


def rows_of(lines: Iterable[str], separator: str) -> Iterator[tuple[int, list[str]]]:
    """Each row that is not empty, and how many lines have been read with it."""
    if len(separator) > 1:
        rows: Any = enumerate((line.rstrip("\n").split(separator) for line in lines), 1)
    else:
        reader = csv.reader(lines, delimiter=separator)
        rows = ((reader.line_num, row) for row in reader)
    return ((end, row) for end, row in rows if any(map(str.strip, row)))


def _delimited(source: Source, lines: list[str], needed: Sequence[str]) -> Layout | None:
    """The header is the first row with most of the needed names, or else the first full row."""
    wanted, best = set(map(plain, needed)), list[tuple[tuple[int, ...], Layout]]()
    for separator in [source.separator] if source.separator else SEPARATORS:
        if not (rows := list(rows_of(lines, separator))):
            return None
        [(width, alike)] = Counter(len(row) for _, row in reversed(rows)).most_common(1)
        for end, row in rows:
            cells = [cell.strip(' "') for cell in row]
            named = len(wanted.intersection(map(plain, cells)))
            full = width > 1 and 2 * sum(map(bool, cells)) > width and len(row) >= width
            if source.columns:  # A row that has these very names is a header after all.
                given = list(map(plain, cells)) == list(map(plain, source.columns))
                layout = Layout("csv", tuple(source.columns), separator, skip=end * given)
                best.append(((given, width == len(source.columns), alike, width, 0), layout))
            else:
                padded = len(row) > 1 and all(cell[:1] == " " for cell in row[1:])
                layout = Layout("csv", tuple(cells if padded else row), separator, padded, end)
                best.append(((named, full, alike, width, -end), layout))
    return max(best, key=lambda pair: pair[0])[1]


def layout_of(source: Source, file: Path, needed: Sequence[str] = ()) -> Layout | None:
    """None for a file with nothing in it."""
    with explained(source, file):
        if not file.stat().st_size:
            return None
        if (kind := kind_of(source, file)) == "parquet":
            schema = parquet_of(file).schema_arrow.remove_metadata()
            layout: Layout | None = Layout(kind, tuple(schema.names), schema=schema)
        else:
            with text_of(source, file) as text:
                lines = list(islice(lines_of(text, file), HEAD))
            if not (start := "".join(lines).lstrip()):
                return None
            if "\0" in start[:100]:
                raise InputError(
                    f"{file} is not {source.encoding} text. Set `encoding` or `format`."
                )
            if kind == "jsonl" and start[0] == "[":
                raise InputError(f"{file} is one JSON array. Save it with one object on each line.")
            own = source.model_copy(update={"separator": ","}) if kind == "xlsx" else source
            layout = Layout(kind) if kind == "jsonl" else _delimited(own, lines, needed)
    if layout and len(layout.header) > MAX_COLUMNS:
        raise InputError(
            f"{file} has {len(layout.header):,} columns, and the limit is {MAX_COLUMNS:,}. Export"
            " only those that the config names."
        )
    return layout
