"""`recmill prune`: what is past its retention, and what killed steps left behind."""

import json
from collections import Counter
from datetime import date
from pathlib import Path

from mlflow.entities.model_registry import ModelVersion

from jobs import ingest, latest
from jobs.monitor import TOTALS_DAYS
from jobs.online import activity
from jobs.periods import MAX_TEST_DAYS
from jobs.project import Project
from recmill.config import Config
from recmill.days import shift
from recmill.registry import Registry, day_of, pages
from recmill.warehouse import BESIDE_LISTS, BY_DAY, LISTS, Output, remove

DAILY = ("ranker", "recall")


def _needed_days(project: Project) -> int:
    """How far back the run of a day reads."""
    config = project.config
    behind_a_state = max(project.schema.windows[-1], config.graph.days + 6)
    return MAX_TEST_DAYS + config.training.days + behind_a_state


def _paths(project: Project, retained_from: date, needed_from: date) -> list[Path]:
    warehouse = project.warehouse
    analysed = [e for e in project.config.experiments if e.start <= max(ingest.parts(project))]
    sources = [
        ingest.log_files(project),
        ingest.click_files(project),
        *(ingest.log_files(project, *activity.extras_of(e)) for e in analysed),
        *(ingest.table_files(project, s) for s in project.config.tables()),
    ]
    current = {output.path for files in sources for output in files.values()}
    current |= {output.path for output in ingest.tables(project).values()}

    # The channels and the monitor read the events of many more days than anything else.
    behind = max(project.config.recommend.days * bool(project.config.channels), TOTALS_DAYS)
    events_from = shift(needed_from, -behind)

    def keep(table: str, key: str, output: Output) -> bool:
        if table in ("files", "tables"):
            return output.path in current
        needed = events_from if table == "events" else needed_from
        return date.fromisoformat(key) >= min(retained_from, needed)

    served = (latest.lists(warehouse) or {}).get("day")
    old = [
        file.parent
        for table in BY_DAY
        for day, file in warehouse.days_of(table).items()
        if day < retained_from and not (table in (*LISTS, *BESIDE_LISTS) and str(day) == served)
    ]
    reports = [
        file for file in warehouse.reports.glob("[0-9]*.html") if file.name < str(retained_from)
    ]
    return warehouse.surplus(keep) + warehouse.drafts() + old + sorted(reports)


def _versions(
    config: Config, registries: list[Registry], retained_from: date, needed_from: date
) -> list[ModelVersion]:
    """Snapshots are kept for as long as later runs refer to them."""
    protected = {(registries[0].name, arm.version) for e in config.experiments for arm in e.arms}
    for registry in registries:
        for alias in registry.client.get_registered_model(registry.name).aliases:
            if version := registry.aliased(alias):
                protected.add((version.name, int(version.version)))
                for tag in ("embeddings", "trained_with_embeddings"):
                    used = json.loads(version.tags.get(tag, "{}"))
                    protected |= {(name, number) for name in used for number in used[name]}
    return [
        version
        for registry in registries
        for version in registry.versions()
        if day_of(version)
        < (retained_from if registry.kind in DAILY else min(retained_from, needed_from))
        and (version.name, int(version.version)) not in protected
    ]


def _show(project: Project, paths: list[Path], versions: list[ModelVersion]) -> None:
    sizes: Counter[str] = Counter()
    for path in paths:
        files = path.rglob("*") if path.is_dir() else [path]
        group = "/".join(path.relative_to(project.config.home).parts[:2])
        sizes[group] += sum(file.stat().st_size for file in files if file.is_file())
    for group, size in sorted(sizes.items()):
        print(f"  {group}: {size / 1e6:,.1f} MB")
    for name in dict.fromkeys(version.name for version in versions):
        numbers = ", ".join(str(v.version) for v in versions if v.name == name)
        print(f"  {name}, with artifacts: versions {numbers}")


def prune(project: Project, confirmed: bool) -> None:
    config = project.config
    registries = [Registry(config, kind) for kind in [*DAILY, *project.schema.embeddings]]
    # Not the clock, nor a run of a mistyped year: a stalled project must not lose everything.
    if not (daily := [v for r in registries if r.kind in DAILY for v in r.versions()]):
        print("Nothing has been registered yet, so nothing is old.")
        return
    newest = min(max(map(day_of, daily)), max(ingest.parts(project)))
    retained_from, needed_from = (
        shift(newest, 1 - config.retention.days),
        shift(newest, -_needed_days(project)),
    )
    paths, versions = (
        _paths(project, retained_from, needed_from),
        _versions(config, registries, retained_from, needed_from),
    )
    client = registries[0].client
    owners = pages(lambda token: client.search_model_versions(page_token=token))
    in_use = {v.run_id for v in owners} - {v.run_id for v in versions}
    runs = [
        run
        for run in registries[0].runs("tags.fingerprint != ''")
        if run.info.run_id not in in_use and "pruned" not in run.data.tags
    ]

    print(f"Keeping {retained_from} onward, and what the run of {newest} needs.")
    if not (paths or runs):
        print("There is nothing to remove.")
        return
    print("Removing:" if confirmed else "`recmill prune --yes` would remove:")
    _show(project, paths, versions)
    if len(runs) > len(versions):
        print(f"  the artifacts of {len(runs) - len(versions)} runs that have no version")
    if confirmed:
        for path in paths:
            remove(path)
        for version in versions:
            client.delete_model_version(version.name, version.version)
        for run in runs:
            registries[0].delete_artifacts(run)
