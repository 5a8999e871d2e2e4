"""`recmill forget`: users out of the warehouse, later runs and the champion."""

import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from mlflow.entities.model_registry import ModelVersion
from numpy.typing import NDArray

from jobs import champion, latest, load_redis
from jobs.project import Project, log
from jobs.reports import pages
from models.export import recall_package
from recmill import forgotten
from recmill.errors import Skip
from recmill.registry import Record, Registry, day_of
from recmill.warehouse import BY_DAY, fingerprint, remove, replacing

PARTS = {"ranker": ("ranker", "state"), "recall": ("tables",)}
"""The folders in a version of each registered model that knows users."""


def _places(folders: list[Path]) -> list[tuple[Path, str]]:
    """Each file that can name users, with its column."""
    places = [(file, "user") for file in folders[-1].rglob("candidates.parquet")]
    if len(folders) == 1:
        return places
    ranker, state = folders
    return [
        *places,
        (_counts(state)[0], "value"),
        *((file, "id") for file in state.glob("tables/user.parquet")),
        (ranker / "vocabulary.parquet", "value"),
    ]


def _counts(state: Path) -> list[Path]:
    """The users' own table, and then those of their pairs."""
    tallies = json.loads((state / "state.json").read_bytes())["schema"]["tallies"]
    return [state / f"counts/{n}.parquet" for n, keys in enumerate(tallies) if keys[:1] == ["user"]]


def _mentions(folders: list[Path], hashes: set[str]) -> Iterator[tuple[Path, pa.Table, pa.Array]]:
    """Each file of a version that names one of these users, its table, and which rows do."""
    for file, column in _places(folders):
        table = pq.read_table(file)
        ids = [i for i in pc.unique(table[column]).to_pylist() if forgotten.hash_of(i) in hashes]
        rows = pc.is_in(table[column], pa.array(ids, pa.string()))
        if file.stem == "vocabulary":
            rows = pc.and_(rows, pc.equal(table["field"], "user"))
        if pc.any(rows).as_py():
            yield file, table, rows


def _drop_pairs(state: Path, gone: NDArray) -> None:
    """A pair names its user by their row, so those of later users move up."""
    for file in _counts(state)[1:]:
        table = pq.read_table(file)
        user = table["a"].to_numpy()
        moved = user - gone.cumsum(dtype=np.int32)[user]
        pq.write_table(table.set_column(0, "a", [moved]).filter(~gone[user]), file)


def without_forgotten(project: Project, registry: Registry, version: ModelVersion) -> ModelVersion:
    """The version itself if it names no forgotten user, and else a new one that does not."""
    hashes = forgotten.hashes(project.warehouse)
    if not hashes:
        return version
    with champion.loaded(registry, version) as old:  # A copy, which may be changed.
        folders = [old.part(name) for name in PARTS[registry.kind]]
        changed = False
        for file, table, rows in _mentions(folders, set(hashes)):
            if file.stem == "vocabulary":  # A value's place is its id, so the others must not move.
                nobody = pa.array([f"\0forgotten {n}" for n in range(len(table))])
                pq.write_table(
                    table.set_column(1, "value", pc.if_else(rows, nobody, table["value"])), file
                )
            else:
                pq.write_table(table.filter(pc.invert(rows)), file)
            if file.parent.name == "counts":
                _drop_pairs(folders[-1], rows.to_numpy())
            changed = True
        if not changed:
            return version
        tags = {
            k: v for k, v in version.tags.items() if k not in ("settled", "batch", "rolled_back")
        }
        tags |= {
            "gate": "refresh",
            "gate_reason": "users were forgotten",
            "refresh_of": str(version.version),
        }
        identity = fingerprint(version.tags["fingerprint"], hashes)
        record = Record(identity, version.tags["model"], day_of(version), tags)
        if registry.kind == "recall":
            return registry.add(record, recall_package(folders[0], old.script))
        return registry.add(record, old.repackaged(*folders))


def _clear_warehouse(project: Project, users: list[str]) -> None:
    """All but the snapshots, which name no user, can be rebuilt from the log. So all of it goes."""
    warehouse = project.warehouse
    for path in warehouse.surplus(lambda table, key, output: table.startswith("snapshot-")):
        remove(path)
    for path in [*warehouse.all_rejected.glob("*"), *warehouse.drafts()]:
        remove(path)
    theirs = pc.field("user").isin(users)
    for path in (path for table in BY_DAY for path in warehouse.days_of(table).values()):
        with pq.ParquetFile(path) as file:
            if "user" in file.schema.names and len(file.read(["user"]).filter(theirs)):
                with replacing(path) as draft, pq.ParquetWriter(draft, file.schema_arrow) as kept:
                    for group in range(file.num_row_groups):
                        kept.write_table(file.read_row_group(group).filter(~theirs))


def forget(project: Project, users: list[str]) -> None:
    """Safe to repeat, should it be cut off."""
    forgotten.add(project.warehouse, users)
    _clear_warehouse(project, users)
    log.info("They are out of the warehouse and of later runs. The next run reads the log afresh.")
    hashes = set(map(forgotten.hash_of, users))
    pages.withdraw(project, hashes)
    for kind in reversed(PARTS):
        registry, holding = Registry(project.config, kind), []
        with registry.lock:
            if reigning := registry.aliased("champion"):
                clean = without_forgotten(project, registry, reigning)
                registry.set_alias("champion", clean)
                log.info(
                    "The champion of %s, version %s, does not hold them.",
                    registry.name,
                    clean.version,
                )
            if kind == "ranker":
                latest.publish(project.warehouse, registry)
        for version in registry.versions():
            with champion.loaded(registry, version) as old:
                if any(_mentions([old.part(name) for name in PARTS[kind]], hashes)):
                    holding.append(str(version.version))
        log.info(
            "Versions of %s that still hold them: %s", registry.name, ", ".join(holding) or "none"
        )
    if project.config.redis.url:
        with suppress(Skip):
            load_redis.run(project)
