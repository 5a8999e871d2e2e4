"""Every ranker on KuaiRand with default settings, and the default two with a warm start.

The test days are 2022-05-06 to 08, each predicted from earlier days only, through
`recmill compare`. Figures are means of the three. The warm starts continue from Monday, 05-02.
"""

import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from benchmarks.common import Results, example
from recmill.config import load
from recmill.registry import Registry

DAYS = ["2022-05-06", "2022-05-07", "2022-05-08"]
SHOWN = {
    "auc": 4,
    "gauc": 4,
    "log_loss": 4,
    "train_seconds": 1,
    "rows_per_second": -3,
    "megabytes": 1,
}


def _compare(config: Path, rankers: list[str]) -> None:
    for day in DAYS:
        command = [sys.executable, "-m", "jobs", "compare", "-c", str(config), "--day", day]
        subprocess.run([*command, *rankers], check=True, capture_output=True)


def _means(config: Path) -> Results:
    runs = Registry(load(config), "ranker").runs("tags.command = 'compare'")
    found = pd.DataFrame(run.data.metrics | {"ranker": run.data.tags["model"]} for run in runs)
    means = found.groupby("ranker")[list(SHOWN)].mean().sort_values("auc", ascending=False)
    return list(means.round(SHOWN).reset_index().to_dict("records"))


def run() -> Results:
    with TemporaryDirectory() as scratch:
        _compare(example("kuairand", Path(scratch)), ["all"])
        warm = [f"{{model: {name}, name: {name}-warm}}" for name in ("gbdt_lr", "wide_deep")]
        config = example("kuairand", Path(scratch), training={"warm_start": "monday"})
        _compare(config, warm)
        return _means(config)
