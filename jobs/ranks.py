"""The state of channel ranks and long-term trends, for rankers that learn from candidates."""

from collections.abc import Iterable
from datetime import date
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from jobs import channels
from jobs.project import Project, once
from models.recall.log import Log
from models.recall.merge import Candidates
from recmill.warehouse import Output, fingerprint

FILE = "candidates.parquet"
WINDOWS = {"3d": 3, "14d": 14, "60d": 60, "ever": np.inf}


def _schema(names: Iterable[str]) -> pa.Schema:
    ranks = {f"rank:{name}": pa.int32() for name in ["merged", *names]}
    return pa.schema({"user": pa.string(), "item": pa.string()} | ranks)


def table(log: Log, users: NDArray, found: Candidates, names: Iterable[str]) -> pa.Table:
    """Candidates as `models.runtime.ranks` reads them, from a file or from the rows to score."""
    ids = log.users.take(users[found.owner]), log.items.take(found.item)
    return pa.table([*ids, *found.rank_columns], schema=_schema(names))


@once
def digest(project: Project, day: date) -> str:
    found = channels.proposals(project, day) if channels.history(project, day) else {}
    lists = [(name, output.digest) for name, output in found.items()]
    return fingerprint(channels.log_digest(project, day), project.schema.channels, lists)


def _items(log: Log | None) -> pa.Table:
    names = ["item", "age", *WINDOWS]
    if log is None:
        return pa.table([pa.array([], pa.string()), *[np.empty(0)] * (len(names) - 1)], names)
    tried = len(log.known_for)
    fans = (log.fans(days)[:tried] for days in WINDOWS.values())
    return pa.table([log.items[:tried], log.known_for, *fans], names)


def folder_of(project: Project, day: date) -> Path:
    names = project.schema.channels

    def build(folder: Path) -> Output:
        log = channels.log_of(project, day) if channels.history(project, day) else None
        pq.write_table(_items(log), folder / "items.parquet")
        with pq.ParquetWriter(folder / FILE, _schema(names)) as writer:
            if log:
                outputs = channels.proposals(project, day)
                recent = channels.recent_users(project, log)
                for users, found in channels.merged(outputs, "users", recent, log):
                    writer.write_table(table(log, users, found, names))
        return Output(folder)

    return project.warehouse.ensure("ranks", day, digest(project, day), build).path
