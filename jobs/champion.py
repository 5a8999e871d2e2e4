"""The reigning ranker, loaded from the registry with the runtime that it was registered with."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from pathlib import Path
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
from models.runtime.formats import STATE_FORMAT
from recmill.days import shift
from recmill.registry import Package, Registry
from recmill.warehouse import Output, fingerprint

SCORES = "champion-scores"


def contract(project: Project) -> str:
    """Two rankers can be compared when they share this: one label, and one layout of state."""
    config = project.config
    clicks = config.events.clicks and config.events.clicks.window_minutes
    rows = (
        config.events.label
        or clicks
        or (config.recommend.exclude_seen if project.schema.channels else config.training.negatives)
    )
    return fingerprint(rows, project.schema.json(), STATE_FORMAT)


def _inputs(project: Project, day: date, weights: str) -> str:
    return fingerprint(weights, evaluate.evaluation(project, day).digest)


def scores_at_the_gate(project: Project, day: date, weights: str) -> NDArray | None:
    """What `rescore` gave for the champion with these weights, if it was asked."""
    found = project.warehouse.find(SCORES, day, _inputs(project, day, weights))
    return np.load(found.path / "scores.npy") if found else None


@dataclass(frozen=True)
class Champion:
    version: ModelVersion
    folder: Path

    @cached_property
    def runtime(self) -> Any:
        return mlflow.pyfunc.load_model(str(self.folder)).unwrap_python_model()

    def rescore(self, project: Project, day: date, test: pa.Table) -> NDArray:
        """Its scores for the test rows, each on its day's state.

        Rows of days that it was trained on are NaN: they would flatter it.
        """
        scores = self._scores(project, day, test)

        def keep(folder: Path) -> Output:
            np.save(folder / "scores.npy", scores)
            return Output(folder)

        weights = self.version.tags["weights_fingerprint"]
        project.warehouse.ensure(SCORES, day, _inputs(project, day, weights), keep)
        return scores

    def _scores(self, project: Project, day: date, test: pa.Table) -> NDArray:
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

    @cached_property
    def _flavour(self) -> dict[str, Any]:
        return dict(mlflow.models.Model.load(self.folder).flavors["python_function"])

    def part(self, name: str) -> Path:
        """Its folder `ranker` or `state`; for a version of `<name>-recall`, `tables`."""
        return Path(self.folder / self._flavour["artifacts"][name]["path"])

    @property
    def script(self) -> str:
        return (self.folder / Path(self._flavour["model_code_path"]).name).read_text("utf-8")

    def repackaged(self, ranker: Path, state: Path) -> Package:
        """Its own runtime around these folders."""
        context = json.loads((ranker / "model.json").read_bytes())["context"]
        return package(ranker, state, list(context), self.script)


@contextmanager
def loaded(
    registry: Registry, version: ModelVersion, under: Path | None = None
) -> Iterator[Champion]:
    with registry.downloaded(version, under) as folder:
        yield Champion(version, folder)
