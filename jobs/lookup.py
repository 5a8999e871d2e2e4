"""`recmill recommend` and `recmill similar`. They read only the published lists."""

from datetime import date

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from jobs import latest
from jobs.latest import About
from recmill.errors import InputError
from recmill.warehouse import Warehouse


def _day(warehouse: Warehouse, day: date | None) -> str:
    if day and warehouse.public("recommendations", day).exists():
        return str(day)
    if not day and (current := latest.lists(warehouse)):
        return str(current["day"])
    raise InputError(
        f"No lists are published{f' for {day}' if day else ''}; `recmill run` makes them."
    )


def _rows(warehouse: Warehouse, table: str, day: str, key: str, value: str) -> pa.Table:
    """Not through `pq.read_table`, whose filters import pandas and take a second longer."""
    with pq.ParquetFile(warehouse.public(table, day)) as file:
        ranges = (
            file.metadata.row_group(n).column(0).statistics for n in range(file.num_row_groups)
        )
        groups = [
            n for n, s in enumerate(ranges) if not s or not s.has_min_max or s.min <= value <= s.max
        ]
        rows = file.read_row_groups(groups)
    return rows.filter(pc.equal(rows[key], value)).drop_columns(key)


def for_user(warehouse: Warehouse, user: str, day: date | None) -> tuple[str, pa.Table]:
    """A heading, and the list."""
    shown = _day(warehouse, day)
    if not len(rows := _rows(warehouse, "recommendations", shown, "user", user)):
        popular = pq.ParquetFile(warehouse.public("popular", shown)).read()
        return f"{user} has no list of {shown}, so this is the popular one", popular
    ranker = About.of(warehouse.public("recommendations", shown)).ranker
    order = f"{ranker['model']}, version {ranker['version']}" if ranker else "the merge alone"
    return f"For {user}, from events through {shown}, ranked by {order}", rows


def for_item(warehouse: Warehouse, item: str, day: date | None) -> tuple[str, pa.Table]:
    shown = _day(warehouse, day)
    if not len(rows := _rows(warehouse, "similar", shown, "source", item)):
        raise InputError(f"The lists of {shown} know no item {item!r}.")
    return f"Similar to {item}, from events through {shown}", rows


def shown(heading: str, rows: pa.Table) -> str:
    found = rows.to_pylist()
    width = max([4, *(len(row["item"]) for row in found)])
    lines = [
        f"{r['rank']:>4}  {r['item']:<{width}}  {r['score']:>8.4f}  {r['channel']}" for r in found
    ]
    return "\n".join([heading, f"rank  {'item':<{width}}     score  channel", *lines])
