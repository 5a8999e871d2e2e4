"""Filling a template, and putting the page under `out/reports/` and in MLflow."""

import math
import shutil
from collections.abc import Callable
from datetime import date
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

from jobs import ingest
from jobs.project import Project, log
from recmill import __version__
from recmill.days import shift
from recmill.registry import Registry
from recmill.warehouse import Output, fingerprint, replacing


def _number(value: float | None, form: str = ".4f") -> str:
    return format(value, form) if value is not None and math.isfinite(value) else "\N{EN DASH}"


def rendered(template: str, **values: Any) -> str:
    """Every value is escaped."""
    templates = Environment(
        loader=PackageLoader("jobs.reports", "."), autoescape=True, undefined=StrictUndefined
    )
    templates.filters["n"] = _number
    return templates.get_template(template).render(version=__version__, **values)


def titles(project: Project, day: date) -> dict[str, str]:
    """By item id, where the config names a column of them."""
    if not (project.config.items and project.config.items.title):
        return {}
    table = ingest.item_column(project, "title", shift(day, 1)).drop_null()
    return dict(zip(table["id"].to_pylist(), table["title"].to_pylist(), strict=True))


def _logged(project: Project, file: Path, day: date) -> None:
    """A page has one run, whose artifact is replaced."""
    registry = Registry(project.config, "ranker")
    client, tags = registry.client, {"report": file.name, "day": str(day)}
    runs = registry.runs(f"tags.report = '{file.name}'")
    run = (
        runs[0]
        if runs
        else client.create_run(registry.experiment, None, tags, f"{file.stem} report")
    )
    client.log_artifact(run.info.run_id, str(file))
    client.set_terminated(run.info.run_id)


def publish(
    project: Project, name: str, day: date, inputs: object, page: Callable[[], str]
) -> Path:
    """`page` is called only if these inputs have not been shown before."""
    target = project.warehouse.reports / f"{name}.html"

    def build(folder: Path) -> Output:
        (folder / target.name).write_text(page(), "utf-8")
        return Output(folder)

    key = fingerprint(name, inputs, __version__)
    made = project.warehouse.ensure("reports", day, key, build).path / target.name
    with project.warehouse.lock(f"report-{name}"):
        if not (target.exists() and target.read_bytes() == made.read_bytes()):
            _logged(project, made, day)
            with replacing(target) as draft:
                shutil.copyfile(made, draft)
    log.info("The report is %s", target)
    return target


def withdraw(project: Project, hashes: set[str]) -> None:
    """Remove the pages that show one of these users. A page lists the hashes of those it shows."""
    registry = Registry(project.config, "ranker")

    def shows(page: Path) -> bool:
        text = page.read_text("utf-8")
        return any(user in text for user in hashes)

    for run in registry.runs("tags.report != ''"):
        files, name = get_artifact_repository(run.info.artifact_uri), run.data.tags["report"]
        with project.warehouse.scratch() as folder:
            if files.list_artifacts() and shows(Path(files.download_artifacts(name, str(folder)))):
                files.delete_artifacts(name)
    for page in filter(shows, list(project.warehouse.reports.glob("*.html"))):
        page.unlink()
