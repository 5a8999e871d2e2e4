"""`python -m benchmarks [NAME ...]`: print each benchmark's table, and save all of them as JSON."""

import json
import sys
from importlib import import_module

from rich.console import Console
from rich.table import Table

from benchmarks.common import ROOT
from jobs.isolation import tune_libraries
from recmill.errors import Skip

NAMES = [
    "training",
    "networks",
    "gpu",
    "trees",
    "walks",
    "big_graph",
    "metrics",
    "features",
    "item_cf",
    "scoring",
    "ranking",
    "ranker_checks",
    "cold_items",
    "lists",
    "channels",
    "neighbours",
    "alarms",
    "ab_tests",
    "interleaving",
    "bandits",
    "drn",
    "whole_day",
]


def main(names: list[str]) -> None:
    if unknown := set(names) - set(NAMES):
        sys.exit(f"No benchmark {', '.join(unknown)}; choose from {', '.join(NAMES)}.")
    console, saved = Console(width=130), {}
    for name in names or NAMES:
        module = import_module(f"benchmarks.{name}")
        console.print(f"Running {name} ...")
        try:
            saved[name] = rows = module.run()
        except Skip as reason:
            console.print(f"Skipped: {reason}")
            continue
        columns = list(dict.fromkeys(key for row in rows for key in row))
        table = Table(*columns, title=str(module.__doc__).splitlines()[0])
        for row in rows:
            table.add_row(*(str(row.get(column, "")) for column in columns))
        console.print(table)
        (ROOT / "build").mkdir(exist_ok=True)
        (ROOT / "build" / "benchmarks.json").write_text(json.dumps(saved, indent=2))


if __name__ == "__main__":
    tune_libraries()  # As the command does.
    main(sys.argv[1:])
