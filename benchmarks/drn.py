"""DRN's true click rate over a week after a shift in tastes, with minor updates and frozen.

`recmill shop drn --shift` on the demo's shop, without embeddings. Each seed has its own shift,
network and visits.
"""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.common import Results
from jobs.online.drn_loop import loop
from jobs.online.shop import DAYS, MARK
from jobs.project import Project
from recmill.config import load
from recmill.simulator import simulate

EVENTS, SEEDS = 100_000, range(1, 5)


def run() -> Results:
    shop, rows = simulate(EVENTS, DAYS), []
    with TemporaryDirectory() as scratch:
        (Path(scratch) / MARK).write_text(str(EVENTS))
        for seed in SEEDS:
            shutil.rmtree(Path(scratch) / "events", ignore_errors=True)
            config = load(shop.write(Path(scratch), embeddings=[], seed=seed))
            live, frozen = loop(Project(config), 7, 7, True).metrics.values()
            rows.append(
                {
                    "seed": seed,
                    "minor updates": round(live, 4),
                    "frozen": round(frozen, 4),
                    "gain": f"{live / frozen - 1:+.1%}",
                }
            )
    return rows
