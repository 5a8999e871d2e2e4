"""Rejected rows: where they are kept, and when they stop a run."""

from collections.abc import Mapping
from pathlib import Path

import pyarrow.parquet as pq

from features.intake import REJECTED, rows_of
from jobs.project import log
from recmill.errors import InputError
from recmill.warehouse import Output, Warehouse, replacing


def _rows(output: Output, kind: str) -> int:
    return sum(entry["rows"] for entry in output.meta[kind].values())


def publish(path: Path, file: Path, output: Output) -> None:
    """Put the file's rejected rows where users can read them, in place of earlier ones."""
    if not output.meta[REJECTED]:
        path.unlink(missing_ok=True)
        return
    rows = pq.read_table(rows_of(output, REJECTED), columns=["reason", "row"], partitioning=None)
    with replacing(path) as draft:
        pq.write_table(rows, draft)
    log.warning("%s", _account(path, file, output))


def _account(path: Path, file: Path, output: Output) -> str:
    lost = _rows(output, REJECTED)
    total = lost + _rows(output, "parts")
    lines = [f"{file}: {lost:,} of {total:,} rows ({lost / total:.1%}) were rejected."]
    for reason, entry in sorted(output.meta[REJECTED].items(), key=lambda e: -e[1]["rows"]):
        lines.append(f"  {entry['rows']:,}: {reason}, as in {entry['example']!r}")
    return "\n".join([*lines, f"  They are kept in {path}"])


def check(warehouse: Warehouse, kind: str, files: Mapping[Path, Output], limit: float) -> None:
    """Stop if files lose more than the limit, each judged alone so history cannot hide it.

    Files so small that together they lose less than that share of an average day are let pass.
    """
    lost = {file: _rows(output, REJECTED) for file, output in files.items()}
    total = {file: lost[file] + _rows(output, "parts") for file, output in files.items()}
    bad = [file for file in files if lost[file] > limit * total[file]]
    days = {day for output in files.values() for day in output.meta["parts"]}
    if sum(lost[file] for file in bad) > limit * sum(total.values()) / max(len(days), 1):
        worst = max(bad, key=lost.__getitem__)
        others = f" {len(bad) - 1} more files are over it too." if len(bad) > 1 else ""
        account = _account(warehouse.rejected(worst, kind), worst, files[worst])
        raise InputError(
            f"{account}\nThe limit is {limit:.1%}.{others} Mend"
            " the file or config, leave such rows out with `where`, or raise `events.max_rejected`."
        )


def count(files: Mapping[Path, Output]) -> int:
    return sum(_rows(output, REJECTED) for output in files.values())
