"""The config's sections for the steps, and for where they run."""

from typing import Any, Literal, Self

from pydantic import (
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from recmill.config.kinds import ConfigPath, Name, Text, Weekday
from recmill.options import Options


class Choice(Options):
    """A model: its name alone, or a mapping with these keys and the model's own options."""

    model_config = ConfigDict(extra="allow")

    model: Text
    """Which model. A ranker [of your own](rankers.md#your-own-ranker) is `module:Class`."""
    name: Name
    """What to call it in outputs. By default the model's name; needed to list a model twice."""

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, given: Any) -> Any:
        given = {"model": given} if isinstance(given, str) else given
        if not isinstance(given, dict):
            return given
        return {"name": str(given.get("model")).rpartition(":")[2], **given}

    @property
    def options(self) -> dict[str, Any]:
        return dict(self.model_extra or {})


class Features(Options):
    """The daily state."""

    windows: list[PositiveInt] = Field([1, 7, 28], min_length=1)
    """Days over which events are counted. The longest also bounds histories and last-seen times."""
    history: PositiveInt = 50
    """How many of a user's latest positive items are kept."""
    smoothing: PositiveFloat = 10
    """How many events' worth of weight the prior has in a rate."""
    min_count: PositiveInt = 10
    """A value seen in fewer training rows shares the place of unseen values."""

    @field_validator("windows")
    @classmethod
    def _ascending(cls, windows: list[int]) -> list[int]:
        return sorted(set(windows))


class Graph(Options):
    """The visits and the item graph that embeddings learn from."""

    days: PositiveInt = 28
    """The window, which ends with the week's Sunday."""
    visit_gap_minutes: PositiveFloat | None = 60
    """A longer pause starts a new visit. With `null`, a user's history is one visit."""
    max_events: PositiveInt = 10_000_000
    """With more positives than this, Item2vec and the evaluation take a sample of users. An event
    takes about 200 bytes of memory. The graph always counts them all."""
    holdout: float = Field(0.05, ge=0, lt=1)
    """The share of visits kept out of training, to evaluate on."""


class Training(Options):
    """What rankers learn from."""

    days: PositiveInt = 14
    """The window, which ends before the test period."""
    candidates: bool = True
    """In a log of positives only: learn from what the recall channels proposed on each day. With
    `false`, or with no channels, negatives are drawn at random."""
    negatives: PositiveInt = 4
    """The negatives drawn at random for each positive."""
    keep_negatives: float = Field(1, gt=0, le=1)
    """The share of negatives that training keeps. Scores are corrected for it."""
    max_rows: PositiveInt = 3_000_000
    """A window with more rows than this is sampled. A row takes about 2 KB of memory."""
    min_positives: PositiveInt = 100
    """With fewer positives or negatives in the window, training is skipped."""
    warm_start: Weekday | None = None
    """A weekday, such as `sunday`. Its run trains afresh, and the other days' continue from it."""


class Gate(Options):
    """When a ranker may become the champion."""

    min_users: PositiveInt = 200
    """The test period reaches back, up to a week, until it is expected to hold this many users."""
    min_positives: PositiveInt = 1000
    """Likewise for positives."""
    calibration: PositiveFloat = 0.15
    """Mean prediction over the positive rate should be within this of 1."""
    margin: float = Field(0.005, ge=0)
    """How much worse than the champion's, relatively, log loss may be at the interval's bad end."""
    ndcg_margin: float = Field(0.05, ge=0)
    """The same for NDCG@10, the measure of candidate rows, whose intervals are much wider. Its
    estimate must also be within `margin`."""
    confidence: float = Field(0.95, gt=0, lt=1)
    """The level of the intervals."""
    resamples: int = Field(400, ge=50)
    """Bootstrap samples of users."""
    approval: bool = False
    """Hold the winner as `pending` until someone runs `recmill approve`."""


class Monitor(Options):
    """The daily checks of the data."""

    ignore: list[Text] = []
    """Checks that only warn: `volume`, `rate`, `labels`, `unseen users`, `unseen items`, or a
    column such as `item:brand`."""
    allow: list[Text] = []
    """Columns, such as `context:position`, that may all but give the label away."""


class Cap(Options):
    """A limit on the items of one category in a list."""

    column: Text
    """One of `items.categorical`. An item with no value in it has no limit."""
    items: PositiveInt
    """At most this many for each value."""


class Recommend(Options):
    """The published lists."""

    k: int = Field(50, ge=1, le=10_000)
    """The length of a user's list."""
    similar: int = Field(20, ge=1, le=10_000)
    """The length of an item's list of similar ones."""
    exclude_seen: bool | Literal["positives"] = True
    """Leave out the items that a user has any event with, or only those with a positive one."""
    allow: list[Text] | ConfigPath | None = None
    """Only these items are recommended: their ids, or a text file with one on each line."""
    deny: list[Text] | ConfigPath = []
    """These never are. The same forms."""
    cap: Cap | None = None
    """See [below](#recommendcap)."""
    days: PositiveInt = 730
    """The window of the channels, of the seen items, and of the users who get a list."""
    max_events: PositiveInt = 30_000_000
    """The window holds only as many of its latest days as fit in this. An event takes about 100
    bytes of memory."""
    recent_users: PositiveInt = 20_000
    """The state holds the channels' ranks for this many users: those active most recently."""


class Redis(Options):
    """Where the step `load_redis` copies the current lists and vectors."""

    url: Text | None = None
    """Such as `redis://localhost:6379/0`; `${NAME}` is expanded. Unset, there is no such step."""


class Schedule(Options):
    """How the DAGs wait, retry and report. `recmill run` uses only the webhook."""

    ready: Literal["grace", "marker", "event"] = "grace"
    """What says that a day is complete: a delay, a marker file, or an event of a later day."""
    grace_minutes: float = Field(30, ge=0)
    """For `grace`: the delay after the day's end."""
    marker: ConfigPath | None = None
    """For `marker`: the file, with the day as `strftime` codes, as in `logs/%Y-%m-%d/_SUCCESS`."""
    wait_hours: PositiveFloat = 12
    """A run fails if its day is not ready after this long."""
    poll_minutes: PositiveFloat = 5
    """The pause between two looks."""
    retries: NonNegativeInt = 2
    """For a task that fails for any reason but bad config or input."""
    retry_minutes: PositiveFloat = 5
    """The pause before a retry."""
    timeout_hours: PositiveFloat = 6
    """For one task."""
    pool: Text = "recmill"
    """The Airflow pool that limits how many heavy tasks run at once."""
    webhook: Text | None = None
    """A URL that gets a JSON message when a task has failed for good, or the data looks broken.
    `${NAME}` is expanded."""

    @model_validator(mode="after")
    def _marker_given(self) -> Self:
        if (self.ready == "marker") != (self.marker is not None):
            raise ValueError("`ready: marker` and `marker` go together")
        return self


class Retention(Options):
    """What `recmill prune` keeps."""

    days: PositiveInt = 90
    """Counted back from the newest day that was run. What the next run needs is always kept."""


class Spark(Options):
    """Where Spark runs."""

    master: Text = "local[*]"
    """The master's URL."""
    conf: dict[str, str | int | float | bool] = {}
    """Any Spark settings, such as `spark.driver.memory` (4g by default)."""

    @property
    def is_cluster(self) -> bool:
        return not self.master.startswith("local")


class Mlflow(Options):
    """Where models and metrics go."""

    uri: Text | None = None
    """The tracking and registry URI. By default `sqlite:///<home>/mlflow.db`. `${NAME}` is
    expanded, which keeps a password out of the file."""
