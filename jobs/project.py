"""A project as one process sees it."""

import logging
from collections.abc import Callable, Mapping
from functools import wraps
from inspect import unwrap
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, TypeVar, cast

from recmill.config import Choice, Config
from recmill.errors import InputError
from recmill.options import suggest
from recmill.schema import Schema
from recmill.warehouse import Warehouse

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

log = logging.getLogger("recmill")
Function = TypeVar("Function", bound=Callable[..., Any])


class Project:
    """It lists the input files once, so all of its steps work on the same data."""

    def __init__(self, config: Config, sample: int | None = None) -> None:
        self.config = config
        self.sample = sample
        """If given, only about so many rows of the log are read."""
        self.warehouse = Warehouse(config.home)
        self.schema = Schema.of(config)
        self.known: dict[tuple[Any, ...], Any] = {}

    def assume(self, function: Callable[..., Any], result: Any, *args: Any) -> None:
        """Give a `once` function its result for these arguments."""
        self.known[unwrap(function), repr(args)] = result

    @property
    def spark(self) -> "SparkSession":
        """Only a step that has something to build starts Spark."""
        from features.spark import session

        return session(self.config)


def once(function: Function) -> Function:
    """Remember `function(project, *args)` for as long as the project lives."""

    @wraps(function)
    def remembered(project: Project, *args: Any) -> Any:
        key = (function, repr(args))
        if key not in project.known:
            project.known[key] = function(project, *args)
        return project.known[key]

    return cast(Function, remembered)


def configured(choice: Choice, models: Mapping[str, str], key: str) -> Any:
    """The chosen model's class, set up with its options."""
    if choice.model not in models:
        raise InputError(
            f"{key}: unknown model {choice.model!r}; {suggest(choice.model, list(models))}"
        )
    return resolve_name(models[choice.model]).parse(choice.options, f"{key}: {choice.name}")
