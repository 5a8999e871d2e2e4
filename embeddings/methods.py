"""The embedding methods by name, and what each of them provides."""

from abc import abstractmethod
from typing import ClassVar

from pydantic import PositiveFloat, PositiveInt

from embeddings.corpus import Corpus
from embeddings.snapshot import Snapshot
from recmill.options import Options

METHODS = {
    "item2vec": "embeddings.item2vec:Item2vec",
    "deepwalk": "embeddings.node2vec:DeepWalk",
    "node2vec": "embeddings.node2vec:Node2vec",
    "eges": "embeddings.eges:Eges",
}


class Method(Options):
    """A method's options, and its training."""

    uses_sides: ClassVar[bool] = False

    dim: PositiveInt = 32
    """The length of a vector."""
    negatives: PositiveInt = 5
    """Negative samples for each pair."""
    learning_rate: PositiveFloat = 0.025
    """It falls linearly to nearly 0."""

    @abstractmethod
    def fit(self, corpus: Corpus, seed: int, threads: int) -> Snapshot: ...
