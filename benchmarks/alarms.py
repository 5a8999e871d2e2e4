"""The monitor on every day of the real logs, and whether it would notice half of a day's rows gone.

Features are the defaults, but without embeddings or candidates, which no check looks at.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.common import Results, example
from jobs import ingest, monitor, state
from jobs.project import Project
from recmill import checks
from recmill.config import load
from recmill.days import shift, window


def measure(name: str, folder: Path) -> Results:
    project = Project(load(example(name, folder, embeddings=[], recall=[])))
    days = sorted(ingest.parts(project))
    state.prepare(project, [shift(day, -1) for day in days])
    alarms = [f"{day}: {faults}" for day in days if (faults := monitor.faults(project, day))]
    totals, noticed = {d: o.meta for d, o in ingest.events(project, days[1:]).items()}, []
    for day, own in list(totals.items())[7:]:
        earlier = {
            d: totals[d]["rows"] for d in window(shift(day, -1), monitor.TOTALS_DAYS) if d in totals
        }
        noticed.append(bool(checks.volume(day, own["rows"] // 2, own["users"], earlier)))
    found = {
        "days": len(days),
        "halving noticed": f"{np.mean(noticed):.0%}",
        "alarms": "\n".join(alarms),
    }
    return [{"log": name, **found}]


def run() -> Results:
    results = []
    for name in ("kuairand", "movietweetings", "retail"):
        with TemporaryDirectory() as scratch:
            results += measure(name, Path(scratch))
    return results
