"""The `recmill` command. Heavy imports wait until a command needs them."""

import atexit
import gc
import logging
import os
import sys
from datetime import date
from pathlib import Path
from typing import Annotated, Literal

import typer

from jobs.cli import online
from jobs.cli.common import CONFIG, ConfigFile, day_option, days_from, opened
from jobs.isolation import tune_libraries
from recmill.credentials import Redacting
from recmill.errors import NOT_READY_STATUS, SKIPPED_STATUS, InputError, NotReady, Skip
from recmill.steps import STEPS

app = typer.Typer(
    help="The offline pipeline behind a recommender.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # Rich would take longer to import than all the rest.
)


@app.command()
def demo(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]", help="Where the shop goes.")] = Path(
        "recmill-demo"
    ),
    events: Annotated[int, typer.Option(min=1000, help="The size of the simulated log.")] = 100_000,
) -> None:
    """Simulate a shop, then run the real DAGs on it."""
    from jobs.demo import run_demo

    run_demo(folder, events)


@app.command()
def init(
    events: Annotated[Path, typer.Argument(help="The log: a file, a folder or a glob.")],
    items: Annotated[Path | None, typer.Option(help="The item table.")] = None,
    users: Annotated[Path | None, typer.Option(help="The user table.")] = None,
    encoding: Annotated[str, typer.Option(help="Of text files, such as cp1252.")] = "utf-8",
    config: Annotated[Path, typer.Option("--config", "-c", help="The new config.")] = CONFIG,
) -> None:
    """Draft a config from your files."""
    from jobs.draft import draft

    given = {"events": events, "items": items, "users": users}
    print(draft({name: path for name, path in given.items() if path}, encoding, config))
    print(f"This is now in {config}.")


@app.command()
def check(config: ConfigFile = CONFIG) -> None:
    """Check the config and a sample of the data. Also Java and MLflow."""
    from recmill.config import load

    loaded = load(config)
    from jobs.check import check

    check(loaded)


@app.command()
def schema() -> None:
    """Print the config's JSON Schema, for an editor."""
    import json

    from embeddings.methods import METHODS
    from models.ranking import RANKERS
    from models.recall import CHANNELS
    from recmill.config.json_schema import json_schema

    names = {"embeddings": [*METHODS], "rankers": [*RANKERS], "recall": [*CHANNELS, *METHODS]}
    print(json.dumps(json_schema(names), indent=1))


@app.command()
def run(
    day: Annotated[date | None, day_option("--day", "One day.")] = None,
    first: Annotated[date | None, day_option("--from", "The first day of a range.")] = None,
    last: Annotated[date | None, day_option("--to", "Its last day.")] = None,
    config: ConfigFile = CONFIG,
) -> None:
    """Run all steps for some days, with no scheduler."""
    from jobs.runner import run_days

    if day and not (first or last):
        first = last = day
    elif day or not (first and last):
        raise InputError("Give either --day, or both --from and --to.")
    days = days_from(first, last)
    with opened(config) as project:
        run_days(project, days)


@app.command()
def job(
    step: Annotated[str, typer.Argument(help=f"One of {', '.join(STEPS)}.")],
    day: Annotated[date, day_option("--day", "A weekly step takes the last Sunday up to it.")],
    only: Annotated[str | None, typer.Option(help="One ranker or embedding, not all.")] = None,
    scheduled: Annotated[bool, typer.Option(hidden=True)] = False,
    config: ConfigFile = CONFIG,
) -> None:
    """Run one step, as an Airflow task does. It first builds whatever it lacks."""
    from jobs.runner import run_step
    from recmill.options import suggest

    if step not in STEPS:
        raise InputError(f"There is no step {step!r}; {suggest(step, list(STEPS))}")
    try:
        with opened(config) as project:
            done = run_step(project, STEPS[step], day, only)
    except NotReady as reason:
        print(f"{day} is not ready: {reason}")
        raise typer.Exit(NOT_READY_STATUS if scheduled else 1) from None
    if scheduled and not done:
        raise typer.Exit(SKIPPED_STATUS)


ListDay = Annotated[date | None, day_option("--day", "That day's lists, not the current ones.")]
Top = Annotated[int | None, typer.Option("-k", min=1, help="Show only the first so many.")]


@app.command()
def recommend(user: str, k: Top = None, day: ListDay = None, config: ConfigFile = CONFIG) -> None:
    """Show a user's published list."""
    from jobs import lookup

    with opened(config) as project:
        heading, rows = lookup.for_user(project.warehouse, user, day)
    print(lookup.shown(heading, rows[:k]))


@app.command()
def similar(item: str, k: Top = None, day: ListDay = None, config: ConfigFile = CONFIG) -> None:
    """Show an item's published list of similar items."""
    from jobs import lookup

    with opened(config) as project:
        heading, rows = lookup.for_item(project.warehouse, item, day)
    print(lookup.shown(heading, rows[:k]))


TestDay = Annotated[date | None, day_option("--day", "The test day; by default the log's last.")]


@app.command()
def compare(
    rankers: Annotated[
        list[str] | None,
        typer.Argument(help="Names, `all`, or entries such as '{model: fm, dim: 8}'."),
    ] = None,
    day: TestDay = None,
    protocol: Annotated[
        Literal["time", "holdout", "k-fold", "leave-one-out", "bootstrap"],
        typer.Option(help="How rows are split. Only `time` says how a ranker would do."),
    ] = "time",
    folds: Annotated[int, typer.Option(min=2, help="For k-fold; or the bootstrap's samples.")] = 5,
    config: ConfigFile = CONFIG,
) -> None:
    """Print a leaderboard of rankers. By default they are the config's."""
    from rich.console import Console

    from jobs import compare, ingest

    with opened(config) as project:
        day, shuffled = day or max(ingest.parts(project)), None if protocol == "time" else protocol
        table = compare.compare(project, day, rankers or [], shuffled, folds)
    Console(markup=False, width=120).print(table)


@app.command()
def tune(
    ranker: Annotated[str, typer.Argument(help="A name, or an entry as `compare` takes it.")],
    day: TestDay = None,
    minutes: Annotated[float, typer.Option(min=0, help="The time budget.")] = 10,
    trials: Annotated[
        int | None, typer.Option(min=1, help="Stop at so many, earlier ones too.")
    ] = None,
    days: Annotated[int, typer.Option(min=1, help="The days that a trial is tested on.")] = 2,
    config: ConfigFile = CONFIG,
) -> None:
    """Search a ranker's options on days before the test day. Run it again to go on."""
    from jobs import ingest, tune

    with opened(config) as project:
        day = day or max(ingest.parts(project))
        print(tune.tune(project, day, ranker, minutes, trials, days), end="")


@app.command()
def replay(
    first: Annotated[date, day_option("--from", "The first day to predict.")],
    last: Annotated[date, day_option("--to", "The last.")],
    ranker: Annotated[str | None, typer.Argument(help="By default the config's last.")] = None,
    cadence: Annotated[
        list[str] | None,
        typer.Option(help="never, weekly, daily, or a batch's rows. Give it several times."),
    ] = None,
    config: ConfigFile = CONFIG,
) -> None:
    """See what staleness costs. It predicts each day in order, and then learns from it."""
    from jobs import replay

    with opened(config) as project:
        print(replay.replay(project, days_from(first, last), ranker, cadence))


@app.command()
def evaluate(
    file: Annotated[Path, typer.Argument(help="CSV, JSON Lines or Parquet, or a Parquet folder.")],
    user: Annotated[str, typer.Option(help="The column of user ids.")] = "user",
    item: Annotated[str, typer.Option(help="The column of item ids, if it has one.")] = "item",
    label: Annotated[str, typer.Option(help="The column of labels or ratings.")] = "label",
    score: Annotated[str, typer.Option(help="The column of scores.")] = "score",
    model: Annotated[
        str, typer.Option(help="The column that tells models apart, if any.")
    ] = "model",
    by: Annotated[list[str] | None, typer.Option(help="A column to slice by.")] = None,
    k: Annotated[int, typer.Option("-k", min=1, max=10_000, help="The depth of lists.")] = 10,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Measure predictions that any system made. It needs no config."""
    from jobs import external

    names = {"user": user, "item": item, "label": label, "score": score, "model": model}
    external.show(external.measured(external.read(file, names, by or []), k), as_json)


review = typer.Typer(help="A blind check of two versions' lists by people.", no_args_is_help=True)
app.add_typer(review, name="review")
Version = Annotated[str, typer.Argument(help="A ranker version's number or alias.")]


@review.command("export")
def export_review(
    one: Version,
    other: Version,
    sheet: Annotated[Path, typer.Option("--to", help="A new .xlsx or .csv.")] = Path("review.xlsx"),
    users: Annotated[int, typer.Option(min=1, max=2000, help="The cases to draw.")] = 50,
    k: Annotated[int, typer.Option("-k", min=1, max=100, help="The length of a list.")] = 10,
    config: ConfigFile = CONFIG,
) -> None:
    """Write their lists side by side, in a shuffled order."""
    from jobs import review

    with opened(config) as project:
        print(review.export(project, [one, other], sheet, users, k))


@review.command("import")
def import_review(
    sheets: Annotated[list[Path], typer.Argument(help="Filled copies of one sheet.")],
    config: ConfigFile = CONFIG,
) -> None:
    """Read the answers, and record them on both versions."""
    from jobs import review

    with opened(config) as project:
        print(review.record(project, sheets))


for group in (online.ab, online.interleave, online.bandit, online.shop):
    app.add_typer(group)


@app.command()
def state(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty folder.")],
    day: Annotated[date, day_option("--day", "The state is as of this day's end.")],
    config: ConfigFile = CONFIG,
) -> None:
    """Write a day's state to a folder. It is for a registered ranker's `with_state`."""
    from jobs.state import write

    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise InputError(f"{folder} is in use; name a new or empty folder.")
    with opened(config) as project:
        write(project, day, folder)


@app.command()
def up(
    config: ConfigFile = CONFIG,
    airflow_port: Annotated[int, typer.Option(min=1, max=65535)] = 8080,
    mlflow_port: Annotated[int, typer.Option(min=1, max=65535)] = 5000,
) -> None:
    """Start Airflow and MLflow with their web pages. They run on loopback, until Ctrl-C."""
    from jobs.up import serve

    serve(config, airflow_port, mlflow_port)


@app.command()
def status(config: ConfigFile = CONFIG) -> None:
    """Show the champion, its age, and the missing days."""
    from jobs.status import report

    with opened(config) as project:
        print(report(project))


@app.command()
def rollback(
    to: Annotated[int | None, typer.Option(help="A version other than `previous`.")] = None,
    config: ConfigFile = CONFIG,
) -> None:
    """Make the previous champion the champion again."""
    from jobs import overrides

    with opened(config) as project:
        overrides.rollback(project, to)


@app.command()
def approve(
    version: Annotated[int, typer.Argument(help="The pending version, as `status` shows it.")],
    config: ConfigFile = CONFIG,
) -> None:
    """Promote the version that `gate.approval` is holding."""
    from jobs import overrides

    with opened(config) as project:
        overrides.approve(project, version)


@app.command()
def prune(
    yes: Annotated[bool, typer.Option("--yes", help="Remove it, too.")] = False,
    config: ConfigFile = CONFIG,
) -> None:
    """Show what is older than `retention.days` and no longer needed."""
    from jobs import prune

    with opened(config, alone=yes) as project:
        prune.prune(project, yes)


@app.command()
def forget(
    users: Annotated[list[str], typer.Argument(metavar="USER...")], config: ConfigFile = CONFIG
) -> None:
    """Take users out of the warehouse, later runs and the champion."""
    from jobs import forget

    with opened(config, alone=True) as project:
        forget.forget(project, users)


def main() -> None:
    sys.stdout, sys.stderr = Redacting(sys.stdout), Redacting(sys.stderr)
    tune_libraries()
    # Searching the libraries for garbage, as they load and at the exit, would take half a second.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    os.environ.setdefault("MLFLOW_LOGGING_LEVEL", "WARNING")
    os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
    handler = logging.StreamHandler(sys.stdout)
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%H:%M:%S"))
    log = logging.getLogger("recmill")
    log.handlers, log.propagate = [handler], False
    log.setLevel(logging.INFO)
    try:
        app(prog_name="recmill")
    except (InputError, Skip) as error:  # A step catches its own Skip; elsewhere it is bad input.
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
