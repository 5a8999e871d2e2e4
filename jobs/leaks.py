"""The guard against a column that gives the label away."""

from datetime import date
from pathlib import Path

from jobs import features
from jobs.project import Project
from recmill.checks import gives_away
from recmill.errors import InputError
from recmill.warehouse import Output, fingerprint

DAYS = 4
ROWS = 50_000


def check(project: Project, last: date, rows: list[Output]) -> None:
    """`rows` are of the training days, which end with `last`."""
    schema, used = project.schema, rows[-DAYS:]

    def build(folder: Path) -> Output:
        table, found = features.at_most(used, ROWS, 0), {}
        for name in schema.categorical + schema.numeric + schema.multi:
            values = table[name].to_pandas()
            values = (
                values.str.join("|") if name in schema.multi and values.notna().any() else values
            )
            found[name] = gives_away(values.to_numpy(), table["label"].to_numpy())
        return Output(folder, meta=found)

    found = project.warehouse.ensure(
        "leaks", last, fingerprint([o.digest for o in used]), build
    ).meta
    if leaks := {
        n: how for n, how in found.items() if how and n not in project.config.monitor.allow
    }:
        listed = "".join(f"\n  {name}: {how}" for name, how in leaks.items())
        raise InputError(
            f"These columns all but give the label away:{listed}\nMost likely they are known only"
            " after the item was shown, so take them out of the config. If one really is known"
            " before, list it under `monitor.allow`."
        )
