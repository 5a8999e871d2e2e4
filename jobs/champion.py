"""The reigning ranker, loaded from the registry with the runtime that it was registered with."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import mlflow
import numpy as np
import pyarrow as pa
from mlflow.entities.model_registry import ModelVersion
from numpy.typing import NDArray

from jobs import evaluate, state
from jobs.periods import periods
from jobs.project import Project
from models.export import package
from models.runtime import STATE_FORMAT
from recmill.days import shift
from recmill.registry import Package, Registry
from recmill.warehouse import fingerprint


def contract(project: Project) -> str:
    """Two rankers can be compared when they share this: one label, and one layout of state."""
    config = project.config
    negatives = None if config.events.label else config.training.negatives
    return fingerprint(config.events.label, negatives, project.schema.json(), STATE_FORMAT)


@dataclass(frozen=True)
class Champion:
    version: ModelVersion
    folder: Path
    runtime: Any

    def rescore(self, project: Project, day: date, test: pa.Table) -> NDArray:
        """Its scores for the test rows, each on its day's state.

        Rows of days that it was trained on are NaN: they would flatter it.
        """
        trained_to = date.fromisoformat(self.version.tags["train_end"])
        scores = np.full(len(test), np.nan)
        for test_day in periods(project, day).test:
            if test_day > trained_to:
                later = test.filter(evaluate.since(project, test_day))
                rows = later.filter(~evaluate.since(project, shift(test_day, 1)))
                with state.gathered(project, shift(test_day, -1)) as before:
                    start = len(test) - len(later)
                    scores[start : start + len(rows)] = self.runtime.with_state(before).score(rows)
        return scores

    def with_state(self, folder: Path, context: list[str]) -> Package:
        """Its own weights and runtime, with a newer state."""
        flavour = mlflow.models.Model.load(self.folder).flavors["python_function"]
        weights = self.folder / flavour["artifacts"]["ranker"]["path"]
        return package(
            weights, folder, context, self.folder / Path(flavour["model_code_path"]).name
        )


@contextmanager
def loaded(registry: Registry, version: ModelVersion) -> Iterator[Champion]:
    with TemporaryDirectory() as scratch:
        folder = Path(mlflow.artifacts.download_artifacts(registry.uri(version), dst_path=scratch))
        yield Champion(version, folder, mlflow.pyfunc.load_model(str(folder)).unwrap_python_model())
