"""Step `embed`: one method's snapshot of a week."""

import time
from datetime import date
from pathlib import Path

import pyarrow.compute as pc
import pyarrow.parquet as pq

from embeddings.corpus import Corpus, linked
from embeddings.methods import METHODS, Method
from embeddings.snapshot import Snapshot
from jobs import ingest
from jobs.graph import graph, require, steps
from jobs.project import Project, configured, log, once
from recmill.config import Choice
from recmill.days import shift
from recmill.warehouse import Output, digest_of, fingerprint


def method_of(choice: Choice) -> Method:
    method: Method = configured(choice, METHODS, "embeddings")
    return method


def check(project: Project, choice: Choice) -> None:
    method_of(choice)


@once
def snapshot(project: Project, sunday: date, choice: Choice) -> Output | None:
    """None if the week has no graph."""
    config, method, source = project.config, method_of(choice), graph(project, sunday)
    if not source:
        return None
    inputs = [source.digest, choice.model, method.model_dump(), config.seed]
    if method.uses_sides:
        # Only the items that are trained on: a growing catalogue must not retrain past weeks.
        seen = linked(pq.read_table(source.path / "edges"))
        inputs.append(
            ingest.categories(project, "item", shift(sunday, 1))
            .filter(pc.field("id").isin(seen))
            .to_pydict()
        )

    def build(folder: Path) -> Output:
        log.info("Training %s for the week to %s", choice.name, sunday)
        started, sides = time.perf_counter(), ingest.categories(project, "item", shift(sunday, 1))
        corpus = Corpus.of(steps(source), pq.read_table(source.path / "edges"), sides)
        trained: Snapshot = method.fit(corpus, config.seed, config.workers)
        trained.covering(sides).save(folder)
        meta = {"options": method.model_dump(), "seconds": time.perf_counter() - started}
        return Output(folder, digest_of(folder), meta)

    return project.warehouse.ensure(f"snapshot-{choice.name}", sunday, fingerprint(inputs), build)


def run(project: Project, day: date, choice: Choice) -> None:
    snapshot(project, require(project, day), choice)
