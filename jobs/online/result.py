"""An analysis as the terminal, the daily page and MLflow show it."""

import math
from dataclasses import asdict, dataclass, field
from datetime import date

from rich.box import SIMPLE
from rich.console import Console
from rich.table import Table

from recmill.experiments import Estimate
from recmill.warehouse import fingerprint


@dataclass(frozen=True)
class Result:
    title: str
    tone: str
    """`good`, `plain` or `bad`."""
    decision: str
    rows: list[dict[str, str]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    metrics: dict[str, float] = field(default_factory=dict)

    def show(self) -> None:
        console = Console(markup=False, highlight=False, emoji=False, width=120)
        console.print(self.title)
        if self.rows:
            table = Table(*self.rows[0], box=SIMPLE)
            for row in self.rows:
                table.add_row(*row.values())
            console.print(table)
        console.print("\n".join(self.notes), end="\n\n" * bool(self.notes))
        console.print(self.decision, style="bold", end="\n\n")

    def digest(self, day: date) -> str:
        return fingerprint(day, asdict(self))


def number(value: float, form: str = ",.4g") -> str:
    form = ",.0f" if form == ",.4g" and abs(value) >= 1000 else form
    return format(value, form) if math.isfinite(value) else "\N{EN DASH}"


def interval(found: Estimate, form: str = "+.1%") -> str:
    known = math.isfinite(found.low)
    return f"{number(found.low, form)} to {number(found.high, form)}" if known else "too few"


def logged(name: str, found: Estimate) -> dict[str, float]:
    return {name: found.value, f"{name}_low": found.low, f"{name}_high": found.high}
