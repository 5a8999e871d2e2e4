"""Step `register_embeddings`: each snapshot as a version of `<name>-<method>`."""

from datetime import date
from inspect import getsource

from mlflow.entities.model_registry import ModelVersion
from mlflow.models import ModelSignature
from mlflow.types.schema import ColSpec, Schema

from embeddings import runtime
from jobs import embed, evaluate_embeddings
from jobs.graph import require
from jobs.project import Project, log, once
from recmill.config import Choice
from recmill.registry import Package, Record, Registry
from recmill.warehouse import fingerprint


@once
def version(project: Project, sunday: date, choice: Choice) -> ModelVersion | None:
    """The week's registered snapshot, if it has one. The newest sound one is the champion."""
    snapshot = embed.snapshot(project, sunday, choice)
    if not snapshot:
        return None
    metrics = evaluate_embeddings.metrics(project, sunday, choice)
    sound = metrics["link_auc"] > 0.5
    reason = f"link AUC {metrics['link_auc']:.4f} on {metrics['links']} held-out links"
    record = Record(
        fingerprint(sunday, snapshot.digest),
        choice.name,
        sunday,
        tags={"sound": sound, "reason": reason},
        params=snapshot.meta["options"] | project.config.graph.model_dump(),
        metrics=metrics | {"train_seconds": snapshot.meta["seconds"]},
    )
    package = Package(
        getsource(runtime),
        {"snapshot": snapshot.path},
        ModelSignature(Schema([ColSpec("string", "item")])),
        ["mlflow", "numpy", "pandas", "pyarrow", "gensim"],
    )
    registry = Registry(project.config, choice.name)
    with registry.lock:
        added = registry.add(record, package)
        if sound and registry.advance(added):
            log.info(
                "%s version %s, of the week to %s, is the champion",
                registry.name,
                added.version,
                sunday,
            )
    return added


def run(project: Project, day: date) -> None:
    sunday = require(project, day)
    for choice in project.config.embeddings:
        version(project, sunday, choice)
