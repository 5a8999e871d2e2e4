"""The options that commands share."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from recmill.days import span
from recmill.errors import InputError

if TYPE_CHECKING:
    from jobs.project import Project


def _day(text: str) -> date:
    try:
        day = date.fromisoformat(text)
    except ValueError:
        raise typer.BadParameter(f"{text!r} is not a day such as 2024-01-31") from None
    if not 1901 < day.year < 2300:
        raise typer.BadParameter(f"the year {day.year} is out of range")
    return day


def day_option(name: str, text: str) -> typer.models.OptionInfo:
    return typer.Option(name, parser=_day, metavar="YYYY-MM-DD", help=text)


def days_from(first: date, last: date) -> list[date]:
    if first > last:
        raise InputError(f"--from {first} is after --to {last}.")
    return span(first, last)


ConfigFile = Annotated[Path, typer.Option("--config", "-c", help="The project's config.")]
CONFIG = Path("recmill.yaml")


@contextmanager
def opened(config: Path, alone: bool = False) -> Iterator["Project"]:
    from jobs.project import Project
    from recmill.config import load

    project = Project(load(config))
    if alone:
        logging.getLogger("recmill").info("Waiting for any running steps to end")
    with project.warehouse.in_use(alone):
        yield project
