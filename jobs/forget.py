"""`recmill forget`: users out of the warehouse, later runs and the champion."""

import json
import shutil
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from mlflow.entities.model_registry import ModelVersion

from jobs import aliases, champion
from jobs.project import Project, log
from recmill import forgotten
from recmill.registry import Record, Registry, day_of
from recmill.warehouse import fingerprint, remove, replacing


def _mentions(
    ranker: Path, state: Path, hashes: set[str]
) -> Iterator[tuple[Path, pa.Table, pa.Array]]:
    """Each file of a version that names one of these users, its table, and which rows do."""
    tallies = json.loads((state / "state.json").read_bytes())["schema"]["tallies"]
    by_user = [number for number, keys in enumerate(tallies) if keys[:1] == ["user"]]
    places = [
        *((file, "a", ("tally", by_user)) for file in state.glob("counts/*.parquet")),
        *((file, "user", None) for file in state.glob("history/*.parquet")),
        *((file, "id", None) for file in state.glob("tables/user.parquet")),
        (ranker / "vocabulary.parquet", "value", ("field", ["user"])),
    ]
    for file, column, only in places:
        table = pq.read_table(file)
        ids = [i for i in pc.unique(table[column]).to_pylist() if forgotten.hash_of(i) in hashes]
        rows = pc.is_in(table[column], pa.array(ids, pa.string()))
        if only:
            rows = pc.and_(rows, pc.is_in(table[only[0]], pa.array(only[1], table[only[0]].type)))
        if pc.any(rows).as_py():
            yield file, table, rows


def without_forgotten(project: Project, registry: Registry, version: ModelVersion) -> ModelVersion:
    """The version itself if it names no forgotten user, and else a new one that does not."""
    hashes = forgotten.hashes(project.warehouse)
    if not hashes:
        return version
    with champion.loaded(registry, version) as old, TemporaryDirectory() as scratch:
        ranker, state = (
            Path(shutil.copytree(old.part(n), Path(scratch) / n)) for n in ("ranker", "state")
        )
        changed = False
        for file, table, rows in _mentions(ranker, state, set(hashes)):
            if file.parent == ranker:  # A value's place is its id, so the others must not move.
                nobody = pa.array([f"\0forgotten {n}" for n in range(len(table))])
                pq.write_table(
                    table.set_column(1, "value", pc.if_else(rows, nobody, table["value"])), file
                )
            else:
                pq.write_table(table.filter(pc.invert(rows)), file)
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
        return registry.add(record, old.repackaged(ranker, state))


def _clear_warehouse(project: Project, users: list[str]) -> None:
    """All but the snapshots, which name no user, can be rebuilt from the log. So all of it goes."""
    warehouse = project.warehouse
    for path in warehouse.surplus(lambda table, key, output: table.startswith("snapshot-")):
        remove(path)
    for path in [*warehouse.all_rejected.glob("*"), *warehouse.all_predictions.glob("*/.*.tmp")]:
        remove(path)
    for file in warehouse.all_predictions.glob("*/*.parquet"):
        table = pq.read_table(file, partitioning=None)
        if len(kept := table.filter(~pc.field("user").isin(users))) < len(table):
            with replacing(file) as draft:
                pq.write_table(kept, draft)


def forget(project: Project, users: list[str]) -> None:
    """Safe to repeat, should it be cut off."""
    forgotten.add(project.warehouse, users)
    _clear_warehouse(project, users)
    log.info("They are out of the warehouse and of later runs. The next run reads the log afresh.")
    registry, hashes = Registry(project.config, "ranker"), set(map(forgotten.hash_of, users))
    with registry.lock:
        if reigning := registry.aliased("champion"):
            clean = without_forgotten(project, registry, reigning)
            registry.set_alias("champion", clean)
            aliases.publish(project.warehouse, registry)
            log.info("The champion, version %s, does not hold them.", clean.version)
    holding = []
    for version in registry.versions():
        with champion.loaded(registry, version) as old:
            if any(_mentions(old.part("ranker"), old.part("state"), hashes)):
                holding.append(str(version.version))
    log.info("Versions of %s that still hold them: %s", registry.name, ", ".join(holding) or "none")
