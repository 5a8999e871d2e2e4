"""The order of the steps. The DAGs, `recmill run` and `recmill job` all read it here."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from recmill.config import Config


@dataclass(frozen=True)
class Step:
    """One `recmill job NAME`, carried out by `run(project, day)` in `jobs/<name>.py`.

    A step with `each` has one task for each entry of that config list, and its `run` takes
    the entry as a third argument.
    """

    name: str
    doc: str
    each: Literal["embeddings", "rankers"] | None = None
    publishes: str | None = None
    """The Airflow asset that it updates."""
    wanted: Callable[["Config"], object] = lambda config: True
    """A config for which this is false has no such step."""

    def tasks(self, config: "Config") -> list[str | None]:
        """The `--only` value of each task."""
        if not self.wanted(config):
            return []
        return [choice.name for choice in getattr(config, self.each)] if self.each else [None]


READY = Step("ready", "Wait until the data of the day is complete.")
"""Only the DAGs begin with this."""
INGEST = Step("ingest", "Read new and changed files into clean events by day.")

WEEKLY = (
    INGEST,
    Step("graph", "Cut the window into visits and build the item graph."),
    Step("embed", "Train one embedding snapshot.", each="embeddings"),
    Step("evaluate_embeddings", "Test each snapshot on held-out links."),
    Step("register_embeddings", "Register each snapshot in MLflow.", publishes="embeddings"),
    Step("report_embeddings", "Write the week's report.", wanted=lambda config: config.reports),
)

DAILY = (
    INGEST,
    Step("features", "Build the daily state, and join each day's rows to the state before it."),
    Step("train", "Train and calibrate one ranker.", each="rankers"),
    Step(
        "evaluate",
        "Score the test days and publish the predictions table.",
        publishes="predictions",
    ),
    Step(
        "monitor", "Compare the day's data with recent days', and raise the alarm if it is broken."
    ),
    Step("register", "Register each ranker in MLflow and apply the gate.", publishes="ranker"),
    Step("bandit", "Publish the bandit's state.", wanted=lambda config: config.bandit),
    Step(
        "recommend",
        "Merge the recall channels, rank with the champion, and publish the lists.",
        publishes="recommendations",
        wanted=lambda config: config.channels,
    ),
    Step(
        "load_redis",
        "Copy the current lists and vectors into Redis.",
        wanted=lambda config: config.redis.url,
    ),
    Step(
        "experiments",
        "Publish tomorrow's assignments, and analyse the running experiments.",
        wanted=lambda config: config.experiments,
    ),
    Step("report", "Write the day's report.", wanted=lambda config: config.reports),
)

STEPS = {step.name: step for step in (READY, *WEEKLY, *DAILY)}
