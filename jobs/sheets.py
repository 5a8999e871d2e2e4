"""Reading the small tables that a command is handed: predictions, and filled review sheets."""

from collections.abc import Sequence
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
import pandas as pd
import pyarrow as pa

from features.layout import Layout, layout_of
from recmill.config import Source
from recmill.errors import InputError
from recmill.options import suggest

TRUTH = {"true": "1", "yes": "1", "false": "0", "no": "0"}


def table_in(file: Path, needed: Sequence[str] = ()) -> pd.DataFrame:
    """Text stays text, so that 007 is not 7. Headers lose their case and outer spaces."""
    try:
        if file.is_dir() or file.suffix in (".parquet", ".pq"):
            frame = pd.read_parquet(file)
        elif file.suffix == ".xlsx":
            frame = pd.read_excel(file, dtype=str, keep_default_na=False)
        elif {".jsonl", ".ndjson", ".json"} & set(file.suffixes):
            frame = pd.read_json(
                file, lines=True, dtype=False, convert_dates=False, precise_float=True
            )
        else:
            found = layout_of(Source(path=file), file, needed) or Layout(
                "csv", separator=",", skip=1
            )
            frame = pd.read_csv(
                file,
                sep=found.separator,
                skiprows=found.skip - 1,
                dtype=str,
                keep_default_na=False,
                encoding="utf-8-sig",
                skipinitialspace=True,
            )
    except UnicodeError:
        raise InputError(f"{file} is not UTF-8 text. Save it as CSV UTF-8.") from None
    except (OSError, ValueError, BadZipFile, pa.ArrowException) as error:
        raise InputError(f"{file} cannot be read: {error}") from None
    frame = frame[(frame.notna() & (frame != "")).any(axis=1)]
    frame = frame.rename(columns=lambda name: str(name).strip().casefold())
    if (twice := frame.columns[frame.columns.duplicated()]).size:
        raise InputError(f"{file} has two columns named {twice[0]!r}.")
    return frame


def column_in(file: Path, frame: pd.DataFrame, name: str, option: str) -> pd.Series:
    if name.casefold() not in frame:
        hint = suggest(name.casefold(), [own[:40] for own in frame.columns[:40]])
        raise InputError(f"{file} has no column {name!r} ({option}); {hint}")
    return frame[name.casefold()]


def numbers_in(file: Path, column: pd.Series) -> pd.Series:
    """NaN for an empty cell. A comma is a decimal one."""
    text = column.astype(str).str.strip().str.lower().replace(TRUTH)
    commas = text[text.str.contains(",")]
    if commas.size and commas.str.fullmatch(r"-?[1-9]\d{0,2},\d{3}").all():
        raise InputError(
            f"{file}: {column.name} has {commas.iloc[0]!r}, whose comma may mark thousands or"
            " decimals. Save it with decimal points and no grouping."
        )
    text = text.str.replace(",", ".")
    found = column if column.dtype.kind in "fiu" else pd.to_numeric(text, errors="coerce")
    if (bad := ~np.isfinite(found) & column.notna() & (text != "")).any():
        raise InputError(
            f"{file}: {column.name} has {column[bad].iloc[0]!r}, which is not a number."
        )
    return found.astype(float)
