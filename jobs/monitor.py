"""Step `monitor`: the day's data beside that of recent days, and the alarm if it is broken."""

from contextlib import suppress
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jobs import evaluate, features, ingest, state, train
from jobs.periods import periods
from jobs.project import Project, log, once
from models.recall.log import places_in
from models.runtime.model import Model
from recmill import alerts, checks, metrics
from recmill.days import shift, window
from recmill.errors import Skip
from recmill.registry import Registry, day_of
from recmill.warehouse import Output, fingerprint

FILE = "health.json"
TOTALS_DAYS = 28
PROFILE_DAYS = 7
DRIFT_ROWS = 5000
LARGE = 0.25
SIDES = ("user", "item")


def _filled(column: pa.ChunkedArray) -> np.ndarray:
    listed = pa.types.is_list(column.type)
    filled = pc.greater(pc.list_value_length(column), 0) if listed else column.is_valid()
    return np.asarray(filled.fill_null(False))


def _profile(project: Project, day: date) -> dict[str, Any]:
    """Each column's coverage, the unseen ids, and how far the labels agree with the past."""
    schema, rows = project.schema, features.rows(project, [day])[day]

    def build(folder: Path) -> Output:
        events = ingest.read(ingest.events(project, [day])[day])
        coverage = {name: _filled(events[name]).mean() for name in schema.context}
        unseen = {}
        for side in SIDES:
            known = state.known(project, shift(day, -1), side)
            unseen[side] = (places_in(events[side], known) < 0).mean()
            if side in project.config.tables():
                table = ingest.attributes(project, side, day)
                place = places_in(events[side], table["id"])
                for name in (name for name in table.column_names[1:] if "#" not in name):
                    coverage[name] = np.append(_filled(table[name]), False)[place].mean()
        found: dict[str, Any] = {"coverage": coverage, "unseen": unseen}
        if schema.labelled:
            found["agreement"] = metrics.auc(*features.read(rows, ["label", "effect of all"]))
        return Output(folder, meta=found)

    return project.warehouse.ensure("profile", day, rows.digest, build).meta


def _recent(project: Project, day: date) -> list[date]:
    """The latest days that the run has rows of, which end with its own."""
    days, first = periods(project, day), min(ingest.parts(project))
    return [d for d in days.train + days.test if d != first][-PROFILE_DAYS - 1 :]


def drift(project: Project, day: date) -> dict[str, float]:
    """Of each feature, and of each ranker's scores, from the highest."""
    try:
        evaluate.tested(project, day)
        rankers = {c.name: train.ranker(project, day, c) for c in project.config.rankers}
    except Skip:
        return {}
    rows = features.rows(project, _recent(project, day))
    *earlier, today = rows.values()
    if not (today.meta["rows"] and (earlier := [o for o in earlier if o.meta["rows"]])):
        return {}

    def watched(name: str) -> bool:
        """Not the figures of attributes: they have few values, all of which move a little daily."""
        ours = name.startswith(("user ", "item ", "days since ", "mean ", "hour ", "effect of all"))
        own = name in project.schema.categorical + project.schema.numeric
        return own or (ours and ":" not in name)

    def build(folder: Path) -> Output:
        samples = [features.at_most(days, DRIFT_ROWS, 0) for days in (earlier, [today])]
        shared = filter(watched, set(samples[0].column_names) & set(samples[1].column_names))
        found = {n: checks.drift(*(s[n].to_numpy() for s in samples)) for n in sorted(shared)}
        for name, ranker in rankers.items():
            found[f"scores of {name}"] = checks.drift(*map(Model(ranker.path).score, samples))
        return Output(folder, meta=dict(sorted(found.items(), key=lambda pair: -pair[1])))

    inputs = fingerprint(
        [o.digest for o in rows.values()], {n: o.digest for n, o in rankers.items()}
    )
    return project.warehouse.ensure("drift", day, inputs, build).meta


def _champions_coverage(project: Project, day: date) -> dict[str, float]:
    """A table with no `valid_from` changes for all days at once; only an earlier run can tell."""
    registry = Registry(project.config, "ranker")
    reigning = registry.aliased("champion")
    earlier = registry.file(reigning, FILE) if reigning and day_of(reigning) <= day else None
    return {name: pair[0] for name, pair in (earlier or {}).get("coverage", {}).items()}


@once
def health(project: Project, day: date) -> dict[str, Any]:
    """Figures as (today's, the usual), and `findings` by the name of their check."""
    totals = {d: o.meta for d, o in ingest.events(project, window(day, TOTALS_DAYS + 1)).items()}
    if not (today := totals.pop(day, None)):
        return {"findings": {}}
    totals.pop(min(ingest.parts(project)), None)  # The log may begin in the course of that day.
    users, volumes = today["users"], {d: own["rows"] for d, own in totals.items()}
    found: dict[str, Any] = {"volume": (today["rows"], checks.usual_volume(day, volumes))}
    findings = {"volume": checks.volume(day, today["rows"], users, volumes)}

    def beside(now: float, earlier: list[float]) -> tuple[float, float | None]:
        return now, float(np.median(earlier)) if earlier else None

    if project.schema.labelled:
        *rates, now = (own["positives"] / own["rows"] for own in [*totals.values(), today])
        found["rate"] = beside(now, rates[-PROFILE_DAYS:])
        findings["rate"] = checks.rate(now, users, rates[-PROFILE_DAYS:])
    with suppress(Skip):  # A day that is not trained for has no rows to look at.
        *earlier, own = (_profile(project, d) for d in _recent(project, day))
        found |= {"coverage": {}, "unseen": {}}
        was = _champions_coverage(project, day)
        for name, now in own["coverage"].items():
            before = [profile["coverage"][name] for profile in earlier]
            if name in was and not name.startswith("context:"):
                before = max(before or [0], [was[name]], key=lambda own: float(np.median(own)))
            found["coverage"][name] = beside(now, before)
            findings[name] = checks.coverage(name, now, users, before)
        for side, now in own["unseen"].items():
            before = [profile["unseen"][side] for profile in earlier]
            found["unseen"][side] = beside(now, before)
            findings[f"unseen {side}s"] = checks.unseen(side, now, users, before)
        if project.schema.labelled:
            before = [p["agreement"] for p in earlier if np.isfinite(p["agreement"])]
            findings["labels"] = checks.labels(own["agreement"], users, before)
    return found | {"findings": {name: text for name, text in findings.items() if text}}


def faults(project: Project, day: date) -> str:
    """Why the day's data is broken; empty if it is not."""
    findings, ignored = health(project, day)["findings"], project.config.monitor.ignore
    return "; ".join(text for name, text in findings.items() if name not in ignored)


def alarm(project: Project, day: date, reason: str) -> None:
    """The webhook hears of each reason once, however often the day is run."""
    config = project.config
    log.warning(
        f"{day} looks broken, so the champion and the served lists stay as they are: {reason}"
    )

    def build(folder: Path) -> Output:
        what, facts = (
            f"{config.name}'s data of {day} looks broken",
            {"task": "monitor", "day": str(day)},
        )
        if not alerts.post(str(config.schedule.webhook), what, reason, **facts):
            raise Skip("a later run tries again")
        return Output(folder)

    if config.schedule.webhook:
        with suppress(Skip):
            project.warehouse.ensure("alarms", day, fingerprint(reason), build)


def run(project: Project, day: date) -> None:
    if "volume" not in (found := health(project, day)):
        raise Skip(f"{day} has no events")
    for name in found["findings"].keys() & project.config.monitor.ignore:
        log.warning(f"{day}: {found['findings'][name]}, which `monitor.ignore` lets pass")
    if reason := faults(project, day):
        alarm(project, day, reason)
    else:
        log.info("%s: the data looks sound", day)
    moved = [f"{name} {index:.2f}" for name, index in drift(project, day).items() if index >= LARGE]
    if moved:
        log.info("%s: the largest drift is in %s", day, ", ".join(moved[:3]))
