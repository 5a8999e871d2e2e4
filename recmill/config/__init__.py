"""`recmill.yaml`. The docstrings in this package are the source of `docs/config.md`."""

import os
from pathlib import Path
from typing import Any, Literal, Self
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import yaml
from pydantic import (
    Field,
    NonNegativeInt,
    PositiveInt,
    PrivateAttr,
    field_validator,
    model_validator,
)

from recmill.config.data import Clicks, Events, Items, Numeric, Source, Table, Weight
from recmill.config.kinds import ConfigPath, Name, Text, Weekday, refuse_repeats
from recmill.config.online import Arm, Bandit, Experiment, Metric, refuse_overlaps
from recmill.config.pipeline import (
    Cap,
    Choice,
    Features,
    Gate,
    Graph,
    Mlflow,
    Monitor,
    Recommend,
    Redis,
    Retention,
    Schedule,
    Spark,
    Training,
)
from recmill.credentials import expanded
from recmill.errors import InputError
from recmill.options import Options

__all__ = [
    "Arm",
    "Bandit",
    "Cap",
    "Choice",
    "Clicks",
    "Config",
    "Events",
    "Experiment",
    "Gate",
    "Graph",
    "Items",
    "Metric",
    "Numeric",
    "Source",
    "Table",
    "Text",
    "Weekday",
    "Weight",
    "load",
]
RESERVED = {"ranker", "recall", "popularity", "champion", "merged", "final"}
"""Names that we give to registered models and to metrics."""


class Config(Options):
    """The top level."""

    name: Name
    """Names the DAGs, the MLflow experiment and the registered models."""
    timezone: str = "UTC"
    """The zone of days, and of times that have no offset."""
    home: ConfigPath = Field(Path(".recmill"), validate_default=True)
    """The folder for all that recmill writes."""
    seed: NonNegativeInt = 0
    """Seeds sampling and training."""
    threads: PositiveInt | None = None
    """Threads for training; by default all cores. With 1, results repeat exactly."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """Where ranking networks train. `auto` is a GPU if there is one and `threads` is not 1."""
    events: Events
    """The log."""
    items: Items | None = None
    """The item table."""
    users: Table | None = None
    """The user table."""
    embeddings: list[Choice] = Field(
        ["item2vec", "node2vec", "eges"],
        validate_default=True,
    )
    """The weekly embeddings; `[]` turns them off."""
    rankers: list[Choice] = Field(
        ["gbdt_lr", "wide_deep"],
        validate_default=True,
        min_length=1,
    )
    """The daily rankers. The earlier one wins a tie."""
    recall: list[Choice] | None = None
    """The recall channels; `[]` turns them and the lists off. By default, the
    [standard set](recall.md#channels)."""
    recommend: Recommend = Recommend()
    experiments: list[Experiment] = []
    """A/B tests and interleavings; see [Experiments](experiments.md)."""
    bandit: Bandit | None = None
    """Keep a [bandit's](exploration.md) state, and explore in the lists."""
    reports: bool = True
    """Write the daily and weekly HTML pages."""
    features: Features = Features()
    graph: Graph = Graph()
    training: Training = Training()
    gate: Gate = Gate()
    monitor: Monitor = Monitor()
    schedule: Schedule = Schedule()
    retention: Retention = Retention()
    spark: Spark = Spark()
    mlflow: Mlflow = Mlflow()
    redis: Redis = Redis()
    _folder: Path = PrivateAttr(default_factory=Path.cwd)

    def model_post_init(self, context: Any) -> None:
        self._folder = context["folder"] if context else self._folder

    def changed(self, **settings: Any) -> Self:
        return self.parse(dict(self) | settings, "the command line", {"folder": self.folder})

    @property
    def folder(self) -> Path:
        """The config file's."""
        return self._folder

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, zone: str) -> str:
        try:
            ZoneInfo(zone)
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise ValueError(f"{zone!r} is not a zone name such as Europe/Paris or UTC") from None
        return zone

    @field_validator("embeddings", "rankers", "recall")
    @classmethod
    def _distinct_names(cls, choices: list[Choice] | None) -> list[Choice] | None:
        names = [choice.name for choice in choices or []]
        refuse_repeats(names, "give one of them its own `name`")
        for reserved in RESERVED.intersection(names):
            raise ValueError(f"the name {reserved!r} is reserved; choose another")
        return choices

    @model_validator(mode="after")
    def _cap_on_a_category(self) -> Self:
        cap = self.recommend.cap
        if cap and cap.column not in (self.items.categorical if self.items else []):
            raise ValueError(f"recommend.cap.column: {cap.column!r} is not in `items.categorical`")
        return self

    @model_validator(mode="after")
    def _online_parts_fit(self) -> Self:
        refuse_repeats([e.name for e in self.experiments], "give each experiment its own name")
        refuse_overlaps(self.experiments)
        if self.bandit and self.bandit.slot:
            if not self.channels or self.bandit.slot > self.recommend.k:
                raise ValueError("bandit.slot needs lists, and a place within `recommend.k`")
            interest, columns = self.bandit.interest, self.items.categorical if self.items else []
            if interest and interest not in columns:
                raise ValueError(f"bandit.interest: {interest!r} is not in `items.categorical`")
        return self

    @property
    def channels(self) -> list[Choice]:
        if self.recall is not None:
            return self.recall
        quotas = {
            "popular": 150,
            "ease": 150,
            "als": 100,
            "item_cf": 50,
            "user_cf": 50,
            "fresh": 40,
        }
        chosen: list[Any] = [{"model": model, "quota": quota} for model, quota in quotas.items()]
        if self.items and (self.items.categorical or self.items.multi or self.items.numeric):
            chosen += ["tag", *(c.name for c in self.embeddings if c.model == "eges")]
        return list(map(Choice.model_validate, chosen))

    @property
    def workers(self) -> int:
        if self.threads:
            return self.threads
        # Affinity, where the system has it, honours a container's share of the cores.
        affinity = getattr(os, "sched_getaffinity", None)
        return len(affinity(0)) if affinity else os.cpu_count() or 1

    @property
    def mlflow_uri(self) -> str:
        return expanded(self.mlflow.uri or "") or f"sqlite:///{self.home / 'mlflow.db'}"

    @property
    def mlflow_is_server(self) -> bool:
        """As opposed to a database that recmill opens itself."""
        return self.mlflow_uri.startswith(("http", "databricks"))

    def tables(self) -> dict[str, Table]:
        """The side tables that are set, under `item` and `user`."""
        both = {"item": self.items, "user": self.users}
        return {side: table for side, table in both.items() if table}


class _Loader(yaml.SafeLoader):
    """YAML would read the id 007 as 7, and 0123 as 83. Such a number stays as it was written."""

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        value = super().construct_object(node, deep)
        return node.value if type(value) in (int, float) and str(value) != node.value else value


def load(path: str | Path) -> Config:
    path = Path(path).absolute()
    try:
        given = yaml.load(path.read_bytes(), _Loader)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Name the config with --config.") from None
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {error}") from None
    return Config.parse(given or {}, str(path), {"folder": path.parent})
