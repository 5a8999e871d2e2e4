"""Step `evaluate_embeddings`: each snapshot on the visits that were held out of its graph."""

from datetime import date
from pathlib import Path

import pyarrow.compute as pc

from embeddings.evaluation import K, evaluate
from embeddings.snapshot import Snapshot
from jobs import embed, ingest
from jobs.graph import graph, require
from jobs.graph import steps as steps_of
from jobs.project import Project, log
from recmill.config import Choice
from recmill.days import shift
from recmill.warehouse import Output, fingerprint


def metrics(project: Project, sunday: date, choice: Choice) -> dict[str, float]:
    source, snapshot = graph(project, sunday), embed.snapshot(project, sunday, choice)
    assert source and snapshot

    def build(folder: Path) -> Output:
        steps = steps_of(source, ["item", "previous", "held_out"])
        links = steps.filter(pc.field("held_out") & (pc.field("previous") != pc.field("item")))
        links = links.select(["previous", "item"]).rename_columns(["source", "target"])
        trained = ~steps["held_out"].to_pandas()
        events = trained.groupby(steps["item"].to_pandas()).sum()
        listed = ingest.categories(project, "item", shift(sunday, 1))["id"].to_numpy()
        events = events.reindex(events.index.union(listed), fill_value=0)
        return Output(folder, meta=evaluate(Snapshot.load(snapshot.path), links, events))

    inputs = fingerprint(source.digest, snapshot.digest)
    return project.warehouse.ensure(f"snapshot-metrics-{choice.name}", sunday, inputs, build).meta


def run(project: Project, day: date) -> None:
    sunday = require(project, day)
    for choice in project.config.embeddings:
        found = metrics(project, sunday, choice)
        log.info(
            f"{choice.name}, week to {sunday}: link AUC {found['link_auc']:.4f}, hit rate at {K}"
            f" {found[f'hit_rate_at_{K}']:.4f}, coverage {found['coverage']:.1%}"
        )
