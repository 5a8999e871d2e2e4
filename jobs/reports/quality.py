"""The daily report's account of the rankers: leaderboard, curves, slices and worst cases."""

from datetime import date
from typing import Any

import numpy as np
import pyarrow as pa
from mlflow.entities.model_registry import ModelVersion

from jobs import champion, evaluate
from jobs.compare import TITLES
from jobs.project import Project
from jobs.reports import charts
from recmill import metrics, slices
from recmill.gate import MERGED, POPULARITY
from recmill.metrics.scores import Floats

WORST = 5
FEATURES = 12


def _dimensions(project: Project, test: pa.Table) -> dict[str, Any]:
    past = {side: test[f"past:{side}"].to_numpy() for side in ("user", "item")}
    found = {side: np.where(counts > 0, "known", "new") for side, counts in past.items()}
    found["item popularity"] = slices.head_and_tail(test["item"].to_numpy(), past["item"])
    return found | {name: slices.grouped(test[name].to_numpy()) for name in project.schema.context}


def _curves(
    labels: Floats, scores: dict[str, Floats], palette: dict[str, str]
) -> list[charts.Chart]:
    roc = {name: metrics.roc_curve(labels, own)[:2] for name, own in scores.items()}
    pr = {}
    for name, own in scores.items():
        precision, recall, _ = metrics.pr_curve(labels, own)
        kept = recall >= 0.01  # The first few rows are noise.
        pr[name] = recall[kept], precision[kept]
    fit = {name: metrics.calibration_curve(labels, own)[:2] for name, own in scores.items()}
    axes = "False positive rate", "True positive rate"
    return [
        charts.lines(
            "ROC", "Higher is better; the dotted line is chance.", roc, axes, palette, True
        ),
        charts.lines(
            "Precision and recall", "Higher is better.", pr, ("Recall", "Precision"), palette
        ),
        charts.lines(
            "Calibration",
            "In tenths of the rows. On the dotted line, a score can be read as a probability.",
            fit,
            ("Predicted", "Observed"),
            palette,
            True,
        ),
    ]


def _worst(test: pa.Table, scores: Floats) -> list[dict[str, Any]]:
    """The positives with the lowest scores, and the negatives with the highest."""
    labels, order = test["label"].to_numpy(), scores.argsort(kind="stable")
    rows = np.append(order[labels[order] == 1][:WORST], order[labels[order] == 0][::-1][:WORST])
    found = test.select(["user", "item", "label"]).take(rows).append_column("score", [scores[rows]])
    return list(found.to_pylist())


def account(
    project: Project, day: date, versions: dict[str, ModelVersion], palette: dict[str, str]
) -> dict[str, Any]:
    """`versions` has the day's own, by ranker."""
    config, test = project.config, evaluate.scores(project, day)
    rankers = [choice.name for choice in config.rankers]
    listed = [n for n in (*rankers, MERGED, POPULARITY) if f"score:{n}" in test.column_names]
    rival = next(
        (v.tags["compared_with"] for v in versions.values() if "compared_with" in v.tags), ""
    )
    theirs, whole = champion.scores_at_the_gate(project, day, rival), len(test)
    if theirs is not None:  # All are shown on the rows that the champion was not trained on.
        test = test.append_column("score:champion", [theirs]).filter(~np.isnan(theirs))
        listed.insert(len(rankers), "champion")
    scores = {name: test[f"score:{name}"].to_numpy() for name in listed}
    judge, dimensions = evaluate.judge_of(config.gate, test), _dimensions(project, test)
    leader = min(rankers, key=lambda name: judge.loss(scores[name]))
    reference = "champion" if theirs is not None else POPULARITY
    board = [
        {
            "name": name,
            "version": versions.get(name),
            "estimates": judge.intervals(own),
            "calibration": metrics.calibration(judge.labels, own),
            "change": None if name == reference else judge.difference(own, scores[reference]),
        }
        for name, own in scores.items()
    ]
    shown = {
        name: scores[name]
        for name in dict.fromkeys([leader, *rankers[:3], *listed[len(rankers) :]])
    }
    parts = slices.sliced(judge.labels, shown, dimensions)
    return {
        "board": board,
        "columns": {name: TITLES[name] for name in (judge.measure, "auc", "gauc")},
        "measure": judge.measure,
        "reference": reference,
        "rows": len(test),
        "left_out": whole - len(test),
        "users": metrics.gauc_details(judge.labels, scores[leader], judge.users),
        "leader": leader,
        "curves": _curves(judge.labels, shown, palette),
        "models": list(shown),
        "slices": parts,
        "reversals": slices.reversals(judge, shown, dimensions, parts),
        "importance": list(evaluate.importances(project, day)[leader].items())[:FEATURES],
        "worst": _worst(test, scores[leader]),
    }
