"""The names of the fields that a config yields, and which of them are counted together."""

from dataclasses import asdict, dataclass
from typing import Any

from recmill.config import Config, Numeric

MAX_VALUES = 20
"""A multi-valued field keeps this many values."""


def field(side: str, column: str) -> str:
    """A user's column under a name that cannot clash with another table's, or with ours."""
    return f"{side}:{column}"


def magnitude(name: str) -> str:
    """The category that groups a numeric attribute by size, so that it can be counted."""
    return f"{name}#size"


def numerics(config: Config) -> dict[str, Numeric]:
    sides = {"context": config.events.numeric} | {s: t.numeric for s, t in config.tables().items()}
    return {field(side, n.column): n for side, numbers in sides.items() for n in numbers}


@dataclass(frozen=True)
class Schema:
    """All that Spark and the runtime must agree on. Every state folder holds a copy."""

    timezone: str
    labelled: bool
    windows: list[int]
    history: int
    smoothing: float
    categorical: list[str]
    multi: list[str]
    numeric: list[str]
    vectors: list[str]
    embeddings: list[str]
    channels: list[str]
    """Those whose ranks are in the state: none unless rankers learn from candidates."""
    tallies: list[list[str]]
    """The keys of each table of counts: no field (all events), one field, or a pair."""

    @classmethod
    def of(cls, config: Config) -> "Schema":
        def attributes(kind: str) -> list[str]:
            tables = config.tables().items()
            return [field(side, name) for side, table in tables for name in getattr(table, kind)]

        context = [field("context", name) for name in config.events.context]
        categorical, multi = attributes("categorical"), attributes("multi")
        numeric = list(numerics(config))
        sizes = [magnitude(name) for name in numeric if name.startswith("item:")]
        countable = ["user", "item", *context, *categorical, *multi, *sizes]
        of_item = ["item", *(name for name in countable if name.startswith("item:"))]
        two_stage = not config.events.labelled and config.training.candidates
        return cls(
            timezone=config.timezone,
            labelled=config.events.labelled,
            windows=config.features.windows,
            history=config.features.history,
            smoothing=config.features.smoothing,
            categorical=context + categorical,
            multi=multi,
            numeric=numeric,
            vectors=attributes("vectors"),
            embeddings=[choice.name for choice in config.embeddings],
            channels=[choice.name for choice in config.channels if two_stage],
            tallies=[
                [],
                *([name] for name in countable),
                *(["user", name] for name in of_item + context),
                *(["item", name] for name in context),
            ],
        )

    @property
    def counted(self) -> list[str]:
        """The fields that tallies are keyed by, `user` first."""
        return [keys[0] for keys in self.tallies if len(keys) == 1]

    @property
    def context(self) -> list[str]:
        return [name for name in self.categorical + self.numeric if name.startswith("context:")]

    def json(self) -> dict[str, Any]:
        return asdict(self)
