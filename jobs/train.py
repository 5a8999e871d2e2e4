"""Step `train`: one ranker, on the window before the test period."""

import time
from datetime import date
from pathlib import Path

import numpy as np
import pyarrow as pa

from jobs import features
from jobs.isolation import isolated
from jobs.periods import periods
from jobs.project import Project, configured, log, once
from models import fitting
from models.ranking import RANKERS
from recmill.config import Choice, Config
from recmill.schema import numerics
from recmill.warehouse import Output, digest_of, fingerprint


def _options(choice: Choice) -> dict[str, object]:
    return dict(configured(choice, RANKERS, "rankers").model_dump())


def check(choice: Choice) -> None:
    isolated(choice.name, _options, choice)


def _fit(config: Config, choice: Choice, days: list[Output], folder: Path) -> Output:
    ranker, started = configured(choice, RANKERS, "rankers"), time.perf_counter()
    share = config.training.max_rows / sum(day.meta["rows"] for day in days)
    rng = np.random.default_rng(config.seed)
    tables = [
        part if share >= 1 else part.filter(rng.random(len(part)) < share)
        for day in days
        for part in features.stream(day)
    ]
    # A ready-made vector has no columns on days before its table had any.
    rows = pa.concat_tables(tables, promote_options="default")
    facts = fitting.fit(ranker, rows, int(days[-1].meta["rows"] * min(share, 1)), config, folder)
    meta = {"options": _options(choice), "facts": facts, "seconds": time.perf_counter() - started}
    return Output(folder, digest_of(folder), meta)


@once
def ranker(project: Project, day: date, choice: Choice) -> Output:
    config, days = project.config, periods(project, day).train
    rows = features.usable(project, days, "train on", config.training.min_positives)
    inputs = fingerprint(
        [output.digest for output in rows],
        choice.model_dump(),
        config.model_dump(include={"seed": True, "training": True, "features": {"min_count"}}),
        numerics(config),
    )

    def build(folder: Path) -> Output:
        log.info("Training %s on %s to %s", choice.name, days[0], days[-1])
        return isolated(choice.name, _fit, config, choice, rows, folder)

    return project.warehouse.ensure(f"ranker-{choice.name}", day, inputs, build)


def run(project: Project, day: date, choice: Choice) -> None:
    ranker(project, day, choice)
