"""Step `load_redis`: what `latest.json` points to, and the champion snapshots, as Redis hashes.

They are filled under other names and renamed in one transaction, so a reader sees the old or the
new, whole.
"""

import json
from collections.abc import Iterator
from datetime import date
from itertools import groupby, islice
from operator import itemgetter
from pathlib import Path
from typing import Any

import mlflow
import pyarrow.parquet as pq
import redis

from jobs import latest
from jobs.latest import About
from jobs.project import Project, log
from recmill import forgotten
from recmill.credentials import expanded
from recmill.errors import InputError, Skip
from recmill.registry import Registry
from recmill.warehouse import fingerprint

AT_ONCE = 1000
SHOWN = ("item", "score", "channel", "propensity")
Fields = Iterator[tuple[Any, Any]]


def _lists(file: Path, key: str | None) -> Fields:
    """Each list as JSON. The one that has no key is under the empty name."""
    with pq.ParquetFile(file) as opened:
        rows = (row for batch in opened.iter_batches() for row in batch.to_pylist())
        for name, own in groupby(rows, itemgetter(key) if key else lambda row: ""):
            yield (
                name,
                json.dumps([{n: row[n] for n in SHOWN if row.get(n) is not None} for row in own]),
            )


def _vectors(uri: str) -> Fields:
    model = mlflow.pyfunc.load_model(uri).unwrap_python_model()
    yield from zip(model.items, (v.astype("<f4").tobytes() for v in model.vectors), strict=True)


def _switch(client: redis.Redis, prefix: str, tables: dict[str, Fields], about: dict) -> None:
    before = json.loads(client.get(f"{prefix}:about") or "{}")
    held = [f"{prefix}:{name}" for name in before.get("tables", [])]
    if before.get("fingerprint") == about["fingerprint"] and client.exists(*held) == len(held):
        log.info("Redis holds the lists of %s already", about["day"])
        return
    filled = []
    for name, fields in tables.items():
        client.unlink(f"{prefix}:loading:{name}")
        while part := dict(islice(fields, AT_ONCE)):
            client.hset(f"{prefix}:loading:{name}", mapping=part)
        if client.exists(f"{prefix}:loading:{name}"):
            filled.append(name)
    with client.pipeline(transaction=True) as switch:
        switch.unlink(f"{prefix}:about", *held)  # RENAME would free them while readers wait.
        for name in filled:
            switch.rename(f"{prefix}:loading:{name}", f"{prefix}:{name}")
        switch.set(f"{prefix}:about", json.dumps(about | {"tables": filled}))
        switch.execute()
    log.info("Redis holds the lists of %s", about["day"])


def run(project: Project, day: date | None = None) -> None:
    """Whatever the day, so that a backfill does not rewind it."""
    config, warehouse = project.config, project.warehouse
    with warehouse.lock("redis"):
        if not (current := latest.lists(warehouse)):
            raise Skip("no lists are published")
        keys = {"recommendations": "user", "similar": "source", "popular": None}
        tables = {t: _lists(warehouse.public(t, current["day"]), key) for t, key in keys.items()}
        snapshots = {}
        for name in project.schema.embeddings:
            registry = Registry(config, name)
            if version := registry.aliased("champion"):
                snapshots[name] = registry.uri(version)
                tables[f"vectors:{name}"] = _vectors(snapshots[name])
        lists = About.of(warehouse.public("recommendations", current["day"]))
        about = {"day": lists.day, "ranker": lists.ranker, "vectors": snapshots}
        about["fingerprint"] = fingerprint(lists.fingerprint, about, forgotten.hashes(warehouse))
        try:
            client = redis.Redis.from_url(expanded(str(config.redis.url)))
        except ValueError as error:
            raise InputError(f"redis.url: {error}") from None
        with client:
            _switch(client, config.name, tables, about)
