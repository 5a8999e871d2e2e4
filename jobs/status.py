"""`recmill status`. It reads the registry and the warehouse, and builds nothing."""

from datetime import datetime
from zoneinfo import ZoneInfo

from mlflow.entities.model_registry import ModelVersion

from jobs import latest
from jobs.project import Project
from recmill.days import shift, window
from recmill.registry import Registry, day_of

RECENT_DAYS = 28


def _described(registry: Registry, version: ModelVersion | None) -> str:
    if not version:
        return "none"
    tags, metrics = version.tags, registry.client.get_run(str(version.run_id)).data.metrics
    auc = f", AUC {metrics['auc']:.4f}" if "auc" in metrics else ""
    trained = f"trained through {tags['train_end']}, state of {tags['day']}"
    return f"version {version.version}, {tags['model']}, {trained}{auc}"


def report(project: Project) -> str:
    config, registry = project.config, Registry(project.config, "ranker")
    champion, versions = registry.aliased("champion"), registry.versions()
    lines = {
        "Champion": _described(registry, champion),
        "Previous": _described(registry, registry.aliased("previous")),
    }
    if pending := registry.aliased("pending"):
        lines["Pending"] = (
            f"{_described(registry, pending)}; run `recmill approve {pending.version}`"
        )
    if champion:
        behind = (shift(datetime.now(ZoneInfo(config.timezone)).date(), -1) - day_of(champion)).days
        lines["Freshness"] = (
            f"{behind} day{'s' * (behind > 1)} behind" if behind > 0 else "up to date"
        )
    if config.channels:
        lines["Lists"] = "none"
        if lists := latest.lists(project.warehouse):
            by = f"version {lists['ranker']['version']}" if lists["ranked"] else "the merge alone"
            lines["Lists"] = f"of {lists['day']}, ranked by {by}"
    for name in project.schema.embeddings:
        newest = Registry(config, name).aliased("champion")
        lines[name] = f"version {newest.version}, week to {day_of(newest)}" if newest else "none"
    if days := set(map(day_of, versions)):
        recent = [day for day in window(max(days), RECENT_DAYS) if day > min(days)]
        lines["Missing days"] = ", ".join(str(day) for day in recent if day not in days) or "none"
        for version in versions:
            if day_of(version) == max(days):
                tags = version.tags
                decision = "rolled back" if "rolled_back" in tags else tags.get("gate", "undecided")
                reason = tags.get("gate_reason", "its run was cut off")
                lines[f"Version {version.version}"] = (
                    f"{tags['day']} {tags['model']}: {decision} ({reason})"
                )
    return "\n".join(f"{name + ':':<14}{text}" for name, text in lines.items())
