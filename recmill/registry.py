"""A project's runs, versions and aliases in MLflow."""

import math
import time
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import date
from importlib.metadata import version as installed
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import mlflow
from mlflow.entities import Metric, Param, Run
from mlflow.entities.model_registry import ModelVersion
from mlflow.models import ModelSignature
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

from recmill.config import Config
from recmill.errors import InputError
from recmill.warehouse import Warehouse, replacing


@dataclass(frozen=True)
class Package:
    """A model that stands alone: a models-from-code script and the folders that it reads."""

    script: str
    """Its source."""
    artifacts: Mapping[str, Path]
    signature: ModelSignature
    requirements: list[str]
    """Packages, which are pinned to the installed versions."""

    def save(self, folder: Path) -> None:
        # An example would copy real users' ids into the model, and the signature is given anyway.
        warnings.filterwarnings("ignore", ".*An input example was not provided")
        with TemporaryDirectory() as scratch:
            (script := Path(scratch) / "runtime.py").write_text(self.script, "utf-8")
            mlflow.pyfunc.save_model(
                str(folder),
                python_model=str(script),
                artifacts={name: str(path) for name, path in self.artifacts.items()},
                signature=self.signature,
                pip_requirements=[f"{name}=={installed(name)}" for name in self.requirements],
            )


@dataclass(frozen=True)
class Record:
    """What is logged beside a version. The fingerprint identifies it: one version for each."""

    fingerprint: str
    model: str
    day: date
    tags: Mapping[str, Any] = field(default_factory=dict)
    params: Mapping[str, Any] = field(default_factory=dict)
    metrics: Mapping[str, float] = field(default_factory=dict)
    files: Mapping[str, dict[str, Any]] = field(default_factory=dict)
    """JSON to keep beside the model, by file name."""


def pages(fetch: Callable[[str | None], Any]) -> list[Any]:
    found = list(page := fetch(None))
    while page.token:
        found += (page := fetch(page.token))
    return found


def prefixed(prefix: str, values: Mapping[str, Any]) -> dict[str, Any]:
    return {f"{prefix}_{name}": value for name, value in values.items()}


def day_of(version: ModelVersion) -> date:
    return date.fromisoformat(version.tags["day"])


def _age(version: ModelVersion) -> tuple[str, date, int]:
    """`through` is the last day with events, where a version's day can be later than that."""
    return version.tags.get("through", ""), day_of(version), int(version.version)


def _title(record: Record) -> str:
    return f"{record.day} {record.model}"


def _create_database(path: Path) -> None:
    """MLflow cannot finish migrations that were cut off on SQLite, so they run on a draft."""
    if not path.exists():
        with replacing(path) as draft:
            mlflow.MlflowClient(f"sqlite:///{draft}").search_experiments()


class Registry:
    """The registered model `<project>-<kind>`. Hold `lock` while deciding and writing."""

    def __init__(self, config: Config, kind: str) -> None:
        warehouse = Warehouse(config.home)
        self.kind, self.name = kind, f"{config.name}-{kind}"
        self.lock = warehouse.lock(f"registry-{kind}")
        # MLflow resolves `models:/` URIs through these settings, not through a client.
        mlflow.set_tracking_uri(config.mlflow_uri)
        mlflow.set_registry_uri(config.mlflow_uri)
        with warehouse.lock("mlflow-setup"):  # Parallel first use races on the migrations.
            if not config.mlflow.uri:
                _create_database(config.home / "mlflow.db")
            self.client = mlflow.MlflowClient()
            experiment = self.client.get_experiment_by_name(config.name)
            # A server chooses where artifacts go; a database would use the working directory.
            served = config.mlflow_is_server
            self.experiment = (
                experiment.experiment_id
                if experiment
                else self.client.create_experiment(
                    config.name, None if served else warehouse.artifacts.as_uri()
                )
            )
            if not self.client.search_registered_models(f"name = '{self.name}'"):
                self.client.create_registered_model(self.name)

    def uri(self, version: ModelVersion) -> str:
        return f"models:/{self.name}/{version.version}"

    def aliased(self, alias: str) -> ModelVersion | None:
        """None only when the registry answers that the alias is not set. An outage raises."""
        number = self.client.get_registered_model(self.name).aliases.get(alias)
        return self.client.get_model_version(self.name, str(number)) if number else None

    def set_alias(self, alias: str, version: ModelVersion) -> None:
        self.client.set_registered_model_alias(self.name, alias, version.version)

    def advance(self, version: ModelVersion) -> bool:
        """Make it the champion, unless that is of a later day, or a later version of its day."""
        champion = self.aliased("champion")
        newer = not champion or _age(champion) < _age(version)
        if newer:
            self.set_alias("champion", version)
        return newer

    def versions(self, **tags: str) -> list[ModelVersion]:
        """Those that have these tags, oldest first."""
        query = " and ".join(
            [f"name = '{self.name}'", *(f"tags.{k} = '{v}'" for k, v in tags.items())]
        )
        found = pages(lambda token: self.client.search_model_versions(query, page_token=token))
        return sorted(found, key=lambda version: int(version.version))

    def find(self, fingerprint: str) -> ModelVersion | None:
        return next(iter(self.versions(fingerprint=fingerprint)), None)

    def runs(self, query: str = "") -> list[Run]:
        return pages(
            lambda token: self.client.search_runs([self.experiment], query, page_token=token)
        )

    @contextmanager
    def downloaded(self, version: ModelVersion, under: Path | None = None) -> Iterator[Path]:
        with TemporaryDirectory(dir=under) as scratch:
            yield Path(mlflow.artifacts.download_artifacts(self.uri(version), dst_path=scratch))

    def delete_artifacts(self, run: Run) -> None:
        """The run keeps its metrics and its small files."""
        if "model" in (file.path for file in self.client.list_artifacts(run.info.run_id)):
            get_artifact_repository(run.info.artifact_uri).delete_artifacts("model")
        self.client.set_tag(run.info.run_id, "pruned", "true")

    def tag(self, version: ModelVersion, **tags: str) -> None:
        for key, value in tags.items():
            self.client.set_model_version_tag(self.name, version.version, key, value)
            self.client.set_tag(str(version.run_id), key, value)

    def _start(self, record: Record, **own: str) -> tuple[Run, dict[str, str]]:
        named = {"day": record.day, "model": record.model}  # First, as MLflow's pages show them.
        tags = {k: str(v) for k, v in {**named, **record.tags, **named, **own}.items()}
        run = self.client.create_run(self.experiment, tags=tags, run_name=_title(record))
        now = int(time.time() * 1000)
        self.client.log_batch(
            run.info.run_id,
            [Metric(k, v, now, 0) for k, v in record.metrics.items() if math.isfinite(v)],
            [Param(key, str(value)) for key, value in record.params.items()],
        )
        for name, content in record.files.items():
            self.client.log_dict(run.info.run_id, content, name)
        return run, tags

    def log(self, record: Record, command: str) -> None:
        """A run that has no version, tagged with the command that made it."""
        self.client.set_terminated(self._start(record, command=command)[0].info.run_id)

    def log_once(self, record: Record, command: str) -> None:
        """Unless a run with its fingerprint has finished."""
        with self.lock:
            if not self.runs(f"tags.result = '{record.fingerprint}' and status = 'FINISHED'"):
                self.log(
                    replace(record, tags={**record.tags, "result": record.fingerprint}), command
                )

    def numbered(self, number: int) -> ModelVersion:
        found = next((v for v in self.versions() if int(v.version) == number), None)
        if not found:
            raise InputError(f"{self.name} has no version {number}.")
        return found

    def file(self, version: ModelVersion, name: str) -> dict[str, Any] | None:
        """One of its record's `files`."""
        run = self.client.get_run(str(version.run_id)).info
        if name not in (file.path for file in self.client.list_artifacts(run.run_id)):
            return None
        return dict(mlflow.artifacts.load_dict(f"{run.artifact_uri}/{name}"))

    def add(self, record: Record, package: Package) -> ModelVersion:
        """The version with the record's fingerprint, registered first if there is none."""
        if existing := self.find(record.fingerprint):
            return existing
        for cut_off in self.runs(f"tags.fingerprint = '{record.fingerprint}'"):
            self.delete_artifacts(cut_off)
            self.client.delete_run(cut_off.info.run_id)
        started, tags = self._start(record, fingerprint=record.fingerprint)
        run = started.info
        with TemporaryDirectory() as scratch:
            package.save(Path(scratch) / "model")
            self.client.log_artifacts(run.run_id, scratch)
        self.client.set_terminated(run.run_id)
        # The version comes last and carries its tags, so a version that exists is whole.
        source = f"{run.artifact_uri}/model"
        return self.client.create_model_version(
            self.name, source, run.run_id, tags, description=_title(record)
        )
