"""Which registered ranker ranks a day's lists, and its scoring: here, or on Spark's workers."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from datetime import date
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from mlflow.entities.model_registry import ModelVersion
from numpy.typing import NDArray

from jobs import champion, channels, evaluate, ranks, rules, state
from jobs.project import Project
from jobs.verdicts import decide
from models.recall.merge import Candidates
from recmill.errors import Skip
from recmill.registry import Registry, day_of

Batches = Iterable[tuple[NDArray, Candidates]]
"""Users, with their candidates."""


def _best_of_its_day(project: Project, day: date, own: list[ModelVersion]) -> ModelVersion | None:
    """Of rankers that the gate did not decide on, the one that the absolute checks would choose."""
    gate, newest = project.config.gate, {version.tags["model"]: version for version in own}
    try:
        names = [choice.name for choice in project.config.rankers if choice.name in newest]
        verdicts = decide(gate, evaluate.scores(project, day), names, "") if names else {}
    except Skip:
        return None
    return next((newest[n] for n, found in verdicts.items() if found.decision == "promoted"), None)


def ranker_of(project: Project, day: date, registry: Registry) -> ModelVersion | None:
    """The champion, or for a day before the champion's, a ranker that has seen nothing after it."""
    reigning, contract = registry.aliased("champion"), champion.contract(project)
    if not reigning or day_of(reigning) <= day:
        return reigning if reigning and reigning.tags["contract"] == contract else None
    barred = {version.tags.get("rolled_back") for version in registry.versions()}
    usable = [
        version
        for version in registry.versions(contract=contract)
        if day_of(version) <= day and version.tags["weights_fingerprint"] not in barred
    ]
    reigned = [v for v in usable if v.tags.get("gate") in ("promoted", "refresh")]
    last = max(reversed(reigned), key=day_of, default=None)
    if last and day_of(last) == day:
        return last
    own = [v for v in usable if day_of(v) == day and v.tags.get("gate") == "historical"]
    # Not an earlier champion in their stead: the result would depend on the order of backfills.
    return _best_of_its_day(project, day, own) if own else last


def _on_spark(project: Project, model: Path, folder: Path, files: list[Path]) -> None:
    def work(share: Iterable[Path]) -> None:
        """Sent by value, so a worker needs only what the version itself requires."""
        import mlflow

        ranker = mlflow.pyfunc.load_model(str(model)).unwrap_python_model().with_state(folder)
        for file in share:
            np.save(file.with_suffix(".npy"), ranker.score(pq.read_table(file)))

    context = project.spark.sparkContext
    tasks = min(len(files), max(context.defaultParallelism, len(files) // 20))
    context.parallelize(files, tasks).foreachPartition(work)


def scored(
    project: Project,
    day: date,
    ranker: champion.Champion | None,
    batches: Callable[[], Batches],
    scratch: Path,
    cluster: bool = False,
) -> Iterator[tuple[NDArray, Candidates]]:
    """The batches with the ranker's scores on the state of `day`, or as they are with no ranker."""
    if not ranker:
        yield from batches()
        return
    folder, log = scratch / f"scoring-{day}", channels.log_of(project, day)
    if not folder.exists():
        state.write(project, day, folder / "state")

    def rows(users: NDArray, found: Candidates) -> pa.Table:
        return ranks.table(log, users, found, [choice.name for choice in project.config.channels])

    if cluster:
        files = []
        for number, batch in enumerate(batches()):
            files.append(folder / f"{number}.parquet")
            pq.write_table(rows(*batch), files[-1])
        _on_spark(project, ranker.folder, folder / "state", files)
        for file, (users, found) in zip(files, batches(), strict=True):
            yield users, replace(found, score=np.load(file.with_suffix(".npy")))
    else:
        runtime = ranker.runtime.with_state(folder / "state")
        for users, found in batches():
            yield users, replace(found, score=runtime.score(rows(users, found)))


def best(
    project: Project,
    day: date,
    ranker: champion.Champion | None,
    users: NDArray,
    merged: Candidates,
    k: int,
) -> NDArray:
    """A few users' final lists as (users, k), with -1 after a short one."""
    limits, log = rules.of(project, day), channels.log_of(project, day)
    admitted = limits.admitted(merged, log.excluded[users], k)
    with project.warehouse.scratch() as scratch:
        [(_, ranked)] = scored(project, day, ranker, lambda: [(users, admitted)], scratch)
    return limits.best(ranked, k).padded(k)
