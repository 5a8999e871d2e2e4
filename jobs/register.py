"""Step `register`: each ranker as a version of `<name>-ranker`, the gate, and the aliases.

Each action can be repeated, and the tag `settled` comes last. So a run that died is finished by
the next, and one that finished is never decided again.
"""

import json
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from datetime import date

import numpy as np
from mlflow.entities.model_registry import ModelVersion

from jobs import (
    aliases,
    champion,
    evaluate,
    features,
    ingest,
    latest,
    monitor,
    register_embeddings,
    state,
    train,
)
from jobs.periods import periods
from jobs.project import Project, log
from jobs.verdicts import Comparison, Verdict, decide
from models.export import package
from recmill import __version__
from recmill.config import Choice
from recmill.days import last_sunday, shift
from recmill.gate import MERGED, POPULARITY
from recmill.registry import Record, Registry, day_of, prefixed
from recmill.warehouse import fingerprint


def _embedding_versions(project: Project, days: list[date]) -> str:
    """The registered snapshots in the state of these days, as JSON."""
    found: dict[str, list[int]] = {}
    for choice in project.config.embeddings:
        for sunday in sorted(set(map(last_sunday, days))):
            if version := register_embeddings.version(project, sunday, choice):
                found.setdefault(version.name, []).append(int(version.version))
    return json.dumps(found)


def _record(project: Project, day: date, choice: Choice) -> Record:
    config, days = project.config, periods(project, day)
    trained, found = train.ranker(project, day, choice), evaluate.evaluation(project, day).meta
    rows = features.rows(project, days.train + days.test)
    data = fingerprint([output.digest for output in rows.values()], state.digest(project, day))
    counts = {
        "test_rows": sum(rows[d].meta["rows"] for d in days.test),
        "rejected_rows": ingest.rejected(project),
        "train_seconds": trained.meta["seconds"],
    }
    if config.events.clicks:
        counts[ingest.ORPHANS] = ingest.events(project, [day])[day].meta[ingest.ORPHANS]
    return Record(
        fingerprint(choice.name, trained.digest, data),
        choice.name,
        day,
        tags={
            "data_fingerprint": data,
            "weights_fingerprint": trained.digest,
            "contract": champion.contract(project),
            "train_start": trained.meta["first_day"],
            "train_end": days.train[-1],
            "test_start": days.test[0],
            "embeddings": _embedding_versions(project, [day]),
            "trained_with_embeddings": _embedding_versions(
                project, [shift(d, -1) for d in days.train]
            ),
            "recmill": __version__,
        },
        params={"model": choice.model, "seed": config.seed}
        | trained.meta["options"]
        | prefixed("training", config.training.model_dump())
        | prefixed("features", config.features.model_dump()),
        metrics=found[choice.name]
        | prefixed(POPULARITY, found[POPULARITY])
        | prefixed(MERGED, found.get(MERGED, {}))
        | prefixed("fit", trained.meta["facts"])
        | rows[day].meta["notes"]
        | counts,
        files={
            "importance.json": evaluate.importances(project, day)[choice.name],
            monitor.FILE: monitor.health(project, day),
        },
    )


def _refreshed(old: ModelVersion, today: Record, measured: Mapping[str, float]) -> Record:
    """The champion's weights under today's state."""
    of_weights = (
        "weights_fingerprint",
        "train_start",
        "train_end",
        "trained_with_embeddings",
        "recmill",
    )
    tags = {**today.tags, **{key: old.tags[key] for key in of_weights}, "refresh_of": old.version}
    identity = fingerprint(
        "refresh", old.tags["weights_fingerprint"], today.tags["data_fingerprint"]
    )
    files = {monitor.FILE: today.files[monitor.FILE]}
    return Record(identity, old.tags["model"], today.day, tags, metrics=measured, files=files)


def _verdicts(
    project: Project, day: date, registry: Registry, records: dict[str, Record], stack: ExitStack
) -> tuple[dict[str, Verdict], champion.Champion | None, Comparison | None]:
    """With the champion and its scores, if it can be compared."""
    gate, reigning = project.config.gate, registry.aliased("champion")
    if reigning and day < day_of(reigning):
        historical = Verdict("historical", f"the champion is of a later day, {day_of(reigning)}")
        return dict.fromkeys(records, historical), None, None
    if faults := monitor.faults(project, day):
        return (
            dict.fromkeys(records, Verdict("rejected", f"the data looks broken: {faults}")),
            None,
            None,
        )
    barred = {
        name: Verdict("rejected", "these weights were rolled back")
        for name, record in records.items()
        if registry.versions(rolled_back=record.tags["weights_fingerprint"])
    }
    names, test = [name for name in records if name not in barred], evaluate.scores(project, day)
    if reigning and reigning.tags["contract"] == champion.contract(project):
        rival = stack.enter_context(champion.loaded(registry, reigning))
        theirs = rival.rescore(project, day, test)
        shared = ~np.isnan(theirs)
        comparison = Comparison(evaluate.judge_of(gate, test.filter(shared)), theirs[shared])
        return decide(gate, test, names, theirs) | barred, rival, comparison
    changed = "the champion is incomparable: the label or the state changed"
    return (
        decide(gate, test, names, changed if reigning else "there is no champion") | barred,
        None,
        None,
    )


def _decide(
    project: Project,
    day: date,
    registry: Registry,
    records: dict[str, Record],
    batch: str,
    stack: ExitStack,
) -> None:
    verdicts, rival, comparison = _verdicts(project, day, registry, records, stack)
    measured = comparison.metrics() if comparison else {}
    today, reigning = (
        stack.enter_context(state.gathered(project, day)),
        registry.aliased("champion"),
    )

    chosen = {}
    for choice in project.config.rankers:
        record, verdict = records[choice.name], verdicts[choice.name]
        record = replace(record, metrics={**record.metrics, **prefixed("champion", measured)})
        weights = train.ranker(project, day, choice).path
        version = registry.add(record, package(weights, today, project.schema.context))
        # A version keeps the decision that made it the champion, or that was made in its own time.
        final = aliases.same(version, reigning) or verdict.decision == "historical"
        if not (final and "settled" in version.tags) and "rolled_back" not in version.tags:
            registry.tag(version, gate=verdict.decision, gate_reason=verdict.reason)
            if rival:
                registry.tag(version, compared_with=rival.version.tags["weights_fingerprint"])
        log.info(
            f"{day} {choice.name} is version {version.version}:"
            f" {verdict.decision} ({verdict.reason})"
        )
        chosen[verdict.decision] = version

    if pending := chosen.get("pending"):
        aliases.hold(registry, pending)
    record = next(iter(records.values()))
    if winner := chosen.get("promoted"):
        registry.tag(winner, batch=batch)
        aliases.promote(registry, winner)
    elif (
        rival
        and comparison
        and rival.version.tags["data_fingerprint"] != record.tags["data_fingerprint"]
    ):
        if unsound := comparison.judge.against_chance(comparison.scores):
            monitor.alarm(project, day, f"the champion's {unsound}")
            for version in chosen.values():
                registry.tag(version, broken=state.digest(project, day))
            return
        refreshed = _refreshed(rival.version, record, measured)
        version = registry.add(refreshed, rival.repackaged(rival.part("ranker"), today))
        reason = f"no challenger took over, so version {rival.version.version} goes on"
        registry.tag(version, gate="refresh", gate_reason=reason, batch=batch)
        registry.set_alias("champion", version)
        log.info("%s: the champion is refreshed as version %s", day, version.version)


def run(project: Project, day: date) -> None:
    config = project.config
    records = {choice.name: _record(project, day, choice) for choice in config.rankers}
    settled = fingerprint(config.gate.model_dump(), config.monitor.ignore)
    batch = fingerprint(settled, [record.fingerprint for record in records.values()])
    registry = Registry(config, "ranker")
    with registry.lock, ExitStack() as stack:
        versions = [registry.find(record.fingerprint) for record in records.values()]
        if all(version and version.tags.get("settled") == settled for version in versions):
            log.info("%s is registered already, and nothing has changed", day)
        else:
            reigning = registry.aliased("champion")
            if not (reigning and reigning.tags.get("batch") == batch):  # Else only the end is left.
                _decide(project, day, registry, records, batch, stack)
            for version in filter(None, (registry.find(r.fingerprint) for r in records.values())):
                registry.tag(version, settled=settled)
        latest.publish(project.warehouse, registry)
