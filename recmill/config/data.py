"""The config's account of the user's files."""

from typing import Any, Literal, Self

from pydantic import Field, NonNegativeInt, model_validator

from recmill.config.kinds import ConfigPath, Text, refuse_repeats
from recmill.options import Options


class Numeric(Options):
    """A numeric column: its name alone, or a mapping with these keys."""

    column: Text
    """The column's name."""
    transform: Literal["log", "sqrt", "none"] = "log"
    """`log` is log(1 + x) and `sqrt` the square root; both keep the sign."""
    normalise: bool = True
    """Scale to mean 0 and deviation 1, after the transform."""
    buckets: NonNegativeInt = 10
    """Also use it as a category of this many quantile buckets; 0 for none."""

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, given: Any) -> Any:
        return {"column": given} if isinstance(given, str | int) else given


class Source(Options):
    """Files to read."""

    path: ConfigPath
    """A file, folder or glob."""
    format: Literal["csv", "jsonl", "parquet"] | None = None
    """By default, from the file's ending; anything unknown is delimited text."""
    separator: Text | None = None
    """For delimited text. By default the one of comma, tab, `;`, pipe and `::` in the header."""
    columns: list[Text] | None = None
    """The column names, for delimited text that has no header."""
    encoding: Text = "utf-8"
    """For delimited text."""


class Events(Source):
    """The log."""

    user: Text
    """The column of user ids."""
    item: Text
    """The column of item ids."""
    time: Text
    """The column of times."""
    time_format: Text | None = None
    """A Spark pattern such as `dd/MM/yyyy HH:mm`. ISO 8601 and epoch times need none."""
    label: Text | None = None
    """A 0/1 column, or a condition such as `rating >= 4`. Without it, all rows are positives."""
    rating: Text | None = None
    """A numeric column for the channels `mf` and `autorec` to predict, in place of the label.
    A row without it is rejected."""
    where: Text | None = None
    """A condition that rows must meet."""
    context: list[Text] = []
    """Categorical columns that were known when the item was shown."""
    numeric: list[Numeric] = []
    """Numeric columns that were known when the item was shown."""
    max_rejected: float = Field(0.05, ge=0, le=1)
    """The share of a file's rows that may be rejected before the run stops."""

    @model_validator(mode="after")
    def _distinct_context(self) -> Self:
        names = self.context + [number.column for number in self.numeric]
        refuse_repeats(names, "keep one")
        for name in names:
            if name in (self.user, self.item, self.time, "user", "item", "time"):
                raise ValueError(f"{name!r} stands for an id or the time, so it cannot be context")
        return self


class Table(Source):
    """The item table or the user table."""

    id: Text
    """The column of ids."""
    categorical: list[Text] = []
    """Columns with one category each."""
    multi: dict[Text, Text] = {}
    """Columns with several categories each, and the separator between them."""
    numeric: list[Numeric] = []
    """Numeric columns."""
    vectors: list[Text] = []
    """Columns of ready-made vectors: arrays, or text such as `[0.1, 0.2]`."""
    valid_from: Text | None = None
    """A column with the time from which a row holds. An id may then have several rows."""

    @property
    def attributes(self) -> list[str]:
        return [*self.categorical, *self.multi, *(n.column for n in self.numeric), *self.vectors]

    @model_validator(mode="after")
    def _distinct_attributes(self) -> Self:
        refuse_repeats(self.attributes, "give each column one kind")
        return self


class Items(Table):
    """The item table. The user table has the same keys but the last two, which are no features."""

    title: Text | None = None
    """A column that names each item to a person."""
    available: Text | None = None
    """A 0/1 column, or a condition such as `stock > 0`. Only items that the table lists and that
    meet it are recommended."""
