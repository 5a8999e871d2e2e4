"""Step `report`: the day's page."""

from collections import defaultdict
from datetime import date
from typing import Any

from mlflow.entities.model_registry import ModelVersion

from jobs import bandit, evaluate, experiments, ingest, monitor, state
from jobs.compare import TITLES
from jobs.latest import About
from jobs.project import Project
from jobs.reports import charts, pages, quality, served
from recmill import forgotten
from recmill.days import window
from recmill.errors import Skip
from recmill.gate import POPULARITY
from recmill.registry import Registry

TREND_DAYS = 28


def _decision(
    project: Project, day: date, own: list[ModelVersion], skipped: str
) -> tuple[str, str, str]:
    """A tone (good, plain or bad), the decision, and its reason."""
    by_gate = {version.tags.get("gate"): version for version in own}

    def named(gate: str) -> tuple[str, str]:
        tags = by_gate[gate].tags
        return f"{tags['model']} (version {by_gate[gate].version})", tags["gate_reason"]

    if faults := monitor.faults(project, day):
        return "bad", "The data looks broken, so nothing was promoted", faults
    if skipped:
        return "plain", "No ranker was trained", skipped
    if "promoted" in by_gate:
        name, reason = named("promoted")
        if "rolled_back" in by_gate["promoted"].tags:
            return "bad", f"{name} was promoted and then rolled back", reason
        return "good", f"{name} is the new champion", reason
    if "pending" in by_gate:
        name, reason = named("pending")
        return "plain", f"{name} won, and waits for approval", reason
    if "historical" in by_gate:
        return "plain", "This is a backfill, so no alias moved", named("historical")[1]
    rejected = [v.tags for v in own if v.tags.get("gate") == "rejected"]
    reasons = "; ".join(f"for {tags['model']}, {tags['gate_reason']}" for tags in rejected)
    if "refresh" in by_gate:
        return (
            "plain",
            f"The champion stays, with this day's state, as {named('refresh')[0]}",
            reasons,
        )
    return (
        "bad",
        "No ranker was promoted",
        reasons or "the step `register` has not run for this data",
    )


def _trends(
    project: Project, day: date, registry: Registry
) -> dict[str, dict[str, dict[date, float]]]:
    """By metric and model, over the last days. Of a day's runs, the latest counts."""
    found: dict[str, dict[str, dict[date, float]]] = defaultdict(lambda: defaultdict(dict))
    days, names = set(map(str, window(day, TREND_DAYS))), [c.name for c in project.config.rankers]
    for run in reversed(registry.runs("tags.contract != ''")):
        tags, logged = run.data.tags, run.data.metrics
        if tags["day"] in days and tags["model"] in names and "refresh_of" not in tags:
            for metric in ("ndcg" if project.schema.channels else "log_loss", "auc"):
                for name in (tags["model"], "champion", POPULARITY):
                    key = metric if name == tags["model"] else f"{name}_{metric}"
                    if key in logged:
                        found[metric][name][date.fromisoformat(tags["day"])] = logged[key]
    return found


def _trend_charts(
    project: Project, day: date, trends: dict[str, Any], palette: dict[str, str]
) -> list[charts.Chart]:
    drawn = []
    for metric, models in trends.items():
        series = {
            name: tuple(zip(*sorted(own.items()), strict=True)) for name, own in models.items()
        }
        note = f"{'Lower' if metric == 'log_loss' else 'Higher'} is better."
        drawn.append(charts.lines(TITLES[metric], note, series, ("", ""), palette))  # type: ignore[arg-type]
    totals = {d: o.meta for d, o in ingest.events(project, window(day, TREND_DAYS)).items()}
    counted = ["rows", "positives", "users"] if project.schema.labelled else ["rows", "users"]
    volumes = {name: (list(totals), [own[name] for own in totals.values()]) for name in counted}
    return [*drawn, charts.lines("Volume", "Of the log, by day.", volumes, ("", ""))]


def run(project: Project, day: date) -> None:
    config, warehouse = project.config, project.warehouse
    if not (events := ingest.events(project, window(day, TREND_DAYS))):
        raise Skip(f"the {TREND_DAYS} days that end with it have no events")
    registry, skipped, tested = Registry(config, "ranker"), "", None
    try:
        tested = evaluate.evaluation(project, day).digest
    except Skip as reason:
        skipped = str(reason)
    own = registry.versions(day=str(day)) if tested else []
    own = [v for v in own if v.tags["data_fingerprint"] == own[-1].tags["data_fingerprint"]]
    decision, health = _decision(project, day, own, skipped), monitor.health(project, day)
    health = health | {"drift": monitor.drift(project, day)}
    lists, trends = warehouse.public("recommendations", day), _trends(project, day, registry)
    about, titles = (
        About.of(lists) if config.channels and lists.exists() else None,
        pages.titles(project, day),
    )

    online = experiments.results(project, day) + (
        [bandit.result(project, day)] if config.bandit else []
    )

    def page() -> str:
        palette = charts.colours([choice.name for choice in config.rankers])
        versions = {v.tags["model"]: v for v in own if "refresh_of" not in v.tags}
        ranking = quality.account(project, day, versions, palette) if tested else None
        serving = served.account(project, day, about) if about else None
        shown = (ranking["worst"] if ranking else []) + (serving["samples"] if serving else [])
        return pages.rendered(
            "daily.html",
            config=config,
            day=day,
            decision=decision,
            health=health,
            ranking=ranking,
            serving=serving,
            online=online,
            trends=_trend_charts(project, day, trends, palette),
            titles=titles,
            hashes=sorted({forgotten.hash_of(row["user"]) for row in shown}),
        )

    shown = {
        m: {n: sorted(days.items()) for n, days in models.items()} for m, models in trends.items()
    }
    gates = [(version.version, version.tags.get("gate")) for version in own]
    data = state.digest(project, day), [output.digest for output in events.values()]
    inputs = decision, health, tested, about, shown, gates, data, titles, config.gate, online
    pages.publish(project, str(day), day, inputs, page)
