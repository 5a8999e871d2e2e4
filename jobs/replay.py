"""`recmill replay`: a range of days in time order, under several cadences of updating."""

from datetime import date

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from jobs import compare, evaluate, features, ingest, state, train
from jobs.isolation import isolated, workers
from jobs.periods import periods
from jobs.project import Project, log
from jobs.reports import charts, pages
from models.runtime.model import Model
from recmill.config import Choice, Config
from recmill.days import shift, span
from recmill.errors import InputError, Skip
from recmill.registry import Record, Registry
from recmill.warehouse import Output, fingerprint

EVERY = {"never": np.inf, "weekly": 7, "daily": 1}
"""The days between two retrains."""
BATCH = 1000


def _learns_online(config: Config, choice: Choice) -> bool:
    return hasattr(train.model_of(config, choice), "stepper")


def _retrained(
    project: Project, choice: Choice, rows: dict[date, Output], every: float
) -> list[NDArray]:
    """A day's ranker is the pipeline's own, which is trained on earlier days only."""
    since, found = min(rows), []
    model = Model(train.ranker(project, since, choice).path, project.config.workers)
    for day, output in rows.items():
        if (day - since).days >= every:
            try:
                model, since = (
                    Model(train.ranker(project, day, choice).path, project.config.workers),
                    day,
                )
            except Skip as reason:
                log.info("Keeping the old weights on %s: %s", day, reason)
        found.append(np.concatenate([model.score(part) for part in features.stream(output)]))
    return found


def _learn(
    config: Config, choice: Choice, parent: Output, days: list[Output], size: int
) -> list[NDArray]:
    from models.online import scores

    tables = (pa.concat_tables(features.stream(day)) for day in days)
    ranker, least = train.model_of(config, choice), config.features.min_count
    return list(scores(ranker, parent.path, tables, size, least, config.workers))  # type: ignore[arg-type]


def _online(project: Project, choice: Choice, rows: dict[date, Output], size: int) -> list[NDArray]:
    """It starts as a warm start's parent does, and first catches up on the days between."""
    first, config = min(rows), project.config
    training = config.training.model_copy(update={"warm_start": f"{first:%A}".lower()})
    parent = train.ranker(Project(config.changed(training=training)), first, choice)
    days = periods(project, first)
    missed = [
        o
        for o in features.rows(project, days.train[-1:] + days.test[:-1]).values()
        if o.meta["rows"]
    ]
    log.info("Replaying %s in batches of %s rows", choice.name, f"{size:,}")
    given = config, choice, parent, [*missed, *rows.values()], size
    return isolated(train.process_of(choice), _learn, *given)[len(missed) :]


def scored(
    project: Project, days: list[date], choice: Choice, cadences: list[str] | None
) -> tuple[dict[date, pa.Table], list[str]]:
    """Each day's rows, with a column `score:<cadence>` for each name that comes with them."""
    online = isolated(train.process_of(choice), _learns_online, project.config, choice)
    cadences = list(dict.fromkeys(cadences or [*EVERY, *[str(BATCH)] * online]))
    for cadence in set(cadences) - set(EVERY):
        if not (cadence.isdecimal() and int(cadence)):
            raise InputError(
                f"--cadence: {cadence!r} is not {', '.join(EVERY)} or a number of rows."
            )
        if not online:
            raise InputError(
                f"--cadence {cadence}: {choice.name} cannot learn online; networks can."
            )
    if not (active := list(ingest.events(project, days))):
        raise InputError(f"The log has no events from {days[0]} to {days[-1]}.")
    state.prepare(project, span(shift(periods(project, active[0]).train[0], -1), active[-1]))
    rows = {
        day: output for day, output in features.rows(project, active).items() if output.meta["rows"]
    }
    if not rows:
        raise InputError(f"No known user took a new item from {days[0]} to {days[-1]}.")
    tables = {day: evaluate.kept(project, features.read(output)) for day, output in rows.items()}
    names = [cadence if cadence in EVERY else f"every {cadence} rows" for cadence in cadences]
    for cadence, name in zip(cadences, names, strict=True):
        found = (
            _retrained(project, choice, rows, EVERY[cadence])
            if cadence in EVERY
            else _online(project, choice, rows, int(cadence))
        )
        for day, own in zip(rows, found, strict=True):
            tables[day] = tables[day].append_column(f"score:{name}", [own])
    return tables, names


def _charts(project: Project, tables: dict[date, pa.Table], names: list[str]) -> list[charts.Chart]:
    judges = {day: evaluate.judge_of(project.config.gate, table) for day, table in tables.items()}
    found = {
        n: [j.summary(tables[d][f"score:{n}"].to_numpy()) for d, j in judges.items()] for n in names
    }
    measure, days = judges[min(judges)].measure, list(tables)
    own = {m: {n: np.array([one[m] for one in found[n]]) for n in names} for m in (measure, "auc")}
    better = f"{'Higher' if measure == 'ndcg' else 'Lower'} is better."
    change = {n: 100 * (values / own[measure][names[0]] - 1) for n, values in own[measure].items()}
    return [
        charts.lines(title, note, {n: (days, v) for n, v in values.items()}, ("", unit))
        for title, note, values, unit in [
            (f"{compare.TITLES[measure]} against {names[0]}", better, change, "%"),
            (compare.TITLES[measure], better, own[measure], ""),
            ("AUC", "Higher is better.", own["auc"], ""),
        ]
    ]


def replay(
    project: Project, days: list[date], given: str | None, cadences: list[str] | None
) -> str:
    config = project.config
    with workers():
        choice = compare.chosen(project, [given or config.rankers[-1].name])[-1]
        tables, names = scored(project, days, choice, cadences)
    test, registry = pa.concat_tables(tables.values()), Registry(config, "ranker")
    judge, first = evaluate.judge_of(config.gate, test), test[f"score:{names[0]}"].to_numpy()
    shown = [judge.measure, "auc", "gauc"]
    table = [
        ["Cadence", *map(compare.TITLES.__getitem__, shown), f"Against {names[0]}", "Interval"]
    ]
    for name in names:
        scores = test[f"score:{name}"].to_numpy()
        found, (change, low, high) = judge.summary(scores), judge.difference(scores, first)
        cells = [f"{found[metric]:.4f}" for metric in shown]
        table.append([name, *cells, f"{change:+.2%}", f"{low:+.2%} to {high:+.2%}"])
        tags = {"cadence": name, "from": days[0]}
        registry.log(Record("", choice.name, days[-1], tags, metrics=found), "replay")

    def page() -> str:
        values = {"days": days, "table": table, "charts": _charts(project, tables, names)}
        return pages.rendered("replay.html", config=config, ranker=choice.name, **values)

    pages.publish(
        project, f"replay-{choice.name}-{days[0]}-{days[-1]}", days[-1], fingerprint(table), page
    )
    return "\n".join(
        f"{row[0]:<18}" + "".join(f"{c:>16}" for c in row[1:-1]) + f"{row[-1]:>20}" for row in table
    )
