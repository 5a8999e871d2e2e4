"""`recmill tune`: a search over a ranker's options that never sees the test period."""

import json
import time
from datetime import date
from typing import Any

import numpy as np
import optuna
import yaml
from optuna.storages.journal import JournalFileBackend

from jobs import compare, evaluate, features, ingest, train
from jobs.isolation import isolated, workers
from jobs.periods import periods
from jobs.project import Project, log
from models.ranking import Space
from models.runtime.model import Model
from recmill.config import Choice, Config
from recmill.days import shift, window
from recmill.errors import InputError, Skip
from recmill.registry import Record, Registry
from recmill.warehouse import fingerprint

LOOK_BACK = 28


def _space(config: Config, choice: Choice) -> Space:
    return train.model_of(config, choice).space


def _days(project: Project, day: date, choice: Choice, count: int) -> list[date]:
    """The latest days before the test period that can be tested on, with no row in common."""
    found: list[date] = []
    before = periods(project, day).test[0]
    for candidate in reversed(window(shift(before, -1), LOOK_BACK)):
        if len(found) < count and candidate < before and candidate in ingest.parts(project):
            try:
                train.plan(project, candidate, choice)
                evaluate.tested(project, candidate)
            except Skip:
                continue
            found.append(candidate)
            before = periods(project, candidate).test[0]
    if not found:
        raise InputError(
            f"No day before {before} has enough history to tune on; name a later --day."
        )
    return found


def _suggested(trial: optuna.Trial, space: Space) -> dict[str, Any]:
    """Optuna's categories are scalars, so ours go through JSON."""
    return {
        name: float(f"{trial.suggest_float(name, *values, log=True):.3g}")
        if isinstance(values, tuple)
        else json.loads(trial.suggest_categorical(name, list(map(json.dumps, values))))
        for name, values in space.items()
    }


def _measured(project: Project, day: date, choice: Choice) -> tuple[float, dict[str, float]]:
    """The gate's loss, and all the metrics."""
    with project.warehouse.scratch() as folder:
        train.fit(project, choice, train.plan(project, day, choice), folder)
        test = evaluate.scored(project, day, {"trial": Model(folder, project.config.workers)})
    judge, scores = evaluate.judge_of(project.config.gate, test), test["score:trial"].to_numpy()
    return judge.loss(scores), judge.summary(scores)


def _study(project: Project, choice: Choice, days: list[date], space: Space) -> optuna.Study:
    """The same ranker, settings and data give the same study, and so go on where it stopped."""
    config = project.config
    used = sorted(
        {d for day in days for d in periods(project, day).train + periods(project, day).test}
    )
    rows = [output.digest for output in features.rows(project, used).values()]
    name = fingerprint(train.recipe(config, choice), space, days, rows)
    journal = JournalFileBackend(str(project.warehouse.tuning(name)))
    storage = optuna.storages.JournalStorage(journal)
    study = optuna.create_study(storage=storage, study_name=name, load_if_exists=True)
    # Seeded anew, or a resumed search would draw its first trials again.
    study.sampler = optuna.samplers.TPESampler(seed=config.seed + len(study.trials))
    return study


def tune(
    project: Project, day: date, given: str, minutes: float, trials: int | None, count: int
) -> str:
    deadline, config = time.monotonic() + 60 * minutes, project.config
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    with workers():
        base, *others = compare.chosen(project, [given])
        space = isolated(train.process_of(base), _space, config, base)
        if others or not space:
            raise InputError(f"{given} is not one ranker that has a `space` of options to search.")
        days, registry = _days(project, day, base, count), Registry(config, "ranker")
        study = _study(project, base, days, space)

        def finished() -> list[optuna.trial.FrozenTrial]:
            return study.get_trials(False, [optuna.trial.TrialState.COMPLETE])

        def objective(trial: optuna.Trial) -> float:
            # The first trial is the ranker as it is, so the result is never worse than that.
            options = base.model_dump() | (_suggested(trial, space) if finished() else {})
            trial.set_user_attr("options", options)
            choice = Choice.model_validate(options)
            losses, found = zip(*(_measured(project, d, choice) for d in days), strict=True)
            means = {name: float(np.mean([one[name] for one in found])) for name in found[0]}
            trial.set_user_attr("metrics", means)
            tags = {"study": study.study_name, "trial": trial.number}
            registry.log(Record("", base.name, day, tags, options, means), "tune")
            log.info(f"Trial {trial.number}: {_shown(means)}")
            return float(np.mean(losses))

        log.info(
            f"Tuning {base.name} on {', '.join(map(str, days))}; {len(finished())} trials so far"
        )
        longest, left = 0.0, np.inf if trials is None else trials - len(finished())
        while not finished() or (left > 0 and time.monotonic() + longest < deadline):
            started, left = time.monotonic(), left - 1
            study.optimize(objective, n_trials=1)
            longest = max(longest, time.monotonic() - started)
            if not finished():
                raise InputError(
                    f"{base.name} gives no finite metric as it is, so nothing is tuned."
                )
    first, best = finished()[0].user_attrs, study.best_trial.user_attrs
    entry = {k: v for k, v in best["options"].items() if (k, v) != ("name", base.model)}
    text = yaml.safe_dump(entry, default_flow_style=True, sort_keys=False, width=10**6)
    return (
        f"# The best of {len(finished())} trials: {_shown(best['metrics'])}\n"
        f"# As it was: {_shown(first['metrics'])}\n"
        f"# The search flatters its best. Check it on {day} with `recmill compare`.\n"
        f"rankers:\n  - {text}"
    )


def _shown(metrics: dict[str, float]) -> str:
    return ", ".join(
        f"{title} {metrics[n]:.4f}" for n, title in compare.TITLES.items() if n in metrics
    )
