"""Step `evaluate`: every ranker's scores for the test period, and the predictions table."""

import shutil
from collections.abc import Iterable
from datetime import date
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray

from jobs import features, train
from jobs.periods import periods
from jobs.project import Project, log, once
from models.logistic import fit_platt
from models.runtime import Model, sigmoid
from recmill import metrics
from recmill.days import start_micros
from recmill.errors import Skip
from recmill.warehouse import Output, fingerprint, replacing

BASELINE = "popularity"


def _popularity(project: Project, day: date, days: Iterable[Output]) -> NDArray:
    """The item's smoothed rate or, among positives, its count; calibrated as the rankers are."""
    name = "item rate" if project.schema.labelled else f"item count {project.schema.windows[-1]}d"
    last = periods(project, day).train[-1]
    recent = features.read(features.rows(project, [last])[last], [name, "label"])
    slope, intercept = fit_platt(recent[name].to_numpy(), recent["label"].to_numpy())
    test = pa.concat_tables(features.read(output, [name]) for output in days)
    return sigmoid(slope * test[name].to_numpy().astype(float) + intercept)


@once
def evaluation(project: Project, day: date) -> Output:
    """`scores` reads its rows. Its meta has the metrics of each ranker and of the baseline."""
    config = project.config
    days = features.rows(project, periods(project, day).test).values()
    rankers = {choice.name: train.ranker(project, day, choice) for choice in config.rankers}

    def build(folder: Path) -> Output:
        scored = {}
        for name, ranker in rankers.items():
            model = Model(ranker.path, config.workers)
            scored[name] = np.concatenate(
                [model.score(p) for d in days for p in features.stream(d)]
            )
        scored[BASELINE] = _popularity(project, day, days)
        kept = ["user", "item", "time", "label", *project.schema.context]
        table = test = pa.concat_tables(features.read(d, kept) for d in days)
        for name, values in scored.items():
            table = table.append_column(f"score:{name}", [values])
        pq.write_table(table, folder / "scores.parquet")
        labels, users = test["label"].to_numpy(), test["user"].to_numpy()
        return Output(
            folder, meta={name: metrics.summary(labels, s, users) for name, s in scored.items()}
        )

    inputs = fingerprint([o.digest for o in days], {name: o.digest for name, o in rankers.items()})
    return project.warehouse.ensure("evaluation", day, inputs, build)


def scores(project: Project, day: date) -> pa.Table:
    """The test rows in time order, with context, and a column `score:<name>` for each model."""
    return pq.read_table(evaluation(project, day).path / "scores.parquet")


def since(project: Project, day: date) -> pc.Expression:
    return pc.field("time") >= start_micros(day, project.config.timezone)


def _predictions(project: Project, day: date) -> pa.Table:
    rows = scores(project, day).filter(since(project, day))
    shared = {
        "user": rows["user"],
        "item": rows["item"],
        "time": rows["time"].cast(pa.timestamp("us", project.config.timezone)),
        "label": rows["label"].cast(pa.int32()),
    }
    return pa.concat_tables(
        pa.table(shared | {"model": pa.repeat(c.name, len(rows)), "score": rows[f"score:{c.name}"]})
        for c in project.config.rankers
    )


def run(project: Project, day: date) -> None:
    path = project.warehouse.predictions(day)
    try:
        found = evaluation(project, day).meta
    except Skip:
        shutil.rmtree(path.parent, ignore_errors=True)  # Of events that the log no longer has.
        raise
    with replacing(path) as draft:
        pq.write_table(_predictions(project, day), draft)
    for name, values in found.items():
        log.info(
            f"{day} {name}: AUC {values['auc']:.4f}, gAUC {values['gauc']:.4f},"
            f" log loss {values['log_loss']:.4f}, calibration {values['calibration']:.3f}"
        )
