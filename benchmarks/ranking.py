"""The default rankers on KuaiRand, through `recmill run`.

The test days are 2022-05-06 to 08, each predicted from earlier days only. Metrics are the mean of
the three, from the predictions table; calibration is over all their rows.
"""

import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from benchmarks.common import Results, example
from recmill import metrics


def scored(home: Path) -> Results:
    results = []
    for model, rows in pd.read_parquet(home / "out" / "predictions").groupby("model"):
        by_day = (
            metrics.summary(d["label"], d["score"], d["user"])
            for _, d in rows.groupby("day", observed=True)
        )
        means = pd.DataFrame(by_day).mean()[["auc", "gauc", "log_loss"]]
        means["calibration"] = metrics.calibration(rows["label"], rows["score"])
        results.append({"ranker": model, **means.round(4)})
    return results


def run() -> Results:
    with TemporaryDirectory() as scratch:
        config = example("kuairand", Path(scratch))
        days = ["--from", "2022-05-06", "--to", "2022-05-08"]
        subprocess.run(
            [sys.executable, "-m", "jobs", "run", "-c", config, *days],
            check=True,
            capture_output=True,
        )
        return scored(Path(scratch) / ".recmill")
