"""Step `evaluate`: every ranker's scores for the test period, and the predictions table."""

import json
import shutil
from datetime import date
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from jobs import features, train
from jobs.periods import periods
from jobs.project import Project, log, once
from models.importance import importance
from models.logistic import fit_platt
from models.runtime.arrays import sigmoid
from models.runtime.model import Model
from recmill.config import Gate
from recmill.days import start_micros
from recmill.errors import Skip
from recmill.gate import MERGED, POPULARITY, Judge, ListJudge
from recmill.warehouse import Output, fingerprint, replacing

IMPORTANCE_ROWS = 4096


def judge_of(gate: Gate, test: pa.Table) -> Judge:
    rows = gate, test["label"].to_numpy().astype(float), test["user"].to_numpy()
    if "wanted" in test.column_names:
        return ListJudge(*rows, test["time"].to_numpy(), test["wanted"].to_numpy())
    return Judge(*rows)


def _baselines(project: Project) -> dict[str, str]:
    """The feature that each one scores by: the item's smoothed rate or, among positives, count."""
    schema = project.schema
    found = {POPULARITY: "item rate" if schema.labelled else f"item count {schema.windows[-1]}d"}
    return found | ({MERGED: f"rank:{MERGED}"} if schema.channels else {})


def tested(project: Project, day: date) -> list[Output]:
    return features.usable(project, periods(project, day).test, "test on")


def kept(project: Project, rows: pa.Table) -> pa.Table:
    """What it takes to judge and slice the scores of rows. `past:` are log counts of events."""
    schema = project.schema
    table = rows.select(["user", "item", "time", "label", *schema.context])
    for side in ("user", "item"):
        table = table.append_column(f"past:{side}", rows[f"{side} count {schema.windows[-1]}d"])
    return table.append_column("wanted", rows["wanted"]) if schema.channels else table


def scored(project: Project, day: date, models: dict[str, Model]) -> pa.Table:
    """The test rows in time order, with context, and `score:<name>` of each model and baseline."""
    baselines, fits = _baselines(project), {}
    last = features.usable(project, periods(project, day).train, "train on")[-1]
    for name, feature in baselines.items():  # They are calibrated as the rankers are.
        fits[name] = fit_platt(*(c.to_numpy() for c in features.read(last, [feature, "label"])))

    def part(rows: pa.Table) -> pa.Table:
        table = kept(project, rows)
        found = {name: model.score(rows) for name, model in models.items()}
        for name, (slope, intercept) in fits.items():
            found[name] = sigmoid(slope * np.asarray(rows[baselines[name]], float) + intercept)
        for name, values in found.items():
            table = table.append_column(f"score:{name}", [values])
        return table

    return pa.concat_tables(part(rows) for d in tested(project, day) for rows in features.stream(d))


@once
def evaluation(project: Project, day: date) -> Output:
    """`scores` reads its rows. Its meta has the metrics of each ranker and baseline."""
    config, days = project.config, tested(project, day)
    rankers = {choice.name: train.ranker(project, day, choice) for choice in config.rankers}

    def build(folder: Path) -> Output:
        models = {name: Model(ranker.path, config.workers) for name, ranker in rankers.items()}
        test, rows = (
            scored(project, day, models),
            features.at_most(days, IMPORTANCE_ROWS, config.seed),
        )
        pq.write_table(test, folder / "scores.parquet")
        found = {name: importance(model, rows) for name, model in models.items()}
        (folder / "importance.json").write_text(json.dumps(found))
        judge, names = judge_of(config.gate, test), [*models, *_baselines(project)]
        return Output(folder, meta={n: judge.summary(test[f"score:{n}"].to_numpy()) for n in names})

    inputs = fingerprint([o.digest for o in days], {name: o.digest for name, o in rankers.items()})
    return project.warehouse.ensure("evaluation", day, inputs, build)


def scores(project: Project, day: date) -> pa.Table:
    """The test rows in time order, with context, and a column `score:<name>` for each model."""
    return pq.read_table(evaluation(project, day).path / "scores.parquet")


def importances(project: Project, day: date) -> dict[str, dict[str, float]]:
    return dict(json.loads((evaluation(project, day).path / "importance.json").read_bytes()))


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
    path = project.warehouse.public("predictions", day)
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
            + (f", NDCG@10 {values['ndcg']:.4f}" if "ndcg" in values else "")
        )
