"""The recall channels by name, and what each of them provides."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, ClassVar

from pydantic import Field, PositiveFloat

from recmill.options import Options

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from models.recall.log import Log

CHANNELS = {
    "popular": "models.recall.popular:Popular",
    "fresh": "models.recall.fresh:Fresh",
    "tag": "models.recall.tag:Tag",
    "user_cf": "models.recall.user_cf:UserCf",
    "item_cf": "models.recall.item_cf:ItemCf",
    "mf": "models.recall.mf:Mf",
    "als": "models.recall.als:Als",
    "ease": "models.recall.ease:Ease",
    "autorec": "models.recall.autorec:AutoRec",
    "neural_cf": "models.recall.neural_cf:NeuralCf",
    "youtube_dnn": "models.recall.youtube_dnn:YoutubeDnn",
}
EMBEDDING = "models.recall.embedding:Embedding"
"""The channel of each weekly embedding."""

Lookup = Callable[["NDArray", int], "NDArray"]
"""From places in the log's users or items, and n, to (places, n) of items: best first, then -1."""


@dataclass(frozen=True)
class Recall:
    """A fitted channel."""

    for_users: Lookup
    """It leaves out what the log excludes for each user."""
    for_items: Lookup | None = None
    """Each item's similar ones, if the channel has such a notion."""
    facts: Mapping[str, float] = field(default_factory=dict)
    """To be logged. `items_left_out` says that it limited itself to the most active."""
    rating: Callable[["NDArray", "NDArray"], "NDArray"] | None = None
    """From users and items to each pair's predicted rating, if the channel predicts them."""


class Channel(Options):
    """A channel's options, and its training."""

    uses_tables: ClassVar[bool] = False
    """If so, the log that it is given has attributes, and the items that have no event."""
    uses_torch: ClassVar[bool] = False

    quota: int = Field(100, ge=1, le=10_000)
    """The candidates that it proposes for a user. A larger quota also weighs more in the merge."""

    @abstractmethod
    def fit(self, log: "Log", seed: int, threads: int) -> Recall:
        """The log has at least one positive."""


class Decaying(Channel):
    half_life: PositiveFloat | None = 45
    """The days after which a positive counts half; `null` for no decay."""
