"""The config's account of the user's files."""

from typing import Annotated, Any, Literal, Self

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
    format: Literal["csv", "jsonl", "parquet", "xlsx"] | None = None
    """By default, from the file's ending; anything unknown is delimited text."""
    separator: Text | None = None
    """For delimited text. By default the one of comma, tab, `;`, pipe and `::` in the header."""
    columns: list[Text] | None = None
    """The column names, for delimited text that has no header."""
    encoding: Text = "utf-8"
    """For text, by its Python name, such as `cp1252` or `utf-16`."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark. It is needed only where the numbers do not show it, as in `1,234`."""
    time_format: Text | None = None
    """A Spark pattern such as `d/M/yyyy H:mm`, for times that are [not read
    without](data.md#times)."""
    sheet: Text | None = None
    """For a workbook; by default its first."""


class Log(Source):
    """Files of events."""

    user: Text
    """The column of user ids."""
    item: Text
    """The column of item ids."""
    time: Text
    """The column of times."""
    where: Text | None = None
    """A condition that rows must meet."""


class Clicks(Log):
    """A second log, whose rows are the positives of the first. Its `user`, `item` and `time` are
    by default named as the first log's."""

    window_minutes: float = Field(gt=0, le=30 * 24 * 60)
    """A click belongs to the latest impression of its user and item, if that is at most so old."""


class Weight(Options):
    """How much each type of event counts in training and on the item graph's edges."""

    column: Text
    """The column of types."""
    values: dict[Text, Annotated[float, Field(gt=0, le=1e6)]] = Field(min_length=1)
    """Such as `{cart: 3, buy: 10}`, in any letter case. Other types weigh 1."""


class Events(Log):
    """The log."""

    label: Text | None = None
    """A 0/1 column, or a condition such as `rating >= 4`. With neither this nor `clicks`, all rows
    are positives."""
    clicks: Clicks | None = None
    """See [below](#eventsclicks)."""
    weight: Weight | None = None
    """See [below](#eventsweight)."""
    rating: Text | None = None
    """A numeric column for the channels `mf` and `autorec` to predict, in place of the label.
    A row without it is rejected."""
    context: list[Text] = []
    """Categorical columns that were known when the item was shown."""
    numeric: list[Numeric] = []
    """Numeric columns that were known when the item was shown."""
    max_rejected: float = Field(0.05, ge=0, le=1)
    """The share of a file's rows that may be rejected before the run stops."""

    @property
    def labelled(self) -> bool:
        return bool(self.label or self.clicks)

    @model_validator(mode="before")
    @classmethod
    def _clicks_named_alike(cls, given: Any) -> Any:
        if not (isinstance(given, dict) and isinstance(given.get("clicks"), dict)):
            return given
        names = {key: given[key] for key in ("user", "item", "time") if key in given}
        return given | {"clicks": names | given["clicks"]}

    @model_validator(mode="after")
    def _distinct_context(self) -> Self:
        if self.label and self.clicks:
            raise ValueError("give `label` or `clicks`, not both")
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
