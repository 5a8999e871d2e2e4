"""Step `register`: each ranker as a version of `<name>-ranker`, the gate, and the aliases.

Each action can be repeated, and the tag `settled` comes last. So a run that died is finished by
the next, and one that finished is never decided again.
"""

import json
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from datetime import date
from functools import cache
from pathlib import Path

import numpy as np
from mlflow.entities.model_registry import ModelVersion

from jobs import champion, evaluate, features, ingest, register_embeddings, rejects, state, train
from jobs.periods import periods
from jobs.project import Project, log
from jobs.verdicts import Verdict, decide, judge_of
from models.export import package
from recmill import __version__, metrics
from recmill.config import Choice
from recmill.days import last_sunday, shift
from recmill.registry import Record, Registry, day_of
from recmill.warehouse import fingerprint, replacing

LATEST_FORMAT = 1


def _embedding_versions(project: Project, days: list[date]) -> str:
    """The registered snapshots in the state of these days, as JSON."""
    found: dict[str, list[int]] = {}
    for choice in project.config.embeddings:
        for sunday in sorted(set(map(last_sunday, days))):
            if version := register_embeddings.version(project, sunday, choice):
                found.setdefault(version.name, []).append(int(version.version))
    return json.dumps(found)


def _prefixed(prefix: str, values: Mapping[str, float]) -> dict[str, float]:
    return {f"{prefix}_{name}": value for name, value in values.items()}


def _record(project: Project, day: date, choice: Choice) -> Record:
    config, days = project.config, periods(project, day)
    trained, found = train.ranker(project, day, choice), evaluate.evaluation(project, day).meta
    rows = features.rows(project, days.train + days.test)
    data = fingerprint([output.digest for output in rows.values()], state.digest(project, day))
    counts = {
        "test_rows": sum(rows[d].meta["rows"] for d in days.test),
        "rejected_rows": rejects.count(ingest.log_files(project)),
        "train_seconds": trained.meta["seconds"],
    }
    return Record(
        fingerprint(choice.name, trained.digest, data),
        choice.name,
        day,
        tags={
            "data_fingerprint": data,
            "weights_fingerprint": trained.digest,
            "contract": champion.contract(project),
            "train_start": days.train[0],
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
        | _prefixed("training", config.training.model_dump())
        | _prefixed("features", config.features.model_dump()),
        metrics=found[choice.name]
        | _prefixed(evaluate.BASELINE, found[evaluate.BASELINE])
        | _prefixed("fit", trained.meta["facts"])
        | rows[day].meta["notes"]
        | counts,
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
    return Record(identity, old.tags["model"], today.day, tags, metrics=measured)


def _promote(registry: Registry, version: ModelVersion, reigning: ModelVersion | None) -> None:
    if reigning and str(reigning.version) != str(version.version):
        registry.set_alias("previous", reigning)
    registry.set_alias("champion", version)


def _decide(
    project: Project, day: date, registry: Registry, records: dict[str, Record], stack: ExitStack
) -> None:
    config, context = project.config, project.schema.context
    test, reigning = evaluate.scores(project, day), registry.aliased("champion")

    @cache
    def today() -> Path:
        return stack.enter_context(state.gathered(project, day))

    rival, measured = None, {}
    if reigning and day < day_of(reigning):
        historical = Verdict("historical", f"the champion is of a later day, {day_of(reigning)}")
        verdicts = dict.fromkeys(records, historical)
    elif reigning and reigning.tags["contract"] == champion.contract(project):
        rival = stack.enter_context(champion.loaded(registry, reigning))
        theirs = rival.rescore(project, day, test)
        shared = ~np.isnan(theirs)
        judge = judge_of(config.gate, test.filter(shared))
        measured = metrics.summary(judge.labels, theirs[shared], judge.users)
        verdicts = decide(config.gate, test, list(records), theirs)
    else:
        why = (
            "the champion is incomparable: the label or the state changed"
            if reigning
            else "there is no champion"
        )
        verdicts = decide(config.gate, test, list(records), why)

    winner = None
    for choice in config.rankers:
        record, verdict = records[choice.name], verdicts[choice.name]
        record = replace(record, metrics={**record.metrics, **_prefixed("champion", measured)})
        version = registry.add(
            record, package(train.ranker(project, day, choice).path, today(), context)
        )
        # A version keeps the decision that made it the champion, or that was made in its own time.
        is_champion = reigning and str(reigning.version) == str(version.version)
        if "gate" not in version.tags or not (is_champion or verdict.decision == "historical"):
            registry.tag(version, gate=verdict.decision, gate_reason=verdict.reason)
        log.info(
            "%s %s is version %s: %s (%s)",
            day,
            choice.name,
            version.version,
            verdict.decision,
            verdict.reason,
        )
        winner = version if verdict.decision == "promoted" else winner

    any_record = next(iter(records.values()))
    if winner:
        _promote(registry, winner, reigning)
    elif rival and rival.version.tags["data_fingerprint"] != any_record.tags["data_fingerprint"]:
        if unsound := judge.against_chance(theirs[shared]):
            log.warning(
                "%s: the champion keeps its old state, as the day looks broken: %s", day, unsound
            )
            return
        version = registry.add(
            _refreshed(rival.version, any_record, measured), rival.with_state(today(), context)
        )
        registry.tag(
            version,
            gate="refresh",
            gate_reason=f"no challenger passed, so version {rival.version.version} goes on",
        )
        registry.set_alias("champion", version)
        log.info("%s: the champion is refreshed as version %s", day, version.version)


def _write_latest(project: Project, registry: Registry) -> None:
    if version := registry.aliased("champion"):
        about = {
            "name": registry.name,
            "version": int(version.version),
            "uri": registry.uri(version),
            "model": version.tags["model"],
        }
        latest = {"format": LATEST_FORMAT, "day": version.tags["day"], "champion": about}
        with replacing(project.warehouse.latest) as draft:
            draft.write_text(json.dumps(latest, indent=2) + "\n")


def run(project: Project, day: date) -> None:
    config = project.config
    records = {choice.name: _record(project, day, choice) for choice in config.rankers}
    settled = fingerprint(config.gate.model_dump())
    registry = Registry(config, "ranker")
    with registry.lock, ExitStack() as stack:
        versions = [registry.find(record.fingerprint) for record in records.values()]
        if all(version and version.tags.get("settled") == settled for version in versions):
            log.info("%s is registered already, and nothing has changed", day)
        else:
            _decide(project, day, registry, records, stack)
            for version in filter(None, (registry.find(r.fingerprint) for r in records.values())):
                registry.tag(version, settled=settled)
        _write_latest(project, registry)
