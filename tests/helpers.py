"""Small projects for tests."""

import os
import subprocess
import sys
from datetime import date

import mlflow
import pandas as pd
import pyarrow.parquet as pq
import yaml

from jobs import ingest
from jobs.project import Project
from jobs.runner import run_step
from recmill.config import load
from recmill.steps import DAILY

QUICK = {
    "threads": 1,
    "embeddings": [{"model": "eges", "walks": 5}],
    "rankers": [{"model": "gbdt_lr", "trees": 60}],
    "recall": [],
    "reports": False,
    "gate": {"min_users": 50, "min_positives": 100, "resamples": 100},
}
SHORT = QUICK | {
    "features": {"windows": [2]},
    "training": {"days": 2},
    "graph": {"days": 3},
    "gate": QUICK["gate"] | {"margin": 0.5},
}


def jan(day):
    return date(2024, 1, day)


def project(folder, files=None, events=None, **settings):
    """A project on `files` (names to text or bytes); the log has columns u, i, t unless told."""
    for name, content in (files or {}).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    log = {"path": next(iter(files or ["log"])), "user": "u", "item": "i", "time": "t"}
    config = {"name": "test", "embeddings": [], "events": log | (events or {}), **settings}
    (folder / "recmill.yaml").write_text(yaml.safe_dump(config))
    return reopen(folder)


def reopen(folder):
    return Project(load(folder / "recmill.yaml"))


def edit(folder, **settings):
    path = folder / "recmill.yaml"
    path.write_text(yaml.safe_dump(yaml.safe_load(path.read_text()) | settings))


def clean_events(project):
    """All clean events as (user, item, UTC time, label, context ...), sorted."""
    rows = []
    for output in ingest.events(project, sorted(ingest.parts(project))).values():
        frame = pq.read_table(output.path, partitioning=None).to_pandas()
        frame["time"] = [t.isoformat(" ") for t in pd.to_datetime(frame["time"], unit="us")]
        rows += frame.itertuples(index=False, name=None)
    return sorted(rows)


def run_day(folder, day, steps=DAILY):
    """The daily steps in this process, on the files as they are now."""
    opened = reopen(folder)
    return [run_step(opened, step, day) for step in steps if step.wanted(opened.config)]


def predictions(folder, day):
    return pd.read_parquet(folder / ".recmill" / "out" / "predictions" / f"day={day}")


def lists(folder, day, table="recommendations"):
    return pd.read_parquet(folder / ".recmill" / "out" / table / f"day={day}")


def client(folder):
    uri = f"sqlite:///{folder}/.recmill/mlflow.db"
    mlflow.set_tracking_uri(uri)
    mlflow.set_registry_uri(uri)
    return mlflow.MlflowClient()


def versions(folder, name="shop-ranker"):
    found = client(folder).search_model_versions(f"name = '{name}'")
    return sorted(found, key=lambda version: int(version.version))


def aliases(folder, name="shop-ranker"):
    return {k: int(v) for k, v in client(folder).get_registered_model(name).aliases.items()}


def recmill(*arguments, cwd=None, env=None):
    command = [sys.executable, "-P", "-m", "jobs", *map(str, arguments)]
    return subprocess.run(
        command, cwd=cwd, env=os.environ | (env or {}), capture_output=True, text=True
    )
