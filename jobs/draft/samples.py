"""The first rows of a user's files as text, and what kind of values each column has."""

import json
import re
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd

from features import layout
from features.layout import Layout
from recmill.config import Source
from recmill.errors import InputError

ROWS = 60_000
CELLS = 2_000_000
FILES = 4
NUMBER = r"[-+]?[\d.,]*\d([eE][-+]?\d+)?"
DATE = (
    r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{2,4})([ T,].*)?"
    r"|(19|20)\d\d[01]\d[0-3]\d(\d{4}|\d{6})?"
)
EPOCH = r"([7-9]\d{8}|1\d{9})(\d{3}){0,3}(\.\d+)?"
TRUE, FALSE = r"1([.,]0+)?|true|yes|t|y", r"0([.,]0+)?|false|no|f|n"
MISSING = ["", "na", "n/a", "nan", "null", "none", "\\n"]


def words(name: str) -> set[str]:
    """Of a column's name: `playTimeMs` and `play_time_ms` have the same."""
    found = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())
    return {*found, *(word.removesuffix("s") for word in found)}


def filled(column: pd.Series) -> pd.Series:
    return column[~column.str.lower().isin(MISSING)]


def looks_like(pattern: str, column: pd.Series, share: float = 0.98) -> bool:
    values = filled(column)[:5000]
    return bool(values.size and values.str.fullmatch(pattern, case=False).mean() >= share)


def numbers(column: pd.Series) -> pd.Series:
    return pd.to_numeric(column.str.replace(",", "."), errors="coerce")


def is_flag(column: pd.Series) -> bool:
    return looks_like(f"{TRUE}|{FALSE}", column)


def _text(value: Any) -> str:
    if isinstance(value, list | dict):
        return json.dumps(value, default=str)
    whole = isinstance(value, float) and value.is_integer()
    return "" if value is None else str(int(value) if whole else value).strip()


def _rows(source: Source, file: Path, found: Layout, limit: int) -> pd.DataFrame:
    limit = min(limit, CELLS // max(len(found.header), 1))
    if found.schema is not None:
        batches = islice(layout.parquet_of(file).iter_batches(limit), 1)
        frame = pd.concat([b.to_pandas().astype(object) for b in batches] or [pd.DataFrame()])
        return frame.where(frame.notna(), None).map(
            lambda v: _text(v.tolist() if hasattr(v, "tolist") else v)
        )
    with layout.text_of(source, file) as text:
        lines = islice(layout.lines_of(text, file), found.skip, None)
        if found.format == "jsonl":
            try:
                objects = [json.loads(line) for line in islice(lines, limit) if line.strip()]
                return pd.DataFrame([{k: _text(v) for k, v in own.items()} for own in objects])
            except (json.JSONDecodeError, AttributeError):
                raise InputError(f"{file} does not have one JSON object on each line.") from None
        rows = (row for _, row in islice(layout.rows_of(lines, found.separator), limit))
        whole = [[cell.strip() for cell in row] for row in rows if len(row) == len(found.header)]
    frame = pd.DataFrame(whole, columns=[name.strip() for name in found.header], dtype=object)
    return frame.loc[:, ~frame.columns.duplicated() & (frame.columns != "")]


@dataclass(frozen=True)
class Sample:
    path: Path
    rows: pd.DataFrame
    settings: dict[str, Any]
    """What the config must say for the files to be read so. With no header, it has `columns`."""

    @classmethod
    def of(cls, path: Path, encoding: str) -> "Sample":
        source, parts = Source(path=path, encoding=encoding), []
        settings: dict[str, Any] = {} if encoding == "utf-8" else {"encoding": encoding}
        files = layout.list_files(source)
        for file in (files := files[:: -(len(files) // FILES or 1)]):
            found = layout.layout_of(source, file)
            if found and found.separator and not source.columns:
                values = pd.Series(found.header, dtype=object).str.strip()
                # A header has no number or date, save perhaps a few among many names.
                if values.str.fullmatch(f"{NUMBER}|{DATE}").mean() >= 0.2:
                    settings["columns"] = [f"column{n + 1}" for n in range(values.size)]
                    source = source.model_copy(update=settings)
                    found = layout.layout_of(source, file)
            if found:
                with layout.explained(source, file):
                    rows = _rows(source, file, found, ROWS // len(files))
                folders = layout.folder_values(file)
                parts.append(rows.assign(**{k: v for k, v in folders.items() if k not in rows}))
        if not sum(map(len, parts)):
            raise InputError(f"{path} has no rows.")
        return cls(path, pd.concat(parts[::-1], ignore_index=True).fillna(""), settings)

    def name(self, column: str, role: str) -> str:
        """In a file with no header, a column is named after its role."""
        if "columns" not in self.settings:
            return column
        self.rows.rename(columns={column: role}, inplace=True)
        self.settings["columns"] = list(self.rows.columns)
        return role
