"""Registered versions of KuaiRand's 2022-05-05, through `mlflow.pyfunc`, from raw ids.

A request is one user with 500 items. In bulk, 2,000 users have 500 items each; the first such
call compiles the trees.
"""

from datetime import date
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import mlflow
import numpy as np
import pandas as pd

from benchmarks.common import Results, data, example, timed
from jobs.project import Project
from jobs.runner import run_days
from recmill.config import load
from recmill.registry import Registry


def measured(uri: str) -> dict[str, float]:
    log, rng = pd.read_csv(data("kuairand") / "log.csv.gz", dtype=str), np.random.default_rng(0)
    users = rng.choice(log["user_id"].unique(), 2000, replace=False)
    rows = pd.DataFrame({"user": users.repeat(500), "item": rng.choice(log["video_id"], 10**6)})
    model = mlflow.pyfunc.load_model(uri)
    requests = [timed(partial(model.predict, rows[n : n + 500]))[1] for n in range(0, 50_000, 500)]
    first, second = (len(rows) / timed(partial(model.predict, rows))[1] for _ in range(2))
    return {
        "500 candidates, median ms": round(1000 * float(np.median(requests)), 1),
        "rows/s in bulk, first call": round(first),
        "second call": round(second),
    }


def run() -> Results:
    with TemporaryDirectory() as scratch:
        config = load(example("kuairand", Path(scratch), recall=[], reports=False))
        run_days(Project(config), [date(2022, 5, 5)])
        registry = Registry(config, "ranker")
        return [{"model": v.tags["model"]} | measured(registry.uri(v)) for v in registry.versions()]
