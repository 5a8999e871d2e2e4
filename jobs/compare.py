"""`recmill compare`: rankers on the same days, as a leaderboard. It registers nothing."""

import time
from dataclasses import dataclass, replace
from datetime import date

import pyarrow as pa
import yaml
from rich.box import SIMPLE
from rich.table import Table

from jobs import evaluate, features, train
from jobs.isolation import workers
from jobs.periods import periods
from jobs.project import Project, log
from models.ranking import RANKERS
from models.runtime.arrays import CHUNK
from models.runtime.model import Model
from models.splits import Protocol, splits
from recmill.config import Choice
from recmill.errors import InputError
from recmill.gate import POPULARITY, Judge
from recmill.registry import Record, Registry
from recmill.warehouse import Output

TITLES = {"ndcg": "NDCG@10", "log_loss": "Log loss", "auc": "AUC", "gauc": "gAUC"}


def chosen(project: Project, given: list[str]) -> list[Choice]:
    """Each of `given` is a name under `rankers`, a model, an entry in YAML, or `all`."""
    own = {choice.name: choice for choice in project.config.rankers}
    found: list[object] = []
    for text in given or own:
        try:
            entry = yaml.safe_load(text) if text.startswith("{") else own.get(text, text)
        except yaml.YAMLError as error:
            raise InputError(f"{text!r} is not valid YAML: {error}") from None
        found += [own.get(name, name) for name in RANKERS] if text == "all" else [entry]
    choices = project.config.changed(rankers=found).rankers
    for choice in choices:
        train.check(project, choice)
    return choices


@dataclass(frozen=True)
class Entry:
    name: str
    measured: dict[str, float]
    """Each metric, with `_low` and `_high`; likewise `behind`, the difference from the best."""
    costs: dict[str, float]


def _costs(trained: Output, model: Model, rows: pa.Table) -> dict[str, float]:
    model.score(rows[:100])
    started = time.perf_counter()
    model.score(rows)
    return {
        "train_seconds": trained.meta["seconds"],
        "rows_per_second": len(rows) / (time.perf_counter() - started),
        "megabytes": sum(file.stat().st_size for file in trained.path.iterdir()) / 1e6,
    }


def leaderboard(judge: Judge, test: pa.Table, costs: dict[str, dict[str, float]]) -> list[Entry]:
    """From the best down, by the gate's measure. `costs` names the models to list."""
    scores = {name: test[f"score:{name}"].to_numpy() for name in costs}
    order = sorted(scores, key=lambda name: judge.loss(scores[name]))
    entries = []
    for name in order:
        found = judge.intervals(scores[name])
        found["behind"] = judge.difference(scores[name], scores[order[0]])
        measured = {
            metric + end: value
            for metric, values in found.items()
            for end, value in zip(("", "_low", "_high"), values, strict=True)
        }
        entries.append(Entry(name, measured, costs[name]))
    return entries


def table_of(entries: list[Entry], judge: Judge, title: str) -> Table:
    shown = [metric for metric in TITLES if metric in entries[0].measured]
    shown = [metric for metric in shown if metric != "log_loss" or judge.measure == metric]
    level = f"{judge.settings.confidence:.0%}"
    caption = (
        f"± is half of a {level} interval over users. Behind: the paired difference from the best"
        f" in {TITLES[judge.measure]}; an interval that holds 0 is no clear loss. Speed is of the"
        " model, after its features are joined."
    )
    table = Table("Ranker", title=title, caption=caption, box=SIMPLE, collapse_padding=True)
    for heading in (*map(TITLES.__getitem__, shown), "Behind", "Train s", "Rows/s", "MB"):
        table.add_column(heading, justify="right")
    for entry in entries:
        m, costs = entry.measured, entry.costs
        cells = [f"{m[n]:.4f} ±{(m[n + '_high'] - m[n + '_low']) / 2:.4f}" for n in shown]
        behind = f"{m['behind_low']:+.2%} to {m['behind_high']:+.2%}"
        cells.append("best" if entry is entries[0] else behind)
        formats = {"train_seconds": ".1f", "rows_per_second": ",.0f", "megabytes": ".2f"}
        table.add_row(
            entry.name, *cells, *(format(costs[k], f) for k, f in formats.items() if costs)
        )
    return table


Results = tuple[pa.Table, dict[str, Output], dict[str, dict[str, float]]]
"""The scored test rows; and for each ranker, a trained one and its costs."""


def _in_time(project: Project, day: date) -> Results:
    config = project.config
    trained = {choice.name: train.ranker(project, day, choice) for choice in config.rankers}
    test = evaluate.scores(project, day)
    rows = features.at_most(evaluate.tested(project, day), CHUNK, config.seed)
    costs = {n: _costs(t, Model(t.path, config.workers), rows) for n, t in trained.items()}
    return test, trained, costs | {POPULARITY: {}}


def _shuffled(project: Project, day: date, protocol: Protocol, folds: int) -> Results:
    """The test rows of all splits are pooled."""
    config, days = project.config, periods(project, day)
    outputs = features.usable(project, days.train + days.test, "compare on")
    rows = features.at_most(outputs, config.training.max_rows, config.seed)
    parts, trained, costs = [], {}, {}
    for number, split in enumerate(splits(rows, protocol, folds, config.seed), 1):
        test = rows.filter(split.test)
        parts.append(evaluate.kept(project, test))
        for choice in config.rankers:
            log.info("Training %s on split %d", choice.name, number)
            plan = replace(train.plan(project, day, choice), rows=outputs, parent=None, split=split)
            with project.warehouse.scratch() as folder:
                trained[choice.name] = train.fit(project, choice, plan, folder)
                model = Model(folder, config.workers)
                costs[choice.name] = _costs(trained[choice.name], model, test[:CHUNK])
            parts[-1] = parts[-1].append_column(f"score:{choice.name}", [model.score(test)])
    return pa.concat_tables(parts), trained, costs


def compare(
    project: Project, day: date, given: list[str], protocol: Protocol | None = None, folds: int = 5
) -> Table:
    """With no `protocol`, the split is the pipeline's, by time."""
    with workers():
        project = Project(project.config.changed(rankers=chosen(project, given)))
        config, days = project.config, periods(project, day)
        test, trained, costs = (
            _shuffled(project, day, protocol, folds) if protocol else _in_time(project, day)
        )
    judge, registry = evaluate.judge_of(config.gate, test), Registry(config, "ranker")
    entries, tags = leaderboard(judge, test, costs), {"protocol": protocol or "time"}
    for entry in (entry for entry in entries if entry.name in trained):
        files = (
            {} if protocol else {"importance.json": evaluate.importances(project, day)[entry.name]}
        )
        options, measured = trained[entry.name].meta["options"], entry.measured | entry.costs
        ordered = tags | {"ordered_in_time": not protocol}
        registry.log(Record("", entry.name, day, ordered, options, measured, files), "compare")
    tested = " to ".join(map(str, dict.fromkeys([days.test[0], day])))
    title = f"Trained on {days.train[0]} to {days.train[-1]}, tested on {tested}"
    if protocol:
        title = (
            "NOT ORDERED IN TIME: the models have seen their test rows' future, so these figures"
            f" flatter them.\nBy {protocol} over {days.train[0]} to {day}"
        )
    return table_of(entries, judge, f"{title} ({len(test):,} test rows)")
