"""Step `train`: one ranker, on the window before the test period."""

import sys
import time
from dataclasses import dataclass
from datetime import date
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any, get_args

import pyarrow as pa

from embeddings.snapshot import Snapshot
from jobs import embed, features, leaks
from jobs.isolation import isolated
from jobs.periods import periods
from jobs.project import Project, configured, log, once
from models import fitting
from models.ranking import RANKERS, Ranker
from models.splits import Split
from recmill.config import Choice, Config, Weekday
from recmill.days import last_sunday, shift
from recmill.errors import InputError, Skip
from recmill.options import suggest
from recmill.schema import numerics
from recmill.warehouse import Output, digest_of, fingerprint


def _own_source(config: Config, choice: Choice) -> str | None:
    """The code of a ranker that is named by its import path. It is not run here."""
    if ":" not in choice.model:
        return None
    if str(config.folder) not in sys.path:
        sys.path.append(str(config.folder))  # Last, so that its files cannot hide an installed one.
    module = choice.model.partition(":")[0]
    try:
        spec = find_spec(module)
    except (ImportError, ValueError):
        spec = None
    if not (spec and spec.origin):
        raise InputError(f"rankers: no module {module!r} is installed, or beside the config.")
    return Path(spec.origin).read_bytes().hex()


def model_of(config: Config, choice: Choice) -> Ranker:
    """It imports torch or LightGBM, so call it through `isolated`."""
    known = RANKERS
    if _own_source(config, choice) is not None:
        known = {choice.model: choice.model}
        module, _, name = choice.model.partition(":")
        found = getattr(import_module(module), name, None)
        if not (isinstance(found, type) and issubclass(found, Ranker)):
            raise InputError(f"rankers: {choice.model} is not a subclass of models.ranking.Ranker.")
    model: Ranker = configured(choice, known, "rankers")
    names = [embedding.name for embedding in config.embeddings]
    if (start := getattr(model, "start_from", None)) and start not in names:
        hint = suggest(start, names) if names else "the config has none"
        raise InputError(f"rankers: {choice.name}: start_from: no embedding {start!r}; {hint}")
    return model


def process_of(choice: Choice) -> str:
    return choice.model if ":" in choice.model else "trees" if "gbdt" in choice.model else "torch"


def _options(config: Config, choice: Choice) -> dict[str, Any]:
    return model_of(config, choice).model_dump()


def check(project: Project, choice: Choice) -> None:
    isolated(process_of(choice), _options, project.config, choice)


@dataclass(frozen=True)
class Plan:
    """What a ranker is trained on."""

    days: list[date]
    rows: list[Output]
    parent: Output | None
    snapshot: Output | None
    split: Split | None = None
    """Without one, it trains on the earlier rows and validates on the latest."""


def _parent(project: Project, day: date, choice: Choice) -> tuple[Output, list[date]] | None:
    """For a warm start: the week's fresh ranker, and the days that it has not been fitted on."""
    if not (weekday := project.config.training.warm_start):
        return None
    fresh = shift(day, -((day.weekday() - get_args(Weekday).index(weekday)) % 7))
    try:
        held_back, days = periods(project, fresh).train[-1], periods(project, day).train
        # A test period that reaches back far can begin before the parent's training ends.
        if days[-1] <= held_back:
            return None
        new = [d for d in days if d >= held_back]
        features.usable(project, new, "train on", project.config.training.min_positives)
        return ranker(project, fresh, choice), new
    except Skip:
        return None


def plan(project: Project, day: date, choice: Choice) -> Plan:
    config, (parent, days) = project.config, _parent(project, day, choice) or (None, None)
    days = days or periods(project, day).train
    rows = features.usable(project, days, "train on", config.training.min_positives)
    leaks.check(project, days[-1], rows)
    named = [c for c in config.embeddings if c.name == choice.options.get("start_from")]
    # No row may see a snapshot of its own week, so this is the one before the first of them.
    sunday = last_sunday(shift(days[0], -1))
    snapshot = embed.snapshot(project, sunday, named[0]) if named and not parent else None
    if named and not (parent or snapshot):
        log.info("%s starts at random: no %s precedes %s", choice.name, named[0].name, days[0])
    return Plan(days, rows, parent, snapshot)


def _rows(config: Config, given: Plan) -> pa.Table:
    rows = features.at_most(given.rows, config.training.max_rows, config.seed)
    if not (split := given.split):
        return rows
    copies = (rows.filter(split.times > n) for n in range(split.times.max()))
    return pa.concat_tables([*copies, rows.filter(split.valid)])


def _fit(config: Config, choice: Choice, given: Plan, folder: Path) -> Output:
    model, started = model_of(config, choice), time.perf_counter()
    sizes = [day.meta["rows"] for day in given.rows]
    latest = sizes[-1] * min(config.training.max_rows, sum(sizes)) // sum(sizes)
    latest = given.split.valid.sum() if given.split else latest
    parent = given.parent.path if given.parent else None
    snapshot = Snapshot.load(given.snapshot.path) if given.snapshot else None
    # No name here holds the rows, so that fitting can free them.
    facts = fitting.fit(model, _rows(config, given), latest, config, folder, parent, snapshot)
    meta = {
        "options": model.model_dump(),
        "facts": facts | {"warm": bool(parent)},
        "seconds": time.perf_counter() - started,
        "first_day": given.parent.meta["first_day"] if given.parent else str(given.days[0]),
    }
    return Output(folder, digest_of(folder), meta)


def fit(project: Project, choice: Choice, given: Plan, folder: Path) -> Output:
    return isolated(process_of(choice), _fit, project.config, choice, given, folder)


def recipe(config: Config, choice: Choice) -> str:
    """Of all that shapes a ranker, but for its data."""
    shared = config.model_dump(include={"seed": True, "training": True, "features": {"min_count"}})
    return fingerprint(choice.model_dump(), _own_source(config, choice), shared, numerics(config))


@once
def ranker(project: Project, day: date, choice: Choice) -> Output:
    given = plan(project, day, choice)
    used = [output and output.digest for output in (*given.rows, given.parent, given.snapshot)]
    inputs = fingerprint(used, recipe(project.config, choice))

    def build(folder: Path) -> Output:
        verb = "Continuing" if given.parent else "Training"
        log.info("%s %s on %s to %s", verb, choice.name, given.days[0], given.days[-1])
        return fit(project, choice, given, folder)

    return project.warehouse.ensure(f"ranker-{choice.name}", day, inputs, build)


def run(project: Project, day: date, choice: Choice) -> None:
    ranker(project, day, choice)
