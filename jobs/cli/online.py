"""The commands for online experiments and exploration."""

from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from jobs.cli.common import CONFIG, ConfigFile, day_option, days_from, opened
from recmill.errors import InputError

if TYPE_CHECKING:
    from recmill.config import Config, Experiment

ab = typer.Typer(name="ab", help="Plan, assign and analyse A/B tests.", no_args_is_help=True)
interleave = typer.Typer(
    name="interleave", help="Draft and analyse interleavings.", no_args_is_help=True
)
bandit = typer.Typer(
    name="bandit", help="Update a bandit, and judge policies.", no_args_is_help=True
)
shop = typer.Typer(name="shop", help="Send shoppers to the demo's shop.", no_args_is_help=True)

Which = Annotated[str | None, typer.Argument(metavar="[EXPERIMENT]", help="By default all.")]
Through = Annotated[date | None, day_option("--day", "The last day; by default the log's.")]


def _chosen(config: "Config", name: str | None, interleaved: bool | None) -> list["Experiment"]:
    from recmill.options import suggest

    kind = {None: "experiment", True: "interleaving", False: "A/B test"}[interleaved]
    known = {e.name: e for e in config.experiments if interleaved in (None, bool(e.interleave))}
    if not known:
        raise InputError(f"The config's `experiments` has no {kind}.")
    if name and name not in known:
        raise InputError(f"There is no {kind} {name!r}; {suggest(name, list(known))}")
    return [known[name]] if name else list(known.values())


def _report(config: Path, name: str | None, day: date | None, interleaved: bool) -> None:
    with opened(config) as project:
        chosen = _chosen(project.config, name, interleaved)
        from jobs import experiments, ingest

        last = max(ingest.parts(project))  # Days that the log lacks must not end a test.
        for experiment in chosen:
            experiments.recorded(project, experiment, min(day or last, last)).show()


@ab.command()
def plan(
    name: Annotated[
        str | None, typer.Argument(metavar="[EXPERIMENT]", help="By default two equal arms.")
    ] = None,
    lift: Annotated[float, typer.Option(min=1e-4, max=10, help="Relative: 0.02 is 2%.")] = 0.02,
    power: Annotated[float, typer.Option(min=0.5, max=0.999)] = 0.8,
    config: ConfigFile = CONFIG,
) -> None:
    """Work out the users and days that a test needs."""
    from jobs.online import plan

    with opened(config) as project:
        experiment = _chosen(project.config, name, False)[0] if name else None
        plan.plan(project, experiment, lift, power).show()


@ab.command()
def assign(
    users: Annotated[list[str], typer.Argument(metavar="USER...")], config: ConfigFile = CONFIG
) -> None:
    """Show users' arms."""
    from recmill.config import load
    from recmill.experiments import arm_of

    for experiment in _chosen(load(config), None, None):
        for user in users:
            print(user, experiment.name, arm_of(experiment, user) or "-", sep="\t")


@ab.command()
def sql(
    name: Which = None,
    column: Annotated[str, typer.Option(help="The column of user ids.")] = "user",
    config: ConfigFile = CONFIG,
) -> None:
    """Print the assignment as Spark SQL, for a SELECT."""
    from recmill.config import load
    from recmill.experiments import arm_sql

    print(
        ",\n".join(f"{arm_sql(e, column)} as `{e.name}`" for e in _chosen(load(config), name, None))
    )


@ab.command("report")
def report_ab(name: Which = None, day: Through = None, config: ConfigFile = CONFIG) -> None:
    """Compare the arms, check the split, and say whether to launch."""
    _report(config, name, day, False)


@interleave.command()
def draft(
    user: str,
    name: Which = None,
    request: Annotated[str, typer.Option(help="An id that seeds the coins.")] = "",
    config: ConfigFile = CONFIG,
) -> None:
    """Show a user's interleaved list, from the current lists."""
    from jobs.online.interleave import drafted

    with opened(config) as project:
        for experiment in _chosen(project.config, name, True):
            for rank, row in enumerate(drafted(project, experiment, user, request or user), 1):
                print(experiment.name, rank, *row, sep="\t")


@interleave.command("report")
def report_interleaving(
    name: Which = None, day: Through = None, config: ConfigFile = CONFIG
) -> None:
    """Say which team users prefer, by their clicks."""
    _report(config, name, day, True)


@bandit.command()
def update(day: Through = None, config: ConfigFile = CONFIG) -> None:
    """Publish and show the state as of a day's end."""
    from jobs import bandit, ingest

    with opened(config) as project:
        bandit.settings(project)
        bandit.run(project, day := day or max(ingest.parts(project)))
        bandit.result(project, day).show()


def _column(text: str) -> typer.models.OptionInfo:
    return typer.Option(help=f"For a file. {text}")


@bandit.command()
def evaluate(
    file: Annotated[
        Path | None, typer.Argument(help="Rounds in the order of time. By default the slot's own.")
    ] = None,
    first: Annotated[
        date | None, day_option("--from", "By default four weeks before --to.")
    ] = None,
    last: Annotated[date | None, day_option("--to", "By default the log's last day.")] = None,
    action: Annotated[str, _column("The column of actions.")] = "item",
    reward: Annotated[str, _column("The column of rewards, from 0 to 1.")] = "reward",
    propensity: Annotated[
        str, _column("The logging policy's chance of the action.")
    ] = "propensity",
    position: Annotated[str | None, _column("Each position is a bandit of its own.")] = None,
    user: Annotated[str | None, _column("With it, intervals are over users.")] = None,
    target: Annotated[str | None, _column("Your own policy's chance of the action.")] = None,
    context: Annotated[list[str] | None, _column("A column of categories, for linucb.")] = None,
    epsilon: Annotated[float, typer.Option(min=0, max=1, help="For a file.")] = 0.1,
    config: ConfigFile = CONFIG,
) -> None:
    """Estimate what each policy would have earned. A file needs no config."""
    if file:
        from jobs.online.off_policy import of_file

        names = {"action": action, "reward": reward, "propensity": propensity}
        more = {"position": position, "user": user, "target": target}
        return of_file(
            file, {**names, **more}, list(dict.fromkeys(context or [])), epsilon, 1
        ).show()
    from jobs import ingest
    from jobs.online import slot_rounds
    from recmill.days import shift

    with opened(config) as project:
        last = last or max(ingest.parts(project))
        slot_rounds.result(project, days_from(first or shift(last, -27), last)).show()


Days = Annotated[int, typer.Option(min=1, max=100, help="So many more days of the log.")]


@shop.command()
def visit(days: Days = 7, config: ConfigFile = CONFIG) -> None:
    """Serve the lists and experiments, and log the clicks."""
    from jobs.online import shop

    with opened(config) as project:
        shop.visit(project, days)


@shop.command()
def drn(
    days: Days = 7,
    major: Annotated[int, typer.Option(min=1, help="Days from one major update to the next.")] = 7,
    shift: Annotated[bool, typer.Option("--shift", help="Tastes change first.")] = False,
    config: ConfigFile = CONFIG,
) -> None:
    """Let DRN serve and learn, and register what it has become."""
    from jobs.online.drn_loop import loop

    with opened(config) as project:
        loop(project, days, major, shift).show()
